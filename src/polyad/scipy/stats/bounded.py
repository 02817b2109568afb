"""Continuous distributions on a half line or an interval."""

from __future__ import annotations

import functools
import math
from typing import Any

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.custom.gamma_ratios import log_beta
from polyad.custom.incomplete_beta import beta_density
from polyad.custom.piecewise import slope_of, slopes_of
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.elementwise import select
from polyad.primitives.formulas import Formula, number
from polyad.primitives.incomplete import gamma_density, legendre
from polyad.primitives.logarithms import xlog1py, xlogy
from polyad.primitives.normal import ROOT_TWO, ROOT_TWO_PI, erfcx
from polyad.primitives.special import erf, lgamma
from polyad.primitives.stirling import binomial_near_mode, poisson_near_mode
from polyad.primitives.transcendental import exp, expm1, log, log1p, power, sin
from polyad.primitives.vanishing import times_or_zero
from polyad.scipy.stats.distribution import INF, Continuous, Tails
from polyad.scipy.stats.tails import beta_mass, gamma_mass

# These many nodes integrate the normal density over an interval in which it changes by a factor of e at most.
_NODES = 8
# The normal density has underflowed this far from its peak, and so have its slopes.
_BEYOND = 50


class Exponential(Continuous):
    _range = 0, INF

    def _log_density(self, x: Value) -> Value:
        return -x

    def _cdf(self, x: Value) -> Value:
        return -expm1(-x)

    def _sf(self, x: Value) -> Value:
        return exp(-x)

    def _logsf(self, x: Value, *_: Any) -> Value:
        return -x

    def _ppf(self, q: Value) -> Value:
        return -log1p(-q)

    def _isf(self, q: Value) -> Value:
        return -log(q)


def _log_gamma_density(x: Value, a: Value) -> Value:
    return xlogy(a - 1, x) - x - lgamma(a)


class Gamma(Tails, Continuous):
    _precision = dtypes.FLOAT64
    _range = 0, INF
    _log_slopes = slopes_of(_log_gamma_density, 0, 1)

    def _log_density(self, x: Value, a: Value) -> Value:
        near, central = poisson_near_mode(a - 1, a - x - 1)
        return select(near, central, _log_gamma_density(x, a))

    def _density(self, x: Value, *shapes: Value) -> Value:
        return gamma_density(*shapes, x)

    def _tail(self, x: Value, a: Value, **which: bool) -> Value:
        return gamma_mass(a, x, **which)


class ChiSquared(Tails, Continuous):
    _precision = dtypes.FLOAT64
    _range = 0, INF
    _log_slopes = slopes_of(lambda x, df: _log_gamma_density(x / 2, df / 2), 0, 1)

    def _log_density(self, x: Value, df: Value) -> Value:
        return gamma._log_density(x / 2, df / 2) - math.log(2)

    def _density(self, x: Value, *shapes: Value) -> Value:
        return gamma._density(x / 2, shapes[0] / 2) / 2

    def _tail(self, x: Value, df: Value, **which: bool) -> Value:
        return gamma._tail(x / 2, df / 2, **which)


class Pareto(Continuous):
    _range = 1, INF

    def _log_density(self, x: Value, b: Value) -> Value:
        return log(b) - (b + 1) * log(x)

    def _cdf(self, x: Value, b: Value) -> Value:
        return -expm1(self._logsf(x, b))

    def _sf(self, x: Value, b: Value) -> Value:
        return power(x, -b)

    def _logsf(self, x: Value, *shapes: Value) -> Value:
        return -shapes[0] * log(x)

    def _ppf(self, q: Value, b: Value) -> Value:
        return exp(-log1p(-q) / b)

    def _isf(self, q: Value, b: Value) -> Value:
        return power(q, -1 / b)


class Uniform(Continuous):
    _range = 0, 1

    def _log_density(self, x: Value) -> Value:
        return number(0, x)

    def _cdf(self, x: Value) -> Value:
        return x

    def _sf(self, x: Value) -> Value:
        return 1 - x

    _ppf, _isf = _cdf, _sf


def _log_beta_density(x: Value, a: Value, b: Value) -> Value:
    return xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta(a, b)


class Beta(Tails, Continuous):
    _precision = dtypes.FLOAT64
    _range = 0, 1
    _log_slopes = slopes_of(_log_beta_density, 0, 1, 2)

    def _log_density(self, x: Value, a: Value, b: Value) -> Value:
        near, central = binomial_near_mode(a - 1, b - 1, (a - 1) * (1 - x) - (b - 1) * x)
        return select(near, central + log(a + b - 1), _log_beta_density(x, a, b))

    def _density(self, x: Value, *shapes: Value) -> Value:
        return beta_density(shapes[0], shapes[1], x, 1 - x)

    def _slopes(self, method: str) -> dict[int, Formula]:
        """In a large shape, the slopes of the density's factors cancel."""

        def slope(position: int, *operands: Value) -> Value:
            density = self._everywhere(method, *operands)
            return times_or_zero(density, slope_of(_log_beta_density, position)(*operands))

        return {k: functools.partial(slope, k) for k in (1, 2)} if method == "_density" else super()._slopes(method)

    def _tail(self, x: Value, a: Value, b: Value, **which: bool) -> Value:
        return beta_mass(a, b, x, **which)


class WrappedCauchy(Continuous):
    _range = 0, 2 * math.pi

    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] > 0) & (shapes[0] < 1)

    def _log_density(self, x: Value, c: Value) -> Value:
        sine = sin(x / 2)
        return log((1 - c) * (1 + c) / (2 * math.pi) / ((1 - c) * (1 - c) + 4 * c * sine * sine))


def _fall(x: Value, origin: Value) -> Value:
    """The logarithm of the normal density at x, over that at the origin."""
    return (x - origin) * (-0.5 * (x + origin))


def _normal_mass(a: Value, b: Value) -> tuple[Value, Value]:
    """The point from a to b with the highest normal density, and the mass between them over that density."""
    mirrored = a + b < 0
    low, high = select(mirrored, -b, a), select(mirrored, -a, b)
    peak, width = select(low > 0, low, 0), high - low
    narrow = number(0, a)
    for node, weight in zip(*legendre(_NODES), strict=True):
        step = low - peak + width * float(node)
        narrow = narrow + float(weight) * exp(-step * (peak + 0.5 * step))
    past = select(high - peak > _BEYOND, 0, exp(_fall(high, low)) * erfcx(high / ROOT_TWO))
    central = erf(minimum(high, _BEYOND) / ROOT_TWO) - erf(maximum(low, -_BEYOND) / ROOT_TWO)
    wide = ROOT_TWO_PI / 2 * select(low > 0, erfcx(low / ROOT_TWO) - past, central)
    return select(mirrored, -peak, peak), select(width * maximum(high, 1) <= 1, width * narrow, wide)


def _share(low: Value, high: Value, a: Value, b: Value) -> tuple[Value, Value]:
    """The mass from low to high as a share of that from a to b, and the logarithm of that."""
    (point, part), (peak, whole) = _normal_mass(low, high), _normal_mass(a, b)
    return exp(_fall(point, peak)) * (part / whole), _fall(point, peak) + log(part / whole)


class TruncatedNormal(Continuous):
    _precision = dtypes.FLOAT64

    def _valid(self, *shapes: Any) -> Any:
        return shapes[0] < shapes[1]

    def _support(self, *shapes: Any) -> tuple[Any, Any]:
        return shapes[0], shapes[1]

    def _log_density(self, x: Value, a: Value, b: Value) -> Value:
        peak, mass = _normal_mass(a, b)
        return _fall(x, peak) - log(mass)

    def _cdf(self, x: Value, a: Value, b: Value) -> Value:
        """The slopes of a share that is nearly 1 would cancel."""
        lower, upper = _share(a, x, a, b)[0], _share(x, b, a, b)[0]
        return select(lower < upper, lower, 1 - upper)

    def _sf(self, x: Value, a: Value, b: Value) -> Value:
        return self._cdf(-x, -b, -a)

    def _logcdf(self, x: Value, *shapes: Value) -> Value:
        a, b = shapes
        lower, logarithm = _share(a, x, a, b)
        return select(lower < 0.5, logarithm, log1p(-_share(x, b, a, b)[0]))

    def _logsf(self, x: Value, *shapes: Value) -> Value:
        return self._logcdf(-x, -shapes[1], -shapes[0])


expon, gamma, chi2, pareto = Exponential("expon"), Gamma("gamma"), ChiSquared("chi2"), Pareto("pareto")
uniform, beta = Uniform("uniform"), Beta("beta")
wrapcauchy, truncnorm = WrappedCauchy("wrapcauchy"), TruncatedNormal("truncnorm")
