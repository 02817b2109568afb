"""The zeta function, and the dilogarithm. Both are series in the Bernoulli numbers."""

from __future__ import annotations

import math
import operator
from fractions import Fraction
from typing import Any

from polyad.core.array import Array
from polyad.core.values import Value
from polyad.custom.piecewise import Piecewise
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.over_rows import on_elements
from polyad.numpy.creation import asarray
from polyad.primitives import special
from polyad.primitives.arithmetic import minimum
from polyad.primitives.elementwise import select
from polyad.primitives.formulas import polynomial
from polyad.primitives.special import ASYMPTOTIC, BERNOULLI, lgamma, sin_pi
from polyad.primitives.transcendental import exp, log, log1p, power
from polyad.primitives.vanishing import times_or_zero
from polyad.scipy.special.operands import apply, in_float64, of_reals


@Piecewise
def _riemann(s: Value) -> Value:
    """The Euler-Maclaurin formula, and for negative s the functional equation."""
    left = s < -0.25
    t = select(left, 1 - s, s)
    capped = minimum(t, 100)  # Beyond, these corrections are nothing, and their factors overflow.
    tail, rising = ASYMPTOTIC / (t - 1) + 0.5, capped / ASYMPTOTIC
    for k, b in enumerate(BERNOULLI, 1):
        tail = tail + rising * (b / math.factorial(2 * k))
        rising = rising * (capped + (2 * k - 1)) * (capped + 2 * k) / ASYMPTOTIC**2
    total = tail * power(ASYMPTOTIC, -t)
    for k in range(ASYMPTOTIC - 1, 1, -1):
        total = total + power(k, -t)
    reflected = times_or_zero(2 * sin_pi(s / 2), exp(lgamma(t) - t * math.log(2 * math.pi)))
    return (total + 1) * select(left, reflected, 1)


@on_elements
def zeta(x: Any, q: Any = None) -> Array:
    """Hurwitz's sum of `(q + n) ** -x` over n >= 0, differentiable in q. Without q, Riemann's zeta function."""
    return in_float64("zeta", _riemann, x) if q is None else apply("zeta", special.zeta, x, q)


@boundary
def bernoulli(n: int) -> Array:
    """The Bernoulli numbers from the 0th to the n-th."""
    if operator.index(n) < 0:
        raise ValueError(f"bernoulli takes a non-negative integer, but got {n}")
    exact = [Fraction(1)]
    for m in range(1, min(n, 259) + 1):  # The later ones overflow.
        exact.append(-sum((math.comb(m + 1, k) * b for k, b in enumerate(exact)), Fraction()) / (m + 1))
    overflowed = [0.0 if m % 2 else math.inf if m % 4 else -math.inf for m in range(len(exact), n + 1)]
    return asarray([*map(float, exact), *overflowed])


@Piecewise
def _spence(x: Value) -> Value:
    """A series in log(x) serves from 1/2 to 2, and x -> 1/x and x -> 1 - x bring the rest there."""
    y = select(x > 2, 1 / x, x)
    u = -select(y < 0.5, log1p(-y), log(y))
    series = u * polynomial(u * u, [1, *(b / math.factorial(2 * k + 1) for k, b in enumerate(BERNOULLI, 1))])
    series = series - u * u / 4
    result = select(y < 0.5, math.pi**2 / 6 + times_or_zero(u, log(y)) - series, series)
    return select(x > 2, -result - log(x) * log(x) / 2, result)


spence = of_reals(
    "spence(x)", _spence, "The integral of `log(t) / (1 - t)` from 1 to x, which is the dilogarithm of 1 - x."
)
