"""Sampling an array at coordinates that need not be whole."""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad import lax
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, size_value
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy.arguments import check_choice, dims, forbid, require_at_least
from polyad.numpy.creation import common
from polyad.numpy.padding import SOURCES
from polyad.scipy.corners import Neighbour, blend
from polyad.shapes.errors import ShapeError

__all__ = ["map_coordinates"]


# For each mode that repeats the array, its name in `pad`.
_PERIODIC = {"wrap": "wrap", "mirror": "reflect", "reflect": "symmetric"}


def _neighbours(given: Any, size: int, order: int, mode: str, exact: bool) -> list[Neighbour]:
    """With `exact`, the values are integers, which have no NaN to give for a coordinate that names no element."""
    (x,) = common(given, inexact=True)
    if pnp.iscomplexobj(x):
        raise TypeError(f"map_coordinates takes real coordinates, not {x.dtype}")
    x = pnp.astype(x, pnp.promote_types(x.dtype, pnp.float32))
    limit = 2.0 ** (pnp.iinfo(pnp.result_type(int)).bits - 2)
    lost = ~(abs(x) < limit) if mode in _PERIODIC else pnp.isnan(x)
    if exact:
        forbid(lost, ValueError, "map_coordinates: a coordinate into an array of integers is NaN or too large")
    x = pnp.clip(x, -limit, limit)
    whole = pnp.floor(x) if order else lax.round(x)
    first = pnp.astype(pnp.where(lost, 0, whole), int)

    def neighbour(index: Array, weight: Array) -> Neighbour:
        position = Array(SOURCES[_PERIODIC.get(mode, "edge")](as_value(index), size_value(as_dim(size), index.dtype)))
        return Neighbour(position, weight, pnp.equal(position, index) if mode == "constant" else None)

    if order:
        share = pnp.where(lost, math.nan, x - whole)
        return [neighbour(first, 1 - share), neighbour(first + 1, share)]
    return [neighbour(first, pnp.ones_like(lost) if exact else pnp.where(lost, math.nan, pnp.ones_like(x)))]


@boundary
def map_coordinates(input: Any, coordinates: Any, order: int, mode: str = "constant", cval: Any = 0.0) -> Array:
    """The array at an array of coordinates for each axis: the nearest element (`order` 0), or linearly (1).

    Beyond its edges the array is `cval` ("constant"), or goes on by "nearest", "wrap", "mirror" or "reflect". As in
    JAX, "constant" and "wrap" are SciPy's "grid-constant" and "grid-wrap". The result has the array's dtype.
    """
    check_choice("map_coordinates", "order", order, (0, 1))
    check_choice("map_coordinates", "mode", mode, ("constant", "nearest", *_PERIODIC))
    values = pnp.asarray(input)
    if not values.ndim or len(coordinates) != values.ndim:
        raise ShapeError(f"map_coordinates got coordinates for {len(coordinates)} axes, and shape {dims(values)}")
    for size in dims(values):
        require_at_least(size, 1, f"map_coordinates takes no empty array, but got shape {dims(values)}")
    exact = not pnp.issubdtype(values.dtype, pnp.inexact)
    neighbours = [_neighbours(coordinates[k], size, order, mode, exact) for k, size in enumerate(values.shape)]
    result = blend(values, neighbours, pnp.astype(pnp.asarray(cval), values.dtype))
    return pnp.astype(lax.round(result) if exact and order else result, values.dtype)
