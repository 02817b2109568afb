"""One object per structure, so that `is` decides equality and hashing costs nothing."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_table: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
_lock = threading.RLock()


def intern(make: Callable[..., T], *fields: Hashable) -> T:
    """`make(*fields)`, or the live object that an equal call made."""
    key = (make, *fields)
    found: T | None = _table.get(key)
    if found is None:
        with _lock:
            found = _table.setdefault(key, make(*fields))
    return found
