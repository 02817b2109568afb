"""Burning a loop's fuel, and asking the caller whether to stop when it runs out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.llvm.operands import I64, Operand
from polyad.backends.cpu.runtime import status
from polyad.compiler.loop_passes import fuel
from polyad.shapes.polynomial import Dim


def burn(frame: Frame, work: Dim) -> None:
    if work != 0:
        frame.burnt.set(burnt := frame.burnt.get() + frame.size(work))
        with frame.function.when(burnt >= fuel.FUEL):
            frame.burnt.set(0)
            _poll(frame)


def _poll(frame: Frame) -> None:
    status.call_back(frame.status, status.POLL)
    frame.leave_if_failed()


@contextmanager
def loop(frame: Frame, start: Operand, stop: Operand, work: Dim) -> Iterator[Operand]:
    """`Function.loop` with this fuel for each trip. If that is a constant, counting the trips is enough."""
    function = frame.function
    if work == 0 or not isinstance(work, int):
        with function.loop(start, stop) as trip:
            yield trip
            burn(frame, work)
        return
    length = max(fuel.FUEL // work, 1)
    first_end = (start + length).min(stop)
    with function.when(start < stop):
        counter, end = function.variable(I64, start), function.variable(I64, first_end)
        with function.forever() as done:
            trip = counter.get()
            yield trip
            counter.set(following := function.effect(I64, f"add nsw {trip}, 1"))
            with function.when(following >= end.get()):
                function.jump(done, following >= stop)
                _poll(frame)
                end.set((following + length).min(stop))
