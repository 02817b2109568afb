"""Running totals along an axis, and the linear recurrence that is their derivative."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.runner import run_compiled
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir import expressions
from polyad.ir.expressions import DType, Expr, holds, read, variables_in
from polyad.ir.tensors import Tensor, Update, compute, declare, identity_of
from polyad.primitives.combiners import COMBINERS, at_least_single, numpy_identity, working_dtype
from polyad.primitives.elementwise import convert, select
from polyad.primitives.gather import is_chosen
from polyad.primitives.slicing import pad_axis
from polyad.primitives.support import check_axes, check_kind, replaced
from polyad.primitives.views import full, mapped
from polyad.shapes.polynomial import Dim, Shape


def previous(x: Value, axis: int, reverse: bool) -> Value:
    """Each entry's predecessor in the running order, and zero for the first."""
    return pad_axis(x, axis, -1, 1) if reverse else pad_axis(x, axis, 1, -1)


def _recurrence(shape: Shape, dtype: DType, axis: int, reverse: bool, step: Callable[..., Expr]) -> Tensor:
    """`t[here] = step(t[last], here, last, started)`, in order along one axis."""
    running = declare(shape, dtype)
    count = running.indices[axis]
    position = shape[axis] - 1 - count if reverse else count
    here = replaced(running.indices, axis, position)
    last = replaced(running.indices, axis, position + (1 if reverse else -1))
    started = holds(count - 1)
    value = step(read(running, last, started), here, last, started)
    running.updates.append(Update(variables_in(running.indices), here, value))
    return running


@dataclass(frozen=True)
class Cumulative(Primitive):
    """A running sum, product, maximum or minimum. If `exclusive`, each entry leaves its own element out."""

    combine: str
    axis: int
    reverse: bool = False
    exclusive: bool = False

    def infer(self, x: ArrayType) -> ArrayType:
        check_axes("cumulative", [self.axis], x.ndim)
        check_kind(f"cumulative {self.combine}", x, COMBINERS[self.combine][1])
        return x

    def evaluate(self, x: NDArray) -> NDArray:
        line = np.moveaxis(x, self.axis, 0)[:: -1 if self.reverse else 1]
        working = working_dtype(self.combine, x.dtype, len(line))
        running = COMBINERS[self.combine][0].accumulate(line, 0, working).astype(x.dtype, copy=False)
        if self.exclusive:
            running = np.concatenate([np.full_like(running[:1], numpy_identity(self.combine, x.dtype)), running[:-1]])
        return np.moveaxis(running[:: -1 if self.reverse else 1], 0, self.axis)

    def jvp(self, x: Dual) -> Dual:
        assert x.tangent is not None
        result = self(x.primal)
        if self.combine == "add":
            return Dual(result, self(x.tangent))
        before = result if self.exclusive else replace(self, exclusive=True)(x.primal)
        if self.combine == "mul":
            tangent = recurrence(x.primal, x.tangent * before, self.axis, self.reverse)
        else:
            after = replace(self, exclusive=False)(x.primal) if self.exclusive else result
            chosen, ties = is_chosen(x.primal, after), is_chosen(before, after)
            wide, weak = at_least_single(result.dtype), result.type.weak
            ones = full(ArrayType(result.shape, wide), 1)
            since_change = functools.partial(Recurrence(self.axis, self.reverse), ties, ones)
            count, total = (since_change(convert(y, wide, weak)) for y in (chosen, select(chosen, x.tangent, 0)))
            tangent = convert(total / count, result.dtype, weak)
        return Dual(result, previous(tangent, self.axis, self.reverse) if self.exclusive else tangent)

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        if self.combine != "add":
            super().transpose()
        x.add(replace(self, reverse=not self.reverse)(cotangent))

    def batch(self, size: Dim, x: Batched) -> Value:
        return replace(self, axis=self.axis + 1)(x.value)

    def lower(self, x: Tensor) -> Tensor:
        working = working_dtype(self.combine, x.dtype, x.shape[self.axis])
        identity = identity_of(self.combine, working)

        def step(before: Expr, here: Shape, last: Shape, started: Expr) -> Expr:
            element = expressions.convert(read(x, last, started) if self.exclusive else x[here], working)
            combined = expressions.apply(self.combine, before, element)
            return expressions.select(started, combined, identity if self.exclusive else element)

        running = _recurrence(x.shape, working, self.axis, self.reverse, step)
        return compute(x.shape, lambda i: expressions.convert(running[i], x.dtype))


@dataclass(frozen=True)
class Recurrence(Primitive):
    """`y[k] = where(linked[k], y[k - 1] * factor[k], 0) + term[k]`, from zero. Linear in `term`."""

    axis: int
    reverse: bool

    def infer(self, linked: ArrayType, factor: ArrayType, term: ArrayType) -> ArrayType:
        assert factor.matches(term) and linked.matches(ArrayType(term.shape, dtypes.BOOL))
        return term

    def evaluate(self, *operands: NDArray) -> NDArray:
        return run_compiled(self, operands)[0]

    def jvp(self, links: Dual, factor: Dual, term: Dual) -> Dual:
        linked, total = links.primal, term.tangent
        result = self(linked, factor.primal, term.primal)
        if factor.tangent is not None:
            through_factor = select(linked, factor.tangent * previous(result, self.axis, self.reverse), 0)
            total = through_factor if total is None else total + through_factor
        assert total is not None
        return Dual(result, self(linked, factor.primal, total))

    def transpose(self, cotangent: Value, linked: Value, factor: Value, term: Accumulator) -> None:
        if isinstance(factor, Accumulator):
            super().transpose()
        back = not self.reverse
        term.add(Recurrence(self.axis, back)(*(previous(x, self.axis, back) for x in (linked, factor)), cotangent))

    def batch(self, size: Dim, *operands: Batched) -> Value:
        return Recurrence(self.axis + 1, self.reverse)(*(mapped(size, x) for x in operands))

    def lower(self, linked: Tensor, factor: Tensor, term: Tensor) -> Tensor:
        working = working_dtype("add", term.dtype, term.shape[self.axis])

        def step(before: Expr, here: Shape, last: Shape, started: Expr) -> Expr:
            a, b = (expressions.convert(x[here], working) for x in (factor, term))
            return expressions.select(started & linked[here], before * a + b, b)

        running = _recurrence(term.shape, working, self.axis, self.reverse, step)
        return compute(term.shape, lambda i: expressions.convert(running[i], term.dtype))


def recurrence(factor: Value, term: Value, axis: int, reverse: bool) -> Value:
    """`y[k] = y[k - 1] * factor[k] + term[k]`"""
    linked = previous(full(ArrayType(term.shape, dtypes.BOOL), True), axis, reverse)
    return Recurrence(axis, reverse)(linked, factor, term)
