"""Resampling, one axis after another. Pixel `i` covers the stretch from `i` to `i + 1`.

A new pixel is a weighted mean of the old ones near the point that it comes from. Where the sizes bound how many those
are, only they are read. Otherwise the weights are a full matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_shape, as_size, size_value
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.image.kernels import Kernel, ResizeMethod, kernel_of
from polyad.lax.operands import many_axes
from polyad.lax.slicing import take_axis
from polyad.numpy.arguments import dims, require_at_least
from polyad.numpy.creation import common
from polyad.primitives.division import floor_divide
from polyad.primitives.elementwise import convert
from polyad.shapes.atoms import floordiv, maximum
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape, estimate

# Weights that add up to less than this cannot be normalised, and give zero.
_NEGLIGIBLE = 1e-4


def _resample(x: Array, axis: int, size: Dim, width: Array, shift: Any, kernel: Kernel, taps: Dim | None) -> Array:
    """New pixels are `width` old ones wide and moved by `shift` of themselves. Each reads `taps` old ones, or all."""
    old = x.shape[axis]
    points = (pnp.arange(as_size(size), dtype=width.dtype)[:, None] + 0.5 - shift) * width - 0.5
    if taps is None:
        sources = pnp.arange(old)
    else:
        half = pnp.asarray(as_size(taps), width.dtype) / 2
        sources = pnp.astype(pnp.floor(pnp.clip(points, -half, old + half) - half), int) + 1 + pnp.arange(as_size(taps))
    if kernel.repeats_edges:
        weights = kernel.weight(pnp.clip(points, -kernel.radius, old - 1 + kernel.radius) - sources, width)
    else:
        inside = (points >= -0.5) & (points <= pnp.asarray(old, width.dtype) - 0.5) & (sources >= 0) & (sources < old)
        weights = pnp.where(inside, kernel.weight(points - sources, width), 0)
    total = pnp.sum(weights, 1, keepdims=True)
    weights = weights / pnp.where(abs(total) > _NEGLIGIBLE * pnp.minimum(abs(width), 1), total, pnp.inf)
    weights = pnp.astype(pnp.where(pnp.isnan(points), points, weights), pnp.finfo(x.dtype).dtype)
    if taps is None:
        return pnp.moveaxis(pnp.tensordot(weights, x, (1, axis)), 0, axis)
    spread = weights[(..., *[None] * (x.ndim - 1 - axis))]
    return pnp.sum(pnp.take(x, sources, axis, mode="clip") * spread, axis + 1)


def _nearest(x: Array, axis: int, size: Dim) -> Array:
    """The centres are found in 64-bit integers, so none is rounded into the next pixel."""
    centres = convert(as_value(pnp.arange(as_size(size))), dtypes.INT64) * 2 + 1
    sources = floor_divide(centres * size_value(dims(x)[axis]), size_value(maximum(2 * size, 1)))
    return Array(take_axis(as_value(x), sources, axis))


def _read(who: str, image: Any, shape: Any, method: str | ResizeMethod) -> tuple[Array, Shape, ResizeMethod]:
    x, sizes = pnp.asarray(image), as_shape(shape)
    if len(sizes) != x.ndim:
        raise ShapeError(f"{who}: the new shape {sizes} needs a size for each axis of the image, which is {dims(x)}")
    return x, sizes, method if isinstance(method, ResizeMethod) else ResizeMethod.from_string(method)


@boundary
def resize(
    image: Any, shape: Sequence[int], method: str | ResizeMethod, antialias: bool = True, precision: Any = None
) -> Array:
    """The image stretched to `shape`, which has a size for every axis, batch and channels included.

    `method` is "nearest", "linear", "cubic", "cubic-pytorch", "lanczos3", "lanczos5" or "area". All but the first
    give floats. With `antialias`, a kernel widens as the image shrinks. Precision is always full.
    """
    x, sizes, chosen = _read("resize", image, shape, method)
    if chosen is not ResizeMethod.NEAREST:
        (x,) = common(x, inexact=True)
    before = dims(x)
    changed = [k for k in range(x.ndim) if not (at_least(before[k], sizes[k]) and at_least(sizes[k], before[k]))]
    # What shrinks most goes first, which leaves the least work for the rest.
    for axis in sorted(changed, key=lambda k: estimate(sizes[k]) / max(estimate(before[k]), 1)):
        old, new = before[axis], sizes[axis]
        require_at_least(old, 1, f"resize cannot fill the shape {sizes} from an empty image of shape {before}")
        if chosen is ResizeMethod.NEAREST:
            x = _nearest(x, axis, new)
            continue
        kernel, divisor = kernel_of(chosen, antialias), maximum(new, 1)
        taps = (
            floordiv(2 * kernel.radius * maximum(old, divisor) - 1, divisor) + 1 if kernel.widens else 2 * kernel.radius
        )
        width = pnp.asarray(as_size(old), float) / pnp.asarray(as_size(divisor), float)
        x = _resample(x, axis, new, width, 0, kernel, taps)
    return pnp.copy(x)


@boundary
def scale_and_translate(
    image: Any,
    shape: Sequence[int],
    spatial_dims: Sequence[int],
    scale: Any,
    translation: Any,
    method: str | ResizeMethod,
    antialias: bool = True,
    precision: Any = None,
) -> Array:
    """An image of `shape`, in which what was at `x` along `spatial_dims[k]` is at `x * scale[k] + translation[k]`.

    What comes from outside the image is zero. The methods are those of `resize` but "nearest", and there are
    derivatives in the scale and the translation too.
    """
    x, sizes, chosen = _read("scale_and_translate", image, shape, method)
    if chosen is ResizeMethod.NEAREST:
        raise ValueError('scale_and_translate has no method "nearest"; use scipy.ndimage.map_coordinates with order 0')
    (x,), axes, kernel = common(x, inexact=True), many_axes(spatial_dims, x.ndim), kernel_of(chosen, antialias)
    scales, shifts = (pnp.asarray(given, float) for given in (scale, translation))
    if not scales.shape == shifts.shape == (len(axes),):
        raise ShapeError(
            f"scale_and_translate takes a scale and a translation for each of the axes {axes}, "
            f"but got shapes {dims(scales)} and {dims(shifts)}"
        )
    if not all(axis in axes or same_size(dims(x)[axis], sizes[axis]) for axis in range(x.ndim)):
        raise ShapeError(f"scale_and_translate changes only the axes {axes}, so {dims(x)} cannot become {sizes}")
    for k, axis in enumerate(axes):
        taps = None if kernel.widens else 2 * kernel.radius
        x = _resample(x, axis, sizes[axis], 1 / scales[k], shifts[k], kernel, taps)
    return pnp.copy(x)
