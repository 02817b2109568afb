"""sin, cos, tan and their inverses.

Write |x| = n pi/2 + r with |r| <= pi/4, and let the last two bits of n choose between the polynomials for
sin(r) and cos(r), and the sign. The inverses reflect their argument into a range where an odd polynomial
converges, and add back a multiple of pi/2.
"""

from __future__ import annotations

import functools
import math

from polyad.backends.cpu.llvm.operands import Operand
from polyad.backends.cpu.maths.angles import reduce_angle
from polyad.backends.cpu.maths.coefficients import ASIN, ATAN, COS, HALF_PI, SIN, Table
from polyad.backends.cpu.maths.floats import constant, flip_sign, multiply_add, polynomial, sign_bit


def _odd_series(x: Operand, square: Operand, table: Table) -> Operand:
    return multiply_add(x * square, polynomial(square, table[x.type.bits]), x)


@functools.lru_cache(1)  # So that sin and cos of one operand share it, branches and all.
def _reduce(x: Operand) -> tuple[Operand, Operand, Operand]:
    """n in the low bits of a word, sin(r) and cos(r)."""
    word, r = reduce_angle(abs(x))
    z = r * r
    cosine = multiply_add(z, multiply_add(z, polynomial(z, COS[x.type.bits]), -0.5), 1)
    return word, _odd_series(r, z, SIN), cosine


def _is_odd(n: Operand) -> Operand:
    return (n << (n.type.bits - 1)).view("i") < 0


def _sine_in_quadrant(n: Operand, sine: Operand, cosine: Operand) -> Operand:
    return flip_sign(_is_odd(n).select(cosine, sine), sign_bit(n << (n.type.bits - 2)))


def sin(x: Operand) -> Operand:
    return flip_sign(_sine_in_quadrant(*_reduce(x)), sign_bit(x))


def cos(x: Operand) -> Operand:
    n, sine, cosine = _reduce(x)
    return _sine_in_quadrant(n + 1, sine, cosine)


def tan(x: Operand) -> Operand:
    n, sine, cosine = _reduce(x)
    odd = _is_odd(n)
    return flip_sign(odd.select(-cosine, sine) / odd.select(sine, cosine), sign_bit(x))


def _add_right_angles(count: Operand, angle: Operand) -> Operand:
    """count pi/2 + angle, for a count of 0, 1 or 2."""
    high, low = HALF_PI[angle.type.bits]
    return multiply_add(count, high, multiply_add(count, low, angle))


def _reflected_asin(x: Operand) -> tuple[Operand, Operand]:
    """Whether |x| > 1/2; and there acos|x| = 2 asin(sqrt((1 - |x|) / 2)), elsewhere asin|x|."""
    a = abs(x)
    outer = a > 0.5
    square = outer.select(multiply_add(a, -0.5, 0.5), a * a)
    return outer, _odd_series(outer.select(square.intrinsic("sqrt") * 2, a), square, ASIN)


def asin(x: Operand) -> Operand:
    outer, angle = _reflected_asin(x)
    return outer.select(_add_right_angles(constant(1, x), -angle), angle).intrinsic("copysign", x)


def acos(x: Operand) -> Operand:
    outer, angle = _reflected_asin(x)
    angle = flip_sign(angle, sign_bit(x))
    count = outer.select((x < 0).select(constant(2, x), 0), 1)
    return _add_right_angles(count, outer.select(angle, -angle))


def atan(x: Operand) -> Operand:
    a = abs(x)
    steep = a > 1
    slope = steep.select(-1 / a, a)
    angle = a.eq(1).select(math.pi / 4, _odd_series(slope, slope * slope, ATAN))  # So that 4 atan(1) is pi.
    return _add_right_angles(steep.select(constant(1, x), 0), angle).intrinsic("copysign", x)


def atan2(y: Operand, x: Operand) -> Operand:
    a, b = abs(y), abs(x)
    steep, leftward = a > b, x.view("i") < 0
    slope = steep.select(-b, a) / steep.select(a, b)
    diagonal = a.eq(0).select(a, math.pi / 4)  # 0/0 counts as 0, and inf/inf as 1.
    angle = flip_sign(a.eq(b).select(diagonal, _odd_series(slope, slope * slope, ATAN)), sign_bit(x))
    count = steep.select(1, leftward.select(constant(2, x), 0))
    return _add_right_angles(count, angle).intrinsic("copysign", y)
