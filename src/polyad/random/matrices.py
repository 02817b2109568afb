"""Distributions that need a factorisation."""

from __future__ import annotations

from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.core.size import as_shape
from polyad.random.arguments import dtype_of, rounded_once, shape_of
from polyad.random.continuous import normal
from polyad.shapes.errors import ShapeError


def _square_root(covariance: Array, method: str) -> Array:
    """A matrix whose product with its own transpose is the covariance."""
    if method == "cholesky":
        return pnp.linalg.cholesky(covariance)
    if method == "svd":
        vectors, values, _ = pnp.linalg.svd(covariance)
    elif method == "eigh":
        values, vectors = pnp.linalg.eigh(covariance)
        rounding = values.shape[-1] * pnp.finfo(values.dtype).eps * values[..., -1:]
        values = pnp.where((values < 0) & (values >= -rounding), 0, values)
    else:
        raise ValueError(f"method is 'cholesky', 'eigh' or 'svd', not {method!r}")
    return pnp.asarray(vectors) * pnp.expand_dims(pnp.sqrt(values), -2)


@rounded_once
def multivariate_normal(
    key: Any, mean: Any, cov: Any, shape: Any = None, dtype: Any = None, method: str = "cholesky"
) -> Array:
    """Normal vectors along the last axis, which `shape` leaves out. For a singular `cov`, use "eigh" or "svd"."""
    dtype = dtype_of(dtype)
    centre, covariance = pnp.asarray(mean, dtype), pnp.asarray(cov, dtype)
    if not centre.ndim or covariance.shape[-2:] != centre.shape[-1:] * 2:
        raise ShapeError(
            f"a mean of shape (..., n) needs a covariance of (..., n, n), but got {centre.shape} and {covariance.shape}"
        )
    noise = normal(key, (*shape_of(shape, centre.shape[:-1], covariance.shape[:-2]), centre.shape[-1]), dtype)
    return centre + pnp.einsum("...ij,...j->...i", _square_root(covariance, method), noise)


@rounded_once
def orthogonal(key: Any, n: int, shape: Any = (), dtype: Any = None, m: int | None = None) -> Array:
    """Uniform n by m matrices whose rows or columns, whichever are fewer, are orthonormal. Complex ones are unitary."""
    dtype, m = dtype_of(dtype, "fc"), n if m is None else m
    wide = n < m
    q, r = pnp.linalg.qr(normal(key, (*as_shape(shape), *((m, n) if wide else (n, m))), dtype))
    # Q is uniform only if the diagonal of R is made positive.
    tall = q * pnp.expand_dims(pnp.sign(pnp.diagonal(r, 0, -2, -1)), -2)
    return pnp.matrix_transpose(tall) if wide else tall
