"""Finding the loops that may run long. They burn *fuel*, and when that runs out they ask whether to stop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from polyad.compiler.costs import work_of, work_of_trip
from polyad.compiler.target import Target
from polyad.ir.expressions import TRUE
from polyad.ir.loops import Counted, For, Procedure, Statement, inside, rewritten
from polyad.shapes.polynomial import Dim, Shape, Symbol, split_multiples

# The work between polls, which is some 100 microseconds of instructions.
FUEL = 1 << 20
# One pass through an array with less work than this for each element takes a second or so for each gigabyte.
LIGHT_TRIP = 100
# A loop with this few trips leaves the polling to those inside it.
FEW_TRIPS = 64


def add_fuel(procedure: Procedure, target: Target) -> Procedure:
    def change(loop: Statement) -> list[Statement] | None:
        if isinstance(loop, Counted) and (fuel := _fuel_per_trip(loop, target.gain_of_lanes)) != 0:
            return [inside(replace(loop, fuel=fuel), lambda body: rewritten(body, change))]
        return None

    return procedure.rewritten(change)


def _fuel_per_trip(loop: Counted, lanes: int) -> Dim:
    """Zero if the loop is sure to end soon."""
    if isinstance(loop, For) and _is_short(loop):
        return 0
    work = work_of_trip(loop, lanes)
    if isinstance(total := work * loop.variable.extent, int) and total < FUEL:
        return 0
    return 0 if isinstance(loop, For) and _is_one_light_pass(loop, lanes) else work


def _is_short(loop: For) -> bool:
    return isinstance(loop.variable.extent, int) and loop.variable.extent <= FEW_TRIPS


def _has_an_axis_for_each(indices: Shape, variables: Sequence[Symbol]) -> bool:
    slopes = [[split_multiples(index, variable)[0] for variable in variables] for index in indices]
    alone = [row for row in slopes if row.count(0) == len(row) - 1]
    return all(any(isinstance(row[k], int) and row[k] for row in alone) for k in range(len(variables)))


def _is_one_light_pass(loop: For, lanes: int, variables: tuple[Symbol, ...] = ()) -> bool:
    """Whether each trip of it and of the loops inside has an element of its own in some array, and does little."""
    variables += () if _is_short(loop) else (loop.variable,)
    works = {statement: work_of([statement], lanes) for statement in loop.body}
    if sum(work for work in works.values() if isinstance(work, int)) >= LIGHT_TRIP:
        return False
    if inner := [s for s in loop.body if isinstance(s, For) and not isinstance(works[s], int)]:
        return all(_is_one_light_pass(statement, lanes, variables) for statement in inner)
    stores = [store for store in loop.stores if store.predicate is TRUE]
    places = [store.indices for store in stores] + [r.indices for s in stores for r in s.reads if r.predicate is TRUE]
    return any(_has_an_axis_for_each(indices, variables) for indices in places)
