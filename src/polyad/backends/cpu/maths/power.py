"""pow and cbrt.

pow(x, y) = exp(y log|x|). The product reaches 745, and its absolute error is the result's relative error, so
the logarithm needs ten bits more than the format has. float32 gets them from float64; float64 carries each
large term as a rounded value and its error. The error before the last rounding is below half a unit, so
results that can be represented, such as 10^15, are exact. Signs and C99's special cases take a branch.

cbrt divides the exponent by three, guesses half the bits with a polynomial and takes one Newton step.
"""

from __future__ import annotations

import math

from polyad.backends.cpu.llvm.operands import F32, F64, Operand
from polyad.backends.cpu.maths import floats
from polyad.backends.cpu.maths.coefficients import CBRT, LN2, POW_LOG, TWO_THIRDS
from polyad.backends.cpu.maths.exponential import reduce, saturation, scale
from polyad.backends.cpu.maths.floats import constant, exact_product, exact_sum, multiply_add, polynomial
from polyad.backends.cpu.maths.logarithm import split, split_subnormal

# With an exponent this large, every base but 1 overflows or underflows. It stands in for infinity.
_HUGE_EXPONENT = 2.0**70


def _long_log(x: Operand) -> tuple[Operand, Operand]:
    """log(x) = k log(2) + 2s + s^3 (2/3 + s^2 P(s^2)) as a sum of two float64, good to about 64 bits."""
    k, m = split_subnormal(x)
    f, divisor = m - 1, m + 1
    divisor_low, reciprocal = m - (divisor - 1), 1 / divisor
    s = f * reciprocal
    s_low = multiply_add(-s, divisor_low, (-s).intrinsic("fma", divisor, f)) * reciprocal

    z, z_low = exact_product(s, s)
    cube, cube_low = exact_product(z, s)
    factor, factor_low = exact_sum(constant(TWO_THIRDS[64][0], x), z * polynomial(z, POW_LOG[64]))
    series, low = exact_product(cube, factor)
    low = multiply_add(cube, factor_low + TWO_THIRDS[64][1], low)
    low = multiply_add(multiply_add(z_low, s, cube_low), factor, low)
    low = multiply_add(s_low, polynomial(z, [2, 2, 2]), low)  # The derivative of 2 atanh(s) is 2 / (1 - z).

    leading, leading_low = exact_sum(k * LN2[64][0], s + s)
    total, total_low = exact_sum(leading, series)
    return total, multiply_add(k, LN2[64][1], leading_low + total_low + low)


def _positive_pow64(x: Operand, y: Operand) -> Operand:
    log, log_low = _long_log(x)
    product, low = exact_product(y, log)
    clamped = floats.clamp(product, *saturation(x))
    reduced = reduce(clamped, clamped.eq(product).select(multiply_add(y, log_low, low), 0))
    leading, leading_low = exact_sum(constant(1, x), reduced.head)
    return scale(leading + (leading_low + reduced.tail), reduced.k)


def _positive_pow32(x: Operand, y: Operand) -> Operand:
    k, m = split(x.to(F64))
    s = (m - 1) / (m + 1)
    log = multiply_add(s, polynomial(s * s, [2, 2 / 3, *POW_LOG[32]]), k * math.log(2))
    reduced = reduce(floats.clamp(y.to(F64) * log, *saturation(x)), accuracy=32)
    return ((reduced.excess + 1) * floats.power_of_two(reduced.k)).to(F32)


def is_integer(x: Operand) -> Operand:
    return x.intrinsic("trunc").eq(x)


def pow(x: Operand, y: Operand) -> Operand:
    a = abs(x)
    positive_pow = _positive_pow64 if x.type.bits == 64 else _positive_pow32
    usual = positive_pow(a, floats.clamp(y, -_HUGE_EXPONENT, _HUGE_EXPONENT))

    def unusual() -> Operand:
        limit = (a.eq(0) ^ (y > 0)).select(constant(math.inf, x), 0)
        result = (a.eq(0) | a.eq(math.inf)).select(limit, usual)
        result = (is_integer(y) & ~is_integer(y * 0.5)).select(result.intrinsic("copysign", x), result)
        undefined = x.ne(x) | y.ne(y) | ((x < 0) & (x > -math.inf) & ~is_integer(y))
        return (x.eq(1) | y.eq(0)).select(1, undefined.select(math.nan, result))

    return floats.patch(usual, ~((x > 0) & (x < math.inf) & y.eq(y)), unusual)


def pow_less_one(x: Operand, y: Operand, power: Operand) -> Operand:
    """x^(y - 1), given x^y. That is out of range only if y - 1 is exact or the result is out of range too."""
    usable = (abs(power) >= floats.format_of(x).smallest_normal) & (abs(power) < math.inf) & x.ne(0)
    return floats.patch(power / x, ~usable, lambda: pow(x, y - 1))


def cbrt(x: Operand) -> Operand:
    a = abs(x)
    k, m = split_subnormal(a)
    third, word = floats.nearest_integer(k, 1 / 3)
    left = multiply_add(third, -3, k)

    def raised(base: float) -> Operand:
        """base^left, from the parabola through its values at -1, 0 and 1."""
        return polynomial(left, [1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1])

    cube = m * raised(2)
    guess = polynomial(m - 1, CBRT[x.type.bits]) * raised(math.cbrt(2))
    square = guess * guess
    root = guess - square.intrinsic("fma", guess, -cube) / (square * 3)
    return ((a > 0) & (a < math.inf)).select((root * floats.power_of_two(word)).intrinsic("copysign", x), x)
