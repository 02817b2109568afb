"""Functions with derivative rules of their own.

There is one mechanism, a function with a JVP rule. A VJP rule is a JVP rule whose tangents pass through
`LinearMap`, a linear function that is given together with its transpose.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from polyad.control.deferred import Deferred, defer, evaluate, scout, skip_scouting
from polyad.control.higher_order import HigherOrder, check_operands, perturbed_of
from polyad.core import dtypes
from polyad.core.errors import UnexpectedTracerError
from polyad.core.lists import chop
from polyad.core.primitive import Accumulator, Batched, Dual
from polyad.core.program import Program, Term, Var
from polyad.core.staging import replay, stage, stage_closed
from polyad.core.trace import Trace, Tracer, context, escaped
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Literal, NDArray, Value
from polyad.diagnostics.lines import in_rule
from polyad.diagnostics.source import Line
from polyad.ir.tensors import Tensor
from polyad.primitives.markers import Relay, Seed, marked
from polyad.primitives.reductions import Reduce
from polyad.primitives.views import Broadcast, tangent_of
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim
from polyad.transforms.batch import batch_program
from polyad.transforms.jvp import jvp
from polyad.transforms.lower import lower_program
from polyad.transforms.partial_eval import silenced_program
from polyad.transforms.transpose import transpose

# From primals and their tangents, None where zero, to the results and a tangent for each.
Rule = Callable[[Sequence[Value], Sequence[Value | None]], tuple[list[Value], Sequence[Value | None]]]


@dataclass(frozen=True)
class WithRules(HigherOrder):
    """Computes as its program does, and transforms in some other way."""

    program: Program

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        check_operands(self.program.input_types, operands)
        return self.program.output_types

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return evaluate(lambda *values: replay(self.program, values), operands)

    def lower(self, *operands: Tensor) -> list[Tensor]:
        return lower_program(self.program, operands)


@dataclass(frozen=True)
class Custom(WithRules):
    """The operands are `closed` values that the function or its rule closes over, then the arguments.

    `rule` takes the operands and a tangent per argument to the results and a tangent per result. It has a case
    for each set of tangents that are `perturbed`. With respect to a value that it closes over, the function
    has the derivative of its own body.
    """

    closed: int
    rule: Deferred = field(compare=False)

    def jvp(self, *operands: Dual) -> list[Dual]:
        closed, arguments = chop(operands, self.closed)
        primals, count = [operand.primal for operand in operands], len(self.program.outputs)
        parts: list[list[Dual]] = []
        if any(perturbed_of(arguments)):
            rule = self.rule.program(perturbed=tuple(perturbed_of(arguments)))
            results = replay(rule, [*primals, *map(tangent_of, arguments)])
            parts.append(list(map(Dual, results[:count], nonzero(rule, results)[count:])))
        if any(perturbed_of(closed)):
            body = silenced_program(self.program) if parts else self.program
            fixed = [Dual(primal, None) for primal in primals[self.closed :]]
            parts.append(jvp(lambda *values: replay(body, values), [*closed, *fixed]))
        return list(map(_sum_tangents, *parts))

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        transpose(self.program, operands, cotangents)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        varying, types = [operand.mapped for operand in operands], self.program.output_types
        # A tangent may differ between examples although its result does not. Integers have none.
        program, batched = batch_program(self.program, size, varying, [dtypes.is_inexact(t.dtype) for t in types])

        def batch_rule(rule: Program) -> Program:
            whole, found = batch_program(rule, size, varying + varying[self.closed :], batched * 2)
            spare = [is_found and not wanted for is_found, wanted in zip(found, batched * 2, strict=True)]

            def run(*values: Value) -> list[Value]:
                pairs = zip(replay(whole, values), spare, strict=True)
                return [Reduce("max", (0,))(x) if is_spare else x for x, is_spare in pairs]

            return stage_closed(run, whole.input_types) if any(spare) else whole

        primitive = Custom(program, self.closed, self.rule.map(batch_rule, size))
        return list(map(Batched, primitive.bind(*(operand.value for operand in operands)), batched))


def nonzero(program: Program, results: Sequence[Value]) -> list[Value | None]:
    """The program's results, with None for each that it fills with zeros."""
    origins: dict[Term, Term] = {}
    for primitive, operands, made, _ in program.equations:
        if isinstance(primitive, Broadcast | Relay | Seed):
            origins[made[0]] = origins.get(operands[0], operands[0])
    terms = (origins.get(term, term) for term in program.outputs)
    return [None if type(term) is Literal and term.data == 0 else x for term, x in zip(terms, results, strict=True)]


def _sum_tangents(first: Dual, second: Dual | None = None) -> Dual:
    if second is None or second.tangent is None:
        return first
    return Dual(first.primal, tangent_of(first) + second.tangent)


@dataclass(frozen=True)
class CustomCall:
    """A flat function and its JVP rule. The `owner` is the same for all calls of one function.

    A rule that is not `scouted` runs only when a derivative needs it, and just as it is written. It may record which
    tangents it got, or raise on purpose. It cannot close over arrays of a trace that has finished by then.
    """

    function: Callable[..., list[Value]]
    jvp_rule: Rule
    owner: object
    name: str
    line: Line
    scouted: bool = True

    def __call__(self, *operands: Value) -> list[Value]:
        if self.line.caller and self.line.operation == self.name:  # A rule is asking for its own primal.
            return in_rule(self.line.forward, self._apply, *operands)
        return self._apply(*operands)

    def _derive(
        self, primals: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], Sequence[Value | None]]:
        return in_rule(self.line.in_derivative("tangent", self.name), self.jvp_rule, primals, tangents)

    def _apply(self, *operands: Value) -> list[Value]:
        trace = context.trace
        if trace.concrete or trace.transparent or not self.scouted:
            # Python runs on real numbers here, so the functions may branch on them or hand them to NumPy.
            try:
                return list(trace.process_custom_jvp(self, operands))
            except UnexpectedTracerError as error:
                if not (isinstance(error.trace, Trace) and trace.descends_from(error.trace)):
                    raise
        return self.staged(*operands)

    def rule(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> list[Dual]:
        results, derivatives = self._derive(primals, tangents)
        for value in (*results, *derivatives):
            if isinstance(value, Tracer) and not context.trace.descends_from(value.trace):
                raise escaped(value)
        if self.scouted and any(isinstance(t, Concrete) for t in tangents):  # The rule may have computed with NumPy.
            derivatives = [t and marked(Relay(), [t])[0] for t in derivatives]
        return list(map(Dual, results, derivatives))

    def staged(self, *operands: Value) -> list[Value]:
        types, count = [operand.type for operand in operands], len(operands)

        def flat_rule(*values: Value, perturbed: Sequence[bool] = (True,) * count) -> list[Value]:
            relayed = (
                functools.partial(marked, Relay()) if self.scouted else list
            )  # It may hide a NaN, or raise at one.
            tangents = [t if has else None for t, has in zip(relayed(values[count:]), perturbed, strict=True)]
            results, derivatives = self._derive(values[:count], tangents)
            return results + relayed(list(map(tangent_of, map(Dual, results, derivatives))))

        program, captured = stage(self.function, types, "a function with a custom rule")
        if program.data_sized_output:
            raise ShapeError(
                f"a function with a custom rule returned {program.output_types}, with a size that depends on "
                "data. Select the elements outside the function."
            )
        found, symbols = scout(flat_rule, types * 2, self.owner) if self.scouted else skip_scouting(types)
        closed = list(dict.fromkeys([*captured, *found]))
        own, arguments = chop(program.inputs, len(captured))
        program = program.with_inputs([*own, *(Var(value.type) for value in closed[len(captured) :]), *arguments])
        rule = defer(flat_rule, closed, types * 2, symbols | program.symbols)
        return Custom(program, len(closed), rule).bind(*closed, *operands)
