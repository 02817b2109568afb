"""One object per structure, so that `is` decides equality and hashing costs nothing.

The table has only hashes and weak references, and each object holds its own key. Fields can lead back to their
object, as a symbol does through its guards and a tensor through its updates, so a key in the table would never die.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from polyad.threads import process_lock

T = TypeVar("T")

# Dead entries are swept out in bulk. A `WeakValueDictionary`, which removes each at once, took 5% of compiling.
_table: dict[int, tuple[weakref.ref[Any], ...]] = {}
_lock = process_lock()
_sweep_at = _LEAST_SWEPT = 1 << 14


def intern(make: Callable[..., T], *fields: Hashable) -> T:
    """`make(*fields)`, or the live object that an equal call made."""
    key = (make, *fields)
    code = hash(key)
    found: Any
    while True:
        for reference in (bucket := _table.get(code, ())):
            if (found := reference()) is not None and found._interned_as == key:
                return found  # type: ignore[no-any-return]
        found = make(*fields)
        found._interned_as = key
        with _lock:
            if _table.get(code, ()) is bucket:  # Or else another thread may have made it meanwhile.
                _table[code] = (weakref.ref(found), *_living(bucket)) if bucket else (weakref.ref(found),)
                if len(_table) > _sweep_at:
                    _sweep()
                return found  # type: ignore[no-any-return]


def _living(bucket: tuple[weakref.ref[Any], ...]) -> list[weakref.ref[Any]]:
    return [reference for reference in bucket if reference() is not None]


def _sweep() -> None:
    global _sweep_at
    for code, bucket in _table.copy().items():
        if bucket[0]() is None and not (len(bucket) > 1 and _living(bucket)):
            del _table[code]
    _sweep_at = max(_LEAST_SWEPT, 2 * len(_table))
