"""The loops that tapes join, and how they are run without storing those.

A first derivative has a family of two: the forward loop and the backward one. In a second derivative by reverse mode
there are four, and the two in the middle both read tapes and make them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, Protocol, TypeAlias

from polyad.control.higher_order import keeping_outputs
from polyad.control.scan import LoopPrimitive, Scan
from polyad.core.lists import opposite
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.staging import stage
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.transforms.partial_eval import silenced_program


class Member(NamedTuple):
    """A loop, and which of the arrays that it stacks are tapes."""

    equation: Equation
    loop: LoopPrimitive
    taped: list[bool]

    @property
    def tapes(self) -> list[Var]:
        return list(compress(self.equation.results[self.loop.first_stack :], self.taped))


def families_in(program: Program, stored: Collection[Var] = ()) -> list[list[Member]]:
    """A tape is a stack that nothing uses but scans, which slice it. Those that are to be `stored` do not count."""
    readers: dict[Term, list[int | None]] = defaultdict(list, {term: [None] for term in (*program.outputs, *stored)})
    for position, (primitive, operands, *_) in enumerate(program.equations):
        whole = primitive.constants + primitive.carried if isinstance(primitive, Scan) else len(operands)
        for k, term in enumerate(operands):
            readers[term].append(position if k >= whole else None)
    members: dict[int, Member] = {}
    joined: dict[int, set[int]] = {}
    for position, equation in enumerate(program.equations):
        if isinstance(loop := equation.primitive, LoopPrimitive):
            stacks = equation.results[loop.first_stack :]
            pairs = zip(stacks, loop.repeatable_results(), strict=True)
            taped = [can and bool(readers[var]) and None not in readers[var] for var, can in pairs]
            members[position] = Member(equation, loop, taped)
            linked = {position, *(k for var in compress(stacks, taped) for k in readers[var] if k is not None)}
            family = linked.union(*(joined.get(k, ()) for k in linked))
            joined |= dict.fromkeys(family, family)
    distinct = {min(family): family for family in joined.values() if len(family) > 1}
    return [[members[k] for k in sorted(family)] for family in distinct.values()]


@dataclass(eq=False)
class Producer:
    """The part of a loop that its tapes need. `carried` says which of the whole loop's carried values it has.

    `kept` is what a keeper has stored of its states.
    """

    loop: Scan
    operands: list[Operand]
    carried: list[bool]
    kept: list[Operand] = field(default_factory=list)

    @staticmethod
    def of(loop: Scan, operands: Sequence[Operand], taped: Sequence[bool]) -> Producer:
        quiet = loop.body._replace(program=silenced_program(loop.program))
        body, needed, made = quiet.pruned([False] * loop.carried + list(taped))
        return Producer(loop.on(body), list(compress(operands, needed)), made[: loop.carried])

    @property
    def state(self) -> list[ArrayType]:
        return self.loop.body.inputs(self.loop.program.input_types)[1]

    @property
    def tapes(self) -> list[Tape]:
        return [Tape(self, position) for position in range(len(self.loop.program.outputs) - self.loop.carried)]


class Tape(NamedTuple):
    """Stands for a stack that is never made whole."""

    producer: Producer
    position: int


Operand: TypeAlias = Value | Tape


class Keeper(Protocol):
    def run(self, loop: Scan, operands: Sequence[Operand], taped: Sequence[bool]) -> list[Operand]:
        """Bind the next loop of a family. For each stack that is `taped`, give what later ones are to take for it."""


class Whole:
    """The keeper that stores each tape."""

    def run(self, loop: Scan, operands: Sequence[Operand], taped: Sequence[bool]) -> list[Operand]:
        return [*loop.bind(*values(operands))]


def values(operands: Iterable[Operand]) -> list[Value]:
    return [x for x in operands if not isinstance(x, Tape)]


def sources_of(operands: Iterable[Operand]) -> list[Producer]:
    """The producers of the tapes among these, each after those of the tapes that it reads itself."""
    direct = dict.fromkeys(x.producer for x in operands if isinstance(x, Tape))
    return list(dict.fromkeys(source for producer in direct for source in (*sources_of(producer.operands), producer)))


def without_tapes(loop: Scan, taped: Sequence[bool]) -> Scan:
    return loop.on(loop.body._replace(program=keeping_outputs(loop.program, [True] * loop.carried + opposite(taped))))


def scan_of(
    step: Callable[..., Sequence[Value]], like: Scan, carried: Sequence[Value], slices: Sequence[ArrayType]
) -> tuple[Scan, list[Value]]:
    """A scan of a function of the carried values and the slices, and its operands up to those."""
    program, captured = stage(step, [*(x.type for x in carried), *slices], "a loop")
    return Scan(program, len(captured), len(carried), like.length, like.reverse), [*captured, *carried]
