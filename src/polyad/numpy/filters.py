"""Functions whose results have a size that depends on data. They work under `jit`, `grad` and `vmap`.

Given `size`, a result is cut off or padded to that size instead, as in JAX.
"""

from __future__ import annotations

from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.trace import context
from polyad.core.types import ArrayType, same_size
from polyad.core.values import Concrete, Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.data_sizes import count_true, dynamic_size, true_positions, unravel
from polyad.lax.slicing import take_axis
from polyad.lax.windows import as_indices, filler
from polyad.numpy.arguments import along, refuse, truth
from polyad.numpy.index_terms import array_like, integers_like
from polyad.primitives.checks import bind_size, check, narrowed, require
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import convert, select
from polyad.primitives.gather import tallied
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import stack
from polyad.primitives.support import replaced
from polyad.primitives.views import Broadcast, Iota, broadcast_to, flat, reshape, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, product


def requested_size(size: Any) -> Dim | None:
    if size is None:
        return None
    room = dynamic_size(size)
    require([0, room], ShapeError, f"a size cannot be negative, but got {room}")
    return room


def is_found(mask: Value, size: Dim) -> Value:
    """Which of `size` results the mask selected, and which are padding."""
    return Iota(size, dtypes.INT64)() < count_true(mask)


def as_index_array(who: str, x: Value, size: Dim) -> Array:
    """Positions or counts, which are below `size`."""
    return Array(narrowed(who, x, size, dtypes.default("i")))


def _nonzero(who: str, mask: Value, size: Any, fill_value: Any) -> list[Value]:
    room = requested_size(size)
    indices = unravel(true_positions(mask, room), mask.shape)
    if room is None:
        return indices
    fills = fill_value if isinstance(fill_value, tuple) else (fill_value,) * mask.ndim
    if len(fills) != mask.ndim:
        raise ValueError(f"{who}: fill_value must be a scalar, or one per axis of shape {mask.shape}")
    found = is_found(mask, room)
    return [
        select(found, index, filler(0 if fill is None else fill, dtypes.INT64))
        for index, fill in zip(indices, fills, strict=True)
    ]


@boundary
def nonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> tuple[Array, ...]:
    """The indices of the non-zero elements, as an array for each axis."""
    mask = truth(a)
    if not mask.ndim:
        raise ShapeError("nonzero takes an array with at least one axis; use atleast_1d first")
    return tuple(as_index_array("nonzero", x, product(mask.shape)) for x in _nonzero("nonzero", mask, size, fill_value))


@boundary
def flatnonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> Array:
    """The indices of the non-zero elements of the flattened array."""
    mask = flat(truth(a))
    return as_index_array("flatnonzero", _nonzero("flatnonzero", mask, size, fill_value)[0], mask.shape[0])


@boundary
def argwhere(a: Any, *, size: int | None = None, fill_value: Any = None) -> Array:
    """The indices of the non-zero elements, as a row for each."""
    mask = truth(a)
    columns = _nonzero("argwhere", mask if mask.ndim else flat(mask), size, fill_value)
    (count,) = columns[0].shape
    if not mask.ndim:
        return Array(zeros(ArrayType((count, 0), dtypes.default("i"))))
    return as_index_array("argwhere", stack(columns, 1), product(mask.shape))


@boundary
def compress(
    condition: Any, a: Any, axis: int | None = None, *, size: int | None = None, fill_value: Any = 0, out: None = None
) -> Array:
    """The slices along an axis where `condition` is true. It counts as false past its end."""
    refuse("compress", out=out)
    mask, (x, axis) = convert(array_like(condition), dtypes.BOOL), along(as_value(a), axis)
    if mask.ndim != 1:
        raise ShapeError(f"compress: the condition must be a vector, but has shape {mask.shape}")
    numbers, length = Iota(mask.shape[0], dtypes.INT64)(), x.shape[axis]
    message = f"compress: index {{0}} of the condition is out of bounds for axis {axis} with size {{1}}"
    check(mask & (numbers >= size_value(length)), numbers, IndexError, message, length)
    room = requested_size(size)
    result = take_axis(x, true_positions(mask, room), axis)
    if room is None:
        return Array(result)
    found = reshape(is_found(mask, room), (room,) + (1,) * (x.ndim - 1 - axis))
    return Array(select(found, result, filler(fill_value, x.dtype)))


@boundary
def extract(condition: Any, arr: Any, *, size: int | None = None, fill_value: Any = 0) -> Array:
    """`compress`, with both arrays flattened."""
    return compress(Array(flat(array_like(condition))), arr, size=size, fill_value=fill_value)


def _repeated_positions(given: Value, length: Dim, room: Dim | None) -> Value:
    counts = broadcast_to(as_indices("repeat", Array(given)), (length,))
    check(counts < 0, counts, ValueError, "repeat: a count cannot be negative, but got {0}")
    ends = Cumulative("add", 0)(counts)
    check(ends < 0, ends, OverflowError, "repeat: the counts add up to more than an array can hold")
    if room is None and isinstance(given, Concrete) and isinstance(length, int) and given.ndim:
        room = sum(given.data.tolist()) * (length if given.shape == (1,) else 1)
    if room is None:
        room = bind_size(reduce_sum(counts, [0]), "repeats")
    # Mark where each element's run starts. The running sum of the marks is the number of the element.
    return Cumulative("add", 0)(tallied(ends - counts, room)) - 1


@boundary
def repeat(
    a: Any, repeats: Any, axis: int | None = None, *, total_repeat_length: int | None = None, out_sharding: None = None
) -> Array:
    """Each slice along an axis, as many times as its count.

    Given `total_repeat_length`, the result is cut off there, or padded with the last slice.
    """
    refuse("repeat", out_sharding=out_sharding)
    x = as_value(a)
    x, axis = along(x if x.ndim else flat(x), axis)
    length, room = x.shape[axis], requested_size(total_repeat_length)
    if room is None and not isinstance(repeats, list | tuple | range) and not getattr(repeats, "ndim", 0):
        times = dynamic_size(repeats, "repeats")
        require([0, times], ValueError, f"repeat: a count cannot be negative, but got {times}")
        shape = (*x.shape[: axis + 1], times, *x.shape[axis + 1 :])
        copies = Broadcast(shape, tuple(k + (k > axis) for k in range(x.ndim)))(x)
        return Array(reshape(copies, replaced(x.shape, axis, length * times)))
    counts = integers_like(repeats)
    if counts.shape not in ((), (1,)) and (counts.ndim != 1 or not same_size(counts.shape[0], length)):
        raise ShapeError(f"repeat: counts of shape {counts.shape} do not match axis {axis} of shape {x.shape}")
    if room is not None and room != 0:
        require([1, length], ShapeError, f"repeat: axis {axis} of shape {x.shape} has nothing to repeat")
    key = "repeat", counts, length, room  # Repeats by the same counts have the same size.
    positions = context.trace.remembered(key, lambda: _repeated_positions(counts, length, room))
    return Array(take_axis(x, positions, axis))
