"""Partial evaluation: run now whatever the known inputs determine, and stage the rest as a program.

The known values that the staged program needs are its residuals. A loop stacks them, trip by trip. So it says which of
its inputs are *invariant*, and no array that follows from those alone is a residual, however deep in calls, branches
and other loops it is made. The second stage computes it again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from polyad.core.dead_code import prune, used_inputs
from polyad.core.lists import opposite
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Equation, Program, Term, Var, symbols_in
from polyad.core.staging import Environment, Staged, StagingTrace, stage_closed
from polyad.core.trace import CustomJvpCall, Trace, Tracer, context, escaped, under
from polyad.core.values import Literal, Value
from polyad.shapes.polynomial import estimate

Flags = Sequence[bool]

# An invariant of up to this many elements takes no more room than a trip's other residuals, and may be costly to make.
_LARGEST_SAVED_INVARIANT = 64


class PartialEvalTrace(StagingTrace):
    """Stages what depends on its inputs, the unknowns, and leaves the rest to its parent."""

    compiling = False
    concrete = True
    keeps_calls = True
    # Inside a loop, for each operand of the equation in hand.
    invariant: Flags = ()
    # Outside `jit`, the bytes of the tapes that it holds.
    taped: float = 0

    def term(self, value: Value) -> Term:
        if (
            self.concrete
            and isinstance(value, Tracer)
            and value.trace is not self
            and not self.descends_from(value.trace)
        ):
            raise escaped(value)
        return super().term(value)

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return Trace.process_custom_jvp(self, call, operands)

    def is_unknown(self, value: Value | None) -> bool:
        return type(value) is Staged and value.trace is self

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        unknown = [type(operand) is Staged and operand.trace is self for operand in operands]
        context.trace = self.parent
        try:
            if True in unknown:
                return primitive.partial_eval(self.record, operands, unknown, self.invariant)
            return self.parent.process(primitive, operands)
        finally:
            context.trace = self


class PartialEval(NamedTuple):
    """A program in two stages.

    `first` takes the known inputs to the known outputs and then the residuals. `second` takes the residuals
    and then the unknown inputs to the outputs that are `unknown`. The variables of `first` that are `unsaved` are never
    residuals.
    """

    first: Program
    second: Program
    unknown: list[bool]
    unsaved: frozenset[Var]

    @property
    def known_count(self) -> int:
        return self.unknown.count(False)

    @property
    def residuals(self) -> tuple[Term, ...]:
        return self.first.outputs[self.known_count :]


def _invariants(program: Program, inputs: Flags) -> set[Var]:
    """The chosen inputs, and all that follows from them alone."""
    same = set(compress(program.inputs, inputs))
    for equation in program.equations:
        fixed = all(type(term) is Literal or term in same for term in equation.operands)
        if fixed and equation.primitive.effect <= Effect.RAISES and program.bound_symbols.isdisjoint(equation.symbols):
            same.update(equation.results)
    return same


def partial_eval_program(
    program: Program, unknown: Flags, wanted: Flags | None = None, invariant: Flags = ()
) -> PartialEval:
    """Split off what the known inputs determine. An output that is `wanted` comes second regardless."""
    forced = tuple(wanted or [False] * len(program.outputs))

    def derive() -> PartialEval:
        late, second = list(forced), []

        def first(*known: Value) -> list[Value]:
            trace, remaining = PartialEvalTrace("a derivative"), iter(known)
            inputs = [
                trace.new_input(t) if u else next(remaining) for t, u in zip(program.input_types, unknown, strict=True)
            ]
            environment, same = Environment(), _invariants(program, invariant) if invariant else set()
            environment.values.update(zip(program.inputs, inputs, strict=True))
            with under(trace):
                for equation in program.equations:
                    if invariant:
                        trace.invariant = [type(term) is Literal or term in same for term in equation.operands]
                    environment.run(equation)
            outputs = [environment[term] for term in program.outputs]
            late[:] = [force or trace.is_unknown(output) for force, output in zip(forced, outputs, strict=True)]
            staged, residuals = trace.finish(compress(outputs, late))
            second.append(staged)
            return [*compress(outputs, opposite(late)), *residuals]

        early = stage_closed(first, compress(program.input_types, opposite(unknown)))
        same = _invariants(early, list(compress(invariant, opposite(unknown)))) if invariant else set()
        unsaved = frozenset(var for var in same if estimate(*var.type.shape) > _LARGEST_SAVED_INVARIANT)
        stages = PartialEval(early, second[0], late, unsaved)
        # A residual whose size was bound in here has no shape outside, so it is computed again.
        local = stages.first.bound_symbols
        return recompute(stages, lambda equation: not local.isdisjoint(equation.symbols))

    return program.derived(("partial_eval", tuple(unknown), forced, tuple(invariant)), derive)


def recompute(stages: PartialEval, again: Callable[[Equation], bool]) -> PartialEval:
    """Have the second stage repeat the chosen equations, and save their operands in place of their results.

    Repeating never repeats an effect: what was written is left out, and what was read is saved.
    """
    first, second, count = stages.first, prune(stages.second), len(stages.residuals)
    renamed: dict[Term, Term] = dict(zip(second.inputs, stages.residuals, strict=False))
    needed = dict.fromkeys(compress(stages.residuals, used_inputs(second)))
    sizes = set(second.symbols)
    repeated: list[Equation] = []
    for equation in reversed(first.equations):
        binds_needed = equation.primitive.binds in sizes
        wanted = needed.keys() & equation.results
        if not binds_needed and not (wanted and (wanted & stages.unsaved or again(equation))):
            continue
        if equation.primitive.effect is Effect.READS:
            if not first.bound_symbols.isdisjoint(equation.symbols):
                raise TypeError(f"cannot differentiate nested loops whose inner one reads input, at {equation.line}")
            continue
        repeated.append(equation._replace(primitive=silenced(equation.primitive)))
        for var in equation.results:
            needed.pop(var, None)
        needed.update(dict.fromkeys(equation.operands))
        sizes |= equation.symbols | symbols_in(equation.operands)
    saved = [term for term in needed if isinstance(term, Var)]

    def rename(terms: Sequence[Term]) -> tuple[Term, ...]:
        return tuple(renamed.get(term, term) for term in terms)

    equations = (*reversed(repeated), *(e._replace(operands=rename(e.operands)) for e in second.equations))
    return PartialEval(
        prune(first.with_outputs([*first.outputs[: stages.known_count], *saved])),
        prune(Program((*saved, *second.inputs[count:]), equations, rename(second.outputs))),
        stages.unknown,
        stages.unsaved,
    )


def silenced(primitive: Primitive) -> Primitive:
    return primitive.map_programs(silenced_program) if primitive.effect is Effect.WRITES else primitive


def silenced_program(program: Program) -> Program:
    """The program without the equations that only write, such as prints."""
    kept = [e for e in program.equations if e.results or e.primitive.effect is not Effect.WRITES]
    equations = tuple(e._replace(primitive=silenced(e.primitive)) for e in kept)
    return Program(program.inputs, equations, program.outputs)
