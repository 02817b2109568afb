"""Keeping each buffer just from its first use to its last."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from polyad.ir.loops import Allocate, Body, Buffer, Free, Kernel, Procedure, Statement, inside


def allocated_late(statements: Collection[Statement], body: Body, results: Collection[Buffer]) -> Body:
    """The statements, with each `Allocate` of `body` just before the first that needs it."""
    waiting = {statement.buffer: statement for statement in body if isinstance(statement, Allocate)}
    found: list[Statement] = []
    for statement in statements:
        found += [*(waiting.pop(buffer) for buffer in statement.buffers if buffer in waiting), statement]
    # A result that nothing touches is empty, and its shape may need any size that the block binds.
    return (*found, *(waiting[buffer] for buffer in results if buffer in waiting))


def free(procedure: Procedure) -> Procedure:
    return replace(procedure, body=_freed_early(procedure.body, procedure.results))


def _freed_early(body: Body, results: Collection[Buffer] = ()) -> Body:
    live = {statement.buffer for statement in body if isinstance(statement, Allocate)}.difference(results)
    found: list[Statement] = []
    for statement in reversed(body):
        last = [buffer for buffer in statement.buffers if buffer in live]
        live.difference_update(last)
        found += map(Free, reversed(last))
        found.append(statement if isinstance(statement, Kernel) else inside(statement, _freed_early))
    return tuple(reversed(found))
