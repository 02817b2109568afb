"""The peak of exponents that have been shifted to put it at zero."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from polyad.core.primitive import Batched, Dual, Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import Tensor, compute
from polyad.primitives.elementwise import INEXACT, by_even, eq, ne, select
from polyad.primitives.formulas import composite, number
from polyad.primitives.reductions import keep_axes, reduce_sum
from polyad.primitives.support import shifted
from polyad.shapes.polynomial import Dim


def ones_at_peaks(centred: Value) -> Value:
    return select(eq(centred, 0), number(1, centred), 0)


def count_peaks(centred: Value, axes: Sequence[int]) -> Value:
    return reduce_sum(ones_at_peaks(centred), axes)


@dataclass(frozen=True)
class PinPeak(Primitive):
    """Passes on its operand, and shifts the tangent along `axes` so that a lone peak stays at zero.

    A function that no shift changes keeps its derivatives. But its slope in the peak becomes a sum of the small
    terms, where it would have been 1 less nearly 1.
    """

    axes: tuple[int, ...]

    def infer(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: NDArray) -> NDArray:
        return x

    def jvp(self, x: Dual) -> Dual:
        assert x.tangent is not None
        lone = eq(x.primal, 0) & keep_axes(eq(count_peaks(x.primal, self.axes), 1), self.axes)
        shift = keep_axes(reduce_sum(select(lone, x.tangent, 0), self.axes), self.axes)
        return Dual(self(x.primal), select(lone, 0, x.tangent - shift))

    def batch(self, size: Dim, x: Batched) -> Value:
        return PinPeak(shifted(self.axes))(x.value)

    def lower(self, x: Tensor) -> Tensor:
        return compute(x.shape, lambda i: x[i])


def _share_terms(share: Value, exponent: Dual, _: Dual, total: Dual) -> Iterator[Value]:
    """An exponent of minus infinity is flat, unless its own slope is infinite, as that of `log(w)` is at 0.

    So its zero cancels only a later infinity, like the slope of an even power.
    """
    assert exponent.tangent is not None and total.tangent is not None
    yield by_even(exponent.tangent - total.tangent / total.primal, share, ne(exponent.primal, -math.inf))


# exp(exponent) / total, where the total has that term in it. It takes the term only to save work.
share = composite("share", INEXACT, lambda exponent, term, total: term / total, precision=None, terms=_share_terms)
