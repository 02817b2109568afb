"""Extending an array or moving its elements along an axis: padding, rolling, repeating and differencing."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import Size, as_dim, as_dims, as_shape, size_value
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.lax.operands import one_axis, promoted
from polyad.numpy.arguments import flat, require_at_least
from polyad.numpy.creation import asarray
from polyad.primitives import arithmetic, views
from polyad.primitives.checks import bind_size, check
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.division import remainder
from polyad.primitives.elementwise import convert, ne
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import Embed, concatenate, slice_axis
from polyad.primitives.support import check_kind, interleaved, replaced, without
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least, larger
from polyad.shapes.polynomial import Dim

__all__ = ["diff", "pad", "repeat", "roll", "tile"]

# For each mode, the element that shows at position i of the endless extension of an axis of size n.
_SOURCES: dict[str, Callable[[Value, Value], Value]] = {
    "edge": lambda i, n: arithmetic.minimum(arithmetic.maximum(i, 0), n - 1),
    "wrap": remainder,
    "reflect": lambda i, n: arithmetic.minimum(remainder(i, 2 * n - 2), remainder(-i, 2 * n - 2)),
    "symmetric": lambda i, n: arithmetic.minimum(remainder(i, 2 * n), remainder(-1 - i, 2 * n)),
}


def _positions(count: Dim) -> Value:
    return views.iota((count,), 0, dtypes.INT64)


def _picked(x: Value, axis: int, indices: Value) -> Value:
    """The slices of `x` at a vector of indices, all of which are in range."""
    windows = Gather((axis,), replaced(x.shape, axis, 1))(x, indices)
    return views.move_axis(views.reshape(windows, without(windows.shape, [axis + 1])), 0, axis)


def _is_several(x: Any) -> bool:
    return isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0


def _pairs(given: Any, rank: int, name: str) -> list[tuple[Any, Any]]:
    """A (before, after) pair for each axis, from anything that broadcasts to shape (rank, 2)."""
    rows = list(given) if _is_several(given) else [given]
    table = (
        [list(row) if _is_several(row) else [row] for row in rows] if any(map(_is_several, rows)) else [rows]
    )
    if len(table) not in (1, rank) or any(len(row) not in (1, 2) or _is_several(row[0]) for row in table):
        raise ShapeError(f"pad: {name} is a number, a pair or a pair for each of {rank} axes, not {given}")
    return [(row[0], row[-1]) for row in (table * rank if len(table) == 1 else table)]


def _pad_with_constants(x: Value, widths: list[tuple[Dim, ...]], constants: Any) -> Value:
    if type(constants) in (int, float) and constants == 0 and not np.signbit(constants) and x.ndim:
        shape = tuple(size + low + high for size, (low, high) in zip(x.shape, widths, strict=True))
        return Embed(tuple(low for low, _ in widths), shape, (1,) * x.ndim)(x)
    for axis, fills in enumerate(_pairs(constants, x.ndim, "constant_values")):
        before, after = (
            views.broadcast_to(asarray(fill, x.dtype)._value, replaced(x.shape, axis, width))
            for fill, width in zip(fills, widths[axis], strict=True)
        )
        x = concatenate([before, x, after], axis)
    return x


def pad(array: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Array:
    """Extend each axis at both ends. The modes are constant, empty, edge, reflect, symmetric and wrap."""
    if mode not in ("constant", "empty", *_SOURCES):
        raise NotImplementedError(f"pad has no mode {mode!r}; it has constant, empty, {', '.join(_SOURCES)}")
    x = as_value(array)
    if isinstance(pad_width, dict):
        by_axis = {one_axis(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [_pairs(by_axis.get(axis, 0), 1, "pad_width")[0] for axis in range(x.ndim)]
    widths = [as_dims(pair) for pair in _pairs(pad_width, x.ndim, "pad_width")]
    for width in (width for pair in widths for width in pair):
        require_at_least(width, 0, f"pad takes no negative widths, but got {pad_width}")
    constants = kwargs.pop("constant_values", 0) if mode == "constant" else 0
    if kwargs and not (mode in ("reflect", "symmetric") and kwargs == {"reflect_type": "even"}):
        raise ValueError(f"pad does not support {kwargs} in mode {mode!r}")
    if mode not in _SOURCES:
        return Array(_pad_with_constants(x, widths, constants))
    for axis, (low, high) in enumerate(widths):
        if low == high == 0:
            continue
        size = x.shape[axis]
        require_at_least(size, 1, f"pad cannot extend the empty axis {axis} in mode {mode!r}")
        before, after = (
            _picked(x, axis, _SOURCES[mode](_positions(width) + size_value(start), size_value(size)))
            for start, width in ((-low, low), (size, high))
        )
        x = concatenate([before, x, after], axis)
    return Array(x)


def _rolled(x: Value, shift: Any, axis: int) -> Value:
    size = x.shape[axis]
    if isinstance(shift, int | np.integer | Size):
        steps = as_dim(shift)
        if isinstance(steps, int) and isinstance(size, int):
            steps %= size or 1
        cut = size - steps if at_least(steps, 0) else -steps
        if at_least(cut, 0) and at_least(size, cut):
            return concatenate([slice_axis(x, axis, cut, size - cut), slice_axis(x, axis, 0, cut)], axis)
    amount, n = as_value(shift), size_value(size)
    check_kind("the shift of roll", amount.type, "iu")
    return _picked(x, axis, remainder(_positions(size) - remainder(convert(amount, dtypes.INT64), n), n))


def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    """Move the elements along axes, or through the flattened array. Those that leave come back at the start."""
    x = as_value(a)
    if axis is None:
        return Array(views.reshape(roll(Array(flat(x)), shift, 0)._value, x.shape))
    shifts, axes = (list(given) if _is_several(given) else [given] for given in (shift, axis))
    if len(shifts) != len(axes):
        if 1 not in (len(shifts), len(axes)):
            raise ShapeError(f"roll needs one shift per axis, but got {shift} and {axis}")
        shifts, axes = shifts * len(axes), axes * len(shifts)
    for steps, along in zip(shifts, axes, strict=True):
        x = _rolled(x, steps, one_axis(along, x.ndim))
    return Array(x)


def tile(A: Any, reps: Any) -> Array:
    """Repeat the whole array, `reps[k]` times along axis k. The shorter of the two gets leading ones."""
    x, counts = as_value(A), as_shape(reps)
    rank = max(x.ndim, len(counts))
    sizes, counts = ((1,) * (rank - len(shape)) + shape for shape in (x.shape, counts))
    inner = tuple(range(1, 2 * rank, 2))
    spread = views.Broadcast(interleaved(counts, inner, sizes), inner)(views.reshape(x, sizes))
    return Array(views.reshape(spread, tuple(map(operator.mul, counts, sizes))))


def _repeated_indices(counts: Value, size: Dim, total: Any) -> Value:
    """Each index as often as its count says. If `total` is more than their sum, the last index fills the rest."""
    check_kind("the counts of repeat", counts.type, "iu")
    counts = convert(counts, dtypes.INT64)
    check(counts < 0, counts, ValueError, "repeat takes no negative counts, but got {}")
    if total is not None:
        (length,) = as_shape((total,))
        if length != 0:
            require_at_least(size, 1, f"repeat cannot make {length} elements from an empty axis")
    elif isinstance(counts, Concrete) and (counts.data.size != 1 or isinstance(size, int)):
        length = int(counts.data.sum()) if counts.data.size != 1 else int(counts.data.sum()) * size
    else:
        length = bind_size(reduce_sum(views.broadcast_to(counts, (size,)), [0]), "length")
    ends = Cumulative("add", 0, False, exclusive=False)(views.broadcast_to(counts, (size,)))
    marks = views.zeros(ArrayType((length,), dtypes.INT64))
    marks = Scatter("add", (0,))(marks, views.full(ArrayType((size, 1), dtypes.INT64), 1), ends)
    return arithmetic.minimum(Cumulative("add", 0, False, exclusive=False)(marks), size_value(size - 1))


def repeat(a: Any, repeats: Any, axis: int | None = None, *, total_repeat_length: Any = None) -> Array:
    """Repeat each slice along `axis`, or each element: all equally often, or each by its own count."""
    x = as_value(a)
    x, axis = (flat(x), 0) if axis is None else (x, one_axis(axis, x.ndim))
    size = x.shape[axis]
    if not isinstance(repeats, int | np.integer | Size) or total_repeat_length is not None:
        return Array(_picked(x, axis, _repeated_indices(asarray(repeats)._value, size, total_repeat_length)))
    count = as_dim(repeats)
    require_at_least(count, 0, f"repeat takes no negative counts, but got {count}")
    spread = views.Broadcast(
        interleaved(x.shape, [axis + 1], [count]), without(range(x.ndim + 1), [axis + 1])
    )
    return Array(views.reshape(spread(x), replaced(x.shape, axis, size * count)))


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """Each element less the one before it, `n` times over. For booleans, whether they differ."""
    x = as_value(a)
    axis = one_axis(axis, x.ndim)
    if operator.index(n) < 0:
        raise ValueError(f"diff takes no negative order, but got {n}")
    if n and (prepend is not None or append is not None):
        edge = replaced(x.shape, axis, 1)
        pieces = promoted(*(piece for piece in (prepend, a, append) if piece is not None))
        x = concatenate([piece if piece.ndim else views.broadcast_to(piece, edge) for piece in pieces], axis)
    for _ in range(n):
        size = larger(x.shape[axis] - 1, 0)
        later, earlier = slice_axis(x, axis, x.shape[axis] - size, size), slice_axis(x, axis, 0, size)
        x = ne(later, earlier) if x.dtype == dtypes.BOOL else later - earlier
    return Array(x)
