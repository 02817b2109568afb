"""Transposition: run a linear program backwards, adding cotangents into accumulators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import compress

from polyad.core.dead_code import prune
from polyad.core.primitive import Accumulator, Primitive
from polyad.core.program import Equation, Program, Term
from polyad.core.staging import Environment, stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.diagnostics.lines import call_at
from polyad.primitives.elementwise import add
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.views import reshape, zeros
from polyad.shapes.polynomial import Dim, Shape, Symbol


class Sum(Accumulator):
    """Whole terms are added as they come. Updates wait until the end, so they never need zeros of their own."""

    def __init__(self, type: ArrayType, total: Value | None = None) -> None:
        self.type, self.total = type, total
        self.updates: list[Callable[[Value], Value]] = []

    def reduced(self, cotangent: Value, aligned: Shape | None) -> Value:
        if cotangent.type.shape == (shape := self.type.shape):
            return cotangent
        aligned = (1,) * (cotangent.ndim - len(shape)) + shape if aligned is None else aligned
        axes = [k for k, size in enumerate(aligned) if size == 1 and cotangent.shape[k] != 1]
        return reshape(reduce_sum(cotangent, axes), shape)

    def add(self, cotangent: Value, aligned: Shape | None = None) -> None:
        term = self.reduced(cotangent, aligned)
        self.total = term if self.total is None else add(self.total, term)

    def add_at(self, update: Callable[[Value], Value]) -> None:
        self.updates.append(update)

    def take(self) -> Value | None:
        total, updates, self.total, self.updates = self.total, self.updates, None, []
        for update in updates:
            total = update(zeros(self.type) if total is None else total)
        return total


def total_of(accumulator: Accumulator) -> Value:
    total = accumulator.take()
    return zeros(accumulator.type) if total is None else total


def transpose(
    program: Program,
    inputs: Sequence[Value | Accumulator],
    cotangents: Sequence[Value | None],
    sizes: Mapping[Symbol, Dim] | None = None,
) -> None:
    """Add to each accumulator in `inputs` the cotangent of that input. The program is linear in those."""
    known = Environment(sizes)
    sums: dict[Term, Accumulator] = {}
    for var, given in zip(program.inputs, inputs, strict=True):
        if isinstance(given, Accumulator):
            sums[var] = given
        else:
            known.values[var] = given

    linear: list[Equation] = []
    for equation in program.equations:
        if sums.keys().isdisjoint(equation.operands):
            known.run(equation)
        else:
            linear.append(equation)
            for var in equation.results:
                sums[var] = Sum(var.type.with_sizes(known.sizes))

    for term, cotangent in zip(program.outputs, cotangents, strict=True):
        if cotangent is not None and term in sums:
            sums[term].add(cotangent)

    def step(primitive: Primitive, operands: Sequence[Term], results: Sequence[Term]) -> None:
        totals = [sums.pop(var).take() for var in results]
        if any(totals):
            primitive.with_sizes(known.sizes).transpose(
                totals if primitive.multiple_results else totals[0],
                *[sums.get(term) or known[term] for term in operands],
            )

    for primitive, operands, results, line in reversed(linear):
        call_at(line.in_derivative("backward", line.operation or primitive.name), step, primitive, operands, results)


def pull_back(
    program: Program, fixed: Sequence[Value], types: Sequence[ArrayType], cotangents: Sequence[Value | None]
) -> list[Value]:
    """The cotangents of the linear inputs, which follow the `fixed` ones and have these types."""
    sums = list(map(Sum, types))
    transpose(program, [*fixed, *sums], cotangents)
    return list(map(total_of, sums))


def transpose_program(
    program: Program, linear: Sequence[bool], started: Sequence[bool], given: Sequence[bool]
) -> Program:
    """A program from (other inputs, sums so far, cotangents) to the sums for the `linear` inputs.

    It takes a sum for each input that is `started`, and a cotangent for each output that is `given`.
    """
    types = program.input_types

    def transposed(*values: Value) -> list[Value]:
        remaining = iter(values)
        inputs = [Sum(type) if is_linear else next(remaining) for type, is_linear in zip(types, linear, strict=True)]
        for accumulator in compress(inputs, started):
            assert isinstance(accumulator, Sum)
            accumulator.add(next(remaining))
        transpose(program, inputs, [next(remaining) if has else None for has in given])
        return [total_of(x) for x in inputs if isinstance(x, Sum)]

    others = [type for type, is_linear in zip(types, linear, strict=True) if not is_linear]
    arguments = [*others, *compress(types, started), *compress(program.output_types, given)]
    key = "transpose", tuple(linear), tuple(started), tuple(given)
    return program.derived(key, lambda: prune(stage_closed(transposed, arguments)))
