"""Slopes and integrals of sampled functions."""

from __future__ import annotations

import math
from typing import Any

from polyad.core.array import Array
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import many_axes, one_axis
from polyad.numpy import reductions
from polyad.numpy.arguments import check_choice, dims, require_at_least
from polyad.numpy.creation import asarray, astype, common
from polyad.numpy.cumulative import cumsum
from polyad.numpy.joining import concatenate
from polyad.numpy.logic import equal, where
from polyad.numpy.padding import diff
from polyad.numpy.shapes import expand_dims, moveaxis
from polyad.shapes.errors import ShapeError


@boundary
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    """The differences of the flattened array, with other values before and after them."""
    x = asarray(ary).ravel()
    pieces = [to_begin, x[1:] - x[:-1], to_end]
    return concatenate([asarray(piece, x.dtype) for piece in pieces if piece is not None], None)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis, the slope of the parabola through each point and its neighbours."""
    length = dims(f)[-1]
    require_at_least(length, edge_order + 1, f"gradient needs {edge_order + 1} points along an axis, but got {length}")
    if not spacing.ndim:
        chords, inner = diff(f) / spacing, (f[..., 2:] - f[..., :-2]) / (2 * spacing)
        first = last = asarray(0.5)
    elif same_shape(dims(spacing), (length,)):
        steps = diff(spacing)
        chords, share = diff(f) / steps, steps[:-1] / (steps[:-1] + steps[1:])
        inner, first, last = (1 - share) * chords[..., :-1] + share * chords[..., 1:], share[:1], 1 - share[-1:]
    else:
        raise ShapeError(f"gradient: coordinates of shape {dims(spacing)} do not fit an axis of size {length}")
    start, end = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        start, end = start + first * (start - chords[..., 1:2]), end + last * (end - chords[..., -2:-1])
    return concatenate([start, inner, end], -1)


@boundary
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int | None = None) -> Any:
    """Central differences along each axis, as a list if there are several. Those at the ends are one-sided.

    `varargs` is one spacing for all the axes, or for each a spacing or a vector of coordinates.
    """
    check_choice("gradient", "edge_order", edge_order, (None, 1, 2))
    x, *spacings = common(f, *(varargs or [1]), inexact=True)
    axes = many_axes(axis, x.ndim)
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one spacing, or one for each of {len(axes)} axes, but got {len(spacings)}")
    results = [
        moveaxis(_slopes(moveaxis(x, k, -1), spacing, edge_order or 1), -1, k)
        for k, spacing in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(results) == 1 else results


@boundary
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """The integral along an axis by the trapezoid rule, over points at `x` or else `dx` apart."""
    heights, widths = common(y, dx if x is None else x, inexact=True)
    axis = one_axis(axis, heights.ndim)
    if x is None or widths.ndim > 1:
        widths = moveaxis(expand_dims(widths, range(heights.ndim - widths.ndim)), axis, -1)
    heights, widths = moveaxis(heights, axis, -1), widths if x is None else diff(widths)
    return reductions.sum(widths * (heights[..., 1:] / 2 + heights[..., :-1] / 2), -1)


@boundary
def unwrap(p: Any, discont: Any = None, axis: int = -1, period: Any = 2 * math.pi) -> Array:
    """Add whole periods so that no step along an axis exceeds half a period. Steps under `discont` stay."""
    x, period = common(p, period)
    x = moveaxis(x, axis, -1)
    whole = x.dtype.kind in "iu"
    steps, half = diff(x), period // 2 if whole else period / 2
    wrapped = (steps + half) % period - half
    wrapped = where(equal(2 * wrapped, -period) & (steps > 0), half, wrapped)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return astype(moveaxis(concatenate([x[..., :1], x[..., 1:] + cumsum(jumps, -1)], -1), -1, axis), x.dtype)
