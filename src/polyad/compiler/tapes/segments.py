"""Cutting a family's loops into segments, so that a tape holds one segment at a time.

Each loop becomes a loop over segments, which stacks the state at the start of each. A trip of it first makes that
segment of each tape that it needs, from the state that the tape's own loop stacked. So directions do not matter, and
the new outer loops are a family again, with fewer trips, whose tapes another keeper sees to.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from polyad.compiler.tapes.families import Keeper, Operand, Producer, Tape, scan_of, sources_of, values, without_tapes
from polyad.control.higher_order import merge
from polyad.control.scan import Scan
from polyad.core.dtypes import INT64
from polyad.core.lists import chop
from polyad.core.program import Program
from polyad.core.size import size_value
from polyad.core.staging import replay
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.arithmetic import minimum
from polyad.primitives.checks import bind_size
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.slicing import slice_axis
from polyad.primitives.views import Iota, reshape, zeros
from polyad.shapes.atoms import floordiv
from polyad.shapes.polynomial import Dim

NUMBER = ArrayType((), INT64)


def row_of(x: Value, index: Value) -> Value:
    return reshape(Gather((0,), (1, *x.shape[1:]))(x, index), x.shape[1:])


def with_row(x: Value, index: Value, row: Value) -> Value:
    """Outside the array, nothing is written."""
    return Scatter(None, (0,))(x, reshape(row, (1, *row.shape)), index)


class _Stretch:
    """Some trips of a loop, from the one at `start` on."""

    def __init__(self, start: Value, count: Value) -> None:
        self.start, self.first, self.count = start, bind_size(start, "start"), bind_size(count, "segment")

    def read(self, x: Value) -> Value:
        return slice_axis(x, 0, self.first, self.count)

    def run(self, loop: Scan, operands: Sequence[Value]) -> list[Value]:
        return replace(loop, length=self.count).bind(*operands)

    def write(self, x: Value, rows: Value) -> Value:
        return Scatter(None, (0,))(x, rows, self.start)


class _Trip(_Stretch):
    """One trip, with no loop round it."""

    def __init__(self, start: Value) -> None:
        self.start = start

    def read(self, x: Value) -> Value:
        return row_of(x, self.start)

    def run(self, loop: Scan, operands: Sequence[Value]) -> list[Value]:
        return replay(loop.program, operands)

    def write(self, x: Value, rows: Value) -> Value:
        return with_row(x, self.start, rows)


@dataclass
class Segments:
    """Segments have `trips` trips. With None they have one, whose own loops are laid bare for `finish` to see to."""

    trips: Dim | None
    outer: Keeper
    finish: Callable[[Program], Program] = lambda program: program

    def count(self, length: Dim) -> Dim:
        return length if self.trips is None else floordiv(length + self.trips - 1, self.trips)

    def stretch(self, number: Value, length: Dim) -> _Stretch:
        if self.trips is None:
            return _Trip(number)
        start = number * size_value(self.trips)
        return _Stretch(start, minimum(size_value(length) - start, size_value(self.trips)))

    def run(self, loop: Scan, operands: Sequence[Operand], taped: Sequence[bool]) -> list[Operand]:
        constants, initial, arrays = loop.body.inputs(operands)
        own, sources, plain = Producer.of(loop, operands, taped), sources_of(arrays), without_tapes(loop, taped)
        # What the loop stacks for others is carried, and filled in place.
        stacks = [zeros(t.with_shape((loop.length, *t.shape))) for t in plain.program.output_types[loop.carried :]]

        def segment(*given: Value) -> list[Value]:
            carried, filled, (number,), *starts = chop(given, loop.carried, len(stacks), 1, *map(len, states[:-1]))
            stretch, made = self.stretch(number, loop.length), dict[Producer, list[Value]]()

            def run(loop: Scan, constants: Sequence[Operand], start: list[Value], arrays: list[Operand]) -> list[Value]:
                rows = [made[x.producer][x.position] if isinstance(x, Tape) else stretch.read(x) for x in arrays]
                return stretch.run(loop, [*values(constants), *start, *rows])

            for source, start in zip(sources, starts, strict=False):
                its_constants, _, its_arrays = source.loop.body.inputs(source.operands)
                made[source] = run(source.loop, its_constants, start, its_arrays)[len(start) :]
            final, rows = plain.body.outputs(run(plain, constants, carried, arrays))
            return [*final, *map(stretch.write, filled, rows), *compress(carried, recorded)]

        states, recorded = [source.state for source in sources], own.carried if any(taped) else []
        count, slices = self.count(loop.length), [NUMBER, *(type for state in states for type in state)]
        outer, first = scan_of(segment, replace(loop, length=count), [*values(initial), *stacks], slices)
        starts = [kept for source in sources for kept in source.kept]
        outer = replace(outer, program=self.finish(outer.program))
        results = self.outer.run(outer, [*first, Iota(count, INT64)(), *starts], [True] * sum(recorded))
        final, filled, own.kept = chop(results, loop.carried, len(stacks))
        return [*final, *merge(taped, filled, own.tapes)]
