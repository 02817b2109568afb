"""Cutting a long block into functions, since LLVM's time grows faster than the size of one."""

from __future__ import annotations

from dataclasses import replace

from polyad.ir.loops import Allocate, Body, Free, Kernel, Procedure, Statement, Subroutine, inside

# In loops and stores. A block above the first size is cut into parts of the second.
LONGEST_BLOCK, PART = 1000, 120


def cut_long_blocks(procedure: Procedure) -> Procedure:
    return procedure if (body := _cut(procedure.body)) == procedure.body else replace(procedure, body=body)


def _size(statement: Statement) -> int:
    if isinstance(statement, Subroutine):
        return 1
    own = not isinstance(statement, Allocate | Free | Kernel)
    return own + sum(_size(inner) for body in statement.bodies for inner in body)


def _cut(block: Body) -> Body:
    block = tuple(statement if isinstance(statement, Kernel) else inside(statement, _cut) for statement in block)
    sizes = list(map(_size, block))
    if len(block) < 2 or sum(sizes) <= LONGEST_BLOCK:
        return block
    parts: list[list[Statement]] = [[]]
    filled = 0
    for statement, size in zip(block, sizes, strict=True):
        if filled >= PART and not isinstance(statement, Free):
            parts.append([])
            filled = 0
        parts[-1].append(statement)
        filled += size
    return (Subroutine(tuple(Subroutine(tuple(part)) for part in parts), is_driver=True),)
