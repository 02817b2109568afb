"""Distributions of counts.

A mass is a product of Poisson terms, whose slopes of every order hold where a probability or a rate is zero.
"""

from __future__ import annotations

from typing import Any, ClassVar

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.custom.gamma_ratios import in_order, log_beta_term, log_multisets, log_outcomes, log_rising
from polyad.custom.piecewise import slope_of, slopes_of
from polyad.primitives.arithmetic import ceil, maximum
from polyad.primitives.elementwise import select
from polyad.primitives.formulas import Formula, number
from polyad.primitives.incomplete import poisson_term
from polyad.primitives.logarithms import xlog1py, xlogy
from polyad.primitives.special import lgamma
from polyad.primitives.stirling import binomial_near_mode, poisson_near_mode
from polyad.primitives.transcendental import exp, expm1, log, log1p, power
from polyad.scipy.stats.distribution import INF, Discrete, Tails
from polyad.scipy.stats.tails import beta_mass, gamma_mass


def _is_probability(p: Value) -> Value:
    return (p >= 0) & (p <= 1)


def _log_trials(successes: Value, failures: Value, p: Value) -> Value:
    """The logarithm of the probability of one order of the outcomes."""
    return xlogy(successes, p) + xlog1py(failures, -p)


def _binomial(successes: Value, failures: Value, p: Value) -> Value:
    total = successes + failures
    rate = maximum(ceil(total), 1)  # Any will do. This is near the mode of the last term.
    return poisson_term(successes, rate * p) * poisson_term(failures, rate * (1 - p)) / poisson_term(total, rate)


def _all_fail(count: Value, p: Value) -> Value:
    """(1 - p)**count"""
    return select(p < 0.5, exp(xlog1py(count, -p)), power(1 - p, count))


class Bernoulli(Discrete):
    _interpolates = True
    _precision = dtypes.FLOAT32
    _range = 0, 1
    _valid = staticmethod(_is_probability)

    def _log_density(self, k: Value, p: Value) -> Value:
        return _log_trials(k, 1 - k, p)

    def _density(self, k: Value, *shapes: Value) -> Value:
        return power(shapes[0], k) * _all_fail(1 - k, *shapes)

    def _cdf(self, k: Value, p: Value) -> Value:
        return select(k < 1, 1 - p, 1)

    def _sf(self, k: Value, p: Value) -> Value:
        return select(k < 1, p, 0)

    def _ppf(self, q: Value, p: Value) -> Value:
        return select(select(p < 0.5, 1 - q < p, q > 1 - p), number(1, q), 0)


def _log_binomial(k: Value, n: Value, p: Value) -> Value:
    return log_multisets(n - k + 1, k) + _log_trials(k, n - k, p)


class Binomial(Tails, Discrete):
    _interpolates = True
    _log_slopes = slopes_of(_log_binomial, 0, 1, 2)

    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] >= 0) & _is_probability(shapes[1])

    def _support(self, *shapes: Any) -> tuple[Any, Any]:
        return 0, shapes[0]

    def _log_density(self, k: Value, n: Value, p: Value) -> Value:
        m = n - k
        near, central = binomial_near_mode(k, m, k * (1 - p) - m * p)
        return select(near, central, _log_binomial(k, n, p))

    def _density(self, k: Value, *shapes: Value) -> Value:
        return _binomial(k, shapes[0] - k, shapes[1])

    def _tail(self, k: Value, n: Value, p: Value, *, upper: bool, logarithm: bool) -> Value:
        never, always = (-INF, 0) if logarithm else (0, 1)
        tail = beta_mass(k + 1, n - k, p, upper=not upper, logarithm=logarithm)
        return select(k < n, tail, never if upper else always)


def _log_shape_terms(a: Value, b: Value, successes: Value, failures: Value) -> Value:
    """The part of a beta-binomial's logarithm that depends on a, paired so that its slopes cancel least."""
    small, large = in_order(b, successes)
    return log_rising(a, small) - log_rising(a + large, small + failures)


class BetaBinomial(Discrete):
    _log_slopes: ClassVar[dict[int, Formula]] = {
        2: lambda k, n, a, b: slope_of(_log_shape_terms, 0)(a, b, k, n - k),
        3: lambda k, n, a, b: slope_of(_log_shape_terms, 0)(b, a, n - k, k),
    }

    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] >= 0) & super()._valid(*shapes[1:])

    def _support(self, *shapes: Any) -> tuple[Any, Any]:
        return 0, shapes[0]

    def _log_density(self, k: Value, n: Value, a: Value, b: Value) -> Value:
        """By Bayes' rule it is likelihood times prior over posterior, at any p. At the posterior's mean none cancel."""
        m, total = n - k, a + b + n
        p, q, surplus = (a + k) / total, (b + m) / total, k * (b / total) - m * (a / total)
        near, central = binomial_near_mode(k, m, surplus)
        likelihood = select(near, central, log_multisets(m + 1, k) + log_outcomes(k, m, p, q))
        return likelihood + (log_beta_term(a, b, p, q, -surplus) - log_beta_term(a + k, b + m, p, q, number(0, k)))


def _log_negative_binomial(k: Value, n: Value, p: Value) -> Value:
    return log_multisets(n, k) + _log_trials(n, k, p)


class NegativeBinomial(Tails, Discrete):
    """The failures before the n-th success."""

    _interpolates = True
    _log_slopes = slopes_of(_log_negative_binomial, 0, 1, 2)

    def _valid(self, *shapes: Any) -> Any:
        return super()._valid(*shapes) & (shapes[1] <= 1)

    def _log_density(self, k: Value, n: Value, p: Value) -> Value:
        near, central = binomial_near_mode(n, k, n * (1 - p) - k * p)
        return select(near, central - log1p(k / n), _log_negative_binomial(k, n, p))

    def _density(self, k: Value, *shapes: Value) -> Value:
        n, p = shapes
        return _binomial(n, k, p) / (1 + k / n)

    def _tail(self, k: Value, n: Value, p: Value, **which: bool) -> Value:
        return beta_mass(n, k + 1, p, **which)


class Geometric(Discrete):
    """The trials up to and including the first success."""

    _interpolates = True
    _precision = dtypes.FLOAT32
    _range = 1, INF

    def _valid(self, *shapes: Any) -> Any:
        return (shapes[0] > 0) & (shapes[0] <= 1)

    def _log_density(self, k: Value, p: Value) -> Value:
        return log(p) + xlog1py(k - 1, -p)

    def _density(self, k: Value, *shapes: Value) -> Value:
        return shapes[0] * _all_fail(k - 1, *shapes)

    def _cdf(self, k: Value, p: Value) -> Value:
        return select(p < 0.5, -expm1(self._logsf(k, p)), 1 - power(1 - p, k))

    _sf = staticmethod(_all_fail)

    def _logsf(self, k: Value, *shapes: Value) -> Value:
        return xlog1py(k, -shapes[0])


def _log_poisson(k: Value, mu: Value) -> Value:
    return xlogy(k, mu) - mu - lgamma(k + 1)


class Poisson(Tails, Discrete):
    _log_slopes = slopes_of(_log_poisson, 0, 1)

    def _valid(self, *shapes: Any) -> Any:
        return shapes[0] >= 0

    def _log_density(self, k: Value, mu: Value) -> Value:
        near, central = poisson_near_mode(k, k - mu)
        return select(near, central, _log_poisson(k, mu))

    def _density(self, k: Value, *shapes: Value) -> Value:
        return poisson_term(k, *shapes)

    def _tail(self, k: Value, mu: Value, *, upper: bool, logarithm: bool) -> Value:
        return gamma_mass(k + 1, mu, upper=not upper, logarithm=logarithm)


bernoulli, binom, betabinom = Bernoulli("bernoulli"), Binomial("binom"), BetaBinomial("betabinom")
nbinom, geom, poisson = NegativeBinomial("nbinom"), Geometric("geom"), Poisson("poisson")
