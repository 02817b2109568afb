"""Leaving our frames out of tracebacks.

Every way into polyad passes a *boundary*, which edits the traceback of an exception on its way out. So each public
function is defined with `@boundary`, and each class that users meet with `@with_boundaries`. A test checks that.
Only the outermost boundary acts, and one costs a few percent of the cheapest operation on an array.
"""

from __future__ import annotations

import functools
import linecache
from collections.abc import Callable
from types import FrameType, FunctionType, TracebackType
from typing import Any, TypeVar, cast

from polyad.diagnostics.source import NOT_USERS, is_ours

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_HIDDEN = 'This arose inside polyad. To see where, call pa.config.update("traceback_filtering", "off").'
_BUG = "This is a bug in polyad. Please report it, with this traceback."
# Python calls these for its own ends, and often.
_UNGUARDED = frozenset(["__new__", "__init__", "__get__", "__getattr__", "__hash__", "__instancecheck__"])


class Filtering:
    mode = "auto"  # It is `config.traceback_filtering`.


def _entries(traceback: TracebackType | None) -> list[TracebackType]:
    entries = []
    while traceback:
        entries.append(traceback)
        traceback = traceback.tb_next
    return entries


def _users(entries: list[TracebackType]) -> list[TracebackType]:
    """All but our frames, and those of the libraries that we called. What the user's code called of them stays."""
    kept, inside = [], True
    for entry in entries:
        code = entry.tb_frame.f_code
        inside = is_ours(code) or (inside and NOT_USERS[code.co_filename])
        if not inside:
            kept.append(entry)
    return kept


def _linked(entries: list[TracebackType]) -> TracebackType | None:
    traceback = None
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def _is_deliberate(last: TracebackType) -> bool:
    """Whether this is a `raise` of ours, or Python's objection to the arguments of a public function."""
    code = last.tb_frame.f_code
    text = linecache.getline(code.co_filename, last.tb_lineno, last.tb_frame.f_globals)
    return code is _GUARD or (is_ours(code) and text.split()[:1] == ["raise"])


def _note(error: BaseException, text: str) -> None:
    if text not in getattr(error, "__notes__", ()):
        error.add_note(text)


def hide_our_frames(error: BaseException) -> None:
    """For a handler that goes on with a bare `raise`, which does not add its own frame again."""
    entries = _entries(error.__traceback__)
    caller, last, code = entries[0].tb_frame.f_back, entries[-1], entries[-1].tb_frame.f_code
    if Filtering.mode == "off" or (caller and is_ours(caller.f_code)):  # Then another boundary is to come.
        return
    if isinstance(error, AssertionError):
        if is_ours(code):
            return _note(error, _BUG)
    elif isinstance(error, Exception) and last not in _users(entries) and not _is_deliberate(last):
        _note(error, _HIDDEN)  # A message that we did not write may make no sense without its frames.
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is other for other in seen):
        seen.append(link)
        link.__traceback__ = _linked(_users(_entries(link.__traceback__)))
        link = link.__cause__ or link.__context__


def boundary(function: F, choose: Callable[[Any, Any], Callable[..., Any]] | None = None) -> F:
    """The function, with our frames left out of what it raises. A function of ours that it returns gets one too.

    `choose` sees the arguments and keywords of each call, and gives the function or one to call in its place.
    """

    @functools.wraps(function)
    def guard(*args: Any, **kwargs: Any) -> Any:
        try:
            result = (choose(args, kwargs) if choose else function)(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise
        return boundary(result) if type(result) is FunctionType and _is_unguarded(result) else result

    return cast(F, guard)


_GUARD = boundary(len).__code__


def named_boundary(function: F, name: str, doc: str, module: str = "") -> F:
    """For a public function that a factory makes. Pickle looks for it under this name in `module`, or else its own."""
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, module or function.__module__
    return boundary(function)


def without_boundary(function: F) -> F:
    """For operators and methods to call, since they have their own and every microsecond shows."""
    return cast(F, vars(function)["__wrapped__"]) if getattr(function, "__code__", None) is _GUARD else function


def caller_of(frame: FrameType) -> FrameType | None:
    """The frame that made this call, on the far side of any boundary."""
    caller = frame.f_back
    return caller.f_back if caller and caller.f_code is _GUARD else caller


def _is_unguarded(x: Any) -> bool:
    return type(x) is FunctionType and x.__code__ is not _GUARD and is_ours(x.__code__)


def with_boundaries(cls: C, constructor: bool = True) -> C:
    """Put a boundary around each public method and operator that the class itself has."""
    for name, member in list(vars(cls).items()):
        wanted = not name.startswith("_") or (name.endswith("__") and name not in _UNGUARDED)
        bound = isinstance(member, classmethod | staticmethod)
        function = member.__func__ if bound else member
        if (wanted or (constructor and name == "__init__")) and _is_unguarded(function):
            guard = boundary(function)
            # Pickle finds a bound method again by the first, and the function by the other two.
            guard.__name__, guard.__module__, guard.__qualname__ = name, cls.__module__, f"{cls.__qualname__}.{name}"
            setattr(cls, name, type(member)(guard) if bound else guard)
    return cls
