"""Arithmetic, comparisons, operations on bits and the elementary functions.

Operands broadcast as in NumPy. They must have one dtype, except that Python numbers adapt to the others.
"""

from __future__ import annotations

import enum
import operator
from typing import Any

import numpy as np

from polyad import trees
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import same_dtype
from polyad.lax.wrapping import apply, binary, unary, with_accuracy
from polyad.primitives import arithmetic, bits, elementwise, transcendental
from polyad.primitives import complex as parts
from polyad.primitives.elementwise import convert
from polyad.primitives.support import broadcast_shapes, check_kind
from polyad.primitives.views import broadcast_to

neg = unary(elementwise.neg, "-x")
add = binary(elementwise.add, "x + y")
sub = binary(elementwise.sub, "x - y")
div = binary(elementwise.div, "x / y. Integers truncate, and dividing one by zero sets every bit.")
rem = binary(arithmetic.rem, "The remainder with the sign of x. An integer's remainder by zero is itself.")
max = binary(arithmetic.maximum, "The larger operand, or NaN if either is. A tie shares the slope equally.")
min = binary(arithmetic.minimum, "The smaller operand, or NaN if either is. A tie shares the slope equally.")
floor = unary(arithmetic.floor, "Round toward minus infinity.")
ceil = unary(arithmetic.ceil, "Round toward infinity.")
is_finite = unary(arithmetic.is_finite, "Whether x is neither infinite nor NaN.")
sqrt = with_accuracy(arithmetic.sqrt, "The square root.")
rsqrt = with_accuracy(arithmetic.rsqrt, "1 / sqrt(x)")
cbrt = with_accuracy(arithmetic.cbrt, "The real cube root.")

eq = binary(elementwise.eq, "x == y")
ne = binary(elementwise.ne, "x != y")
lt = binary(elementwise.lt, "x < y")
le = binary(elementwise.le, "x <= y")
gt = binary(elementwise.gt, "x > y")
ge = binary(elementwise.ge, "x >= y")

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

exp = with_accuracy(transcendental.exp, "e to the power x.")
exp2 = with_accuracy(transcendental.exp2, "2 to the power x.")
expm1 = with_accuracy(transcendental.expm1, "exp(x) - 1, accurate near zero.")
log = with_accuracy(transcendental.log, "The natural logarithm.")
log1p = with_accuracy(transcendental.log1p, "log(1 + x), accurate near zero.")
logistic = with_accuracy(transcendental.logistic, "1 / (1 + exp(-x))")
sin = with_accuracy(transcendental.sin, "The sine.")
cos = with_accuracy(transcendental.cos, "The cosine.")
tan = with_accuracy(transcendental.tan, "The tangent.")
asin = unary(transcendental.asin, "The inverse sine.")
acos = unary(transcendental.acos, "The inverse cosine.")
atan = unary(transcendental.atan, "The inverse tangent.")
atan2 = binary(transcendental.atan2, "The angle whose tangent is x / y, in the quadrant that their signs give.")
sinh = unary(transcendental.sinh, "The hyperbolic sine.")
cosh = unary(transcendental.cosh, "The hyperbolic cosine.")
tanh = with_accuracy(transcendental.tanh, "The hyperbolic tangent.")
asinh = unary(transcendental.asinh, "The inverse hyperbolic sine.")
acosh = unary(transcendental.acosh, "The inverse hyperbolic cosine.")
atanh = unary(transcendental.atanh, "The inverse hyperbolic tangent.")

real = unary(parts.real, "The real part of a complex array.")
imag = unary(parts.imag, "The imaginary part of a complex array.")
complex = binary(parts.complex_, "x + iy, from float32 or float64 parts.")


@boundary
def conj(x: Any) -> Array:
    """The complex conjugate. A real array becomes complex."""
    value = as_value(x)
    return Array(parts.conj(value if value.dtype.kind == "c" else parts.complex_(value, 0)))


@boundary
def abs(x: Any) -> Array:
    """The absolute value or modulus. Its slope at a real zero is 1."""
    return Array(arithmetic.magnitude(as_value(x)))


@boundary
def sign(x: Any) -> Array:
    """x / abs(x), and x itself if that is zero."""
    return Array(arithmetic.sign(as_value(x)))


@boundary
def mul(x: Any, y: Any, *, out_dtype: Any = None) -> Array:
    """x * y, after converting both to `out_dtype` if it is given."""
    if out_dtype is None:
        return apply(elementwise.mul, x, y)
    dtype = dtypes.canonical(out_dtype)
    return Array(convert(as_value(x), dtype) * convert(as_value(y), dtype))


def _to_integer_powers(x: Value, y: Value) -> Value:
    check_kind("pow", x.type, elementwise.INEXACT)
    base = convert(x, np.promote_types(x.dtype, dtypes.FLOAT32))
    exponent = convert(y, base.dtype)
    result = transcendental.power(base, exponent)
    if x.dtype.kind != "c":
        # Every large float is even, so an odd exponent may have lost the sign of the result.
        rounded = arithmetic.absolute(exponent) >= 2.0 ** (np.finfo(base.dtype).nmant + 1)
        odd = elementwise.ne(elementwise.bitwise_and(y, 1), 0)
        negative = bits.bitcast(base, bits.signed(base.dtype)) < 0
        result = elementwise.select(rounded & odd & negative, -result, result)
    return convert(result, x.dtype, x.type.weak and y.type.weak)


@boundary
def pow(x: Any, y: Any) -> Array:
    """x to the power y. The base is inexact, and the exponent has its dtype or an integer one."""
    exponent = as_value(y)
    if exponent.dtype.kind in "iu":
        return Array(_to_integer_powers(as_value(x), exponent))
    return apply(transcendental.power, x, y)


@boundary
def integer_pow(x: Any, y: int) -> Array:
    """x to a constant power, by repeated squaring."""
    value = as_value(x)
    check_kind("integer_pow", value.type, elementwise.NUMBER)
    return Array(arithmetic.integer_pow(value, operator.index(y)))


@boundary
def square(x: Any) -> Array:
    """x * x"""
    return integer_pow(x, 2)


@boundary
def reciprocal(x: Any) -> Array:
    """1 / x"""
    return integer_pow(x, -1)


class RoundingMethod(enum.IntEnum):
    """Where `round` sends a number that is half way between two integers."""

    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


@boundary
def round(x: Any, rounding_method: RoundingMethod = RoundingMethod.AWAY_FROM_ZERO) -> Array:
    """The nearest integer, as a float."""
    to_even = RoundingMethod(rounding_method) == RoundingMethod.TO_NEAREST_EVEN
    return apply(arithmetic.round_to_even if to_even else arithmetic.round_half_away, x)


@boundary
def nextafter(x1: Any, x2: Any) -> Array:
    """The next float after x1 in the direction of x2. Its slope is that of x1."""
    return apply(arithmetic.nextafter, x1, x2)


@boundary
def clamp(min: Any, x: Any, max: Any) -> Array:
    """`min(max(x, min), max)`. Where x is on a bound, the slope goes to the bound."""
    return apply(arithmetic.clamp, min, x, max)


@boundary
def select(pred: Any, on_true: Any, on_false: Any) -> Array:
    """`on_true` where `pred` holds, and `on_false` elsewhere."""
    return _select("select", pred, on_false, on_true)


@boundary
def select_n(which: Any, *cases: Any) -> Array:
    """`cases[which]`, element by element. An index out of range picks the nearest case."""
    return _select("select_n", which, *cases)


def _select(name: str, which: Any, *cases: Any) -> Array:
    index = as_value(which)
    check_kind(f"the selector of {name}", index.type, elementwise.BITS)
    if not cases:
        raise ValueError("select_n needs at least one case")
    if index.dtype == dtypes.BOOL and len(cases) > 2:
        raise TypeError(f"select_n: a boolean chooses between at most 2 cases, but got {len(cases)}")
    result, *others = same_dtype(name, *cases)
    shape = broadcast_shapes(name, index.shape, result.shape, *(case.shape for case in others))
    for position, case in enumerate(others, 1):
        if index.dtype == dtypes.BOOL:
            result = elementwise.select(index, case, result)
        elif position <= np.iinfo(index.dtype).max:
            result = elementwise.select(index >= position, case, result)
    return Array(broadcast_to(result, shape))


@boundary
def stop_gradient(x: Any) -> Any:
    """The same tree of arrays, as constants to every derivative."""
    values, structure = trees.to_values(x, "x")
    return trees.from_values(structure, map(arithmetic.StopGradient(), values))
