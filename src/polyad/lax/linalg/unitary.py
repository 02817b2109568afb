"""Reductions by unitary matrices, and the Householder reflectors that those are kept as."""

from __future__ import annotations

from typing import Any

from polyad.core.array import Array
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.linalg.operands import arrays, floats, in_one_batch, matrices, squares, with_rows
from polyad.linalg.householder import Hessenberg, HouseholderProduct, Qr, Schur, Tridiagonal, reflect
from polyad.linalg.matrices import adjoint, as_column, as_row
from polyad.primitives.checks import require
from polyad.primitives.views import reshape
from polyad.shapes.errors import ShapeError


@boundary
def qr(x: Any, *, pivoting: bool = False, full_matrices: bool = True, use_magma: Any = None) -> tuple[Array, ...]:
    """A unitary Q and an upper triangular R, and with `pivoting` the `p` for which `x[:, p] == Q @ R`."""
    return arrays(Qr(bool(full_matrices), bool(pivoting)).bind(matrices("qr", x))[: 3 if pivoting else 2])


def _reflectors(who: str, a: Value, taus: Value) -> tuple[Value, Value]:
    if not taus.ndim:
        raise ShapeError(f"{who} takes a vector of scalars or a stack of them, but got {taus.type}")
    a, row = in_one_batch(who, matrices(who, a), as_row(taus))
    for side in a.shape[-2:]:
        require((taus.shape[-1], side), ShapeError, f"{who}: there are more scalars than the matrix has reflectors")
    return a, reshape(row, (*a.shape[:-2], taus.shape[-1]))


@boundary
def householder_product(a: Any, taus: Any) -> Array:
    """The first columns of the product of the reflectors that lie below the diagonal of `a`."""
    packed, scalars = _reflectors("householder_product", *floats("householder_product", a, taus))
    require(packed.shape[:-3:-1], ShapeError, "householder_product takes no matrix with more columns than rows")
    return Array(HouseholderProduct()(packed, scalars))


@boundary
def ormqr(a: Any, taus: Any, c: Any, *, left: bool = True, transpose: bool = False) -> Array:
    """`Q @ c`, or `c @ Q`, where Q is the square product of reflectors or with `transpose` its adjoint."""
    packed, scalars, other = floats("ormqr", a, taus, c)
    packed, scalars = _reflectors("ormqr", packed, scalars)
    side = (lambda x: x) if left else adjoint
    other = with_rows("ormqr", side(matrices("ormqr", other)), packed.shape[-2], packed)
    packed, scalars, other = in_one_batch("ormqr", packed, as_column(scalars), other)
    return Array(side(reflect(packed, scalars, other, back=bool(left) == bool(transpose))))


@boundary
def hessenberg(a: Any) -> tuple[Array, ...]:
    """The upper Hessenberg form with its reflectors below it, and their scalars."""
    return arrays(Hessenberg().bind(squares("hessenberg", a)))


@boundary
def tridiagonal(a: Any, *, lower: bool = True) -> tuple[Array, ...]:
    """Of a Hermitian matrix: the tridiagonal form with its reflectors, its two diagonals, and the scalars."""
    return arrays(Tridiagonal(bool(lower)).bind(squares("tridiagonal", a)))


@boundary
def schur(
    x: Any, *, compute_schur_vectors: bool = True, sort_eig_vals: bool = False, select_callable: Any = None
) -> tuple[Array, ...]:
    """T, and the unitary Z with `x == Z @ T @ Z.conj().T`. T is triangular, but for 2 by 2 blocks if it is real."""
    if sort_eig_vals or select_callable is not None:
        raise NotImplementedError("schur does not sort eigenvalues. Use eig, and sort its results.")
    return arrays(Schur().bind(squares("schur", x))[: 2 if compute_schur_vectors else 1])
