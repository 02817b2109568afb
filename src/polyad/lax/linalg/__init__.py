"""Factorisations and solves, with the signatures of `jax.lax.linalg`. Axes before the last two are a batch."""

# isort: skip_file
# fmt: off

from polyad.lax.linalg.spectral import EighImplementation, EigImplementation, SvdAlgorithm, eig, eigh, qdwh, svd
from polyad.lax.linalg.triangular import (
    cholesky, cholesky_update, lu, lu_pivots_to_permutation, symmetric_product, triangular_solve, tridiagonal_solve,
)
from polyad.lax.linalg.unitary import hessenberg, householder_product, ormqr, qr, schur, tridiagonal

__all__ = [
    "EigImplementation", "EighImplementation", "SvdAlgorithm", "cholesky", "cholesky_update", "eig", "eigh",
    "hessenberg", "householder_product", "lu", "lu_pivots_to_permutation", "ormqr", "qdwh", "qr", "schur", "svd",
    "symmetric_product", "triangular_solve", "tridiagonal", "tridiagonal_solve",
]
