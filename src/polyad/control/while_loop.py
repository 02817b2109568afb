"""A loop that runs while a condition holds.

It can stack a slice per trip, as a scan does, and then binds the number of trips as a size. So its
linearization runs once, effects included, saving residuals as it goes, and leaves an ordinary scan to transpose.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from polyad.control.higher_order import Stage, either, keeping_inputs, merge
from polyad.control.loop_body import Body, batch_body, jvp_body, partial_eval_body
from polyad.control.records import is_repeatable
from polyad.control.scan import LoopPrimitive, Scan
from polyad.control.tapes import GROWTH, OverBudget, bytes_of, room_for_tapes, take_room
from polyad.core import dtypes
from polyad.core.dead_code import used_inputs
from polyad.core.lists import opposite
from polyad.core.primitive import Batched, Dual, Effect, Primitive
from polyad.core.program import Program, Term, Var
from polyad.core.size import size_value
from polyad.core.staging import stage_closed
from polyad.core.trace import context
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import Value
from polyad.ir.expressions import constant
from polyad.ir.tensors import Tensor, building, declare, perform
from polyad.primitives.checks import check
from polyad.primitives.elementwise import convert
from polyad.shapes.polynomial import Dim, Symbol, estimate
from polyad.transforms.batch import batch_program
from polyad.transforms.lower import lower_program
from polyad.transforms.partial_eval import Flags, partial_eval_program


@dataclass(frozen=True)
class While(LoopPrimitive):
    """`condition` takes what the body takes. The first result is a witness of `trips`."""

    condition: Program
    trips: Symbol

    @property
    def binds(self) -> Symbol:
        return self.trips

    def on(self, body: Body, condition: Program) -> While:
        return While(*body, condition, self.trips)

    def run(self, *operands: Value) -> list[Value]:
        """Bind this loop, first moving out of it whatever is the same on every trip."""
        constants, initial, _ = self.body.inputs(operands)
        if any(unchanged := self.body.unchanged()):
            tested, carried, _ = self.body.inputs(self.condition.inputs)
            order = sorted(range(self.carried), key=lambda k: not unchanged[k])
            condition = self.condition.with_inputs([*tested, *(carried[k] for k in order)])
            loop = self.on(self.body.with_constants(unchanged), condition)
            witness, *results = loop.run(*constants, *(initial[k] for k in order))
            return [witness, *merge(unchanged, results, compress(initial, unchanged)), *results[loop.carried :]]
        body, hoisted = self.body.hoisted(constants)
        tested, carried, _ = self.body.inputs(self.condition.inputs)
        program = body.program.with_inputs([*(Var(var.type) for var in tested), *body.program.inputs])
        condition = self.condition.with_inputs([*tested, *(Var(value.type) for value in hoisted), *carried])
        loop = self.on(Body(program, len(tested) + len(hoisted), self.carried), condition)
        return loop.bind(*constants, *hoisted, *initial)

    def at_most(self, trips: Dim, operands: Sequence[Value]) -> list[Value]:
        """`bind`, but raise `OverBudget` once it has made more than so many."""
        number, test = ArrayType((), dtypes.INT64), self.condition
        step = stage_closed(lambda left: [left - 1], [number])
        both = stage_closed(lambda left, goes_on: [goes_on & (left >= 0)], [number, test.output_types[0]])
        carried, stacked = self.body.outputs(self.program.outputs)
        inputs, outputs = self.program.inputs + step.inputs, (*carried, *step.outputs, *stacked)
        body = Body(Program(inputs, self.program.equations + step.equations, outputs), self.constants, self.carried + 1)
        tested: dict[Term, Term] = {both.inputs[1]: test.outputs[0]}
        joined = tuple(e._replace(operands=tuple(tested.get(x, x) for x in e.operands)) for e in both.equations)
        condition = Program((*test.inputs, both.inputs[0]), test.equations + joined, both.outputs)
        results = self.on(body, condition).bind(*operands, convert(size_value(trips), dtypes.INT64))
        left = results.pop(self.first_stack)
        check(left < 0, left, OverBudget, "")
        return results

    def _within(self, room: float, row: Sequence[ArrayType], operands: Sequence[Value]) -> list[Value] | None:
        """The results, if the loop can be tried now and dropped unnoticed, and so many bytes hold its rows."""
        if context.trace.concrete and self.effect <= Effect.RAISES and is_repeatable(self):
            with contextlib.suppress(OverBudget):
                return self.at_most(int(room / GROWTH / max(estimate(bytes_of(row)), 1)), operands)
        return None

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        assert self.condition.output_types[0].matches(ArrayType((), dtypes.BOOL))
        return [witness_type(self.trips), *self.result_types(self.trips, operands)]

    def jvp(self, *operands: Dual) -> list[Dual]:
        joint = jvp_body(self.body, operands)
        inputs: list[Var] = []
        for group, flags in zip(self.body.inputs(self.condition.inputs), joint.perturbed, strict=True):
            inputs += [*group, *(Var(var.type) for var in compress(group, flags))]
        witness, *results = self.on(joint.body, self.condition.with_inputs(inputs)).run(*joint.operands)
        return [Dual(witness, None), *joint.duals(results)]

    def partial_eval(self, stage: Stage, operands: Sequence[Value], unknown: Flags, invariant: Flags) -> list[Value]:
        stages = partial_eval_body(self.body, unknown)
        test = partial_eval_program(self.condition, stages.unknown)
        if test.unknown[0]:
            return stage(self, operands)
        first = self.on(stages.first, test.first.with_outputs(test.first.outputs[:1]))
        given, room = list(compress(operands, opposite(stages.unknown))), room_for_tapes(stage)
        if room == math.inf or not stages.saved:
            witness, *known = first.bind(*given)
        elif found := first._within(room, stages.saved, given):
            witness, *known = found
            take_room(stage, [x.type for x in known[stages.late.count(False) :]])
        else:
            return first.recomputing(stage, stages, self.body, operands)
        second = Scan(*stages.second, witness.shape[0])
        return [witness, *merge(stages.late, known, stage(second, stages.second_operands(self.body, operands, known)))]

    def batch(self, size: Dim, *operands: Batched) -> Any:
        batched = batch_body(self.body, size, operands)
        condition, (differs,) = batch_program(self.condition, size, batched.varying)
        if differs:
            return NotImplemented
        witness, *results = self.on(batched.body, condition).run(*batched.operands)
        return [Batched(witness, False), *batched.results(results)]

    def pruned(self, used: Sequence[bool], operands: int) -> tuple[Primitive, list[bool], list[bool]]:
        tested = used_inputs(self.condition)
        carried, stacked = self.body.outputs(used[1:])
        body, read, made = self.body.pruned(either([carried, tested[self.constants :]]) + stacked)
        needed = either([read, tested])
        inputs = tuple(compress(self.program.inputs, needed))
        body = Body(body.program.with_inputs(inputs), sum(needed[: self.constants]), body.carried)
        return self.on(body, keeping_inputs(self.condition, needed)), needed, [True, *made]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        loop = self.lowered(self.trips, operands)
        with building([]) as loop.condition:
            loop.condition.results = lower_program(self.condition, [*operands[: self.constants], *loop.body.parameters])
        results = perform(loop)
        return [declare((self.trips, 0), dtypes.BOOL, constant(False, dtypes.BOOL)), *results]
