"""Devices, and the queues through which Python feeds running code and hears back from it."""

from __future__ import annotations

import contextlib
import math
import queue
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from polyad.core.values import NDArray, Resident, contents
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.trees import Structure, to_values

# Python handles an interrupt only between waits, unless the signal happens to reach the waiting thread.
_LONGEST_WAIT_SECONDS = 0.1


class Message(NamedTuple):
    """A tree of arrays on its way through a feed."""

    structure: Structure
    leaves: Sequence[NDArray]


class Feed(queue.SimpleQueue[Message]):
    """An unbounded queue of messages that any thread may use."""

    def take(self, timeout: float | None = None) -> Message:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            left = max(0.0, deadline - time.monotonic())
            with contextlib.suppress(queue.Empty):
                return self.get(timeout=min(left, _LONGEST_WAIT_SECONDS))
            if not left:
                raise TimeoutError(f"nothing arrived on the feed within {timeout} seconds")


@with_boundaries
class Device:
    """Where compiled code runs. All the cores of this machine make one CPU device."""

    id = process_index = 0
    backend = platform = device_kind = "cpu"

    def __init__(self) -> None:
        self.infeed, self.outfeed = Feed(), Feed()
        Resident.exist |= self.backend != "cpu"

    def transfer_to_infeed(self, value: Any) -> None:
        """Queue a copy of an array, or of a tree of them, for `lax.infeed`. It never blocks."""
        values, structure = to_values(value, "value")
        self.infeed.put(Message(structure, list(map(contents, values))))

    def transfer_from_outfeed(self, timeout: float | None = None) -> Any:
        """The oldest value from `lax.outfeed`, as NumPy arrays. After `timeout` seconds, `TimeoutError`."""
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be None or a non-negative number of seconds, not {timeout!r}")
        structure, leaves = self.outfeed.take(timeout)
        return structure.unflatten(leaves)

    def __str__(self) -> str:
        return f"{self.platform}:{self.id}"

    def __repr__(self) -> str:
        return f"{self.backend.title()}Device(id={self.id})"


CPU = Device()


class Sharding:
    """How an array is spread over devices, which here is never at all."""

    __slots__ = ()
    is_fully_replicated = is_fully_addressable = True
    num_devices = 1


@dataclass(frozen=True)
class SingleDeviceSharding(Sharding):
    """What `x.sharding` gives. It can stand wherever its device can."""

    device: Device

    @property
    def device_set(self) -> set[Device]:
        return {self.device}


def as_device(where: Any) -> Any:
    return where.device if isinstance(where, SingleDeviceSharding) else where


def device_of(values: Iterable[object]) -> Device:
    """Where arrays are. Those in the host's memory go along with any others."""
    found = {value.device for value in values if isinstance(value, Resident)}
    if len(found) > 1:
        names = " and ".join(sorted(map(str, found)))
        raise ValueError(f"the arrays are on different devices, {names}. Use device_put.")
    return found.pop() if found else CPU
