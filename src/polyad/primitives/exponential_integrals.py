"""The exponential integrals E_n(x), of exp(-x t) / t**n from 1 on, and Ei(x), of exp(t) / t up to x.

Each is a power series near zero and a continued fraction or an asymptotic series beyond, with a fixed number of
terms. Their derivatives are far simpler than either.
"""

from __future__ import annotations

import math

import numpy as np

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.primitives.arithmetic import floor, maximum, minimum
from polyad.primitives.elementwise import FLOAT, Scalar, eq, select
from polyad.primitives.formulas import composite, number, polynomial
from polyad.primitives.special import no_derivative
from polyad.primitives.transcendental import exp, log

# Where each series ends, and the terms and levels that reach float64's precision there.
_EN_FAR, _EN_TERMS, _LEVELS = 1.5, 22, 68
_EI_FAR, _EI_TERMS = 42, 112


def _scaled_expn(n: Value, x: Value) -> Value:
    """exp(x) E_n(x) away from zero, by its continued fraction."""
    tail = number(0, x)
    for k in range(_LEVELS, 0, -1):
        tail = k * (n + (k - 1)) / (x + (n + 2 * k) - tail)
    return 1 / (x + n - tail)


def _expn_series(n: Value, x: Value) -> Value:
    """The sum of (-x)**k / (k! (n - 1 - k)), with a logarithm in place of the division by zero."""
    total, term, log_x = number(0, x), number(1, x), log(x)
    for k in range(_EN_TERMS):
        digamma = math.fsum([-np.euler_gamma, *(1 / j for j in range(1, k + 1))])  # At k + 1.
        total = total + select(eq(term, 0), 0, term * select(eq(n, k + 1), digamma - log_x, 1 / (n - (k + 1))))
        term = term * -x / (k + 1)
    return total


def _expn(n: Value, x: Value) -> Value:
    result = select(x < _EN_FAR, _expn_series(n, x), exp(-x) * _scaled_expn(n, x))
    return select((x >= 0) & (n >= 0) & eq(floor(n), n), select(eq(n, 0), exp(-x) / x, result), math.nan)


def _expn_slope(tangent: Value, result: Value, n: Value, x: Value) -> Value:
    return tangent * -select(n > 0, expn(maximum(n - 1, 0), x), result + result / x)


def _expi(x: Value) -> Value:
    series = polynomial(x, [0, *(1 / (k * math.factorial(k)) for k in range(1, _EI_TERMS))])
    far = minimum(x, 800)
    half = exp(0.5 * far)
    asymptotic = half * polynomial(1 / far, [0, *(float(math.factorial(k)) for k in range(_EI_FAR))]) * half
    positive = select(x < _EI_FAR, np.euler_gamma + log(x) + series, asymptotic)
    return select(x < 0, -_expn(number(1, x), -x), positive)


expn: Scalar = composite("expn", FLOAT, _expn, no_derivative("expn", "n"), _expn_slope, precision=dtypes.FLOAT64)
expi = composite("expi", FLOAT, _expi, lambda t, r, x: t * (exp(x) / x), precision=dtypes.FLOAT64)
