"""Distributions that are a formula of a few uniform numbers. They differentiate through that formula."""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad import lax
from polyad.api.custom_rules import custom_jvp
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_shape
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.primitives.arithmetic import minimum
from polyad.primitives.bits import fraction_bits, shift_right_logical, unsigned
from polyad.primitives.elementwise import convert
from polyad.primitives.randomness import UINT32, joined
from polyad.primitives.transcendental import log, log1p
from polyad.random.arguments import check_mode, dtype_of, parameters, rounded_once, shape_of
from polyad.random.keys import narrowed, split, stream
from polyad.scipy import special
from polyad.shapes.polynomial import Shape


def fraction(words: Value, dtype: DType) -> Value:
    """A multiple of the dtype's epsilon in [0, 1), from the leading bits of a number that is wide enough."""
    count = fraction_bits(dtype)
    drawn = narrowed(words, unsigned(dtype))
    return convert(shift_right_logical(drawn, 8 * drawn.dtype.itemsize - count), dtype) * 2.0**-count


def open_fraction(words: Value, dtype: DType) -> Value:
    """Half a step above `fraction`, so that it is neither 0 nor 1, and is symmetric about a half."""
    return fraction(words, dtype) + 2.0 ** -(fraction_bits(dtype) + 1)


def unit(key: Any, shape: Any, dtype: Any) -> Array:
    return Array(fraction(stream(key, as_shape(shape)), dtype_of(dtype)))


def _open_unit(key: Any, shape: Any, dtype: Any) -> Array:
    return Array(open_fraction(stream(key, as_shape(shape)), dtype_of(dtype)))


def fine_bits(key: Any, shape: Shape, dtype: DType) -> Value:
    """64 uniform bits. The first are those of `unit`, and the rest fill in its steps, which a rare event needs."""
    words = stream(key, shape)
    return words if dtype.itemsize == 8 else joined(convert(words, UINT32), narrowed(words, UINT32))


def fine_complement(bits: Value, dtype: DType) -> Value:
    """One less the bits as a fraction. It is neither 0 nor 1, and near 0 has steps of 2**-64."""
    return minimum((convert(~bits, dtype) + 0.5) * 2.0**-64, 1 - 2.0 ** -(fraction_bits(dtype) + 1))


def fine_gumbel(key: Any, shape: Shape, dtype: DType) -> Array:
    return Array(-log(-log1p(-fine_complement(fine_bits(key, shape, dtype), dtype))))


def _next_inside(bound: Array, dtype: DType, inwards: float) -> Array:
    """The nearest float of `dtype` that lies strictly to one side of a bound, which may be more precise."""
    exact = lax.stop_gradient(bound)
    near = pnp.astype(exact, dtype)
    is_inside = near > exact if inwards > 0 else near < exact
    return pnp.where(is_inside, near, lax.nextafter(near, inwards * math.inf))


@boundary
def uniform(key: Any, shape: Any = (), dtype: Any = None, minval: Any = 0.0, maxval: Any = 1.0) -> Array:
    """Uniform floats from `minval` up to `maxval`."""
    shape, dtype, (low, high) = parameters(shape, dtype, minval, maxval)
    samples = unit(key, shape, low.dtype) * (high - low) + low
    samples = pnp.where(samples < low, low, samples)
    if dtype == samples.dtype:
        return samples
    # What rounds to the excluded end moves a step back, and keeps its slope.
    rounded = pnp.astype(samples, dtype)
    return pnp.where((rounded >= high) & (low < high), lax.nextafter(rounded, -math.inf), rounded)


@rounded_once
def normal(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Standard normal floats. Complex ones have a mean squared magnitude of 1."""
    dtype = dtype_of(dtype, "fc")
    if dtype.kind == "c":
        real, imaginary = (normal(part, shape, dtypes.real_part(dtype)) for part in split(key))
        return lax.complex(real, imaginary) / math.sqrt(2)
    above_minus_one = 2.0 ** -(fraction_bits(dtype) + 1) - 1
    return math.sqrt(2) * lax.erf_inv(2 * unit(key, shape, dtype) + above_minus_one)


def _hazard(x: Array) -> Array:
    """The normal density over the probability beyond x, far out, by Laplace's continued fraction."""
    result = x
    for n in range(5, 0, -1):
        result = x + n / result
    return result


def _in_tail(u: Array, start: Array, width: Array) -> Array:
    """The u-quantile of a normal interval whose probability underflows, by Newton's method on its logarithm."""

    def decay(step: Array) -> Array:
        return step * (start + step / 2) + pnp.log(_hazard(start + step) / _hazard(start))

    wanted = -pnp.log1p(u * pnp.expm1(-decay(pnp.minimum(width, 10))))
    step = wanted / _hazard(start)
    for _ in range(3):
        step -= (decay(step) - wanted) / _hazard(start + step)
    return start + step


@boundary
def truncated_normal(key: Any, lower: Any, upper: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Standard normal floats, given that they lie strictly between two bounds. An empty interval gives NaN."""
    shape, dtype, (low, high) = parameters(shape, dtype, lower, upper)
    u = _open_unit(key, shape, low.dtype)
    # Probabilities near 1 have lost their digits, so each sample is placed from its nearer end of the line.
    below, above = ((1 - u) * special.ndtr(sign * low) + u * special.ndtr(sign * high) for sign in (1, -1))
    central = pnp.where(below < above, special.ndtri(below), -special.ndtri(above))
    distance = pnp.maximum(low, -high)
    far = _in_tail(pnp.where(low > 0, u, 1 - u), distance, high - low)
    # Probabilities underflow from about 11 deviations out in float32, and 35 in float64.
    is_far = distance > math.sqrt(-1.8 * math.log(pnp.finfo(low.dtype).tiny / pnp.finfo(low.dtype).eps))
    samples = pnp.where(is_far, pnp.where(low > 0, far, -far), central).astype(dtype)
    first, last = _next_inside(low, dtype, 1), _next_inside(high, dtype, -1)
    return pnp.where(low < high, pnp.clip(samples, first, last), math.nan)


@rounded_once
def lognormal(key: Any, sigma: Any = 1.0, shape: Any = None, dtype: Any = None) -> Array:
    """`exp(sigma * z)`, where z is standard normal."""
    shape, dtype, (sigma,) = parameters(shape, dtype, sigma)
    return pnp.exp(sigma * normal(key, shape, dtype))


@rounded_once
def exponential(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats with the density `exp(-x)` on x >= 0."""
    return -pnp.log1p(-unit(key, shape, dtype))


@rounded_once
def gumbel(key: Any, shape: Any = (), dtype: Any = None, mode: str | None = None) -> Array:
    """Standard Gumbel floats. With `mode="high"`, the upper tail reaches 45, where in float32 it ends at 17."""
    check_mode(mode)
    if mode == "high":
        return fine_gumbel(key, as_shape(shape), dtype_of(dtype))
    return -pnp.log(-pnp.log(_open_unit(key, shape, dtype)))


@rounded_once
def cauchy(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Standard Cauchy floats."""
    return pnp.tan(math.pi * (_open_unit(key, shape, dtype) - 0.5))


@rounded_once
def laplace(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats with the density `exp(-abs(x)) / 2`."""
    u = 2 * _open_unit(key, shape, dtype) - 1
    return pnp.sign(u) * pnp.log1p(-abs(u))


@rounded_once
def logistic(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats whose distribution function is the sigmoid."""
    return special.logit(_open_unit(key, shape, dtype))


@rounded_once
def pareto(key: Any, b: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Floats with the density `b / x**(b + 1)` on x >= 1."""
    shape, dtype, (b,) = parameters(shape, dtype, b)
    return pnp.exp(exponential(key, shape, dtype) / b)


@rounded_once
def rayleigh(key: Any, scale: Any, shape: Any = None, dtype: Any = None) -> Array:
    """The lengths of normal vectors in two dimensions, with the standard deviation `scale` in each."""
    shape, dtype, (deviation,) = parameters(shape, dtype, scale)
    return deviation * pnp.sqrt(-2 * pnp.log(_open_unit(key, shape, dtype)))


@rounded_once
def weibull_min(key: Any, scale: Any, concentration: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats with the survival function `exp(-(x / scale)**concentration)`."""
    shape, dtype, (width, power) = parameters(shape, dtype, scale, concentration)
    return width * exponential(key, shape, dtype) ** (1 / power)


@rounded_once
def maxwell(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """The lengths of standard normal vectors in three dimensions."""
    return pnp.sqrt(pnp.sum(normal(key, (*as_shape(shape), 3), dtype_of(dtype)) ** 2, -1))


@rounded_once
def double_sided_maxwell(key: Any, loc: Any, scale: Any, shape: Any = (), dtype: Any = None) -> Array:
    """`loc` plus or minus `scale` times a `maxwell` sample. `shape` goes before the shape of the parameters."""
    own, dtype, (centre, width) = parameters(None, dtype, loc, scale)
    shape, (for_length, for_sign) = shape_of(shape) + own, split(key)
    length = width * maxwell(for_length, shape, dtype)
    return centre + pnp.where(unit(for_sign, shape, dtype) < 0.5, length, -length)


@rounded_once
def triangular(key: Any, left: Any, mode: Any, right: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Floats whose density rises in a line from `left` to `mode`, and falls in a line to `right`."""
    shape, dtype, (left, mode, right) = parameters(shape, dtype, left, mode, right)
    u, width = unit(key, shape, dtype), right - left
    rising, falling = left + pnp.sqrt(u * width * (mode - left)), right - pnp.sqrt((1 - u) * width * (right - mode))
    return pnp.where((left <= mode) & (mode <= right), pnp.where(u * width < mode - left, rising, falling), math.nan)


@custom_jvp
def _wald(mean: Array, z: Array, u: Array) -> Array:
    half = mean * z**2 / 2
    ratio = 1 + half + pnp.sqrt(half) * pnp.sqrt(half + 2)  # The roots are the mean times and over this.
    return pnp.where(mean > 0, mean * pnp.where(u * (1 + ratio) <= ratio, 1 / ratio, ratio), math.nan)


def _wald_slope(tangent: Array, x: Array, mean: Array, *_: Array) -> Array:
    """With the quantile held fixed. The formula's own slope would leave out the choice between its roots."""
    ratio = x / mean
    return tangent * (ratio**2 * pnp.sqrt(2 * math.pi / x) * special.erfcx((ratio + 1) / pnp.sqrt(2 * x)))


_wald.defjvps(_wald_slope, None, None)


@rounded_once
def wald(key: Any, mean: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Inverse Gaussian floats with this mean and a shape parameter of 1."""
    shape, dtype, (mean,) = parameters(shape, dtype, mean)
    for_roots, for_choice = split(key)
    samples: Array = _wald(mean, normal(for_roots, shape, dtype), unit(for_choice, shape, dtype))
    return samples
