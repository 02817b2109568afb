"""Spherical harmonics, by the recurrences of the normalised Legendre functions.

The degree rises from 0 with the order in step until that is reached, and then alone. Each step multiplies by a sine
or a cosine, so derivatives are finite at the poles.
"""

from __future__ import annotations

import math
from typing import Any

from polyad.api.jit import jit
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.lax.over_rows import on_elements
from polyad.numpy import reductions
from polyad.numpy.arguments import refuse
from polyad.primitives.arithmetic import absolute, floor, maximum, sqrt
from polyad.primitives.complex import complex_
from polyad.primitives.elementwise import convert, select
from polyad.primitives.special import undefined_unless
from polyad.primitives.support import broadcast_shapes
from polyad.primitives.transcendental import cos, log, sin
from polyad.primitives.views import full
from polyad.scipy.special.flow import repeat
from polyad.scipy.special.operands import reals

# The recurrence starts this high, since a power of the sine that would underflow can grow back to matter.
_HEADROOM = 2.0**500
# Up to this degree, what underflows even so stays below 1e-100.
_SAFE_DEGREE = 2000
# Pi in float32 is a little too large, but still a pole that is reached from inside.
_PAST_POLE = -1e-7


def _legendre(n: Value, m: Value, theta: Value, highest: Value) -> Value:
    """For m >= 0."""
    cosine, sine = cos(theta), select(sin(theta) < _PAST_POLE, -sin(theta), sin(theta))

    def step(state: tuple[Value, Value, Value]) -> tuple[Value, Value, Value]:
        k, below, here = state
        span = maximum(k * k - m * m, 1)
        back = sqrt(maximum((k - 1) * (k - 1) - m * m, 0) / absolute(4 * (k - 1) * (k - 1) - 1))
        alone = sqrt((4 * k * k - 1) / span) * (cosine * here - back * below)
        following = select(k <= m, -sqrt(1 + 0.5 / k) * sine * here, alone)
        return k + 1, here, select(k <= n, following, here)

    type = ArrayType(broadcast_shapes("sph_harm_y", n.shape, m.shape, theta.shape), theta.dtype)
    start = full(highest.type, 1), full(type, 0), full(type, _HEADROOM / math.sqrt(4 * math.pi))
    found = repeat(lambda state: state[0] <= highest, step, start)[2] / _HEADROOM
    is_lost = (n > _SAFE_DEGREE) & (m * log(absolute(sine)) < -math.log(_HEADROOM) - 680) & (m < 2 * n * absolute(sine))
    return select(m > n, 0, undefined_unless(~is_lost & (cosine <= 1), found))


@jit
def _harmonic(n: Array, m: Array, theta: Array, phi: Array) -> Array:
    highest = reductions.max(n, initial=0)
    degree, order, polar, azimuth, last = (convert(as_value(x), dtypes.FLOAT64) for x in (n, m, theta, phi, highest))
    size = _legendre(degree, absolute(order), polar, last)
    size = select((order < 0) & (floor(order / 2) < order / 2), -size, size)
    precision = dtypes.FLOAT64 if theta.dtype == dtypes.FLOAT64 else dtypes.FLOAT32
    return Array(complex_(*(convert(size * wave(order * azimuth), precision) for wave in (cos, sin))))


@on_elements
def sph_harm_y(n: Any, m: Any, theta: Any, phi: Any, diff_n: int | None = None, n_max: int | None = None) -> Array:
    """The spherical harmonic of degree n and order m, at the polar angle `theta` and the azimuth `phi`.

    All four broadcast, and it is zero where `abs(m) > n`. The degrees may be traced, so `n_max` is not needed or used.
    """
    refuse("sph_harm_y", diff_n=diff_n or None)
    degree, order = as_value(n), as_value(m)
    if degree.type.kind not in "iu" or order.type.kind not in "iu":
        raise TypeError(f"the degree and order of sph_harm_y are integers, but got {degree.type} and {order.type}")
    result: Array = _harmonic(*map(Array, (degree, order, *reals("sph_harm_y", theta, phi))))
    return result
