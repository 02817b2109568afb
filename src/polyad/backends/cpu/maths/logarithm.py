"""log, log1p and the inverse hyperbolic functions.

Write x = 2^k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2). Then log(1 + f) = 2 atanh(s) for s = f / (2 +
f), an odd series that converges fast. Since 2s = f - sf, the leading term can be the exact f, and the
division's rounding touches only a correction. Zeros, negatives, subnormals and infinities take a branch.
"""

from __future__ import annotations

import math

from polyad.backends.cpu.llvm.operands import Operand
from polyad.backends.cpu.maths.coefficients import LN2, LOG
from polyad.backends.cpu.maths.floats import constant, format_of, multiply_add, patch, polynomial


def split(x: Operand) -> tuple[Operand, Operand]:
    """Floats k and m with x = 2^k m and sqrt(1/2) <= m < sqrt(2), for a positive normal x."""
    format = format_of(x)
    one = format.bias << format.fraction
    root_half = one - round((2 - math.sqrt(2)) / format.epsilon)
    word = x.view("u") + (one - root_half)  # Carries into the exponent from sqrt(2) upwards.
    m = ((word & ((1 << format.fraction) - 1)) + root_half).view("f")
    # The last place of 1/epsilon is worth 1, so an integer written there is converted.
    shifted = (word >> format.fraction) | ((format.bias + format.fraction) << format.fraction)
    return shifted.view("f") - (1 / format.epsilon + format.bias), m


def split_subnormal(x: Operand) -> tuple[Operand, Operand]:
    """`split` for any positive finite x."""
    format = format_of(x)
    subnormal = x < format.smallest_normal
    k, m = split(x * subnormal.select(constant(1 / format.epsilon, x), 1))
    return k - subnormal.select(constant(format.fraction, x), 0), m


def _combine(k: Operand, f: Operand) -> Operand:
    """k log(2) + log(1 + f)."""
    ln2_high, ln2_low = LN2[f.type.bits]
    s = f / (f + 2)
    z = s * s
    correction = multiply_add(s, multiply_add(z, polynomial(z, LOG[f.type.bits]), -f), k * ln2_low)
    return multiply_add(k, ln2_high, f + correction)


def _limit(x: Operand) -> Operand:
    """log(x) where x is not positive and finite."""
    return x.eq(0).select(-math.inf, (x < 0).select(math.nan, x))


def log(x: Operand) -> Operand:
    def unusual() -> Operand:
        k, m = split_subnormal(x)
        return ((x > 0) & (x < math.inf)).select(_combine(k, m - 1), _limit(x))

    k, m = split(x)
    return patch(_combine(k, m - 1), ~((x >= format_of(x).smallest_normal) & (x < math.inf)), unusual)


def _log1p(x: Operand, doubled: Operand | None = None) -> Operand:
    """log(1 + x), or log(2 (1 + x)) in the lanes where `doubled` holds. Loses the sign of zero."""
    u = x + 1
    k, m = split(u)
    # f = x/2^k + (1/2^k - 1) avoids the rounding in u. Going through 4/2^k keeps the exponent in range.
    exponent = u.view("u") - m.view("u")
    scaled_x, scaled_four = ((y.view("u") - exponent).view("f") for y in (x, constant(4, x)))
    f = scaled_x + multiply_add(scaled_four, 0.25, -1)
    if doubled is not None:
        k = doubled.select(k + 1, k)
    return patch(_combine(k, f), ~((u > 0) & (u < math.inf)), lambda: _limit(u))


def log1p(x: Operand) -> Operand:
    return _log1p(x).intrinsic("copysign", x)


def _is_large(x: Operand) -> Operand:
    """Whether x + sqrt(x^2 +- 1) rounds to 2x. Squares overflow only long after this."""
    return x > 4 / math.sqrt(format_of(x).epsilon)


def asinh(x: Operand) -> Operand:
    a, square = abs(x), x * x
    large = _is_large(a)
    moderate = a + square / (multiply_add(x, x, 1).intrinsic("sqrt") + 1)
    return _log1p(large.select(a - 1, moderate), large).intrinsic("copysign", x)


def acosh(x: Operand) -> Operand:
    t, large = x - 1, _is_large(x)
    moderate = t + multiply_add(t, t, t + t).intrinsic("sqrt")
    return (x < 1).select(math.nan, _log1p(large.select(t, moderate), large))


def atanh(x: Operand) -> Operand:
    a = abs(x)
    return (_log1p((a + a) / (1 - a)) * 0.5).intrinsic("copysign", x)
