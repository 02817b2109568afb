"""What passes between the ranks of a job.

A value is either a rank's own, or *common*: one value of which each rank has a copy. Summing over the ranks
makes a common value, and using a common value as one's own is the transpose of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Effect
from polyad.core.ranks import world
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import HostCall, Tensor, perform
from polyad.primitives.support import Linear
from polyad.primitives.views import move_axis
from polyad.shapes.polynomial import Dim


@dataclass(frozen=True)
class Message(Linear):
    """`label` tells one collective from another, and is the same on every rank."""

    label: str
    # Whether to drop or repeat an equation can depend on sizes, which differ between ranks.
    effect = Effect.READS

    def lower(self, x: Tensor) -> Tensor:
        result = Tensor(*self.infer(ArrayType(x.shape, x.dtype))[:2])
        return perform(HostCall([x], [result], lambda operands, _: [self.evaluate(*operands)], ordered=True))[0]


class SumOverRanks(Message):
    def infer(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: NDArray) -> NDArray:
        wide = x.astype(np.float32) if x.itemsize == 2 and dtypes.is_inexact(x.dtype) else x  # MPI lacks those.
        return world().total(wide, self.label).astype(x.dtype, copy=False)

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(AsOwn(self.label)(cotangent))

    def batch(self, size: Dim, x: Batched) -> Value:
        return self(x.value)


@dataclass(frozen=True)
class AsOwn(Linear):
    """A common value as this rank's own. With `back`, a value that is equal on all ranks as a common one."""

    label: str
    back: bool = False

    def infer(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: NDArray) -> NDArray:
        return x

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(AsOwn(self.label)(cotangent) / world().size if self.back else SumOverRanks(self.label)(cotangent))

    def batch(self, size: Dim, x: Batched) -> Value:
        return self(x.value)

    def lower(self, x: Tensor) -> Tensor:
        return x


@dataclass(frozen=True)
class Exchange(Message):
    """Send consecutive rows to each rank in turn, and give the rows that arrive."""

    sent: tuple[int, ...]
    received: tuple[int, ...]

    def infer(self, x: ArrayType) -> ArrayType:
        return x.with_shape((sum(self.received), *x.shape[1:]))

    def evaluate(self, x: NDArray) -> Any:
        return world().exchange(x, self.sent, self.received, self.label)

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(replace(self, sent=self.received, received=self.sent)(cotangent))

    def batch(self, size: Dim, x: Batched) -> Value:
        return move_axis(self(move_axis(x.value, 0, 1)), 1, 0)


def from_every_rank(rows: Sequence[int], tiled: Value, label: str) -> Value:
    """Each rank's rows, one rank after another, given this rank's once for each rank."""
    return Exchange(label, (rows[world().rank],) * len(rows), tuple(rows))(tiled)
