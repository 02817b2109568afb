"""Continuous distributions on the whole line."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.custom.bessels import bessel_i0
from polyad.custom.incomplete_beta import log_far_beta_tail
from polyad.custom.piecewise import Piecewise
from polyad.primitives.arithmetic import absolute
from polyad.primitives.bessel import bessel_i0e
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import Formula, in_precision, number
from polyad.primitives.incomplete import igammac, log_far_gamma_tail
from polyad.primitives.logarithms import logaddexp
from polyad.primitives.normal import log_ndtr, ndtr, ndtri
from polyad.primitives.special import lgamma
from polyad.primitives.transcendental import atan2, exp, expm1, log, log1p, power, sin, tan, tanh
from polyad.primitives.transcendental import logistic as expit
from polyad.scipy.special.distributions import log1p_square, log_power_tail, shares, student, student_log_density
from polyad.scipy.special.information import log1mexp, log_odds, relative_exp
from polyad.scipy.stats.distribution import INF, Continuous, Symmetric, exp_of_log
from polyad.scipy.stats.tails import log_tail


def _from_tail(x: Value, tail: Value) -> Value:
    """The distribution function of a symmetric law, from its mass beyond abs(x)."""
    return select(x < 0, tail, 1 - tail)


def _log_from_tail(x: Value, tail: Value, far: Value) -> Value:
    return select(x < 0, log_tail(tail, 1 - tail, far), log1p(-tail))


class Normal(Symmetric):
    _cdf, _ppf = ndtr, ndtri

    def _log_density(self, x: Value) -> Value:
        return -0.5 * x * x - math.log(2 * math.pi) / 2

    def _logcdf(self, x: Value, *_: Any) -> Value:
        return log_ndtr(x)


class Logistic(Symmetric):
    _log_slopes: ClassVar[dict[int, Formula]] = {0: lambda x: -tanh(x / 2)}
    _cdf, _ppf = expit, log_odds

    def _log_density(self, x: Value) -> Value:
        return -absolute(x) - 2 * log1p(exp(-absolute(x)))

    def _logcdf(self, x: Value, *_: Any) -> Value:
        return -logaddexp(0, -x)


class Cauchy(Symmetric):
    def _log_density(self, x: Value) -> Value:
        return -log1p_square(x) - math.log(math.pi)

    def _cdf(self, x: Value) -> Value:
        return atan2(1, -x) / math.pi

    def _logcdf(self, x: Value, *_: Any) -> Value:
        """The density underflows long before the slope of this does."""
        return select(x < -1e9, -log(-x) - math.log(math.pi), super()._logcdf(x))

    def _ppf(self, q: Value) -> Value:
        tail = select(q < 0.5, -1 / tan(math.pi * q), 1 / tan(math.pi * (1 - q)))
        return select(absolute(q - 0.5) < 0.25, tan(math.pi * (q - 0.5)), tail)


class Laplace(Symmetric):
    def _log_density(self, x: Value) -> Value:
        return -absolute(x) - math.log(2)

    def _cdf(self, x: Value) -> Value:
        return _from_tail(x, exp(-absolute(x)) / 2)

    def _logcdf(self, x: Value, *_: Any) -> Value:
        return select(x < 0, x - math.log(2), log1p(-exp(-x) / 2))

    def _ppf(self, q: Value) -> Value:
        return select(q < 0.5, log(2 * q), -log(2 * (1 - q)))


def _log_gennorm_density(x: Value, beta: Value) -> Value:
    return -power(absolute(x), beta) - lgamma(1 + 1 / beta) - math.log(2)


def _gennorm_distribution(x: Value, beta: Value) -> Value:
    """Near zero the power may underflow, and its slope be infinite, so it is the series."""
    size = absolute(x)
    raised = power(size, beta)
    centre = 1 - size * (1 - raised / (beta + 1)) * exp(-lgamma(1 + 1 / beta))
    return _from_tail(x, select(raised < 1e-9, centre, select(raised < INF, igammac(1 / beta, raised), 0)) / 2)


_gennorm = Piecewise(_gennorm_distribution, {0: lambda x, beta: exp_of_log(_log_gennorm_density(x, beta))})


def _log_gennorm(x: Value, beta: Value) -> Value:
    far = log_far_gamma_tail(1 / beta, power(absolute(x), beta), upper=True) - math.log(2)
    return _log_from_tail(x, _gennorm(select(x < 0, x, -x), beta), far)


class GeneralisedNormal(Symmetric):
    _log_density = staticmethod(_log_gennorm_density)
    _cdf = staticmethod(in_precision(dtypes.FLOAT64, _gennorm))
    _logcdf = staticmethod(in_precision(dtypes.FLOAT64, _log_gennorm))


def _log_student(x: Value, df: Value) -> Value:
    tail = student(df, select(x < 0, x, -x))
    far = log_far_beta_tail(df / 2, number(0.5, x), *shares(x * x / df)) - math.log(2)
    power_law, logarithm = log_power_tail(df, x)
    result = select(power_law & (x < 0), logarithm, _log_from_tail(x, tail, far))
    return select(eq(df, INF), log_ndtr(x), result)


class Student(Symmetric):
    _logcdf = staticmethod(in_precision(dtypes.FLOAT64, _log_student))

    def _log_density(self, x: Value, df: Value) -> Value:
        return student_log_density(df, x)

    def _cdf(self, x: Value, df: Value) -> Value:
        return in_precision(dtypes.FLOAT64, student)(df, x)


class GumbelRight(Continuous):
    """The law of a maximum."""

    _log_slopes: ClassVar[dict[int, Formula]] = {0: lambda x: expm1(-x)}

    def _log_density(self, x: Value) -> Value:
        return -x - exp(-x)

    def _cdf(self, x: Value) -> Value:
        return exp(-exp(-x))

    def _sf(self, x: Value) -> Value:
        return -expm1(-exp(-x))

    def _logcdf(self, x: Value, *_: Any) -> Value:
        return -exp(-x)

    def _logsf(self, x: Value, *_: Any) -> Value:
        rate = exp(-x)
        return select(x > 0, log(relative_exp(-rate)) - x, select(rate < INF, log1mexp(-rate), 0))

    def _ppf(self, q: Value) -> Value:
        return -log(-log(q))

    def _isf(self, q: Value) -> Value:
        return -log(-log1p(-q))


gumbel_r = GumbelRight("gumbel_r")


def _mirrored(formula: Formula) -> Formula:
    return lambda _, x: formula(-x)


class GumbelLeft(Continuous):
    """The mirror image of that, the law of a minimum."""

    _log_slopes: ClassVar[dict[int, Formula]] = {0: lambda x: -expm1(x)}
    _log_density = _mirrored(gumbel_r._log_density)
    _cdf, _sf = _mirrored(gumbel_r._sf), _mirrored(gumbel_r._cdf)
    _logcdf, _logsf = _mirrored(gumbel_r._logsf), _mirrored(gumbel_r._logcdf)

    def _ppf(self, q: Value) -> Value:
        return -gumbel_r._isf(q)

    def _isf(self, q: Value) -> Value:
        return -gumbel_r._ppf(q)


class VonMises(Continuous):
    """The density on the circle, repeated along the line."""

    def _valid(self, *shapes: Any) -> Any:
        return shapes[0] >= 0

    def _log_density(self, x: Value, kappa: Value) -> Value:
        normaliser = select(kappa < 1, bessel_i0(kappa) * exp(-kappa), bessel_i0e(kappa))  # i0e has a kink.
        sine = sin(x / 2)
        return -2 * kappa * sine * sine - log(2 * math.pi * normaliser)


norm, logistic, cauchy, laplace = Normal("norm"), Logistic("logistic"), Cauchy("cauchy"), Laplace("laplace")
gennorm, t, vonmises = GeneralisedNormal("gennorm"), Student("t"), VonMises("vonmises")
gumbel_l = GumbelLeft("gumbel_l")
