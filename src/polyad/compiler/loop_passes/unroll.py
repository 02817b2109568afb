"""Unrolling short loops, so that their scratch has constant indices and can live in registers."""

from __future__ import annotations

from dataclasses import replace

from polyad.compiler.costs import modest, work_of
from polyad.ir.dependence import accesses
from polyad.ir.loops import Body, For, Kernel, Procedure, Statement, Store, walk
from polyad.shapes.polynomial import estimate, split_multiples, symbols_of

# A loop is unrolled if it then costs no more than the first of these, or with very few trips, the second.
_MOST_UNROLLED_COST, _MOST_TINY_COST, _TINY = 64, 400, 3
_LONG = 8


def unroll(procedure: Procedure) -> Procedure:
    return procedure.rewritten(lambda s: [Kernel(_unrolled(s.body)[0])] if isinstance(s, Kernel) else None)


def _size(store: Store, across: For | None) -> int:
    """Where the lanes of the loop that it is in lie apart, each is loaded or stored by itself.

    With a stride of two, the trips of a window share their loads once they are written out.
    """
    size = modest(work_of([store]))
    for buffer, places in accesses([store]).items() if across else ():
        assert across is not None
        strides = (split_multiples(buffer.position(indices), across.variable)[0] for indices in places)
        size += across.lanes // 2 * sum(stride not in (0, 1, -1, 2) for stride in strides)
    return size


def _gains(loop: For, body: Body) -> bool:
    """Round a long loop, a trip's own cost is nothing. Then only small arrays that it writes can gain."""
    if all(s.runs_once or estimate(s.variable.extent) <= _LONG * s.lanes for s in walk(body) if isinstance(s, For)):
        return True
    return any(store.buffer.fits_registers and loop.variable in symbols_of(*store.indices) for store in loop.stores)


def _unrolled(body: Body, across: For | None = None) -> tuple[Body, int]:
    """The new statements, and the size of their code. Each trip becomes a loop that runs once."""
    found: list[Statement] = []
    total = 0
    for statement in body:
        if not isinstance(statement, For) or statement.cold:
            found.append(statement)
            total += _size(statement, across) if isinstance(statement, Store) else isinstance(statement, For)
            continue
        inner, size = _unrolled(statement.body, statement if statement.lanes > 1 else across)
        if statement.lanes == 1 and statement.bounds is None and isinstance(extent := statement.variable.extent, int):
            tiny = extent <= _TINY and all(buffer.fits_registers for buffer in statement.buffers)
            if extent * size <= (_MOST_TINY_COST if tiny else _MOST_UNROLLED_COST) and _gains(statement, inner):
                found += [For(statement.variable, inner, bounds=(trip, trip + 1)) for trip in range(extent)]
                total += extent * size
                continue
        found.append(statement if inner == statement.body else replace(statement, body=inner))
        total += size
    return tuple(found), total
