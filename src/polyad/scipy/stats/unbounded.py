"""Continuous distributions on the whole line."""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.numpy import special
from polyad.numpy.special.information import log1mexp
from polyad.scipy.stats.distribution import Continuous, Symmetric


def _from_tail(x: Array, tail: Array) -> Array:
    """The distribution function of a symmetric law, from its mass beyond abs(x)."""
    return pnp.where(x < 0, tail, 1 - tail)


def _log1p_square(x: Array) -> Array:
    return pnp.where(abs(x) < 1e18, pnp.log1p(x * x), 2 * pnp.log(abs(x)))


class Normal(Symmetric):
    def _log_density(self, x: Array) -> Array:
        return -0.5 * x * x - math.log(2 * math.pi) / 2

    def _cdf(self, x: Array) -> Array:
        return special.ndtr(x)

    def _logcdf(self, x: Array, *_: Any) -> Array:
        return special.log_ndtr(x)

    def _ppf(self, q: Array) -> Array:
        return special.ndtri(q)


class Logistic(Symmetric):
    def _log_density(self, x: Array) -> Array:
        return special.log_expit(x) + special.log_expit(-x)

    def _cdf(self, x: Array) -> Array:
        return special.expit(x)

    def _logcdf(self, x: Array, *_: Any) -> Array:
        return special.log_expit(x)

    def _ppf(self, q: Array) -> Array:
        return special.logit(q)


class Cauchy(Symmetric):
    def _log_density(self, x: Array) -> Array:
        return -_log1p_square(x) - math.log(math.pi)

    def _cdf(self, x: Array) -> Array:
        return pnp.arctan2(1, -x) / math.pi

    def _ppf(self, q: Array) -> Array:
        tail = pnp.where(q < 0.5, -1 / pnp.tan(math.pi * q), 1 / pnp.tan(math.pi * (1 - q)))
        return pnp.where(abs(q - 0.5) < 0.25, pnp.tan(math.pi * (q - 0.5)), tail)


class Laplace(Symmetric):
    def _log_density(self, x: Array) -> Array:
        return -abs(x) - math.log(2)

    def _cdf(self, x: Array) -> Array:
        return _from_tail(x, pnp.exp(-abs(x)) / 2)

    def _logcdf(self, x: Array, *_: Any) -> Array:
        return pnp.where(x < 0, x - math.log(2), pnp.log1p(-pnp.exp(-x) / 2))

    def _ppf(self, q: Array) -> Array:
        return pnp.where(q < 0.5, pnp.log(2 * q), -pnp.log(2 * (1 - q)))


class GeneralisedNormal(Symmetric):
    def _log_density(self, x: Array, beta: Array) -> Array:
        return -(abs(x) ** beta) - special.gammaln(1 + 1 / beta) - math.log(2)

    def _cdf(self, x: Array, beta: Array) -> Array:
        """Near zero, the chain rule would multiply an infinite slope by zero, so it is the series."""
        power = abs(x) ** beta
        centre = 0.5 + x * (1 - power / (beta + 1)) / (2 * special.gamma(1 + 1 / beta))
        return pnp.where(power < 1e-9, centre, _from_tail(x, special.gammaincc(1 / beta, power) / 2))


class Student(Symmetric):
    def _log_density(self, x: Array, df: Array) -> Array:
        finite = -(df + 1) / 2 * _log1p_square(x / pnp.sqrt(df)) - special.betaln(df / 2, 0.5) - pnp.log(df) / 2
        return pnp.where(pnp.isposinf(df), norm._log_density(x), finite)

    def _cdf(self, x: Array, df: Array) -> Array:
        return special.stdtr(df, x)


class GumbelRight(Continuous):
    """The law of a maximum."""

    def _log_density(self, x: Array) -> Array:
        return -x - pnp.exp(-x)

    def _cdf(self, x: Array) -> Array:
        return pnp.exp(-pnp.exp(-x))

    def _sf(self, x: Array) -> Array:
        return -pnp.expm1(-pnp.exp(-x))

    def _logcdf(self, x: Array, *_: Any) -> Array:
        return -pnp.exp(-x)

    def _logsf(self, x: Array, *_: Any) -> Array:
        return pnp.where(x > 20, -x - pnp.exp(-x) / 2, log1mexp(-pnp.exp(-x)))

    def _ppf(self, q: Array) -> Array:
        return -pnp.log(-pnp.log(q))

    def _isf(self, q: Array) -> Array:
        return -pnp.log(-pnp.log1p(-q))


class GumbelLeft(Continuous):
    """The mirror image of that, the law of a minimum."""

    def _log_density(self, x: Array) -> Array:
        return gumbel_r._log_density(-x)

    def _cdf(self, x: Array) -> Array:
        return gumbel_r._sf(-x)

    def _sf(self, x: Array) -> Array:
        return gumbel_r._cdf(-x)

    def _logcdf(self, x: Array, *_: Any) -> Array:
        return gumbel_r._logsf(-x)

    def _logsf(self, x: Array, *_: Any) -> Array:
        return gumbel_r._logcdf(-x)

    def _ppf(self, q: Array) -> Array:
        return -gumbel_r._isf(q)

    def _isf(self, q: Array) -> Array:
        return -gumbel_r._ppf(q)


class VonMises(Continuous):
    """The density on the circle, repeated along the line."""

    def _valid(self, *shapes: Any) -> Any:
        return shapes[0] >= 0

    def _log_density(self, x: Array, kappa: Array) -> Array:
        normaliser = pnp.where(kappa < 1, special.i0(kappa) * pnp.exp(-kappa), special.i0e(kappa))  # i0e has a kink.
        return -2 * kappa * pnp.sin(x / 2) ** 2 - pnp.log(2 * math.pi * normaliser)


norm, logistic, cauchy, laplace = Normal("norm"), Logistic("logistic"), Cauchy("cauchy"), Laplace("laplace")
gennorm, t, vonmises = GeneralisedNormal("gennorm"), Student("t"), VonMises("vonmises")
gumbel_r, gumbel_l = GumbelRight("gumbel_r"), GumbelLeft("gumbel_l")
