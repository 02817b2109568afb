"""Arithmetic, rounding and the parts of complex numbers, element by element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from polyad import lax
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Literal, Value
from polyad.lax.operands import is_oversized, numeric, promoted
from polyad.lax.over_rows import on_elements
from polyad.numpy.arguments import refuse, strong, times
from polyad.numpy.creation import asarray
from polyad.numpy.logic import sign_bit
from polyad.numpy.promoting import binary, choosing, extreme, on_numbers, ordered, unary, without_wrapping
from polyad.primitives import arithmetic, division, transcendental
from polyad.primitives import complex as parts
from polyad.primitives import elementwise as basic
from polyad.primitives.checks import check
from polyad.primitives.elementwise import convert, eq, ne, select
from polyad.primitives.formulas import in_precision, is_complex
from polyad.primitives.views import zeros

# The powers that take at most one rounding, and so are what an exact `pow` would give.
_EXACT_POWERS = (-1, 0, 1, 2)


def _plus(x: Value, y: Value) -> Value:
    return x | y if x.type.dtype.kind == "b" else basic.add(x, y)


def _fmod(x: Value, y: Value) -> Value:
    return arithmetic.rem(x, y if x.type.kind == "f" else select(eq(y, 0), 1, y))


def _absolute(x: Value) -> Value:
    return x if x.type.kind in "bu" else arithmetic.magnitude(x)


def _copysign(x: Value, y: Value) -> Value:
    return select(eq(sign_bit(x), sign_bit(y)), x, -x)


def _heaviside(x: Value, at_zero: Value) -> Value:
    return strong(select(eq(x, 0), at_zero, select(x < 0, 0, arithmetic.sign(x))))


def _ignoring_nan(choose: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda x, y: select(ne(y, y), x, select(ne(x, x), y, choose(x, y)))


add = binary("add", _plus, "x + y. For booleans, x or y.")
subtract = binary("subtract", basic.sub, "x - y")
multiply = binary("multiply", times, "x * y. For booleans, x and y.")
divide = true_divide = binary("divide", basic.div, "x / y", inexact=True)
floor_divide = ordered("floor_divide", on_numbers(division.floor_divide), "x // y. An integer divided by zero gives 0.")
remainder = mod = ordered("remainder", on_numbers(division.remainder), "x % y, which has the sign of y.")
fmod = ordered("fmod", on_numbers(_fmod), "The remainder with the sign of x.")
negative = unary("negative", basic.neg, "-x")
positive = unary("positive", lambda x: x, "+x")
reciprocal = unary("reciprocal", lambda x: 1 / x, "1 / x", inexact=True)
square = unary("square", lambda x: arithmetic.integer_pow(numeric(x), 2), "x * x")
absolute = abs = unary("absolute", _absolute, "The absolute value or modulus. Its slope at a real 0 is 1.")
fabs = unary("fabs", arithmetic.absolute, "The absolute value of a real number, as a float.", inexact=True)
sign = unary("sign", arithmetic.sign, "x / abs(x), and x itself if that is zero.")
copysign = binary("copysign", _copysign, "The magnitude of x with the sign of y.", inexact=True)
heaviside = binary("heaviside", _heaviside, "0 where x < 0, y where x == 0, and 1 where x > 0.", inexact=True)
nextafter = binary("nextafter", arithmetic.nextafter, "The next float after x toward y.", inexact=True)
maximum = choosing("maximum", arithmetic.maximum, "min", "The larger, or NaN if either is. A tie shares the slope.")
minimum = choosing("minimum", arithmetic.minimum, "max", "The smaller, or NaN if either is. A tie shares the slope.")
real = unary("real", parts.real_part, "The real part.")
imag = unary("imag", lambda z: parts.imag(z) if is_complex(z) else zeros(z.type), "The imaginary part.")
conjugate = conj = unary("conjugate", parts.conjugate, "The complex conjugate.")


@on_elements
def fmax(x1: Any, x2: Any) -> Array:
    """The larger, and NaN only if both are."""
    return Array(extreme(_ignoring_nan(arithmetic.maximum), "min", x1, x2))


@on_elements
def fmin(x1: Any, x2: Any) -> Array:
    """The smaller, and NaN only if both are."""
    return Array(extreme(_ignoring_nan(arithmetic.minimum), "max", x1, x2))


@on_elements
def divmod(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    """`(x1 // x2, x1 % x2)`"""
    return floor_divide(x1, x2), remainder(x1, x2)


def _whole_power(x: Value, y: Value) -> Value:
    if y.type.kind == "i":
        message = "cannot raise an integer to the negative power {}; convert it to a float first"
        check(y < 0, convert(y, dtypes.INT64), ValueError, message)
    return strong(division.whole_power(x, y))


@on_elements
def power(x1: Any, x2: Any, /) -> Array:
    """`x1 ** x2`. A constant integer exponent is applied by repeated squaring."""
    if type(x2) is int and not is_oversized(x2):
        return Array(arithmetic.integer_pow(numeric(*promoted(x1)), x2))
    (base,), (exponent,) = promoted(x1), promoted(x2)
    if exponent.type.kind in "iu":
        if type(exponent) is Literal:
            return Array(arithmetic.integer_pow(numeric(base), int(exponent.data)))
        if dtypes.is_inexact(base.dtype):
            return lax.pow(x1, x2)
    x, y = promoted(x1, x2)
    if not dtypes.is_inexact(x.dtype):
        return Array(without_wrapping(on_numbers(_whole_power), x1, x2))
    if type(y) is Literal and y.data.item() in _EXACT_POWERS:
        result = arithmetic.integer_pow(x, int(y.data.item().real))
        return Array(convert(result, x.dtype, x.type.weak and y.type.weak))
    return Array(transcendental.power(x, y))


pow = power


@on_elements
def clip(arr: Any, /, min: Any = None, max: Any = None) -> Array:
    """`minimum(maximum(arr, min), max)`, without a bound that is None. On a bound, the slope is 1/2."""
    x = Array(as_value(arr))
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def _unless_whole(operation: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: operation(x) if dtypes.is_inexact(x.dtype) else x


def _trunc(x: Value) -> Value:
    return select(x < 0, arithmetic.ceil(x), arithmetic.floor(x))


def _rint(x: Value) -> Value:
    if not dtypes.is_inexact(x.dtype):
        return convert(x, dtypes.default("f"))
    return parts.by_parts(arithmetic.round_to_even, x)


floor = unary("floor", _unless_whole(arithmetic.floor), "Round toward minus infinity.")
ceil = unary("ceil", _unless_whole(arithmetic.ceil), "Round toward infinity.")
trunc = unary("trunc", _unless_whole(_trunc), "Round toward zero.")
rint = unary("rint", _rint, "Round to the nearest integer, ties to even, as a float.")


@on_elements
def round(a: Any, decimals: int = 0, out: None = None) -> Array:
    """Round to so many decimal places, ties to even."""
    refuse("round", out=out)
    x, places = as_value(a), operator.index(decimals)
    if not dtypes.is_inexact(x.dtype):
        if places < 0:
            raise NotImplementedError(f"round takes no negative decimals for {x.type}; convert it to a float")
        return Array(x)

    def rounded(part: Value) -> Value:
        unit = convert(as_value(float(f"1e{math.fabs(places):.0f}")), part.dtype, weak=True)
        if places < 0:
            whole = arithmetic.round_to_even(part / unit)
            return select(arithmetic.is_finite(part), select(eq(whole, 0), whole, whole * unit), part)
        # A number that overflows when scaled has no digits in that place.
        return select(arithmetic.is_finite(part * unit), arithmetic.round_to_even(part * unit) / unit, part)

    if not places:
        return Array(parts.by_parts(arithmetic.round_to_even, x))
    return Array(parts.by_parts(in_precision(dtypes.FLOAT32, rounded), strong(x)))


around = round


@on_elements
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    """Replace NaN and the infinities, by default with zero and the largest finite numbers."""

    def replaced(part: Value) -> Value:
        largest, result = float(dtypes.float_limits(part.dtype).max), part
        for found, given, default in (
            (ne(part, part), nan, 0.0),
            (eq(part, math.inf), posinf, largest),
            (eq(part, -math.inf), neginf, -largest),
        ):
            result = select(found, asarray(default if given is None else given, part.dtype)._value, result)
        return result

    return Array(parts.by_parts(_unless_whole(replaced), as_value(x)))
