"""Distributions of vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.custom.gamma_ratios import log_rising
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.lax.linalg import triangular_solve
from polyad.primitives.arithmetic import StopGradient, absolute, floor, is_finite
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import number
from polyad.primitives.logarithms import xlogy
from polyad.primitives.reductions import keep_axes, reduce_axes
from polyad.primitives.slicing import concatenate
from polyad.primitives.special import lgamma, undefined_unless
from polyad.primitives.stirling import poisson_near_mode
from polyad.primitives.transcendental import exp, log, power
from polyad.primitives.views import full
from polyad.scipy.stats.distribution import INF, computed, floats
from polyad.shapes.errors import ShapeError

# How far from 1 the sum of a point of the simplex may be, which allows for float32.
_SLACK = 1e-6
# Up to this total, the plain formula for the logarithm is right to 1e-13.
_MANY = 100
_LARGEST_EXPONENT = 700

_held = StopGradient()


def whitening(cov: Array) -> tuple[Array, Array]:
    """The matrix that takes a normal deviation to a standard one, and the logarithm of the density's peak."""
    factor, size = pnp.linalg.cholesky(cov), cov.shape[-1]
    identity = pnp.broadcast_to(pnp.eye(size, dtype=cov.dtype), cov.shape)
    log_scales = pnp.log(pnp.diagonal(factor, axis1=-2, axis2=-1)) + math.log(2 * math.pi) / 2
    return triangular_solve(factor, identity, left_side=True, lower=True), -pnp.sum(log_scales, -1)


@with_boundaries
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
            terms = -(deviation / cov * deviation + pnp.log(cov) + math.log(2 * math.pi)) / 2
            return pnp.sum(terms, -1) if mean.ndim else terms
        if cov.shape[-2:] != mean.shape[-1:] * 2:
            raise ShapeError(f"a mean of shape {mean.shape} does not go with a covariance of shape {cov.shape}")
        inverse, peak = whitening(cov)
        return peak - pnp.sum(pnp.einsum("...ij,...j->...i", inverse, deviation) ** 2, -1) / 2

    def pdf(self, x: Any, mean: Any, cov: Any) -> Array:
        """The density."""
        return pnp.exp(self.logpdf(x, mean, cov))


def _along_last(combine: str, x: Value) -> Value:
    return reduce_axes(combine, x, [x.ndim - 1])


class _Split(NamedTuple):
    """gamma(total) times the product of shares**counts / gamma(sizes), along the last axis.

    `sizes` is counts + 1, and `total` exceeds the sum of the counts by `spare` + 1. Shares that add up to 1 within
    `slack` are taken to do so exactly.
    """

    shares: Value
    counts: Value
    sizes: Value
    total: Value
    spare: Value
    slack: float

    def _logarithm(self, log_powers: Value) -> Value:
        """The plain formula has the right slopes, but its value cancels for large counts.

        That is corrected by taking them as Poisson counts with a known sum.
        """
        terms = log_powers - lgamma(self.sizes)
        plain = lgamma(self.total) + _along_last("add", terms)
        shares, counts, terms, n = map(_held, (self.shares, self.counts, terms, self.total - self.spare - 1))
        whole = _along_last("add", shares)
        rate = keep_axes(n / whole, [max(n.ndim, whole.ndim)])
        near, central = poisson_near_mode(counts, counts - rate * shares)
        parts = _along_last("add", select(near, central, terms + counts * log(rate) - rate * shares))
        accurate = parts - poisson_near_mode(n, number(0, n))[1] + log_rising(n + 1, self.spare)
        correction = accurate + select(absolute(whole - 1) > self.slack, n * log(whole), 0) - _held(plain)
        return plain + select((n > _MANY) & is_finite(correction), correction, 0)

    def logarithm(self, outside: Value) -> Value:
        return select(outside, -INF, self._logarithm(xlogy(self.counts, self.shares)))

    def value(self, outside: Value) -> Value:
        """A share of zero stays a power, which has a slope."""
        empty = eq(self.shares, 0)
        rest = self._logarithm(self.counts * log(select(empty, 1, self.shares)))
        powers = _along_last("mul", power(select(empty, self.shares, 1), self.counts))
        rest = select(eq(powers, 0) & (rest > _LARGEST_EXPONENT), _LARGEST_EXPONENT, rest)
        return select(outside, 0, powers * exp(rest))


def _rounding(shares: Array) -> float:
    """How far from 1 shares of this type may add up to, through rounding alone."""
    return 4 * float(pnp.finfo(shares.dtype).eps)


@with_boundaries
class Dirichlet:
    def _evaluate(self, x: Any, alpha: Any, method: Callable[[_Split, Value], Value]) -> Array:
        x, alpha = floats("dirichlet", x, alpha)
        if alpha.ndim != 1 or not x.ndim or x.shape[0] not in (alpha.shape[0], alpha.shape[0] - 1):
            raise ShapeError(f"dirichlet needs a vector alpha as long as x or one longer, not {alpha.shape}, {x.shape}")
        slack, complete = _rounding(x), x.shape[0] == alpha.shape[0]

        def formula(x: Value, alpha: Value) -> Value:
            if not complete:
                last = keep_axes(1 - _along_last("add", x), [x.ndim - 1])
                last = select((last < 0) & (last > -slack), last - _held(last), last)
                x = concatenate([x, last], x.ndim - 1)
            outside = _along_last("or", x < 0) | (absolute(_along_last("add", x) - 1) > max(_SLACK, slack))
            total, spare = _along_last("add", alpha), _along_last("add", full(alpha.type, 1)) - 1
            split = _Split(x, alpha - 1, alpha, total, spare, slack)
            return undefined_unless(_along_last("and", alpha > 0), method(split, outside))

        return computed("dirichlet", formula, dtypes.FLOAT64, pnp.moveaxis(x, 0, -1), alpha)

    def logpdf(self, x: Any, alpha: Any) -> Array:
        """The logarithm of the density, for points along the first axis. Their last entry may be left out."""
        return self._evaluate(x, alpha, _Split.logarithm)

    def pdf(self, x: Any, alpha: Any) -> Array:
        """The density."""
        return self._evaluate(x, alpha, _Split.value)


@with_boundaries
class Multinomial:
    def _evaluate(self, x: Any, n: Any, p: Any, method: Callable[[_Split, Value], Value]) -> Array:
        slack = _rounding(*floats("multinomial", p))

        def formula(x: Value, n: Value, p: Value) -> Value:
            impossible = _along_last("or", (x < 0) | (floor(x) < x)) | (absolute(_along_last("add", x) - n) > 0)
            split = _Split(p, x, x + 1, n + 1, number(0, n), slack)
            return undefined_unless(_along_last("and", p >= 0), method(split, impossible))

        return computed("multinomial", formula, dtypes.FLOAT64, x, n, p)

    def logpmf(self, x: Any, n: Any, p: Any) -> Array:
        """The logarithm of the probability of the counts along the last axis of x, in n trials."""
        return self._evaluate(x, n, p, _Split.logarithm)

    def pmf(self, x: Any, n: Any, p: Any) -> Array:
        """The probability."""
        return self._evaluate(x, n, p, _Split.value)


multivariate_normal, dirichlet, multinomial = MultivariateNormal(), Dirichlet(), Multinomial()
