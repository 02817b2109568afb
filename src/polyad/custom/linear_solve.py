"""Solving `A x = b` by the user's method, with derivatives that never look inside that method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from polyad.control.deferred import evaluate
from polyad.control.higher_order import HigherOrder, check_operands
from polyad.core.lists import chop
from polyad.core.primitive import Accumulator, Batched, Dual
from polyad.core.program import Program
from polyad.core.staging import replay
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import Tensor
from polyad.primitives.views import mapped, tangent_of, zeros
from polyad.shapes.polynomial import Dim
from polyad.transforms.batch import batching_all_but
from polyad.transforms.jvp import jvp
from polyad.transforms.lower import lower_program


@dataclass(frozen=True)
class LinearSolve(HigherOrder):
    """The operands are `constants`, then `b`. The results are `x`, then the solver's auxiliary data.

    Each program takes the same operands. `matvec` applies A, and `solve` its inverse. The pair for the
    transpose of A is `adjoint`, which is empty if the user gave no solver for that. If `solve` suits only this `b`,
    as one with a first guess does, `general` holds the solver for derivatives.
    """

    matvec: Program
    solve: Program
    adjoint: tuple[Program, ...]
    constants: int
    general: tuple[Program, ...] = ()

    @property
    def bodies(self) -> Sequence[Program]:
        return [self.solve]

    @property
    def for_any_side(self) -> LinearSolve:
        return replace(self, solve=self.general[0], general=()) if self.general else self

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        check_operands(self.solve.input_types, operands)
        return self.solve.output_types

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return evaluate(lambda *values: replay(self.solve, values), operands)

    def jvp(self, *operands: Dual) -> list[Dual]:
        """From A x = b follows A dx = db - dA x: the same solve, on another right-hand side."""
        constants, b = chop(operands, self.constants)
        primals = [operand.primal for operand in operands]
        x, aux = chop(self.bind(*primals), len(b))
        changes = list(map(tangent_of, b))
        if any(constant.tangent is not None for constant in constants):
            moved = jvp(lambda *values: replay(self.matvec, values), [*constants, *(Dual(v, None) for v in x)])
            changes = [db if t is None else db - t for db, (_, t) in zip(changes, moved, strict=True)]
        tangents = self.for_any_side.bind(*primals[: self.constants], *changes)
        return [*map(Dual, x, tangents), *(Dual(value, None) for value in aux)]

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        constants, b = chop(operands, self.constants)
        if any(isinstance(constant, Accumulator) for constant in constants):
            super().transpose()
        if not self.adjoint:
            raise TypeError("reverse mode through custom_linear_solve needs transpose_solve, or symmetric=True")
        vecmat, solve = self.adjoint
        given = [zeros(x.type) if c is None else c for x, c in zip(b, cotangents, strict=False)]
        back = self.matvec, self.for_any_side.solve
        results = LinearSolve(vecmat, solve, back, self.constants).bind(*constants, *given)
        for operand, result in zip(b, results, strict=False):
            if isinstance(operand, Accumulator):
                operand.add(result)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        constants, b = chop(operands, self.constants)
        batched = self.map_programs(batching_all_but(constants, size))
        results = batched.bind(*(constant.value for constant in constants), *(mapped(size, x) for x in b))
        return [Batched(result, True) for result in results]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        return lower_program(self.solve, operands)
