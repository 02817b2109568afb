"""Distributions that are a formula of a few uniform numbers. They differentiate through that formula."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad import lax
from polyad.api.custom_rules import custom_jvp
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_shape
from polyad.core.values import Value
from polyad.numpy import special
from polyad.primitives.bits import fraction_bits, shift_right_logical, unsigned
from polyad.primitives.elementwise import convert
from polyad.random.arguments import dtype_of, is_high, parameters, shape_of
from polyad.random.keys import narrowed, split, stream
from polyad.tensor.expressions import DType


def fraction(words: Value, dtype: DType) -> Value:
    """A multiple of the dtype's epsilon in [0, 1), from the leading bits of a number that is wide enough."""
    count = fraction_bits(dtype)
    drawn = narrowed(words, unsigned(dtype) if count >= 8 else np.dtype(np.uint8))
    return convert(shift_right_logical(drawn, 8 * drawn.dtype.itemsize - count), dtype) * 2.0**-count


def open_fraction(words: Value, dtype: DType) -> Value:
    """Half a step above `fraction`, so that it is neither 0 nor 1, and is symmetric about a half."""
    return fraction(words, dtype) + 2.0 ** -(fraction_bits(dtype) + 1)


def unit(key: Any, shape: Any, dtype: Any) -> Array:
    return Array(fraction(stream(key, as_shape(shape)), dtype_of(dtype)))


def _open_unit(key: Any, shape: Any, dtype: Any) -> Array:
    return Array(open_fraction(stream(key, as_shape(shape)), dtype_of(dtype)))


def fine_unit(key: Any, shape: Any, dtype: Any) -> Array:
    """A second draw fills in between the steps of the first, which matters near 0."""
    coarse, fine = split(key)
    return unit(coarse, shape, dtype) + _open_unit(fine, shape, dtype) * 2.0 ** -fraction_bits(dtype_of(dtype))


def uniform(key: Any, shape: Any = (), dtype: Any = None, minval: Any = 0.0, maxval: Any = 1.0) -> Array:
    """Uniform floats from `minval` up to `maxval`."""
    shape, dtype, (low, high) = parameters(shape, dtype, minval, maxval)
    samples = unit(key, shape, dtype) * (high - low) + low
    return pnp.where(samples < low, low, samples)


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


def truncated_normal(key: Any, lower: Any, upper: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Standard normal floats, given that they lie strictly between two bounds. An empty interval gives NaN."""
    shape, dtype, bounds = parameters(shape, dtype, lower, upper)
    low, high = (x.astype(pnp.promote_types(dtype, pnp.float32)) for x in bounds)
    u = _open_unit(key, shape, low.dtype)
    # Probabilities near 1 have lost their digits, so each sample is placed from its nearer end of the line.
    below, above = ((1 - u) * special.ndtr(sign * low) + u * special.ndtr(sign * high) for sign in (1, -1))
    central = pnp.where(below < above, special.ndtri(below), -special.ndtri(above))
    distance = pnp.maximum(low, -high)
    far = _in_tail(pnp.where(low > 0, u, 1 - u), distance, high - low)
    # Probabilities underflow from about 11 deviations out in float32, and 35 in float64.
    is_far = distance > math.sqrt(-1.8 * math.log(pnp.finfo(low.dtype).tiny / pnp.finfo(low.dtype).eps))
    samples = pnp.where(is_far, pnp.where(low > 0, far, -far), central).astype(dtype)
    first, last = (lax.nextafter(*map(lax.stop_gradient, pair)) for pair in (bounds, bounds[::-1]))
    return pnp.where(low < high, pnp.clip(samples, first, last), math.nan)


def lognormal(key: Any, sigma: Any = 1.0, shape: Any = None, dtype: Any = None) -> Array:
    """`exp(sigma * z)`, where z is standard normal."""
    shape, dtype, (sigma,) = parameters(shape, dtype, sigma)
    return pnp.exp(sigma * normal(key, shape, dtype))


def exponential(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats with the density `exp(-x)` on x >= 0."""
    return -pnp.log1p(-unit(key, shape, dtype))


def gumbel(key: Any, shape: Any = (), dtype: Any = None, mode: str | None = None) -> Array:
    """Standard Gumbel floats. With `mode="high"`, a second draw makes the upper tail twice as long."""
    if is_high(mode):
        below_one = 1 - 2.0 ** -(fraction_bits(dtype_of(dtype)) + 1)
        return -pnp.log(-pnp.log1p(-pnp.minimum(fine_unit(key, shape, dtype), below_one)))
    return -pnp.log(-pnp.log(_open_unit(key, shape, dtype)))


def cauchy(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Standard Cauchy floats."""
    return pnp.tan(math.pi * (_open_unit(key, shape, dtype) - 0.5))


def laplace(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats with the density `exp(-abs(x)) / 2`."""
    u = 2 * _open_unit(key, shape, dtype) - 1
    return pnp.sign(u) * pnp.log1p(-abs(u))


def logistic(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats whose distribution function is the sigmoid."""
    return special.logit(_open_unit(key, shape, dtype))


def pareto(key: Any, b: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Floats with the density `b / x**(b + 1)` on x >= 1."""
    shape, dtype, (b,) = parameters(shape, dtype, b)
    return pnp.exp(exponential(key, shape, dtype) / b)


def rayleigh(key: Any, scale: Any, shape: Any = None, dtype: Any = None) -> Array:
    """The lengths of normal vectors in two dimensions, with the standard deviation `scale` in each."""
    shape, dtype, (deviation,) = parameters(shape, dtype, scale)
    return deviation * pnp.sqrt(-2 * pnp.log(_open_unit(key, shape, dtype)))


def weibull_min(key: Any, scale: Any, concentration: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats with the survival function `exp(-(x / scale)**concentration)`."""
    shape, dtype, (width, power) = parameters(shape, dtype, scale, concentration)
    return width * exponential(key, shape, dtype) ** (1 / power)


def maxwell(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """The lengths of standard normal vectors in three dimensions."""
    return pnp.sqrt(pnp.sum(normal(key, (*as_shape(shape), 3), dtype_of(dtype)) ** 2, -1))


def double_sided_maxwell(key: Any, loc: Any, scale: Any, shape: Any = (), dtype: Any = None) -> Array:
    """`loc` plus or minus `scale` times a `maxwell` sample. `shape` goes before the shape of the parameters."""
    own, dtype, (centre, width) = parameters(None, dtype, loc, scale)
    shape, (for_length, for_sign) = shape_of(shape) + own, split(key)
    length = width * maxwell(for_length, shape, dtype)
    return centre + pnp.where(unit(for_sign, shape, dtype) < 0.5, length, -length)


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


def wald(key: Any, mean: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Inverse Gaussian floats with this mean and a shape parameter of 1."""
    shape, dtype, (mean,) = parameters(shape, dtype, mean)
    for_roots, for_choice = split(key)
    samples: Array = _wald(mean, normal(for_roots, shape, dtype), unit(for_choice, shape, dtype))
    return samples
