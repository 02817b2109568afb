"""The logarithms of Poisson and binomial terms near their modes, where the plain formulas cancel.

With the large terms of Stirling's series subtracted on paper, what is left of a Poisson term is its deviance,
k log(k / mean) + mean - k. Near the mode that is a series in v = (k - mean) / (k + mean), as in Loader's "Fast and
accurate computation of binomial probabilities". Elsewhere it is over k / 10, so the plain formula loses only a
factor of log(k), and the caller picks that.
"""

from __future__ import annotations

import math

from polyad.core.values import Value
from polyad.primitives.arithmetic import absolute
from polyad.primitives.formulas import polynomial
from polyad.primitives.special import ASYMPTOTIC, stirling_excess
from polyad.primitives.transcendental import log

# The series serves up to this v, with this many terms.
_NEAR, _TERMS = 0.25, 13


def deviance(k: Value, surplus: Value) -> tuple[Value, Value]:
    """Whether the mean, which is k - surplus, is near enough to k for the series, and the deviance if so."""
    v = 0.5 * surplus / (k - 0.5 * surplus)
    series = polynomial(v * v, [2 / (2 * j + 3) for j in range(_TERMS)])
    return absolute(v) < _NEAR, v * (surplus + k * v * v * series)


def poisson_near_mode(k: Value, surplus: Value) -> tuple[Value, Value]:
    """Whether k is large and near the mean, and if so the logarithm of its probability."""
    near, distance = deviance(k, surplus)
    return near & (k >= ASYMPTOTIC), -distance - (0.5 * (log(k) + math.log(2 * math.pi)) + stirling_excess(k))


def binomial_near_mode(k: Value, m: Value, surplus: Value) -> tuple[Value, Value]:
    """The same for k successes and m failures, which are Poisson counts that are known to add up."""
    (first, successes), (second, failures) = poisson_near_mode(k, surplus), poisson_near_mode(m, -surplus)
    return first & second, successes + failures + (0.5 * (log(k + m) + math.log(2 * math.pi)) + stirling_excess(k + m))
