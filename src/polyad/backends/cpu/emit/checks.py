"""Checks that compiled code makes, and leaves with an exception if they fail."""

from __future__ import annotations

from collections.abc import Callable

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.llvm.operands import Operand
from polyad.backends.cpu.runtime import status

_LARGEST_COUNT = 2**31 - 1


def fail_when(frame: Frame, condition: Operand, error: Callable[..., Exception], *details: Operand) -> None:
    with frame.function.when(condition):
        frame.fail(status.FIRST_FAILURE + len(frame.unit.failures), details)
    frame.unit.failures.append(lambda *words: error(*words[: len(details)]))


def require_countable(frame: Frame, count: Operand, what: str) -> None:
    """BLAS and LAPACK count in 32 bits."""

    def error(size: int) -> Exception:
        return ValueError(f"{what} has {size} elements, and BLAS and LAPACK take at most {_LARGEST_COUNT}")

    fail_when(frame, count > _LARGEST_COUNT, error, count)
