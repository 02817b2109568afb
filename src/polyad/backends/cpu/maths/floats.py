"""What the maths functions share: float formats, polynomials, exact arithmetic and rare branches.

A function here takes and gives operands of one float type, at any width, and every step is lane by lane.
That is why results depend neither on the width nor on the other lanes. `multiply_add` is fused where the
CPU can do so, and no method relies on that. Those that need a product's rounding error ask for it by name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import Like, Operand


class Format(NamedTuple):
    """An IEEE binary format: the number of stored fraction bits, and the exponent's bias."""

    fraction: int
    bias: int

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)


def format_of(x: Operand) -> Format:
    return Format(52, 1023) if x.type.bits == 64 else Format(23, 127)


def constant(value: float, like: Operand) -> Operand:
    return like.function.operand(value, like.type)


def clamp(x: Operand, low: float, high: float) -> Operand:
    """NaN stays NaN."""
    return constant(high, x).min(constant(low, x).max(x))


def sign_bit(x: Operand) -> Operand:
    return x.view("u") & (1 << (x.type.bits - 1))


def flip_sign(x: Operand, bit: Operand) -> Operand:
    return (x.view("u") ^ bit).view("f")


def multiply_add(a: Operand, b: Like, c: Like) -> Operand:
    return a.intrinsic("fmuladd", b, c)


def polynomial(x: Operand, coefficients: Sequence[float]) -> Operand:
    """Horner's rule in x^2, over pairs of terms. The lowest coefficient comes first.

    float64 exp took 1.13 ns this way on AVX2. It took 1.32 by plain Horner, whose chain of dependent steps is
    twice as long, and 1.34 by Estrin's scheme, which runs out of registers.
    """

    def pair(i: int) -> Operand:
        even = constant(coefficients[i], x)
        return multiply_add(x, coefficients[i + 1], even) if i + 1 < len(coefficients) else even

    highest, *rest = reversed(range(0, len(coefficients), 2))
    total = pair(highest)
    for i in rest:
        total = multiply_add(total, x * x, pair(i))
    return total


def nearest_integer(x: Operand, factor: float) -> tuple[Operand, Operand]:
    """The integer nearest `x * factor`: as a float, and in the low bits of an unsigned word.

    Adding 1.5 / epsilon pushes the fraction out of the significand. Unlike a conversion, this has a vector
    instruction on every CPU, and gives harmless garbage when out of range.
    """
    shift = 1.5 / format_of(x).epsilon
    shifted = multiply_add(x, factor, shift)
    return shifted - shift, shifted.view("u")


def power_of_two(word: Operand) -> Operand:
    """2^k, for k in the low bits of a word. The result must be a normal number."""
    format = format_of(word)
    return ((word + format.bias) << format.fraction).view("f")


def exact_product(a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """The rounded product and its error."""
    product = a * b
    return product, a.intrinsic("fma", b, -product)


def exact_sum(larger: Operand, smaller: Operand) -> tuple[Operand, Operand]:
    """The rounded sum and its error (Dekker). `larger` may also be zero."""
    total = larger + smaller
    return total, (larger - total) + smaller


def patch(usual: Operand, rare: Operand, replacement: Callable[[], Operand]) -> Operand:
    """`usual`, with the lanes where `rare` holds taken from code that runs only if there are any."""
    function = function_of(usual)
    result = function.variable(usual.type, usual)
    with function.when(rare.any()):
        result.set(rare.select(replacement(), usual))
    return result.get()
