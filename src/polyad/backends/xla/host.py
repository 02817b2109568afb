"""Calls of Python from running XLA code.

Each call takes the status and gives it back. That chain puts the calls in order, and none is made after a failure.
An exception cannot pass through XLA, so it waits in the `Run` while the status says that there is one.

Code runs again from the start when a size outgrows its capacity. The calls with effects that it has made by then
are answered from a record, so that each happens once.
"""

from __future__ import annotations

import collections
import itertools
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.backends.devices import Device
from polyad.backends.xla import padding
from polyad.backends.xla.builder import Sizes, Type
from polyad.core.values import NDArray
from polyad.ir.tensors import HostCall
from polyad.threads import acting_for, caller

_tickets = itertools.count()
_runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()


class _Serving(threading.local):
    """The devices that wait for a callback on this thread."""

    devices: tuple[Device, ...] = ()


_serving = _Serving()


def check_is_free(device: Device) -> None:
    """A card does one thing at a time."""
    if device in _serving.devices and device.platform != "cpu":
        raise RuntimeError(f"a callback cannot compute on {device}, which waits for it. Use NumPy or the CPU.")


class Run:
    """One call of a function, over all its attempts."""

    def __init__(self, device: Device, may_repeat: bool) -> None:
        self.device, self._caller, self._ticket = device, caller(), next(_tickets)
        self.error: BaseException | None = None
        self._record: list[tuple[Any, Sequence[NDArray]]] | None = [] if may_repeat else None
        self._to_repeat: collections.deque[tuple[Any, Sequence[NDArray]]] = collections.deque()
        _runs[self._ticket] = self

    def failure(self) -> BaseException:
        """The exception that is waiting. Its traceback holds this run, which must not hold it in turn."""
        error, self.error = self.error, None
        assert error is not None
        return error

    def start(self) -> int:
        """Begin an attempt, and give the ticket by which the code knows this run."""
        self._to_repeat = collections.deque(self._record or ())
        return self._ticket

    def answer(self, call: HostCall, operands: Sequence[NDArray], shapes: Sequence[Sizes]) -> Sequence[NDArray]:
        if not (call.ordered and self._to_repeat):
            with acting_for(self._caller):
                results = call.function(operands, shapes)
            if call.ordered and self._record is not None:
                self._record.append(((call, shapes), results))
            return results
        asked, results = self._to_repeat.popleft()
        if asked != (call, shapes):
            raise RuntimeError("a function ran again with room for a larger size, and its effects were not the same")
        return results


@dataclass(frozen=True)
class Server:
    """What XLA calls for a step. Its exceptions are failure `number`, and `results` are the padded types."""

    call: HostCall
    number: int
    results: list[Type]

    def __call__(self, status: NDArray, words: NDArray, *operands: NDArray) -> tuple[NDArray, ...]:
        """The words are the ticket, and then the real shapes of the operands and the results."""
        sizes = iter(words.tolist())
        run, status = _runs[next(sizes)], status.copy()
        shapes = [tuple(itertools.islice(sizes, len(x.shape))) for x in (*self.call.operands, *self.call.results)]
        waiting = _serving.devices
        try:
            _serving.devices += (run.device,)
            if not status[0]:
                arrays = [
                    np.asarray(padding.unpadded(*pair), order="C") for pair in zip(operands, shapes, strict=False)
                ]
                found = zip(run.answer(self.call, arrays, shapes[len(arrays) :]), self.results, strict=True)
                return status, *(padding.padded(np.asarray(x, type.dtype), type.shape) for x, type in found)
        except BaseException as error:
            run.error, status[0] = error, self.number
        finally:
            _serving.devices = waiting
        return status, *(np.zeros(*type) for type in self.results)
