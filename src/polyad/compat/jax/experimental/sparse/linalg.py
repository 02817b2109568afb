"""`jax.experimental.sparse.linalg`."""

from typing import Any

import polyad.numpy as pnp
from polyad import sparse
from polyad.core.array import Array

__all__ = ["spsolve"]


def spsolve(data: Any, indices: Any, indptr: Any, b: Any, tol: float = 1e-6, reorder: int = 1) -> Array:
    """Solve with a square matrix in CSR form. JAX uses `tol` and `reorder` only on a GPU."""
    return sparse.solve(sparse.csr_array((data, indices, indptr), shape=(pnp.shape(indptr)[0] - 1,) * 2), b)
