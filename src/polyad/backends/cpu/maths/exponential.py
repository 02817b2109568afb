"""exp, and the functions that are rational in it.

Write x = k log(2) + r with |r| <= log(2)/2, so that exp(x) = 2^k (1 + expm1(r)), and take expm1(r) from a
polynomial. Nothing here branches, since very negative arguments are common (softmax, mixtures) and
unpredictable. Instead x is clamped to just beyond where the result saturates, and 2^k is applied as two
factors, so that the last multiplication overflows or underflows as it should.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from polyad.backends.cpu.llvm.operands import Operand
from polyad.backends.cpu.maths import floats
from polyad.backends.cpu.maths.coefficients import EXP, LN2
from polyad.backends.cpu.maths.floats import clamp, constant, format_of, multiply_add


class Reduced(NamedTuple):
    """exp(x) = 2^k (1 + excess), with k in the low bits of a word.

    `head + tail` is the excess again, a few bits more accurately. What a caller leaves unused costs nothing.
    """

    k: Operand
    excess: Operand
    head: Operand
    tail: Operand


def reduce(x: Operand, x_low: Operand | None = None, *, accuracy: int | None = None) -> Reduced:
    """Split exp(x + x_low), for a clamped x. `accuracy` names a narrower float whose polynomial will do."""
    ln2_high, ln2_low = LN2[x.type.bits]
    k, word = floats.nearest_integer(x, 1 / math.log(2))
    head = multiply_add(k, -ln2_high, x)
    low = k * -ln2_low if x_low is None else multiply_add(k, -ln2_low, x_low)
    r = head + low
    square, series = r * r, floats.polynomial(r, EXP[accuracy or x.type.bits])
    return Reduced(word, multiply_add(square, series, r), head, multiply_add(square, series, low))


def _factors(k: Operand) -> tuple[Operand, Operand]:
    """Normal numbers whose product is 2^k. |k| may be nearly twice the largest exponent."""
    format = format_of(k)
    biased = k + 2 * format.bias
    half = biased >> 1
    return (half << format.fraction).view("f"), ((biased - half) << format.fraction).view("f")


def scale(x: Operand, k: Operand) -> Operand:
    """x 2^k for a moderate x, rounded once."""
    first, second = _factors(k)
    return x * first * second


def _scaled_exp(x: Operand, halvings: int = 0) -> Operand:
    """exp(x) / 2^halvings, for a clamped x."""
    reduced = reduce(x)
    first, second = _factors(reduced.k - halvings)
    return multiply_add(reduced.excess, first, first) * second


def saturation(x: Operand) -> tuple[float, float]:
    """Arguments at which exp gives zero, and at which even exp/2 overflows."""
    format = format_of(x)
    return -(format.bias + format.fraction + 1) * math.log(2), (format.bias + 2.25) * math.log(2)


def _negligible(x: Operand) -> float:
    """An argument whose exp vanishes beside 1."""
    return -(format_of(x).fraction + 4) * math.log(2)


def scaled_expm1(x: Operand, halvings: int = 0) -> Operand:
    """expm1(x) / 2^halvings, where 2^(k - halvings) is a normal number."""
    reduced = reduce(x)
    power = floats.power_of_two(reduced.k - halvings)
    return multiply_add(power, reduced.tail, multiply_add(power, reduced.head, power - 0.5**halvings))


def _identity_near_zero(x: Operand, result: Operand) -> Operand:
    """Keep the sign of zero, and the bits of a subnormal that halving would lose."""
    return (abs(x) < format_of(x).epsilon / 4).select(x, result)


def exp(x: Operand) -> Operand:
    return _scaled_exp(clamp(x, *saturation(x)))


def expm1(x: Operand) -> Operand:
    return _identity_near_zero(x, scaled_expm1(clamp(x, _negligible(x), saturation(x)[1]), 2) * 4)


def _decay(x: Operand) -> Operand:
    return _scaled_exp(constant(saturation(x)[0], x).max(-abs(x)))


def logistic(x: Operand) -> Operand:
    return (x < 0).select(_decay(x), 1) / (_decay(x) + 1)


def logistic_slope(x: Operand) -> Operand:
    return _decay(x) / ((_decay(x) + 1) * (_decay(x) + 1))


def tanh(x: Operand) -> Operand:
    """-e / (e + 2), where e = expm1(-2|x|)."""
    e = _falling(x)[0]
    return (e / (e + 2)).intrinsic("copysign", x)


def sech_squared(x: Operand) -> Operand:
    """4s / (1 + s)^2, where s = exp(-2|x|)."""
    top = _falling(x)[1]
    return top / multiply_add(top, multiply_add(top, 1 / 16, 0.5), 1)


def _falling(x: Operand) -> tuple[Operand, Operand]:
    """expm1(-2|x|) and 4 exp(-2|x|), from one reduction."""
    reduced = reduce(constant(saturation(x)[0] - 2, x).max(-abs(x + x)))
    first, second = _factors(reduced.k + 2)
    power = first * second * 0.25
    e = multiply_add(power, reduced.tail, multiply_add(power, reduced.head, power - 1))
    return e, multiply_add(reduced.excess, first, first) * second


def sinh(x: Operand) -> Operand:
    """e/2 + (e/2) / (e + 1), where e = expm1(|x|). The sum stays finite for a while after e overflows."""
    quarter = scaled_expm1(constant(saturation(x)[1], x).min(abs(x)), 2)
    half = quarter + quarter
    rest = (quarter / (half + 0.5)).min(0.5)  # The bound replaces inf/inf.
    return _identity_near_zero(x, (half + rest).intrinsic("copysign", x))


def cosh(x: Operand) -> Operand:
    half = _scaled_exp(constant(saturation(x)[1], x).min(abs(x)), 1)
    return half + 0.25 / half
