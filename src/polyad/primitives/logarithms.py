"""Logarithms to the bases 2 and 10, which are exact at powers of the base, and of sums and powers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from polyad.core.primitive import Dual
from polyad.core.values import Value
from polyad.primitives.arithmetic import absolute, is_finite, maximum
from polyad.primitives.bits import bitcast, shift_left, shift_right_arithmetic, signed
from polyad.primitives.elementwise import FLOAT, INEXACT, Scalar, convert, eq, ne, select, with_factor
from polyad.primitives.formulas import composite
from polyad.primitives.transcendental import exp, log, log1p, logistic
from polyad.primitives.vanishing import over_or_zero, times_or_zero

# log10(2) in two parts. The first has 12 bits, so its product with any exponent is exact.
_LOG10_OF_2 = (1233 / 4096, 4.605038981195214e-06)


def _split(x: Value) -> tuple[Value, Value]:
    """m and k with `x == m * 2**k`. If x is positive and finite, m is within a factor of sqrt(2) of 1."""
    format, integer = np.finfo(x.dtype), signed(x.dtype)
    subnormal, usual = x < float(format.tiny), (x > 0) & is_finite(x)
    bits = bitcast(select(subnormal, x * 2.0**format.nmant, x), integer)
    k = shift_right_arithmetic(bits - int(np.array(math.sqrt(0.5), x.dtype).view(integer)), format.nmant)
    m = bitcast(bits - shift_left(k, format.nmant), x.dtype)
    return select(usual, m, x), convert(select(subnormal, k - format.nmant, k), x.dtype)


def _log2(x: Value) -> Value:
    m, k = _split(x)
    return k + log(m) / math.log(2)


def _log10(x: Value) -> Value:
    m, k = _split(x)
    return k * _LOG10_OF_2[0] + (k * _LOG10_OF_2[1] + log(m) / math.log(10))


def _lead(x: Value, y: Value) -> Value:
    """x - y, with equal infinities taken as a tie."""
    return select(eq(x, y) & ~is_finite(x), 0, x - y)


log2 = composite("log2", FLOAT, _log2, lambda t, r, x: t * (1 / math.log(2) / x))
log10 = composite("log10", FLOAT, _log10, lambda t, r, x: t * (1 / math.log(10) / x))
logaddexp = composite(
    "logaddexp",
    FLOAT,
    lambda x, y: maximum(x, y) + log1p(exp(-absolute(_lead(x, y)))),
    lambda t, r, x, y: t * logistic(_lead(x, y)),
    lambda t, r, x, y: t * logistic(_lead(y, x)),
)


def _times_logarithm(name: str, logarithm: Scalar, argument: Callable[[Value], Value]) -> Scalar:
    """With x at zero it is constant in y, so its slope in y is zero even where the logarithm's is infinite."""

    def terms(_: Value, x: Dual, y: Dual) -> Iterator[Value]:
        if x.tangent is not None:
            yield x.tangent * logarithm(y.primal)
        if y.tangent is not None:
            yield with_factor(y.tangent, x, over_or_zero(x.primal, argument(y.primal)))

    return composite(name, INEXACT, lambda x, y: select(ne(y, y), y, times_or_zero(x, logarithm(y))), terms=terms)


xlogy = _times_logarithm("xlogy", log, lambda y: y)
xlog1py = _times_logarithm("xlog1py", log1p, lambda y: 1 + y)
