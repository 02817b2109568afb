"""The normal distribution function, its logarithm and its inverse, accurate however far out in the tail.

They rest on Mills' ratio R(x) = (1 - Phi(x)) / phi(x), which is close to 1/x where both of those underflow.
Its slope x R - 1 cancels, so derivatives come from the continued fraction

    R = 1 / (x + 1 / (x + 2 / (x + 3 / (x + ...)))),

whose n-th tail, n / (x + ...), is minus the ratio of the n-th derivative of R to the one before.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.primitives.arithmetic import absolute, maximum, minimum, round_to_even, sqrt
from polyad.primitives.elementwise import FLOAT, Rule, Scalar, eq, select
from polyad.primitives.formulas import Composite, composite, in_precision, polynomial
from polyad.primitives.special import erf_inv, erfc
from polyad.primitives.transcendental import exp, log, log1p
from polyad.primitives.vanishing import times_or_zero

ROOT_TWO, ROOT_TWO_PI = math.sqrt(2), math.sqrt(2 * math.pi)
# From here on, this many levels of the continued fraction reach float64's precision.
_FAR, _LEVELS = 6, 24


def exp_of_square(x: Value, factor: float) -> Value:
    """exp(factor * x * x) for a power of two. The rounding of x * x would be amplified, so a short head is squared."""
    x = minimum(absolute(x), 64)
    head = round_to_even(x * 2.0**16) * 2.0**-16
    return exp(factor * head * head) * exp(factor * (x - head) * (x + head))


def _scaled_erfc(x: Value) -> Value:
    return exp_of_square(x, 1) * erfc(x)


def _tails(x: Value, count: int) -> list[Value]:
    """R, and the first `count` tails of its continued fraction."""
    tails = [1 / x]
    for n in range(_LEVELS + 2 * count, -1, -1):
        tails.append(max(n, 1) / (x + tails[-1]))
    return tails[: -count - 2 : -1]


@dataclass(frozen=True)
class Erfcx(Composite):
    """The `count`-th derivative of exp(x * x) erfc(x), which is sqrt(2 / pi) R(sqrt(2) x)."""

    count: int

    def formula(self, x: Value) -> Value:
        return in_precision(dtypes.FLOAT64, self._derivative)(x)

    def _derivative(self, x: Value) -> Value:
        far, *ratios = _tails(ROOT_TWO * minimum(x, 1e300), self.count)
        far = far * (2 / ROOT_TWO_PI) * (1e300 / maximum(x, 1e300))
        near, lower = _scaled_erfc(x), None
        for n, ratio in enumerate(ratios):
            far = far * ratio * -ROOT_TWO
            near, lower = 2 * x * near + (-2 / math.sqrt(math.pi) if lower is None else 2 * n * lower), near
        return select(x < _FAR / ROOT_TWO, near, far)

    def rules(self) -> Sequence[Rule]:
        return [lambda t, r, x: t * Erfcx(self.count + 1)(x)]


erfcx = Erfcx(0)


def _mills(x: Value) -> Value:
    return ROOT_TWO_PI / 2 * erfcx.formula(x / ROOT_TWO)


def _ndtr(x: Value) -> Value:
    """erfc would amplify the rounding of x / sqrt(2). The ratio of the two Gaussians takes that back out."""
    z = -x / ROOT_TWO
    return erfc(z) * select((x < -1) & (x > -37.5), 0.5 * exp_of_square(x, -0.5) / exp_of_square(z, -1), 0.5)


def _log_ndtr(x: Value) -> Value:
    return select(x < 0, log(_mills(-x) / ROOT_TWO_PI) - 0.5 * x * x, log1p(-_ndtr(-x)))


def _hazard_formula(x: Value) -> Value:
    return select(x > 0, 1 / _mills(x), exp_of_square(x, -0.5) / ROOT_TWO_PI / _ndtr(-x))


def _hazard_slope(x: Value, hazard: Value) -> Value:
    """hazard * (hazard - x), where the difference is the first tail of the continued fraction."""
    far = minimum(maximum(x, _FAR), 1e9)
    ratio, excess = _tails(far, 1)
    return select(x < _FAR, times_or_zero(hazard, hazard - x), excess / ratio)


def _ndtri(p: Value) -> Value:
    """In the tails, Halley's method on log(Phi) polishes formula 26.2.23 of Abramowitz and Stegun."""
    target = log(minimum(p, 1 - p))
    t = sqrt(-2 * target)
    x = t - polynomial(t, (2.515517, 0.802853, 0.010328)) / polynomial(t, (1, 1.432788, 0.189269, 0.001308))
    for _ in range(2):
        ratio = _mills(x)
        error = log(ratio / ROOT_TWO_PI) - (0.5 * x * x + target)
        x = x + error * ratio / (1 + 0.5 * error * (1 - x * ratio))
    x = select(eq(t, math.inf), t, x)
    return select(absolute(p - 0.5) <= 0.25, ROOT_TWO * erf_inv(2 * p - 1), select(p < 0.5, -x, x))


_WIDE = dtypes.FLOAT64
ndtr = composite("ndtr", FLOAT, _ndtr, lambda t, r, x: t * (exp(-0.5 * x * x) / ROOT_TWO_PI), precision=_WIDE)
log_ndtr = composite("log_ndtr", FLOAT, _log_ndtr, lambda t, r, x: t * _hazard(-x), precision=_WIDE)
ndtri = composite("ndtri", FLOAT, _ndtri, lambda t, r, p: t * (ROOT_TWO_PI * exp(0.5 * r * r)), precision=_WIDE)
# 1 / R(x)
_hazard: Scalar = composite(
    "normal_hazard",
    FLOAT,
    _hazard_formula,
    lambda t, r, x: t * in_precision(_WIDE, lambda x: _hazard_slope(x, _hazard(x)))(x),
    precision=_WIDE,
)
