"""Exponentials, logarithms and trigonometry. Each rule keeps its relative accuracy in the tails.

Where the derivative of a slope's formula would cancel or overflow, the slope is a function of its own, with a
rule of its own. On a branch cut, a slope belongs to the side that the operand's signed zero picks.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from polyad.core.primitive import Dual
from polyad.core.values import Literal, NDArray, Value
from polyad.primitives.arithmetic import absolute, is_finite, maximum, sqrt
from polyad.primitives.complex import complex_, complex_abs, components, imag, real
from polyad.primitives.elementwise import INEXACT, Scalar, by_constant, convert, eq, ne, scalar, select, with_factor
from polyad.primitives.formulas import composite, extended, is_complex, number
from polyad.primitives.vanishing import times_or_zero


def _times_i(z: Value) -> Value:
    return complex_(-imag(z), real(z))


def _plus(x: Value, offset: float) -> Value:
    """Adding a complex constant would turn an imaginary part of -0.0 into 0.0, across the cut."""
    return complex_(real(x) + offset, imag(x)) if is_complex(x) else x + offset


# Exponentials and logarithms.


def _numpy_logistic(x: NDArray) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, x.dtype.type(1)) / (1 + small)


def _numpy_logistic_slope(x: NDArray) -> Any:
    small = np.exp(-np.abs(x))
    return small / np.square(1 + small)


def _complex_logistic(z: Value) -> Value:
    small = exp(select(real(z) < 0, z, -z))
    return select(real(z) < 0, small, 1) / (1 + small)


def _complex_expm1(z: Value) -> Value:
    """exp(x) cos(y) - 1, without the cancellation. At an infinite x, an angle that is not finite is left out."""
    x, y = real(z), imag(z)
    angle = select(is_finite(y) | is_finite(x), y, 0)
    half, across = sin(angle / 2), select(eq(y, 0), y, exp(x) * sin(select(x < 0, angle, y)))
    return complex_(expm1(x) * cos(angle) - 2 * half * half, across)


def _numpy_log1p(x: NDArray) -> Any:
    """NumPy's complex log1p forms 1 + z, and so loses a small real part."""
    result = np.log1p(x)
    if x.dtype.kind == "c":
        a, b = x.real, x.imag
        result = np.array(result)
        np.copyto(result.real, np.log1p(a * (2 + a) + b * b) / 2, where=np.abs(x) < 0.5)
    return result


exp = scalar("exp", INEXACT, np.exp, lambda t, r, x: t * r)
expm1: Scalar = extended("expm1", INEXACT, np.expm1, _complex_expm1, lambda t, r, x: t * exp(x))
exp2 = composite("exp2", INEXACT, lambda x: power(2, x), lambda t, r, x: t * (math.log(2) * r))
log = scalar("log", INEXACT, np.log, lambda t, r, x: t / x)
log1p = scalar("log1p", INEXACT, _numpy_log1p, lambda t, r, x: t / (1 + x))
logistic = extended("logistic", INEXACT, _numpy_logistic, _complex_logistic, lambda t, r, x: t * _logistic_slope(x))
_logistic_slope: Scalar = extended(
    "logistic_slope",
    INEXACT,
    _numpy_logistic_slope,
    lambda z: 0.25 * _sech_squared(0.5 * z),
    lambda t, s, x: t * (-s * tanh(0.5 * x)),
)


# Powers. The helpers take `r = x**y` only to save work, so nothing is differentiated through it.


def _numpy_pow_less_one(x: NDArray, y: NDArray, r: NDArray) -> Any:
    usable = np.isfinite(r) & (np.abs(r) >= np.finfo(r.dtype).tiny) & (x != 0)
    return r / x if usable.all() else np.where(usable, r / x, np.power(x, y - 1))


def _either(y: Value, power: Value) -> Value:
    """The product of an exponent and a power, which outweighs even an infinite one."""
    return select(eq(y, 0), times_or_zero(y, power), times_or_zero(power, y))


def _unless_overflowed(usual: Value, x: Value, factor: Value, above: Value) -> Value:
    """`usual` is `factor * above / x`. Where its power of x overflows, a small factor must come first."""
    if is_complex(x):
        return usual
    return select(is_finite(usual) | eq(x, 0) | ~is_finite(above), usual, factor * above / x)


def _twice_in_base(tangent: Value, slope: Value, x: Value, y: Value, r: Value) -> Value:
    usual = _either(y, slope_in_base(x, y - 1, pow_less_one(x, y, r)))
    return tangent * _unless_overflowed(usual, x, y - 1, slope)


def _in_base_and_exponent(tangent: Value, _: Value, x: Value, y: Value, r: Value) -> Value:
    return tangent * times_or_zero(pow_less_one(x, y, r), times_or_zero(y, log(x)) + 1)


def _power_terms(r: Value, base: Dual, exponent: Dual) -> Iterator[Value]:
    """A constant exponent of 0 leaves nothing to vary, nor does a constant base of 0 or 1."""
    x, y = base.primal, exponent.primal
    if base.tangent is not None:
        yield with_factor(base.tangent, exponent, slope_in_base(x, y, r))
    if exponent.tangent is None:
        return
    slope = _pow_times_log(x, y, r)
    if base.tangent is not None:  # Where both move, the jump at 0**0 has no finite side: think of x**x.
        yield exponent.tangent * (slope + select(eq(x, 0) & eq(y, 0), number(-math.inf, x), 0))
    elif type(x) is Literal and x.data.item() not in (0, 1):
        yield exponent.tangent * slope
    else:
        yield by_constant(exponent.tangent, slope, (ne(x, 0) & ne(x, 1)) | ne(slope, 0))


power: Scalar = scalar("pow", INEXACT, np.power, terms=_power_terms)
# x**(y - 1). It is r/x wherever that is sound, which is quicker and does not round y - 1.
pow_less_one: Scalar = extended(
    "pow_less_one",
    INEXACT,
    _numpy_pow_less_one,
    lambda x, y, r: power(x, y - 1),
    lambda t, s, x, y, r: t * slope_in_base(x, y - 1, s),
    lambda t, s, x, y, r: t * _pow_times_log(x, y - 1, s),
)
# y * x**(y - 1)
slope_in_base: Scalar = composite(
    "pow_slope",
    INEXACT,
    lambda x, y, r: _unless_overflowed(_either(y, pow_less_one(x, y, r)), x, y, r),
    _twice_in_base,
    _in_base_and_exponent,
)
# 0**y jumps at y = 0. The slope there is that of the side on which it is finite.
_pow_times_log: Scalar = composite(
    "pow_times_log",
    INEXACT,
    lambda x, y, r: select(eq(x, 0) & eq(y, 0), 0, times_or_zero(r, log(x))),
    _in_base_and_exponent,
    lambda t, s, x, y, r: t * times_or_zero(s, log(x)),
)


# Circular and hyperbolic functions.


def _complex_sech_squared(z: Value) -> Value:
    inverse = select(eq(complex_abs(cosh(z)), math.inf), 0, 1 / cosh(z))
    return inverse * inverse


def _tan_slope(x: Value, r: Value) -> Value:
    """Far from the real axis, tan is close to i and 1 + r*r cancels."""
    return _sech_squared(_times_i(x)) if is_complex(x) else 1 + r * r


sin = scalar("sin", INEXACT, np.sin, lambda t, r, x: t * cos(x))
cos: Scalar = scalar("cos", INEXACT, np.cos, lambda t, r, x: t * -sin(x))
tan = scalar("tan", INEXACT, np.tan, lambda t, r, x: t * _tan_slope(x, r))
sinh = scalar("sinh", INEXACT, np.sinh, lambda t, r, x: t * cosh(x))
cosh: Scalar = scalar("cosh", INEXACT, np.cosh, lambda t, r, x: t * sinh(x))
tanh: Scalar = scalar("tanh", INEXACT, np.tanh, lambda t, r, x: t * _sech_squared(x))
# As 1 - tanh(x)**2 this would cancel to zero beyond 19.
_sech_squared: Scalar = extended(
    "sech_squared",
    INEXACT,
    lambda x: np.square(1 / np.cosh(x)),
    _complex_sech_squared,
    lambda t, s, x: t * (-2 * s * tanh(x)),
)


# Their inverses.


def _asin_slope_formula(x: Value) -> Value:
    if is_complex(x):
        return 1 / (sqrt(_plus(-x, 1)) * sqrt(_plus(x, 1)))
    return 1 / sqrt((1 - x) * (1 + x))


def _asinh_slope_formula(x: Value) -> Value:
    if is_complex(x):
        return _asin_slope_formula(_times_i(x))
    return 1 / select(is_finite(x * x), sqrt(1 + x * x), absolute(x))


def _atanh_slope_formula(x: Value) -> Value:
    return 1 / (1 - x) / (1 + x) if is_complex(x) else 1 / ((1 - x) * (1 + x))


def _atan_slope_formula(x: Value) -> Value:
    if is_complex(x):
        return _atanh_slope_formula(_times_i(x))
    unit = select(absolute(x) > 2.0**60, number(2.0**-60, x), 1)  # x*x overflows before the slope is zero.
    return unit * unit / (unit * unit + (x * unit) * (x * unit))


# Each slope s has the derivative ±x s**3 or ±2 x s**2. The factor x comes first, lest the power underflow.
_asin_slope = composite("asin_slope", INEXACT, _asin_slope_formula, lambda t, s, x: t * (times_or_zero(s, x) * s * s))
_asinh_slope = composite(
    "asinh_slope", INEXACT, _asinh_slope_formula, lambda t, s, x: t * (-times_or_zero(s, x) * s * s)
)
_acosh_slope = composite(
    "acosh_slope",
    INEXACT,
    lambda x: 1 / (sqrt(_plus(x, -1)) * sqrt(_plus(x, 1))),
    lambda t, s, x: t * (-times_or_zero(s, x) * s * s),
)
_atan_slope = composite("atan_slope", INEXACT, _atan_slope_formula, lambda t, s, x: t * (-2 * times_or_zero(s, x) * s))
_atanh_slope = composite(
    "atanh_slope", INEXACT, _atanh_slope_formula, lambda t, s, x: t * (2 * times_or_zero(s, x) * s)
)

asin = scalar("asin", INEXACT, np.arcsin, lambda t, r, x: t * _asin_slope(x))
acos = scalar("acos", INEXACT, np.arccos, lambda t, r, x: t * -_asin_slope(x))
atan = scalar("atan", INEXACT, np.arctan, lambda t, r, x: t * _atan_slope(x))
asinh = scalar("asinh", INEXACT, np.arcsinh, lambda t, r, x: t * _asinh_slope(x))
acosh = scalar("acosh", INEXACT, np.arccosh, lambda t, r, x: t * _acosh_slope(x))
atanh = scalar("atanh", INEXACT, np.arctanh, lambda t, r, x: t * _atanh_slope(x))


def _balance(*operands: Value) -> Value:
    """A power of two that brings the largest operand to where its square is a normal number."""
    parts = [part for x in operands for part in components(x)]
    largest, limit = functools.reduce(maximum, map(absolute, parts)), np.finfo(parts[0].dtype).maxexp
    safe, step = 2.0 ** (limit // 2 - 4), 2.0 ** (limit * 11 // 16)
    factor = select(largest > safe, 1 / step, select(largest < 1 / safe, step, number(1, largest)))
    return convert(factor, operands[0].dtype)


def _sum_of_squares(x: Value, y: Value) -> Value:
    return (x + _times_i(y)) * (x - _times_i(y)) if is_complex(x) else x * x + y * y


def _over_squares_formula(x: Value, y: Value) -> Value:
    factor = _balance(x, y)
    squares = _sum_of_squares(x * factor, y * factor)
    return select(eq(x, 0) | eq(squares, math.inf), 0, x * factor / squares) * factor


def _away_from_origin(factor: float, x: Value, y: Value) -> Value:
    """The slope of 0 there is a convention, and has no derivative of its own."""
    return select(eq(x, 0) & eq(y, 0), math.nan, number(factor, x))


def _over_squares_in_x(tangent: Value, _: Value, x: Value, y: Value) -> Value:
    """(y*y - x*x) / (x*x + y*y)**2. Turning the axes by 45 degrees makes it a product, which cannot cancel."""
    return tangent * (_away_from_origin(4, x, y) * _over_squares(y - x, y + x) * _over_squares(y + x, y - x))


def _complex_atan2(y: Value, x: Value) -> Value:
    """The logarithm of a number near 1 would lose the digits of a small angle."""
    factor = _balance(x, y)
    x, y = x * factor, y * factor
    angle = -_times_i(log((x + _times_i(y)) / sqrt(_sum_of_squares(x, y))))
    return select(complex_abs(angle) < 0.5, atan(y / x), angle)


# x / (x*x + y*y)
_over_squares: Scalar = composite(
    "over_squares",
    INEXACT,
    _over_squares_formula,
    _over_squares_in_x,
    lambda t, s, x, y: t * (_away_from_origin(-2, x, y) * s * _over_squares(y, x)),
)


def _atan2_terms(_: Value, y: Dual, x: Dual) -> Iterator[Value]:
    if y.tangent is not None:
        yield with_factor(y.tangent, x, _over_squares(x.primal, y.primal))
    if x.tangent is not None:
        yield with_factor(x.tangent, y, -_over_squares(y.primal, x.primal))


atan2 = extended("atan2", INEXACT, np.arctan2, _complex_atan2, terms=_atan2_terms)
