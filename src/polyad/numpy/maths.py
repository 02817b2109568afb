"""Roots, exponentials, logarithms and trigonometry, element by element. Integers become floats first."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.lax.over_rows import on_elements
from polyad.numpy import promoting
from polyad.numpy.arguments import strong
from polyad.primitives import arithmetic, logarithms, transcendental
from polyad.primitives.complex import by_parts, complex_, complex_abs, imag, real
from polyad.primitives.elementwise import convert, select
from polyad.primitives.formulas import in_precision, is_complex, polynomial
from polyad.primitives.support import check_kind

# sin(t)/t as a polynomial in t*t. For abs(t) < 1, this leaves the first six derivatives exact to rounding.
_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(13)]

_unary = functools.partial(promoting.unary, inexact=True)
_binary = functools.partial(promoting.binary, inexact=True)


def _logarithm(of_reals: Callable[[Value], Value], base: int) -> Callable[[Value], Value]:
    def logarithm(x: Value) -> Value:
        if not is_complex(x):
            return strong(of_reals(x))
        return by_parts(lambda part: part / math.log(base), transcendental.log(x))

    return logarithm


def _hypot(x: Value, y: Value) -> Value:
    check_kind("hypot", x.type, "f")
    return strong(complex_abs(complex_(x, y)))


def _sinc(x: Value) -> Value:
    """The derivatives of the quotient cancel near zero, and not only at it."""
    t = math.pi * strong(x)
    near = arithmetic.magnitude(t) < 1
    small, large = select(near, t, 0), select(near, 1, t)
    return select(near, polynomial(small * small, _SINC_SERIES), transcendental.sin(large) / large)


sqrt = _unary("sqrt", arithmetic.sqrt, "The square root.")
cbrt = _unary("cbrt", arithmetic.cbrt, "The real cube root.")
hypot = _binary("hypot", in_precision(dtypes.FLOAT32, _hypot), "sqrt(x*x + y*y), without overflow on the way.")
exp = _unary("exp", transcendental.exp, "e to the power x.")
exp2 = _unary("exp2", transcendental.exp2, "2 to the power x.")
expm1 = _unary("expm1", transcendental.expm1, "exp(x) - 1, accurate near zero.")
log = _unary("log", transcendental.log, "The natural logarithm.")
log2 = _unary("log2", _logarithm(logarithms.log2, 2), "The logarithm to base 2.")
log10 = _unary("log10", _logarithm(logarithms.log10, 10), "The logarithm to base 10.")
log1p = _unary("log1p", transcendental.log1p, "log(1 + x), accurate near zero.")
logaddexp = _binary("logaddexp", logarithms.logaddexp, "log(exp(x) + exp(y)), without overflow on the way.")
sin = _unary("sin", transcendental.sin, "The sine.")
cos = _unary("cos", transcendental.cos, "The cosine.")
tan = _unary("tan", transcendental.tan, "The tangent.")
sinc = _unary("sinc", in_precision(dtypes.FLOAT32, _sinc), "sin(pi*x) / (pi*x), and 1 at zero.")
arcsin = asin = _unary("arcsin", transcendental.asin, "The inverse sine.")
arccos = acos = _unary("arccos", transcendental.acos, "The inverse cosine.")
arctan = atan = _unary("arctan", transcendental.atan, "The inverse tangent.")
arctan2 = atan2 = _binary("arctan2", transcendental.atan2, "The angle with tangent x / y, in their quadrant.")
sinh = _unary("sinh", transcendental.sinh, "The hyperbolic sine.")
cosh = _unary("cosh", transcendental.cosh, "The hyperbolic cosine.")
tanh = _unary("tanh", transcendental.tanh, "The hyperbolic tangent.")
arcsinh = asinh = _unary("arcsinh", transcendental.asinh, "The inverse hyperbolic sine.")
arccosh = acosh = _unary("arccosh", transcendental.acosh, "The inverse hyperbolic cosine.")
arctanh = atanh = _unary("arctanh", transcendental.atanh, "The inverse hyperbolic tangent.")
deg2rad = radians = _unary("deg2rad", lambda x: strong(x) * (math.pi / 180), "Degrees as radians.")
rad2deg = degrees = _unary("rad2deg", lambda x: strong(x) * (180 / math.pi), "Radians as degrees.")


@on_elements
def angle(z: Any, deg: bool = False) -> Array:
    """The angle of a complex number from the positive real axis, in radians unless `deg`."""
    value = as_value(z)
    value = convert(value, value.dtype if dtypes.is_inexact(value.dtype) else dtypes.default("f"))
    result = transcendental.atan2(*((imag(value), real(value)) if is_complex(value) else (0, value)))
    return Array(result * (180 / math.pi) if deg else result)
