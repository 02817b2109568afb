"""Bringing the loop that makes a tape and the loops that read it into one block, with nothing between them.

Calls are inlined. A branch that takes a tape from an earlier one, which the same choice ran, makes the tape itself.
The transposes that `vmap` leaves between two loops cancel.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from polyad.control.call import Call, Checkpoint
from polyad.control.cond import Cond
from polyad.control.higher_order import HigherOrder
from polyad.control.records import is_repeatable
from polyad.control.scan import LoopPrimitive
from polyad.control.tapes import stacked_by
from polyad.core.dead_code import prune
from polyad.core.lists import chop
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program
from polyad.core.staging import Environment, replay, restaged, stage_closed
from polyad.core.values import Value
from polyad.primitives.elementwise import Elementwise
from polyad.primitives.gather import Gather
from polyad.primitives.slicing import Slice
from polyad.primitives.views import Reshape, Transpose, transpose
from polyad.transforms.partial_eval import silenced_program


class _Origin(NamedTuple):
    """What gave a stack."""

    primitive: Primitive
    operands: Sequence[Value]
    position: int


def exposed(program: Program) -> Program:
    return prune(restaged(program, _Exposer().instead))


class _Exposer:
    def __init__(self) -> None:
        self.stacks: dict[Value, _Origin] = {}
        self.known: dict[Hashable, list[Value]] = {}  # A choice that was computed twice must be seen to be the same.

    def instead(self, environment: Environment, equation: Equation) -> list[Value]:
        return self.apply(environment.primitive(equation), environment.operands(equation))

    def apply(self, primitive: Primitive, operands: Sequence[Value]) -> list[Value]:
        origins = list(map(self.stacks.get, operands))
        if isinstance(primitive, Elementwise | Gather | Reshape | Slice):
            return self.known.setdefault((primitive, *operands), primitive.bind(*operands))
        if isinstance(primitive, Transpose) and (origin := origins[0]):
            if isinstance(origin.primitive, Transpose):
                return [transpose(origin.operands[0], [origin.primitive.permutation[k] for k in primitive.permutation])]
            self.stacks[result := primitive(*operands)] = _Origin(primitive, operands, 0)
            return [result]
        if not isinstance(primitive, HigherOrder):
            return primitive.bind(*operands)
        if isinstance(primitive, Cond):
            stacked = stacked_by(primitive, len(primitive.branches[0].outputs))
            if any(stacked) and not is_repeatable(primitive) and primitive.recording():
                return primitive.apart(operands, stacked, self.apply)
            for origin in filter(None, origins):
                is_same_choice = isinstance(origin.primitive, Cond) and origin.operands[0] is operands[0]
                if is_same_choice and is_repeatable(origin.primitive):
                    return self.apply(*_making_its_own(primitive, operands, origins, origin))
        elif not isinstance(primitive, LoopPrimitive):
            (body,) = primitive.bodies
            is_sealed = isinstance(primitive, Checkpoint) and primitive.sealed
            if any(origins) or (not is_sealed and any(stacked_by(primitive, len(body.outputs)))):
                sizes = dict(primitive.sizes) if isinstance(primitive, Call) else None
                return replay(body, operands, sizes, self.instead)
        results = primitive.bind(*operands)
        for position, is_stack in enumerate(stacked_by(primitive, len(results))):
            if is_stack:
                self.stacks[results[position]] = _Origin(primitive, operands, position)
        return results


def _making_its_own(
    choice: Cond, operands: Sequence[Value], origins: Sequence[_Origin | None], earlier: _Origin
) -> tuple[Cond, list[Value]]:
    """Each branch first runs its counterpart in the `earlier` choice, for the stacks that it took from there."""
    assert isinstance(earlier.primitive, Cond)
    positions = [o.position if o and o.operands is earlier.operands else None for o in origins[1:]]
    kept = [x for x, position in zip(operands[1:], positions, strict=True) if position is None]

    def both(first: Program, second: Program, *values: Value) -> list[Value]:
        theirs, own = chop(values, len(first.inputs))
        made, rest = replay(silenced_program(first), theirs), iter(own)
        return replay(second, [next(rest) if position is None else made[position] for position in positions])

    given = [*earlier.operands[1:], *kept]
    pairs = zip(earlier.primitive.branches, choice.branches, strict=True)
    branches = (prune(stage_closed(functools.partial(both, *pair), [x.type for x in given])) for pair in pairs)
    return Cond(tuple(branches)), [operands[0], *given]
