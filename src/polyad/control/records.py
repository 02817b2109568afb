"""Running a program again when parts of it must run only once.

What such a part gave, as a callback does, is a *record*. The real run gives its records after its results, and a copy
takes them after its inputs. Loops, branches and calls are opened, so that no more is stored than those parts gave.
"""

from __future__ import annotations

from typing import NamedTuple

from polyad.control.higher_order import HigherOrder, all_equations
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Equation, Program, Var, symbols_in
from polyad.primitives.callbacks import Callback
from polyad.transforms.partial_eval import silenced_program


class Split(NamedTuple):
    """The `real` run, and a repeatable one that gives the same `again`."""

    real: Program
    again: Program
    records: list[Var]

    @property
    def can_leave(self) -> bool:
        """Whether the sizes of the records are known outside."""
        return self.real.bound_symbols.isdisjoint(symbols_in(self.records))


def is_repeatable(primitive: Primitive) -> bool:
    """Whether it can run again unnoticed, once it is `silenced`: it takes nothing from outside, or from Python."""
    programs = primitive.programs if isinstance(primitive, HigherOrder) else ()
    inside = (equation.primitive for program in programs for equation in all_equations(program))
    return primitive.effect < Effect.READS and not any(
        isinstance(p, Callback) and p.types for p in (primitive, *inside)
    )


def split(program: Program) -> Split:
    def derive() -> Split:
        real, again, records = list[Equation](), list[Equation](), list[Var]()
        for equation in program.equations:
            if is_repeatable(primitive := equation.primitive):
                real.append(equation)
                again.append(equation)
            elif isinstance(primitive, HigherOrder) and (recording := primitive.recording()):
                kept = tuple(map(Var, recording.records))
                real.append(equation._replace(primitive=recording.real, results=(*equation.results, *kept)))
                again.append(equation._replace(primitive=recording.again, operands=(*equation.operands, *kept)))
                records += kept
            else:
                real.append(equation)
                records += equation.results
        inputs, outputs = program.inputs, program.outputs
        copy = silenced_program(Program((*inputs, *records), tuple(again), outputs))
        return Split(Program(inputs, tuple(real), (*outputs, *records)), copy, records)

    return program.derived("records", derive)
