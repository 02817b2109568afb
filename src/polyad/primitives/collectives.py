"""Operations across the replicas of a named `vmap` or a `pmap`.

Each takes the replica's own number as a second operand. That number varies along the named axis and no other, so a
batching rule can tell the two cases apart: if the number is mapped, the batch *is* the replicas, and the
collective becomes ordinary array code, with messages if there are other ranks. Loops and calls capture the number
like any value, so they need to know nothing of names.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np

from polyad.core import dtypes
from polyad.core.constants import embed
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.ranks import world
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.diagnostics.source import Line
from polyad.primitives.elementwise import convert, converted_like, select
from polyad.primitives.gather import Gather, Scatter, is_chosen, taken
from polyad.primitives.messages import AsOwn, Exchange, SumOverRanks, from_every_rank
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import concatenate, slice_axis, split_axis
from polyad.primitives.views import broadcast_to, mapped, move_axis, reshape, zeros
from polyad.shapes.polynomial import Dim

# The number of replicas on each rank, `()` if that was not needed, and None if there are no other ranks.
Counts = tuple[int, ...] | None


@dataclass(frozen=True)
class Collective(Primitive):
    multiple_results: ClassVar[bool] = True
    # Whether every replica gets the same result.
    shared: ClassVar[bool] = True

    counts: Counts
    line: Line

    @property
    def label(self) -> str:
        among = f" among {self.counts} replicas" if self.counts else ""
        return f"{self.name} on line {self.line.number}{among}"

    def across(self, x: Value) -> Value:
        """The result, given the operand of each of this rank's replicas."""
        raise NotImplementedError

    def infer(self, x: ArrayType, number: ArrayType) -> list[ArrayType]:
        return [x]

    def jvp(self, x: Dual, number: Dual) -> list[Dual]:
        assert x.tangent is not None
        return [Dual(self(x.primal, number.primal), self(x.tangent, number.primal))]

    def inside(self, x: Value, number: Value) -> Value:
        """This for a batch within each replica."""
        return self(x, number)

    def batch(self, size: Dim, x: Batched, number: Batched) -> list[Batched]:
        if number.mapped:
            return [Batched(self.across(mapped(size, x)), not self.shared)]
        return [Batched(self.inside(x.value, number.value), True)]

    def evaluate(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"the collective at {self.line} is under a branch or a loop that differs between replicas, or among "
            "arrays whose sizes do. Every replica must reach it: make the condition with lax.psum or lax.pmax, or "
            "move the collective out."
        )

    lower = evaluate


def _tiled(x: Value, times: int) -> Value:
    return reshape(broadcast_to(x, (times, *x.shape)), (times * x.shape[0], *x.shape[1:]))


@dataclass(frozen=True)
class ReduceReplicas(Collective):
    combine: str

    @property
    def name(self) -> str:
        return "psum" if self.combine == "add" else f"p{self.combine}"

    def across(self, x: Value) -> Value:
        own = reduce_axes(self.combine, x, [0])
        if self.counts is None:
            return own
        if self.combine == "add":
            return AsOwn(self.label)(SumOverRanks(self.label)(own))
        ranks = world().size  # MPI's own maximum may lose a NaN.
        every = from_every_rank([1] * ranks, broadcast_to(own, (ranks, *own.shape)), self.label)
        return reduce_axes(self.combine, every, [0])

    def jvp(self, x: Dual, number: Dual) -> list[Dual]:
        if self.combine == "add":
            return super().jvp(x, number)
        assert x.tangent is not None
        result, total = self(x.primal, number.primal), replace(self, combine="add")
        chosen = is_chosen(x.primal, result)
        count = total(converted_like(chosen, result), number.primal)
        return [Dual(result, total(select(chosen, x.tangent, 0), number.primal) / count)]

    def transpose(self, cotangents: list[Value], x: Accumulator, number: Value) -> None:
        if self.combine != "add":
            super().transpose()
        x.add(self(cotangents[0], number))


class ReplicasBefore(Collective):
    """The number of replicas on the ranks before this one. Its operand is 1."""

    def across(self, x: Value) -> Value:
        ranks = world().size
        counts = from_every_rank([1] * ranks, broadcast_to(reduce_axes("add", x, [0]), (ranks,)), self.label)
        return reduce_axes("add", slice_axis(counts, 0, 0, world().rank), [0])


def own_row(x: Value, number: Value, counts: Counts) -> Value:
    """The row of `x` that goes with this replica."""
    return taken(x, convert(number, dtypes.INT64) + (sum(counts[: world().rank]) if counts else 0))


@dataclass(frozen=True)
class AllGather(Collective):
    size: Dim
    size_parameters = ("size",)

    def infer(self, x: ArrayType, number: ArrayType) -> list[ArrayType]:
        return [x.with_shape((self.size, *x.shape))]

    def across(self, x: Value) -> Value:
        return from_every_rank(self.counts, _tiled(x, len(self.counts)), self.label) if self.counts else x

    def inside(self, x: Value, number: Value) -> Value:
        return move_axis(self(x, number), 1, 0)

    def transpose(self, cotangents: list[Value], x: Accumulator, number: Value) -> None:
        x.add(own_row(ReduceReplicas(self.counts, self.line, "add")(cotangents[0], number), number, self.counts))


class AllToAll(Collective):
    """Row j of replica i becomes row i of replica j. It is its own transpose."""

    shared: ClassVar[bool] = False

    def across(self, x: Value) -> Value:
        if not self.counts:
            return move_axis(x, 0, 1)
        own, total, rest = self.counts[world().rank], sum(self.counts), x.shape[2:]
        sizes = tuple(own * count for count in self.counts)
        blocks = [reshape(part, (own * part.shape[1], *rest)) for part in split_axis(x, 1, self.counts)]
        return move_axis(reshape(Exchange(self.label, sizes, sizes)(concatenate(blocks, 0)), (total, own, *rest)), 0, 1)

    def inside(self, x: Value, number: Value) -> Value:
        return move_axis(self(move_axis(x, 0, 1), number), 1, 0)

    def transpose(self, cotangents: list[Value], x: Accumulator, number: Value) -> None:
        x.add(self(cotangents[0], number))


@dataclass(frozen=True)
class Permute(Collective):
    """Each pair is a sender and a receiver. A replica that receives nothing gets zeros."""

    shared: ClassVar[bool] = False

    pairs: tuple[tuple[int, int], ...]

    def across(self, x: Value) -> Value:
        pairs = np.array(sorted(self.pairs), np.int64).reshape(-1, 2)
        starts, rank = np.cumsum([0, *(self.counts or ())]), world().rank if self.counts else 0
        homes = np.searchsorted(starts, pairs, "right") - 1
        leaving, arriving = homes[:, 0] == rank, homes[:, 1] == rank
        senders = pairs[leaving, 0][np.argsort(homes[leaving, 1], kind="stable")]
        rows = Gather((0,), (1, *x.shape[1:]))(x, embed(Concrete(senders - starts[rank])))
        if self.counts:
            partners = homes[leaving, 1], homes[arriving, 0]
            sent, received = (tuple(np.bincount(h, minlength=len(self.counts)).tolist()) for h in partners)
            rows = Exchange(f"{self.label} with {self.pairs}", sent, received)(rows)
        receivers = embed(Concrete(pairs[arriving, 1] - starts[rank]))
        return Scatter(None, (0,), distinct=True)(zeros(x.type), rows, receivers)

    def transpose(self, cotangents: list[Value], x: Accumulator, number: Value) -> None:
        x.add(replace(self, pairs=tuple((b, a) for a, b in self.pairs))(cotangents[0], number))
