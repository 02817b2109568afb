"""Running a program a second time, unknown to the outside.

On the first run, a journal notes what each callback, feed, message and fresh key gives. The second run reads those
notes, and calls nothing. Both must ask for the same things in one order, so here even a pure callback has an effect.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from polyad.control.higher_order import HigherOrder, all_equations
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Equation, Program
from polyad.core.values import NDArray
from polyad.custom.linear_map import LinearMap
from polyad.primitives.callbacks import Callback

Journal = deque[list[NDArray]]


class _Open(threading.local):
    """Compiled code has its effects on the thread that called it."""

    journal: Journal
    is_read = False


_open = _Open()


@contextlib.contextmanager
def opened(journal: Journal, to_read: bool) -> Iterator[None]:
    outer = dict(vars(_open))
    _open.journal, _open.is_read = journal, to_read
    try:
        yield
    finally:
        vars(_open).clear()
        vars(_open).update(outer)


@dataclass(frozen=True)
class _Source:
    """Takes the operands of a primitive, and then the shapes of its results."""

    primitive: Primitive

    @property
    def subject(self) -> str:
        return getattr(self.primitive, "subject", self.primitive.name)

    def __call__(self, *given: Any) -> list[NDArray]:
        primitive, (*operands, shapes) = self.primitive, given
        if _open.is_read:
            return _open.journal.popleft() if shapes else []
        if isinstance(primitive, Callback):
            results = primitive._call(operands, shapes)
        else:
            results = list(primitive.listed(primitive.evaluate(*operands)))
        if shapes:
            _open.journal.append([x.copy() for x in results])
        return results


class _Noted(Callback):
    """It is a callback, so that loops which differ only in the function that they call still share their code."""

    def _call(self, operands: Sequence[NDArray], shapes: Sequence[tuple[int, ...]]) -> list[NDArray]:
        return list(self.function(*operands, shapes))


def _is_seen(primitive: Primitive) -> bool:
    """Whether the outside can tell that it runs."""
    if isinstance(primitive, LinearMap):
        return not is_repeatable(primitive.forward.program())
    return not isinstance(primitive, HigherOrder) and (
        isinstance(primitive, Callback) or primitive.effect > Effect.RAISES
    )


def is_repeatable(program: Program) -> bool:
    """Whether it can run twice with no journal."""
    return program.derived("repeatable", lambda: not any(_is_seen(e.primitive) for e in all_equations(program)))


def can_be_noted(program: Program) -> bool:
    """The interpreter skips a `LinearMap` of zeros, and so would lose its place in the journal."""
    maps = (e.primitive for e in all_equations(program) if isinstance(e.primitive, LinearMap))
    return program.derived("can be noted", lambda: not any(map(_is_seen, maps)))


def noted(program: Program) -> Program:
    """The program that writes or reads the open journal."""

    def change(equation: Equation) -> Equation:
        if not _is_seen(primitive := equation.primitive):
            return equation._replace(primitive=primitive.map_programs(noted))
        types = tuple(var.type for var in equation.results)
        return equation._replace(primitive=_Noted(_Source(primitive), types, Effect.READS))

    if is_repeatable(program):
        return program
    return program.derived(
        "noted", lambda: Program(program.inputs, tuple(map(change, program.equations)), program.outputs)
    )
