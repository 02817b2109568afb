"""The slope of a scattered product. It never divides, so it is right at zeros, to any order."""

from __future__ import annotations

from collections.abc import Callable

from polyad.core import dtypes
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.cumulative import Recurrence, previous
from polyad.primitives.elementwise import convert, eq
from polyad.primitives.gather import Scatter
from polyad.primitives.sorting import Argsort, permute
from polyad.primitives.views import Iota, reshape, zeros
from polyad.shapes.polynomial import Shape, product


def product_of_others(shape: Shape, factors: Value, gather: Callable[[Value], Value]) -> Value:
    """For each factor, the product of the others that go to the same element of an array of `shape`."""
    count = product(factors.shape)
    # Elements are numbered from 1, which sets them apart from a dropped factor's 0.
    targets = reshape(gather(reshape(Iota(product(shape), dtypes.INT64)() + 1, shape)), (count,))
    order = Argsort(count)(targets)
    targets, line = permute(targets, order), permute(reshape(factors, (count,)), order)

    def one_side(reverse: bool) -> Value:
        continues = eq(targets, previous(targets, 0, reverse))
        return Recurrence(0, reverse)(continues, previous(line, 0, reverse), convert(~continues, line.dtype))

    others = reshape(one_side(False) * one_side(True), (count, 1))
    unsorted = Scatter(None, (0,), distinct=True)(zeros(ArrayType((count,), line.dtype)), others, order)
    return reshape(unsorted, factors.shape)
