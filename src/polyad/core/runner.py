"""The hook through which loops and calls outside `jit` run compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program, Var
from polyad.core.trace import current_line
from polyad.core.types import ArrayType
from polyad.core.values import NDArray


class Runner:
    # Set by `api.jit`. The program's sizes are solved from the shapes of the arrays.
    run: Callable[[Program, Sequence[NDArray]], list[NDArray]]


def run_compiled(
    primitive: Primitive, operands: Sequence[NDArray], types: Sequence[ArrayType] = (), witnesses: int = 0
) -> list[NDArray]:
    """An `evaluate` for what would be too slow in Python. The last `witnesses` operands only give sizes."""
    return Runner.run(
        as_program(primitive, types or [ArrayType(x.shape, x.dtype) for x in operands], witnesses), operands
    )


def as_program(primitive: Primitive, types: Sequence[ArrayType], witnesses: int = 0) -> Program:
    inputs = tuple(map(Var, types))
    used = inputs[: len(inputs) - witnesses]
    results = tuple(map(Var, primitive.listed(primitive.infer(*(var.type for var in used)))))
    return Program(inputs, (Equation(primitive, used, results, current_line()),), results)
