"""Sizes that depend on data: a count as a size, and the positions that a mask selects."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, size_value
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.lax.windows import widened
from polyad.primitives.arithmetic import rem
from polyad.primitives.checks import bind_size, check
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import convert, select
from polyad.primitives.gather import Scatter
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.views import Iota, reshape, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape, product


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


def require(ascending: Sequence[Dim], error: type[Exception], message: str) -> None:
    """Raise unless no size exceeds the next: now if that is known, and at run time if it depends on data."""
    for low, high in itertools.pairwise(ascending):
        ordered = at_least(high, low)
        if ordered is None:
            excess = size_value(low - high)
            check(excess > 0, excess, error, message.replace("{", "{{").replace("}", "}}"))
        elif not ordered:
            raise error(message)


def count_true(mask: Value) -> Value:
    return reduce_sum(convert(mask, dtypes.INT64), range(mask.ndim))


def true_positions(mask: Value, size: Dim | None = None) -> Value:
    """Where a mask is true, in row-major order. Given a size, this is cut off or padded with zeros."""
    if isinstance(mask, Concrete) and size is None:
        return Concrete(np.flatnonzero(mask.data).astype(dtypes.INT64, copy=False))

    def find() -> Value:
        flat = reshape(mask, (product(mask.shape),))
        room = bind_size(count_true(flat), "selected") if size is None else size
        before = Cumulative("add", 0, exclusive=True)(convert(flat, dtypes.INT64))
        numbers = reshape(Iota(flat.shape[0], dtypes.INT64)(), (flat.shape[0], 1))
        return Scatter(None, (0,), distinct=True)(
            zeros(ArrayType((room,), dtypes.INT64)), numbers, select(flat, before, -1)
        )

    return context.trace.remembered(("positions", mask, size), find)


def unravel(positions: Value, shape: Shape) -> list[Value]:
    """Row-major positions as an index for each axis."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(rem(positions, size_value(size)))
        positions = positions / size_value(size)
    return [positions, *reversed(indices)]
