"""The scaled Bessel functions exp(-|x|) I(x) of orders 0 and 1, and their derivatives of every order.

The usual slope, i1e - i0e, loses a digit for each digit of x. So derivatives come from forms that can be
differentiated term by term. Near the origin that is the trapezoid rule, on

    exp(-x) I_n(x) = 1/pi * integral from 0 to pi of exp(-x (1 - cos t)) cos(n t) dt,

and beyond it the asymptotic series.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.primitives.arithmetic import absolute, integer_pow, sign, sqrt
from polyad.primitives.elementwise import FLOAT, Rule, scalar, select
from polyad.primitives.formulas import Composite, in_precision, number, polynomial
from polyad.primitives.special import from_scipy
from polyad.primitives.transcendental import exp

# Where the two forms meet, and what each needs there for float64's precision. Each derivative adds one more.
FAR, _INTERVALS, _TERMS = 25, 25, 22


@dataclass(frozen=True)
class BesselDerivative(Composite):
    """The `count`-th derivative. At the kink at zero, it is the mean of the two sides."""

    order: int
    count: int

    def formula(self, x: Value) -> Value:
        return in_precision(dtypes.FLOAT64, self._derivative)(x)

    def _derivative(self, x: Value) -> Value:
        size = absolute(x)
        result = select(size < FAR, self._near(size), self._far(size))
        return result * sign(x) if (self.order + self.count) % 2 else result

    def _near(self, x: Value) -> Value:
        total, intervals = number(0, x), _INTERVALS + self.count
        for k in range(intervals, 0, -1):  # The term at t = 0 is constant.
            t = math.pi * k / intervals
            rate = -2 * math.sin(t / 2) ** 2
            weight = (0.5 if k == intervals else 1) / intervals
            total = total + weight * rate**self.count * math.cos(self.order * t) * exp(rate * x)
        return total

    def _far(self, x: Value) -> Value:
        coefficients, term = [], 1 / math.sqrt(2 * math.pi)
        for k in range(_TERMS + self.count):  # `term` multiplies x**-(k + 1/2).
            coefficients.append(term * math.prod(-(k + 0.5 + j) for j in range(self.count)))
            term *= ((2 * k + 1) ** 2 - 4 * self.order**2) / (8 * (k + 1))
        return polynomial(1 / x, coefficients) / sqrt(x) * integer_pow(1 / x, self.count)

    def rules(self) -> Sequence[Rule]:
        return [_slope(self.order, self.count + 1)]


def _slope(order: int, count: int = 1) -> Rule:
    return lambda t, r, x: t * BesselDerivative(order, count)(x)


bessel_i0e = scalar("bessel_i0e", FLOAT, from_scipy("i0e"), _slope(0))
bessel_i1e = scalar("bessel_i1e", FLOAT, from_scipy("i1e"), _slope(1))
