"""The operators and methods of `Ragged`: indexing, arithmetic, reductions and padding.

Picking rows gathers their starts and lengths, and then the values of those rows alone. Only the starts and the check of
the layout go through all the lengths, and a loop computes those before its first trip.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from polyad.api.ragged import Ragged, assembled, holding, located, owners_of, starts_of, total_of
from polyad.api.vmap import vmap
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.hooks import add_operators
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.lax.data_sizes import is_traced
from polyad.lax.operands import promoted
from polyad.lax.over_rows import by_element
from polyad.numpy import creation, elementwise, logic, methods, products, reductions, statistics
from polyad.numpy.index_terms import WHOLE, is_whole, parse
from polyad.numpy.indexing import getitem
from polyad.numpy.protocols.arguments import as_operand
from polyad.numpy.protocols.functions import by_polyad
from polyad.primitives.arithmetic import maximum
from polyad.primitives.checks import bind_size
from polyad.primitives.elementwise import select
from polyad.primitives.gather import Gather, taken
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import pad_axis, slice_axis
from polyad.primitives.views import Iota, broadcast_to, reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim


def _window(values: Value, start: Value, size: Dim) -> Array:
    return Array(Gather((0,), (size, *values.shape[1:]))(values, start))


def _picked(rows: Ragged, index: Any) -> Array | Ragged:
    """One row, or several."""
    values, *layout = located(rows)
    lengths, starts = (getitem(Array(x), index)._value for x in layout)
    if not lengths.ndim:
        row = _window(values, starts, bind_size(maximum(lengths, 0), "length"))
        row._home = None  # As with a slice, assigning to it raises rather than leaving the rows as they were.
        return row
    if lengths.ndim > 1 or index is None:
        raise IndexError("the rows of a Ragged are picked by an integer, a slice, or a vector of integers or booleans")
    total = total_of(lengths)
    if isinstance(index, slice) and (index.step is None or (type(index.step) is int and index.step == 1)):
        first = reshape(slice_axis(pad_axis(starts, 0, 0, 1), 0, 0, 1), ())
        return assembled(_window(values, first, total), Array(lengths))
    shifts = taken(starts - starts_of(lengths), owners_of(lengths, total))
    return assembled(Array(taken(values, Iota(total, dtypes.INT64)() + shifts)), Array(lengths))


def _getitem(rows: Ragged, index: Any) -> Any:
    """The first entry of the index picks rows, and the others apply to each of those."""
    entries = index if isinstance(index, tuple) else (index,)
    if Ragged in map(type, entries):
        raise IndexError(
            "a Ragged cannot be an index. Write pa.vmap(lambda row, i: row[i])(rows, index) to index each row, "
            "or rows.values[mask.values] for all the elements of a mask."
        )
    if not entries or entries[0] is Ellipsis:
        count = sum(entry is not None for entry in entries[1:])
        entries = entries[1:] if count >= rows.ndim else (WHOLE, *entries)
    first, rest = entries[0], entries[1:]
    if is_whole(first):
        picked: Array | Ragged = holding(rows, rows.values)
    else:
        picked = _picked(rows, first)
    if not rest:
        return picked
    if isinstance(picked, Array):
        return picked[rest]
    terms = parse(rest, as_value(picked.values).shape).terms
    if not isinstance(first, slice) and any(isinstance(term, Value) and term.ndim for term in terms):
        raise IndexError("a Ragged does not pair two index arrays. Use pa.vmap(lambda row, j: row[j])(rows[i], j).")
    return vmap(lambda row: row[rest])(picked)


def _iterate(rows: Ragged) -> Iterator[Any]:
    return (rows[k] for k in range(len(rows))) if is_traced(rows.lengths) else iter(rows.to_list())


def _to_padded(rows: Ragged, fill: Any = 0) -> Array:
    """An array as wide as the longest row, with `fill` after the end of each. Its dtype holds `fill` too."""
    values, lengths, starts = located(rows)
    if type(fill) is int and (values.dtype != dtypes.BOOL or fill in (0, 1)):
        fill = creation.asarray(fill, values.dtype)
    values, padding = promoted(Array(values), fill)
    width = bind_size(maximum(reduce_axes("max", lengths, [0]), 0), "longest")
    columns, count = Iota(width, dtypes.INT64)(), lengths.shape[0]
    inside = reshape(columns < reshape(lengths, (count, 1)), (count, width) + (1,) * (values.ndim - 1))
    found = taken(values, reshape(starts, (count, 1)) + columns)
    return Array(select(inside, found, broadcast_to(padding, values.shape[1:])))


def _matmul(rows: Any, x: Any) -> Any:
    """Each row times a matrix or a vector, along the last of the trailing axes."""
    if type(rows) is not Ragged or type(x) is Ragged or rows.ndim < 3 or as_value(x).ndim > 2:
        raise ShapeError("@ takes a Ragged with a trailing axis, then a matrix or a vector. Otherwise use pa.vmap.")
    return holding(rows, products.matmul(rows.values, x))


def _operator(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Ragged, Any], Any]:
    def method(self: Ragged, other: Any) -> Any:
        if type(other) is not Ragged and not methods.is_operand(other):
            return NotImplemented
        return by_element(function, other, self) if reflected else by_element(function, self, other)

    return method


def _array_ufunc(self: Ragged, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    if ufunc is np.matmul and not options:
        return _matmul(*inputs)
    if method != "__call__" or ufunc.signature or "out" in options:
        return NotImplemented
    return by_element(ufunc, *map(as_operand, inputs), **options)


def _array_function(
    self: Ragged, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    return by_polyad(function, args, kwargs)


_FUNCTIONS: list[Callable[..., Any]] = [
    creation.astype, creation.copy, elementwise.clip, elementwise.round, reductions.all, reductions.any, reductions.max,
    reductions.min, reductions.prod, reductions.sum, statistics.mean, statistics.std, statistics.var,
]  # fmt: skip
_MEMBERS: dict[str, Any] = {
    **{function.__name__: function for function in _FUNCTIONS},
    **{f"__{name}__": _operator(function) for name, function in (methods.BINARY | methods.COMPARISONS).items()},
    **{f"__r{name}__": _operator(function, reflected=True) for name, function in methods.BINARY.items()},
    "__matmul__": _matmul,
    "__rmatmul__": lambda self, other: _matmul(other, self),
    "__neg__": lambda self: elementwise.negative(self),
    "__pos__": lambda self: elementwise.positive(self),
    "__abs__": lambda self: elementwise.absolute(self),
    "__invert__": lambda self: logic.invert(self),
    "__contains__": lambda self, other: operator.truth(reductions.any(logic.equal(self, other))),
    "__getitem__": _getitem,
    "__iter__": _iterate,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "to_padded": _to_padded,
}

add_operators(Ragged, _MEMBERS)
with_boundaries(Ragged)
