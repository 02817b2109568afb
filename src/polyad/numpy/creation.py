"""Making arrays: from other data, or filled with one value."""

from __future__ import annotations

from array import array as PackedArray
from collections.abc import Iterator
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value, before_cast, type_of
from polyad.core.size import Size
from polyad.core.trace import context
from polyad.core.types import ArrayType, same_shape
from polyad.core.values import Concrete, Resident, Value, literal, unmasked
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.lax.operands import promoted
from polyad.lax.over_rows import on_elements
from polyad.numpy.arguments import placed, refuse, requested_shape
from polyad.primitives import views
from polyad.primitives.elementwise import convert
from polyad.primitives.slicing import stack
from polyad.shapes.capacity import check_rank
from polyad.shapes.errors import ShapeError

NESTS = (list, tuple, range)
_BUFFERS = (memoryview, bytearray, PackedArray)


def _leaves(nest: Any, rank: int = 1) -> Iterator[Any]:
    """The leaves, with one Python number standing for all those of its type in the same list."""
    check_rank(rank)
    kinds = set(map(type, nest))
    if kinds <= dtypes.PYTHON_KINDS.keys():
        yield from (kind() for kind in kinds)
        return
    for item in nest:
        if isinstance(item, NESTS):
            yield from _leaves(item, rank + 1)
        else:
            yield item


def _stacked(nest: Any, dtype: DType) -> Value:
    if not isinstance(nest, NESTS):
        return convert(as_value(nest), dtype) if isinstance(nest, Array | Size) else _value_of(nest, dtype)
    if not nest:
        return views.zeros(ArrayType((0,), dtype))
    rows = [_stacked(item, dtype) for item in nest]
    for row in rows:
        if not same_shape(row.shape, rows[0].shape):
            raise ShapeError(f"cannot make one array of items with shapes {rows[0].shape} and {row.shape}")
    return stack(rows, 0)


def _value_of(x: Any, dtype: DType | None) -> Value:
    if isinstance(x, NESTS):
        leaves = list(_leaves(x))
        if dtype is None:
            types = {type_of(leaf)[1:] for leaf in leaves}
            dtype = dtypes.promote(*types)[0] if types else dtypes.default("f")
        if all(type(leaf) in dtypes.PYTHON_KINDS for leaf in leaves):
            return Concrete(np.array(x, dtype))
        return _stacked(x, dtype)
    if isinstance(x, _BUFFERS):
        x = np.asarray(memoryview(x))
    elif isinstance(x, np.ndarray):
        x = unmasked(x)
    if dtype is None:
        return promoted(x)[0]
    if type(x) is int:
        # NumPy raises if it does not fit, and takes those that only uint64 or a float can hold.
        return literal(x, dtype)
    return convert(before_cast(x), dtype)


@boundary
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
    if device is not None:
        return placed("asarray", asarray(a, dtype, copy=copy), device)
    if copy is False:
        if isinstance(a, Array) and (dtype is None or a.dtype == dtype):
            return a
        raise ValueError("asarray cannot convert this without a copy; leave out copy=False")
    return Array(_value_of(a, None if dtype is None else dtypes.canonical(dtype)))


@boundary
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


@on_elements
def copy(a: Any, order: str | None = None) -> Array:
    """An equal array, which can be assigned to without changing `a`."""
    return Array(as_value(a))


@on_elements
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    """Convert the elements. Floats saturate on the way to integers, and NaN gives 0.

    Elements that need no converting are never copied. Without `copy`, the result is then `x` itself.
    """
    result = convert(value := before_cast(x), dtypes.canonical(dtype))
    return placed("astype", x if not copy and isinstance(x, Array) and result is value else Array(result), device)


@boundary
def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array of the given shape, with `fill_value` broadcast to it."""
    fill = asarray(fill_value, dtype, device=device, out_sharding=out_sharding)._value
    return Array(views.broadcast_to(fill, requested_shape(shape)))


@boundary
def zeros(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array of zeros."""
    return full(shape, 0, float if dtype is None else dtype, device=device, out_sharding=out_sharding)


@boundary
def ones(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array of ones."""
    return full(shape, 1, float if dtype is None else dtype, device=device, out_sharding=out_sharding)


@boundary
def empty(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """An array that is yet to be filled. It holds zeros."""
    return zeros(shape, dtype, device=device, out_sharding=out_sharding)


@boundary
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None
) -> Array:
    """As `full`, with the shape, dtype and device of `a` unless they are given."""
    like = type_of(a)
    if device is None and type(a) is Array and isinstance(a._value, Resident) and not context.trace.compiling:
        device = a._value.device
    fill = asarray(fill_value, like.dtype if dtype is None else dtype, device=device, out_sharding=out_sharding)._value
    fill = convert(fill, fill.dtype, like.weak and dtype is None)
    return Array(views.broadcast_to(fill, like.shape if shape is None else requested_shape(shape)))


@boundary
def zeros_like(a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """Zeros with the shape and dtype of `a`."""
    return full_like(a, 0, dtype, shape, device=device, out_sharding=out_sharding)


@boundary
def ones_like(a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None) -> Array:
    """Ones with the shape and dtype of `a`."""
    return full_like(a, 1, dtype, shape, device=device, out_sharding=out_sharding)


@boundary
def empty_like(prototype: Any, dtype: Any = None, shape: Any = None, *, device: Any = None) -> Array:
    """An array like `prototype` that is yet to be filled. It holds zeros."""
    return zeros_like(prototype, dtype, shape, device=device)
