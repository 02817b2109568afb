"""A bounded cache."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from polyad.threads import process_lock

T = TypeVar("T")

_lock = process_lock()


class Recent(Generic[T]):
    """The entries that were used last. `functools.lru_cache` cannot decline to keep a result."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._entries: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], T], keep: Callable[[T], bool] = lambda _: True) -> T:
        with _lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        if keep(made := make()):
            with _lock:
                self._entries[key] = made
                if len(self._entries) > self._most:
                    self._entries.popitem(last=False)
        return made

    def values(self) -> list[T]:
        with _lock:
            return list(self._entries.values())

    def discard(self, unwanted: Callable[[Any], bool]) -> None:
        """Drop the entries whose keys are unwanted."""
        with _lock:
            dropped = [self._entries.pop(key) for key in list(self._entries) if unwanted(key)]
        dropped.clear()  # Outside the lock, since that may run any code.
