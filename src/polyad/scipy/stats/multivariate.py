"""Distributions of vectors."""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.lax.linalg import triangular_solve
from polyad.numpy import special
from polyad.scipy.stats.distribution import INF, floats
from polyad.shapes.errors import ShapeError

# How far from 1 the sum of a point of the simplex may be, which allows for float32.
_SLACK = 1e-6


def whitening(cov: Array) -> tuple[Array, Array]:
    """The matrix that takes a normal deviation to a standard one, and the logarithm of the density's peak."""
    factor, size = pnp.linalg.cholesky(cov), cov.shape[-1]
    identity = pnp.broadcast_to(pnp.eye(size, dtype=cov.dtype), cov.shape)
    log_scales = pnp.log(pnp.diagonal(factor, axis1=-2, axis2=-1)) + math.log(2 * math.pi) / 2
    return triangular_solve(factor, identity, left_side=True, lower=True), -pnp.sum(log_scales, -1)


class MultivariateNormal:
    def logpdf(self, x: Any, mean: Any, cov: Any, allow_singular: None = None) -> Array:
        """The logarithm of the density, for vectors along the last axis. A scalar `cov` is a variance."""
        if allow_singular:
            raise NotImplementedError("multivariate_normal needs a positive definite cov; leave out allow_singular")
        x, mean, cov = floats("multivariate_normal", x, mean, cov)
        deviation = x - mean
        if not (mean.ndim and cov.ndim):
            if cov.ndim:
                raise ShapeError(f"a covariance of shape {cov.shape} needs a vector as its mean")
            terms = -(deviation**2 / cov + pnp.log(2 * math.pi * cov)) / 2
            return pnp.sum(terms, -1) if mean.ndim else terms
        if cov.shape[-2:] != mean.shape[-1:] * 2:
            raise ShapeError(f"a mean of shape {mean.shape} does not go with a covariance of shape {cov.shape}")
        inverse, peak = whitening(cov)
        return peak - pnp.sum(pnp.einsum("...ij,...j->...i", inverse, deviation) ** 2, -1) / 2

    def pdf(self, x: Any, mean: Any, cov: Any) -> Array:
        """The density."""
        return pnp.exp(self.logpdf(x, mean, cov))


class Dirichlet:
    def logpdf(self, x: Any, alpha: Any) -> Array:
        """The logarithm of the density, for points along the first axis. Their last entry may be left out."""
        x, alpha = floats("dirichlet", x, alpha)
        if alpha.ndim != 1 or not x.ndim or x.shape[0] not in (alpha.shape[0], alpha.shape[0] - 1):
            raise ShapeError(f"dirichlet needs a vector alpha as long as x or one longer, not {alpha.shape}, {x.shape}")
        if x.shape[0] != alpha.shape[0]:
            x = pnp.concatenate([x, 1 - pnp.sum(x, 0, keepdims=True)])
        normaliser = pnp.sum(special.gammaln(alpha)) - special.gammaln(pnp.sum(alpha))
        result = pnp.sum(special.xlogy(alpha - 1, pnp.moveaxis(x, 0, -1)), -1) - normaliser
        outside = pnp.any(x < 0, 0) | (abs(pnp.sum(x, 0) - 1) > _SLACK)
        return pnp.asarray(pnp.where(pnp.all(alpha > 0), pnp.where(outside, -INF, result), math.nan))

    def pdf(self, x: Any, alpha: Any) -> Array:
        """The density."""
        return pnp.exp(self.logpdf(x, alpha))


class Multinomial:
    def logpmf(self, x: Any, n: Any, p: Any) -> Array:
        """The logarithm of the probability of the counts along the last axis of x, in n trials."""
        x, n, p = floats("multinomial", x, n, p)
        result = special.gammaln(n + 1) + pnp.sum(special.xlogy(x, p) - special.gammaln(x + 1), -1)
        impossible = pnp.any((x < 0) | (pnp.floor(x) < x), -1) | (abs(pnp.sum(x, -1) - n) > 0)
        return pnp.asarray(pnp.where(pnp.all(p >= 0, -1), pnp.where(impossible, -INF, result), math.nan))

    def pmf(self, x: Any, n: Any, p: Any) -> Array:
        """The probability."""
        return pnp.exp(self.logpmf(x, n, p))


multivariate_normal, dirichlet, multinomial = MultivariateNormal(), Dirichlet(), Multinomial()
