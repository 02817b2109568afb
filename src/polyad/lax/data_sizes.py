"""Sizes that depend on data: a count as a size, and the positions that a mask selects."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, size_value
from polyad.core.trace import Tracer, context, under
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.lax.windows import LARGEST_INDEX, as_indices, widened
from polyad.primitives.arithmetic import maximum, minimum, rem
from polyad.primitives.checks import bind_size, check
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import convert, select
from polyad.primitives.gather import Scatter
from polyad.primitives.reductions import reduce_axes, reduce_sum
from polyad.primitives.views import Iota, flat, reshape, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Shape


def is_traced(x: Any) -> bool:
    """Whether this is an array whose contents are not known yet."""
    return isinstance(x, Array) and not isinstance(x._value, Concrete)


def dynamic_size(size: Any, name: str = "size") -> Dim:
    """Like `as_dim`, but a traced integer scalar will do too. If that is negative, it raises when it runs."""
    if not is_traced(size):
        return as_dim(size)
    value = as_value(size)
    if value.ndim or value.type.kind not in "iu":
        raise TypeError(f"a size must be an integer scalar, but got {value.type}")

    def bind() -> Dim:
        count = widened(value)
        check(count < 0, count, ShapeError, "a shape has no negative sizes, but got {0}")
        return bind_size(count, name)

    return context.trace.remembered(("size", value), bind)


def size_to_hold(indices: Value, least: Any = 0) -> Array:
    """One more than the largest index. Where that would wrap round, it stays too large for any array."""
    largest = reduce_axes("max", widened(indices), range(indices.ndim))
    return Array(maximum(minimum(largest, LARGEST_INDEX - 1) + 1, maximum(as_indices("size", least), 0)))


def count_true(mask: Value) -> Value:
    return reduce_sum(convert(mask, dtypes.INT64), range(mask.ndim))


def true_positions(mask: Value, size: Dim | None = None) -> Value:
    """Where a mask is true, in row-major order. Given a size, this is cut off or padded with zeros."""
    if isinstance(mask, Concrete) and size is None:
        return Concrete(np.flatnonzero(mask.data).astype(dtypes.INT64, copy=False))

    def find() -> Value:
        line = flat(mask)
        room = bind_size(count_true(line), "selected") if size is None else size
        before = Cumulative("add", 0, exclusive=True)(convert(line, dtypes.INT64))
        # Every element writes to the next free place, so there is no branch to mispredict. The last to write
        # there is the true one, or else past the end a false one, which pads.
        numbers = reshape(select(line, Iota(line.shape[0], dtypes.INT64)(), 0), (*line.shape, 1))
        return Scatter(None, (0,))(zeros(ArrayType((room,), dtypes.INT64)), numbers, before)

    # Found where the mask was made, so that every branch and loop that uses it sees one size.
    trace = context.trace
    if size is None and isinstance(mask, Tracer) and trace.descends_from(mask.trace):
        trace = mask.trace
    with under(trace):
        return trace.remembered(("positions", mask, size), find)


def unravel(positions: Value, shape: Shape) -> list[Value]:
    """Row-major positions as an index for each axis."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(rem(positions, size_value(size)))
        positions = positions / size_value(size)
    return [positions, *reversed(indices)]
