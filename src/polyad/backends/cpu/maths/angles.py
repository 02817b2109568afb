"""Write an angle as n pi/2 + r, with |r| <= pi/4 accurate even where the two nearly cancel.

Usually pi/2 is subtracted in pieces so short that their multiples are exact, with or without fused
multiplication (Cody and Waite). When n is too long for that, float32 goes through float64, and float64
multiplies its significand by the only bits of 2/pi that matter modulo 4 (Payne and Hanek), one lane at a
time. libm would not do for those lanes: glibc's cos is 8 ulp out at 6381956970095103 * 2^797.
"""

from __future__ import annotations

import math

from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import F64, I64, U64, Operand, Type
from polyad.backends.cpu.maths.coefficients import HALF_PI_BITS, HALF_PI_SHORT, TWO_OVER_PI_BITS
from polyad.backends.cpu.maths.floats import multiply_add, nearest_integer

# Just short of pi/4.
_SMALL = 0.785
# Below this, n fits in the bits that the pieces of HALF_PI_SHORT leave free.
_MODERATE = {32: 1.5 * 2**12, 64: 1.5 * 2**23}

# No float64 is within 2^-62 of a multiple of pi/2. So the window on 2/pi needs 62 bits for cancellation,
# 53 for the significand that multiplies it, 53 for r and 2 for n.
_WINDOW, _ALL_BITS = Type("u", 192), Type("u", 1216)


def _reduce_huge(x: Operand) -> tuple[Operand, Operand]:
    """`reduce_angle` for one large finite float64."""
    word = x.view("u")
    significand = (word & (2**52 - 1)) | 2**52
    # The largest exponent, 2046, uses the last bits of the table. The product is x 2/pi modulo 4.
    table = x.function.operand(TWO_OVER_PI_BITS, _ALL_BITS)
    product = (table >> (2046 - (word >> 52)).to(_ALL_BITS)).to(_WINDOW) * significand.to(_WINDOW)
    n = ((product + 2**189) >> 190).to(U64)
    fraction = (product << 2).view("i")
    fixed = (abs(fraction).view("u") >> 64) * HALF_PI_BITS  # |r| 2^191.
    low, middle, high = (((fixed >> at).to(I64) & (2**53 - 1)).to(F64) * 2.0 ** (at - 191) for at in (33, 86, 139))
    r = (low + middle) + high
    return n, (fraction < 0).select(-r, r)


def reduce_angle(x: Operand) -> tuple[Operand, Operand]:
    """For x >= 0: a word whose last two bits are those of n, and r. Infinity gives NaN."""
    if x.type.lanes > 1:
        return _reduce(x)
    # A lone angle is mostly a link in a chain. A branch is cheaper there than subtracting nothing, step by step.
    word, r = function_of(x).variable(x.view("u").type, 0), function_of(x).variable(x.type, x)
    with function_of(x).when(~(x < _SMALL)):
        for variable, value in zip((word, r), _reduce(x), strict=True):
            variable.set(value)
    return word.get(), r.get()


def _reduce(x: Operand) -> tuple[Operand, Operand]:
    function = function_of(x)
    n, word = nearest_integer(x, 2 / math.pi)
    r = x
    for piece in HALF_PI_SHORT[x.type.bits]:
        r = multiply_add(n, -piece, r)
    words, remainders = function.variable(word.type, word), function.variable(x.type, r)
    large = x > _MODERATE[x.type.bits]
    with function.when(large.any()):
        if x.type.bits == 32:
            wide_word, wide_r = _reduce(x.to(F64))
            words.set(large.select(wide_word.to(word.type), word))
            remainders.set(large.select(wide_r.to(x.type), r))
        else:
            with function.loop(0, x.type.lanes) as lane:
                angle = x.lane(lane)
                with function.when((angle > _MODERATE[64]) & (angle < math.inf)):
                    for variable, value in zip((words, remainders), _reduce_huge(angle), strict=True):
                        variable.set(variable.get().with_lane(lane, value))
    return words.get(), remainders.get()
