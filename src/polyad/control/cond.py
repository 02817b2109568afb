"""Branching on a value."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

from polyad.control.call import Call
from polyad.control.higher_order import (
    HigherOrder,
    Recording,
    Stage,
    check_operands,
    either,
    flatten_duals,
    keeping_inputs,
    keeping_outputs,
    merge,
    passed_inputs,
    perturbed_of,
    thread_sums,
)
from polyad.control.records import split
from polyad.control.tapes import stacks_in, take_room
from polyad.core.dead_code import prune, used_inputs
from polyad.core.lists import opposite
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.program import Program, Term, Var
from polyad.core.runner import as_program
from polyad.core.staging import replay, stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value, contents, literal
from polyad.ir.tensors import Block, Branch, Tensor, building, perform
from polyad.primitives.elementwise import Elementwise, convert, eq, select
from polyad.primitives.views import Broadcast, Reshape, zeros
from polyad.shapes.guards import depends_on_data
from polyad.shapes.polynomial import Dim, Symbol
from polyad.transforms.batch import batch_program, example_type, replay_batched
from polyad.transforms.jvp import jvp_program, pair_up
from polyad.transforms.lower import lower_program, placeholders
from polyad.transforms.partial_eval import Flags, partial_eval_program
from polyad.transforms.transpose import transpose_program

# Under vmap, branches of up to this many elementwise equations in all are computed for every example.
_MOST_SELECTED_EQUATIONS = 64


@dataclass(frozen=True)
class Cond(HigherOrder):
    """Run one of `branches`. The first operand, an int64 in range, says which."""

    branches: tuple[Program, ...]

    @property
    def handed_on(self) -> slice:
        return slice(1, None)

    @property
    def passed(self) -> Sequence[int | None]:
        columns = zip(*map(passed_inputs, self.branches), strict=True)
        return [None if first is None or set(others) - {first} else first + 1 for first, *others in columns]

    def with_sizes(self, sizes: Mapping[Symbol, Dim]) -> Self:
        sized = super().with_sizes(sizes)
        if any(depends_on_data(s) and isinstance(sizes.get(s), int) for s in (self.symbols if sizes else ())):
            vars(sized)["_has_counts"] = True
        return sized

    def bind(self, *operands: Value) -> list[Value]:
        """In an eager replay, sizes that depend on data are ints. They need not fit a branch that is not taken."""
        index, *others = operands
        if "_has_counts" not in vars(self) or not isinstance(index, Concrete):
            return super().bind(*operands)
        results = Cond((self.branches[int(contents(index))],)).bind(literal(0, index.dtype), *others)
        columns = zip(*(branch.output_types for branch in self.branches), strict=True)
        return [convert(x, x.dtype, all(t.weak for t in types)) for x, types in zip(results, columns, strict=True)]

    def infer(self, index: ArrayType, *operands: ArrayType) -> list[ArrayType]:
        for branch in self.branches:
            check_operands(branch.input_types, operands)
            check_operands(branch.output_types, self.branches[0].output_types)
        columns = zip(*(branch.output_types for branch in self.branches), strict=True)
        return [types[0]._replace(weak=all(type.weak for type in types)) for types in columns]

    def recording(self) -> Recording | None:
        """There is a place for every branch's records, with zeros in those of the others."""
        parts = list(map(split, self.branches))
        if not all(part.can_leave for part in parts):
            return None
        places = [(owner, var) for owner, part in enumerate(parts) for var in part.records]
        reals, copies = [], []
        for taken, (real, again, _) in enumerate(parts):
            results = self.branches[taken].outputs
            blank = stage_closed(lambda: [zeros(var.type) for _, var in places], [])
            given = [var if k == taken else zero for (k, var), zero in zip(places, blank.outputs, strict=True)]
            reals.append(prune(Program(real.inputs, real.equations + blank.equations, (*results, *given))))
            copies.append(again.with_inputs([*real.inputs, *(v if k == taken else Var(v.type) for k, v in places)]))
        return Recording(Cond(tuple(reals)), Cond(tuple(copies)), [var.type for _, var in places])

    def jvp(self, index: Dual, *operands: Dual) -> list[Dual]:
        perturbed = perturbed_of(operands)
        nonzero = either(jvp_program(branch, perturbed)[1] for branch in self.branches)
        joint = Cond(tuple(jvp_program(branch, perturbed, nonzero)[0] for branch in self.branches))
        results = joint.bind(index.primal, *flatten_duals(operands))
        return pair_up(results[: len(nonzero)], results[len(nonzero) :], nonzero)

    def partial_eval(self, stage: Stage, operands: Sequence[Value], unknown: Flags, invariant: Flags) -> list[Value]:
        """The first stage returns a place for every branch's residuals, and zeros in those of the others."""
        if unknown[0]:
            return stage(self, operands)
        index, operands, unknown, invariant = operands[0], operands[1:], unknown[1:], invariant[1:]
        late = either(partial_eval_program(branch, unknown, invariant=invariant).unknown for branch in self.branches)
        stages = [partial_eval_program(branch, unknown, late, invariant) for branch in self.branches]
        known = list(compress(operands, opposite(unknown)))
        # A residual that is an operand needs no place.
        saved = [[term for term in staged.residuals if term not in staged.first.inputs] for staged in stages]
        places = [(owner, term) for owner, terms in enumerate(saved) for term in terms]
        if not take_room(stage, (term.type for owner, term in places if term in stacks_in(stages[owner].first))):
            given = [index, *operands]  # A call knows how to do without its tapes.
            return Call(as_program(self, [x.type for x in given])).partial_eval(stage, given, [False, *unknown], ())

        def first(taken: int) -> Program:
            staged = stages[taken]

            def run(*values: Value) -> list[Value]:
                outputs = replay(staged.first, values)
                made = dict(zip(staged.residuals, outputs[staged.known_count :], strict=True))
                return outputs[: staged.known_count] + [made[t] if k == taken else zeros(t.type) for k, t in places]

            return stage_closed(run, staged.first.input_types)

        def second(taken: int) -> Program:
            staged = stages[taken]
            mine: dict[Term, Var] = dict(zip(staged.residuals, staged.second.inputs, strict=False))
            offered = [*((taken, var) for var in staged.first.inputs), *places]
            inputs = [mine[term] if k == taken and term in mine else Var(term.type) for k, term in offered]
            return staged.second.with_inputs([*inputs, *staged.second.inputs[len(staged.residuals) :]])

        cases = range(len(stages))
        results = Cond(tuple(map(first, cases))).bind(index, *known)
        arguments = [index, *known, *results[stages[0].known_count :], *compress(operands, unknown)]
        rest, needed, _ = Cond(tuple(map(second, cases))).pruned([True] * sum(late), len(arguments))
        return merge(late, results, stage(rest, list(compress(arguments, needed))))

    def transpose(self, cotangents: Sequence[Value | None], index: Value, *operands: Value | Accumulator) -> None:
        if isinstance(index, Accumulator):
            super().transpose()

        def run(linear: list[bool], started: list[bool], given: list[bool], values: list[Value]) -> list[Value]:
            return Cond(tuple(transpose_program(b, linear, started, given) for b in self.branches)).bind(index, *values)

        thread_sums(operands, cotangents, run)

    def batch(self, size: Dim, index: Batched, *operands: Batched) -> Any:
        if index.mapped:
            if not _cheap(self.branches):
                return NotImplemented
            every = [index, *operands]
            return replay_batched(stage_closed(self._select, map(example_type, every)), size, every)
        varying = [operand.mapped for operand in operands]
        flags = either(batch_program(branch, size, varying)[1] for branch in self.branches)
        batched = Cond(tuple(batch_program(branch, size, varying, flags)[0] for branch in self.branches))
        return list(map(Batched, batched.bind(index.value, *(operand.value for operand in operands)), flags))

    def _select(self, index: Value, *operands: Value) -> list[Value]:
        results = replay(self.branches[0], operands)
        for number, branch in enumerate(self.branches[1:], 1):
            results = list(map(select, itertools.repeat(eq(index, number)), replay(branch, operands), results))
        return results

    def pruned(self, used: Sequence[bool], operands: int) -> tuple[Primitive, list[bool], list[bool]]:
        branches = [keeping_outputs(branch, used) for branch in self.branches]
        needed = either(map(used_inputs, branches))
        return Cond(tuple(keeping_inputs(branch, needed) for branch in branches)), [True, *needed], list(used)

    def lower(self, index: Tensor, *operands: Tensor) -> list[Tensor]:
        """An operand that is given twice is handed over once, so that a branch can update it in place."""
        distinct = list(dict.fromkeys(operands))

        def lowered(branch: Program) -> Block:
            with building([Tensor(x.shape, x.dtype) for x in distinct]) as block:
                parameters = dict(zip(distinct, block.parameters, strict=True))
                block.results = lower_program(branch, [parameters[x] for x in operands])
            return block

        results = placeholders(self.branches[0].outputs)
        return perform(Branch([index, *distinct], results, list(map(lowered, self.branches))))


def _cheap(branches: Sequence[Program]) -> bool:
    primitives = [equation.primitive for branch in branches for equation in branch.equations]
    simple = all(isinstance(primitive, Elementwise | Broadcast | Reshape) for primitive in primitives)
    return simple and len(primitives) <= _MOST_SELECTED_EQUATIONS
