"""`Ragged`: rows of different lengths, stored end to end."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from polyad import trees
from polyad.core import dtypes
from polyad.core.array import Array, as_value, borrow
from polyad.core.size import size_value
from polyad.core.types import ArrayType, same_size
from polyad.core.values import Concrete, Value, literal, unmasked
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.primitives.checks import check
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import convert, ne
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import concatenate, pad_axis, slice_axis, split_axis
from polyad.primitives.views import zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least


def _array(x: Any) -> Value:
    return as_value(unmasked(x) if isinstance(x, list | tuple | range) else x)


def _integers(x: Any, name: str) -> Value:
    value = _array(x)
    if value.ndim != 1 or (value.type.kind not in "iu" and value.shape != (0,)):
        raise ShapeError(f"Ragged: {name} must be a vector of integers, but is {value.type}")
    return convert(value, dtypes.INT64)


def _stored(x: Any) -> Value:
    value = _array(x)
    if not value.ndim:
        raise ShapeError(f"Ragged: rows lie along a leading axis, but got {value.type}")
    return value


def checked(values: Any, lengths: Any) -> tuple[Value, Value]:
    """The parts of a `Ragged`, which raise now or at run time unless they fit each other."""
    values, lengths = _stored(values), _integers(lengths, "lengths")
    count, total = values.shape[0], reduce_sum(lengths, [0])
    outside = (lengths < 0) | (lengths > size_value(count))
    check(outside, lengths, ShapeError, "Ragged: a row has length {0}, but there are {1} values", count)
    message = "Ragged: the lengths add up to {0}, but there are {1} values"
    check(ne(total, size_value(count)), total, ShapeError, message, count)
    return values, lengths


def starts_of(lengths: Value) -> Value:
    return Cumulative("add", 0, exclusive=True)(lengths)


@with_boundaries
class Ragged:
    """Rows of different lengths. `values` holds them end to end, and `lengths` says how long each is.

    `vmap`, `lax.map` and `lax.scan` show a function each row at its true length. Derivatives and `polyad.tree`
    act on the values alone.
    """

    __slots__ = ("lengths", "values")

    def __init__(self, values: Any, lengths: Any) -> None:
        self.values, self.lengths = map(Array, checked(values, lengths))

    @classmethod
    def from_list(cls, rows: Iterable[Any]) -> Ragged:
        """From arrays that agree in all but their leading size."""
        arrays = list(map(_stored, rows))
        # An empty list says nothing of the other axes, or of the dtype.
        filled = [x for x in arrays if x.shape != (0,)] or arrays or [zeros(ArrayType((0,), dtypes.default("f")))]
        dtype, weak = dtypes.promote(*{x.type[1:] for x in filled})
        sizes = [x.shape[0] for x in arrays]
        if all(isinstance(size, int) for size in sizes):
            lengths: Value = Concrete(np.array(sizes, dtypes.INT64))
        else:
            lengths = concatenate([size_value(size) + zeros(ArrayType((1,), dtypes.INT64)) for size in sizes], 0)
        return cls(Array(concatenate([convert(x, dtype, weak) for x in filled], 0)), Array(lengths))

    @classmethod
    def from_offsets(cls, values: Any, offsets: Any) -> Ragged:
        """Row k is `values[offsets[k] : offsets[k + 1]]`. The offsets run from 0 to `len(values)`."""
        edges, count = _integers(offsets, "offsets"), _stored(values).shape[0]
        if at_least(edges.shape[0], 1) is False:
            raise ShapeError("Ragged: there must be one offset more than there are rows, but there is none")
        first, rows = slice_axis(pad_axis(edges, 0, 0, 1), 0, 0, 1), edges.shape[0] - 1
        check(ne(first, 0), first, ShapeError, "Ragged: the first offset must be 0, but is {0}")
        outside = (edges < 0) | (edges > size_value(count))
        check(outside, edges, ShapeError, "Ragged: an offset is {0}, but there are {1} values", count)
        lower, upper = (slice_axis(edges, 0, start, rows) for start in range(2))
        check(upper < lower, upper, ShapeError, "Ragged: offsets must not decrease, but one falls to {0}")
        return cls(values, Array(upper - lower))

    def to_list(self) -> list[Array]:
        """The rows. Their lengths must be known, so this is for use outside `jit`."""
        values, lengths = checked(self.values, self.lengths)
        return list(map(Array, split_axis(values, 0, Array(lengths).tolist())))

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"Ragged(values={self.values!r}, lengths={self.lengths!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Format 1 of a pickled `Ragged`: its public constructor and the two arrays."""
        return Ragged, (self.values, self.lengths)


Ragged.__module__ = "polyad"  # Pickles name it, and must outlive this file.


def assembled(values: Any, lengths: Any) -> Ragged:
    """Unchecked, since a tree's leaves may be anything. Whatever goes through the rows checks them."""
    rows = object.__new__(Ragged)
    rows.values, rows.lengths = values, lengths
    return rows


class _Lengths:
    """The lengths as part of a tree's structure. If they are traced, comparing leaves a check for run time."""

    def __init__(self, lengths: Any) -> None:
        self.lengths = lengths

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Lengths):
            return False
        ours, theirs = borrow(self.lengths), borrow(other.lengths)
        if isinstance(ours, Concrete) and isinstance(theirs, Concrete):
            return ours is theirs or np.array_equal(ours.data, theirs.data)
        if ours is not theirs and same_size(ours.shape[0], theirs.shape[0]):
            message = "two Ragged arrays must have the same lengths here, but differ"
            check(ne(ours, theirs), literal(0, dtypes.INT64), ShapeError, message)
            return True
        return ours is theirs

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return f"lengths={self.lengths}"


trees.register(Ragged, trees.ARRAYS, ("values", "lengths"), lambda _: None, lambda _, *parts: assembled(*parts))
trees.register(
    Ragged,
    trees.PARAMETERS,
    ("values",),
    lambda rows: _Lengths(rows.lengths),
    lambda kept, values: assembled(values, kept.lengths),
)
