"""Which handles stand for NumPy's arrays.

Under a transformation, an `Array` takes the place of what would be an `ndarray` in the plain function. That shows in
`x += y`, which changes an `ndarray` for all its names. So such a handle carries an `Origin`, and passes it on to what
NumPy would compute from it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from polyad.core.array import Array

Listener = Callable[[], None]


class Origin(NamedTuple):
    """`listeners` are told when `is_numpy` makes a difference, since a trace then serves only arguments of that kind.

    `function` names the function of NumPy's that gave this very handle, if one did.
    """

    is_numpy: bool
    listeners: frozenset[Listener] = frozenset()
    function: str = ""


_OURS, _NUMPY = Origin(False), Origin(True)
_PLAIN = np.ndarray, np.generic, int, float, complex


def origin_of(x: Any) -> Origin:
    return getattr(x, "_origin", _OURS) if type(x) is Array else _NUMPY if isinstance(x, _PLAIN) else _OURS


def stands_for_numpy(x: Any) -> bool:
    origin = origin_of(x)
    for listener in origin.listeners:
        listener()
    return origin.is_numpy


def mark(result: Any, origin: Origin) -> Any:
    """The result, which is an array or a tuple of them."""
    for part in result if isinstance(result, tuple | list) else [result]:
        if type(part) is Array:
            part._origin = origin
    return result


def inherit(handles: Iterable[Any], arguments: Iterable[Any], *listeners: Listener) -> None:
    """Let each handle stand for an argument."""
    for handle, argument in zip(handles, arguments, strict=False):
        origin = origin_of(argument)
        if listeners or origin is not _OURS:
            mark(handle, Origin(origin.is_numpy, origin.listeners.union(listeners)))


def derived(result: Any, *operands: Any) -> Any:
    """The result is NumPy's unless an operand is ours."""
    origins = [origin_of(x) for x in operands if type(x) is Array]
    if _OURS in origins or any(result is x for x in operands):
        return result
    listeners = frozenset[Listener]().union(*(origin.listeners for origin in origins))
    return mark(result, Origin(all(origin.is_numpy for origin in origins), listeners))
