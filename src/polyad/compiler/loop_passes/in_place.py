"""Letting a loop overwrite what it carries, where each new element depends only on the old one in its place.

Otherwise each trip reads one array and writes another, which takes twice the cache. This comes after fusion, so that
it keeps nothing from fusing.
"""

from __future__ import annotations

from dataclasses import replace

from polyad.ir.dependence import accesses
from polyad.ir.expressions import TRUE, variables_in
from polyad.ir.loops import (
    Allocate,
    Body,
    Buffer,
    For,
    Kernel,
    Move,
    Procedure,
    Repeat,
    Statement,
    Store,
    relocated,
    rewritten,
)


def overwrite_carries(procedure: Procedure) -> Procedure:
    def change(loop: Statement) -> list[Statement] | None:
        if not isinstance(loop, Repeat):
            return [loop] if isinstance(loop, Kernel) else None
        body = rewritten(loop.body, change)
        for move in [s for s in body if isinstance(s, Move) and not s.swap and not s.target.fits_registers]:
            body = _without(move, body)
        return [loop if body is loop.body else replace(loop, body=body)]

    return procedure.rewritten(change)


def _without(move: Move, body: Body) -> Body:
    """The body with the target in place of the source, if one kernel makes the one as it last reads the other."""
    old, new = move.target, move.source
    users = [s for s in body[: body.index(move)] if new in s.buffers]
    if not users or not all(isinstance(s, Kernel) for s in users) or old.shape != new.shape:
        return body
    if [s for s in body[: body.index(move)] if old in s.buffers][-1:] != users[:1] or not _can_share(
        users[0], old, new
    ):
        return body
    kept = tuple(s for s in body if s is not move and not (isinstance(s, Allocate) and s.buffer is new))
    return relocated(kept, {new: (old, range(len(old.shape)))}) if len(kept) == len(body) - 2 else body


def _can_share(kernel: Statement, old: Buffer, new: Buffer) -> bool:
    """Each element must be written once, in the innermost loop that last reads it, and no earlier than that read."""
    places = accesses(kernel.stores)
    first = next(store for store in kernel.stores if new in store.buffers)
    if first.buffer is not new or first.combine or first.predicate is not TRUE or new in first.inputs:
        return False
    if {*places[old], *places[new]} != {first.indices} or any(store.buffer is old for store in kernel.stores):
        return False
    if any(old in store.buffers for store in kernel.stores[kernel.stores.index(first) + 1 :]):
        return False
    return [loop.variable for loop in _around(kernel, first)] == list(variables_in(first.indices))


def _around(statement: Statement, store: Store) -> list[For]:
    inner = next((s for body in statement.bodies for s in body if store in s.stores), None)
    return ([statement] if isinstance(statement, For) else []) + (_around(inner, store) if inner else [])
