"""Linearization: run `jvp`, computing the primals now and staging whatever touches a tangent.

The staged program is linear in the tangents. The primal values that it needs are its residuals.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from polyad.core import dtypes
from polyad.core.dead_code import prune, used_inputs
from polyad.core.primitive import Dual, Effect, Primitive
from polyad.core.program import Equation, Program, Term, Var, symbols_in
from polyad.core.staging import Closure, Staged, StagingTrace, replay, stage_closed
from polyad.core.trace import Tracer, context, escaped, under
from polyad.core.values import Value
from polyad.transforms.jvp import jvp


class PartialTrace(StagingTrace):
    """Stages what depends on its inputs, the unknowns, and leaves the rest to its parent."""

    compiling = False
    concrete = True

    def term(self, value: Value) -> Term:
        if (
            self.concrete
            and isinstance(value, Tracer)
            and value.trace is not self
            and not self.descends_from(value.trace)
        ):
            raise escaped(value)
        return super().term(value)

    def is_unknown(self, value: Value | None) -> bool:
        return type(value) is Staged and value.trace is self

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        unknown = [type(operand) is Staged and operand.trace is self for operand in operands]
        context.trace = self.parent
        try:
            if True in unknown:
                return primitive.split(self.record, operands, unknown)
            return self.parent.process(primitive, operands)
        finally:
            context.trace = self


class Linearization(NamedTuple):
    """`linear` takes the inputs' tangents to those of the outputs that are `nonzero`."""

    outputs: list[Value]
    nonzero: list[bool]
    linear: Closure


def linearize(function: Callable[..., Sequence[Value]], inputs: Sequence[Value]) -> Linearization:
    trace = PartialTrace("a derivative")
    with under(trace):
        tangents = [trace.new_input(x.type) for x in inputs]
        duals = jvp(function, list(map(Dual, inputs, tangents)))
    # A linear function of no unknown is zero.
    nonzero = [trace.is_unknown(tangent) and dtypes.is_inexact(primal.dtype) for primal, tangent in duals]
    linear = trace.finish(tangent for _, tangent in compress(duals, nonzero) if tangent is not None)
    return Linearization([dual.primal for dual in duals], nonzero, linear)


class Halves(NamedTuple):
    """A program in two stages.

    `first` takes the known inputs to the known outputs and then the residuals. `second` takes the residuals
    and then the unknown inputs to the outputs that are `unknown`.
    """

    first: Program
    second: Program
    unknown: list[bool]

    @property
    def known_count(self) -> int:
        return self.unknown.count(False)

    @property
    def residuals(self) -> tuple[Term, ...]:
        return self.first.outputs[self.known_count :]


def split_program(program: Program, unknown: Sequence[bool], wanted: Sequence[bool] | None = None) -> Halves:
    """Split off what the known inputs determine. An output that is `wanted` comes second regardless."""
    forced = tuple(wanted or [False] * len(program.outputs))

    def derive() -> Halves:
        late, second = list(forced), []

        def first(*known: Value) -> list[Value]:
            trace, remaining = PartialTrace("a derivative"), iter(known)
            inputs = [
                trace.new_input(t) if u else next(remaining) for t, u in zip(program.input_types, unknown, strict=True)
            ]
            with under(trace):
                outputs = replay(program, inputs)
            late[:] = [force or trace.is_unknown(output) for force, output in zip(forced, outputs, strict=True)]
            staged, residuals = trace.finish(compress(outputs, late))
            second.append(staged)
            return [*compress(outputs, opposite(late)), *residuals]

        halves = Halves(stage_closed(first, compress(program.input_types, opposite(unknown))), second[0], late)
        # A residual whose size was bound in here has no shape outside, so it is computed again.
        local = halves.first.bound_symbols
        return recompute(halves, lambda equation: not local.isdisjoint(equation.symbols))

    return program.derived(("split", tuple(unknown), forced), derive)


def opposite(flags: Sequence[bool]) -> list[bool]:
    return [not flag for flag in flags]


def recompute(halves: Halves, again: Callable[[Equation], bool]) -> Halves:
    """Have the second stage repeat the chosen equations, and save their operands in place of their results.

    Repeating never repeats an effect: what was written is left out, and what was read is saved.
    """
    first, second, count = halves.first, prune(halves.second), len(halves.residuals)
    renamed: dict[Term, Term] = dict(zip(second.inputs, halves.residuals, strict=False))
    needed = dict.fromkeys(compress(halves.residuals, used_inputs(second)))
    sizes = set(second.symbols)
    repeated: list[Equation] = []
    for equation in reversed(first.equations):
        binds_needed = equation.primitive.binds in sizes
        if not binds_needed and (needed.keys().isdisjoint(equation.results) or not again(equation)):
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
    return Halves(
        prune(first.with_outputs([*first.outputs[: halves.known_count], *saved])),
        prune(Program((*saved, *second.inputs[count:]), equations, rename(second.outputs))),
        halves.unknown,
    )


def silenced(primitive: Primitive) -> Primitive:
    return primitive.map_programs(silenced_program) if primitive.effect is Effect.WRITES else primitive


def silenced_program(program: Program) -> Program:
    """The program without the equations that only write, such as prints."""
    kept = [e for e in program.equations if e.results or e.primitive.effect is not Effect.WRITES]
    equations = tuple(e._replace(primitive=silenced(e.primitive)) for e in kept)
    return Program(program.inputs, equations, program.outputs)
