"""The direct solve, as primitives that call SuperLU.

From `A x = b` follows `A dx = db - dA x`, so a solve is its own derivative, with the same factorisation. A `Ticket`
names that. It depends on the matrix alone, so a loop that solves with one matrix moves it outside by itself.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import DType
from polyad.ir.tensors import HostCall, Tensor, loop_counter, perform
from polyad.linalg.sparse_products import Factor, as_columns, sparse_product
from polyad.primitives.support import WithoutSlope
from polyad.primitives.views import move_axis, reshape
from polyad.shapes.polynomial import Dim, Shape
from polyad.sparse.factorisations import keeper
from polyad.sparse.layouts import Layout

_TICKET = ArrayType((), dtypes.INT64)
# A derivative that is never taken leaves its claim. Code that is not in a loop keeps those of this many calls.
_MOST_WAITING = 16


def _on_host(function: Callable[..., Any], operands: Sequence[Tensor], shape: Shape, dtype: DType) -> Tensor:
    call = HostCall(list(operands), [Tensor(shape, dtype)], lambda arrays, _: [function(*arrays)], ordered=False)
    return perform(call)[0]


def _is_nested() -> bool:
    """Whether what is being lowered is in a loop, a branch or a function. Counters are numbered by their depth."""
    return loop_counter(0).name != "t0"


class Ticket(WithoutSlope, Primitive):
    """The operands are `indices`, `indptr` and `data`."""

    def infer(self, *_: ArrayType) -> ArrayType:
        return _TICKET

    def evaluate(self, *_: NDArray) -> NDArray:
        return keeper.owned()

    def lower(self, *matrix: Tensor) -> Tensor:
        latest: list[tuple[int, list[NDArray]]] = []

        def unless_same(*matrix: NDArray) -> int:
            """A loop cannot move it out of a call or a branch, nor see that a carried matrix stays the same."""
            for ticket, known in latest[:]:
                if all(map(np.array_equal, reversed(known), reversed(matrix))):
                    return ticket
            latest[:] = [(ticket := keeper.issue(), [x.copy() for x in matrix])]
            return ticket

        return _on_host(unless_same if _is_nested() else lambda *_: keeper.issue(), matrix, *_TICKET[:2])


@dataclass(frozen=True)
class Claim(Primitive):
    """Another ticket for the same factorisation, which keeps that for a derivative.

    Equal equations are merged, so `order` keeps apart the claims of derivatives that are nested.
    """

    order: int

    def infer(self, ticket: ArrayType) -> ArrayType:
        return ticket

    def evaluate(self, ticket: NDArray) -> NDArray:
        return keeper.owned(int(ticket))

    def lower(self, ticket: Tensor) -> Tensor:
        waiting, is_nested = collections.deque[int](), _is_nested()

        def claim(ticket: NDArray) -> int:
            found = keeper.claim(int(ticket))
            if not is_nested:
                waiting.append(found)
            if len(waiting) > _MOST_WAITING:
                keeper.give_up(waiting.popleft())
            return found

        return _on_host(claim, [ticket], *_TICKET[:2])


@dataclass(frozen=True)
class SparseSolve(Primitive):
    """The operands are a ticket, whether the layout is sound, `indices`, `indptr`, `data`, and `b`."""

    transposed: bool = False
    order: int = 0  # How many derivatives have been taken of it.

    def infer(self, *operands: ArrayType) -> ArrayType:
        return operands[-1]._replace(weak=False)

    def evaluate(self, ticket: NDArray, sound: NDArray, *arrays: NDArray) -> NDArray:
        indices, indptr, data, b = arrays
        if not (sound and b.size):
            return np.full_like(b, np.nan)
        return keeper.solve(int(ticket), (indices, indptr, data), b, self.transposed)

    def jvp(self, *operands: Dual) -> Dual:
        ticket, *layout, data, b = (operand.primal for operand in operands)
        claim, x = Claim(self.order)(ticket), replace(self, order=self.order + 1)(ticket, *layout, data, b)
        moved, change = operands[-2].tangent, operands[-1].tangent
        if moved is not None:
            product = sparse_product(Factor.RIGHT if self.transposed else Factor.LEFT, b.shape[0], *layout, moved, x)
            change = -product if change is None else change - product
        return Dual(x, change and self(claim, *layout, data, change))

    def transpose(self, cotangent: Value, *operands: Any) -> None:
        *matrix, b = operands
        if isinstance(matrix[-1], Accumulator):
            super().transpose()
        b.add(replace(self, transposed=not self.transposed)(*matrix, cotangent))

    def batch(self, size: Dim, *operands: Batched) -> Any:
        """Examples that share the matrix are further right-hand sides."""
        if any(operand.mapped for operand in operands[:-1]):
            return NotImplemented
        *matrix, b = (operand.value for operand in operands)
        size, height, *columns = b.shape
        return move_axis(reshape(self(*matrix, as_columns(b)), (height, size, *columns)), 1, 0)

    def lower(self, *operands: Tensor) -> Tensor:
        return _on_host(self.evaluate, operands, operands[-1].shape, operands[-1].dtype)


def solved(layout: Layout, data: Value, b: Value, transposed: bool) -> Value:
    sound, *matrix = *layout.operands(), data
    issue = functools.partial(Ticket(), *matrix)
    # A trace that runs at once would hold every factorisation that it remembered.
    ticket = context.trace.remembered((Ticket, *matrix), issue) if context.trace.compiling else issue()
    return SparseSolve(transposed)(ticket, sound, *matrix, b)
