"""Which of the user's lines the work in hand is for.

While the user's code runs, that is read off the stack. While recorded equations are replayed or a rule runs, the
stack no longer shows it, so the interpreter says which line it is working for. This module alone keeps that state.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from polyad.diagnostics.source import NOWHERE, Line, user_line, user_line_within

T = TypeVar("T")


class _Working(threading.local):
    line: Line | None = None  # With None, it is read off the stack.
    # While a `jvp` rule runs, its primitive and primals, and the line that applied the one to the others.
    primal: tuple[object, Sequence[object], Line] = None, (), NOWHERE


_working = _Working()


def current_line() -> Line:
    line = _working.line
    if line is None:
        return user_line()
    if line.file or not line.caller:
        return line
    own = user_line_within(in_rule.__code__)
    if line.phase == "forward":
        return own or line.caller
    return Line(*(own or line.caller)[:2], line.phase, line.operation, line.caller)


def line_of(primitive: object, operands: Sequence[object]) -> Line:
    """The line for this application. A `jvp` rule computes the primal too, and that is no part of the derivative."""
    differentiated, primals, line = _working.primal
    return line if primitive is differentiated and all(map(operator.is_, operands, primals)) else current_line()


def primal_line() -> Line:
    """The line that applied the primitive whose `jvp` rule is running."""
    return _working.primal[2]


@contextmanager
def at_line(line: Line | None) -> Iterator[None]:
    """Work for this line. With None, lines are read off the stack again."""
    outer, _working.line = _working.line, line
    try:
        yield
    finally:
        _working.line = outer


def call_at(line: Line, function: Callable[..., T], *args: Any) -> T:
    """A call under `at_line`, at a tenth of the cost, for loops over equations."""
    outer, _working.line = _working.line, line
    try:
        return function(*args)
    finally:
        _working.line = outer


def in_jvp(line: Line, primitive: Any, duals: Sequence[tuple[object, object]]) -> Any:
    """Run the `jvp` rule of a primitive that `line` applied."""
    outer = _working.line, _working.primal
    _working.line = line.in_derivative("tangent", primitive.name)
    _working.primal = primitive, [dual[0] for dual in duals], line
    try:
        return primitive.jvp(*duals)
    finally:
        _working.line, _working.primal = outer


def in_rule(line: Line, rule: Callable[..., T], *args: Any) -> T:
    """Run a custom rule for `line`. Wherever the rule is the user's code, what it does has a line of its own."""
    return call_at(Line("", 0, line.phase, line.operation, line.forward), rule, *args)
