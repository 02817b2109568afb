"""The modified Bessel functions of orders 0 and 1."""

from __future__ import annotations

import functools
import math

from polyad.core.values import Value
from polyad.custom.piecewise import Piecewise
from polyad.primitives.arithmetic import absolute
from polyad.primitives.bessel import bessel_i0e, bessel_i1e
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import polynomial
from polyad.primitives.transcendental import exp


def _unscaled(order: int, x: Value) -> Value:
    """Both factors have a kink at zero that their product has not, so near zero it is the series."""
    terms = [1 / (2 ** (2 * k + order) * math.factorial(k) * math.factorial(k + order)) for k in range(12)]
    series, half = polynomial(x * x, terms), exp(0.5 * absolute(x))
    product = half * (bessel_i1e if order else bessel_i0e)(x) * half
    product = select(eq(absolute(x), math.inf), x * half if order else half, product)
    return select(absolute(x) < 1, x * series if order else series, product)


bessel_i0, bessel_i1 = (Piecewise(functools.partial(_unscaled, order), name=f"i{order}") for order in (0, 1))
