"""Distributions of counts."""

from __future__ import annotations

from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.numpy import special
from polyad.scipy.stats.distribution import INF, Discrete


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def _log_choices(successes: Array, failures: Array) -> Array:
    """The logarithm of the binomial coefficient."""
    return -pnp.log1p(successes + failures) - special.betaln(successes + 1, failures + 1)


def _log_outcomes(successes: Array | int, failures: Array, p: Array) -> Array:
    return special.xlogy(successes, p) + special.xlog1py(failures, -p)


class Bernoulli(Discrete):
    _interpolates = True

    def _valid(self, *shapes: Any) -> Any:
        return _is_probability(*shapes)

    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 0, 1

    def _log_density(self, k: Array, p: Array) -> Array:
        return _log_outcomes(k, 1 - k, p)

    def _cdf(self, k: Array, p: Array) -> Array:
        return pnp.where(k < 1, 1 - p, 1)

    def _sf(self, k: Array, p: Array) -> Array:
        return pnp.where(k < 1, p, 0)

    def _ppf(self, q: Array, p: Array) -> Array:
        return pnp.where(q > 1 - p, pnp.ones_like(q), 0)


class Binomial(Discrete):
    _interpolates = True

    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] >= 0) & _is_probability(shapes[1])

    def _support(self, *shapes: Any) -> tuple[Any, Any]:
        return 0, shapes[0]

    def _log_density(self, k: Array, n: Array, p: Array) -> Array:
        return _log_choices(k, n - k) + _log_outcomes(k, n - k, p)

    def _cdf(self, k: Array, n: Array, p: Array) -> Array:
        return pnp.where(k < n, special.betaincc(k + 1, n - k, p), 1)

    def _sf(self, k: Array, n: Array, p: Array) -> Array:
        return pnp.where(k < n, special.betainc(k + 1, n - k, p), 0)


class BetaBinomial(Discrete):
    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] >= 0) & super()._valid(*shapes[1:])

    def _support(self, *shapes: Any) -> tuple[Any, Any]:
        return 0, shapes[0]

    def _log_density(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return _log_choices(k, n - k) + special.betaln(k + a, n - k + b) - special.betaln(a, b)


class NegativeBinomial(Discrete):
    """The failures before the n-th success."""

    _interpolates = True

    def _valid(self, *shapes: Any) -> Any:
        return super()._valid(*shapes) & (shapes[1] <= 1)

    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 0, INF

    def _log_density(self, k: Array, n: Array, p: Array) -> Array:
        return _log_outcomes(n, k, p) - pnp.log(n + k) - special.betaln(n, k + 1)

    def _cdf(self, k: Array, n: Array, p: Array) -> Array:
        return special.betainc(n, k + 1, p)

    def _sf(self, k: Array, n: Array, p: Array) -> Array:
        return special.betaincc(n, k + 1, p)


class Geometric(Discrete):
    """The trials up to and including the first success."""

    _interpolates = True

    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] > 0) & (shapes[0] <= 1)

    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 1, INF

    def _log_density(self, k: Array, p: Array) -> Array:
        return _log_outcomes(1, k - 1, p)

    def _cdf(self, k: Array, p: Array) -> Array:
        return -pnp.expm1(special.xlog1py(k, -p))

    def _sf(self, k: Array, p: Array) -> Array:
        return pnp.exp(special.xlog1py(k, -p))


class Poisson(Discrete):
    def _valid(self, *shapes: Any) -> Any:
        return shapes[0] >= 0

    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 0, INF

    def _log_density(self, k: Array, mu: Array) -> Array:
        return special.xlogy(k, mu) - mu - special.gammaln(k + 1)

    def _cdf(self, k: Array, mu: Array) -> Array:
        return special.gammaincc(k + 1, mu)

    def _sf(self, k: Array, mu: Array) -> Array:
        return special.gammainc(k + 1, mu)


bernoulli, binom, betabinom = Bernoulli("bernoulli"), Binomial("binom"), BetaBinomial("betabinom")
nbinom, geom, poisson = NegativeBinomial("nbinom"), Geometric("geom"), Poisson("poisson")
