"""XLA's gather and scatter. Their dimension numbers come down to transposes round windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from polyad.core.array import Array, as_value
from polyad.core.size import as_dims, size_value
from polyad.core.types import same_shape
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.lax.operands import many_axes, same_dtype
from polyad.lax.windows import Mode, Policy, Windows, as_indices, bounded, filler, policy_of
from polyad.primitives.checks import require
from polyad.primitives.division import remainder
from polyad.primitives.slicing import unstack
from polyad.primitives.support import check_axes, without
from polyad.primitives.views import inverse, reshape, transpose
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Shape


class GatherDimensionNumbers(NamedTuple):
    """How `gather` reads its indices and lays out its result.

    The last axis of the indices holds a start for each operand axis in `start_index_map`. A window loses its
    `collapsed_slice_dims` and batching axes, and its other axes become `offset_dims` of the result. The two
    lists of batching axes pair up axes of the operand and of the indices, as if under `vmap`.
    """

    offset_dims: tuple[int, ...]
    collapsed_slice_dims: tuple[int, ...]
    start_index_map: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    start_indices_batching_dims: tuple[int, ...] = ()


class ScatterDimensionNumbers(NamedTuple):
    """`GatherDimensionNumbers`, field for field, with the updates in place of the result."""

    update_window_dims: Sequence[int]
    inserted_window_dims: Sequence[int]
    scatter_dims_to_operand_dims: Sequence[int]
    operand_batching_dims: Sequence[int] = ()
    scatter_indices_batching_dims: Sequence[int] = ()


class _Layout:
    """Checked dimension numbers. "Outer" is the layout of a gather's result and of a scatter's updates."""

    def __init__(self, who: str, x: Value, indices: Any, numbers: Sequence[Sequence[int]]) -> None:
        self.who, self.x, self.indices = who, x, as_indices(who, indices)
        self.offsets, self.collapsed, self.indexed, self.batch, paired = map(tuple, numbers)
        if self.indices.shape[-1:] != (len(self.indexed),):
            raise ShapeError(
                f"{who}: the last axis of the indices needs a start for each of the axes {self.indexed}, "
                f"but they have shape {self.indices.shape}"
            )
        self.positions = self.indices.shape[:-1]
        self.kept = without(range(x.ndim), self.collapsed + self.batch)
        self.rank = len(self.positions) + len(self.kept)
        check_axes(f"{who}: collapsed and batching axes", self.collapsed + self.batch, x.ndim)
        check_axes(f"{who}: indexed and batching axes", self.indexed + self.batch, x.ndim)
        check_axes(f"{who}: batching axes of the indices", paired, len(self.positions))
        if len(self.offsets) != len(self.kept) or list(self.offsets) != sorted(self.offsets):
            raise ShapeError(
                f"{who}: the windows keep axes {self.kept} of an array of shape {x.shape}, so they need as "
                f"many window axes in increasing order, but got {self.offsets}"
            )
        check_axes(f"{who}: window axes", self.offsets, self.rank)
        if not same_shape(tuple(x.shape[k] for k in self.batch), tuple(self.positions[k] for k in paired)):
            raise ShapeError(
                f"{who}: batching axes {self.batch} of shape {x.shape} do not match axes {paired} of "
                f"indices of shape {self.indices.shape}"
            )
        self.free = without(range(x.ndim), self.batch)
        self.position_order = paired + without(range(len(self.positions)), paired)
        outer_positions = without(range(self.rank), self.offsets)
        self.outer_order = tuple(outer_positions[k] for k in self.position_order) + self.offsets

    def source(self) -> Value:
        """The operand with its batching axes first, and a last axis of size 1 if no other has a start."""
        moved = transpose(self.x, self.batch + self.free)
        return moved if self.indexed else reshape(moved, (*moved.shape, 1))

    def restored(self, source: Value) -> Value:
        return transpose(reshape(source, source.shape[: self.x.ndim]), inverse(self.batch + self.free))

    def windows(self, extents: Shape, policy: Policy) -> Windows:
        """Windows into `source`, given their size along each axis that they keep."""
        x, sizes = self.x, dict(zip(self.kept, extents, strict=True))
        for axis, extent in sizes.items():
            message = f"{self.who}: a window of size {extent} does not fit axis {axis} of shape {x.shape}"
            require([0, extent, x.shape[axis]], ShapeError, message)
        table = transpose(self.indices, (*self.position_order, len(self.positions)))
        positions, window = table.shape[:-1], tuple(sizes.get(axis, 1) for axis in self.free)
        starts = []
        for axis, start in zip(self.indexed, unstack(table, len(positions)), strict=True):
            starts.append(bounded(start, axis, x.shape[axis], policy, wrap=False, window=sizes.get(axis, 1)))
        for axis in sorted(set(self.collapsed) - set(self.indexed)):
            require([1, x.shape[axis]], ShapeError, f"{self.who}: axis {axis} of shape {x.shape} is empty")
        if not starts:
            return Windows((x.ndim,), (size_value(0),), positions, (*window, 1))
        axes = tuple(len(self.batch) + self.free.index(axis) for axis in self.indexed)
        return Windows(axes, tuple(starts), positions, window)

    def extents_of(self, updates: Shape) -> Shape:
        if len(updates) != self.rank or not same_shape(without(updates, self.offsets), self.positions):
            raise ShapeError(
                f"{self.who}: updates of shape {updates} need window axes at {self.offsets}, and for the "
                f"rest the shape {self.positions} of the indices"
            )
        return tuple(updates[axis] for axis in self.offsets)


@boundary
def gather(
    operand: Any,
    start_indices: Any,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Sequence[int],
    *,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    mode: Mode = None,
    fill_value: Any = None,
) -> Array:
    """A window of shape `slice_sizes` at each start. With no `mode`, one that does not fit raises."""
    x, sizes, policy = as_value(operand), as_dims(slice_sizes), policy_of(mode, writing=False)
    layout = _Layout("gather", x, start_indices, dimension_numbers)
    single = layout.collapsed + tuple(axis for axis in layout.batch if x.shape[axis] != 0)
    if len(sizes) != x.ndim or any(sizes[axis] != 1 for axis in single):
        raise ShapeError(
            f"gather: slice_sizes needs a size for each axis of shape {x.shape}, and 1 for axes {single}, "
            f"but is {sizes}"
        )
    extents = tuple(sizes[axis] for axis in layout.kept)
    windows = layout.windows(extents, policy)
    found = windows.read(layout.source(), filler(fill_value, x.dtype) if policy == "drop" else None)
    return Array(transpose(reshape(found, windows.positions + extents), inverse(layout.outer_order)))


def _scatter(name: str, combine: str | None, meaning: str) -> Callable[..., Array]:
    def scatter(
        operand: Any,
        scatter_indices: Any,
        updates: Any,
        dimension_numbers: ScatterDimensionNumbers,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
    ) -> Array:
        x, values = same_dtype(name, operand, updates)
        layout = _Layout(name, x, scatter_indices, dimension_numbers)
        windows = layout.windows(layout.extents_of(values.shape), policy_of(mode, writing=True))
        values = reshape(transpose(values, layout.outer_order), windows.shape)
        result = windows.write(layout.source(), -values if name == "scatter_sub" else values, combine)
        return Array(layout.restored(result))

    doc = f"A copy in which {meaning}. With no `mode`, a window that does not fit raises."
    return named_boundary(scatter, name, doc)


scatter = _scatter("scatter", None, "each window is overwritten, and of overlapping ones the last wins")
scatter_add = _scatter("scatter_add", "add", "each update is added to its window")
scatter_sub = _scatter("scatter_sub", "add", "each update is subtracted from its window")
scatter_mul = _scatter("scatter_mul", "mul", "each window is multiplied by its update")
scatter_min = _scatter("scatter_min", "min", "each window is its minimum with its update")
scatter_max = _scatter("scatter_max", "max", "each window is its maximum with its update")


@boundary
def scatter_apply(
    operand: Any,
    scatter_indices: Any,
    func: Callable[[Any], Any],
    dimension_numbers: ScatterDimensionNumbers,
    *,
    update_shape: Sequence[int] = (),
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    mode: Mode = None,
) -> Array:
    """A copy with a scalar function applied to each element, once for every window that it is in."""
    layout = _Layout("scatter_apply", as_value(operand), scatter_indices, dimension_numbers)
    windows = layout.windows(layout.extents_of(as_dims(update_shape)), policy_of(mode, writing=True))
    return Array(layout.restored(windows.apply(layout.source(), func)))


@boundary
def index_take(src: Any, idxs: Sequence[Any], axes: Sequence[int]) -> Array:
    """For each k, the slice at `idxs[0][k]`, `idxs[1][k]` and so on along `axes`. Indices wrap round."""
    x, lines = as_value(src), [as_indices("index_take", line) for line in idxs]
    axes = many_axes(axes, x.ndim)
    shapes = [line.shape for line in lines]
    if not lines or len(lines) != len(axes) or not all(len(s) == 1 and same_shape(s, shapes[0]) for s in shapes):
        raise ShapeError(f"index_take needs a vector of one length for each of axes {axes}, but got shapes {shapes}")
    starts = {
        axis: bounded(remainder(line, size_value(x.shape[axis])), axis, x.shape[axis], "clip", wrap=False)
        for axis, line in zip(axes, lines, strict=True)
    }
    order, window = tuple(sorted(axes)), tuple(1 if k in axes else size for k, size in enumerate(x.shape))
    slices = Windows(order, tuple(starts[axis] for axis in order), shapes[0], window).read(x)
    return Array(reshape(slices, shapes[0] + without(x.shape, axes)))
