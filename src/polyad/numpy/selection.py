"""The elements that a NumPy index selects, as a view where it can be one and as windows otherwise.

A slice with step 1 is an axis of the window. Integers and arrays give the windows' starts, and so does a
slice with another step, as an axis of positions of its own.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.size import size_value
from polyad.core.types import same_size
from polyad.core.values import Value
from polyad.lax.data_sizes import true_positions
from polyad.lax.windows import LARGEST_INDEX, Policy, Windows, bounded
from polyad.numpy.index_terms import Cut, Terms, axes_taken, cut, is_mask, scalar_of
from polyad.primitives.slicing import Slice
from polyad.primitives.support import broadcast_shapes
from polyad.primitives.views import Flip, Iota, Reshape, broadcast_to, inverse, reshape, transpose
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape, product


def _static_index(index: Dim, size: Dim, wrap: bool) -> Dim | None:
    """The position, if it is known to be in range."""
    if wrap and at_least(index, 0) is False:
        index += size
    return index if at_least(index, 0) and at_least(size, index + 1) else None


def view(x: Value, index: Terms, wrap: bool) -> Value | None:
    """The result of an index of slices and integers, if all of it is known from the shapes."""
    steps = steps_of_view(x.shape, index, wrap)
    return None if steps is None else functools.reduce(lambda x, step: step(x), steps, x)


def steps_of_view(whole: Shape, index: Terms, wrap: bool) -> list[Primitive] | None:
    if any(isinstance(term, Value) for term in index.terms):
        return None
    starts: list[Dim] = []
    sizes: list[Dim] = []
    steps: list[int] = []
    shape: list[Dim] = []
    for term in index.terms:
        assert not isinstance(term, Value)
        if term is None:
            shape.append(1)
            continue
        if isinstance(term, slice):
            start, size, step = cut(term, whole[len(starts)])
            shape.append(size)
        elif (position := _static_index(term, whole[len(starts)], wrap)) is not None:
            start, size, step = position, 1, 1
        else:
            return None
        if isinstance(start, Value) or isinstance(step, Value):
            return None
        starts.append(start if step > 0 else start + step * (size - 1))
        sizes.append(size)
        steps.append(step)
    flipped = tuple(axis for axis, step in enumerate(steps) if step < 0)
    cutting: list[Primitive] = [Slice(tuple(starts), tuple(sizes), tuple(map(abs, steps)))] * (tuple(sizes) != whole)
    return cutting + [Flip(flipped)] * bool(flipped) + [Reshape(tuple(shape))] * (shape != sizes)


class Selection(NamedTuple):
    """Windows into the array reshaped to `source`, and how they are laid out as a result of `shape`.

    Without their axes of size 1, the windows have shape `compact`, and the result is those axes in `order`.
    """

    source: Shape
    windows: Windows
    compact: Shape
    order: tuple[int, ...]
    shape: Shape

    def read(self, x: Value, fill: Value | None = None) -> Value:
        windows = self.windows.read(reshape(x, self.source), fill)
        return reshape(transpose(reshape(windows, self.compact), self.order), self.shape)

    def spread(self, values: Value) -> Value:
        """Values that broadcast to the result, as windows."""
        if not values.ndim:
            return broadcast_to(values, self.windows.shape)
        ordered = reshape(broadcast_values(values, self.shape), tuple(self.compact[k] for k in self.order))
        return reshape(transpose(ordered, inverse(self.order)), self.windows.shape)


def broadcast_values(values: Value, shape: Shape) -> Value:
    """As in NumPy's assignments, leading axes of size 1 may be left over."""
    extra = max(values.ndim - len(shape), 0)
    try:
        return broadcast_to(reshape(values, values.shape[extra:]), shape)
    except ShapeError:
        raise ShapeError(f"cannot update a selection of shape {shape} with values of shape {values.shape}") from None


def check_mask(mask: Value, shape: Shape, axis: int) -> None:
    """As in NumPy, an empty axis of the mask fits any axis."""
    if not all(own == 0 or same_size(own, size) for own, size in zip(mask.shape, shape[axis:], strict=False)):
        raise IndexError(
            f"a boolean index of shape {mask.shape} does not match an array of shape {shape} at axis {axis}"
        )


def _integer(index: Dim, axis: int, size: Dim, policy: Policy, wrap: bool) -> Value:
    if (position := _static_index(index, size, wrap)) is not None:
        return size_value(position)
    if isinstance(index, int):
        index = max(-LARGEST_INDEX, min(index, LARGEST_INDEX))
    # The check waits until the code runs, as this may be a branch that is never taken.
    return bounded(size_value(index), axis, size, policy, wrap=wrap)


def select_windows(shape: Shape, index: Terms, policy: Policy, wrap: bool) -> Selection:
    source: list[Dim] = []
    arrays: dict[int, Value] = {}  # These two are keyed by axis of `source`.
    cuts: dict[int, Cut] = {}
    layout: list[int | None] = []  # The result's axes, but for those of the arrays, which go at `place`.
    axis, place, repeats = 0, 0, False
    for term in index.terms:
        if term is None:
            layout.append(None)
            continue
        if isinstance(term, slice):
            layout.append(len(source))
            cuts[len(source)] = cut(term, shape[axis])
            source.append(shape[axis])
            axis += 1
            continue
        place = len(layout) if index.adjacent else 0
        size = product(shape[axis : axis + axes_taken(term)])  # The axes under a mask become one.
        if not isinstance(term, Value):
            found = _integer(term, axis, size, policy, wrap)
        elif is_mask(term):
            check_mask(term, shape, axis)
            found = true_positions(term)
        else:
            found, repeats = bounded(term, axis, size, policy, wrap=wrap), repeats or term.ndim > 0
        arrays[len(source)] = found
        source.append(size)
        axis += axes_taken(term)
    return _arranged(tuple(source), arrays, cuts, layout, place, distinct=not repeats)


def _arranged(
    source: Shape, arrays: dict[int, Value], cuts: dict[int, Cut], layout: list[int | None], place: int, distinct: bool
) -> Selection:
    try:
        common = broadcast_shapes("index", *(array.shape for array in arrays.values()))
    except ShapeError:
        shown = " and ".join(str(array.shape) for array in arrays.values())
        raise IndexError(f"index arrays of shapes {shown} do not broadcast together") from None
    strided = [axis for axis, along in cuts.items() if along.step != 1]
    plain = [axis for axis in cuts if axis not in strided]
    starts = {
        axis: reshape(array, array.shape + (1,) * len(strided)) if array.ndim else array
        for axis, array in arrays.items()
    }
    for k, axis in enumerate(strided):
        start, size, step = cuts[axis]
        line = scalar_of(start) + scalar_of(step) * Iota(size, dtypes.INT64)()
        starts[axis] = reshape(line, (size,) + (1,) * (len(strided) - 1 - k))
    starts.update((axis, scalar_of(cuts[axis].start)) for axis in plain if cuts[axis].start != 0)
    source = source or (1,)
    axes = tuple(sorted(starts)) or (0,)
    windows = Windows(
        axes,
        tuple(starts[axis] if starts else size_value(0) for axis in axes),
        common + tuple(cuts[axis].size for axis in strided),
        tuple(cuts[axis].size if axis in plain else 1 for axis in range(len(source))),
        distinct,
    )
    compact = windows.positions + tuple(cuts[axis].size for axis in plain)
    numbers = {axis: k for k, axis in enumerate(strided + plain, len(common))}
    result = [None if axis is None else numbers[axis] for axis in layout]
    result[place:place] = range(len(common))
    order = tuple(k for k in result if k is not None)
    return Selection(source, windows, compact, order, tuple(1 if k is None else compact[k] for k in result))
