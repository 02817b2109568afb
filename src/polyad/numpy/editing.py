"""Putting elements into an array and taking them out.

The functions that NumPy runs in place do so here too, by assignment. With `inplace=False` they give a copy.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core.array import Array
from polyad.core.size import as_size, size_value
from polyad.core.types import same_size
from polyad.core.values import Concrete
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import many_axes
from polyad.lax.shapes import broadcast_shapes
from polyad.lax.windows import Mode, as_indices, policy_of
from polyad.numpy import reductions
from polyad.numpy.arguments import along, check_choice, dims, forbid, refuse, requested_shape, require_vector
from polyad.numpy.creation import array, asarray, astype, common, ones, zeros_like
from polyad.numpy.cumulative import cumsum
from polyad.numpy.filters import compress, flatnonzero
from polyad.numpy.index_terms import integers_like
from polyad.numpy.indexing import take_along_axis, windows_along
from polyad.numpy.joining import stack
from polyad.numpy.logic import not_equal, where
from polyad.numpy.ranges import arange
from polyad.numpy.selection import broadcast_values
from polyad.numpy.shapes import broadcast_arrays, broadcast_to, expand_dims, moveaxis, reshape
from polyad.numpy.sorting import argsort
from polyad.primitives import views
from polyad.primitives.support import replaced, without
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import smaller
from polyad.shapes.polynomial import Dim, product


def delivered(function: str, target: Any, result: Array, inplace: bool) -> Any:
    """The result, or None once it has been assigned to the target."""
    if not inplace:
        return result
    if not isinstance(target, Array):
        raise TypeError(f"{function} cannot change a {type(target).__name__}; pass inplace=False and use the result")
    target[...] = result
    return None


def _cycled(values: Array, positions: Array) -> Array:
    """The elements at these positions of the endless repetition of `values`, or zeros if there are none."""
    return asarray(values.ravel().at[positions % values.size].get(mode="fill", fill_value=0))


def _supplied(function: str, values: Any, like: Array, positions: Array) -> Array:
    """`_cycled`, where a position that is not negative needs a value."""
    given = asarray(values, like.dtype)
    forbid((positions >= 0) & (asarray(given.size) < 1), ValueError, f"{function} got an empty array of values")
    return _cycled(given, positions)


@boundary
def resize(a: Any, new_shape: Any) -> Array:
    """An array of the new shape, filled with as many repetitions of `a` as it takes."""
    shape = requested_shape(new_shape)
    return reshape(_cycled(asarray(a), arange(as_size(product(shape)))), shape)


def confined(function: str, indices: Any, size: Any, mode: str) -> Array:
    """Integers from 0 up to `size`. One that is not raises, wraps or is clipped, as `mode` says."""
    check_choice(function, "mode", mode, ("raise", "wrap", "clip"))
    given = Array(integers_like(indices))
    index = astype(Array(as_indices(function, astype(given, int) if given.dtype == bool else given)), int)
    index = index % size if mode == "wrap" else index.clip(0, size - 1) if mode == "clip" else index
    forbid((index < 0) | (index >= size), ValueError, f"{function}: index {{}} is out of bounds", index)
    return index


@boundary
def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Array:
    """For each integer in `a`, the element at its place in the choice with that number."""
    refuse("choose", out=out)
    table = stack(broadcast_arrays(*common(*choices))) if isinstance(choices, list | tuple) else asarray(choices)
    index = confined("choose", a, table.shape[0], mode)
    shape = broadcast_shapes(dims(index), dims(table)[1:])
    table = expand_dims(table, range(1, len(shape) + 2 - table.ndim))
    return astype(reshape(take_along_axis(table, broadcast_to(index, (1, *shape)), 0, "clip"), shape), table.dtype)


@boundary
def put(a: Any, ind: Any, v: Any, mode: str | None = None, *, inplace: bool = True) -> Any:
    """Set the elements at these indices of the flattened array. `v` is repeated if it is too short."""
    x, index = asarray(a), Array(integers_like(ind)).ravel()
    if mode not in (None, "raise"):
        index = confined("put", index, x.size, mode)
    result = x.ravel().at[index].set(_supplied("put", v, x, arange(index.size)))
    return delivered("put", a, reshape(result, dims(x)), inplace)


@boundary
def place(arr: Any, mask: Any, vals: Any, *, inplace: bool = True) -> Any:
    """Set the elements where `mask` holds to successive `vals`, which are repeated if they are too few."""
    x, chosen = asarray(arr), asarray(mask, bool).ravel()
    if not same_size(dims(chosen)[0], product(dims(x))):
        raise ShapeError(f"place: a mask of {dims(chosen)[0]} elements does not fit an array of shape {dims(x)}")
    result = where(chosen, _supplied("place", vals, x, cumsum(chosen) - 1), x.ravel())
    return delivered("place", arr, reshape(result, dims(x)), inplace)


@boundary
def put_along_axis(
    arr: Any, indices: Any, values: Any, axis: int | None, inplace: bool = True, *, mode: Mode = None
) -> Any:
    """Set the elements that `take_along_axis` would read."""
    given = asarray(arr)
    x, position = along(given._value, axis)
    windows = windows_along("put_along_axis", x, indices, position, policy_of(mode, writing=True), True)
    updates = broadcast_values(asarray(values, x.dtype)._value, windows.positions)
    result = Array(windows.write(x, views.reshape(updates, windows.shape)))
    return delivered("put_along_axis", arr, reshape(result, dims(given)), inplace)


@boundary
def fill_diagonal(a: Any, val: Any, wrap: bool = False, *, inplace: bool = True) -> Any:
    """Set the main diagonal, repeating `val`. With `wrap`, it starts again lower down a tall matrix."""
    x = asarray(a)
    shape = dims(x)
    if x.ndim < 2 or (x.ndim > 2 and not all(same_size(size, shape[0]) for size in shape)):
        raise ShapeError(f"fill_diagonal takes a matrix, or an array with equal sizes, but got shape {shape}")
    if wrap and x.ndim == 2:
        steps = arange(as_size(-floordiv(-product(shape), shape[1] + 1)))
        places = steps * as_size(shape[1] + 1)
        index: tuple[Array, ...] = places // x.shape[1], places % x.shape[1]
    else:
        steps = arange(as_size(smaller(shape[0], shape[1])))
        index = (steps,) * x.ndim
    return delivered("fill_diagonal", a, x.at[index].set(_supplied("fill_diagonal", val, x, steps)), inplace)


def _number_left(index: Array, length: Dim, distinct: bool) -> Dim | None:
    """How many slices survive `delete`, if that is known before the code runs."""
    value = index._value
    if index.dtype == bool:
        return int(np.sum(~value.data)) if isinstance(value, Concrete) else None
    if isinstance(value, Concrete):
        named = set(value.data.ravel().tolist())
        if isinstance(length, int):
            return length - len({k % (length or 1) for k in named})
        if len({k < 0 for k in named}) < 2:  # Otherwise the length decides whether two name one place.
            return length - len(named)
    return length - product(value.shape) if distinct or not index.ndim else None


@boundary
def delete(arr: Any, obj: Any, axis: int | None = None, *, assume_unique_indices: bool = False) -> Array:
    """The array without the slices that an integer, a slice, integers or a mask select along an axis."""
    x, position = along(asarray(arr)._value, axis)
    length = x.shape[position]
    index = arange(as_size(length))[obj] if isinstance(obj, slice) else Array(integers_like(obj))
    if index.dtype == bool:
        require_vector("delete, given a mask,", index)
    kept = ones(length, bool).at[index].set(False)
    if (left := _number_left(index, length, assume_unique_indices or isinstance(obj, slice))) is None:
        return compress(kept, Array(x), position)
    forbid(not_equal(kept.sum(), as_size(left)), ValueError, "delete: an index is repeated or out of bounds")
    return compress(kept, Array(x), position, size=as_size(left))


@boundary
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    """The array with `values` put before the given indices along an axis. One index may take many values."""
    x, position = along(asarray(arr)._value, axis)
    length, new = as_size(x.shape[position]), array(values, x.dtype, ndmin=x.ndim)
    index = arange(length)[obj] if isinstance(obj, slice) else Array(integers_like(obj))
    if index.ndim > 1:
        raise ShapeError(f"insert takes an index or a vector of them, but got shape {dims(index)}")
    index = flatnonzero(index) if index.dtype == bool else astype(Array(as_indices("insert", index)), int)
    forbid((index < -length) | (index > length), IndexError, "insert: index {} is out of bounds", index)
    if dims(index) in ((), (1,)):
        new = new if index.ndim else moveaxis(new, 0, position)
        index = broadcast_to(index, dims(new)[position])
    index = where(index < 0, index + length, index)
    places = index.at[argsort(index)].add(arange(index.size))  # Each moves up by the number put in before it.
    total, before = x.shape[position] + dims(index)[0], (slice(None),) * position
    others = flatnonzero(ones(total, bool).at[places].set(False), size=length)
    result = zeros_like(Array(x), shape=replaced(x.shape, position, total)).at[(*before, others)].set(Array(x))
    return asarray(result.at[(*before, places)].set(new))


@boundary
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Array:
    """The array without the slices of zeros at the front ("f") or back ("b") of some axes, by default all."""
    check_choice("trim_zeros", "trim", trim := trim.lower(), ("fb", "bf", "f", "b"))
    x = asarray(filt)
    cuts = [slice(None)] * x.ndim
    for k in many_axes(axis, x.ndim):
        used, places = reductions.any(x, without(range(x.ndim), [k])), arange(x.shape[k])
        first = reductions.min(places, where=used, initial=Array(size_value(dims(x)[k])))
        last = reductions.max(places, where=used, initial=-1)
        cuts[k] = slice(first if "f" in trim else None, last + 1 if "b" in trim else None)
    return asarray(x[tuple(cuts)])
