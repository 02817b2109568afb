"""Making arrays: from other data, filled with one value, or as ranges."""

from __future__ import annotations

import math
from array import array as PackedArray
from collections.abc import Iterator
from typing import Any

import numpy as np

from polyad.api.devices import device_put
from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.devices import Device
from polyad.core.size import Size, as_dim, size_value
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Literal, Tracer, Value, contents, literal
from polyad.lax.operands import one_axis, promoted
from polyad.numpy.arguments import check_device, refuse, requested_shape
from polyad.primitives import arithmetic, views
from polyad.primitives.checks import bind_size, check
from polyad.primitives.division import floor_divide
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.slicing import concatenate
from polyad.shapes.atoms import floordiv
from polyad.shapes.capacity import check_rank
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger, same_shape
from polyad.shapes.polynomial import Dim
from polyad.tensor.expressions import DType

_NESTS = (list, tuple, range)
_BUFFERS = (memoryview, bytearray, PackedArray)


def _leaves(nest: Any, rank: int = 1) -> Iterator[Any]:
    """The leaves, with one Python number standing for all those of its type in the same list."""
    check_rank(rank)
    kinds = set(map(type, nest))
    if kinds <= dtypes.PYTHON_KINDS.keys():
        yield from (kind() for kind in kinds)
        return
    for item in nest:
        if isinstance(item, _NESTS):
            yield from _leaves(item, rank + 1)
        else:
            yield item


def _stacked(nest: Any, dtype: DType) -> Value:
    if not isinstance(nest, _NESTS):
        return convert(as_value(nest), dtype) if isinstance(nest, Array | Size) else _value_of(nest, dtype)
    if not nest:
        return views.zeros(ArrayType((0,), dtype))
    rows = [_stacked(item, dtype) for item in nest]
    for row in rows:
        if not same_shape(row.shape, rows[0].shape):
            raise ShapeError(f"cannot make one array of items with shapes {rows[0].shape} and {row.shape}")
    return concatenate([views.reshape(row, (1, *row.shape)) for row in rows], 0)


def _value_of(x: Any, dtype: DType | None) -> Value:
    if isinstance(x, _NESTS):
        leaves = list(_leaves(x))
        if dtype is None:
            types = {type_of(leaf)[1:] for leaf in leaves}
            dtype = dtypes.promote(*types)[0] if types else dtypes.default("f")
        if all(type(leaf) in dtypes.PYTHON_KINDS for leaf in leaves):
            return Concrete(np.array(x, dtype))
        return _stacked(x, dtype)
    if isinstance(x, _BUFFERS):
        x = np.asarray(memoryview(x))
    if dtype is None:
        return promoted(x)[0]
    if type(x) is int:
        # NumPy raises if it does not fit, and takes those that only uint64 or a float can hold.
        return literal(x, dtype)
    return convert(as_value(x), dtype)


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
    device: Any = None,
    out_sharding: None = None,
) -> Array:
    """An array from an array, a number or nested lists of them. It never shares memory with NumPy's."""
    refuse("asarray", out_sharding=out_sharding)
    if isinstance(device, Device) and not (isinstance(a, Array) and a.device is device):
        return device_put(asarray(a, dtype, copy=copy), device)  # type: ignore[no-any-return]
    check_device("asarray", None if isinstance(device, Device) else device)
    if copy is False:
        if isinstance(a, Array) and (dtype is None or a.dtype == dtype):
            return a
        raise ValueError("asarray cannot convert this without a copy; leave out copy=False")
    return Array(_value_of(a, None if dtype is None else dtypes.canonical(dtype)))


def array(
    object: Any,
    dtype: Any = None,
    copy: bool = True,
    order: str | None = "K",
    ndmin: int = 0,
    *,
    device: Any = None,
    out_sharding: None = None,
) -> Array:
    """As `asarray`, with leading axes of size 1 added to make up `ndmin`."""
    x = asarray(object, dtype, device=device, out_sharding=out_sharding)._value
    return Array(views.reshape(x, (1,) * (ndmin - x.ndim) + x.shape))


def common(*arrays: Any, inexact: bool = False) -> list[Array]:
    """Anything that `asarray` takes, at one dtype, which with `inexact` is not an integer type."""
    return list(map(Array, promoted(*map(asarray, arrays), inexact=inexact)))


def copy(a: Any, order: str | None = None) -> Array:
    """An equal array, which can be assigned to without changing `a`."""
    return Array(as_value(a))


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    """Convert the elements. Floats saturate on the way to integers, and NaN gives 0.

    Elements that need no converting are never copied. Without `copy`, the result is then `x` itself.
    """
    check_device("astype", device)
    result = convert(value := as_value(x), dtypes.canonical(dtype))
    return x if not copy and isinstance(x, Array) and result is value else Array(result)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array of the given shape, with `fill_value` broadcast to it."""
    return Array(
        views.broadcast_to(
            asarray(fill_value, dtype, device=device, out_sharding=out_sharding)._value, requested_shape(shape)
        )
    )


def zeros(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array of zeros."""
    return full(shape, 0, float if dtype is None else dtype, device=device, out_sharding=out_sharding)


def ones(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array of ones."""
    return full(shape, 1, float if dtype is None else dtype, device=device, out_sharding=out_sharding)


def empty(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array that is yet to be filled. It holds zeros."""
    return zeros(shape, dtype, device=device, out_sharding=out_sharding)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None
) -> Array:
    """As `full`, with the shape and dtype of `a` unless they are given."""
    like = type_of(a)
    fill = asarray(fill_value, like.dtype if dtype is None else dtype, device=device, out_sharding=out_sharding)._value
    fill = convert(fill, fill.dtype, like.weak and dtype is None)
    return Array(views.broadcast_to(fill, like.shape if shape is None else requested_shape(shape)))


def zeros_like(a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """Zeros with the shape and dtype of `a`."""
    return full_like(a, 0, dtype, shape, device=device, out_sharding=out_sharding)


def ones_like(a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """Ones with the shape and dtype of `a`."""
    return full_like(a, 1, dtype, shape, device=device, out_sharding=out_sharding)


def empty_like(prototype: Any, dtype: Any = None, shape: Any = None, *, device: Any = None) -> Array:
    """An array like `prototype` that is yet to be filled. It holds zeros."""
    return zeros_like(prototype, dtype, shape, device=device)


def _as_whole(bound: Any) -> Dim | None:
    if isinstance(bound, float | np.floating):
        return int(bound) if bound.is_integer() else None
    return as_dim(bound) if isinstance(bound, int | np.integer | Size) else None


def _traced_length(start: Value, stop: Value, step: Value) -> Dim:
    if start.type.kind == "f":
        quotient = arithmetic.ceil((stop - start) / step)
        count, endless = convert(quotient, dtypes.INT64), ~arithmetic.is_finite(quotient)
    elif _is_constant(step, 1):
        return bind_size(arithmetic.maximum(stop - start, 0), "length")
    else:
        count, endless = -floor_divide(start - stop, step), eq(step, 0)
    check(endless, count, ValueError, "arange has a zero step or no finite length")
    return bind_size(arithmetic.maximum(count, 0), "length")


def _range_length(bounds: list[Any], working: DType) -> Dim:
    first, last, stride = map(_as_whole, bounds)
    if first is not None and last is not None and isinstance(stride, int) and stride:
        return larger(-floordiv(first - last, stride), 0)
    given = [as_value(bound.stand_in() if isinstance(bound, Size) else bound) for bound in bounds]
    if any(isinstance(x, Tracer) for x in given):
        key = tuple(x.data.item() if isinstance(x, Concrete) else x for x in given)
        length: Dim = context.trace.remembered(
            ("arange", key), lambda: _traced_length(*(convert(x, working) for x in given))
        )
        return length
    start, stop, step = (contents(x).item() for x in given)
    if step == 0:
        raise ZeroDivisionError("the step of arange is zero")
    if working == dtypes.INT64:
        return len(range(start, stop, step))
    if not math.isfinite((stop - start) / step):
        raise ValueError(f"arange from {start} to {stop} in steps of {step} has no finite length")
    return max(math.ceil((float(stop) - start) / step), 0)


def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, out_sharding: None = None
) -> Array:
    """Evenly spaced values in `[start, stop)`. Under `jit`, the bounds may be sizes or traced scalars."""
    refuse("arange", out_sharding=out_sharding)
    check_device("arange", device)
    bounds = [*((0, start) if stop is None else (start, stop)), 1 if step is None else step]
    values = promoted(*bounds)
    if any(value.ndim for value in values) or values[0].type.kind == "c":
        raise TypeError(f"arange takes real scalars, but got {', '.join(str(x.type) for x in values)}")
    dtype = values[0].dtype if dtype is None else dtypes.canonical(dtype)
    # Narrow floats cannot count far, and a bound such as 0.1 is not what they hold.
    working = dtypes.FLOAT64 if values[0].type.kind == "f" else dtypes.INT64
    first, stride = (
        literal(bound, working) if type(bound) is float else convert(as_value(bound), working) for bound in bounds[::2]
    )
    length = _range_length(bounds, working)
    if _is_constant(first, 0) and _is_constant(stride, 1):
        return Array(views.iota((length,), 0, dtype))
    return Array(convert(first + views.iota((length,), 0, working) * stride, dtype))


def _is_constant(x: Value, number: int) -> bool:
    return type(x) is Literal and bool(x.data == number)


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop` on a new axis; with `retstep`, the spacing too."""
    check_device("linspace", device)
    (count,) = requested_shape((num,))
    first, last = promoted(start, stop, inexact=True)
    dtype = first.dtype if dtype is None else dtypes.canonical(dtype)
    working = dtypes.promote((first.dtype, first.type.weak), (dtype, False), (dtypes.FLOAT32, False))[0]
    working = dtypes.promote((working, False), (dtypes.inexact(dtype), False))[0]
    first, last = convert(first, working), convert(last, working)
    span, gaps = last - first, size_value(count - bool(endpoint))
    step = span / convert(arithmetic.maximum(gaps, 1), working)
    position = views.reshape(views.iota((count,), 0, dtypes.INT64), (count, *[1] * span.ndim))
    points = convert(position, working) * step + first
    if endpoint:
        points = select(eq(position, gaps) & (gaps > 0), last, points)
    if dtypes.kind(dtype) in "iu":
        points = arithmetic.floor(points)
    result = Array(convert(views.move_axis(points, 0, one_axis(axis, points.ndim)), dtype))
    if not retstep:
        return result
    return result, Array(convert(select(gaps > 0, step, math.nan), dtypes.inexact(dtype)))
