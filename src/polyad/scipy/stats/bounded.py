"""Continuous distributions on a half line or an interval."""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.numpy import special
from polyad.numpy.special.information import log1mexp
from polyad.scipy.stats.distribution import INF, Continuous
from polyad.scipy.stats.unbounded import norm


class Positive(Continuous):
    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 0, INF


class Exponential(Positive):
    def _log_density(self, x: Array) -> Array:
        return -x

    def _cdf(self, x: Array) -> Array:
        return -pnp.expm1(-x)

    def _sf(self, x: Array) -> Array:
        return pnp.exp(-x)

    def _logsf(self, x: Array, *_: Any) -> Array:
        return -x

    def _ppf(self, q: Array) -> Array:
        return -pnp.log1p(-q)

    def _isf(self, q: Array) -> Array:
        return -pnp.log(q)


class Gamma(Positive):
    def _log_density(self, x: Array, a: Array) -> Array:
        return special.xlogy(a - 1, x) - x - special.gammaln(a)

    def _cdf(self, x: Array, a: Array) -> Array:
        return special.gammainc(a, x)

    def _sf(self, x: Array, a: Array) -> Array:
        return special.gammaincc(a, x)


class ChiSquared(Positive):
    def _log_density(self, x: Array, df: Array) -> Array:
        return gamma._log_density(x / 2, df / 2) - math.log(2)

    def _cdf(self, x: Array, df: Array) -> Array:
        return special.chdtr(df, x)

    def _sf(self, x: Array, df: Array) -> Array:
        return special.chdtrc(df, x)


class Pareto(Continuous):
    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 1, INF

    def _log_density(self, x: Array, b: Array) -> Array:
        return pnp.log(b) - (b + 1) * pnp.log(x)

    def _cdf(self, x: Array, b: Array) -> Array:
        return -pnp.expm1(self._logsf(x, b))

    def _sf(self, x: Array, b: Array) -> Array:
        return x**-b

    def _logsf(self, x: Array, *shapes: Array) -> Array:
        return -shapes[0] * pnp.log(x)

    def _ppf(self, q: Array, b: Array) -> Array:
        return self._isf(1 - q, b)

    def _isf(self, q: Array, b: Array) -> Array:
        return q ** (-1 / b)


class Fraction(Continuous):
    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 0, 1


class Uniform(Fraction):
    def _log_density(self, x: Array) -> Array:
        return pnp.zeros_like(x)

    def _cdf(self, x: Array) -> Array:
        return x

    def _sf(self, x: Array) -> Array:
        return 1 - x

    _ppf, _isf = _cdf, _sf


class Beta(Fraction):
    def _log_density(self, x: Array, a: Array, b: Array) -> Array:
        return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)

    def _cdf(self, x: Array, a: Array, b: Array) -> Array:
        return special.betainc(a, b, x)

    def _sf(self, x: Array, a: Array, b: Array) -> Array:
        return special.betaincc(a, b, x)


class WrappedCauchy(Continuous):
    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] > 0) & (shapes[0] < 1)

    def _support(self, *_: Any) -> tuple[Any, Any]:
        return 0, 2 * math.pi

    def _log_density(self, x: Array, c: Array) -> Array:
        return pnp.log((1 - c) * (1 + c) / (2 * math.pi) / ((1 - c) ** 2 + 4 * c * pnp.sin(x / 2) ** 2))


def _log_mass(a: Array, b: Array) -> Array:
    """Of the normal distribution from a to b. An interval far out is mirrored into the lower tail."""
    low, high = pnp.where(a > 0, -b, a), pnp.where(a > 0, -a, b)
    top = special.log_ndtr(high)
    central = pnp.log((special.erf(high / math.sqrt(2)) - special.erf(low / math.sqrt(2))) / 2)
    return pnp.where(high > -1, central, top + log1mexp(special.log_ndtr(low) - top))


class TruncatedNormal(Continuous):
    def _valid(self, *shapes: Any) -> Any:
        return shapes[0] < shapes[1]

    def _support(self, *shapes: Any) -> tuple[Any, Any]:
        return shapes[0], shapes[1]

    def _log_density(self, x: Array, a: Array, b: Array) -> Array:
        return norm._log_density(x) - _log_mass(a, b)

    def _logcdf(self, x: Array, *shapes: Array) -> Array:
        (a, b), total = shapes, _log_mass(*shapes)
        lower, upper = _log_mass(a, x) - total, _log_mass(x, b) - total
        return pnp.where(lower < upper, lower, log1mexp(upper))

    def _logsf(self, x: Array, *shapes: Array) -> Array:
        return self._logcdf(-x, -shapes[1], -shapes[0])

    def _cdf(self, x: Array, a: Array, b: Array) -> Array:
        return pnp.exp(_log_mass(a, x) - _log_mass(a, b))

    def _sf(self, x: Array, a: Array, b: Array) -> Array:
        return self._cdf(-x, -b, -a)


expon, gamma, chi2, pareto = Exponential("expon"), Gamma("gamma"), ChiSquared("chi2"), Pareto("pareto")
uniform, beta = Uniform("uniform"), Beta("beta")
wrapcauchy, truncnorm = WrappedCauchy("wrapcauchy"), TruncatedNormal("truncnorm")
