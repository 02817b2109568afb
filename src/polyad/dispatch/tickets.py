"""Python's functions as numbers, so that compiled code can take the function that it calls back as an input."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyad.core.program import Program
from polyad.core.values import Literal, NDArray
from polyad.primitives.callbacks import Callback


class _Ticket(bytearray):
    """The memory of a number. It is good for as long as any array views it."""

    function: Callable[..., Sequence[Any]]


_by_function: weakref.WeakValueDictionary[Any, _Ticket] = weakref.WeakValueDictionary()
_by_number: weakref.WeakValueDictionary[int, _Ticket] = weakref.WeakValueDictionary()


def ticket(callback: Callback, keeper: Program) -> Literal:
    """Equal functions get one number. It is also good while `keeper` lives, since a device holds only a copy."""

    def issue() -> Literal:
        new = _Ticket()
        new.function, new[:] = callback.function, id(new).to_bytes(8, sys.byteorder)
        _by_number[id(new)] = new
        return Literal(np.frombuffer(_by_function.setdefault(callback.function, new), np.int64).reshape(()), False)

    return keeper.derived(("ticket", callback.function), issue)


@dataclass(frozen=True)
class _Redeem:
    subject: str

    def __call__(self, number: NDArray, *arrays: NDArray) -> Sequence[Any]:
        return _by_number[int(number)].function(*arrays)


def by_ticket(callback: Callback) -> Callback:
    """The callback that calls whichever function its further first operand names."""
    return replace(callback, function=_Redeem(callback.subject))
