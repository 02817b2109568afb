"""Eigenvalues, singular values and the polar decomposition."""

from __future__ import annotations

import enum
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_dim
from polyad.core.types import ArrayType
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.linalg.operands import arrays, matrices, squares
from polyad.linalg.exponents import moderating
from polyad.linalg.matrices import adjoint, as_column, as_matrix, columns, hermitian, like, product, rows
from polyad.linalg.polar import UnitaryFactor
from polyad.linalg.spectral import Eig, Eigh, Svd
from polyad.primitives.checks import require
from polyad.primitives.elementwise import eq
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import slice_axis
from polyad.primitives.views import zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim


class EigImplementation(enum.Enum):
    """JAX's names for the ways to compute `eig`. Each gives the same decomposition, and here all mean LAPACK."""

    CUSOLVER = "cusolver"
    MAGMA = "magma"
    LAPACK = "lapack"


class EighImplementation(enum.Enum):
    """As `EigImplementation`, for `eigh`."""

    QR = "qr"
    JACOBI = "jacobi"
    QDWH = "qdwh"


class SvdAlgorithm(enum.Enum):
    """As `EigImplementation`, for `svd`."""

    DEFAULT = "default"
    QR = "QR"
    JACOBI = "Jacobi"
    POLAR = "polar"
    DIVIDE_AND_CONQUER = "divide_and_conquer"


@boundary
def eig(
    x: Any,
    *,
    compute_left_eigenvectors: bool = True,
    compute_right_eigenvectors: bool = True,
    enable_eigvec_derivs: bool = False,
    implementation: EigImplementation | None = None,
    use_magma: Any = None,
) -> list[Array]:
    """The eigenvalues, and then the left and right eigenvectors that are asked for. All have derivatives."""
    primitive = Eig(bool(compute_left_eigenvectors), bool(compute_right_eigenvectors))
    a = squares("eig", x)
    # LAPACK rescales a very large or small matrix itself, but some builds then leave the eigenvalues in its units.
    factor = moderating(a)
    w, *vectors = primitive.bind(a * like(as_matrix(factor), a))
    return list(arrays([w * like(as_column(1 / factor), w), *vectors]))


def _subset(subset_by_index: Any, size: Dim) -> tuple[Dim, Dim]:
    """The count, and the first."""
    if subset_by_index is None:
        return size, 0
    start, stop = map(as_dim, subset_by_index)
    require((0, start, stop - 1, size - 1), ValueError, f"subset_by_index={subset_by_index} is empty or out of range")
    return stop - start, start


@boundary
def eigh(
    x: Any,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: Any = None,
    implementation: EighImplementation | None = None,
) -> tuple[Array, ...]:
    """The eigenvectors of a Hermitian matrix, as columns, and its eigenvalues, which always ascend."""
    w, v = Eigh(True).bind(hermitian(squares("eigh", x), lower, symmetrize_input))
    count, start = _subset(subset_by_index, w.shape[-1])
    return arrays([columns(v, count, start), slice_axis(w, w.ndim - 1, start, count)])


@boundary
def svd(
    x: Any,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: Any = None,
    algorithm: SvdAlgorithm | None = None,
) -> Any:
    """`u, s, vh` with `x == u * s @ vh` and `s` descending, or without `compute_uv` only `s`."""
    s, *sides = Svd(bool(compute_uv), bool(full_matrices and compute_uv)).bind(matrices("svd", x))
    count, start = _subset(subset_by_index, s.shape[-1])
    values = slice_axis(s, s.ndim - 1, start, count)
    if not sides:
        return Array(values)
    u, vh = sides
    if values is not s:
        if full_matrices:
            raise ValueError("svd takes a subset_by_index only with full_matrices=False")
        u, vh = columns(u, count, start), rows(vh, count, start)
    return arrays([u, values, vh])


@boundary
def qdwh(
    x: Any, *, is_hermitian: bool = False, max_iterations: Any = None, eps: Any = None, dynamic_shape: Any = None
) -> tuple[Array, ...]:
    """The polar decomposition `x == u @ h`, a count of iterations, and whether it was found.

    It comes from the singular vectors, so it meets any `eps` within any `max_iterations`, and the count is 0.
    """
    if dynamic_shape is not None:
        raise NotImplementedError("qdwh does not support dynamic_shape. Slice the matrix, which works under jit too.")
    a = matrices("qdwh", x)
    require(a.shape[:-3:-1], ShapeError, "qdwh takes no matrix with more columns than rows; use scipy.linalg.polar")
    u = UnitaryFactor()(a)
    found = reduce_axes("and", eq(u, u), [a.ndim - 2, a.ndim - 1])
    h = hermitian(product(adjoint(u), a), symmetrize=True)
    return arrays([u, h, zeros(ArrayType(found.shape, dtypes.default("i"))), found])
