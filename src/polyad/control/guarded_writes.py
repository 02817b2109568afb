"""`where(active, h.at[i].set(v), h)` in a loop, as the write `h.at[i].set(where(active, v, h[i]))`.

As it is written, each trip would copy the whole array, and so would each trip of its derivative.
"""

from __future__ import annotations

from polyad.core.dead_code import prune
from polyad.core.program import Equation, Program, Term
from polyad.core.staging import Environment, restaged
from polyad.core.values import Value
from polyad.diagnostics.lines import call_at
from polyad.primitives.elementwise import select
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.views import broadcast_to


def guarding_writes(program: Program) -> Program:
    writes: dict[Term, Equation] = {
        equation.results[0]: equation
        for equation in program.equations
        if isinstance(equation.primitive, Scatter) and equation.primitive.combine in (None, "add")
    }
    choices = (
        e for e in program.equations if e.primitive is select and e.operands[1].type.shape == e.results[0].type.shape
    )
    found = {e.results: both for e in choices if any(both := _between(writes, *e.operands[1:]))} if writes else {}
    if not found:
        return program

    def guarded(environment: Environment, equation: Equation) -> list[Value] | None:
        if equation.results not in found:
            return None
        (condition, *sides), (if_true, if_false) = environment.operands(equation), found[equation.results]
        array = sides[bool(if_true)]
        for write in if_true or if_false:
            operands = array, *map(environment.__getitem__, write.operands[1:])
            array = call_at(write.line, _guarded, write.primitive, condition if if_true else ~condition, *operands)
        return [array]

    return prune(restaged(program, guarded))


def _between(writes: dict[Term, Equation], a: Term, b: Term) -> tuple[list[Equation], list[Equation]]:
    """The writes that make `a` from `b`, and those that make `b` from `a`."""

    def chain(new: Term, old: Term) -> list[Equation]:
        found = []
        while new is not old and new in writes:
            found.append(writes[new])
            new = writes[new].operands[0]
        return found[::-1] if new is old else []

    return chain(a, b), chain(b, a)


def _guarded(write: Scatter, condition: Value, array: Value, windows: Value, *starts: Value) -> Value:
    read = Gather(write.axes, windows.shape[starts[0].ndim :])
    if condition.ndim:
        condition = read(broadcast_to(condition, array.shape), *starts)
    nothing = -0.0 if array.dtype.kind in "fc" else 0
    return write(array, select(condition, windows, nothing if write.combine else read(array, *starts)), *starts)
