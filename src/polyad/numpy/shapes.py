"""The same elements under another shape, or with the axes in another order."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from polyad.core.array import Array, as_value, type_of
from polyad.core.size import as_dims, as_shape, as_size
from polyad.core.types import same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import many_axes, one_axis
from polyad.numpy.arguments import refuse, requested_shape, require_at_least
from polyad.numpy.creation import asarray
from polyad.primitives import support, views
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import Guard, decide_for_large
from polyad.shapes.polynomial import Shape, product


@boundary
def shape(a: Any) -> tuple[int, ...]:
    """The shape of an array, a number, nested lists, or anything else that has one, such as a sparse matrix."""
    if not isinstance(a, Array) and isinstance(own := getattr(a, "shape", None), tuple):
        return own
    return tuple(map(as_size, type_of(asarray(a) if isinstance(a, list | tuple) else a).shape))


@boundary
def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


@boundary
def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along some axes."""
    sizes = as_dims(shape(a))
    return as_size(product([sizes[k] for k in many_axes(axis, len(sizes))]))


def _resolved(x: Value, wanted: Shape) -> Shape:
    """`wanted`, with the size that is left over in place of -1."""
    if -1 not in wanted:
        return as_shape(wanted)
    if wanted.count(-1) > 1:
        raise ShapeError(f"cannot reshape an array of shape {x.shape} to {wanted}: only one size may be -1")
    position = wanted.index(-1)
    known = product(as_shape(support.without(wanted, [position])))
    failure = f"cannot reshape an array of shape {x.shape} to {wanted}"
    require_at_least(known, 1, failure)
    rest = floordiv(product(x.shape), known)
    if not same_size(rest * known, product(x.shape)):
        raise ShapeError(failure)
    return support.replaced(wanted, position, rest)


def _reversed_axes(x: Value) -> Value:
    return views.transpose(x, range(x.ndim)[::-1])


@boundary
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None, out_sharding: None = None) -> Array:
    """The elements in a new shape, where one size may be -1. With order "F" the first axis runs fastest."""
    refuse("reshape", out_sharding=out_sharding)
    x = as_value(a)
    wanted = _resolved(x, as_dims(shape))
    if order == "C":
        return Array(views.reshape(x, wanted))
    if order == "F":
        return Array(_reversed_axes(views.reshape(_reversed_axes(x), wanted[::-1])))
    raise ValueError(f'order is "C" or "F", not {order!r}: an array has no memory layout to follow')


@boundary
def ravel(a: Any, order: str = "C", *, out_sharding: None = None) -> Array:
    """The elements along one axis."""
    refuse("ravel", out_sharding=out_sharding)
    return Array(views.flat(as_value(a))) if order == "C" else reshape(a, -1, order)


@boundary
def transpose(a: Any, axes: Any = None) -> Array:
    """Permute the axes, by default into reverse order."""
    x = as_value(a)
    if axes is None:
        return Array(_reversed_axes(x))
    return Array(views.transpose(x, many_axes(axes, x.ndim)))


@boundary
def permute_dims(a: Any, /, axes: Any) -> Array:
    """Permute the axes."""
    return transpose(a, axes)


@boundary
def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    """Exchange two axes."""
    x = as_value(a)
    order, i, j = list(range(x.ndim)), one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return Array(views.transpose(x, order))


@boundary
def matrix_transpose(x: Any, /) -> Array:
    """Exchange the last two axes."""
    return swapaxes(x, -2, -1)


@boundary
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    """Move some axes to new positions. The others keep their order."""
    x = as_value(a)
    moved, places = many_axes(source, x.ndim), many_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise ShapeError(f"moveaxis needs one destination per source, but got {source} and {destination}")
    return Array(views.transpose(x, support.interleaved(support.without(range(x.ndim), moved), places, moved)))


@boundary
def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    """Move an axis to just before the one that is now at `start`."""
    rank = as_value(a).ndim
    axis, start = one_axis(axis, rank), rank if start == rank else one_axis(start, rank)
    return moveaxis(a, axis, start - (axis < start))


@boundary
def squeeze(a: Any, axis: Any = None) -> Array:
    """Remove axes of size 1: those given, or else all."""
    x = as_value(a)
    if axis is None:
        # The rank depends on the answer, so a declared size that is 1 needs a trace of its own.
        ones = [decide_for_large(Guard(size - 1, "==")) for size in x.shape]
        if None in ones:
            raise ShapeError(f"squeeze needs an axis for shape {x.shape}, in which a size depends on data")
        axes = tuple(k for k, is_one in enumerate(ones) if is_one)
    else:
        axes = many_axes(axis, x.ndim)
        if not all(same_size(x.shape[k], 1) for k in axes):
            raise ShapeError(f"cannot squeeze axis {axis} of shape {x.shape}, as its size is not 1")
    return Array(views.reshape(x, support.without(x.shape, axes)))


@boundary
def expand_dims(a: Any, axis: Any = 0) -> Array:
    """Add axes of size 1, at these positions of the result."""
    x = as_value(a)
    given = tuple(axis) if np.iterable(axis) else (operator.index(axis),)
    axes = many_axes(given, x.ndim + len(given))
    return Array(views.reshape(x, support.interleaved(x.shape, axes, [1] * len(axes))))


def _each_reshaped(arrays: tuple[Any, ...], new_shape: Any) -> Any:
    results = [Array(views.reshape(x, new_shape(x.shape))) for x in map(as_value, arrays)]
    return results[0] if len(results) == 1 else results


@boundary
def atleast_1d(*arys: Any) -> Any:
    """Each array with at least one axis; a list if there are several."""
    return _each_reshaped(arys, lambda s: s or (1,))


@boundary
def atleast_2d(*arys: Any) -> Any:
    """Each array with at least two axes, so that a vector is a row; a list if there are several."""
    return _each_reshaped(arys, lambda s: (1,) * (2 - len(s)) + s)


@boundary
def atleast_3d(*arys: Any) -> Any:
    """Each array with at least three axes, as `(1, n, 1)` or `(m, n, 1)`; a list if there are several."""
    return _each_reshaped(arys, lambda s: s if len(s) > 2 else (1,) * (2 - len(s)) + s + (1,))


@boundary
def broadcast_to(array: Any, shape: Any, *, out_sharding: None = None) -> Array:
    """Repeat along new leading axes and axes of size 1."""
    refuse("broadcast_to", out_sharding=out_sharding)
    return Array(views.broadcast_to(as_value(array), requested_shape(shape)))


@boundary
def broadcast_arrays(*args: Any) -> list[Array]:
    """The arrays, broadcast to one shape."""
    values = list(map(as_value, args))
    common = support.broadcast_shapes("broadcast_arrays", *(x.shape for x in values))
    return [Array(views.broadcast_to(x, common)) for x in values]


@boundary
def flip(m: Any, axis: Any = None) -> Array:
    """Reverse some axes, by default all."""
    x = as_value(m)
    axes = many_axes(axis, x.ndim)
    return Array(views.Flip(axes)(x) if axes else x)


@boundary
def flipud(m: Any) -> Array:
    """Reverse the first axis."""
    return flip(m, 0)


@boundary
def fliplr(m: Any) -> Array:
    """Reverse the second axis."""
    return flip(m, 1)


@boundary
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Array:
    """Turn by `k` right angles, from the first of two axes toward the second."""
    if len(pair := many_axes(axes, as_value(m).ndim)) != 2:
        raise ShapeError(f"rot90 turns in the plane of two axes, but got {axes}")
    flipped = flip(m, [(), pair[1], pair, pair[0]][operator.index(k) % 4])
    return swapaxes(flipped, *pair) if k % 2 else flipped
