"""Operations on the bits of integers and booleans."""

from __future__ import annotations

from polyad.lax.wrapping import binary, unary
from polyad.primitives import bits, elementwise

bitwise_not = unary(elementwise.bitwise_not, "~x", "bitwise_not")
bitwise_and = binary(elementwise.bitwise_and, "x & y", "bitwise_and")
bitwise_or = binary(elementwise.bitwise_or, "x | y", "bitwise_or")
bitwise_xor = binary(elementwise.bitwise_xor, "x ^ y", "bitwise_xor")
population_count = unary(bits.population_count, "The number of bits that are set.")
clz = unary(bits.clz, "The number of leading zero bits.")
shift_left = binary(bits.shift_left, "x << y. A count that is negative or too large gives 0.")
shift_right_logical = binary(
    bits.shift_right_logical, "x >> y, filling with zeros. A count that is negative or too large gives 0."
)
shift_right_arithmetic = binary(
    bits.shift_right_arithmetic,
    "x >> y, filling with the top bit. A count that is negative or too large leaves only that.",
)
