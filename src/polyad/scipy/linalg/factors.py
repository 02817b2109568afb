"""Factorisations, in SciPy's conventions."""

from __future__ import annotations

from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_size
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax import linalg
from polyad.lax.linalg.operands import arrays, floats, matrices, squares
from polyad.linalg import matrices as algebra
from polyad.linalg.elimination import unpacked
from polyad.linalg.polar import UnitaryFactor
from polyad.numpy.arguments import check_choice
from polyad.numpy.linalg.least_squares import adjoint
from polyad.primitives.checks import require
from polyad.primitives.elementwise import convert
from polyad.shapes.errors import ShapeError


@boundary
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The upper triangular U with `U.conj().T @ U == a`, or its adjoint. It reads that triangle of `a`."""
    return pnp.linalg.cholesky(a, upper=not lower, symmetrize_input=False)


@boundary
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, bool]:
    """The Cholesky factor as `cho_solve` takes it."""
    return cholesky(a, lower), lower


@boundary
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant."""
    return pnp.linalg.det(a)


@boundary
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, ...]:
    """L and U in one matrix, and the swaps of rows, as `lu_solve` takes them."""
    return linalg.lu(a)[:2]


@boundary
def lu(a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, ...]:
    """`P, L, U` with `a == P @ L @ U`, or with `permute_l` just `P @ L` and `U`."""
    packed, _, order = map(as_value, linalg.lu(a))
    lower, upper = unpacked(packed)
    if permute_l:
        return arrays([algebra.permuted(lower, order, back=True), upper])
    chosen = Array(algebra.as_row(order)) == pnp.arange(as_size(order.shape[-1]))[:, None]
    return arrays([convert(as_value(chosen), dtypes.real_part(packed.dtype)), lower, upper])


@boundary
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """Q, R, and with `pivoting` the order of the columns. The modes are "full", "economic" and "r", which has no Q."""
    check_choice("qr", "mode", mode, ("full", "economic", "r"))
    return linalg.qr(a, pivoting=pivoting, full_matrices=mode != "economic")[mode == "r" :]


@boundary
def qr_multiply(
    a: Any,
    c: Any,
    mode: str = "right",
    pivoting: bool = False,
    conjugate: bool = False,
    overwrite_a: bool = False,
    overwrite_c: bool = False,
) -> tuple[Array, ...]:
    """As the economic `qr`, with `c @ Q` in place of Q, or in mode "left" `Q @ c`."""
    check_choice("qr_multiply", "mode", mode, ("left", "right"))
    q, *rest = qr(a, mode="economic", pivoting=pivoting)
    q = pnp.conj(q) if conjugate else q
    return (pnp.matmul(q, c) if mode == "left" else pnp.matmul(c, q)), *rest


@boundary
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """`u, s, vh` with `a == u * s @ vh`, or without `compute_uv` only `s`. The driver is always gesdd."""
    check_choice("svd", "lapack_driver", lapack_driver, ("gesdd", "gesvd"))
    return linalg.svd(a, full_matrices=full_matrices, compute_uv=compute_uv)


def _spectrum(a: Array, values_only: bool, chosen: slice) -> Any:
    if values_only:
        return pnp.linalg.eigvalsh(a)[..., chosen]
    return tuple(x[..., chosen] for x in pnp.linalg.eigh(a))


def _inclusive(who: str, indices: Any, a: Array) -> slice:
    if indices is None:
        return slice(None)
    first, last = map(as_dim, indices)
    require((0, first, last, as_value(a).shape[-1] - 1), ValueError, f"{who}: {indices} is empty or out of range")
    return slice(as_size(first), as_size(last + 1))


@boundary
def eigh(
    a: Any,
    b: Any = None,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: Any = None,
    type: int = 1,
    check_finite: bool = True,
) -> Any:
    """Ascending `w`, and `v`, with `a @ v == b @ v * w` for Hermitian `a` and positive definite `b`.

    It reads one triangle of each. `eigvals` gives the first and the last index that are wanted.
    """
    if type != 1:
        raise NotImplementedError("eigh solves only the problem of type 1, a @ v == b @ v * w. Invert b for type 2.")
    x, *weight = (Array(algebra.hermitian(squares("eigh", m), lower)) for m in ([a] if b is None else [a, b]))
    chosen = _inclusive("eigh", eigvals, x)
    if not weight:
        return _spectrum(x, eigvals_only, chosen)
    upper = cholesky(weight[0])
    found = _spectrum(linalg.triangular_solve(upper, adjoint(linalg.triangular_solve(upper, x))), eigvals_only, chosen)
    return found if eigvals_only else (found[0], linalg.triangular_solve(upper, found[1], left_side=True))


@boundary
def eigh_tridiagonal(
    d: Any,
    e: Any,
    *,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: Any = None,
    tol: Any = None,
    key: Any = None,
) -> Any:
    """`eigh` of the matrix with diagonal `d` and `e` beside it, which is formed. It meets any `tol`."""
    if select not in ("a", "i"):
        raise NotImplementedError(f'eigh_tridiagonal selects "a" or "i", not {select!r}. Filter its results by value.')
    main, off = floats("eigh_tridiagonal", d, e)
    if (main.ndim, off.ndim) != (1, 1) or not same_size(main.shape[0], off.shape[0] + 1):
        raise ShapeError(f"eigh_tridiagonal takes vectors of n and n - 1 entries, but got {main.type} and {off.type}")
    a = Array(algebra.hermitian(as_value(pnp.diag(Array(main)) + pnp.diag(Array(off), -1))))
    return _spectrum(a, eigvals_only, _inclusive("eigh_tridiagonal", select_range if select == "i" else None, a))


@boundary
def schur(a: Any, output: str = "real") -> tuple[Array, ...]:
    """T and a unitary Z with `a == Z @ T @ Z.conj().T`. A "real" T may have 2 by 2 blocks on its diagonal."""
    check_choice("schur", "output", output, ("real", "complex"))
    x = squares("schur", a)
    return linalg.schur(Array(convert(x, np.promote_types(x.dtype, np.complex64)) if output == "complex" else x))


@boundary
def hessenberg(a: Any, *, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """The upper Hessenberg H with `a == Q @ H @ Q.conj().T`, and with `calc_q` the unitary Q too."""
    packed, scalars = linalg.hessenberg(a)
    h = pnp.triu(packed, -1)
    if not calc_q:
        return h
    # Each reflector starts a row lower than in QR. A first one that does nothing puts them in their places.
    scalars = pnp.pad(scalars, {-1: (1, 0)})[..., : packed.shape[-1]]
    return h, linalg.householder_product(pnp.roll(packed, 1, -1), scalars)


@boundary
def polar(a: Any, side: str = "right", *, method: str = "qdwh", eps: Any = None, max_iterations: Any = None) -> Any:
    """A unitary `u` and a positive semidefinite `p` with `a == u @ p`, or on the "left" side `a == p @ u`.

    Either `method` takes them from the singular vectors, which meets any `eps` within any `max_iterations`.
    """
    check_choice("polar", "side", side, ("left", "right"))
    check_choice("polar", "method", method, ("qdwh", "svd"))
    x = matrices("polar", a)
    u = UnitaryFactor()(x)
    p = algebra.product(algebra.adjoint(u), x) if side == "right" else algebra.product(x, algebra.adjoint(u))
    return arrays([u, algebra.hermitian(p, symmetrize=True)])
