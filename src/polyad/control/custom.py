"""Functions with derivative rules of their own.

There is one mechanism, a function with a JVP rule. A VJP rule is a JVP rule whose tangents pass through
`LinearMap`, a linear function that is given together with its transpose.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from polyad.control.deferred import Deferred, Function, defer, scout, state
from polyad.control.holder import Holder, check_operands, perturbed_of
from polyad.core.errors import UnexpectedTracerError
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.program import Program, Var
from polyad.core.staging import replay, stage
from polyad.core.trace import ROOT, Trace, context, under
from polyad.core.trees import chop
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value, contents
from polyad.primitives.views import mapped, tangent_of, zeros
from polyad.shapes.polynomial import Dim, Symbol
from polyad.tensor.tensors import Tensor
from polyad.transforms.batch import batch_program
from polyad.transforms.jvp import jvp
from polyad.transforms.linearize import PartialTrace
from polyad.transforms.lower import lower_program
from polyad.transforms.transpose import Sum, total_of, transpose


def _evaluate(function: Function, operands: Sequence[NDArray]) -> list[NDArray]:
    with under(ROOT):
        return list(map(contents, function(*map(Concrete, operands))))


@dataclass(frozen=True)
class Custom(Holder):
    """The operands are `closed` values that the function or its rule closes over, then the arguments.

    `rule` takes the operands and a tangent per argument to the results and a tangent per result. With respect
    to a value that it closes over, the function has the derivative of its own body.
    """

    program: Program
    closed: int
    rule: Deferred = field(compare=False)

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        check_operands(self.program.input_types, operands)
        return self.program.output_types

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return _evaluate(lambda *values: replay(self.program, values), operands)

    def jvp(self, *operands: Dual) -> list[Dual]:
        closed, arguments = chop(operands, self.closed)
        primals, count = [operand.primal for operand in operands], len(self.program.outputs)
        parts: list[list[Dual]] = []
        if any(perturbed_of(arguments)):
            results = self.rule(*primals, *map(tangent_of, arguments))
            parts.append(list(map(Dual, results[:count], results[count:])))
        if any(perturbed_of(closed)):
            fixed = [Dual(primal, None) for primal in primals[self.closed :]]
            parts.append(jvp(lambda *values: replay(self.program, values), [*closed, *fixed]))
        return list(map(_sum_tangents, *parts))

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        transpose(self.program, operands, cotangents)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        varying, every = [operand.mapped for operand in operands], [True] * len(self.program.outputs)
        rule = self.rule.map(
            lambda p: batch_program(p, size, varying + varying[self.closed :], every * 2)[0], size
        )
        batched = Custom(batch_program(self.program, size, varying, every)[0], self.closed, rule)
        return [Batched(result, True) for result in batched.bind(*(operand.value for operand in operands))]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        return lower_program(self.program, operands)


def _sum_tangents(first: Dual, second: Dual | None = None) -> Dual:
    if second is None or second.tangent is None:
        return first
    return Dual(first.primal, tangent_of(first) + second.tangent)


@dataclass(frozen=True)
class Overriding:
    """A flat function and its flat JVP rule, `jvp_rule(*primals, *tangents)`.

    Unless `may_close` is false, the rule is searched for the traced values that it closes over.
    """

    function: Callable[..., list[Value]]
    jvp_rule: Callable[..., list[Value]]
    may_close: bool = True

    def __call__(self, *operands: Value) -> list[Value]:
        trace = context.trace
        if trace.concrete:
            # Python runs on real numbers here, so the functions may branch on them or hand them to NumPy.
            try:
                return list(trace.process_overridden(self, operands))
            except UnexpectedTracerError as error:
                if not (isinstance(error.trace, Trace) and trace.descends_from(error.trace)):
                    raise
        return self.staged(*operands)

    def rule(
        self, primals: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value]]:
        results = self.jvp_rule(*primals, *map(tangent_of, map(Dual, primals, tangents)))
        return results[: len(results) // 2], results[len(results) // 2 :]

    def staged(self, *operands: Value) -> list[Value]:
        if state.scouting:
            return self.function(*operands)
        types = [operand.type for operand in operands]
        program, captured = stage(self.function, types, "a function with a custom rule")
        found, symbols = scout(self.jvp_rule, types * 2) if self.may_close else ([], frozenset())
        closed = list(dict.fromkeys([*captured, *found]))
        own, arguments = chop(program.inputs, len(captured))
        program = program.with_inputs(
            [*own, *(Var(value.type) for value in closed[len(captured) :]), *arguments]
        )
        rule = defer(self.jvp_rule, closed, types * 2, symbols | program.symbols)
        return Custom(program, len(closed), rule).bind(*closed, *operands)


@dataclass(frozen=True)
class LinearMap(Primitive):
    """Linear in all but its first `fixed` operands.

    `forward` takes the operands to the results. `backward` takes the fixed operands and a cotangent per
    result to a cotangent per linear operand.
    """

    multiple_results: ClassVar[bool] = True

    fixed: int
    types: tuple[ArrayType, ...]
    forward: Deferred
    backward: Deferred

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return list(self.types)

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return _evaluate(self.forward, operands)

    def jvp(self, *operands: Dual) -> list[Dual]:
        if any(perturbed_of(operands[: self.fixed])):
            return jvp(self.forward, operands)
        fixed, linear = chop(operands, self.fixed)
        primals = [operand.primal for operand in operands]
        return list(
            map(Dual, self.bind(*primals), self.bind(*primals[: len(fixed)], *map(tangent_of, linear)))
        )

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        fixed, linear = chop(operands, self.fixed)
        if any(isinstance(operand, Accumulator) for operand in fixed):
            super().transpose()
        given = [zeros(type) if c is None else c for type, c in zip(self.types, cotangents, strict=True)]
        for operand, cotangent in zip(linear, self.backward(*fixed, *given), strict=True):
            if isinstance(operand, Accumulator):
                operand.add(cotangent)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        fixed, linear = chop(operands, self.fixed)

        def batched(program: Program) -> Program:
            varying = [operand.mapped for operand in fixed] + [True] * (len(program.inputs) - self.fixed)
            return batch_program(program, size, varying, [True] * len(program.outputs))[0]

        types = tuple(type.with_shape((size, *type.shape)) for type in self.types)
        primitive = LinearMap(
            self.fixed, types, self.forward.map(batched, size), self.backward.map(batched, size)
        )
        results = primitive.bind(*(operand.value for operand in fixed), *(mapped(size, x) for x in linear))
        return [Batched(result, True) for result in results]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        return lower_program(self.forward.program, operands)


def transposed(function: Function, types: Sequence[ArrayType], cotangents: Sequence[Value]) -> list[Value]:
    """Apply the transpose of a linear function of arguments of these types."""
    trace = PartialTrace("a transpose")
    with under(trace):
        outputs = function(*map(trace.new_input, types))
    program, captured = trace.finish(outputs)
    sums = list(map(Sum, types))
    transpose(program, [*captured, *sums], cotangents)
    return list(map(total_of, sums))


def linear_map(
    fixed: Sequence[Value],
    linear: Sequence[Value],
    types: Sequence[ArrayType],
    backward: Function,
    forward: Function | None = None,
    may_close: bool = True,
) -> list[Value]:
    """Apply a linear function with results of `types`. Without `forward`, it is the transpose of `backward`."""
    count = len(fixed)
    forward = forward or (lambda *xs: transposed(lambda *cs: backward(*xs[:count], *cs), types, xs[count:]))
    signatures = [
        (forward, [x.type for x in (*fixed, *linear)]),
        (backward, [*(x.type for x in fixed), *types]),
    ]
    concrete = context.trace.concrete
    scouted = [scout(*signature) for signature in signatures if may_close and not concrete]
    closed = list(dict.fromkeys(value for found, _ in scouted for value in found))
    symbols: frozenset[Symbol] = frozenset().union(*(symbols for _, symbols in scouted))
    programs = [defer(function, closed, inputs, symbols) for function, inputs in signatures]
    if concrete:
        programs[0].function, programs[1].function = forward, backward
    return LinearMap(len(closed) + count, tuple(types), *programs).bind(*closed, *fixed, *linear)
