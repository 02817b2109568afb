"""A scatter that multiplies. Its slope is built of other scatters and never divides, so it is right at zeros."""

from __future__ import annotations

import functools
from collections.abc import Callable

from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.cumulative import Recurrence, previous
from polyad.primitives.elementwise import convert, eq
from polyad.primitives.gather import Scatter
from polyad.primitives.sorting import Argsort, permute
from polyad.primitives.views import Iota, flat, full, reshape, tangent_of, zeros
from polyad.shapes.polynomial import Shape, product


class ScatterProduct(Scatter):
    name = "scatter"

    def jvp(self, x: Dual, windows: Dual, *indices: Dual) -> Dual:
        """The slope for one factor is the product of the others."""
        factors, starts = windows.primal, [index.primal for index in indices]
        result = self(x.primal, factors, *starts)
        tangent = x.tangent * self(full(x.primal.type, 1), factors, *starts) if x.tangent else tangent_of(x)
        if windows.tangent is None:
            return Dual(result, tangent)
        gather = functools.partial(self._gather, windows=factors, starts=starts)
        slope = gather(x.primal) * _product_of_others(x.primal.shape, factors, gather)
        add = Scatter("add", self.axes, self.batched, self.distinct)
        return Dual(result, add(tangent, windows.tangent * slope, *starts))


def _product_of_others(shape: Shape, factors: Value, gather: Callable[[Value], Value]) -> Value:
    """For each factor, the product of the others that go to the same element of an array of `shape`."""
    count = product(factors.shape)
    # Elements are numbered from 1, which sets them apart from a dropped factor's 0.
    targets = flat(gather(reshape(Iota(product(shape), dtypes.INT64)() + 1, shape)))
    order = Argsort(count)(targets)
    targets, line = permute(targets, order), permute(flat(factors), order)

    def one_side(reverse: bool) -> Value:
        continues = eq(targets, previous(targets, 0, reverse))
        return Recurrence(0, reverse)(continues, previous(line, 0, reverse), convert(~continues, line.dtype))

    others = reshape(one_side(False) * one_side(True), (count, 1))
    unsorted = Scatter(None, (0,), distinct=True)(zeros(ArrayType((count,), line.dtype)), others, order)
    return reshape(unsorted, factors.shape)
