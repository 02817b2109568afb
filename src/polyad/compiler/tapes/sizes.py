"""How much memory the tapes of a program take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress

from polyad.compiler.program_passes.loop_products import has_large_products
from polyad.control.higher_order import HigherOrder
from polyad.control.scan import LoopPrimitive, Map
from polyad.control.tapes import bytes_of, stacked_by
from polyad.core.program import Equation, Program, Term
from polyad.core.types import ArrayType
from polyad.primitives.views import Transpose
from polyad.quotas import thread_count
from polyad.shapes.polynomial import Dim, estimate

# Taking products out of the two loops may stack as much again for each.
_WITH_PRODUCTS = 3

# For each equation with programs, which of its results only reach others of its kind, and so may be tapes.
Taped = list[tuple[Equation, HigherOrder, list[bool]]]


def possible_tapes(program: Program, leaving: Sequence[bool] = ()) -> Taped:
    """The outputs that are `leaving` may become tapes outside."""
    outputs = zip(program.outputs, leaving or [False] * len(program.outputs), strict=True)
    seen: set[Term] = {term for term, is_leaving in outputs if not is_leaving}
    found: Taped = []
    for equation in reversed(program.equations):
        primitive, operands, results, _ = equation
        if isinstance(primitive, HigherOrder):
            stacked = zip(results, stacked_by(primitive, len(results)), strict=True)
            found.append((equation, primitive, [is_stack and var not in seen for var, is_stack in stacked]))
        elif type(primitive) is not Transpose or results[0] in seen:
            seen.update(operands)
    return found[::-1]


def with_products(loop: LoopPrimitive, stacks: Sequence[ArrayType]) -> Dim:
    return bytes_of(stacks) * (_WITH_PRODUCTS if has_large_products(loop.program) else 1)


def tapes_of(program: Program, leaving: Sequence[bool] = ()) -> list[Dim]:
    """The bytes of each loop's, at any depth. They may depend on sizes that the program binds."""

    def find() -> list[Dim]:
        found: list[Dim] = []
        for equation, primitive, taped in possible_tapes(program, leaving):
            if isinstance(primitive, LoopPrimitive):
                found.append(with_products(primitive, [var.type for var in compress(equation.results, taped)]))
            found += tapes_inside(primitive, taped)
        return [size for size in found if size != 0]

    return program.derived(("tapes", tuple(leaving)), find) if program.depth else []


def tapes_inside(primitive: HigherOrder, taped: Sequence[bool] = ()) -> list[Dim]:
    leaving = () if isinstance(primitive, LoopPrimitive) else taped
    return [size * at_once(primitive) for body in primitive.bodies for size in tapes_of(body, leaving)]


def at_once(primitive: HigherOrder) -> int:
    """How many runs of its program may be under way together."""
    return int(min(thread_count(), max(estimate(primitive.length), 1))) if isinstance(primitive, Map) else 1


def largest_inside(primitive: HigherOrder, guess: Callable[[Dim], int]) -> int:
    """What the tapes that live and die in one run of one of its programs may come to."""
    return at_once(primitive) * max(sum(map(guess, tapes_of(body))) for body in primitive.bodies)
