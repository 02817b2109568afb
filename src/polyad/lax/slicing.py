"""Cutting out or replacing one window, at a start that is a size or that is data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyad.core.array import Array, as_value
from polyad.core.dtypes import INT64
from polyad.core.size import as_dim, as_dims, size_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import one_axis, same_dtype
from polyad.lax.windows import Windows, as_indices, bounded
from polyad.primitives.checks import require
from polyad.primitives.gather import Gather
from polyad.primitives.slicing import Slice, slice_axis, unstack
from polyad.primitives.support import replaced, without
from polyad.primitives.views import Iota, move_axis, reshape
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape


def _one_per_axis(who: str, x: Value, **arguments: Sequence[Any]) -> None:
    for name, given in arguments.items():
        if len(given) != x.ndim:
            raise ShapeError(f"{who}: {name} has {len(given)} entries, but the array has shape {x.shape}")


def _slice(x: Value, starts: Shape, limits: Shape, strides: Shape) -> Value:
    _one_per_axis("slice", x, start_indices=starts, limit_indices=limits, strides=strides)
    for stride in strides:
        require([1, stride], ShapeError, f"slice: strides must be positive, but are {strides}")
    message = f"slice: {starts} to {limits} is not a range within an array of shape {x.shape}"
    for start, limit, size in zip(starts, limits, x.shape, strict=True):
        require([0, start, limit, size], ShapeError, message)
    shape = tuple(slice_length(b - a, step) for a, b, step in zip(starts, limits, strides, strict=True))
    for axis, step in enumerate(strides):
        if not isinstance(step, int):
            places = size_value(starts[axis]) + size_value(step) * Iota(shape[axis], INT64)()
            x, starts = take_axis(x, places, axis), replaced(starts, axis, 0)
    steps = tuple(step if isinstance(step, int) else 1 for step in strides)
    return x if shape == x.shape else Slice(starts, shape, steps)(x)


def slice_length(span: Dim, step: Dim) -> Dim:
    """The span over a positive step, rounded up. A symbolic step cancels only from the second form."""
    return floordiv(span + step - 1, step) if isinstance(step, int) else floordiv(span - 1, step) + 1


def take_axis(x: Value, indices: Value, axis: int) -> Value:
    """The slices of `x` at a vector of int64 indices that are known to be in range."""
    window = replaced(x.shape, axis, 1)
    slices = reshape(Gather((axis,), window)(x, indices), indices.shape + without(window, [axis]))
    return move_axis(slices, 0, axis)


@boundary
def slice(
    operand: Any, start_indices: Sequence[int], limit_indices: Sequence[int], strides: Sequence[int] | None = None
) -> Array:
    """`operand[start:limit:stride]` along every axis. The range must lie inside the array."""
    x = as_value(operand)
    steps = (1,) * x.ndim if strides is None else as_dims(strides)
    return Array(_slice(x, as_dims(start_indices), as_dims(limit_indices), steps))


def _from_either_end(index: Any, size: Dim) -> Dim:
    position = as_dim(index)
    return position + size if at_least(position, 0) is False else position


@boundary
def slice_in_dim(
    operand: Any, start_index: int | None, limit_index: int | None, stride: int = 1, axis: int = 0
) -> Array:
    """`slice` along one axis. A negative index counts from the end."""
    x = as_value(operand)
    axis = one_axis(axis, x.ndim)
    start = 0 if start_index is None else _from_either_end(start_index, x.shape[axis])
    limit = x.shape[axis] if limit_index is None else _from_either_end(limit_index, x.shape[axis])
    starts, strides = replaced((0,) * x.ndim, axis, start), replaced((1,) * x.ndim, axis, as_dim(stride))
    return Array(_slice(x, starts, replaced(x.shape, axis, limit), strides))


def _indexed(x: Value, axis: int, keepdims: bool) -> Array:
    return Array(x if keepdims else reshape(x, without(x.shape, [axis])))


@boundary
def index_in_dim(operand: Any, index: int, axis: int = 0, keepdims: bool = True) -> Array:
    """The slice at one index along an axis."""
    x = as_value(operand)
    axis = one_axis(axis, x.ndim)
    size = x.shape[axis]
    position = _from_either_end(index, size)
    message = f"index {index} is out of bounds for axis {axis} with size {size}"
    require([0, position, size - 1], IndexError, message)
    return _indexed(slice_axis(x, axis, position, 1), axis, keepdims)


def _starts(who: str, start_indices: Any) -> list[Value]:
    if isinstance(start_indices, Sequence):
        starts = [as_indices(who, start) for start in start_indices]
    elif (vector := as_indices(who, start_indices)).ndim == 1:
        starts = unstack(vector, 0)
    else:
        raise ShapeError(f"{who}: start_indices must be a sequence or a vector, but has shape {vector.shape}")
    if any(start.ndim for start in starts):
        raise ShapeError(f"{who}: each start must be a scalar, but got {[start.type for start in starts]}")
    return starts


def _window(who: str, x: Value, start_indices: Any, window: Shape, negative: bool | Sequence[bool]) -> Windows:
    starts = _starts(who, start_indices)
    wraps = negative if isinstance(negative, Sequence) else [negative] * x.ndim
    _one_per_axis(who, x, start_indices=starts, window=window, allow_negative_indices=wraps)
    message = f"{who}: a window of shape {window} does not fit in an array of shape {x.shape}"
    for extent, size in zip(window, x.shape, strict=True):
        require([0, extent, size], ShapeError, message)
    axes = tuple(k for k in range(x.ndim) if window[k] != x.shape[k])
    clamped = tuple(bounded(starts[k], k, x.shape[k], "clamp", wrap=wraps[k], window=window[k]) for k in axes)
    return Windows(axes, clamped, (), window, distinct=True)


@boundary
def dynamic_slice(
    operand: Any,
    start_indices: Any,
    slice_sizes: Sequence[int],
    *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:
    """A window of shape `slice_sizes`. The starts may be traced, and are clamped so that the window fits."""
    x = as_value(operand)
    window = _window("dynamic_slice", x, start_indices, as_dims(slice_sizes), allow_negative_indices)
    return Array(window.read(x) if window.axes else x)


@boundary
def dynamic_update_slice(
    operand: Any, update: Any, start_indices: Any, *, allow_negative_indices: bool | Sequence[bool] = True
) -> Array:
    """A copy with `update` written at the starts, which may be traced, and are clamped so that it fits."""
    x, values = same_dtype("dynamic_update_slice", operand, update)
    window = _window("dynamic_update_slice", x, start_indices, values.shape, allow_negative_indices)
    return Array(window.write(x, values) if window.axes else values)


@boundary
def dynamic_slice_in_dim(
    operand: Any, start_index: Any, slice_size: int, axis: int = 0, *, allow_negative_indices: bool = True
) -> Array:
    """`dynamic_slice` along one axis."""
    x = as_value(operand)
    axis = one_axis(axis, x.ndim)
    sizes: Any = replaced(x.shape, axis, as_dim(slice_size))
    starts = replaced([0] * x.ndim, axis, start_index)
    return dynamic_slice(operand, starts, sizes, allow_negative_indices=allow_negative_indices)


@boundary
def dynamic_index_in_dim(
    operand: Any, index: Any, axis: int = 0, keepdims: bool = True, *, allow_negative_indices: bool = True
) -> Array:
    """The slice at one index along an axis. The index may be traced, and is clamped."""
    x = as_value(dynamic_slice_in_dim(operand, index, 1, axis, allow_negative_indices=allow_negative_indices))
    return _indexed(x, one_axis(axis, x.ndim), keepdims)


@boundary
def dynamic_update_slice_in_dim(
    operand: Any, update: Any, start_index: Any, axis: int, *, allow_negative_indices: bool = True
) -> Array:
    """`dynamic_update_slice` along one axis."""
    x = as_value(operand)
    starts = replaced([0] * x.ndim, one_axis(axis, x.ndim), start_index)
    return dynamic_update_slice(operand, update, starts, allow_negative_indices=allow_negative_indices)


@boundary
def dynamic_update_index_in_dim(
    operand: Any, update: Any, index: Any, axis: int, *, allow_negative_indices: bool = True
) -> Array:
    """A copy with the slice at one index replaced. `update` may leave that axis out."""
    x, values = as_value(operand), as_value(update)
    axis = one_axis(axis, x.ndim)
    if values.ndim == x.ndim - 1:
        update = Array(reshape(values, (*values.shape[:axis], 1, *values.shape[axis:])))
    return dynamic_update_slice_in_dim(operand, update, index, axis, allow_negative_indices=allow_negative_indices)
