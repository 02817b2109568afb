"""Factorisations, in NumPy's conventions."""

from __future__ import annotations

from typing import Any, NamedTuple

from polyad.core.array import Array, as_value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax import linalg
from polyad.lax.linalg.operands import arrays, matrices, squares
from polyad.linalg import matrices as algebra
from polyad.linalg.householder import Reflectors
from polyad.linalg.spectral import Eigh
from polyad.numpy.arguments import check_choice
from polyad.numpy.indexing import take_along_axis
from polyad.numpy.logic import where
from polyad.numpy.sorting import argsort, sort


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@boundary
def cholesky(a: Any, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The lower triangular L with `L @ L.conj().T == a`, or its adjoint. It is NaN unless `a` is positive definite."""
    x = squares("cholesky", a)
    factor = linalg.cholesky(Array(algebra.adjoint(x) if upper else x), symmetrize_input=symmetrize_input)
    return Array(algebra.adjoint(as_value(factor))) if upper else factor


@boundary
def qr(a: Any, mode: str = "reduced") -> Any:
    """Orthonormal columns Q and an upper triangular R. The modes are "reduced", "complete", "r" and "raw"."""
    if mode == "raw":
        packed, scalars, _ = Reflectors(pivoting=False).bind(matrices("qr", a))
        return QRResult(Array(algebra.transposed(packed)), Array(scalars))
    check_choice("qr", "mode", mode, ("reduced", "complete", "r", "raw", "full"))
    q, r = linalg.qr(a, full_matrices=mode == "complete")
    return r if mode == "r" else QRResult(q, r)


@boundary
def eig(a: Any) -> EigResult:
    """The eigenvalues, and the eigenvectors as columns of length 1. Both are always complex."""
    return EigResult(*linalg.eig(a, compute_left_eigenvectors=False))


@boundary
def eigvals(a: Any) -> Array:
    """The eigenvalues, as complex numbers."""
    return linalg.eig(a, compute_left_eigenvectors=False, compute_right_eigenvectors=False)[0]


def _eigh(a: Any, triangle: str | None, symmetrize: bool, vectors: bool) -> tuple[Array, ...]:
    check_choice("eigh", "UPLO", triangle, (None, "L", "U", "l", "u"))
    return arrays(Eigh(vectors).bind(algebra.hermitian(squares("eigh", a), triangle not in ("U", "u"), symmetrize)))


@boundary
def eigh(a: Any, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors. `UPLO` counts only if not symmetrizing."""
    return EighResult(*_eigh(a, UPLO, symmetrize_input, vectors=True))


@boundary
def eigvalsh(a: Any, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The ascending eigenvalues of a Hermitian matrix."""
    return _eigh(a, UPLO, symmetrize_input, vectors=False)[0]


def _hermitian_svd(a: Any) -> SVDResult:
    """From `eigh`, so that the vectors have the signs and the order that NumPy's and JAX's have."""
    w, v = eigh(a)
    order = argsort(abs(w))[..., ::-1]
    w, u = take_along_axis(w, order, -1), take_along_axis(v, order[..., None, :], -1)
    return SVDResult(u, abs(w), Array(algebra.adjoint(as_value(where(w[..., None, :] < 0, -u, u)))))


@boundary
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False, subset_by_index: Any = None
) -> Any:
    """`U, S, Vh` with `a == U * S @ Vh` and `S` descending, or without `compute_uv` only `S`."""
    if hermitian and subset_by_index is None:
        return _hermitian_svd(a) if compute_uv else sort(abs(eigvalsh(a)), descending=True)
    if hermitian:
        a = Array(algebra.hermitian(squares("svd", a), symmetrize=True))
    found = linalg.svd(a, full_matrices=full_matrices, compute_uv=compute_uv, subset_by_index=subset_by_index)
    return SVDResult(*found) if compute_uv else found


@boundary
def svdvals(x: Any, /) -> Array:
    """The singular values, in descending order."""
    values: Array = svd(x, compute_uv=False)
    return values
