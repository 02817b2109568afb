"""Cutting long blocks into functions, which threads compile side by side. LLVM's time grows faster than their size."""

from __future__ import annotations

from dataclasses import replace

from polyad.compiler.costs import modest, work_of
from polyad.ir.loops import (
    Allocate,
    Body,
    Free,
    Kernel,
    Parallel,
    Perform,
    Procedure,
    Statement,
    Store,
    Subroutine,
    inside,
)

# In lines of code. A block in a loop or a branch is cut if it is longer than the first, into parts of the second size.
LONGEST_BLOCK, PART = 16_000, 1000
# The outermost block runs once, so there a call costs nothing.
LONGEST_PROCEDURE, OUTER_PART = 700, 400
# Glue is taken to be some three times slower than good code, so it may do this share of the work, up to a limit.
_GLUE_SHARE, _MOST_GLUE_WORK = 0.02, 300_000
# A merge reads what other cores wrote, which takes longer than its instructions suggest.
_MERGE_WEIGHT = 4


def cut_long_blocks(procedure: Procedure) -> Procedure:
    body = tuple(map(_within, procedure.body))
    budget = min(_GLUE_SHARE * modest(work_of(body)), _MOST_GLUE_WORK)
    is_glue = _is_glue(body, budget)
    parts = _parts(body, LONGEST_BLOCK, 2 * PART) if is_glue else _parts(body, LONGEST_PROCEDURE, OUTER_PART)
    if len(parts) > 1:
        body, is_glue = tuple(Subroutine(part, _is_glue(part, budget / len(parts))) for part in parts), True
    return replace(procedure, body=body, is_glue=is_glue) if is_glue or body != procedure.body else procedure


def _within(statement: Statement) -> Statement:
    def cut(block: Body) -> Body:
        parts = _parts(block := tuple(map(_within, block)), LONGEST_BLOCK, PART)
        return (Subroutine(tuple(map(Subroutine, parts)), is_glue=True),) if len(parts) > 1 else block

    return statement if isinstance(statement, Kernel) else inside(statement, cut)


def _is_glue(body: Body, budget: float) -> bool:
    """Whether nearly all the work is elsewhere: in functions, in parallel loops or in a library."""
    own = work_of(s for s in body if not isinstance(s, Parallel | Perform | Subroutine))
    for loop in (statement for statement in body if isinstance(statement, Parallel)):
        for private in (private for private in loop.privates if private.buffer.fits_registers):
            own += work_of(private.merge, most_lanes=4) * (_MERGE_WEIGHT * modest(loop.chunks))
    return isinstance(own, int) and own <= budget and any(isinstance(s, Parallel | Perform | Subroutine) for s in body)


def _size(statement: Statement) -> int:
    """About how many lines it adds to the function that it is in."""
    match statement:
        case Store():
            return 3 + statement.value.depth + 3 * len(statement.reads)
        case Allocate() | Free():
            return 0 if statement.buffer.fits_registers else 4
        case Parallel() | Perform() | Subroutine():
            return 10 + 2 * len(statement.buffers)
    return 4 + sum([_size(inner) for body in statement.bodies for inner in body])


def _parts(block: Body, longest: int, least: int) -> list[Body]:
    sizes = list(map(_size, block))
    if (left := sum(sizes)) <= longest:
        return [block]
    parts: list[list[Statement]] = [[]]
    filled, least = 0, max(least, min(left // 8, PART))
    for before, statement, size in zip((None, *block), block, sizes, strict=False):
        # A buffer is best made and freed in the part that uses it.
        is_apart = not isinstance(statement, Free) and (not isinstance(before, Allocate) or filled >= 2 * least)
        if is_apart and filled >= least and 2 * left >= least:
            parts.append([])
            filled = 0
        parts[-1].append(statement)
        filled, left = filled + size, left - size
    return list(map(tuple, parts))
