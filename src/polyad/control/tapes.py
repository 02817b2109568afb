"""Tapes: what one loop stacks only for a later loop to read, as the backward pass reads the residuals of the forward.

Tapes that would pass `gradient_memory` are not stored. `compiler/tapes` makes them again in pieces, in any program that
has both loops. Outside `jit` the two passes are separate programs, so there the second gets a copy of the first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress

from polyad.control.higher_order import HigherOrder, Stage
from polyad.control.records import is_repeatable
from polyad.core.program import Equation, Program, Term
from polyad.core.staging import Environment, restaged
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.views import Transpose
from polyad.settings import config
from polyad.shapes.polynomial import Dim, estimate, product
from polyad.transforms.partial_eval import PartialEval, PartialEvalTrace, recompute

# The stacks of a `while_loop` double as they grow, so for a moment they take three times what they hold.
GROWTH = 3


class OverBudget(Exception):
    """Code that stores its tapes has found that they would pass `gradient_memory`. Nothing that it did is left."""


def bytes_of(types: Iterable[ArrayType]) -> Dim:
    return sum((product(type.shape) * type.dtype.itemsize for type in types), 0)


def room_for_tapes(stage: Stage) -> float:
    """How many bytes a linearization may still hold as arrays. In a program that is the compiler's affair."""
    trace: PartialEvalTrace = stage.__self__  # type: ignore[attr-defined]
    return math.inf if trace.compiling else (config.gradient_memory - trace.taped) / trace.copies


def take_room(stage: Stage, types: Iterable[ArrayType]) -> bool:
    """Count arrays of these types against the budget, if they fit."""
    if (room := room_for_tapes(stage)) == math.inf:
        return True
    if (needed := estimate(bytes_of(types))) > max(room, 0):
        return False
    trace: PartialEvalTrace = stage.__self__  # type: ignore[attr-defined]
    trace.taped += needed * trace.copies
    return True


def stacks_in(program: Program) -> frozenset[Term]:
    """The variables that a loop has stacked, here or in a call or a branch, with their axes in any order."""

    def find() -> frozenset[Term]:
        found: set[Term] = set()
        for primitive, operands, results, _ in program.equations:
            if isinstance(primitive, HigherOrder):
                found.update(compress(results, stacked_by(primitive, len(results))))
            elif type(primitive) is Transpose and operands[0] in found:
                found.update(results)
        return frozenset(found)

    return program.derived("stacks", find)


def stacked_by(primitive: HigherOrder, count: int) -> Sequence[bool]:
    """Which of its results are stacks."""
    if primitive.first_stack is not None:
        return [k >= primitive.first_stack for k in range(count)]
    columns = zip(*([term in stacks_in(body) for term in body.outputs] for body in primitive.bodies), strict=True)
    return list(map(any, columns))


def with_tapes_apart(program: Program, taped: Callable[[Equation], Sequence[bool] | None]) -> Program:
    """The program with each equation for which `taped` chooses stacks run `apart`."""

    def apart(environment: Environment, equation: Equation) -> list[Value] | None:
        if not (chosen := taped(equation)):
            return None
        loop = environment.primitive(equation)
        assert isinstance(loop, HigherOrder)
        return loop.apart(environment.operands(equation), chosen)

    return restaged(program, apart)


def without_tapes(stages: PartialEval) -> PartialEval:
    """The second stage computes all that it can again."""

    def taped(equation: Equation) -> Sequence[bool] | None:
        holder = equation.primitive
        if not isinstance(holder, HigherOrder) or is_repeatable(holder):
            return None
        results, stacks = equation.results[holder.first_stack :], stacks_in(stages.first)
        pairs = zip(results, holder.repeatable_results(len(results)), strict=True)
        return chosen if any(chosen := [can and var in stacks and var not in known for var, can in pairs]) else None

    known = stages.first.outputs[: stages.known_count]
    first = with_tapes_apart(stages.first, taped)
    return recompute(stages._replace(first=first, unsaved=frozenset()), lambda e: is_repeatable(e.primitive))
