"""What `debug_nans` knows about each element of an array: one int64, its *mark*.

A NaN is marked with the event that made it. Marks are ordered so that, where elements meet, the maximum is the one to
keep: that of the earliest event.
"""

from __future__ import annotations

import enum
import itertools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.values import Concrete, NDArray
from polyad.diagnostics.source import Line

PLAIN = 0

# From the top, an event's mark has its kind, its number and the position of the element. The last two count down.
_NUMBER_BITS, _POSITION_BITS = 29, 32
_LAST_POSITION = (1 << _POSITION_BITS) - 1


class Kind(enum.IntEnum):
    MADE = 1
    GIVEN = 2  # The NaN was there before `debug_nans` saw it.


class Trip(NamedTuple):
    loop: Line
    number: int


@dataclass(frozen=True, eq=False)
class Event:
    """An operation at which some elements went wrong, or with no `primitive`, a first sight of NaNs."""

    kind: Kind
    line: Line
    trips: tuple[Trip, ...]
    shape: tuple[int, ...]
    primitive: Primitive | None = None
    operands: Sequence[NDArray] = ()
    argument: str | None = None
    is_elusive: bool = False  # Compiled code made the NaN, and the interpreter does not.


# An event lives as long as a value that it has marked, so what `where` discards takes no memory.
_events = weakref.WeakValueDictionary[int, Event]()
_numbers = itertools.count(1)


def marks_for(event: Event) -> NDArray:
    """The mark that each element gets if it is one that went wrong."""
    key = event.kind << _NUMBER_BITS | -next(_numbers) % (1 << _NUMBER_BITS)
    _events[key] = event
    positions = np.arange(np.prod(event.shape, dtype=np.int64)).reshape(event.shape)
    return np.asarray(key << _POSITION_BITS | np.maximum(_LAST_POSITION - positions, 0))


def origin(mark: int) -> tuple[Event, tuple[int, ...]]:
    event = _events[mark >> _POSITION_BITS]
    return event, tuple(map(int, np.unravel_index(_LAST_POSITION - (mark & _LAST_POSITION), event.shape)))


class Marked(Concrete):
    """Numbers and their marks. Each NaN among them has the mark of an event."""

    __slots__ = ("events", "marks")

    def __init__(self, data: NDArray, weak: bool, marks: NDArray) -> None:
        super().__init__(data, weak)
        self.marks = marks
        self.events = [_events[key] for key in np.unique(marks[marks > PLAIN] >> _POSITION_BITS).tolist()]


def has_nan(value: Concrete) -> bool:
    return dtypes.is_inexact(value.data.dtype) and bool(np.count_nonzero(np.isnan(value.data)))


def marks_of(value: Concrete) -> NDArray:
    return value.marks if isinstance(value, Marked) else np.broadcast_to(np.int64(PLAIN), value.data.shape)
