"""Logarithms of ratios of gamma functions, in float64 and for operands of any size.

A difference of two large log-gammas cancels. So every ratio goes through `log_rising`, in which the large terms of
Stirling's series are subtracted on paper. The others pick among forms, so they belong inside a `Piecewise` function.
"""

from __future__ import annotations

import math

from polyad.core.values import Value
from polyad.custom.piecewise import Piecewise
from polyad.primitives.arithmetic import StopGradient, absolute, minimum
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import number
from polyad.primitives.special import ASYMPTOTIC, STIRLING, digamma, lgamma
from polyad.primitives.stirling import binomial_near_mode
from polyad.primitives.transcendental import log, log1p
from polyad.primitives.vanishing import times_or_zero


def _excess_step(z: Value, m: Value) -> Value:
    """stirling_excess(z + m) - stirling_excess(z), as a divided difference in 1/z."""
    u, v = 1 / z, 1 / (z + m)
    uu, vv = u * u, v * v
    value, divided = number(STIRLING[-1], z), number(0, z)
    for coefficient in reversed(STIRLING[:-1]):
        value, divided = value * uu + coefficient, divided * vv + value
    return -(m * u) * v * (value + v * (u + v) * divided)


def _log_rising(z: Value, m: Value) -> Value:
    """lgamma(z + m) - lgamma(z). For a small m, Stirling's series is reached by steps from any positive z."""
    large = minimum(z, z + m) >= ASYMPTOTIC
    gain = number(0, z)  # The product of 1 + m / (z + k), less 1.
    for k in range(1, ASYMPTOTIC):
        gain = gain + m / (z + k) * (1 + gain)
    start = select(large, z, z + ASYMPTOTIC)
    end = start + m
    far = (start - 0.5) * log1p(m / start) + m * (log(end) - 1) + _excess_step(start, m)
    far = select(end < math.inf, far, StopGradient()(m) * math.inf)
    stepped = (absolute(m) < 0.1) & (absolute(m) < z)
    return select(large, far, select(stepped, far - log1p(gain + m / z * (1 + gain)), lgamma(z + m) - lgamma(z)))


log_rising = Piecewise(_log_rising, {1: lambda z, m: digamma(z + m)}, whole=False)


def in_order(a: Value, b: Value) -> tuple[Value, Value]:
    """`minimum` and `maximum` would share the slope at a tie, and so spoil second derivatives."""
    return select(a < b, a, b), select(a < b, b, a)


def log_beta(a: Value, b: Value) -> Value:
    small, large = in_order(a, b)
    return select(eq(small, math.inf), -small, lgamma(small) - log_rising(large, small))


def log_multisets(n: Value, k: Value) -> Value:
    """The logarithm of gamma(n + k) / (gamma(n) k!), the number of ways to choose k of n kinds."""
    few = k < n
    return log_rising(select(few, n, k + 1), select(few, k, n - 1)) - lgamma(select(few, k + 1, n))


def log_outcomes(k: Value, m: Value, x: Value, y: Value) -> Value:
    """k log(x) + m log(y), where x + y is 1 and the smaller is the more accurate."""
    low = x < y
    smaller = select(low, x, y)
    return times_or_zero(select(low, k, m), log(smaller)) + select(low, m, k) * log1p(-smaller)


def log_beta_term(a: Value, b: Value, x: Value, y: Value, surplus: Value) -> Value:
    """The logarithm of x**a y**b / B(a, b), where x + y is 1 and `surplus` is a y - b x."""
    near, central = binomial_near_mode(a, b, surplus)
    return select(near, central + log(a / (a + b) * b), log_outcomes(a, b, x, y) - log_beta(a, b))
