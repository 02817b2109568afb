"""Reversing a loop with a fixed number of stored states, by Griewank and Walther's binomial schedule.

With `c` states, and no trip run more than `t` times, one can go back through `C(c + t, c)` trips. The states lie on
a stack. To reach a trip, start from the top one and run forwards, pushing states where the schedule says.

This serves a family in which each loop either makes tapes, or reads them in the opposite direction.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

from polyad.compiler.tapes.families import Operand, Producer, Tape, scan_of, sources_of, values, without_tapes
from polyad.compiler.tapes.segments import NUMBER, row_of, with_row
from polyad.control.higher_order import merge
from polyad.control.scan import Scan
from polyad.control.while_loop import While
from polyad.core.dtypes import INT64
from polyad.core.lists import chop
from polyad.core.size import size_value
from polyad.core.staging import replay, stage_closed
from polyad.core.values import Value, literal
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.checks import bind_size
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.views import Iota, zeros
from polyad.shapes.polynomial import Dim, Symbol


def _distance(trips: Value, states: Value) -> Value:
    """How far to run before storing a state, to go back through so many trips with so many states, at least two."""

    def step(states: Value, trips: Value, t: Value, before: Value, reach: Value) -> list[Value]:
        return [t + 1, reach, reach * (states + t + 1) / (t + 1)]

    condition = stage_closed(lambda states, trips, t, before, reach: [reach < trips], [NUMBER] * 5)
    zero, one = literal(0, INT64), literal(1, INT64)
    search = While(stage_closed(step, [NUMBER] * 5), 2, 3, condition, Symbol("repeats"))
    _, t, before, _ = search.bind(states, trips, zero, zero, one)
    # `before` is C(c + t - 1, c), the most that may lie behind. At least C(c + t - 2, c - 1) trips must lie ahead.
    return maximum(minimum(before, trips - before * states / maximum(states + t - 1, 1)), 1)


class _Stack(NamedTuple):
    """States, each with its position, which is the number of trips before it. The next one to store is `due`."""

    top: Value
    due: Value
    positions: Value
    states: list[Value]

    @staticmethod
    def of(flat: Sequence[Value]) -> _Stack:
        return _Stack(flat[0], flat[1], flat[2], list(flat[3:]))

    @property
    def flat(self) -> list[Value]:
        return [self.top, self.due, self.positions, *self.states]

    def planned(self, here: Value, target: Value, is_new: Value) -> _Stack:
        """If the top state `is_new`, find where the next is due on the way from there to the target."""
        room = size_value(self.positions.shape[0]) - self.top
        further = _distance(select(is_new & (room > 1), target - here + 1, 1), room)
        return self._replace(due=select(is_new, select(room > 1, here + further, -1), self.due))

    def offered(self, state: Sequence[Value], here: Value, target: Value) -> _Stack:
        is_due = eq(here, self.due)
        slot = select(is_due, self.top + 1, -1)
        positions, *states = (with_row(x, slot, row) for x, row in zip(self.flat[2:], (here, *state), strict=True))
        return _Stack(self.top + convert(is_due, INT64), self.due, positions, states).planned(here, target, is_due)


def _position(loop: Scan, index: Value) -> Value:
    """The position of the trip that takes this slice, and also the other way round."""
    return size_value(loop.length) - 1 - index if loop.reverse else index


def _trip(producer: Producer, state: Sequence[Value], position: Value) -> list[Value]:
    constants, _, arrays = producer.loop.body.inputs(values(producer.operands))
    index = _position(producer.loop, position)
    return replay(producer.loop.program, [*constants, *state, *(row_of(x, index) for x in arrays)])


def _seek(producer: Producer, stack: _Stack, target: Value) -> tuple[_Stack, list[Value]]:
    """The state at a position. The last call was for the position after it."""
    count = len(stack.states)
    stack = stack._replace(top=stack.top - convert(row_of(stack.positions, stack.top) > target, INT64))
    start, *state = (row_of(x, stack.top) for x in stack.flat[2:])

    def advance(*given: Value) -> list[Value]:
        state, flat, (step,) = chop(given, count, len(stack.flat))
        state = _trip(producer, state, start + step)[:count]
        return [*state, *_Stack.of(flat).offered(state, start + step + 1, target).flat]

    trips, stack = bind_size(target - start, "ahead"), stack.planned(start, target, target > start)
    like = replace(producer.loop, length=trips, reverse=False)
    loop, first = scan_of(advance, like, [*state, *stack.flat], [NUMBER])
    state, flat = chop(loop.bind(*first, Iota(trips, INT64)()), count)
    return _Stack.of(flat), state


@dataclass
class Snapshots:
    """Each loop that makes tapes stores up to so many `states`."""

    states: Dim

    def run(self, loop: Scan, operands: Sequence[Operand], taped: Sequence[bool]) -> list[Operand]:
        constants, initial, arrays = loop.body.inputs(operands)
        own, sources, plain = Producer.of(loop, operands, taped), sources_of(arrays), without_tapes(loop, taped)
        stacks = [self.empty(own).flat] if any(taped) else [values(source.kept) for source in sources]

        def step(*given: Value) -> list[Value]:
            carried, *flats, (index, *slices) = chop(given, loop.carried, *map(len, stacks))
            found, made = list(map(_Stack.of, flats)), dict[Producer, list[Value]]()
            if any(taped):
                state, last = list(compress(carried, own.carried)), size_value(loop.length - 1)
                found[0] = found[0].offered(state, _position(loop, index), last)
            for k, source in enumerate(sources):
                found[k], state = _seek(source, found[k], position := _position(source.loop, index))
                made[source] = _trip(source, state, position)[len(state) :]
            remaining = iter(slices)
            rows = [made[x.producer][x.position] if isinstance(x, Tape) else next(remaining) for x in arrays]
            final, emitted = plain.body.outputs(replay(plain.program, [*values(constants), *carried, *rows]))
            return [*final, *(x for stack in found for x in stack.flat), *emitted]

        sliced = [Iota(loop.length, INT64)(), *values(arrays)]
        carried = [*values(initial), *(x for flat in stacks for x in flat)]
        scan, first = scan_of(step, loop, carried, [x.type.with_shape(x.shape[1:]) for x in sliced])
        final, kept, emitted = chop(scan.bind(*first, *sliced), loop.carried, len(carried) - loop.carried)
        own.kept = [*kept]
        return [*final, *merge(taped, emitted, own.tapes)]

    def empty(self, producer: Producer) -> _Stack:
        positions, *states = (zeros(t.with_shape((self.states, *t.shape))) for t in (NUMBER, *producer.state))
        return _Stack(literal(-1, INT64), literal(0, INT64), positions, states)
