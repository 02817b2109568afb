"""The parts of floats, and the elementwise functions that are put together from others."""

from __future__ import annotations

import math
from typing import Any

from polyad import lax
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.custom.bessels import bessel_i0
from polyad.lax.over_rows import on_elements
from polyad.numpy.arguments import refuse
from polyad.numpy.creation import asarray, astype, common
from polyad.numpy.elementwise import nextafter, power, trunc
from polyad.numpy.logic import equal, isfinite, isinf, not_equal, signbit, where
from polyad.numpy.maths import exp2, log1p
from polyad.primitives.bits import signed
from polyad.primitives.formulas import in_precision
from polyad.primitives.support import check_kind


def _floats(function: str, *arrays: Any) -> list[Array]:
    found = common(*arrays, inexact=True)
    check_kind(function, found[0]._value.type, "f")
    return found


@on_elements
def ldexp(x1: Any, x2: Any, /) -> Array:
    """`x1 * 2**x2` for an integer `x2`, rounded once, even where the power alone would overflow."""
    (x,), exponent = _floats("ldexp", x1), asarray(x2)
    check_kind("the exponent of ldexp", exponent._value.type, "biu")
    limits = dtypes.float_limits(x.dtype)
    bias, steps = int(limits.maxexp) - 1, []
    left = astype(astype(exponent, float).clip(-4 * bias, 4 * bias), dtypes.INT32)
    for _ in range(3):  # Three normal powers of two span the whole range.
        steps.append(left.clip(1 - bias, bias))
        left -= steps[-1]
    for step in reversed(steps):  # With the largest step last, what rounds before it ends as zero anyway.
        x *= lax.bitcast_convert_type(astype(step + bias, signed(x.dtype)) << int(limits.nmant), x.dtype)
    return x


@on_elements
def frexp(x: Any, /) -> tuple[Array, Array]:
    """`m` and `k` with `x == m * 2**k` and `0.5 <= abs(m) < 1`. Zero, infinity and NaN have `k == 0`."""
    (x,) = _floats("frexp", x)
    limits, magnitude = dtypes.float_limits(x.dtype), abs(lax.stop_gradient(x))
    digits, subnormal = int(limits.nmant), magnitude < float(limits.tiny)
    bits = lax.bitcast_convert_type(where(subnormal, magnitude * 2.0**digits, magnitude), signed(x.dtype))
    exponent = astype(bits >> digits, dtypes.INT32) - (int(limits.maxexp) - 2) - where(subnormal, digits, 0)
    exponent = where(isfinite(x) & not_equal(x, 0), exponent, 0)
    return ldexp(x, -exponent), exponent


@on_elements
def modf(x: Any, /, out: None = None) -> tuple[Array, Array]:
    """The fractional and the whole part, both with the sign of `x`."""
    refuse("modf", out=out)
    (x,) = _floats("modf", x)
    finite = where(isinf(x), 0, x)
    return where(signbit(x), -(trunc(finite) - finite), finite - trunc(finite)), trunc(x)


@on_elements
def spacing(x: Any, /) -> Array:
    """The step from `x` to the next float away from zero."""
    x = lax.stop_gradient(*_floats("spacing", x))
    return asarray(nextafter(x, where(x < 0, -math.inf, math.inf)) - x)


@on_elements
def float_power(x: Any, y: Any, /) -> Array:
    """`x ** y`, with integers made floats first."""
    return power(*common(x, y, inexact=True))


def logaddexp2(x1: Any, x2: Any, /) -> Array:
    """log2(2**x1 + 2**x2), without overflow on the way."""
    x, y = _floats("logaddexp2", x1, x2)
    high, low = where(x > y, x, y), where(x > y, y, x)
    return astype(high + log1p(exp2(where(equal(x, y) & isinf(x), 0, low - high))) / math.log(2), x.dtype)


@on_elements
def i0(x: Any) -> Array:
    """The modified Bessel function of the first kind and of order 0."""
    return Array(in_precision(dtypes.FLOAT32, bessel_i0)(_floats("i0", x)[0]._value))
