"""A sparse array of any number of dimensions, as a list of values and their places.

JAX's arrays have a fixed number of entries. A spare one has an index that is out of range, and counts as zero.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad import sparse
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_shape, size_value
from polyad.core.types import ArrayType
from polyad.lax.data_sizes import unravel
from polyad.linalg.sparse_rows import INDEX
from polyad.primitives.elementwise import convert
from polyad.primitives.support import replaced
from polyad.primitives.views import zeros
from polyad.shapes.guards import larger
from polyad.sparse.layouts import early

Labels = Sequence[int]


class Entries(NamedTuple):
    """`places` has a vector of indices for each axis."""

    data: Array
    places: tuple[Array, ...]
    shape: tuple[int, ...]

    def is_inside(self) -> Array:
        inside = pnp.ones(self.data.shape, bool)
        for index, size in zip(self.places, self.shape, strict=True):
            inside &= (index >= -size) & (index < size)
        return inside

    def values(self) -> Array:
        """With zeros for the spare entries."""
        return pnp.where(self.is_inside(), self.data, pnp.zeros((), self.data.dtype))

    def dense(self) -> Array:
        return _added(self.data, self.places, self.shape)

    def picked(self, x: Any) -> Array:
        """The elements at these places of an array that broadcasts to this shape."""
        whole = pnp.broadcast_to(x, self.shape)
        return whole.at[self.places].get(mode="fill", fill_value=0) if self.places else whole

    def keeping(self, axes: Sequence[int]) -> Entries:
        """The sum over the other axes, with these in this order."""
        data = self.data if len(axes) == len(self.shape) else self.values()
        return Entries(data, tuple(self.places[k] for k in axes), tuple(self.shape[k] for k in axes))

    def wrapped(self) -> Entries:
        """No index is negative, and every index of a spare entry is its axis's size."""
        inside, pairs = self.is_inside(), zip(self.places, self.shape, strict=True)
        return self._replace(places=tuple(pnp.where(inside, pnp.where(i < 0, i + n, i), n) for i, n in pairs))

    def in_order(self) -> Entries:
        order = pnp.lexsort(self.places[::-1])
        return Entries(self.data[order], tuple(index[order] for index in self.places), self.shape)

    def taken(self, axis: int, index: Any) -> Entries:
        """The slices along an axis that an index chooses, as the rows of a matrix with a column for each entry."""
        size, count = self.shape[axis], self.data.shape[0]
        chosen = pnp.atleast_1d(pnp.arange(size)[pnp.asarray(index) if isinstance(index, list) else index])
        every = pnp.arange(count)
        members = sparse.csr_array((pnp.ones(count, bool), (self.places[axis], every)), shape=(size + 1, count))[chosen]
        _, (rows, sources), _ = of_matrix(members, ())
        places = [rows if k == axis else place[sources] for k, place in enumerate(self.places)]
        return Entries(self.data[sources], tuple(places), replaced(self.shape, axis, chosen.shape[0])).wrapped()

    def merged(self, count: int | None, remove_zeros: bool) -> Entries:
        """In order, and with one entry at each place."""
        data, places, shape = self.wrapped().in_order()
        is_first = pnp.arange(data.shape[0]) < 1
        for index in places:
            is_first |= index != pnp.roll(index, 1)
        groups = pnp.cumsum(is_first) - 1
        sums, nonzero = (_added(x, (groups,), data.shape)[groups] for x in (data, pnp.not_equal(data, 0)))
        kept = is_first & Entries(data, places, shape).is_inside() & (nonzero | (not remove_zeros))
        return Entries(sums, places, shape).filtered(kept, count)

    def filtered(self, mask: Array, count: int | None) -> Entries:
        (at,) = pnp.nonzero(mask, size=count, fill_value=None if count is None else mask.shape[0])
        places = (i.at[at].get(mode="fill", fill_value=n) for i, n in zip(self.places, self.shape, strict=True))
        return Entries(self.data.at[at].get(mode="fill", fill_value=0), tuple(places), self.shape)

    def reshaped(self, shape: Sequence[int]) -> Entries:
        """Positions are counted in 64 bits, whatever the settings."""
        flat, inside = zeros(ArrayType(as_value(self.data).shape, dtypes.INT64)), self.is_inside()
        for index, size in zip(self.wrapped().places, as_shape(self.shape), strict=True):
            flat = flat * size_value(size) + convert(as_value(index), dtypes.INT64)
        found = unravel(flat, tuple(larger(size, 1) for size in as_shape(shape)))
        dtype = self.places[0].dtype if self.places else INDEX
        places = (pnp.where(inside, Array(convert(i, dtype)), n) for i, n in zip(found, shape, strict=False))
        return Entries(self.data, tuple(places), tuple(shape))

    def as_matrix(self) -> sparse.csr_array:
        """It has one more row and one more column, where the spare entries meet."""
        with early(*map(as_value, self.places), *as_shape(self.shape)):
            places = self.wrapped().places
        return sparse.csr_array((self.data, places), shape=[size + 1 for size in self.shape])


def _added(terms: Array, places: tuple[Array, ...], shape: tuple[int, ...]) -> Array:
    is_boolean = terms.dtype == bool
    if not places:
        return terms.any(0) if is_boolean else terms.sum(0, terms.dtype)  # type: ignore[no-any-return]
    at = pnp.zeros(shape, terms.dtype).at[places]
    return (at.max if is_boolean else at.add)(terms, mode="drop")  # type: ignore[no-any-return]


def of_matrix(matrix: sparse.csr_array, shape: tuple[int, ...]) -> Entries:
    return Entries(matrix.data, (Array(matrix._stored().layout.rows()), matrix.indices), shape)


def joined(parts: Sequence[Entries], shape: tuple[int, ...]) -> Entries:
    places = tuple(map(pnp.concatenate, zip(*(part.places for part in parts), strict=True)))
    return Entries(pnp.concatenate([part.data for part in parts]), places, shape)


def times_padded(matrix: sparse.csr_array, x: Array) -> Array:
    """The product with a matrix that has a spare row and column, along the first axis of `x`."""
    columns = x if x.ndim < 3 else x.reshape(x.shape[0], math.prod(x.shape[1:]))
    found = (matrix @ pnp.pad(columns, [(0, 1), (0, 0)][: columns.ndim]))[:-1]
    return found.reshape(found.shape[0], *x.shape[1:])  # type: ignore[no-any-return]


def contracted(a: Entries, left: Labels, x: Array, right: Labels, result: Labels) -> Array:
    """`einsum(a, left, x, right, result)`. Each entry adds a multiple of a slab of `x` to one of the result."""
    shared, free = ([k for k in right if (k in left) == flag] for flag in (True, False))
    kept = [k for k in left if k in result]
    x, own = x.transpose([right.index(k) for k in shared + free]), a.keeping([left.index(k) for k in shared])
    if x.shape[: len(shared)] != own.shape:
        raise TypeError(f"a product needs axes of the same sizes, but got {own.shape} and {x.shape[: len(shared)]}")
    slabs = x.at[own.places].get(mode="fill", fill_value=0) if shared else x
    terms = a.values()[(..., *[None] * len(free))] * slabs
    target = a.keeping([left.index(k) for k in kept])
    total = _added(terms, target.places, target.shape + terms.shape[1:])
    return total.transpose([(kept + free).index(k) for k in result])  # type: ignore[no-any-return]
