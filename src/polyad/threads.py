"""State that all threads share, kept usable in a child that is forked while other threads are at work.

Such a child has only the thread that forked, so whatever another thread had locked or paused would stay so.
"""

from __future__ import annotations

import contextlib
import gc
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from polyad.system import at_fork


def process_lock() -> threading.RLock:
    """A lock for the life of the process, which a fork waits for.

    A fork takes the newest first, so a thread that holds one may take only older ones: those of lower packages.
    """
    lock = threading.RLock()
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property:
        """That of Python 3.11 computes under one lock for all instances, so two that use each other can deadlock."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.compute.__name__, self.compute(instance))


class _Acting(threading.local):
    for_whom: threading.Thread | None = None


_acting = _Acting()


def caller() -> threading.Thread:
    """This thread, or the one that waits while this serves it."""
    return _acting.for_whom or threading.current_thread()


@contextlib.contextmanager
def acting_for(thread: threading.Thread) -> Iterator[None]:
    before, _acting.for_whom = _acting.for_whom, thread
    try:
        yield
    finally:
        _acting.for_whom = before


_pauses: list[None] = []


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Pause the garbage collector. Only a thread that found it running touches it, so it is never left off."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        del _pauses[-1:]


def _resume_collections() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


at_fork(after_in_child=_resume_collections)
