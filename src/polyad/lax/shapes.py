"""Making arrays, and rearranging their elements."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.size import as_dim, as_dims, as_shape, as_size
from polyad.core.types import ArrayType, same_size
from polyad.core.values import Literal, Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.conversion import converted, given_dtype
from polyad.lax.operands import many_axes, one_axis, same_dtype, unsharded
from polyad.primitives import slicing, support, views
from polyad.primitives.checks import require
from polyad.primitives.elementwise import NUMBER, select
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least, larger
from polyad.shapes.polynomial import product


@boundary
def broadcast(operand: Any, sizes: Sequence[int], *, out_sharding: None = None) -> Array:
    """Repeat an array along new leading axes."""
    unsharded("broadcast", out_sharding)
    x = as_value(operand)
    return Array(views.broadcast_to(x, (*as_shape(sizes), *x.shape)))


@boundary
def broadcast_in_dim(
    operand: Any, shape: Sequence[int], broadcast_dimensions: Sequence[int], *, out_sharding: None = None
) -> Array:
    """Repeat an array to `shape`. Its axis k becomes axis `broadcast_dimensions[k]` of the result."""
    unsharded("broadcast_in_dim", out_sharding)
    x, target = as_value(operand), as_shape(shape)
    axes = tuple(map(operator.index, broadcast_dimensions))
    if len(axes) != x.ndim:
        raise ShapeError(f"broadcast_in_dim needs a position for each axis of {x.type}, but got {axes}")
    ordered = views.transpose(x, sorted(range(x.ndim), key=axes.__getitem__))
    return Array(views.Broadcast(target, tuple(sorted(axes)))(ordered))


@boundary
def broadcast_to_rank(x: Any, rank: int) -> Array:
    """Add leading axes of size 1 until there are at least `rank`."""
    value = as_value(x)
    return Array(views.reshape(value, (1,) * (rank - value.ndim) + value.shape))


@boundary
def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    """The shape that arrays of these shapes broadcast to."""
    return tuple(map(as_size, support.broadcast_shapes("broadcast_shapes", *map(as_shape, shapes))))


@boundary
def reshape(
    operand: Any, new_sizes: Sequence[int], dimensions: Sequence[int] | None = None, *, out_sharding: None = None
) -> Array:
    """The same elements in row-major order, after transposing by `dimensions` if it is given."""
    unsharded("reshape", out_sharding)
    x = as_value(operand if dimensions is None else transpose(operand, dimensions))
    return Array(views.reshape(x, as_shape(new_sizes)))


@boundary
def collapse(operand: Any, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """Merge the axes `start_dimension:stop_dimension` into one."""
    x = as_value(operand)
    start, stop, _ = slice(start_dimension, stop_dimension).indices(x.ndim)
    if stop < start:
        raise ShapeError(f"collapse: {start_dimension}:{stop_dimension} is no range of the axes of {x.type}")
    return Array(views.reshape(x, (*x.shape[:start], product(x.shape[start:stop]), *x.shape[stop:])))


@boundary
def squeeze(array: Any, dimensions: Sequence[int]) -> Array:
    """Remove axes of size 1."""
    x = as_value(array)
    axes = many_axes(tuple(dimensions), x.ndim)
    if not all(same_size(x.shape[axis], 1) for axis in axes):
        raise ShapeError(f"cannot squeeze axes {axes} of {x.type}: each must have size 1")
    return Array(views.reshape(x, support.without(x.shape, axes)))


@boundary
def expand_dims(array: Any, dimensions: Sequence[int]) -> Array:
    """Insert axes of size 1, at these positions of the result."""
    x = as_value(array)
    axes = many_axes(tuple(dimensions), x.ndim + len(dimensions))
    return Array(views.reshape(x, support.interleaved(x.shape, axes, [1] * len(axes))))


@boundary
def transpose(operand: Any, permutation: Sequence[int]) -> Array:
    """Reorder the axes: axis k of the result is axis `permutation[k]` of the operand."""
    return Array(views.transpose(as_value(operand), tuple(map(operator.index, permutation))))


@boundary
def rev(operand: Any, dimensions: Sequence[int]) -> Array:
    """Reverse along some axes."""
    x = as_value(operand)
    axes = many_axes(tuple(dimensions), x.ndim)
    return Array(views.Flip(tuple(sorted(axes)))(x) if axes else x)


@boundary
def concatenate(operands: Sequence[Any], dimension: int) -> Array:
    """Join arrays along an axis."""
    if not (arrays := list(operands)):
        raise ValueError("concatenate needs at least one array")
    pieces = same_dtype("concatenate", *arrays)
    return Array(slicing.concatenate(pieces, one_axis(dimension, pieces[0].ndim)))


@boundary
def stack(operands: Sequence[Any], axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis."""
    return concatenate([expand_dims(x, [axis]) for x in operands], axis)


@boundary
def unstack(x: Any, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, each without that axis."""
    whole = as_value(x)
    return tuple(map(Array, slicing.unstack(whole, one_axis(axis, whole.ndim))))


@boundary
def split(operand: Any, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """Cut an array into consecutive pieces of the given sizes along an axis."""
    x, lengths = as_value(operand), as_dims(sizes)
    axis = one_axis(axis, x.ndim)
    message = f"cannot split axis {axis} of {x.type} into pieces of sizes {lengths}"
    if not same_size(sum(lengths), x.shape[axis]):
        raise ShapeError(message)
    for length in lengths:
        require([0, length], ShapeError, message)
    return list(map(Array, slicing.split_axis(x, axis, lengths)))


@boundary
def tile(operand: Any, reps: Sequence[int]) -> Array:
    """Repeat the whole array `reps[k]` times along each axis k."""
    x, counts = as_value(operand), as_shape(reps)
    if len(counts) != x.ndim:
        raise ShapeError(f"tile needs a count for each axis of {x.type}, but got {counts}")
    pairs = list(zip(counts, x.shape, strict=True))
    repeated = views.Broadcast(tuple(itertools.chain(*pairs)), tuple(range(1, 2 * x.ndim, 2)))(x)
    return Array(views.reshape(repeated, tuple(count * size for count, size in pairs)))


def _has_no_bits(x: Value) -> bool:
    return isinstance(x, Literal) and not any(x.data.tobytes())


@boundary
def pad(operand: Any, padding_value: Any, padding_config: Sequence[tuple[int, int, int]]) -> Array:
    """Put `(low, high, interior)` copies of a scalar before, after and between the elements of each axis.

    A negative `low` or `high` cuts instead.
    """
    x, filler = same_dtype("pad", operand, padding_value)
    if filler.ndim:
        raise ShapeError(f"pad takes a scalar padding value, but got {filler.type}")
    if len(padding_config) != x.ndim or any(len(amounts) != 3 for amounts in padding_config):
        raise ShapeError(f"pad needs (low, high, interior) for each axis of {x.type}, but got {padding_config}")
    starts, shape, strides = [], [], []
    for size, (low, high, interior) in zip(x.shape, padding_config, strict=True):
        if (gap := operator.index(interior)) < 0:
            raise ShapeError(f"pad: interior padding cannot be negative, but got {padding_config}")
        starts.append(as_dim(low))
        strides.append(gap + 1)
        shape.append(as_dim(low) + as_dim(high) + size + (gap * larger(size - 1, 0) if gap else 0))
        require([0, shape[-1]], ShapeError, f"pad: {padding_config} cuts more than there is of {x.type}")
    embed = slicing.Embed(tuple(starts), tuple(shape), tuple(strides))
    if _has_no_bits(filler) and filler.type.weak >= x.type.weak:
        return Array(embed(x))
    return Array(select(embed(views.full(ArrayType(x.shape, dtypes.BOOL), True)), embed(x), filler))


@boundary
def padtype_to_pads(
    in_shape: Sequence[int], window_shape: Sequence[int], window_strides: Sequence[int], padding: str
) -> list[tuple[int, int]]:
    """The `(low, high)` padding of each axis that "VALID", "SAME" or "SAME_LOWER" stands for."""
    style = padding.upper() if isinstance(padding, str) else None
    if style not in ("VALID", "SAME", "SAME_LOWER"):
        raise ValueError(f'padding is "VALID", "SAME" or "SAME_LOWER", but got {padding!r}')
    if not len(in_shape) == len(window_shape) == len(window_strides):
        raise ShapeError(f"shape {in_shape}, window {window_shape} and strides {window_strides} differ in length")
    if not all(at_least(stride, 1) for stride in as_shape(window_strides)):
        raise ValueError(f"window strides must be positive, but got {window_strides}")
    pads = []
    for size, window, stride in zip(*map(as_shape, (in_shape, window_shape, window_strides)), strict=True):
        total = 0 if style == "VALID" else larger(floordiv(size - 1, stride) * stride + window - size, 0)
        less, more = as_size(floordiv(total, 2)), as_size(total - floordiv(total, 2))
        pads.append((more, less) if style == "SAME_LOWER" else (less, more))
    return pads


def _filled(name: str, shape: Any, filler: Value) -> Array:
    if filler.ndim:
        raise ShapeError(f"{name} takes a scalar fill value, but got {filler.type}")
    return Array(views.broadcast_to(filler, as_shape(shape)))


@boundary
def full(shape: Sequence[int], fill_value: Any, dtype: Any = None, *, sharding: None = None) -> Array:
    """An array of one value, with that value's type unless `dtype` is given."""
    unsharded("full", sharding)
    filler = as_value(fill_value) if dtype is None else converted(fill_value, dtypes.canonical(dtype))
    return _filled("full", shape, filler)


@boundary
def empty(shape: Any, dtype: Any, *, out_sharding: None = None) -> Array:
    """An array that is yet to be filled. It holds zeros."""
    unsharded("empty", out_sharding)
    return full(shape, 0, given_dtype("empty", dtype))


@boundary
def broadcast_like(arr: Any, like_arr: Any) -> Array:
    """`arr`, broadcast to the shape of `like_arr`."""
    return Array(views.broadcast_to(as_value(arr), type_of(like_arr).shape))


@boundary
def full_like(
    x: Any, fill_value: Any, dtype: Any = None, shape: Sequence[int] | None = None, sharding: None = None
) -> Array:
    """An array of one value, with the shape and type of `x` unless others are given."""
    unsharded("full_like", sharding)
    like = type_of(x)
    element = (like.dtype, like.weak) if dtype is None else (dtypes.canonical(dtype), False)
    return _filled("full_like", like.shape if shape is None else shape, converted(fill_value, *element))


@boundary
def iota(dtype: Any, size: int) -> Array:
    """0, 1, ..., size - 1."""
    return broadcasted_iota(dtype, (size,), 0)


@boundary
def broadcasted_iota(dtype: Any, shape: Sequence[int], dimension: int, *, out_sharding: None = None) -> Array:
    """Each element's index along one axis."""
    unsharded("broadcasted_iota", out_sharding)
    result = ArrayType(as_shape(shape), given_dtype("iota", dtype))
    support.check_kind("iota", result, NUMBER)
    return Array(views.iota(result.shape, one_axis(dimension, result.ndim), result.dtype))
