"""A matrix as a layout and its values, and what can be done with one. Nothing here promotes or checks its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from polyad.core import dtypes
from polyad.core.size import size_value
from polyad.core.types import ArrayType
from polyad.core.values import Value, literal
from polyad.ir.tensors import identity_of
from polyad.lax.data_sizes import true_positions, unravel
from polyad.linalg.sparse_products import Factor, sparse_product
from polyad.linalg.sparse_rows import INDEX
from polyad.primitives.combiners import at_least_single
from polyad.primitives.elementwise import convert, eq, ne, select
from polyad.primitives.gather import Scatter, summed, taken, tallied
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import concatenate
from polyad.primitives.views import flat, reshape, zeros
from polyad.shapes.polynomial import Dim
from polyad.sparse import gustavson, layouts
from polyad.sparse.layouts import Layout, counted, early


def _as_number(x: Value) -> Value:
    """In a type that products are made in."""
    return convert(x, INDEX if x.dtype == dtypes.BOOL else at_least_single(x.dtype))


class Stored(NamedTuple):
    """Entries at one place stand for their sum."""

    layout: Layout
    data: Value

    def _picked(self, layout: Layout, sources: Value) -> Stored:
        with early(self.data, sources):
            return Stored(layout, taken(self.data, sources))

    def transposed(self) -> Stored:
        return self._picked(*self.layout.transposed())

    def filtered(self, mask: Value) -> Stored:
        return self._picked(*self.layout.filtered(mask))

    def of_rows(self, rows: Value) -> Stored:
        return self._picked(*self.layout.of_rows(rows))

    def canonical(self) -> Stored:
        layout, places = self.layout.canonical()
        return self if places is None else Stored(layout, summed(self.data, places, layout.entries))

    def merged(self) -> Value:
        """The data with each sum in its first entry and zeros in the others, which changes no size."""
        leaders = self.layout.leaders()
        return self.data if leaders is None else summed(self.data, leaders, self.layout.entries)

    def dense(self) -> Value:
        add = Scatter("or" if self.data.dtype == dtypes.BOOL else "add", (0, 1))
        places = (convert(x, dtypes.INT64) for x in (self.layout.rows(), self.layout.indices))
        terms = reshape(self.data, (self.layout.entries, 1, 1))
        return add(zeros(ArrayType(self.layout.shape, self.data.dtype)), terms, *places)

    def times(self, x: Value, transposed: bool) -> Value:
        wanted, size = (Factor.RIGHT, self.layout.width) if transposed else (Factor.LEFT, self.layout.height)
        return convert(sparse_product(wanted, size, *self.layout.operands(), *map(_as_number, (self.data, x))), x.dtype)

    def times_sparse(self, other: Stored) -> Stored:
        layout, data = gustavson.multiplied(self.layout, _as_number(self.data), other.layout, _as_number(other.data))
        return Stored(layout, convert(data, self.data.dtype))

    def extremes(self, combine: str, axis: int) -> Value:
        """The "max" or "min" along an axis. No entries may repeat."""
        layout, dtype = self.layout, self.data.dtype
        lines, size = convert(layout.rows() if axis else layout.indices, dtypes.INT64), layout.shape[1 - axis]
        is_full = eq(tallied(lines, size), size_value(layout.shape[axis]))
        start = select(is_full, literal(identity_of(combine, dtype).value, dtype), 0)
        return Scatter(combine, (0,))(start, reshape(self.data, (layout.entries, 1)), lines)

    def at(self, rows: Value, columns: Value) -> Value:
        """The elements at some places. Only their rows are searched."""
        layout, data = self.of_rows(rows)
        with early(*layout.key, columns):
            owners = layout.rows()
            places = select(eq(convert(layout.indices, dtypes.INT64), taken(columns, owners)), owners, -1)
        return summed(data, places, rows.shape[0])


def assembled(data: Value, rows: Value, columns: Value, shape: tuple[Dim, Dim]) -> Stored:
    layout, places = layouts.assembled(rows, columns, shape)
    return Stored(layout, summed(data, places, layout.entries))


def from_dense(x: Value) -> Stored:
    with early(x):
        layouts.check_size(x.shape[1])
        mask = ne(x, 0)
        places = true_positions(mask)
        indptr, _ = counted(reduce_sum(convert(mask, dtypes.INT64), [1]), places.shape[0])
        layout = Layout(convert(unravel(places, x.shape)[1], INDEX), indptr, x.shape[1], True)
        return Stored(layout, taken(flat(x), places))


def added(a: Stored, b: Stored, add: Callable[[Value, Value], Value]) -> Stored:
    """For a function that is linear, so that entries which repeat need not be merged."""
    return Stored(a.layout, add(a.data, b.data)) if a.layout.is_same(b.layout) else combined(a, b, add)


def combined(a: Stored, b: Stored, function: Callable[[Value, Value], Value], in_both: bool = False) -> Stored:
    """An elementwise function that takes two zeros to zero. If it is zero unless an entry is `in_both`, say so."""
    if a.layout.is_same(b.layout):
        return Stored(a.layout, function(a.merged(), b.merged()))
    union, places = layouts.united([a.layout, b.layout])
    values = [summed(x.data, own, union.entries) for x, own in zip((a, b), places, strict=True)]
    if not in_both:
        return Stored(union, function(*values))
    with early(*places, union.entries):
        first, second = (tallied(own, union.entries, dtypes.BOOL) for own in places)
        layout, sources = union.filtered(first & second)
    return Stored(layout, function(*(taken(x, sources) for x in values)))


def joined(parts: Sequence[Stored], corners: Sequence[tuple[Dim, Dim]], shape: tuple[Dim, Dim]) -> Stored:
    """Matrices that do not overlap, each with its first element at its corner. They come from left to right."""
    with early(*shape, *(x for part in parts for x in part.layout.key)):
        for size in *shape, sum(part.layout.entries for part in parts):
            layouts.check_size(size)
        shifted = [part.layout.places(*corner) for part, corner in zip(parts, corners, strict=True)]
        rows, columns = (concatenate(pieces, 0) for pieces in zip(*shifted, strict=True))
    layout, sources = layouts.arranged(rows, columns, shape, all(part.layout.is_canonical for part in parts))
    return Stored(layout, taken(concatenate([part.data for part in parts], 0), sources))
