"""A primitive on stacks of matrices that is computed by a formula in other primitives.

It differentiates by the identity that defines its result, never by the steps that compute it. Every operand and
result has the same leading axes, which are all but the last two of the first operand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from polyad.control.deferred import evaluate
from polyad.core.primitive import Batched, Primitive
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import Tensor
from polyad.primitives.views import mapped
from polyad.shapes.polynomial import Dim
from polyad.transforms.lower import lower_program


@dataclass(frozen=True)
class Derived(Primitive):
    """Computed by a formula that no transformation sees."""

    multiple_results: ClassVar[bool] = True
    # Whether each column of the one result is linear in that column of the last operand, and in no other.
    by_columns: ClassVar[bool] = False
    # The same for each matrix of a stack.
    by_matrices: ClassVar[bool] = False

    def formula(self, *operands: Any, **_: Any) -> list[Value]:
        raise NotImplementedError

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return evaluate(self.formula, operands)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        return [Batched(result, True) for result in self.bind(*(mapped(size, x) for x in operands))]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        return lower_program(stage_closed(self.formula, types_of(operands)), operands)


def types_of(operands: Sequence[NDArray] | Sequence[Tensor]) -> list[ArrayType]:
    return [ArrayType(x.shape, x.dtype) for x in operands]
