"""Triangular factors, and solves by substitution."""

from __future__ import annotations

from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_size, size_value
from polyad.core.types import same_shape
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.linalg.operands import arrays, floats, in_one_batch, matrices, squares, with_rows
from polyad.lax.loops import scan
from polyad.linalg.elimination import Cholesky, Lu
from polyad.linalg.householder import Qr
from polyad.linalg.matrices import as_column, as_row, diagonal, hermitian, product, transposed, triangle
from polyad.linalg.solves import TriangularSolve, TridiagonalSolve
from polyad.primitives.checks import require
from polyad.primitives.complex import conjugate, real_part
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import concatenate, pad_axis
from polyad.primitives.support import check_kind
from polyad.primitives.views import iota, move_axis, reshape
from polyad.shapes.errors import ShapeError


@boundary
def cholesky(x: Any, *, symmetrize_input: bool = True) -> Array:
    """The lower triangular L with `L @ L.conj().T == x`. It is NaN unless `x` is positive definite."""
    return Array(triangle(Cholesky()(hermitian(squares("cholesky", x), symmetrize=symmetrize_input)), lower=True))


@boundary
def cholesky_update(r_matrix: Any, w_vector: Any) -> Array:
    """The upper Cholesky factor of `R.T @ R + outer(w, w)`, by QR of R with w as a further row."""
    r, w = floats("cholesky_update", r_matrix, w_vector)
    r = squares("cholesky_update", r)
    if not same_shape(w.shape, r.shape[:-1]):
        raise ShapeError(f"cholesky_update takes a matrix and a vector of one size, but got {r.type} and {w.type}")
    _, factor, _ = Qr(False).bind(concatenate([triangle(r, lower=False), as_row(w)], r.ndim - 2))
    return Array(select(as_column(real_part(diagonal(factor))) < 0, -factor, factor))


@boundary
def lu(x: Any) -> tuple[Array, ...]:
    """L and U in one matrix, the swaps of rows, and the permutation with `x[permutation] == L @ U`."""
    return arrays(Lu().bind(matrices("lu", x)))


@boundary
def lu_pivots_to_permutation(pivots: Any, permutation_size: Any) -> Array:
    """The order that results from swapping each row i in turn with row `pivots[i]`."""
    swaps, size = as_value(pivots), as_dim(permutation_size)
    check_kind("lu_pivots_to_permutation", swaps.type, "iu")
    if not swaps.ndim:
        raise ShapeError(f"lu_pivots_to_permutation takes a vector of pivots or a stack of them, but got {swaps.type}")
    require((swaps.shape[-1], size), ShapeError, "there are more pivots than rows to permute")
    swaps, last = convert(swaps, dtypes.INT32), swaps.ndim - 1
    positions = iota((*swaps.shape[:-1], size), last, dtypes.INT32)

    def swap(order: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        here, there = (eq(positions, as_column(as_value(row))) for row in pair)
        first, second = (as_column(reduce_sum(select(place, as_value(order), 0), [last])) for place in (here, there))
        return Array(select(here, second, select(there, first, as_value(order)))), None

    pairs = arrays([iota(swaps.shape[-1:], 0, dtypes.INT32), move_axis(swaps, last, 0)])
    order: Array = scan(swap, Array(positions), pairs, length=as_size(swaps.shape[-1]))[0]
    return order


@boundary
def triangular_solve(
    a: Any,
    b: Any,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solve `x @ a == b`, or with `left_side` `a @ x == b`, reading one triangle of `a`. `b` may be vectors."""
    matrix, given = floats("triangular_solve", a, b)
    matrix = squares("triangular_solve", conjugate(matrix) if conjugate_a else matrix)
    solver = TriangularSolve(bool(transpose_a) == bool(left_side), bool(lower), bool(unit_diagonal))

    def solve(right: Value) -> Value:
        return solver.broadcasting(matrix, with_rows("triangular_solve", right, matrix.shape[-1], matrix))

    if given.ndim == matrix.ndim - 1:
        x = solve(as_column(given))
        return Array(reshape(x, x.shape[:-1]))
    given = matrices("triangular_solve", given)
    return Array(solve(given) if left_side else transposed(solve(transposed(given))))


@boundary
def tridiagonal_solve(dl: Any, d: Any, du: Any, b: Any, *, perturb_singular: bool = False) -> Array:
    """Solve with the matrix whose row i is `dl[i], d[i], du[i]` around the diagonal. If it is singular, NaN."""
    if perturb_singular:
        raise NotImplementedError("tridiagonal_solve does not support perturb_singular. Add a small shift to d.")
    below, middle, above, given = floats("tridiagonal_solve", dl, d, du, b)
    if not middle.ndim or not all(same_shape(band.shape, middle.shape) for band in (below, above)):
        shapes = ", ".join(str(band.shape) for band in (below, middle, above))
        raise ShapeError(f"tridiagonal_solve takes three diagonals of one shape, but got {shapes}")
    n, last = middle.shape[-1], middle.ndim - 1
    above = select(iota((n,), 0, dtypes.INT64) < size_value(n - 1), above, 0)
    bands = concatenate([as_row(band) for band in (pad_axis(below, last, -1, 1), middle, above)], last)
    return Array(TridiagonalSolve(False).broadcasting(bands, with_rows("tridiagonal_solve", given, n, middle)))


@boundary
def symmetric_product(
    a_matrix: Any, c_matrix: Any, *, alpha: float = 1.0, beta: float = 0.0, symmetrize_output: bool = False
) -> Array:
    """`alpha * a @ a.T + beta * c`. With `symmetrize_output`, the upper triangle mirrors the lower."""
    a, c = floats("symmetric_product", a_matrix, c_matrix)
    c = squares("symmetric_product", c)
    a, c = in_one_batch("symmetric_product", with_rows("symmetric_product", a, c.shape[-1], c), c)
    result = product(a, transposed(a)) * alpha + c * beta
    if symmetrize_output:
        result = triangle(result, lower=True) + transposed(triangle(result, lower=True, strict=True))
    return Array(result)
