"""Joining arrays together and cutting them apart."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import Size, as_dim
from polyad.core.types import same_shape, same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax import shapes as lax_shapes
from polyad.lax.operands import one_axis, promoted
from polyad.numpy.arguments import refuse, several
from polyad.numpy.shapes import atleast_1d, atleast_2d, atleast_3d, expand_dims
from polyad.primitives import slicing, views
from polyad.primitives.elementwise import convert
from polyad.shapes.atoms import floordiv, minimum, mod
from polyad.shapes.capacity import check_rank
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least, larger, pin, smaller
from polyad.shapes.polynomial import Dim


def _pieces(function: str, arrays: Any, dtype: Any) -> list[Value]:
    pieces = several(function, arrays)
    if dtype is None:
        return promoted(*pieces)
    return [convert(as_value(piece), dtypes.canonical(dtype)) for piece in pieces]


def _is_stacked(arrays: Any) -> bool:
    """One array stands for the sequence of its rows, and their number may be symbolic."""
    return type(arrays) is Array and arrays.ndim > 0 and not isinstance(arrays._value.shape[0], int)


@boundary
def concatenate(arrays: Any, axis: int | None = 0, dtype: Any = None) -> Array:
    """Join along an existing axis. With `axis=None`, flatten first."""
    if _is_stacked(arrays) and axis is not None and arrays.ndim > 1:
        (whole,), axis = _pieces("concatenate", [arrays], dtype), one_axis(axis, arrays.ndim - 1)
        count, *shape = whole.shape
        shape[axis] *= count
        return Array(views.reshape(views.move_axis(whole, 0, axis), tuple(shape)))
    pieces = _pieces("concatenate", arrays, dtype)
    if axis is None:
        pieces, axis = list(map(views.flat, pieces)), 0
    if not pieces[0].ndim:
        raise ShapeError("cannot concatenate scalars; use stack")
    return Array(slicing.concatenate(pieces, one_axis(axis, pieces[0].ndim)))


@boundary
def concat(arrays: Any, /, *, axis: int | None = 0) -> Array:
    """The array API's name for `concatenate`."""
    return concatenate(arrays, axis)


@boundary
def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    """`arr` followed by `values`, both flattened unless there is an `axis`."""
    return concatenate([arr, values], axis)


@boundary
def stack(arrays: Any, axis: int = 0, out: None = None, dtype: Any = None) -> Array:
    """Join arrays of one shape along a new axis."""
    refuse("stack", out=out)
    if _is_stacked(arrays):
        return Array(views.move_axis(_pieces("stack", [arrays], dtype)[0], 0, one_axis(axis, arrays.ndim)))
    pieces = _pieces("stack", arrays, dtype)
    shape = pieces[0].shape
    for piece in pieces:
        if not same_shape(piece.shape, shape):
            raise ShapeError(f"stack takes arrays of one shape, but got {shape} and {piece.shape}")
    return Array(slicing.stack(pieces, one_axis(axis, len(shape) + 1)))


@boundary
def hstack(tup: Any, dtype: Any = None) -> Array:
    """Join along the second axis, or along the only one."""
    if _is_stacked(tup) and tup.ndim > 1:
        return concatenate(tup, int(tup.ndim > 2), dtype)
    pieces = list(map(atleast_1d, several("hstack", tup)))
    return concatenate(pieces, int(pieces[0].ndim > 1), dtype)


@boundary
def vstack(tup: Any, dtype: Any = None) -> Array:
    """Join along the first axis, taking vectors as rows."""
    if _is_stacked(tup) and tup.ndim > 1:
        return (concatenate if tup.ndim > 2 else stack)(tup, 0, dtype=dtype)
    return concatenate(map(atleast_2d, tup), 0, dtype)


@boundary
def dstack(tup: Any, dtype: Any = None) -> Array:
    """Join along the third axis."""
    return concatenate(map(atleast_3d, tup), 2, dtype)


@boundary
def column_stack(tup: Any) -> Array:
    """Join along the second axis, taking vectors as columns."""
    pieces = _pieces("column_stack", tup, None)
    columns = [x if x.ndim > 1 else views.reshape(x, (*(x.shape or (1,)), 1)) for x in pieces]
    return Array(slicing.concatenate(columns, 1))


def _depth(blocks: Any, above: int = 0) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("block arranges its arrays in lists, not in tuples")
    if not isinstance(blocks, list):
        return 0
    check_rank(above + 1)
    depths = {_depth(inner, above + 1) for inner in several("block", blocks)}
    if len(depths) > 1:
        raise ValueError(f"block takes lists that nest equally deep, but got depths {sorted(depths)}")
    return depths.pop() + 1


@boundary
def block(arrays: Any) -> Array:
    """Join nested lists of arrays: the innermost lists along the last axis, the next along the one before."""

    def joined(blocks: Any, depth: int) -> Array:
        if not depth:
            return Array(as_value(blocks))
        pieces = [joined(inner, depth - 1) for inner in blocks]
        rank = max(depth, *(piece.ndim for piece in pieces))
        return concatenate([expand_dims(piece, range(rank - piece.ndim)) for piece in pieces], -depth)

    return joined(arrays, _depth(arrays))


def _position(index: Any, size: Dim) -> Dim:
    """Where a slice that ends at `index` ends."""
    position = as_dim(index)
    if at_least(position, 0) is False:
        return larger(position + size, 0)
    return smaller(position, size)


def _split(ary: Any, cuts: Any, axis: int, evenly: bool) -> list[Array]:
    x = as_value(ary)
    axis = one_axis(axis, x.ndim)
    size = x.shape[axis]
    if not isinstance(cuts, Size) and np.iterable(cuts):
        edges = [0, *(_position(cut, size) for cut in cuts), size]
    else:
        count = pin(as_dim(cuts))
        if count < 1:
            raise ValueError(f"cannot split an array into {count} pieces")
        each, extra = floordiv(size, count), mod(size, count)
        if evenly and not same_size(each * count, size):
            raise ShapeError(f"cannot split an axis of size {size} into {count} equal pieces; use array_split")
        edges = [k * each + (0 if evenly else minimum(k, extra)) for k in range(count)] + [size]
    return [Array(slicing.slice_axis(x, axis, a, larger(b - a, 0))) for a, b in itertools.pairwise(edges)]


@boundary
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cut an axis at the given positions, or into a number of equal pieces."""
    return _split(ary, indices_or_sections, axis, evenly=True)


@boundary
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """As `split`, but the first pieces are one longer if the size does not divide."""
    return _split(ary, indices_or_sections, axis, evenly=False)


@boundary
def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the first axis."""
    return split(ary, indices_or_sections, 0)


@boundary
def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the second axis, or the only one."""
    return split(ary, indices_or_sections, int(as_value(ary).ndim > 1))


@boundary
def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the third axis."""
    return split(ary, indices_or_sections, 2)


@boundary
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, each without that axis."""
    return lax_shapes.unstack(x, axis)
