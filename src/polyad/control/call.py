"""Calls of a program: a compiled function under an eager transformation, one that is called often, and `checkpoint`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from polyad.control.deferred import evaluate
from polyad.control.higher_order import (
    HigherOrder,
    Recording,
    Stage,
    check_operands,
    flatten_duals,
    keeping_inputs,
    keeping_outputs,
    merge,
    passed_inputs,
    perturbed_of,
    thread_sums,
)
from polyad.control.records import is_repeatable, split
from polyad.control.tapes import stacks_in, take_room, without_tapes
from polyad.core import dtypes
from polyad.core.array import describe
from polyad.core.dead_code import used_inputs
from polyad.core.hooks import hooks
from polyad.core.lists import opposite
from polyad.core.primitive import Accumulator, Batched, Dual, Effect, Primitive
from polyad.core.program import Equation, Program, Var
from polyad.core.staging import replay, stage_closed
from polyad.core.trace import context
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import constant
from polyad.ir.tensors import Branch, Tensor, declare, perform
from polyad.shapes.polynomial import Dim, Symbol
from polyad.threads import cached_property
from polyad.transforms.batch import batch_program
from polyad.transforms.jvp import jvp, jvp_program, pair_up
from polyad.transforms.lower import lower_block, lower_program, placeholders
from polyad.transforms.partial_eval import Flags, PartialEval, partial_eval_program, recompute
from polyad.transforms.residuals import worth_repeating
from polyad.transforms.transpose import transpose_program

# In equations: a smaller function is always inlined, and any is until it has given this many.
_LEAST_SHARED, _MOST_INLINED = 6, 40


@dataclass(frozen=True)
class Call(HigherOrder):
    """Run a program compiled, at the given `sizes`.

    The program stays symbolic, and programs remember their transforms, so `grad(jit(f))` compiles its two
    passes once for every size.
    """

    program: Program
    sizes: tuple[tuple[Symbol, int], ...] = ()

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return self.program.symbols.difference(dict(self.sizes))

    @property
    def passed(self) -> Sequence[int | None]:
        return passed_inputs(self.program)

    def on(self, program: Program) -> Call:
        return replace(self, program=program)

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        sizes = dict(self.sizes)
        check_operands([type.with_sizes(sizes) for type in self.program.input_types], operands)
        return [type.with_sizes(sizes) for type in self.program.output_types]

    def recording(self) -> Recording | None:
        real, again, records = parts = split(self.program)
        types = [var.type.with_sizes(dict(self.sizes)) for var in records]
        return Recording(self.on(real), self.on(again), types) if parts.can_leave else None

    def with_witnesses(self) -> tuple[Program, list[NDArray]]:
        """The program with a first input for each size, and the arrays for those."""
        symbols, program = [symbol for symbol, _ in self.sizes], self.program
        witnessed = lambda: program.with_inputs([*(Var(witness_type(symbol)) for symbol in symbols), *program.inputs])
        return program.derived("witnessed", witnessed), [np.empty((size, 0), bool) for _, size in self.sizes]

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        program, witnesses = self.with_witnesses()

        passed = passed_inputs(self.program)  # These need no copy.
        computed = keeping_outputs(program, [position is None for position in passed])
        results = iter(hooks.run_program(computed, [*witnesses, *operands]))
        return [next(results) if position is None else operands[position] for position in passed]

    def jvp(self, *operands: Dual) -> list[Dual]:
        if self.program.bound_symbols and not is_repeatable(self):  # The second stage would run a `while_loop` again.
            return jvp(lambda *values: replay(self.program, values, dict(self.sizes)), operands)
        joint, nonzero = jvp_program(self.program, perturbed_of(operands))
        results = self.on(joint).bind(*flatten_duals(operands))
        return pair_up(results[: len(nonzero)], results[len(nonzero) :], nonzero)

    def stages(self, unknown: Flags, invariant: Flags) -> tuple[PartialEval, Call]:
        stages = partial_eval_program(self.program, unknown, invariant=invariant)
        return stages, self.on(stages.second)

    def partial_eval(self, stage: Stage, operands: Sequence[Value], unknown: Flags, invariant: Flags) -> list[Value]:
        stages, second = self.stages(unknown, invariant)
        tapes = (x.type.with_sizes(dict(self.sizes)) for x in stages.residuals if x in stacks_in(stages.first))
        if not take_room(stage, tapes):
            stages = stages.first.derived(("without tapes", stages.second), functools.partial(without_tapes, stages))
            second = self.on(stages.second)
        known = self.on(stages.first).bind(*compress(operands, opposite(unknown)))
        late = stage(second, [*known[stages.known_count :], *compress(operands, unknown)])
        return merge(stages.unknown, known, late)

    def transpose(self, cotangents: Sequence[Value | None], *operands: Value | Accumulator) -> None:
        def run(linear: list[bool], started: list[bool], given: list[bool], values: list[Value]) -> list[Value]:
            return self.on(transpose_program(self.program, linear, started, given)).bind(*values)

        thread_sums(operands, cotangents, run)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        program, varying = batch_program(self.program, size, [operand.mapped for operand in operands])
        return list(map(Batched, self.on(program).bind(*(operand.value for operand in operands)), varying))

    def pruned(self, used: Sequence[bool], operands: int) -> tuple[Primitive, list[bool], list[bool]]:
        program = keeping_outputs(self.program, used)
        needed = used_inputs(program)
        return self.on(keeping_inputs(program, needed)), needed, list(used)

    def lower(self, *operands: Tensor) -> list[Tensor]:
        return lower_program(self.program.with_sizes(dict(self.sizes)), operands)


@dataclass(frozen=True)
class Placed(Call):
    """A call of a function that was jitted for one device."""

    where: Any = field(default=None, repr=False)

    @property
    def device(self) -> Any:
        return self.where


@dataclass(frozen=True)
class Shared(Call):
    """A call of a function that its caller has called before. So it is transformed once, and may be compiled once.

    A loop gets the equations themselves, since it hoists some and chooses which to save.
    """

    @property
    def handed_on(self) -> slice:
        return slice(None)

    def bind(self, *operands: Value) -> list[Value]:
        return super().bind(*operands) if context.trace.keeps_calls else replay(self.program, operands)

    def jvp(self, *operands: Dual) -> list[Dual]:
        if self.program.bound_symbols:  # The residuals of a `while_loop` could not leave the call.
            return jvp(lambda *values: replay(self.program, values), operands)
        return super().jvp(*operands)

    def stages(self, unknown: Flags, invariant: Flags) -> tuple[PartialEval, Call]:
        def derive() -> PartialEval:
            stages = partial_eval_program(self.program, unknown, invariant=invariant)
            at_hand = {*stages.unsaved, *stages.first.inputs, *stages.first.outputs[: stages.known_count]}
            again = worth_repeating(stages.first, stages.residuals, at_hand)
            return recompute(stages, lambda equation: not again.isdisjoint(equation.results))

        stages = self.program.derived(("fewest residuals", tuple(unknown), tuple(invariant)), derive)
        return stages, self.on(stages.second)

    def lower(self, *operands: Tensor) -> list[Tensor]:
        """Each copy binds sizes of its own."""
        program = self.program
        if program.bound_symbols:
            program = stage_closed(lambda *values: replay(self.program, values), program.input_types)
        return lower_program(program, operands)


def _is_repeated(program: Program) -> bool:
    """Count a call of it, and say whether the earlier ones have made inlining too costly."""
    earlier = next(context.trace.remembered(("calls", program), itertools.count))
    return program.weight >= _LEAST_SHARED and earlier * program.weight >= _MOST_INLINED


def _keeps_its_sizes(program: Program) -> bool:
    """Whether no size that is bound inside need leave: in a result, or in input that a derivative must save."""
    if program.effect is Effect.READS:
        return not program.bound_symbols
    return program.data_sized_output is None


def call(program: Program, operands: Sequence[Value], sizes: Mapping[Symbol, Dim], device: Any = None) -> list[Value]:
    """Apply a jitted function's program. If the caller is being compiled too, the two may become one."""
    if context.trace.compiling and _keeps_its_sizes(program) and _is_repeated(program):
        sized = context.trace.remembered((program, *sizes.items()), lambda: program.with_sizes(sizes))
        return Shared(sized).bind(*operands)
    known = tuple((symbol, size) for symbol, size in sizes.items() if isinstance(size, int))
    if context.trace.compiling or len(known) < len(sizes) or not _keeps_its_sizes(program):
        return replay(program, operands, sizes)
    return (Placed(program, known, device) if device else Call(program, known)).bind(*operands)


Policy = Callable[..., bool]


def saves(policy: Policy | None, equation: Equation) -> bool:
    """Whether the policy chooses this equation, or any inside it."""
    primitive = equation.primitive
    if policy is None:
        return False
    if isinstance(primitive, HigherOrder):
        return any(saves(policy, inner) for program in primitive.programs for inner in program.equations)
    return bool(policy(primitive, *(describe(term.type) for term in equation.operands), **primitive.parameters))


@dataclass(frozen=True)
class Checkpoint(Call):
    """A call whose derivative saves only the operands and what `policy` chooses, and computes the rest again.

    The copy that does so is `sealed` in a block of its own, or the compiler would merge it with the first.
    """

    sealed: bool = False
    policy: Policy | None = None

    @property
    def handed_on(self) -> slice:
        return slice(None)

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        if self.sealed and stacks_in(self.program):  # The compiler must see both ends of each tape.
            return super().evaluate(*operands)
        return evaluate(lambda *values: replay(self.program, values), operands)

    def stages(self, unknown: Flags, invariant: Flags) -> tuple[PartialEval, Call]:
        stages = partial_eval_program(self.program, unknown, invariant=invariant)
        stages = recompute(stages, lambda e: not saves(self.policy, e))
        return stages, Checkpoint(stages.second, sealed=True, policy=self.policy)

    def lower(self, *operands: Tensor) -> list[Tensor]:
        if not self.sealed:
            return super().lower(*operands)
        only = declare((), dtypes.INT64, constant(0, dtypes.INT64))
        return perform(Branch([only, *operands], placeholders(self.program.outputs), [lower_block(self.program)]))


def checkpoint(program: Program, operands: Sequence[Value], policy: Policy | None = None) -> list[Value]:
    if not _keeps_its_sizes(program):
        return replay(program, operands)
    return Checkpoint(program, policy=policy).bind(*operands)
