"""One object per structure, so that `is` decides equality and hashing costs nothing."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from polyad.threads import process_lock

T = TypeVar("T")

# Dead entries are swept out in bulk. A `WeakValueDictionary`, which removes each at once, took 5% of compiling.
_table: dict[Hashable, weakref.ref[Any]] = {}
_lock = process_lock()
_sweep_at = _LEAST_SWEPT = 1 << 14


def intern(make: Callable[..., T], *fields: Hashable) -> T:
    """`make(*fields)`, or the live object that an equal call made."""
    key = (make, *fields)
    found: T | None = known() if (known := _table.get(key)) else None
    if found is None:
        with _lock:
            found = known() if (known := _table.pop(key, None)) else None
            found = make(*fields) if found is None else found
            _table[key] = weakref.ref(found)
            if len(_table) > _sweep_at:
                _sweep()
    return found


def _sweep() -> None:
    """A key holds older objects, so going from the newest frees whole expressions in one pass."""
    global _sweep_at
    keys = list(_table)
    while keys:
        if _table[key := keys.pop()]() is None:
            del _table[key]
    _sweep_at = max(_LEAST_SWEPT, 2 * len(_table))
