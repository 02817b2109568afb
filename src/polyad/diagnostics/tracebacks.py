"""Leaving our frames out of tracebacks.

Every way into polyad passes a *boundary*, which edits the traceback of an exception on its way out. Each namespace
ends with `publish(__name__)`, which puts one around all that it exports. Our own modules import from where a function
is defined, so calls between them pay nothing.
"""

from __future__ import annotations

import functools
import opcode
import sys
from collections.abc import Callable
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import Any, TypeVar, cast

from polyad.diagnostics.source import NOT_USERS, is_ours
from polyad.settings import config

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_HIDDEN = 'This arose inside polyad. To see where, call pa.config.update("traceback_filtering", "off").'
_BUG = "This is a bug in polyad. Please report it, with this traceback."
# Python calls these for its own ends, and often.
_UNGUARDED = frozenset(["__new__", "__init__", "__get__", "__getattr__", "__hash__", "__instancecheck__"])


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
    return code is _GUARD or (is_ours(code) and code.co_code[last.tb_lasti] == opcode.opmap["RAISE_VARARGS"])


def _note(error: BaseException, text: str) -> None:
    if text not in getattr(error, "__notes__", ()):
        error.add_note(text)


def hide_our_frames(error: BaseException) -> None:
    """For a handler that goes on with a bare `raise`, which does not add its own frame again."""
    entries = _entries(error.__traceback__)
    caller, last, code = entries[0].tb_frame.f_back, entries[-1], entries[-1].tb_frame.f_code
    if config.traceback_filtering == "off" or (caller and is_ours(caller.f_code)):  # Then another boundary is to come.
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


def boundary(function: F) -> F:
    """The function, with our frames left out of what it raises. A function of ours that it returns gets one too."""

    @functools.wraps(function)
    def guard(*args: Any, **kwargs: Any) -> Any:
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise
        return boundary(result) if type(result) is FunctionType and _is_unguarded(result) else result

    return cast(F, guard)


_GUARD = boundary(len).__code__


def caller_of(frame: FrameType) -> FrameType | None:
    """The frame that made this call, on the far side of any boundary."""
    caller = frame.f_back
    return caller.f_back if caller and caller.f_code is _GUARD else caller


def _is_unguarded(x: Any) -> bool:
    return type(x) is FunctionType and x.__code__ is not _GUARD and is_ours(x.__code__)


def _guard_in(owner: type | ModuleType, name: str, function: Any) -> Any:
    """A boundary that says where it is kept, since that is how functions are pickled."""
    guard = boundary(function)
    if isinstance(owner, type):
        guard.__module__, guard.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
    else:
        guard.__module__ = owner.__name__
        guard.__qualname__ = guard.__name__ if getattr(owner, guard.__name__, None) is function else name
    return guard


def with_boundaries(cls: C, constructor: bool = True) -> C:
    """Put a boundary around each public method and operator of a class."""
    for base in (base for base in cls.__mro__ if base.__module__.partition(".")[0] == "polyad"):
        for name, member in list(vars(base).items()):
            wanted = not name.startswith("_") or (name.endswith("__") and name not in _UNGUARDED)
            bound = isinstance(member, classmethod | staticmethod)
            function = member.__func__ if bound else member
            if (wanted or (constructor and base is cls and name == "__init__")) and _is_unguarded(function):
                guard = _guard_in(base, name, function)
                setattr(base, name, type(member)(guard) if bound else guard)
    return cls


def publish(namespace: str) -> None:
    """Put a boundary around each function that a module exports, and around the methods of the rest."""
    module, guards = sys.modules[namespace], dict[Any, Any]()
    exported = {name: vars(module)[name] for name in module.__all__ if name in vars(module)}
    for name, x in exported.items():
        if _is_unguarded(x) and x not in guards:
            guards[x] = _guard_in(module, name, x)
    classes = (x if isinstance(x, type) else type(x) for x in exported.values())
    for cls in {id(cls): cls for cls in classes}.values():  # Hashing `bfloat16` would load its library.
        with_boundaries(type(cls))
        with_boundaries(cls, constructor=not hasattr(cls, "_value"))  # Users do not construct arrays, but we do.
    vars(module).update({name: guards[x] for name, x in exported.items() if _is_unguarded(x)})
