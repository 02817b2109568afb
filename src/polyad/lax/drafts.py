"""Settling the types of nested loops' carries without tracing the innermost body 2**depth times.

A carry that starts as a Python number may take another type from the body, which is then traced again. So the first
trace of such a loop is a *draft*, which only has to get the types right. A loop inside a draft skips its own second
trace if that could change no type. The draft is then rough, and is never kept.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from polyad.core.program import Program, Term
from polyad.core.staging import replay, stage_closed
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.lax.bodies import first_converted

T = TypeVar("T")

# What these traces record belongs to the one around them alone. That of `jit`, for one, is kept for other callers.
_DISPOSABLE = frozenset(["scan", "map", "fori_loop", "while_loop", "cond", "switch", "vmap", "a derivative"])


class Draft:
    is_rough = False


def drafted(draft: Draft | None, body: Callable[..., T], *args: Any) -> T:
    """Run a loop's body, under the trace that records it."""
    context.trace.memory[Draft] = draft
    return body(*args)


def enclosing_draft() -> Draft | None:
    trace = context.trace
    while trace.name in _DISPOSABLE:
        if draft := trace.memory.get(Draft):
            return draft  # type: ignore[no-any-return]
        trace = trace.parent
    return None


def has_settled(body: Program, constants: int, carried: Sequence[ArrayType]) -> bool:
    """Whether the carries that change to these types are then strong, and reach only those that are."""
    changed = {var: type for var, type in zip(body.inputs[constants:], carried, strict=False) if var.type != type}
    reached = set[Term](changed)
    for _, operands, results, _ in body.equations:
        reached.update(() if reached.isdisjoint(operands) else results)
    open_ends = [term for k, term in enumerate(body.outputs) if k >= len(carried) or carried[k].weak]
    return not any(type.weak for type in changed.values()) and reached.isdisjoint(open_ends)


def roughly_at(body: Program, constants: int, carried: Sequence[ArrayType]) -> Program:
    """A body for carries of these types, which computes in the old ones."""
    types = body.input_types
    return stage_closed(
        lambda *values: first_converted(replay(body, first_converted(values, types)), carried),
        [*types[:constants], *carried, *types[constants + len(carried) :]],
    )
