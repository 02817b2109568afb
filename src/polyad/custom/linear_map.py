"""A linear function that is given together with its transpose, as the tangents of a VJP rule are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from polyad.control.deferred import Deferred, Function, defer, evaluate, scout
from polyad.control.higher_order import perturbed_of
from polyad.core.errors import UnexpectedTracerError
from polyad.core.lists import chop
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.staging import RULE, replay, stage
from polyad.core.trace import Tracer, context, under
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.custom.rules import nonzero
from polyad.diagnostics.lines import current_line, in_rule
from polyad.ir.tensors import Tensor
from polyad.primitives.markers import Relay, absent, marked
from polyad.primitives.views import ints, mapped, tangent_of, zeros
from polyad.shapes.polynomial import Dim, Symbol
from polyad.transforms.batch import batching_all_but
from polyad.transforms.jvp import JVPTrace, JVPTracer, jvp
from polyad.transforms.lower import lower_program
from polyad.transforms.partial_eval import PartialEvalTrace
from polyad.transforms.transpose import pull_back


@dataclass(frozen=True)
class LinearMap(Primitive):
    """Linear in all but its first `fixed` operands.

    `forward` takes the operands to the results. `backward` takes the fixed operands and a cotangent per
    result to a cotangent per linear operand. If `symbolic`, it has a case for each set of cotangents that are `given`.
    """

    multiple_results: ClassVar[bool] = True

    fixed: int
    types: tuple[ArrayType, ...]
    forward: Deferred
    backward: Deferred
    symbolic: bool = False

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return list(self.types)

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        if not any(map(np.any, operands[self.fixed :])):
            # Reverse mode gets here if an earlier rule gave zeros, and must not need `forward` to exist.
            return [np.zeros(ints(type.shape), type.dtype) for type in self.types]
        return evaluate(self.forward, operands)

    def jvp(self, *operands: Dual) -> list[Dual]:
        if any(perturbed_of(operands[: self.fixed])):
            return jvp(self.forward, operands)
        fixed, linear = chop(operands, self.fixed)
        primals = [operand.primal for operand in operands]
        return list(map(Dual, self.bind(*primals), self.bind(*primals[: len(fixed)], *map(tangent_of, linear))))

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        fixed, linear = chop(operands, self.fixed)
        if any(isinstance(operand, Accumulator) for operand in fixed):
            super().transpose()
        pairs = zip(self.types, cotangents, strict=True)
        if self.symbolic:
            given = [zeros(type) if c is None else c for type, c in pairs]
            pulled = self._pull_symbolically([*fixed, *given], tuple(c is not None for c in cotangents))
        else:
            given = [absent(type) if c is None else marked(Relay(), [c])[0] for type, c in pairs]
            pulled = [*marked(Relay(), self.backward(*fixed, *given))]
        for operand, cotangent in zip(linear, pulled, strict=True):
            if isinstance(operand, Accumulator) and cotangent is not None:
                operand.add(cotangent)

    def _pull_symbolically(self, operands: Sequence[Value], given: tuple[bool, ...]) -> list[Value | None]:
        if self.backward.function:
            return list(self.backward.function(*operands, given=given))
        return nonzero(program := self.backward.program(given=given), replay(program, operands))

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        fixed, linear = chop(operands, self.fixed)
        batched = batching_all_but(fixed, size)
        types = tuple(type.with_shape((size, *type.shape)) for type in self.types)
        primitive = replace(
            self, types=types, forward=self.forward.map(batched, size), backward=self.backward.map(batched, size)
        )
        results = primitive.bind(*(operand.value for operand in fixed), *(mapped(size, x) for x in linear))
        return [Batched(result, True) for result in results]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        return lower_program(self.forward.program(), operands)


def transposed(function: Function, types: Sequence[ArrayType], cotangents: Sequence[Value]) -> list[Value]:
    """Apply the transpose of a linear function of arguments of these types."""
    trace = PartialEvalTrace("a transpose")
    with under(trace):
        outputs = function(*map(trace.new_input, types))
    program, captured = trace.finish(outputs)
    return pull_back(program, captured, types, cotangents)


def _seeing_primals(function: Function) -> Function:
    """A backward pass runs when its derivative is over, so a value that it closed over stands for its primal."""

    def primal(value: Value) -> Value:
        over = isinstance(value, JVPTracer) and value.trace.finished
        return primal(cast(JVPTracer, value).dual.primal) if over else value

    def run(*operands: Value, **case: Any) -> Sequence[Value]:
        if context.trace.concrete:
            try:
                return list(map(primal, function(*operands, **case)))
            except UnexpectedTracerError as error:
                if not isinstance(error.trace, JVPTrace) or case:
                    raise
        elif case:
            return function(*operands, **case)
        program, captured = stage(function, [operand.type for operand in operands], RULE)
        return replay(program, [*map(primal, captured), *operands])

    return run


def linear_map(
    fixed: Sequence[Value],
    linear: Sequence[Value],
    types: Sequence[ArrayType],
    backward: Function,
    forward: Function | None = None,
    symbolic: bool = False,
) -> list[Value]:
    """Apply a linear function with results of `types`. Without `forward`, it is the transpose of `backward`.

    If `symbolic`, that is told which cotangents are `given`, may give None for zero, and is not scouted.
    """
    count, concrete, line = len(fixed), context.trace.concrete, current_line()
    pulled = [x.type for x in linear]
    rule, pulling = backward, line.in_derivative("backward", line.operation)
    backward = lambda *values, **case: in_rule(pulling, functools.partial(rule, **case), *values)
    forward = forward and functools.partial(in_rule, line, forward)
    if concrete:
        backward, forward = _seeing_primals(backward), forward and _seeing_primals(forward)

    def dense(*values: Value, **case: Any) -> list[Value]:
        return [c or zeros(type) for c, type in zip(backward(*values, **case), pulled, strict=True)]

    def derived(*values: Value) -> list[Value]:
        try:
            return transposed(lambda *cotangents: dense(*values[:count], *cotangents), types, values[count:])
        except TypeError as error:
            raise TypeError(
                f"forward mode through a VJP rule transposes its backward pass, which failed: {error}. "
                "Give the function a JVP rule too, with defjvp."
            ) from error

    signatures = [
        (forward or derived, [x.type for x in (*fixed, *linear)]),
        (dense, [*(x.type for x in fixed), *types]),
    ]
    # A plain first derivative has nothing traced to close over, and runs the user's code just once, on numbers.
    scouting = not symbolic and (not concrete or context.trace.is_within(JVPTrace))
    scouted = [scout(f, inputs) for f, inputs in signatures if scouting and f is not derived]
    used = dict.fromkeys(value for found, _ in scouted for value in found)
    closed = [value for value in used if not concrete or isinstance(value, Tracer)]
    symbols: frozenset[Symbol] = frozenset().union(*(symbols for _, symbols in scouted))
    push, pull = (defer(function, closed, inputs, symbols) for function, inputs in signatures)
    if concrete:
        push.function = None if closed else forward or derived
    if concrete or symbolic:
        pull.function = lambda *values, **case: backward(*values[len(closed) :], **case)
    return LinearMap(len(closed) + count, tuple(types), push, pull, symbolic).bind(*closed, *fixed, *linear)
