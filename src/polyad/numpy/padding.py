"""Extending an array or moving its elements along an axis: padding, rolling, tiling and differencing."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import Size, as_dim, as_dims, as_size, size_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax import shapes as lax_shapes
from polyad.lax.operands import one_axis, promoted
from polyad.lax.slicing import take_axis
from polyad.numpy import reductions
from polyad.numpy.arguments import check_choice, is_several, requested_shape, require_at_least
from polyad.numpy.creation import full_like
from polyad.numpy.mapping import apply_along_axis
from polyad.numpy.quantiles import median
from polyad.numpy.ranges import linspace
from polyad.numpy.shapes import flip
from polyad.numpy.statistics import mean
from polyad.primitives import arithmetic, views
from polyad.primitives.division import floor_divide, remainder
from polyad.primitives.elementwise import convert, ne, select
from polyad.primitives.slicing import Embed, concatenate, slice_axis
from polyad.primitives.support import check_kind, replaced
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least, larger, smaller
from polyad.shapes.polynomial import Dim

# For each mode, the element that shows at position i of the endless extension of an axis of size n.
SOURCES: dict[str, Callable[[Value, Value], Value]] = {
    "edge": lambda i, n: arithmetic.minimum(arithmetic.maximum(i, 0), n - 1),
    "wrap": remainder,
    "reflect": lambda i, n: arithmetic.minimum(remainder(i, 2 * n - 2), remainder(-i, 2 * n - 2)),
    "symmetric": lambda i, n: arithmetic.minimum(remainder(i, 2 * n), remainder(-1 - i, 2 * n)),
}
_STATISTICS: dict[str, Any] = {"maximum": reductions.max, "minimum": reductions.min, "mean": mean, "median": median}
# Every mode, and the name of its one option if it has any.
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(["empty", "edge", "wrap"], ""),
    **dict.fromkeys(["reflect", "symmetric"], "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
}


def _positions(count: Dim) -> Value:
    return views.iota((count,), 0, dtypes.INT64)


def _pairs(given: Any, rank: int, name: str) -> list[tuple[Any, Any]]:
    """A (before, after) pair for each axis, from anything that broadcasts to shape (rank, 2)."""
    rows = list(given) if is_several(given) else [given]
    table = [list(row) if is_several(row) else [row] for row in rows] if any(map(is_several, rows)) else [rows]
    if len(table) not in (1, rank) or any(len(row) not in (1, 2) or is_several(row[0]) for row in table):
        raise ShapeError(f"pad: {name} is a number, a pair or a pair for each of {rank} axes, not {given}")
    return [(row[0], row[-1]) for row in (table * rank if len(table) == 1 else table)]


def _pad_with_constants(x: Value, widths: list[tuple[Dim, ...]], constants: Any) -> Value:
    if type(constants) in (int, float) and constants == 0 and not np.signbit(constants) and x.ndim:
        shape = tuple(size + low + high for size, (low, high) in zip(x.shape, widths, strict=True))
        return Embed(tuple(low for low, _ in widths), shape, (1,) * x.ndim)(x)
    for axis, fills in enumerate(_pairs(constants, x.ndim, "constant_values")):
        before, after = (
            views.broadcast_to(full_like(Array(x), fill, shape=())._value, replaced(x.shape, axis, width))
            for fill, width in zip(fills, widths[axis], strict=True)
        )
        x = concatenate([before, x, after], axis)
    return x


def _copied(x: Value, axis: int, positions: Value, mode: str, odd: bool) -> Value:
    """The endless extension of an axis, at some positions."""
    n = size_value(x.shape[axis])
    copies = take_axis(x, SOURCES[mode](positions, n), axis)
    if not odd:
        return copies
    # Each odd reflection takes what it reflects from twice an edge, so both edges build up with every period.
    period = 2 * n - 2 if mode == "reflect" else 2 * n
    positions = views.reshape(positions, positions.shape + (1,) * (x.ndim - 1 - axis))
    periods, mirrored = floor_divide(positions, period), remainder(positions, period) >= n
    result = select(mirrored, -copies, copies)
    for place, times in ((0, -periods), (x.shape[axis] - 1, periods + convert(mirrored, dtypes.INT64))):
        result += select(ne(times, 0), convert(2 * times, x.dtype) * slice_axis(x, axis, place, 1), 0)
    return result


def _margin(x: Value, axis: int, after: bool, width: Dim, mode: str, setting: Any) -> Value:
    """What goes before or after an axis. `setting` is that end's value of the mode's option."""
    size = x.shape[axis]
    if mode in SOURCES:
        check_choice("pad", "reflect_type", setting, (None, "even", "odd"))
        return _copied(x, axis, _positions(width) + size_value(size if after else -width), mode, setting == "odd")
    count = 1 if mode == "linear_ramp" else size if setting is None else smaller(as_dim(setting), size)
    require_at_least(count, 1, f"pad: stat_length must be at least 1, but got {setting}")
    near = Array(slice_axis(x, axis, size - count if after else 0, count))
    if mode == "linear_ramp":
        ramp = linspace(setting, near.squeeze(axis), width, False, dtype=x.dtype, axis=axis)
        return convert(as_value(flip(ramp, axis) if after else ramp), x.dtype, x.type.weak)
    level = as_value(_STATISTICS[mode](near, axis, keepdims=True))
    if level.type.kind != x.type.kind:
        level = arithmetic.round_to_even(level)
    return views.broadcast_to(convert(level, x.dtype, x.type.weak), replaced(x.shape, axis, width))


def _pad_by_function(x: Value, widths: list[tuple[Dim, ...]], function: Callable[..., Any], options: Any) -> Array:
    """The function fills in the ends of each line, by assigning to it or by returning a new one."""

    def filled(line: Array, axis: int) -> Any:
        result = function(line := line.copy(), tuple(map(as_size, widths[axis])), axis, options)
        return line if result is None else result

    padded = Array(_pad_with_constants(x, widths, 0))
    for axis in range(x.ndim):
        padded = apply_along_axis(filled, axis, padded, axis)
    return padded


@boundary
def pad(array: Any, pad_width: Any, mode: str | Callable[..., Any] = "constant", **kwargs: Any) -> Array:
    """Extend each axis at both ends, with any of NumPy's modes and their options."""
    x = as_value(array)
    if isinstance(pad_width, dict):
        by_axis = {one_axis(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [_pairs(by_axis.get(axis, 0), 1, "pad_width")[0] for axis in range(x.ndim)]
    widths = [as_dims(pair) for pair in _pairs(pad_width, x.ndim, "pad_width")]
    for width in (width for pair in widths for width in pair):
        require_at_least(width, 0, f"pad takes no negative widths, but got {widths}")
    if callable(mode):
        return _pad_by_function(x, widths, mode, kwargs)
    check_choice("pad", "mode", mode, tuple(_OPTIONS))
    option = _OPTIONS[mode]
    setting = kwargs.pop(option, 0 if option.endswith("values") else None)
    if kwargs:
        raise ValueError(f"pad does not support {kwargs} in mode {mode!r}")
    if mode in ("constant", "empty"):
        return Array(_pad_with_constants(x, widths, 0 if setting is None else setting))
    settings = [(setting, setting)] * x.ndim if mode in SOURCES else _pairs(setting, x.ndim, option)
    for axis, (low, high) in enumerate(widths):
        if low == high == 0:
            continue
        require_at_least(x.shape[axis], 1, f"pad cannot extend the empty axis {axis} in mode {mode!r}")
        before = _margin(x, axis, False, low, mode, settings[axis][0])
        x = concatenate([before, x, _margin(x, axis, True, high, mode, settings[axis][1])], axis)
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
    return take_axis(x, remainder(_positions(size) - remainder(convert(amount, dtypes.INT64), n), n), axis)


@boundary
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    """Move the elements along axes, or through the flattened array. They wrap round at the ends."""
    x = as_value(a)
    if axis is None:
        return Array(views.reshape(roll(Array(views.flat(x)), shift, 0)._value, x.shape))
    shifts, axes = (list(given) if is_several(given) else [given] for given in (shift, axis))
    if len(shifts) != len(axes):
        if 1 not in (len(shifts), len(axes)):
            raise ShapeError(f"roll needs one shift per axis, but got {shift} and {axis}")
        shifts, axes = shifts * len(axes), axes * len(shifts)
    for steps, along in zip(shifts, axes, strict=True):
        x = _rolled(x, steps, one_axis(along, x.ndim))
    return Array(x)


@boundary
def tile(A: Any, reps: Any) -> Array:
    """Repeat the whole array, `reps[k]` times along axis k. The shorter of the two gets leading ones."""
    counts = tuple(map(as_size, requested_shape(reps)))
    x = lax_shapes.broadcast_to_rank(A, len(counts))
    return lax_shapes.tile(x, (1,) * (x.ndim - len(counts)) + counts)


@boundary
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
