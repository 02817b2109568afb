"""Counted loops: `Scan`, and `Map`, whose trips are independent."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar, Self

import numpy as np

from polyad.control.call import Call
from polyad.control.higher_order import HigherOrder, Recording, Stage, bind_now, check_operands, merge
from polyad.control.loop_body import Body, PartialEvalBody, batch_body, jvp_body, partial_eval_body
from polyad.control.records import split
from polyad.control.tapes import take_room
from polyad.core.dead_code import prune
from polyad.core.hooks import hooks
from polyad.core.lists import chop, opposite
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.program import Program, Var
from polyad.core.runner import run_compiled
from polyad.core.staging import replay, stage_closed
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import DType
from polyad.ir.tensors import Loop, Tensor, building, compute, loop_counter, perform
from polyad.primitives.combiners import working_dtype
from polyad.primitives.elementwise import convert
from polyad.primitives.gather import Gather
from polyad.primitives.slicing import Slice
from polyad.primitives.views import zeros
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import Dim, Symbol, estimate
from polyad.transforms.lower import lower_program, placeholders
from polyad.transforms.partial_eval import Flags
from polyad.transforms.transpose import total_of, transpose_program

# The elements of an array whose cotangent each trip may convert, although it reads only a few of them.
_MOST_CONVERTED = 64


@dataclass(frozen=True)
class LoopPrimitive(HigherOrder):
    """A loop. Its operands are constants, carried values and arrays to slice, in that order."""

    program: Program
    constants: int
    carried: int

    @property
    def body(self) -> Body:
        return Body(self.program, self.constants, self.carried)

    @property
    def handed_on(self) -> slice:
        return slice(self.constants)

    @property
    def first_stack(self) -> int:
        """A loop that binds its number of trips gives a witness of that first."""
        return self.carried + (self.binds is not None)

    def repeatable_results(self, count: int = 0) -> list[bool]:
        parts = split(self.program)
        return [parts.can_leave and term not in parts.records for term in self.program.outputs[self.carried :]]

    def counted(self, body: Body, length: Dim) -> Scan:
        """A scan that goes the way of this loop."""
        return Scan(*body, length)

    def _without(self, operands: Sequence[Value], taped: Sequence[bool]) -> tuple[list[Value], Scan, list[Value]]:
        """Run without the chosen stacks. Gives the other results, a scan that makes those stacks, and its operands."""
        real, again = self.body.apart(taped)
        results, recorded = chop(
            replace(self, program=real.program).bind(*operands), self.first_stack + taped.count(False)
        )
        length = self.length if isinstance(self, Scan) else results[0].shape[0]
        return results, self.counted(again, length), [*operands, *recorded]

    def apart(self, operands: Sequence[Value], taped: Sequence[bool], stage: Stage = bind_now) -> list[Value]:
        results, again, given = self._without(operands, taped)
        final, stacks = chop(results, self.first_stack)
        return final + merge(taped, stacks, stage(again, given)[self.carried :])

    def recomputing(self, stage: Stage, stages: PartialEvalBody, body: Body, operands: Sequence[Value]) -> list[Value]:
        """`partial_eval` with no tape, where this is the first loop. What is staged runs it again."""
        count, skipped = stages.late.count(False) - self.carried, self.first_stack - self.carried
        taped = [k >= count and can for k, can in enumerate(self.repeatable_results())]
        results, again, given = self._without(list(compress(operands, opposite(stages.unknown))), taped)
        witness, known, saved = chop(results, skipped, self.carried + count)

        def both(*values: Value) -> list[Value]:
            inputs, stored, all_operands = chop(values, len(given), len(saved))
            tapes = merge(taped[count:], stored, again.bind(*inputs)[self.carried :])
            second = self.counted(stages.second, again.length)
            return second.bind(*stages.second_operands(body, all_operands, [*known, *tapes]))

        passed = [*given, *saved, *operands]
        late = stage(Call(prune(stage_closed(both, [x.type for x in passed]))), passed)
        return [*witness, *merge(stages.late, known, late)]

    def result_types(self, length: Dim, operands: Sequence[ArrayType]) -> list[ArrayType]:
        constants, carried, slices = self.body.inputs(self.program.input_types)
        returned, emitted = self.body.outputs(self.program.output_types)
        check_operands([*constants, *carried, *(t.with_shape((length, *t.shape)) for t in slices)], operands)
        check_operands(carried, returned)
        return [*carried, *(t.with_shape((length, *t.shape)) for t in emitted)]

    def lowered(self, length: Dim, operands: Sequence[Tensor]) -> Loop:
        constants, initial, arrays = self.body.inputs(operands)
        counter = loop_counter(length)
        with building(placeholders(self.body.inputs(self.program.inputs)[1])) as block:
            slices = [compute(x.shape[1:], lambda i, x=x: x[(counter, *i)]) for x in arrays]  # type: ignore[misc]
            block.results = lower_program(self.program, [*constants, *block.parameters, *slices])
        carried, emitted = self.body.outputs(block.results)
        results = [Tensor(x.shape, x.dtype) for x in carried] + [Tensor((length, *x.shape), x.dtype) for x in emitted]
        return Loop(initial, results, counter, block)


def _in_dtype(x: Value, dtype: DType | None) -> Value:
    return x if dtype is None or dtype == x.dtype else convert(x, dtype)


def _with_wide_sums(
    body: Program, linear: Sequence[bool], given: Sequence[bool], working: Sequence[DType | None]
) -> Program:
    """The transposed body, which takes a sum so far for each input that has a `working` dtype, and adds to it."""
    sums = [(var.type, dtype) for var, dtype in zip(body.inputs, working, strict=False) if dtype is not None]
    is_wide = [type.dtype != dtype for type, dtype in sums]
    started = merge([dtype is not None for dtype in working], itertools.repeat(False), opposite(is_wide))
    program = transpose_program(body, linear, started + [False] * (len(linear) - len(started)), given)
    if not any(is_wide):
        return program

    def run(*values: Value) -> list[Value]:
        others, totals, cotangents = chop(values, len(linear) - sum(linear), len(sums))
        results = replay(program, [*others, *compress(totals, opposite(is_wide)), *cotangents])
        pairs = zip(totals, results, is_wide, strict=False)
        return [total + convert(x, total.dtype) if wide else x for total, x, wide in pairs] + results[len(sums) :]

    others, _, cotangents = chop(program.input_types, len(linear) - sum(linear), is_wide.count(False))
    totals = [type if type.dtype == dtype else ArrayType(type.shape, dtype) for type, dtype in sums]
    return stage_closed(run, [*others, *totals, *cotangents])


@dataclass(frozen=True)
class Scan(LoopPrimitive):
    """Run the body on each slice along the leading axis, and stack the slices that it gives."""

    independent: ClassVar[bool] = False

    length: Dim
    reverse: bool = False
    size_parameters = ("length",)

    def on(self, body: Body) -> Self:
        return replace(self, program=body.program, constants=body.constants, carried=body.carried)

    def counted(self, body: Body, length: Dim) -> Scan:
        return replace(self.on(body), length=length)

    def recording(self) -> Recording | None:
        real, again, records = parts = split(self.program)
        stacks = [var.type.with_shape((self.length, *var.type.shape)) for var in records]
        return Recording(replace(self, program=real), replace(self, program=again), stacks) if parts.can_leave else None

    def run(self, *operands: Value, unchanged: Sequence[bool] = ()) -> list[Value]:
        """Bind this loop, first moving out of it whatever is the same on every trip."""
        body, (constants, initial, arrays) = self.body, self.body.inputs(operands)
        unchanged = unchanged or body.unchanged()
        passed = list(compress(initial, unchanged))
        body, constants = body.with_constants(unchanged), [*constants, *passed]
        body, constants = body.hoisted(constants)
        results = self.on(body).bind(*constants, *compress(initial, opposite(unchanged)), *arrays)
        return merge(unchanged, results, passed) + results[body.carried :]

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return self.result_types(self.length, operands)

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        length = Symbol("length")  # One piece of code serves every length.
        constants, carried, slices = self.body.inputs(self.program.input_types)
        types = [*constants, *carried, *(t.with_shape((length, *t.shape)) for t in slices), witness_type(length)]
        arrays = [*operands, np.empty((pin(self.length), 0), bool)]
        return run_compiled(replace(self, length=length), arrays, types, witnesses=1)

    def jvp(self, *operands: Dual) -> list[Dual]:
        joint = jvp_body(self.body, operands)
        return joint.duals(self.on(joint.body).run(*joint.operands))

    def partial_eval(self, stage: Stage, operands: Sequence[Value], unknown: Flags, invariant: Flags) -> list[Value]:
        stages = partial_eval_body(self.body, unknown, invariant)
        if not take_room(stage, (type.with_shape((self.length, *type.shape)) for type in stages.saved)):
            return self.on(stages.first).recomputing(stage, stages, self.body, operands)
        known = self.on(stages.first).run(*compress(operands, opposite(stages.unknown)))
        return merge(
            stages.late, known, stage(self.on(stages.second), stages.second_operands(self.body, operands, known))
        )

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        """Run backwards, carrying the sums for the constants so that each trip adds to them in place."""
        constants, initial, arrays = self.body.inputs(operands)
        final, stacked = self.body.outputs(cotangents)
        summed, sliced = ([x for x in group if isinstance(x, Accumulator)] for group in (constants, arrays))
        fixed, read = ([x for x in group if isinstance(x, Value)] for group in (constants, arrays))
        started = [isinstance(x, Accumulator) for x in constants]
        linear = started + [True] * self.carried + [isinstance(x, Accumulator) for x in arrays]
        given = [True] * self.carried + [cotangent is not None for cotangent in stacked]
        working = self._working_dtypes(started)
        program = _with_wide_sums(self.program, linear, given, working)
        count = len(summed) + self.carried
        own, slices, carried, emitted = chop(program.inputs, len(fixed), len(read), count)
        backward = replace(self, reverse=not self.reverse and not self.independent).on(
            Body(program.with_inputs([*own, *carried, *slices, *emitted]), len(fixed), count)
        )
        starts = [zeros(x.type) if c is None else c for x, c in zip(initial, final, strict=True)]
        results = backward.run(
            *fixed,
            *(_in_dtype(total_of(x), dtype) for x, dtype in zip(summed, compress(working, started), strict=True)),
            *starts,
            *read,
            *(cotangent for cotangent in stacked if cotangent is not None),
            # The cotangent of a sum is the same for every term.
            unchanged=[False] * len(summed) + [True] * self.carried if self.independent else (),
        )
        for operand, result in zip([*summed, *initial, *sliced], results, strict=True):
            if isinstance(operand, Accumulator):
                operand.add(_in_dtype(result, operand.type.dtype))

    def _working_dtypes(self, summed: Sequence[bool]) -> list[DType | None]:
        """For each constant that has a cotangent, the type in which the trips add that up.

        A trip that takes a few elements of a large array adds to those alone, and so cannot convert a whole term.
        """
        equations = self.program.equations
        indexed = {x for e in equations if isinstance(e.primitive, Gather | Slice | HigherOrder) for x in e.operands}

        def working(var: Var) -> DType:
            is_sparse = var in indexed and estimate(*var.type.shape) > _MOST_CONVERTED
            return var.type.dtype if is_sparse else working_dtype("add", var.type.dtype, self.length)

        return [working(var) if has else None for var, has in zip(self.program.inputs, summed, strict=False)]

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        batched = batch_body(self.body, size, operands)
        return batched.results(self.on(batched.body).run(*batched.operands))

    def pruned(self, used: Sequence[bool], operands: int) -> tuple[Primitive, list[bool], list[bool]]:
        body, needed, made = self.body.pruned(used)
        return self.on(body), needed, made

    def lower(self, *operands: Tensor) -> list[Tensor]:
        loop = self.lowered(self.length, operands)
        loop.reverse, loop.independent = self.reverse, self.independent
        return perform(loop)


@dataclass(frozen=True)
class Map(Scan):
    """A scan whose body only ever adds to what it carries, so that its trips can run in parallel.

    It serves whatever is irregular from one example to the next. It carries nothing until it is transposed.
    """

    independent: ClassVar[bool] = True


def loop_over_examples(program: Program, size: Dim, operands: Sequence[Batched]) -> list[Value]:
    order = sorted(range(len(operands)), key=lambda k: operands[k].mapped)
    shared = sum(not operand.mapped for operand in operands)
    return Map(program.with_inputs(program.inputs[k] for k in order), shared, 0, size).run(
        *(operands[k].value for k in order)
    )


hooks.loop_over_examples = loop_over_examples
