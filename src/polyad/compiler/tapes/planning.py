"""Sharing a budget among the families of a program, and choosing how each keeps within its share.

Only the structure is chosen here, from the sizes of one call. Lengths of segments and numbers of states are worked out
as the program runs, so the same code serves other sizes.

| The family | Its keepers | Memory for n trips | Extra forward passes |
| --- | --- | --- | --- |
| A first derivative, with room | Segments, and a snapshot of each | √n | 1 |
| With less room | Shorter segments, and fewer snapshots | Down to a few states | Slowly more |
| A higher derivative | Up to four levels of segments | Down to the fifth root of n | Several |
| One whose single trip is too large | Single trips, and all this again inside | | 1 more |
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from polyad.compiler.tapes.exposing import exposed
from polyad.compiler.tapes.families import Keeper, Member, Producer, Whole, families_in, values
from polyad.compiler.tapes.segments import Segments
from polyad.compiler.tapes.sizes import at_once, largest_inside, tapes_of, with_products
from polyad.compiler.tapes.snapshots import Snapshots
from polyad.control.higher_order import HigherOrder
from polyad.control.records import is_repeatable
from polyad.control.scan import Scan
from polyad.control.tapes import bytes_of, stacks_in, with_tapes_apart
from polyad.core.dead_code import prune
from polyad.core.dtypes import FLOAT64, INT64
from polyad.core.program import Equation, Program
from polyad.core.size import size_value
from polyad.core.staging import Environment, replay, stage_closed
from polyad.core.values import Value
from polyad.diagnostics.source import Line
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.checks import bind_size
from polyad.primitives.elementwise import convert
from polyad.primitives.transcendental import exp, log
from polyad.shapes.atoms import floordiv
from polyad.shapes.polynomial import Dim, Symbol, substitute, symbols_of

# However small the budget. With four states, no trip of 10,000 runs more than 20 times, and with two, 140 times.
FEWEST_STATES = 4
# Each level has a copy of the code of all that is below it.
_MOST_LEVELS = 4
# A segment is not made shorter than this many bytes of tape, unless the budget demands it.
_LEAST_SEGMENT = 1 << 18
# The rest of the budget is left for the working space of the trips.
_SPENT = 0.9
# A stack is thin if its family's tapes are so many times as large.
_THIN = 32
# What a size that depends on data is taken to be.
_UNKNOWN = 1 << 20


class Recomputing(NamedTuple):
    """A program that stays within a budget, and the lines of the loops that it runs again."""

    program: Program
    lines: list[Line]


def recomputing(program: Program, budget: int, sizes: Mapping[Symbol, Dim]) -> Recomputing:
    planner = _Planner(sizes)
    return Recomputing(planner.within(int(_SPENT * budget), program), list(dict.fromkeys(planner.lines)))


class _Family:
    """Its `length`, and the bytes of a `row` of all its tapes and of a `state` of all the loops that make them."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members, makers = members, [member for member in members if any(member.taped)]
        self.length = members[0].tapes[0].type.shape[0]
        rows = (with_products(m.loop, [var.type.with_shape(var.type.shape[1:]) for var in m.tapes]) for m in makers)
        self.row: Dim = sum(rows, 0)
        scans = [(m.loop.counted(m.loop.body, self.length), m.taped) for m in makers]
        self.state = bytes_of(type for scan, taped in scans for type in Producer.of(scan, [], taped).state)
        self.readers = len(members) - len(makers)
        tapes = {var for member in makers for var in member.tapes}
        (direction, *others), backwards = (
            {scan.reverse for scan, _ in scans},
            [m.loop for m in members if m not in makers],
        )
        self.is_plain_reversal = (
            not others
            and all(tapes.isdisjoint(member.equation.operands) for member in makers)
            and all(isinstance(loop, Scan) and loop.reverse != direction for loop in backwards)
        )
        self.is_nested = any(
            not stacks_in(m.loop.program).isdisjoint(compress(m.loop.program.outputs[m.loop.carried :], m.taped))
            for m in makers
        )


class _Planner:
    def __init__(self, sizes: Mapping[Symbol, Dim]) -> None:
        self.sizes, self.lines = sizes, list[Line]()

    def guess(self, size: Dim) -> int:
        known = substitute(size, self.sizes)
        return int(substitute(known, dict.fromkeys(symbols_of(known), _UNKNOWN)))  # type: ignore[arg-type]

    def need(self, family: _Family) -> float:
        """Nothing, if its tapes are smaller than the fewest states would be."""
        if symbols_of(family.length * family.row) - self.sizes.keys():
            return float("inf")
        whole = self.guess(family.length * family.row)
        return whole if family.is_nested or whole > self.guess(FEWEST_STATES * family.state + family.row) else 0

    def families(self, program: Program, room: int) -> tuple[list[_Family], int]:
        """A thin stack that one loop hands to another would join their reversals into one tangle.

        Such stacks are stored, if they fit the room and that leaves only plain reversals. This gives their bytes too.
        """
        # A loop that must run once has been taken apart, so what it still stacks are its records.
        records = [var for family in families_in(program) for m in family if _must_run_once(m) for var in m.tapes]
        families = list(map(_Family, families_in(program, records)))
        thin = [
            var
            for family in families
            if not family.is_plain_reversal
            for var in (var for member in family.members for var in member.tapes)
            if _THIN * self.guess(bytes_of([var.type])) <= self.guess(family.length * family.row)
        ]
        if thin and (stored := self.guess(bytes_of(var.type for var in thin))) <= room:
            parted = list(map(_Family, families_in(program, records + thin)))
            if all(family.is_plain_reversal for family in parted):
                return parted, stored
        return families, 0

    def within(self, budget: int, program: Program) -> Program:
        sizes = tapes_of(program)
        if symbols_of(*sizes) <= self.sizes.keys() and sum(map(self.guess, sizes)) <= budget:
            return program
        program = exposed(program)
        if once := {id(m.equation): m.taped for family in families_in(program) for m in family if _must_run_once(m)}:
            program = prune(with_tapes_apart(program, lambda equation: once.get(id(equation))))
        families, stored = self.families(program, budget // 4)
        budget -= stored
        holders = [e.primitive for e in program.equations if isinstance(e.primitive, HigherOrder)]
        # The programs inside run one after another, so together they make one claim.
        needs: dict[_Family | None, float] = {family: self.need(family) for family in families}
        needs[None] = max((largest_inside(holder, self.guess) for holder in holders), default=0)
        shares = {}
        for position, (claim, need) in enumerate(sorted(needs.items(), key=lambda pair: pair[1])):
            shares[claim] = int(min(need, budget // (len(needs) - position)))
            budget -= shares[claim]
        over = {family: shares[family] for family in families if shares[family] < needs[family]}
        self.lines += [family.members[0].equation.line.forward for family in over]
        return prune(stage_closed(functools.partial(self.run, program, over, shares[None]), program.input_types))

    def run(self, program: Program, shares: Mapping[_Family, int], inside: int, *inputs: Value) -> list[Value]:
        keepers = dict[_Family, Keeper]()
        found = {id(member.equation): (family, member) for family in shares for member in family.members}

        def kept(environment: Environment, equation: Equation) -> Sequence[Any] | None:
            if not isinstance(holder := equation.primitive, HigherOrder):
                return None
            family, member = found.get(id(equation), (None, None))
            is_bared = family is not None and family.is_nested and self.guess(family.row) > shares[family] // 4
            if not is_bared:
                bounded = functools.partial(self.within, inside // at_once(holder))
                equation = equation._replace(primitive=holder.map_bodies(bounded))
            loop, operands = environment.primitive(equation), environment.operands(equation)
            if family is None or member is None:
                return loop.bind(*operands)
            assert isinstance(loop, Scan)
            if family not in keepers:
                keepers[family] = self.keeper(family, environment.sizes, shares[family], inside if is_bared else None)
            return keepers[family].run(loop, operands, member.taped)

        return values(replay(program, inputs, None, kept))

    def keeper(self, family: _Family, renamed: Mapping[Symbol, Dim], share: int, inside: int | None) -> Keeper:
        """If there is a budget for the `inside` of a trip, the segments are single trips, which get half the share."""
        length, row, state = (substitute(size, renamed) for size in (family.length, family.row, family.state))
        if inside is not None:
            finish = functools.partial(self.within, inside + share // 2)
            return Segments(None, self.of_states(family, length, state, size_value(share // 2), share // 2), finish)
        levels = 1 if family.is_plain_reversal else self.levels(family, family.row, share)
        trips = _segment(length, row, state, levels, share, is_capped=family.is_plain_reversal or state == 0)
        count, left = floordiv(length + trips - 1, trips), share - size_value(trips * row)
        if family.is_plain_reversal:
            return Segments(trips, self.of_states(family, count, state, left, share))
        return Segments(trips, _in_levels(count, state, levels - 1, share))

    def of_states(self, family: _Family, length: Dim, state: Dim, room: Value, share: int) -> Keeper:
        """For tapes whose rows are the states themselves."""
        if state == 0:
            return Whole()
        if not family.is_plain_reversal:
            return _in_levels(length, state, self.levels(family, family.state, share), share)
        afforded = room / size_value((state + INT64.itemsize) * family.readers)
        return Snapshots(bind_size(minimum(maximum(afforded, FEWEST_STATES), size_value(length)), "states"))

    def levels(self, family: _Family, row: Dim, share: int) -> int:
        """The fewest levels of segments that fit, when each holds as much as any other."""
        n, row, state = (max(self.guess(size), 1) for size in (family.length, row, family.state))
        memory = {k: (k + 1) * (n * row * state**k) ** (1 / (k + 1)) for k in range(1, _MOST_LEVELS + 1)}
        return min(memory, key=lambda k: (max(memory[k], share), k))


def _in_levels(length: Dim, state: Dim, levels: int, share: int) -> Keeper:
    if not levels:
        return Whole()
    trips = _segment(length, state, state, levels, 0, is_capped=False)
    return Segments(trips, _in_levels(floordiv(length + trips - 1, trips), state, levels - 1, share))


def _segment(length: Dim, row: Dim, state: Dim, levels: int, share: int, is_capped: bool) -> Dim:
    """The trips in a segment, such that it takes as much memory as each level above it, which keeps states."""
    n, row_bytes, state_bytes = (maximum(convert(size_value(x), FLOAT64), 1) for x in (length, row, state))
    afforded = share / (levels + 1) / row_bytes
    even = exp((log(n) + levels * log(state_bytes / row_bytes)) / (levels + 1)) + 0.5
    trips = afforded if state == 0 else maximum(even, minimum(afforded, _LEAST_SEGMENT / row_bytes))
    trips = minimum(minimum(trips, afforded) if is_capped else trips, n)
    return bind_size(convert(maximum(trips, 1), INT64), "trips")


def _must_run_once(member: Member) -> bool:
    return any(member.taped) and not (isinstance(member.loop, Scan) and is_repeatable(member.loop))
