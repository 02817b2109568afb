"""`Ragged`: rows of different lengths, stored end to end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from polyad import trees
from polyad.core import dtypes
from polyad.core.array import Array, as_value, borrow
from polyad.core.size import size_value
from polyad.core.trace import ROOT, context
from polyad.core.types import ArrayType, same_size
from polyad.core.values import Concrete, Value, literal, unmasked
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.ir.expressions import DType
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.checks import bind_size, check
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import convert, ne, select
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.reductions import reduce_axes, reduce_sum
from polyad.primitives.slicing import concatenate, pad_axis, slice_axis, split_axis
from polyad.primitives.views import Iota, full, reshape, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim

_DIFFERENT = "two Ragged arrays must have the same lengths here, but differ"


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


def _check_lengths(lengths: Value, most: Dim, message: str) -> None:
    """A check stays in its loop, so this one is of scalars. The reductions that give them can move out."""
    shortest, longest = (reduce_axes(extreme, lengths, [0]) for extreme in ("min", "max"))
    too_long = longest > size_value(most)
    check(too_long | (shortest < 0), select(too_long, longest, shortest), ShapeError, message, most)


def checked(values: Any, lengths: Any) -> tuple[Value, Value]:
    """The parts of a `Ragged`, which raise now or at run time unless they fit each other."""
    values, lengths = _stored(values), _integers(lengths, "lengths")
    count, total = values.shape[0], reduce_sum(lengths, [0])
    _check_lengths(lengths, count, "Ragged: a row has length {0}, but there are {1} values")
    message = "Ragged: the lengths add up to {0}, but there are {1} values"
    check(ne(total, size_value(count)), total, ShapeError, message, count)
    return values, lengths


def starts_of(lengths: Value) -> Value:
    return Cumulative("add", 0, exclusive=True)(lengths)


def total_of(lengths: Value) -> Dim:
    return bind_size(maximum(reduce_sum(lengths, [0]), 0), "total")


def owners_of(lengths: Value, total: Dim) -> Value:
    """The row of each value: with a mark at the start of each row, the running sum of the marks."""
    marks = full(ArrayType((*lengths.shape, 1), dtypes.INT64), 1)
    marked = Scatter("add", (0,))(zeros(ArrayType((total,), dtypes.INT64)), marks, starts_of(lengths))
    return Cumulative("add", 0)(marked) - 1


@with_boundaries
class Ragged:
    """Rows of different lengths. `values` holds them end to end, and `lengths` says how long each is.

    `vmap`, `lax.map` and `lax.scan` show a function each row at its true length. Derivatives and `polyad.tree`
    act on the values alone. Its indexing, operators and NumPy-style methods come from `polyad.numpy`.
    """

    __slots__ = ("_located", "lengths", "values")
    _located: tuple[Value, Dim, Value]
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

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

    @classmethod
    def from_padded(cls, padded: Any, lengths: Any) -> Ragged:
        """Row k is `padded[k, : lengths[k]]`. The padding is never read."""
        whole, lengths = _array(padded), _integers(lengths, "lengths")
        if whole.ndim < 2 or not same_size(whole.shape[0], lengths.shape[0]):
            raise ShapeError(
                f"Ragged: from_padded takes an array of rows and a length for each, but got {whole.type} and "
                f"{lengths.type}"
            )
        _, width, *trailing = whole.shape
        _check_lengths(lengths, width, "Ragged: a row has length {0}, but the padded rows have {1}")
        total = total_of(minimum(lengths, size_value(width)))
        owners = owners_of(lengths, total)
        columns = Iota(total, dtypes.INT64)() - reshape(Gather((0,), (1,))(starts_of(lengths), owners), (total,))
        values = Gather((0, 1), (1, 1, *trailing))(whole, owners, columns)
        return assembled(Array(reshape(values, (total, *trailing))), Array(lengths))

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        """The rows and the places in a row count as an axis each."""
        return self.values.ndim + 1

    def to_list(self) -> list[Array]:
        """The rows. Their lengths must be known, so this is for use outside `jit`."""
        values, lengths = checked(self.values, self.lengths)
        return list(map(Array, split_axis(values, 0, Array(lengths).tolist())))

    def __len__(self) -> int:
        return len(self.lengths)

    def __bool__(self) -> bool:
        raise ValueError("the truth value of a Ragged is ambiguous. Test rows.any(), rows.all() or len(rows).")

    def __repr__(self) -> str:
        return f"Ragged(values={self.values!r}, lengths={self.lengths!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Format 1 of a pickled `Ragged`: its public constructor and the two arrays."""
        return Ragged, (self.values, self.lengths)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...


Ragged.__module__ = "polyad"  # Pickles name it, and must outlive this file.


def assembled(values: Any, lengths: Any) -> Ragged:
    """Unchecked, since a tree's leaves may be anything. Whatever goes through the rows checks them."""
    rows = object.__new__(Ragged)
    rows.values, rows.lengths = values, lengths
    return rows


def holding(rows: Ragged, values: Any) -> Ragged:
    """Other values in the same layout."""
    return assembled(Array(as_value(values)), Array(as_value(rows.lengths)))


def located(rows: Ragged) -> tuple[Value, Value, Value]:
    """The checked values and lengths, and the starts. Eager code keeps those, so a row costs only its length."""
    values, lengths = _stored(rows.values), _integers(rows.lengths, "lengths")
    if context.trace is not ROOT:
        return *checked(Array(values), Array(lengths)), starts_of(lengths)
    kept = getattr(rows, "_located", None)
    if kept is None or kept[0] is not lengths or kept[1] != values.shape[0]:
        checked(Array(values), Array(lengths))
        kept = rows._located = lengths, values.shape[0], starts_of(lengths)
    return values, lengths, kept[2]


def common_layout(operands: Sequence[Ragged]) -> Ragged:
    """The first, once they all have the same lengths. If those are traced, this leaves a check for run time."""
    first, *others = operands
    for other in others:
        totals = (_stored(rows.values).shape[0] for rows in (first, other))
        if _Lengths(first.lengths) != _Lengths(other.lengths) or not same_size(*totals):
            raise ShapeError(f"{_DIFFERENT}: they are {first.lengths} and {other.lengths}")
    return first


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
            check(ne(ours, theirs), literal(0, dtypes.INT64), ShapeError, _DIFFERENT)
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
