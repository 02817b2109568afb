"""Run-time checks, and sizes that are bound by data.

A check is an equation of its own, so it survives fusion, dead-code removal and differentiation. It goes
only when the compiler proves that it cannot fail.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Batched, Effect, Primitive
from polyad.core.size import size_value
from polyad.core.trace import context
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import Concrete, NDArray, Value
from polyad.diagnostics.lines import current_line
from polyad.diagnostics.source import Line
from polyad.ir import tensors
from polyad.ir.expressions import DType, constant, index_value, select
from polyad.ir.tensors import Tensor, compute, identity_of, perform, reduce
from polyad.primitives.elementwise import Unchanged, convert
from polyad.primitives.views import broadcast_to, ints, mapped
from polyad.shapes.bounds import nonnegative
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape, Symbol


@dataclass(frozen=True)
class Check(Primitive):
    """Raise if any element of the first operand is true.

    `message` is formatted with the largest offending element of the second operand, and then with `sizes`.
    """

    multiple_results: ClassVar[bool] = True

    error: type[Exception]
    message: str
    sizes: Shape
    line: Line
    size_parameters = ("sizes",)
    effect = Effect.RAISES

    def failure(self, *numbers: int) -> Exception:
        return self.error(f"{self.message.format(*numbers)} (at {self.line})")

    def infer(self, failed: ArrayType, shown: ArrayType, *_: ArrayType) -> list[ArrayType]:
        assert shown.matches(ArrayType(failed.shape, dtypes.INT64))
        return []

    def evaluate(self, failed: NDArray, shown: NDArray, *_: NDArray) -> list[NDArray]:
        if failed.any():
            raise self.failure(shown[failed].max(), *ints(self.sizes))
        return []

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        self.bind(*(mapped(size, x) for x in operands))
        return []

    def lower(self, failed: Tensor, shown: Tensor, *_: Tensor) -> list[Tensor]:
        lowest = identity_of("max", dtypes.INT64)
        any_failed = reduce("or", (), failed.shape, lambda _, r: failed[r])
        worst = reduce("max", (), failed.shape, lambda _, r: select(failed[r], shown[r], lowest))
        return perform(tensors.Fail([any_failed, worst], [], self.failure, self.sizes))


class BoundsCheck(Check):
    """The check of an index for a `Gather` or a `Scatter`, which stay inside their array even without it."""


class WrapCheck(BoundsCheck):
    """The check of an index that counts from the end if it is negative, with the position as a third operand.

    That tells a `te` body, where indices do not wrap, which read is meant. `sizes` are the axis's and the window's.
    """


@dataclass(frozen=True)
class Trusted(Unchanged):
    """An index that would be checked if `check_indices` were on. It is the identity, and only `checkify` looks at it.

    `message` and `sizes` are those of the check.
    """

    message: str
    sizes: Shape
    size_parameters = ("sizes",)


def check(failed: Value, shown: Value, error: type[Exception], message: str, *sizes: Dim) -> None:
    Check(error, message, sizes, current_line()).bind(failed, broadcast_to(shown, failed.shape))


def narrowed(who: str, positions: Value, size: Dim, dtype: DType, advice: str = "turn on enable_x64") -> Value:
    """Positions along an axis of this size in another integer type, which must hold them."""
    limit = int(np.iinfo(dtype).max)
    if dtype.itemsize < 8 and not nonnegative(limit + 1 - size):
        message = f"{who} found position {{}}, which does not fit in {dtype}; {advice}"
        check(positions > limit, positions, OverflowError, message)
    return convert(positions, dtype)


def require(ascending: Sequence[Dim], error: type[Exception], message: str) -> None:
    """Raise unless no size exceeds the next: now if that is known, and at run time if it depends on data."""
    for low, high in itertools.pairwise(ascending):
        ordered = at_least(high, low)
        if ordered is None:
            excess = size_value(low - high)
            check(excess > 0, excess, error, message.replace("{", "{{").replace("}", "}}"))
        elif not ordered:
            raise error(message)


@dataclass(frozen=True)
class BindSize(Primitive):
    """Make a non-negative int64 scalar a size."""

    symbol: Symbol

    @property
    def binds(self) -> Symbol:
        return self.symbol

    def infer(self, count: ArrayType) -> ArrayType:
        assert count.matches(ArrayType((), dtypes.INT64))
        return witness_type(self.symbol)

    def evaluate(self, count: NDArray) -> NDArray:
        return np.empty((int(count), 0), bool)

    def lower(self, count: Tensor) -> Tensor:
        perform(tensors.BindSize([count], [], self.symbol))
        return tensors.declare((self.symbol, 0), dtypes.BOOL, constant(False, dtypes.BOOL))


def bind_size(count: Value, name: str) -> Dim:
    """The count as a size. While a trace lasts, the same count gives the same size."""
    if isinstance(count, Concrete):
        return int(count.data)
    size: Dim = context.trace.remembered(("size", count), lambda: BindSize(Symbol(name))(count).shape[0])
    return size


@dataclass(frozen=True)
class SizesAgree(Primitive):
    """Raise unless two sizes are equal. Whatever mentions them later relies on it."""

    multiple_results: ClassVar[bool] = True

    sizes: Shape
    line: Line
    size_parameters = ("sizes",)
    effect = Effect.RAISES

    def failure(self, _: int, first: int, second: int) -> Exception:
        return ShapeError(f"two sizes that depend on data must agree, but are {first} and {second} (at {self.line})")

    def infer(self) -> list[ArrayType]:
        return []

    def evaluate(self) -> list[NDArray]:
        if self.sizes[0] != self.sizes[1]:
            raise self.failure(0, *ints(self.sizes))
        return []

    def lower(self) -> list[Tensor]:
        difference = compute((), lambda _: index_value(self.sizes[0] - self.sizes[1]))
        differ = compute((), lambda _: difference[()].compare("ne", 0))
        return perform(tensors.Fail([differ, difference], [], self.failure, self.sizes, protects=True))


def _require_equal(a: Dim, b: Dim) -> None:
    if not context.trace.concrete:
        context.trace.remembered(("equal", frozenset([a, b])), SizesAgree((a, b), current_line()).bind)


hooks.require_equal_sizes = _require_equal
