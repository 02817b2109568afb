"""Unrolling short loops, so that their scratch has constant indices and can live in registers."""

from __future__ import annotations

from dataclasses import replace

from polyad.compiler.costs import work_of
from polyad.ir.loops import Body, For, Kernel, Procedure, Statement

# A loop is unrolled if it then costs no more than the first of these, or with very few trips, the second.
_MOST_UNROLLED_COST, _MOST_TINY_COST, _TINY = 64, 400, 3


def unroll(procedure: Procedure) -> Procedure:
    return procedure.rewritten(lambda s: [Kernel(_unrolled(s.body)[0])] if isinstance(s, Kernel) else None)


def _unrolled(body: Body) -> tuple[Body, int]:
    """The new statements, and the size of their code. Each trip becomes a loop that runs once."""
    found: list[Statement] = []
    total = 0
    for statement in body:
        if not isinstance(statement, For) or statement.cold:
            found.append(statement)
            total += isinstance(statement, For) or int(work_of([statement]))  # type: ignore[arg-type]
            continue
        inner, size = _unrolled(statement.body)
        if statement.lanes == 1 and statement.bounds is None and isinstance(extent := statement.variable.extent, int):
            tiny = extent <= _TINY and all(buffer.fits_registers for buffer in statement.buffers)
            if extent * size <= (_MOST_TINY_COST if tiny else _MOST_UNROLLED_COST):
                found += [For(statement.variable, inner, bounds=(trip, trip + 1)) for trip in range(extent)]
                total += extent * size
                continue
        found.append(statement if inner == statement.body else replace(statement, body=inner))
        total += size
    return tuple(found), total
