"""Reductions over axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir import expressions
from polyad.ir.expressions import Expr, index_value
from polyad.ir.tensors import Tensor, compute, reduce
from polyad.primitives.combiners import COMBINERS, at_least_single, numpy_identity, working_dtype
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import ORDERED, convert, select
from polyad.primitives.gather import is_chosen
from polyad.primitives.support import WithoutSlope, check_axes, check_kind, interleaved, shifted, without
from polyad.primitives.views import Broadcast, inverse, reshape, transpose
from polyad.shapes.polynomial import Dim, Shape, product


def keep_axes(reduced: Value, axes: Sequence[int]) -> Value:
    """Put reduced axes back with size 1."""
    return reshape(reduced, interleaved(reduced.shape, axes, [1] * len(axes)))


@dataclass(frozen=True)
class Reduce(Primitive):
    """Combine along `axes`, in any order. An empty reduction gives the combiner's identity."""

    combine: str
    axes: tuple[int, ...]

    def infer(self, x: ArrayType) -> ArrayType:
        check_axes("reduce", self.axes, x.ndim)
        check_kind(f"reduce with {self.combine}", x, COMBINERS[self.combine][1])
        return x.with_shape(without(x.shape, self.axes))

    def _extents(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in self.axes)

    def evaluate(self, x: NDArray) -> Any:
        return self.on_numpy(ArrayType(x.shape, x.dtype))(x)

    def on_numpy(self, *operands: ArrayType) -> Callable[..., Any]:
        shape, dtype, _ = operands[0]
        working = working_dtype(self.combine, dtype, product(self._extents(shape)))
        initial = {"initial": numpy_identity(self.combine, working)[()]} if 0 in shape else {}
        total = functools.partial(COMBINERS[self.combine][0].reduce, axis=self.axes, dtype=working, **initial)
        return total if working == dtype else lambda x: total(x).astype(dtype)

    def jvp(self, x: Dual) -> Dual:
        assert x.tangent is not None
        result = self(x.primal)
        if self.combine == "add":
            return Dual(result, self(x.tangent))
        if self.combine == "mul":
            return Dual(result, reduce_sum(x.tangent * self._product_of_others(x.primal), self.axes))
        # Ties share equally. If the result is NaN, the NaNs are what was chosen.
        chosen = is_chosen(x.primal, keep_axes(result, self.axes))
        wide, weak = at_least_single(result.dtype), result.type.weak
        count, total = (reduce_sum(convert(y, wide, weak), self.axes) for y in (chosen, select(chosen, x.tangent, 0)))
        return Dual(result, convert(total / count, result.dtype, weak))

    def _product_of_others(self, x: Value) -> Value:
        """For each element, the product of the rest. It never divides, so zeros are no trouble."""
        order = (*without(range(x.ndim), self.axes), *self.axes)
        moved = transpose(x, order)
        flat = reshape(moved, (*without(x.shape, self.axes), product(self._extents(x.shape))))
        before, after = (Cumulative("mul", flat.ndim - 1, back, exclusive=True)(flat) for back in (False, True))
        return transpose(reshape(before * after, moved.shape), inverse(order))

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        if self.combine != "add":
            super().transpose()
        x.add(Broadcast(x.type.shape, without(range(x.type.ndim), self.axes))(cotangent))

    def batch(self, size: Dim, x: Batched) -> Value:
        return Reduce(self.combine, shifted(self.axes))(x.value)

    def lower(self, x: Tensor, drifts: bool = True) -> Tensor:
        """A sum `drifts` unless the back end adds in a tree."""
        extents, shape = self._extents(x.shape), without(x.shape, self.axes)
        working = working_dtype(self.combine, x.dtype, product(extents) if drifts else 1)
        total = reduce(
            self.combine, shape, extents, lambda i, r: expressions.convert(x[interleaved(i, self.axes, r)], working)
        )
        return compute(shape, lambda i: expressions.convert(total[i], x.dtype))


def reduce_axes(combine: str, x: Value, axes: Sequence[int]) -> Value:
    return Reduce(combine, tuple(sorted(axes)))(x) if axes else x


def reduce_sum(x: Value, axes: Sequence[int]) -> Value:
    return reduce_axes("add", x, axes)


@dataclass(frozen=True)
class ArgReduce(WithoutSlope, Primitive):
    """The first position of the maximum or minimum along a non-empty axis, or else of the first NaN."""

    combine: str
    axis: int

    def infer(self, x: ArrayType) -> ArrayType:
        check_axes(f"arg{self.combine}", [self.axis], x.ndim)
        check_kind(f"arg{self.combine}", x, ORDERED)
        return ArrayType(without(x.shape, [self.axis]), dtypes.INT64)

    def evaluate(self, x: NDArray) -> Any:
        x = x.astype(np.float32) if dtypes.is_bfloat16(x.dtype) else x
        return (np.argmax if self.combine == "max" else np.argmin)(x, self.axis)

    def batch(self, size: Dim, x: Batched) -> Value:
        return ArgReduce(self.combine, self.axis + 1)(x.value)

    def lower(self, x: Tensor) -> Tensor:
        best, extent = Reduce(self.combine, (self.axis,)).lower(x), x.shape[self.axis]

        def position(i: Shape, r: Shape) -> Expr:
            element = x[interleaved(i, [self.axis], r)]
            found = element.compare("eq", best[i]) | element.compare("ne", element)
            return expressions.select(found, index_value(r[0]), index_value(extent))

        return reduce("min", best.shape, (extent,), position)
