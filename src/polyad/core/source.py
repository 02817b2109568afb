"""The user's line behind an operation."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class _Ours(dict[str, bool]):
    def __missing__(self, file: str) -> bool:
        return self.setdefault(file, file.startswith(_PACKAGE))


_OURS = _Ours()


def user_line() -> Line:
    """The innermost frame outside polyad."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _OURS[frame.f_code.co_filename]:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else Line("?", 0)
