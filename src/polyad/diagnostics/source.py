"""The user's line behind an operation."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
from types import CodeType, FrameType
from typing import Literal, NamedTuple, TypeAlias

Phase: TypeAlias = Literal["forward", "tangent", "backward"]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# Libraries that come between the user's code and ours, or between two parts of ours.
_LIBRARIES = "llvmlite", "numpy", "opt_einsum", "optree"


class Line(NamedTuple):
    """A line of the user's, and which of the work that it causes is meant.

    In the `tangent` and `backward` phases, `operation` names what is being differentiated. If that has a rule that
    the user wrote, the line lies in the rule, and `caller` is the one that called the function.
    """

    file: str
    number: int
    phase: Phase = "forward"
    operation: str = ""
    caller: Line | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def forward(self) -> Line:
        """The line whose computation, or derivative, this is."""
        return self.caller or Line(self.file, self.number)

    def in_derivative(self, phase: Phase, operation: str) -> Line:
        """A derivative of a derivative still belongs to the first operation."""
        return tuple.__new__(Line, (self.file, self.number, phase, self.operation or operation, self.caller))


# In a program of our own that serves every caller. A replay puts the caller's line in its place.
NOWHERE = Line("?", 0)


@functools.cache
def _plumbing() -> tuple[str, ...]:
    specs = filter(None, map(importlib.util.find_spec, _LIBRARIES))
    folders = (folder + os.sep for spec in specs for folder in spec.submodule_search_locations or ())
    return _PACKAGE, contextlib.contextmanager.__code__.co_filename, *folders


class _NotUsers(dict[str, bool]):
    def __missing__(self, file: str) -> bool:
        return self.setdefault(file, file.startswith(_plumbing()))


# By file name, whether code is ours or that of a library that we rest on.
NOT_USERS = _NotUsers()


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def user_line() -> Line:
    """The innermost frame that is the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and NOT_USERS[frame.f_code.co_filename]:
        frame = frame.f_back
    return tuple.__new__(Line, (frame.f_code.co_filename, frame.f_lineno, "forward", "", None)) if frame else NOWHERE


def user_line_within(entry: CodeType) -> Line | None:
    """The same, if that frame is inside the latest call of `entry`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not entry:
        if not NOT_USERS[frame.f_code.co_filename]:
            return Line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None
