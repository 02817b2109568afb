"""The body of a loop, and its transforms. `scan`, `map` and `while` differ only in what repeats it.

A body takes (constants, carried values, slices) to (carried values, slices). A property such as "has a
tangent" spreads from one carried value to another, a trip at a time, so each transform first settles which
carried values have it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

from polyad.control.guarded_writes import guarding_writes
from polyad.control.higher_order import either, keeping_inputs, keeping_outputs
from polyad.control.records import split
from polyad.core.dead_code import prune, used_inputs
from polyad.core.lists import chop, opposite
from polyad.core.primitive import Batched, Dual
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.staging import replay
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Literal, Value
from polyad.primitives.checks import WrapCheck
from polyad.primitives.views import mapped, move_axis, tangent_of
from polyad.shapes.polynomial import Dim
from polyad.transforms.batch import batch_program
from polyad.transforms.grid import GridTrace
from polyad.transforms.jvp import jvp_program, pair_up
from polyad.transforms.partial_eval import Flags, partial_eval_program, recompute
from polyad.transforms.residuals import worth_repeating

T = TypeVar("T")


class Body(NamedTuple):
    program: Program
    constants: int
    carried: int

    def inputs(self, items: Sequence[T]) -> list[list[T]]:
        """Items that go with the inputs, as constants, carried values and slices."""
        return chop(items, self.constants, self.carried)

    def outputs(self, items: Sequence[T]) -> list[list[T]]:
        return chop(items, self.carried)

    def settle(
        self, flags: Sequence[bool], spread: Callable[[list[bool]], Sequence[bool]]
    ) -> tuple[list[bool], list[bool]]:
        """The flags of the inputs once `spread` adds no more, and the outputs that must match them."""
        constants, carried, slices = self.inputs(flags)
        while (more := either([carried, spread([*constants, *carried, *slices])[: self.carried]])) != carried:
            carried = more
        return [*constants, *carried, *slices], carried + [False] * (len(self.program.outputs) - self.carried)

    def invariants(self) -> list[Equation]:
        """The equations that give the same on every trip."""
        same: set[Term] = set(self.program.inputs[: self.constants])
        found = []
        for equation in self.program.equations:
            fixed = all(type(term) is Literal or term in same for term in equation.operands)
            if isinstance(equation.primitive, WrapCheck) and context.trace.is_within(GridTrace):
                same.discard(equation.operands[2])  # Index notation must find the read after its check.
            elif fixed and not equation.primitive.effect and self.program.bound_symbols.isdisjoint(equation.symbols):
                same.update(equation.results)
                found.append(equation)
        return found

    def unchanged(self) -> list[bool]:
        """Which carried values are only passed on."""
        carried = self.inputs(self.program.inputs)[1]
        return [var is term for var, term in zip(carried, self.program.outputs, strict=False)]

    def with_constants(self, which: Sequence[bool]) -> Body:
        """Make the chosen carried values constants, after the present ones, and stop returning them."""
        constants, carried, slices = self.inputs(self.program.inputs)
        inputs = [*constants, *compress(carried, which), *compress(carried, opposite(which)), *slices]
        kept = opposite(which) + [True] * (len(self.program.outputs) - self.carried)
        return Body(
            keeping_outputs(self.program, kept).with_inputs(inputs),
            self.constants + sum(which),
            self.carried - sum(which),
        )

    def hoisted(self, constants: Sequence[Value]) -> tuple[Body, list[Value]]:
        """Compute the invariants now. Gives the body without them, and its constants."""
        if (guarded := guarding_writes(self.program)) is not self.program:
            return self._replace(program=guarded).hoisted(constants)
        invariants = self.invariants()
        made = [var for equation in invariants for var in equation.results]
        moved = set(made)
        rest = tuple(e for e in self.program.equations if moved.isdisjoint(e.results))
        own = self.program.inputs[: self.constants]
        program = Program((*made, *self.program.inputs), rest, self.program.outputs)
        needed = used_inputs(program)[: len(made) + self.constants]
        values = replay(prune(Program(own, tuple(invariants), tuple(compress([*made, *own], needed)))), constants)
        program = keeping_inputs(program, needed + [True] * (len(self.program.inputs) - self.constants))
        return Body(program, len(values), self.carried), values

    def apart(self, taped: Sequence[bool]) -> tuple[Body, Body]:
        """This body without the chosen stacks, and a repeatable one that gives only those.

        The first stacks its records after the rest, and the second takes those as further slices.
        """
        (real, again, records), carried = split(self.program), [True] * self.carried
        real = keeping_outputs(real, [*carried, *opposite(taped), *[True] * len(records)])
        return self._replace(program=real), self._replace(program=keeping_outputs(again, [*carried, *taped]))

    def pruned(self, used: Sequence[bool]) -> tuple[Body, list[bool], list[bool]]:
        """The body for the used results, with the inputs and outputs that it keeps."""
        carried, stacked = self.outputs(used)
        while True:
            program = keeping_outputs(self.program, carried + stacked)
            constants, read, slices = self.inputs(used_inputs(program))
            if (more := either([carried, read])) == carried:
                needed = [*constants, *carried, *slices]
                return (Body(keeping_inputs(program, needed), sum(constants), sum(carried)), needed, carried + stacked)
            carried = more


def _weave(firsts: Sequence[Sequence[T]], seconds: Sequence[T], flags: Sequence[Sequence[bool]]) -> list[T]:
    """Each group of `firsts`, followed by the `seconds` that belong to it."""
    groups = chop(seconds, *map(sum, flags))
    return [item for first, second in zip(firsts, groups, strict=False) for item in (*first, *second)]


class JvpBody(NamedTuple):
    """A body that carries tangents too, each group of primals followed by its tangents."""

    body: Body
    operands: list[Value]
    perturbed: list[list[bool]]
    nonzero: list[list[bool]]

    def duals(self, results: Sequence[Value]) -> list[Dual]:
        carried, stacked = self.nonzero
        pieces = chop(results, len(carried), sum(carried), len(stacked))
        return pair_up(pieces[0], pieces[1], carried) + pair_up(pieces[2], pieces[3], stacked)


def jvp_body(body: Body, operands: Sequence[Dual]) -> JvpBody:
    program, count = body.program, len(operands)
    flags, wanted = body.settle([x.tangent is not None for x in operands], lambda f: jvp_program(program, f)[1])
    joint, nonzero = jvp_program(program, flags, wanted)
    perturbed, results = body.inputs(flags), body.outputs(nonzero)
    inputs = _weave(body.inputs(joint.inputs[:count]), joint.inputs[count:], perturbed)
    outputs = _weave(body.outputs(joint.outputs[: len(nonzero)]), joint.outputs[len(nonzero) :], results)
    values = _weave(
        body.inputs([x.primal for x in operands]), list(map(tangent_of, compress(operands, flags))), perturbed
    )
    woven = Program(tuple(inputs), joint.equations, tuple(outputs))
    return JvpBody(
        Body(woven, body.constants + sum(perturbed[0]), body.carried + sum(perturbed[1])), values, perturbed, results
    )


class PartialEvalBody(NamedTuple):
    """A loop as two. The first stacks the residuals that change from trip to trip, and the second reads them."""

    first: Body
    second: Body
    unknown: list[bool]
    late: list[bool]
    # Which of the first loop's constants and slices the second one reads too.
    shared_constants: list[int]
    shared_slices: list[int]

    @property
    def saved(self) -> list[ArrayType]:
        """A row of each tape."""
        return self.first.program.output_types[self.late.count(False) :]

    def second_operands(self, body: Body, operands: Sequence[Value], first_results: Sequence[Value]) -> list[Value]:
        known = list(compress(operands, opposite(self.unknown)))
        constants, carried, slices = map(compress, body.inputs(operands), body.inputs(self.unknown))
        saved = first_results[self.late.count(False) :]
        shared = [[known[k] for k in group] for group in (self.shared_constants, self.shared_slices)]
        return [*shared[0], *constants, *carried, *shared[1], *saved, *slices]


def partial_eval_body(body: Body, flags: Flags, outer: Flags = ()) -> PartialEvalBody:
    """`outer` says which operands are invariants of a loop around. Their slices recur, and so count as invariant."""
    same = [True] * body.constants + [False] * body.carried + body.inputs(outer or [False] * len(flags))[2]
    unknown, wanted = body.settle(flags, lambda f: partial_eval_program(body.program, f, invariant=same).unknown)
    stages = partial_eval_program(body.program, unknown, wanted, same)
    counts = [sum(group) for group in body.inputs(unknown)]
    first = Body(stages.first, body.constants - counts[0], body.carried - counts[1])
    # The second loop has the constants and slices anyway, and computes an invariant only once.
    invariant = {var for equation in first.invariants() for var in equation.results}
    at_hand = invariant.union(stages.unsaved, *first.inputs(first.program.inputs)[::2])
    again = invariant | worth_repeating(stages.first, stages.residuals, at_hand)
    stages = recompute(stages, lambda equation: not again.isdisjoint(equation.results))

    received: dict[Term, Var] = dict(zip(stages.residuals, stages.second.inputs, strict=False))
    own_constants, _, own_slices = first.inputs(range(len(stages.first.inputs)))
    shared = [[k for k in group if stages.first.inputs[k] in received] for group in (own_constants, own_slices)]
    passed = [[received.pop(stages.first.inputs[k]) for k in group] for group in shared]
    constants, carried, slices = chop(stages.second.inputs[len(stages.residuals) :], *counts[:2])
    second = stages.second.with_inputs([*passed[0], *constants, *carried, *passed[1], *received.values(), *slices])
    saving = stages.first.with_outputs([*stages.first.outputs[: stages.known_count], *received])
    return PartialEvalBody(
        first._replace(program=saving),
        Body(second, len(passed[0]) + counts[0], counts[1]),
        unknown,
        stages.unknown,
        *shared,
    )


class BatchedBody(NamedTuple):
    """A body that advances all the examples at once. Its slices have the trip axis before the batch axis."""

    body: Body
    operands: list[Value]
    varying: list[bool]
    varying_results: list[bool]

    def results(self, results: Sequence[Value]) -> list[Batched]:
        return [
            Batched(move_axis(x, 1, 0) if flag and k >= self.body.carried else x, flag)
            for k, (x, flag) in enumerate(zip(results, self.varying_results, strict=True))
        ]


def batch_body(body: Body, size: Dim, operands: Sequence[Batched]) -> BatchedBody:
    varying, wanted = body.settle([x.mapped for x in operands], lambda f: batch_program(body.program, size, f)[1])
    program, results = batch_program(body.program, size, varying, wanted)
    values = [mapped(size, x) if flag else x.value for x, flag in zip(operands, varying, strict=True)]
    for k in range(body.constants + body.carried, len(values)):
        values[k] = move_axis(values[k], 0, 1) if varying[k] else values[k]
    return BatchedBody(body._replace(program=program), values, varying, results)
