"""Forward mode: carry a tangent beside each value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress

from polyad.core import dtypes
from polyad.core.primitive import Dual, Primitive
from polyad.core.program import Program
from polyad.core.staging import replay, stage_closed
from polyad.core.trace import CustomJvpCall, Trace, Tracer, context, under
from polyad.core.values import NDArray, Value
from polyad.diagnostics.lines import current_line, in_jvp, line_of
from polyad.diagnostics.source import Line
from polyad.primitives.views import tangent_of


class JVPTracer(Tracer):
    __slots__ = ("dual",)

    def __init__(self, trace: Trace, dual: Dual, line: Line) -> None:
        self.trace, self.dual, self.type, self.line = trace, dual, dual.primal.type, line

    def peek(self, numbers: bool) -> NDArray:
        return self._peek_at(self.dual.primal, numbers, "derivative")


class JVPTrace(Trace):
    """A value of any other trace is a constant here, so nested derivatives cannot mix."""

    name = "a derivative"
    keeps_calls = True
    copies = 2

    def dual(self, value: Value) -> Dual:
        return value.dual if isinstance(value, JVPTracer) and value.trace is self else Dual(value, None)

    def lift(self, dual: Dual, line: Line | None = None) -> Value:
        if dual.tangent is None or not dtypes.is_inexact(dual.primal.dtype):
            return dual.primal
        return JVPTracer(self, dual, line or current_line())

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if not self.owns_any(operands):
            return self.delegate(primitive, operands)
        duals, line = list(map(self.dual, operands)), line_of(primitive, operands)
        context.trace = self.parent
        try:
            results = in_jvp(line, primitive, duals)
        finally:
            context.trace = self
        return [self.lift(result, line) for result in primitive.listed(results)]

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        if not self.owns_any(operands):
            return super().process_custom_jvp(call, operands)
        primals, tangents = zip(*map(self.dual, operands), strict=True)
        with under(self.parent):
            return list(map(self.lift, call.rule(primals, tangents)))


def jvp(
    function: Callable[..., Sequence[Value]], inputs: Sequence[Dual], kind: type[JVPTrace] = JVPTrace
) -> list[Dual]:
    trace, line = kind(), current_line()
    try:
        with under(trace):
            return list(map(trace.dual, function(*[trace.lift(dual, line) for dual in inputs])))
    finally:
        trace.finished = True


def pair_up(primals: Sequence[Value], tangents: Sequence[Value], perturbed: Sequence[bool]) -> list[Dual]:
    """The duals, given a tangent for each primal that is perturbed."""
    remaining = iter(tangents)
    return [Dual(primal, next(remaining) if has else None) for primal, has in zip(primals, perturbed, strict=True)]


def jvp_program(
    program: Program, perturbed: Sequence[bool], wanted: Sequence[bool] | None = None
) -> tuple[Program, list[bool]]:
    """A program from (inputs, their tangents) to (outputs, their tangents), and which outputs have one.

    Only `perturbed` inputs have tangents. An output that is `wanted` has one even if it is zero.
    """
    forced = tuple(wanted or [False] * len(program.outputs))

    def derive() -> tuple[Program, list[bool]]:
        count, nonzero = len(program.inputs), list(forced)

        def joint(*values: Value) -> list[Value]:
            outputs = jvp(lambda *xs: replay(program, xs), pair_up(values[:count], values[count:], perturbed))
            nonzero[:] = [force or dual.tangent is not None for force, dual in zip(forced, outputs, strict=True)]
            return [dual.primal for dual in outputs] + list(map(tangent_of, compress(outputs, nonzero)))

        return stage_closed(joint, [*program.input_types, *compress(program.input_types, perturbed)]), nonzero

    return program.derived(("jvp", tuple(perturbed), forced), derive)
