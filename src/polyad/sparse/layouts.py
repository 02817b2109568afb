"""Where the entries of a matrix are, apart from their values.

A layout is integers alone. So whatever is worked out from one is worked out once: while tracing, if the integers are
known, and otherwise outside the loops that use them. An operation that moves entries
gives the new layout, and where each value goes or comes from.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from polyad.core import dtypes
from polyad.core.size import size_value
from polyad.core.staging import StagingTrace
from polyad.core.trace import ROOT, Trace, Tracer, context, under
from polyad.core.types import same_size
from polyad.core.values import Concrete, Value, literal
from polyad.lax.data_sizes import true_positions
from polyad.linalg.sparse_orders import counting_order
from polyad.linalg.sparse_products import rows_of
from polyad.linalg.sparse_rows import INDEX
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.checks import bind_size, check, require
from polyad.primitives.cumulative import Cumulative, previous
from polyad.primitives.elementwise import convert, eq, ne
from polyad.primitives.gather import Scatter, summed, taken, tallied
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import concatenate, slice_axis
from polyad.primitives.views import Iota, reshape, zeros
from polyad.shapes.bounds import nonnegative
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import depends_on_data
from polyad.shapes.polynomial import Dim, symbols_of

T = TypeVar("T")

MOST_ENTRIES = int(np.iinfo(INDEX).max)
_LOOPS = "scan", "map", "fori_loop", "while_loop", "vmap"
_TOO_LARGE = f"a sparse matrix has at most {MOST_ENTRIES:,} rows, columns and entries"


class EntryOutOfRange(IndexError, ValueError):
    """It is an `IndexError` like that of any other index, and a `ValueError` as in SciPy."""


def are_known(*parts: Value | Dim) -> bool:
    return all(isinstance(part, Concrete | int) for part in parts)


def _outermost(parts: Sequence[Value | Dim]) -> Trace:
    """The trace outside all the loops that make none of these."""
    trace, makers = context.trace, [part.trace for part in parts if isinstance(part, Tracer)]
    sizes = [size for part in parts for size in (part.shape if isinstance(part, Value) else [part])]
    bound = set(filter(depends_on_data, symbols_of(*sizes)))
    while isinstance(trace, StagingTrace) and trace.name in _LOOPS and trace not in makers:
        if bound and any(equation.primitive.binds in bound for equation in trace.equations):
            break
        trace = trace.parent
    return trace


def early(*parts: Value | Dim) -> under:
    """Compute as soon as these are there. A loop moves what is invariant by itself, but not if that binds a size."""
    return under(ROOT if are_known(*parts) else _outermost(parts))


def check_size(size: Dim) -> None:
    if isinstance(size, int):
        require((size, MOST_ENTRIES), OverflowError, _TOO_LARGE)
    elif not nonnegative(MOST_ENTRIES - size):  # A guard would be refused where sizes are declared.
        check(size_value(size) > MOST_ENTRIES, size_value(size), OverflowError, _TOO_LARGE)


def as_indices(x: Value, name: str) -> Value:
    """A vector of integers in the type of indices. One that does not fit stays out of range."""
    if x.ndim != 1 or (x.type.kind not in "iu" and x.shape != (0,)):
        raise ShapeError(f"csr_array: {name} must be a vector of integers, but is {x.type}")
    if isinstance(x, Concrete) and context.trace.compiling:
        # What is worked out from a NumPy array would go stale, if compiled code then read that array in place.
        x = Concrete(x.data.copy())
    with early(x):
        if x.type.kind in "iu" and not np.can_cast(x.dtype, INDEX):
            x = minimum(maximum(x, -MOST_ENTRIES) if x.type.kind == "i" else x, MOST_ENTRIES)
        return convert(x, INDEX)


def _wide(x: Value) -> Value:
    return convert(x, dtypes.INT64)


def _outside(indices: Value, size: Dim) -> tuple[Value, Value]:
    """Whether any index is out of range, and which. As an unsigned number, a negative one is too large."""
    worst = reduce_axes("max", convert(indices, np.dtype(np.uint32)), [0])
    return (_wide(worst) >= size_value(size)) & (size_value(indices.shape[0]) > 0), _wide(convert(worst, INDEX))


def _out_of_range(axis: str) -> str:
    return f"csr_array: an entry is in {axis} {{0}}, but there are {{1}} {axis}s"


def _offsets(lengths: Value) -> Value:
    start = zeros(lengths.type.with_shape((lengths.shape[0] + 1,)))
    return Scatter(None, (0,))(start, Cumulative("add", 0)(lengths), literal(1, dtypes.INT64))


def _once(method: Callable[[Layout], T]) -> Callable[[Layout], T]:
    @functools.wraps(method)
    def remembered(layout: Layout) -> T:
        if method in layout.found:
            return layout.found[method]  # type: ignore[no-any-return]
        with early(*layout.key):
            result = context.trace.remembered((method, *layout.key), lambda: method(layout))
        if are_known(*layout.key):
            layout.found[method] = result
        return result

    return remembered


class Layout:
    """Row `i` has entries in the columns `indices[indptr[i] : indptr[i + 1]]`. If `is_canonical`, those ascend."""

    def __init__(self, indices: Value, indptr: Value, width: Dim, is_canonical: bool = False) -> None:
        self.indices, self.indptr, self.width, self.is_canonical = indices, indptr, width, is_canonical
        self.entries, self.height, self.key = indices.shape[0], indptr.shape[0] - 1, (indices, indptr, width)
        self.found: dict[Any, Any] = {}

    @property
    def shape(self) -> tuple[Dim, Dim]:
        return self.height, self.width

    def is_same(self, other: Layout) -> bool:
        """Whether the two are known to be equal."""
        pairs = zip(self.key[:2], other.key[:2], strict=True)
        equal = (x is y or (are_known(x, y) and np.array_equal(x.data, y.data)) for x, y in pairs)  # type: ignore[attr-defined]
        return self.width == other.width and all(equal)

    @_once
    def _faults(self) -> list[tuple[Value, Value, type[Exception], str, Dim]]:
        first, last = (_wide(reshape(slice_axis(self.indptr, 0, k, 1), ())) for k in (0, self.height))
        lower, upper = (slice_axis(self.indptr, 0, k, self.height) for k in range(2))
        unequal = ne(last, size_value(self.entries))
        return [
            (ne(first, 0), first, ShapeError, "csr_array: indptr must start at 0, but starts at {0}", 0),
            (unequal, last, ShapeError, "csr_array: indptr ends at {0}, but there are {1} entries", self.entries),
            (reduce_axes("or", upper < lower, [0]), first, ShapeError, "csr_array: indptr must not decrease", 0),
            (*_outside(self.indices, self.width), EntryOutOfRange, _out_of_range("column"), self.width),
        ]

    @_once
    def check(self) -> None:
        """Raise, now or at run time, unless the parts fit each other."""
        for size in self.entries, *self.shape:
            check_size(size)
        for fault in self._faults():
            check(*fault)

    @_once
    def operands(self) -> tuple[Value, Value, Value]:
        """What a primitive takes. The first says if it may trust the others, as `checkify` goes on after a check."""
        return ~functools.reduce(Value.__or__, (fault[0] for fault in self._faults())), self.indices, self.indptr

    @_once
    def rows(self) -> Value:
        return rows_of(self.indptr, self.entries)

    def places(self, top: Dim, left: Dim) -> tuple[Value, Value]:
        """The row and column of each entry, if the first element is at this corner."""
        return self.rows() + size_value(top, INDEX), self.indices + size_value(left, INDEX)

    @_once
    def transposed(self) -> tuple[Layout, Value]:
        """With where each entry comes from."""
        return arranged(self.indices, self.rows(), (self.width, self.height), self.is_canonical)

    @_once
    def canonical(self) -> tuple[Layout, Value | None]:
        """Sorted and without repeats. With where each entry goes, unless none moves."""
        if self.is_canonical:
            return self, None
        merged, places = assembled(self.rows(), self.indices, self.shape)
        return (self, None) if self.is_same(merged) else (merged, places)

    @_once
    def leaders(self) -> Value | None:
        """For each entry, the first that is at its place. None if no two are at one."""
        if self.is_canonical:
            return None
        order, is_first = _sorted(self.rows(), self.indices, self.shape)
        if isinstance(is_first, Concrete) and is_first.data.all():
            return None
        starts = Cumulative("max", 0)(Iota(self.entries, dtypes.INT64)() * _wide(is_first))
        return summed(taken(order, starts), order, self.entries)

    def filtered(self, mask: Value) -> tuple[Layout, Value]:
        """The entries where the mask is true, with where each comes from."""
        with early(mask, *self.key):
            sources = true_positions(mask)
            indptr = taken(_offsets(convert(mask, INDEX)), self.indptr)
            return Layout(taken(self.indices, sources), indptr, self.width, self.is_canonical), sources

    def of_rows(self, rows: Value) -> tuple[Layout, Value]:
        """The chosen rows in turn, with where each entry comes from."""
        with early(rows, *self.key):
            starts, stops = (_wide(taken(self.indptr, rows + k)) for k in range(2))
            indptr, count = counted(maximum(stops - starts, 0))
            shifts = taken(starts - _wide(slice_axis(indptr, 0, 0, rows.shape[0])), rows_of(indptr, count))
            sources = Iota(count, dtypes.INT64)() + shifts
            return Layout(taken(self.indices, sources), indptr, self.width, self.is_canonical), sources


def counted(lengths: Value, count: Dim | None = None) -> tuple[Value, Dim]:
    """`indptr` for rows of these lengths, and the number of entries, unless that is known."""
    offsets = _offsets(_wide(lengths))
    total = reshape(slice_axis(offsets, 0, lengths.shape[0], 1), ())
    check(total > MOST_ENTRIES, total, OverflowError, _TOO_LARGE)
    return convert(offsets, INDEX), bind_size(total, "entries") if count is None else count


def _sorted(rows: Value, columns: Value, shape: tuple[Dim, Dim]) -> tuple[Value, Value]:
    """The order of the entries, and in that order whether each is the first at its place."""
    by_column = counting_order(columns, shape[1])
    order = taken(by_column, counting_order(taken(rows, by_column), shape[0]))
    keys = taken(_wide(rows) * size_value(shape[1]) + _wide(columns), order)
    return order, ne(keys, previous(keys, 0, False)) | eq(Iota(keys.shape[0], dtypes.INT64)(), 0)


def assembled(rows: Value, columns: Value, shape: tuple[Dim, Dim]) -> tuple[Layout, Value]:
    """The layout with an entry at each of these places, and where in it each goes."""

    def assemble() -> tuple[Layout, Value]:
        order, is_first = _sorted(rows, columns, shape)
        firsts = taken(order, true_positions(is_first))
        places = summed(Cumulative("add", 0)(convert(is_first, INDEX)) - 1, order, rows.shape[0])
        indices, indptr = taken(columns, firsts), _offsets(tallied(taken(rows, firsts), shape[0], INDEX))
        return Layout(indices, indptr, shape[1], True), places

    with early(rows, columns, *shape):
        return context.trace.remembered((assembled, rows, columns, shape), assemble)


def arranged(rows: Value, columns: Value, shape: tuple[Dim, Dim], is_canonical: bool) -> tuple[Layout, Value]:
    """The entries by rows, and else in their order, with where each comes from. Their number stays as it is."""
    with early(rows, columns, *shape):
        order = counting_order(rows, shape[0])
        return Layout(taken(columns, order), _offsets(tallied(rows, shape[0], INDEX)), shape[1], is_canonical), order


def check_places(rows: Value, columns: Value, shape: tuple[Dim, Dim]) -> None:
    if not same_size(rows.shape[0], columns.shape[0]):
        raise ShapeError(f"csr_array: there are {rows.shape[0]} rows for the entries, but {columns.shape[0]} columns")
    for indices, size, axis in zip((rows, columns), shape, ("row", "column"), strict=True):
        with early(indices, size):
            check_size(size)
            check_size(indices.shape[0])
            check(*_outside(indices, size), EntryOutOfRange, _out_of_range(axis), size)


def united(layouts: Sequence[Layout]) -> tuple[Layout, list[Value]]:
    """The places of them all, and where the entries of each go."""

    def unite() -> tuple[Layout, list[Value]]:
        rows, columns = (concatenate(parts, 0) for parts in zip(*((x.rows(), x.indices) for x in layouts), strict=True))
        union, places = assembled(rows, columns, layouts[0].shape)
        starts = [sum(layout.entries for layout in layouts[:k]) for k in range(len(layouts))]
        return union, [slice_axis(places, 0, start, x.entries) for start, x in zip(starts, layouts, strict=True)]

    with early(*(key := [part for layout in layouts for part in layout.key])):
        return context.trace.remembered((united, *key), unite)
