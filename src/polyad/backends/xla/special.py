"""Special functions that the CPU takes from SciPy and XLA lacks, as formulas with a fixed number of steps."""

from __future__ import annotations

import functools
import math

from polyad.core.values import Value
from polyad.custom.gamma_ratios import log_rising
from polyad.custom.incomplete_beta import beta_tail
from polyad.primitives.arithmetic import absolute, integer_pow
from polyad.primitives.bessel import BesselDerivative, bessel_i1e
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import Formula, number
from polyad.primitives.incomplete import gamma_tail
from polyad.primitives.special import undefined_unless
from polyad.primitives.transcendental import expm1, log, log1p

# Enough for float64, up to x = 1.
_TERMS = 19


def _upper_near_zero(a: Value, x: Value) -> Value:
    """For a small shape P is near 1. In its logarithm every term vanishes with a, so the complement is accurate."""
    terms = (integer_pow(x, n) / (a + n) * ((-1) ** n / math.factorial(n)) for n in range(_TERMS, 0, -1))
    return -expm1(a * log(x) - log_rising(number(1, a), a) + log1p(a * sum(terms, number(0, x))))


def _incomplete_gamma(a: Value, x: Value, upper: bool) -> Value:
    tail, is_upper = gamma_tail(a, x)
    inside = select(eq(is_upper, upper), tail, 1 - tail)
    if upper:
        inside = select((a < 1) & (x <= 1), _upper_near_zero(a, x), inside)
    none, whole = eq(x, 0) | eq(a, math.inf), eq(a, 0) | eq(x, math.inf)
    result = select(none, int(upper), select(whole, int(not upper), inside))
    return undefined_unless((a >= 0) & (x >= 0) & ~(eq(a, x) & none), result)


def _bessel_i0e(x: Value) -> Value:
    """Its slope is i1e - i0e, and negative, so nothing cancels."""
    size = absolute(x)
    return select(eq(x, 0), 1, bessel_i1e(size) - BesselDerivative(0, 1)(size))


# Each is for float64.
FORMULAS: dict[str, Formula] = {
    "bessel_i0e": _bessel_i0e,
    "betainc": lambda a, b, x: beta_tail(a, b, x, 1 - x),
    "igamma": functools.partial(_incomplete_gamma, upper=False),
    "igammac": functools.partial(_incomplete_gamma, upper=True),
}
