"""Primitives that are written in polyad's own operations, and bring every rule with them.

Their rules may be anything, even untrue to the function: one may ask whether it is being batched, or refuse to be.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from polyad.control.deferred import skip_scouting
from polyad.core.primitive import Accumulator, Batched, Dual
from polyad.core.staging import stage_closed
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.custom.rules import WithRules
from polyad.shapes.polynomial import Dim


class Definition(Protocol):
    """The rules of one application. A derivative is None where it is zero."""

    name: str

    def evaluate(self, *operands: Value) -> list[Value]:
        """On numbers."""

    def expand(self, *operands: Value) -> list[Value]:
        """In other operations, to be compiled. It closes over no traced array."""

    def jvp(self, operands: Sequence[Dual]) -> list[Dual]: ...

    def transpose(
        self, cotangents: Sequence[Value | ArrayType], operands: Sequence[Value | ArrayType]
    ) -> list[Value | None]:
        """Only a type is given for a linear operand, and for a cotangent that is zero."""

    def batch(self, size: Dim, operands: Sequence[Batched]) -> list[Batched]: ...


@dataclass(frozen=True)
class Defined(WithRules):
    definition: Definition = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.definition.name

    def jvp(self, *operands: Dual) -> list[Dual]:
        return self.definition.jvp(operands)

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        given = [operand.type if isinstance(operand, Accumulator) else operand for operand in operands]
        pulled = [c or type for c, type in zip(cotangents, self.program.output_types, strict=True)]
        for operand, cotangent in zip(operands, self.definition.transpose(pulled, given), strict=True):
            if isinstance(operand, Accumulator) and cotangent is not None:
                operand.add(cotangent)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        return self.definition.batch(size, operands)


class _Application:
    """A `CustomJvpCall`, so that the expansion is traced only if the primitive is recorded."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self.function = definition, definition.evaluate

    def rule(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> list[Dual]:
        return self.definition.jvp(list(map(Dual, primals, tangents)))

    def staged(self, *operands: Value) -> list[Value]:
        types = [operand.type for operand in operands]
        skip_scouting(types)
        return Defined(stage_closed(self.definition.expand, types), self.definition).bind(*operands)


def apply_defined(definition: Definition, operands: Sequence[Value]) -> Sequence[Value]:
    return context.trace.process_custom_jvp(_Application(definition), operands)
