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


def has_settled(body: Program, constants: int, carried: Sequence[ArrayType], counts: bool) -> bool:
    """Whether tracing again at these carries could give no other types. If the loop `counts`, the first is our own.

    Python may have taken a carry's dtype, as `ones_like` does, and no equation shows that. So every other result must
    have a type that is fixed, or be a count that no changed float could have given its type to.
    """
    changed = {var: type for var, type in zip(body.inputs[constants:], carried, strict=False) if var.type != type}
    reached = set[Term](changed)
    for _, operands, results, _ in body.equations:
        reached.update(() if reached.isdisjoint(operands) else results)
    weak = [term for term, type in zip(body.outputs[counts:], carried[counts:], strict=False) if type.weak]
    are_counts = all(term.type.kind == "i" for term in weak) and all(var.type.kind in "fc" for var in changed)
    is_closed = len(body.outputs) == len(carried) and (not weak or (are_counts and reached.isdisjoint(weak)))
    return is_closed and not any(type.weak for type in changed.values())


def roughly_at(body: Program, constants: int, carried: Sequence[ArrayType]) -> Program:
    """A body for carries of these types, which computes in the old ones."""
    types = body.input_types
    return stage_closed(
        lambda *values: first_converted(replay(body, first_converted(values, types)), carried),
        [*types[:constants], *carried, *types[constants + len(carried) :]],
    )
