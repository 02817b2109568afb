"""Running one primitive compiled, as loops and calls are outside `jit`."""

from __future__ import annotations

from collections.abc import Sequence

from polyad.core.hooks import hooks
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program, Var
from polyad.core.types import ArrayType
from polyad.core.values import NDArray
from polyad.diagnostics.lines import current_line


def run_compiled(
    primitive: Primitive, operands: Sequence[NDArray], types: Sequence[ArrayType] = (), witnesses: int = 0
) -> list[NDArray]:
    """An `evaluate` for what would be too slow in Python. The last `witnesses` operands only give sizes."""
    return hooks.run_program(
        as_program(primitive, types or [ArrayType(x.shape, x.dtype) for x in operands], witnesses), operands
    )


def as_program(primitive: Primitive, types: Sequence[ArrayType], witnesses: int = 0) -> Program:
    inputs = tuple(map(Var, types))
    used = inputs[: len(inputs) - witnesses]
    results = tuple(map(Var, primitive.listed(primitive.infer(*(var.type for var in used)))))
    return Program(inputs, (Equation(primitive, used, results, current_line()),), results)
