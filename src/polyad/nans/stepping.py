"""Running the primitives that hold programs one equation at a time, so that the current trace sees them all."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence

from polyad.control.call import Call
from polyad.control.cond import Cond
from polyad.control.scan import LoopPrimitive, Scan
from polyad.control.while_loop import While
from polyad.core.primitive import Primitive
from polyad.core.staging import replay
from polyad.core.values import Value, contents
from polyad.custom.compute import Compute
from polyad.custom.linear_map import LinearMap
from polyad.custom.linear_solve import LinearSolve
from polyad.custom.rules import WithRules
from polyad.primitives.slicing import slice_axis, stack
from polyad.primitives.views import reshape, witness, zeros
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import estimate

# Index notation has an axis for every index, which only the compiler can do without. With its marks, this is 256 MiB.
_LARGEST_GRID = 1 << 24


def has_steps(primitive: Primitive, operands: Sequence[Value]) -> bool:
    if isinstance(primitive, Compute):
        made = (var for equation in primitive.program.equations for var in equation.results)
        return all(estimate(*var.type.shape) <= _LARGEST_GRID for var in made)
    if isinstance(primitive, LinearMap):  # For zeros, it must not need its `forward`.
        return any(contents(x).any() for x in operands[primitive.fixed :])
    return isinstance(primitive, Call | Cond | WithRules | LinearSolve | Scan | While)


def step_through(primitive: Primitive, operands: Sequence[Value], on_trip: Callable[[int], None]) -> list[Value]:
    """The results. `on_trip` is told of each trip by the position of its slice, which a backward loop shares."""
    match primitive:
        case Call(program, sizes):
            return replay(program, operands, dict(sizes))
        case WithRules(program) | LinearSolve(solve=program):
            return replay(program, operands)
        case LinearMap():
            return primitive.forward(*operands)
        case Cond(branches):
            return replay(branches[int(contents(operands[0]))], operands[1:])
        case Scan():
            positions = range(pin(primitive.length))
            return _loop(primitive, operands, reversed(positions) if primitive.reverse else positions, on_trip)[1:]
    assert isinstance(primitive, While)
    return _loop(primitive, operands, itertools.count(), on_trip)


def _loop(
    loop: LoopPrimitive, operands: Sequence[Value], positions: Iterable[int], on_trip: Callable[[int], None]
) -> list[Value]:
    """A witness of the number of trips, the last carry, and the stacked slices."""
    constants, carried, arrays = loop.body.inputs(operands)
    rows: dict[int, list[Value]] = {}
    for position in positions:
        on_trip(position)
        if isinstance(loop, While) and not contents(replay(loop.condition, [*constants, *carried])[0]):
            break
        slices = [reshape(slice_axis(x, 0, position, 1), x.shape[1:]) for x in arrays]
        carried, rows[position] = loop.body.outputs(replay(loop.program, [*constants, *carried, *slices]))
    stacked = [
        stack([rows[k][column] for k in sorted(rows)], 0) if rows else zeros(type.with_shape((0, *type.shape)))
        for column, type in enumerate(loop.body.outputs(loop.program.output_types)[1])
    ]
    return [witness(len(rows)), *carried, *stacked]
