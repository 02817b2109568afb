"""Interpolation on a rectangular grid, whose lines need not be evenly spaced."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.numpy.arguments import check_choice, dims, forbid, require_at_least
from polyad.numpy.creation import common
from polyad.scipy.corners import Neighbour, blend
from polyad.shapes.errors import ShapeError
from polyad.tree_util import register_pytree_node

__all__ = ["RegularGridInterpolator"]

_WHO, _METHODS = "RegularGridInterpolator", ("linear", "nearest")


def _direction(lines: Array) -> Array:
    return pnp.where(lines[-1] < lines[0], -1, 1)


def _neighbours(lines: Array, x: Array, method: str) -> list[Neighbour]:
    """A point on a line belongs to the cell above it, and has that cell's slope."""
    last, sign = lines.shape[0] - 1, _direction(lines)
    low = pnp.clip(pnp.searchsorted(sign * lines, sign * x, side="right") - 1, 0, pnp.maximum(last - 1, 0))
    high = pnp.minimum(low + 1, last)
    share = (x - lines[low]) / pnp.where(high > low, lines[high] - lines[low], math.inf)
    if method == "linear":
        return [Neighbour(low, 1 - share), Neighbour(high, share)]
    is_low = pnp.where(sign > 0, share <= 0.5, share < 0.5)
    return [Neighbour(pnp.where(is_low, low, high), pnp.where(pnp.isnan(x), x, 1))]


@with_boundaries
class RegularGridInterpolator:
    """A function that has `values` where the lines cross. `points` has the lines of each axis, rising or falling.

    `method` is "linear" or "nearest". Outside the grid it raises if `bounds_error`, extrapolates if `fill_value` is
    None, and otherwise gives that. It is a tree, so it can be an argument of `jit` and `grad`.
    """

    def __init__(
        self, points: Any, values: Any, method: str = "linear", bounds_error: bool = False, fill_value: Any = math.nan
    ) -> None:
        check_choice(_WHO, "method", method, _METHODS)
        self.method, self.bounds_error = method, bounds_error
        self.grid = tuple(common(lines, inexact=True)[0] for lines in points)
        (self.values,) = common(values, inexact=True)
        self.fill_value = None if fill_value is None else pnp.asarray(fill_value, self.values.dtype)
        shapes = [lines.shape for lines in self.grid]
        if not shapes or shapes != [(size,) for size in self.values.shape[: len(shapes)]]:
            raise ShapeError(f"{_WHO}: points of shapes {shapes} do not fit values of shape {dims(self.values)}")
        for axis, lines in enumerate(self.grid):
            require_at_least(dims(lines)[0], 1, f"{_WHO}: axis {axis} has no points")
            disordered = ~(_direction(lines) * pnp.diff(lines) > 0)
            forbid(disordered, ValueError, f"{_WHO}: the points of axis {axis} must strictly rise or strictly fall")

    def _coordinates(self, xi: Any) -> list[Array]:
        count = len(self.grid)
        if isinstance(xi, tuple) and len(xi) == count:
            return list(pnp.broadcast_arrays(*common(*xi, inexact=True)))
        (x,) = common(xi, inexact=True)
        if x.ndim == 1:
            x = x.reshape(-1, count)
        elif not x.ndim and count == 1:
            return [x]
        if x.shape[-1:] != (count,):
            raise ShapeError(f"{_WHO}: a point has {count} coordinates along the last axis, but got shape {dims(x)}")
        return [x[..., k] for k in range(count)]

    def __call__(self, xi: Any, method: str | None = None) -> Array:
        """The values at points whose coordinates lie along the last axis, or are a tuple of arrays."""
        method = self.method if method is None else method
        check_choice(_WHO, "method", method, _METHODS)
        axes = list(zip(self.grid, self._coordinates(xi), strict=True))
        beyond = [(x < pnp.minimum(lines[0], lines[-1])) | (x > pnp.maximum(lines[0], lines[-1])) for lines, x in axes]
        outside = functools.reduce(operator.or_, beyond)
        if self.bounds_error:
            forbid(outside, ValueError, f"{_WHO}: a point lies outside the grid")
        if self.fill_value is None:
            return blend(self.values, [_neighbours(lines, x, method) for lines, x in axes])
        result = blend(self.values, [_neighbours(lines, pnp.where(outside, lines[0], x), method) for lines, x in axes])
        return pnp.where(outside[(..., *[None] * (result.ndim - outside.ndim))], self.fill_value, result)


def _rebuilt(options: tuple[str, bool], parts: Any) -> RegularGridInterpolator:
    made = object.__new__(RegularGridInterpolator)
    (made.method, made.bounds_error), (made.grid, made.values, made.fill_value) = options, parts
    return made


register_pytree_node(
    RegularGridInterpolator, lambda f: ((f.grid, f.values, f.fill_value), (f.method, f.bounds_error)), _rebuilt
)
