"""The error function, in the complex plane too, and the normal distribution function."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.custom.piecewise import Piecewise
from polyad.lax.operands import promoted
from polyad.lax.over_rows import on_elements
from polyad.primitives import normal, special
from polyad.primitives.arithmetic import StopGradient, absolute, round_to_even
from polyad.primitives.complex import complex_, imag, real
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.formulas import number, polynomial
from polyad.primitives.incomplete import quadrature
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.transcendental import exp
from polyad.primitives.vanishing import times_or_zero
from polyad.primitives.views import reshape
from polyad.scipy.special.operands import apply, of_doubles, of_reals, pair_in_float64

_COMPLEX128 = np.dtype(np.complex128)
# The degree of Weideman's approximation that reaches float64's precision, and the width that suits it.
_DEGREE = 42
_WIDTH = math.sqrt(_DEGREE / math.sqrt(2))
# Beyond this, the Fresnel integrals are their limits, though their slopes go on turning.
_SETTLED = 1e100


@on_elements
def log_ndtr(x: Any, series_order: int = 3) -> Array:
    """The logarithm of `ndtr`. It has full precision in both tails, whatever `series_order` is."""
    return apply("log_ndtr", normal.log_ndtr, x)


@functools.cache
def _weideman() -> list[float]:
    """The Fourier coefficients of (L*L + t*t) exp(-t*t) in the angle at which t = L tan(angle / 2)."""
    angles = np.arange(1 - 2 * _DEGREE, 2 * _DEGREE) * (math.pi / (2 * _DEGREE))
    squares = (_WIDTH * np.tan(angles / 2)) ** 2
    with np.errstate(under="ignore"):
        samples = (_WIDTH**2 + squares) * np.exp(-squares)
        return [math.fsum(samples * np.cos(n * angles)) / (4 * _DEGREE) for n in range(1, _DEGREE + 1)]


def _above_axis(z: Value) -> Value:
    """w(z) in the upper half plane, by Weideman's polynomial on the disc that this plane maps to."""
    inverse = 1 / complex_(_WIDTH + imag(z), -real(z))
    result = inverse * (2 * inverse * polynomial(2 * _WIDTH * inverse - 1, _weideman()) + 1 / math.sqrt(math.pi))
    return select(eq(absolute(real(z)) + absolute(imag(z)), math.inf), 0, result)


def _faddeeva(z: Value) -> Value:
    below = imag(z) < 0
    w = _above_axis(select(below, -z, z))
    return select(below, 2 * exp(select(below, -z * z, 0)) - w, w)


@on_elements
def wofz(z: Any) -> Array:
    """Faddeeva's function, `exp(-z**2) * erfc(-1j * z)`. Its error is small beside its modulus, not each part."""
    (value,) = promoted(z, inexact=True)
    dtype, _ = dtypes.promote((value.dtype, False), (np.dtype(np.complex64), False))
    return Array(convert(_faddeeva(convert(value, _COMPLEX128)), dtype))


@Piecewise
def _dawson(x: Value) -> Value:
    series = x * polynomial(x * x, [(-2) ** k / math.prod(range(1, 2 * k + 2, 2)) for k in range(20)])
    return select(absolute(x) < 1, series, imag(_above_axis(convert(x, _COMPLEX128))) * (math.sqrt(math.pi) / 2))


@Piecewise
def _unsettled_slope(size: Value) -> Value:
    return select(size > _SETTLED, special.without_slope(size), 0)


def _fresnel(x: Value) -> tuple[Value, Value]:
    """The parts of C + i S. Whole turns are taken out of the phase before it is rounded."""
    size = absolute(x)
    phase = number(0.5j * math.pi, convert(x, _COMPLEX128))
    y, short = (convert(v, _COMPLEX128) for v in (size, select(size < 1, size, 0)))
    series = short * polynomial(phase * short * short, [1 / (math.factorial(k) * (2 * k + 1)) for k in range(22)])
    head = round_to_even(size * 2.0**8) * 2.0**-8
    square = head * head - 4 * round_to_even(head * head / 4) + (size - head) * (size + head)
    corner = number(0.5 + 0.5j, y)
    wave = exp(phase * convert(square, _COMPLEX128)) * _above_axis(math.sqrt(math.pi) * corner * y)
    wave = select(size > _SETTLED, convert(_unsettled_slope(size), _COMPLEX128), wave)
    result = select(size < 1, series, corner * (1 - wave))
    result = select(x < 0, -result, result)
    return imag(result), real(result)


@on_elements
def fresnel(x: Any) -> tuple[Array, Array]:
    """The integrals from 0 to a real x of `sin(pi * t**2 / 2)` and `cos(pi * t**2 / 2)`."""
    return pair_in_float64("fresnel", _fresnel, x)


def _narrow_owen(h: Value, a: Value) -> Value:
    """By quadrature, for a up to 1, as far as the integrand has not decayed."""
    nodes, weights = quadrature()
    limit = 9.5 / StopGradient()(h)
    h, reach = (reshape(v, (*v.shape, 1)) for v in (h, select(a > limit, limit, a)))
    stretch = 1 + (reach * nodes) * (reach * nodes)
    terms = reach * weights * exp(-0.5 * h * h * stretch) / stretch
    return reduce_sum(terms, [terms.ndim - 1]) / (2 * math.pi)


def _owen(h: Value, a: Value) -> Value:
    h, slope = absolute(h), absolute(a)
    wide, far = slope > 1, times_or_zero(h, slope)
    narrow = _narrow_owen(select(wide, far, h), select(wide, 1 / slope, slope))
    p, q = normal.ndtr(-h), normal.ndtr(-far)
    result = select(wide, (p + q) / 2 - p * q - narrow, narrow)
    return select(a < 0, -result, result)


def _owen_in_h(h: Value, a: Value) -> Value:
    return exp(-0.5 * h * h) * special.erf(times_or_zero(h, a) / normal.ROOT_TWO) / (-2 * normal.ROOT_TWO_PI)


def _owen_in_a(h: Value, a: Value) -> Value:
    return exp(-0.5 * times_or_zero(h * h, 1 + a * a)) / (2 * math.pi * (1 + a * a))


_owens_t = Piecewise(_owen, {0: _owen_in_h, 1: _owen_in_a})

erf = of_reals("erf(x)", special.erf, "The error function.")
erfc = of_reals("erfc(x)", special.erfc, "`1 - erf(x)`, accurate in the tail.")
erfcx = of_reals("erfcx(x)", normal.erfcx, "`exp(x**2) * erfc(x)`, which does not underflow.")
erfinv = of_reals("erfinv(x)", special.erf_inv, "The inverse of `erf`.")
erfcinv = of_doubles("erfcinv(y)", lambda p: (0 - normal.ndtri(p / 2)) / math.sqrt(2), "The inverse of `erfc`.")
ndtr = of_reals("ndtr(x)", normal.ndtr, "The distribution function of the standard normal distribution.")
ndtri = of_reals("ndtri(p)", normal.ndtri, "The inverse of `ndtr`.")
dawsn = of_doubles(
    "dawsn(x)", _dawson, "Dawson's integral: `exp(-x**2)` times the integral of `exp(t**2)` from 0 to x."
)
owens_t = of_doubles(
    "owens_t(h, a)", _owens_t, "The probability that X > h and 0 < Y < a X, for independent standard normal X and Y."
)
