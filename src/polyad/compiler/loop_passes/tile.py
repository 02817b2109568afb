"""Tiling: running a nest block by block, so that what one trip of an outer loop fetched is still there for the next.

    for i: for k: for j: S      becomes      for it: for k: for jt: for i in tile it: for j in tile jt: S

That pays where `i` steps along the cache lines of an array that `j` steps across, as in a transpose, and where each
`i` reads all of a large array again, as between pairs of points. The trips of `i` must be independent, and those of
each keep their order, so no bit changes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from polyad.compiler.target import Target
from polyad.ir.dependence import accesses, shared_writes
from polyad.ir.expressions import index_variable
from polyad.ir.loops import For, Kernel, Parallel, Procedure, Statement, walk
from polyad.shapes.atoms import floordiv, minimum
from polyad.shapes.polynomial import estimate, split_multiples, symbols_of

_LINE, _LEAST_TRIPS = 64, 8
# The trips of the outer and the inner loop in a tile. They are multiples of every number of lanes.
SIDES = 64, 32


def _tiled(outer: For, *others: For) -> For:
    """Each loop is the whole body of the one before."""
    (*between, inner), (height, width) = others, SIDES
    (rows, row), (columns, column) = _cut(outer, height), _cut(inner, width)
    loop = replace(columns, body=(replace(row, body=(column,)),), fuel=columns.fuel * height)
    for middle in reversed(between):
        loop = replace(middle, body=(loop,), fuel=middle.fuel * height)
    return replace(rows, body=(loop,))


def _cut(loop: For, side: int) -> tuple[For, For]:
    """A loop over the tiles, and one over the trips of a tile. The loop starts at a multiple of the side."""
    (start, stop), extent = loop.span, loop.variable.extent
    number = index_variable(f"{loop.variable.name}t", floordiv(extent + side - 1, side))
    bounds = loop.bounds and (floordiv(start, side), floordiv(stop + side - 1, side))
    end = side * (number + 1) if isinstance(extent, int) and extent % side == 0 else minimum(side * (number + 1), stop)
    return For(number, (), bounds=bounds, fuel=loop.fuel * side), replace(loop, bounds=(side * number, end), fuel=0)


def tile(procedure: Procedure, target: Target) -> Procedure:
    def change(statement: Statement) -> Sequence[Statement] | None:
        match statement:
            case Parallel(body=[Kernel(body=[For() as loop])]) if nest := _worth_tiling(loop, target):
                nest[0] = replace(loop, bounds=(SIDES[0] * statement.first, statement.stop))  # Chunks get whole tiles.
                return [replace(statement, body=(Kernel((_tiled(*nest),)),), step=SIDES[0])]
            case For(cold=False, bounds=None) if nest := _worth_tiling(statement, target):
                return [_tiled(*nest)]
            case For(lanes=lanes) if lanes > 1:
                return [statement]
        return None

    return procedure.rewritten(change)


def _worth_tiling(outer: For, target: Target) -> list[For]:
    """The loops from this one down to the one to tile it with, if there is one."""
    nest = [outer]
    while nest[-1].lanes == 1 and len(body := nest[-1].body) == 1 and isinstance(body[0], For) and not body[0].bounds:
        nest.append(body[0])
    while nest and estimate(nest[-1].variable.extent) < _LEAST_TRIPS:
        nest.pop()
    if len(nest) < 2 or SIDES[1] % nest[-1].lanes or estimate(outer.variable.extent) < _LEAST_TRIPS:
        return []
    return nest if _fetches_again(outer, nest[-1], target) and not shared_writes(outer, outer.variable) else []


def _fetches_again(outer: For, inner: For, target: Target) -> bool:
    """Whether a trip of the outer loop needs what the last one had, which the inner one has pushed out of the cache."""
    variables = [loop.variable for loop in walk(outer.body) if isinstance(loop, For)]
    for buffer, places in accesses(outer.stores).items():
        for position in map(buffer.position, places):
            moving = [variable for variable in dict.fromkeys(variables) if variable in symbols_of(position)]
            if inner.variable not in moving or buffer in outer.allocated:
                continue
            elements = estimate(*(variable.extent for variable in moving))
            if outer.variable not in symbols_of(position):
                if elements * buffer.dtype.itemsize > 2 * target.second_cache_bytes:
                    return True
            elif split_multiples(position, outer.variable)[0] in (1, -1):
                is_across = all(
                    estimate(split_multiples(position, v)[0]) * buffer.dtype.itemsize >= _LINE for v in moving
                )
                if is_across and estimate(buffer.bytes) > target.second_cache_bytes:
                    return True
    return False
