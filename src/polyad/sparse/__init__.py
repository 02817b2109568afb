"""Sparse matrices as values, and sparse Jacobians and Hessians whose pattern is found from the program."""

from polyad.sparse import arithmetic  # noqa: F401 (it fills in the operators of `csr_array`)
from polyad.sparse.construction import block_array, block_diag, diags_array, eye_array, hstack, kron, tril, triu, vstack
from polyad.sparse.derivatives import hessian, hessian_pattern, jacobian, jacobian_pattern
from polyad.sparse.linalg import solve
from polyad.sparse.matrices import csr_array, issparse

__all__ = [
    "block_array", "block_diag", "csr_array", "diags_array", "eye_array", "hessian", "hessian_pattern", "hstack",
    "issparse", "jacobian", "jacobian_pattern", "kron", "solve", "tril", "triu", "vstack",
]  # fmt: skip
