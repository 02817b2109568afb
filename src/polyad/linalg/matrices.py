"""The matrix algebra that formulas and derivative rules are written in. Leading axes are a batch."""

from __future__ import annotations

import functools

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.primitives.complex import conjugate, real
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.formulas import is_complex
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.products import Contract
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import pad_axis, slice_axis
from polyad.primitives.views import broadcast_to, iota, move_axis, reshape, zeros
from polyad.shapes.polynomial import Dim

# Up to this many rows are picked by comparing, which vectorises over a batch as indexing does not.
_MOST_COMPARED_ROWS = 4


def transposed(x: Value) -> Value:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def adjoint(x: Value) -> Value:
    return conjugate(transposed(x))


def like(x: Value, other: Value) -> Value:
    return convert(x, other.dtype)


def product(*factors: Value) -> Value:
    """The matrix product, from left to right."""
    rank = factors[0].ndim
    batch, (i, j, k) = range(rank - 2), range(rank - 2, rank + 1)
    return functools.reduce(Contract((*batch, i, j), (*batch, j, k), (*batch, i, k)), factors)


def as_row(x: Value) -> Value:
    return reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def as_column(x: Value) -> Value:
    return reshape(x, (*x.shape, 1))


def as_matrix(x: Value) -> Value:
    """A number for each matrix, ready to broadcast."""
    return reshape(x, (*x.shape, 1, 1))


def height(x: Value) -> Value:
    """How far each element lies above the diagonal."""
    return iota(x.shape[-1:], 0, dtypes.INT64) - as_column(iota(x.shape[-2:-1], 0, dtypes.INT64))


def on_diagonal(x: Value) -> Value:
    return eq(height(x), 0)


def identity(x: Value) -> Value:
    return broadcast_to(like(on_diagonal(x), x), x.shape)


def triangle(x: Value, lower: bool, strict: bool = False) -> Value:
    return select(height(x) <= -strict if lower else height(x) >= +strict, x, 0)


def hermitian(x: Value, lower: bool = True, symmetrize: bool = False) -> Value:
    """The Hermitian matrix that has one triangle of `x`, or else the one nearest to it."""
    if symmetrize:
        return x * 0.5 + adjoint(x) * 0.5
    mirrored = select(height(x) <= 0 if lower else height(x) >= 0, x, adjoint(x))
    return select(on_diagonal(x), like(real(x), x), mirrored) if is_complex(x) else mirrored


def diagonal(x: Value) -> Value:
    """Of a square matrix."""
    return reduce_sum(select(on_diagonal(x), x, 0), [x.ndim - 2])


def dots(x: Value, y: Value) -> Value:
    """The diagonal of `x' y`."""
    return reduce_sum(y * conjugate(x), [x.ndim - 2])


def total(x: Value) -> Value:
    return reduce_sum(x, [x.ndim - 2, x.ndim - 1])


def rows(x: Value, count: Dim, start: Dim = 0) -> Value:
    return slice_axis(x, x.ndim - 2, start, count)


def columns(x: Value, count: Dim, start: Dim = 0) -> Value:
    return slice_axis(x, x.ndim - 1, start, count)


def padded(x: Value, *shape: Dim) -> Value:
    """With zeros below and to the right."""
    for axis, size in enumerate(shape, x.ndim - 2):
        x = x if size == x.shape[axis] else pad_axis(x, axis, 0, size - x.shape[axis])
    return x


def permuted(x: Value, order: Value, back: bool = False) -> Value:
    """`result[i] = x[order[i]]` for the rows, or with `back`, `result[order[i]] = x[i]`."""
    *batch, count, width = x.shape
    order = convert(order, dtypes.INT64)
    if isinstance(count, int) and 0 < count <= _MOST_COMPARED_ROWS:
        order, result = as_column(order), x
        for k in range(count):
            here = eq(rows(order, 1, k), as_column(iota((count,), 0, order.dtype))) if back else eq(order, k)
            result = select(here, rows(x, 1, k), result)
        return result
    axes = (len(batch),)
    if back:
        return Scatter("add", axes, len(batch), True)(zeros(x.type), reshape(x, (*batch, count, 1, width)), order)
    return reshape(Gather(axes, (1, width))(x, order), x.shape)
