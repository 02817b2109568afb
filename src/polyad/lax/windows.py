"""What indexing by data comes down to: starts that are checked, clipped or dropped, and windows at them."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from polyad.api.vmap import vmap
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.values import Concrete, Value, literal
from polyad.diagnostics.lines import current_line
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.ir.expressions import DType
from polyad.lax.loops import scan
from polyad.lax.operands import operand
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.checks import BoundsCheck, Trusted, WrapCheck
from polyad.primitives.combiners import ON_BOOLEANS
from polyad.primitives.elementwise import convert, select
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.scattered_products import ScatterProduct
from polyad.primitives.views import broadcast_to, flat, iota, reshape
from polyad.settings import config
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape
from polyad.transforms.grid import Gridded, GridTrace

# What becomes of an index out of range. A dropped read gives the fill value. One that is clamped is clipped
# although nobody asked for that, so it may be a mistake.
Policy: TypeAlias = Literal["raise", "clip", "clamp", "drop"]

LARGEST_INDEX = (1 << 63) - 1


@with_boundaries
class GatherScatterMode(enum.Enum):
    """What to do with an index out of range, in place of raising `IndexError`."""

    CLIP = enum.auto()
    FILL_OR_DROP = enum.auto()
    PROMISE_IN_BOUNDS = enum.auto()
    ONE_HOT = enum.auto()

    @staticmethod
    def from_any(mode: str | GatherScatterMode | None) -> GatherScatterMode:
        if isinstance(mode, GatherScatterMode):
            return mode
        if mode is not None and mode not in _MODES:
            raise ValueError(f"there is no indexing mode {mode!r}; there are {', '.join(map(repr, _MODES))}")
        return _MODES[mode or "fill"]


_MODES = {
    "clip": GatherScatterMode.CLIP,
    "drop": GatherScatterMode.FILL_OR_DROP,
    "fill": GatherScatterMode.FILL_OR_DROP,
    "promise_in_bounds": GatherScatterMode.PROMISE_IN_BOUNDS,
    "one_hot": GatherScatterMode.ONE_HOT,
}
Mode: TypeAlias = str | GatherScatterMode | None


def policy_of(mode: Mode, *, writing: bool, unchecked: str = "promise_in_bounds") -> Policy:
    """With no mode an index is checked, or else treated as in JAX, whose default mode is `unchecked`."""
    if mode is None and config.settings.check_indices:
        return "raise"
    chosen = GatherScatterMode.from_any(unchecked if mode is None else mode)
    if chosen is GatherScatterMode.ONE_HOT:
        raise NotImplementedError("the indexing mode 'one_hot' is not supported; use 'fill' with fill_value=0")
    if chosen is GatherScatterMode.PROMISE_IN_BOUNDS:  # A broken promise must still stay inside the array.
        return "drop" if writing else "clamp"
    return "clip" if chosen is GatherScatterMode.CLIP else "drop"


def widened(index: Value) -> Value:
    """Integers as int64. One that is too large stays too large, and does not turn negative."""
    if index.dtype == np.uint64:
        index = minimum(index, LARGEST_INDEX)
    return index if index.dtype == dtypes.INT64 else convert(index, dtypes.INT64)


def unwrapped(x: Any) -> Value:
    """The value of an index. NumPy's integers stay wide if they do not fit without `enable_x64`."""
    if isinstance(x, np.ndarray | np.integer) and x.dtype.kind in "iu":
        narrow = dtypes.canonical(x.dtype)
        if narrow.itemsize < x.itemsize and not np.array_equal(x, x.astype(narrow)):
            return Concrete(np.array(x, f"{x.dtype.kind}8"))
    return as_value(x)


def as_indices(who: str, indices: Any) -> Value:
    value = unwrapped(indices)
    if value.type.kind not in "iu":
        raise TypeError(f"{who}: indices must be integers, but got {value.type}")
    return widened(value)


def _plainly_within(index: Value, limit: Dim) -> bool:
    if not isinstance(index, Concrete) or not isinstance(limit, int):
        return False
    if not index.ndim:
        return 0 <= int(index.data) < limit
    return not index.data.size or bool(index.data.min() >= 0 and index.data.max() < limit)


def bounded(index: Value, axis: int, size: Dim, policy: Policy, *, wrap: bool, window: Dim = 1) -> Value:
    """The starts of windows along an axis. With `wrap`, a negative index counts from the end.

    All of it is comparisons and selects on int64, which the compiler can decide for a loop's counter.
    """
    limit = size - window + 1
    if _plainly_within(index, limit):
        return index
    what = "index {0}" if window == 1 else "a window of size {2} at index {0}"
    message = f"{what} is out of bounds for axis {axis} with size {{1}}"
    if policy == "raise" and isinstance(index, Gridded) and isinstance(index.trace, GridTrace):
        return index.trace.bounded(index, BoundsCheck(IndexError, message, (size, window), current_line()))
    start = select(index < 0, index + size_value(size), index) if wrap else index
    if policy in ("clamp", "drop") and not (config.settings.check_indices or isinstance(index, Gridded)):
        start = Trusted(message, (size, window))(start)
    if clips := policy in ("clip", "clamp"):
        start = minimum(maximum(start, 0), size_value(limit - 1))
    if policy == "raise" or (clips and not at_least(limit, 1)):  # There may be nothing to clip to.
        failed = (start < 0) | (start >= size_value(limit))
        if policy == "raise" and wrap:
            WrapCheck(IndexError, message, (size, window), current_line()).bind(failed, index, start)
        else:
            BoundsCheck(IndexError, message, (size, window), current_line()).bind(failed, index)
    return start


def filler(fill_value: Any, dtype: DType) -> Value:
    """The scalar that a dropped read gives."""
    if fill_value is not None:
        value = operand(fill_value, dtype)
        if value.ndim:
            raise ShapeError(f"fill_value must be a scalar, but has shape {value.shape}")
        return convert(value, dtype, weak=True)
    kind = dtypes.kind(dtype)
    if kind in "iu":
        return literal(np.iinfo(dtype).min if kind == "i" else np.iinfo(dtype).max, dtype, weak=True)
    return literal(True if kind == "b" else np.nan, dtype, weak=True)


class Windows(NamedTuple):
    """Where to read or write, as `Gather` and `Scatter` define it. `starts` broadcast to `positions`."""

    axes: tuple[int, ...]
    starts: tuple[Value, ...]
    positions: Shape
    window: Shape
    distinct: bool = False  # Whether no two windows overlap.

    @property
    def shape(self) -> Shape:
        return self.positions + self.window

    def _operands(self) -> list[Value]:
        return [broadcast_to(start, self.positions) for start in self.starts]

    def read(self, x: Value, fill: Value | None = None) -> Value:
        windows = Gather(self.axes, self.window)(x, *self._operands())
        if fill is None:
            return windows
        batched = x.ndim - len(self.window)
        inside: Value = literal(True, dtypes.BOOL)
        for axis, start in zip(self.axes, self.starts, strict=True):
            inside &= (start >= 0) & (start <= size_value(x.shape[axis] - self.window[axis - batched]))
        return select(reshape(inside, inside.shape + (1,) * len(self.window)), windows, fill)

    def write(self, x: Value, values: Value, combine: str | None = None) -> Value:
        if combine and x.dtype == dtypes.BOOL:
            combine = ON_BOOLEANS[combine]
        kind = ScatterProduct if combine == "mul" else Scatter
        scatter = kind(combine, self.axes, x.ndim - len(self.window), self.distinct)
        return scatter(x, convert(values, x.dtype, x.type.weak), *self._operands())

    def apply(self, x: Value, function: Callable[[Any], Any]) -> Value:
        """Put each element of each window through a scalar function, once for every window that it is in."""

        def changed(windows: Windows, array: Value) -> Value:
            old = Array(flat(windows.read(array)))
            new = as_value(vmap(function)(old))
            if new.ndim != 1:
                raise ShapeError(f"apply takes a function that gives a scalar, but got shape {new.shape[1:]}")
            return windows.write(array, reshape(new, windows.shape))

        if self.distinct:
            return changed(self, x)
        batch = tuple(range(x.ndim - len(self.window)))
        starts = [*(iota(self.positions, axis, dtypes.INT64) for axis in batch), *self._operands()]

        def step(array: Array, start: list[Array]) -> tuple[Array, None]:
            one = Windows(batch + self.axes, tuple(map(as_value, start)), (), (1,) * len(batch) + self.window)
            return Array(changed(one, as_value(array))), None

        listed = [Array(flat(start)) for start in starts]
        return as_value(scan(step, Array(x), listed)[0])
