"""Diagonals, triangles and grids."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_size, size_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import many_axes
from polyad.numpy import reductions
from polyad.numpy.arguments import check_choice, placed, requested_shape, strong
from polyad.numpy.creation import asarray
from polyad.numpy.filters import nonzero
from polyad.numpy.ranges import arange
from polyad.primitives import views
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.gather import Gather
from polyad.primitives.slicing import pad_axis
from polyad.primitives.support import check_kind, replaced, without
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger
from polyad.shapes.polynomial import Dim, Shape


def _above(shape: Shape, k: Any) -> Value:
    """How far each element of a matrix lies above its k-th diagonal."""
    offset = as_value(k)
    check_kind("the offset of a diagonal", offset.type, "iu")
    if offset.ndim:
        raise ShapeError(f"the offset of a diagonal is a scalar, but got {offset.type}")
    rows, columns = (views.iota((size,), 0, dtypes.INT64) for size in shape)
    return columns - views.reshape(rows + convert(offset, dtypes.INT64), (shape[0], 1))


def _matrix_shape(rows: Any, columns: Any) -> Shape:
    return requested_shape((rows, rows if columns is None else columns))


@boundary
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, *, device: Any = None) -> Array:
    """Ones on the k-th diagonal, and zeros elsewhere."""
    return placed("eye", Array(convert(eq(_above(_matrix_shape(N, M), k), 0), dtypes.canonical(dtype))), device)


@boundary
def identity(n: Any, dtype: Any = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype)


@boundary
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    """Ones on and below the k-th diagonal, and zeros above it."""
    return Array(convert(_above(_matrix_shape(N, M), k) <= 0, dtypes.canonical(dtype)))


def _matrices(function: str, m: Any) -> Value:
    if (x := as_value(m)).ndim < 2:
        raise ShapeError(f"{function} takes a matrix or a stack of them, but got {x.type}")
    return x


@boundary
def tril(m: Any, k: Any = 0) -> Array:
    """Zero what is above the k-th diagonal of the last two axes."""
    x = _matrices("tril", m)
    return Array(select(_above(x.shape[-2:], k) <= 0, x, 0))


@boundary
def triu(m: Any, k: Any = 0) -> Array:
    """Zero what is below the k-th diagonal of the last two axes."""
    x = _matrices("triu", m)
    return Array(select(_above(x.shape[-2:], k) >= 0, x, 0))


def diagonal_of(x: Value, offset: Dim, row_axis: int, column_axis: int) -> Value:
    """The two axes give way to a last one, which runs along the diagonal."""
    starts = {row_axis: larger(-offset, 0), column_axis: larger(offset, 0)}
    length = minimum(*(larger(x.shape[axis] - start, 0) for axis, start in starts.items()))
    axes, steps = tuple(sorted(starts)), views.iota((length,), 0, dtypes.INT64)
    window = replaced(replaced(x.shape, row_axis, 1), column_axis, 1)
    found = Gather(axes, window)(x, *(steps + size_value(starts[axis]) for axis in axes))
    return views.move_axis(views.reshape(found, (length, *without(x.shape, axes))), 0, x.ndim - 2)


@boundary
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The elements whose index on `axis2` is `offset` more than on `axis1`, along a new last axis."""
    x = _matrices("diagonal", a)
    return Array(diagonal_of(x, as_dim(offset), *many_axes((axis1, axis2), x.ndim)))


@boundary
def trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None) -> Array:
    """The sum of a diagonal."""
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


@boundary
def diag(v: Any, k: Any = 0) -> Array:
    """The k-th diagonal of a matrix, or the square matrix that has a vector as that diagonal."""
    x, offset = as_value(v), as_dim(k)
    if x.ndim == 2:
        return Array(diagonal_of(x, offset, 0, 1))
    if x.ndim != 1:
        raise ShapeError(f"diag takes a vector or a matrix, but got {x.type}")
    row = x if offset == 0 else pad_axis(x, 0, larger(offset, 0), larger(-offset, 0))
    return Array(select(eq(_above(row.shape * 2, as_size(offset)), 0), row, 0))


@boundary
def diagflat(v: Any, k: Any = 0) -> Array:
    """The square matrix that has the flattened array as its k-th diagonal."""
    return diag(Array(strong(views.flat(as_value(v)))), k)


@boundary
def diag_indices(n: Any, ndim: int = 2) -> tuple[Array, ...]:
    """The indices of the main diagonal."""
    return tuple(arange(as_size(*requested_shape((n,)))) for _ in range(operator.index(ndim)))


def _count_below(rows: Dim, columns: Dim, k: Dim) -> Dim:
    """The elements on and below a diagonal: a triangle, less its corners that lie outside the matrix."""

    def doubled_triangle(side: Dim) -> Dim:
        return maximum(side, 0) * (maximum(side, 0) + 1)

    inside = doubled_triangle(larger(rows + k, 0)) - doubled_triangle(k)
    return floordiv(inside - doubled_triangle(rows + k - columns) + doubled_triangle(k - columns), 2)


@boundary
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    """The row and column indices of the elements on and below the k-th diagonal, row by row."""
    (rows, columns), offset = _matrix_shape(n, m), as_dim(k)
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(offset, int):
        return tuple(map(asarray, np.tril_indices(rows, offset, columns)))
    return nonzero(tri(n, m, k, bool), size=as_size(_count_below(rows, columns, offset)))


@boundary
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    """The row and column indices of the elements on and above the k-th diagonal, row by row."""
    (rows, columns), offset = _matrix_shape(n, m), as_dim(k)
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(offset, int):
        return tuple(map(asarray, np.triu_indices(rows, offset, columns)))
    return nonzero(~tri(n, m, k - 1, bool), size=as_size(_count_below(columns, rows, -offset)))


@boundary
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> list[Array]:
    """Each vector spread over the grid that they span. With "xy", the first two axes are exchanged."""
    check_choice("meshgrid", "indexing", indexing, ("xy", "ij"))
    lines = list(map(as_value, xi))
    if any(line.ndim != 1 for line in lines):
        raise ShapeError(f"meshgrid takes vectors, but got {', '.join(str(line.type) for line in lines)}")
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grid = tuple(lines[axis].shape[0] for axis in axes)
    return [
        Array(views.Broadcast(replaced((1,) * len(grid), axis, grid[axis]) if sparse else grid, (axis,))(line))
        for axis, line in zip(axes, lines, strict=True)
    ]
