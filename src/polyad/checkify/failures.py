"""What can fail, and the primitive that raises when it has.

A *site* is all that is known of a failure before the program runs. The rest is a flag, and the values for its message.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from polyad.control.cond import Cond
from polyad.control.deferred import evaluate
from polyad.control.derived import types_of
from polyad.core import dtypes
from polyad.core.primitive import Batched, Dual, Effect, Primitive
from polyad.core.size import size_value
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value
from polyad.diagnostics.source import Line
from polyad.ir.tensors import Tensor
from polyad.primitives.callbacks import Callback
from polyad.primitives.elementwise import convert, select
from polyad.primitives.gather import Gather
from polyad.primitives.reductions import Reduce, reduce_axes
from polyad.primitives.views import Iota, mapped, reshape
from polyad.shapes.polynomial import Dim, product
from polyad.transforms.lower import lower_program
from polyad.trees import Structure, from_values


class CheckError(ValueError):
    """A check has failed. Each subclass is a category that `checkify` can be asked to look for."""


class FailedCheckError(CheckError):
    """The condition of a `check` was false."""


class NaNError(CheckError):
    """An operation gave a NaN."""


class DivisionByZeroError(CheckError):
    """A divisor was zero."""


class OOBError(CheckError):
    """An index was out of bounds."""


@dataclass(frozen=True)
class Site:
    category: type[CheckError]
    message: str
    arguments: Structure  # Of the `(args, kwargs)` that `message` is formatted with.
    line: Line

    def exception(self, shown: Sequence[NDArray]) -> CheckError:
        args, kwargs = from_values(self.arguments, map(Concrete, shown))
        return self.category(f"{self.message.format(*args, **kwargs)} (at {self.line})")

    def __call__(self, *shown: NDArray) -> list[NDArray]:
        raise self.exception(shown)


class Failure(NamedTuple):
    """`failed` may have axes, for examples or for elements. Each array that is `shown` then begins with those."""

    site: Site
    failed: Value
    shown: Sequence[Value]

    def first(self) -> Failure:
        """The first one along those axes."""
        if not (rank := self.failed.ndim):
            return self
        count = product(self.failed.shape)
        positions = select(reshape(self.failed, (count,)), Iota(count, dtypes.INT64)(), size_value(count))
        position = Reduce("min", (0,))(positions)

        def taken(x: Value) -> Value:
            rest = x.shape[rank:]
            return reshape(Gather((0,), (1, *rest))(reshape(x, (count, *rest)), position), rest)

        return Failure(self.site, anywhere(self.failed), list(map(taken, self.shown)))


def anywhere(flags: Value) -> Value:
    return reduce_axes("or", flags, range(flags.ndim))


@dataclass(frozen=True)
class Assert(Primitive):
    """Raise for a failure, whose arrays are the operands. One that is `optional` does nothing outside `checkify`."""

    multiple_results: ClassVar[bool] = True

    site: Site
    optional: bool = False
    effect = Effect.RAISES

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return []

    def evaluate(self, failed: NDArray, *shown: NDArray) -> list[NDArray]:
        if failed.any() and not self.optional:
            self.site(*evaluate(lambda flags, *xs: Failure(self.site, flags, xs).first().shown, [failed, *shown]))
        return []

    def jvp(self, *operands: Dual) -> list[Dual]:
        self.bind(*(operand.primal for operand in operands))
        return []

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        self.bind(*(mapped(size, x) for x in operands))
        return []

    def lower(self, *operands: Tensor) -> list[Tensor]:
        """Python is called only to raise."""

        def fail(failed: Value, *shown: Value) -> list[Value]:
            return Callback(self.site, (), Effect.RAISES).bind(*Failure(self.site, failed, shown).first().shown)

        def run(*values: Value) -> list[Value]:
            branches = stage_closed(lambda *_: [], types), stage_closed(fail, types)
            return Cond(branches).bind(convert(anywhere(values[0]), dtypes.INT64), *values)

        types = types_of(operands)
        return [] if self.optional else lower_program(stage_closed(run, types), operands)
