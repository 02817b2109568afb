"""Letting Ctrl-C stop compiled code.

Python only notes a signal, and handles it when the main thread next asks. So a loop that may run long burns *fuel*,
by the work of each trip, and polls when that runs out. The innermost loops of a nest cannot afford that, and poll
between strips of trips instead. On the main thread, a poll now and then takes the GIL and runs Python's handlers,
whichever those are. An exception from one sets the status, which other threads see when they poll.
"""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.backends.cpu.llvm.operands import I32, I64, PTR, Operand
from polyad.backends.cpu.runtime import linker, status
from polyad.compiler.work import work_of, work_of_trip
from polyad.ir.expressions import TRUE
from polyad.ir.loops import For, Repeat, stores_in
from polyad.shapes.polynomial import Dim, Shape, Symbol, split_multiples

# The work between polls, which is some 100 microseconds of instructions.
FUEL = 1 << 20
# One pass through an array with less work than this for each element takes a second or so for each gigabyte.
LIGHT_TRIP = 100
# A loop with this few trips leaves the polling to those inside it.
FEW_TRIPS = 64
# Taking the GIL from a busy thread takes 5 ms.
_NANOSECONDS_BETWEEN_CHECKS = 50_000_000
# The words of `state`.
_MAIN_THREAD, _NEXT_CHECK = range(2)


def _is_short(loop: For) -> bool:
    return isinstance(loop.variable.extent, int) and loop.variable.extent <= FEW_TRIPS


def _has_an_axis_for_each(buffer: Any, indices: Shape, variables: Sequence[Symbol]) -> bool:
    slopes = [[split_multiples(index, variable)[0] for variable in variables] for index in buffer.kept(indices)]
    alone = [row for row in slopes if row.count(0) == len(row) - 1]
    return all(any(isinstance(row[k], int) and row[k] for row in alone) for k in range(len(variables)))


def _is_one_light_pass(frame: Frame, loop: For, variables: tuple[Symbol, ...] = ()) -> bool:
    """Whether each trip of it and of the loops inside has an element of its own in some array, and does little."""
    variables += () if _is_short(loop) else (loop.variable,)
    works = {statement: work_of(statement, frame.unit.register_bytes) for statement in loop.body}
    if sum(work for work in works.values() if isinstance(work, int)) >= LIGHT_TRIP:
        return False
    if inner := [s for s in loop.body if isinstance(s, For) and not isinstance(works[s], int)]:
        return all(_is_one_light_pass(frame, statement, variables) for statement in inner)
    stores = [store for store in stores_in(loop.body) if store.predicate is TRUE]
    places: list[tuple[Any, Shape]] = [(store.buffer, store.indices) for store in stores]
    places += [(read.source, read.indices) for store in stores for read in store.reads if read.predicate is TRUE]
    return any(_has_an_axis_for_each(*place, variables) for place in places)


def fuel_per_trip(frame: Frame, loop: For | Repeat) -> Dim:
    """Zero if the loop is sure to end soon."""
    if isinstance(loop, For) and _is_short(loop):
        return 0
    work = work_of_trip(loop, frame.unit.register_bytes, frame.sizes)
    if isinstance(total := work * loop.variable.extent, int) and total < FUEL:
        return 0
    return 0 if isinstance(loop, For) and _is_one_light_pass(frame, loop) else work


def burn(frame: Frame, work: Dim) -> None:
    if work == 0:
        return
    function, fuel = frame.function, frame.fuel
    fuel.set(burnt := fuel.get() + frame.size(work))
    with function.when(burnt >= FUEL):
        fuel.set(0)
        _poll(frame)


def _poll(frame: Frame) -> None:
    frame.function.run("interrupts.poll", frame.status, rarely=True)
    frame.leave_if_failed()


@contextmanager
def polling(frame: Frame, loop: For, start: Operand, stop: Operand, step: int) -> Iterator[Operand]:
    """`Function.loop` for a loop of a nest, with polls if it may run long."""
    function, work = frame.function, fuel_per_trip(frame, loop)
    if work == 0 or not isinstance(work, int):
        with function.loop(start, stop, step) as trip:
            yield trip
            burn(frame, work)
        return
    length = max(FUEL // work, 1) * step
    first_end = (start + length).min(stop)
    with function.when(start < stop):
        counter, end = function.variable(I64, start), function.variable(I64, first_end)
        with function.forever() as done:
            trip = counter.get()
            yield trip
            counter.set(following := function.effect(I64, f"add nsw {trip}, {step}"))
            with function.when(following >= end.get()):
                function.jump(done, following >= stop)
                _poll(frame)
                end.set((following + length).min(stop))


def nanoseconds(function: Function) -> Operand:
    now = function.stack(I64, 2)
    function.call("clock_gettime", I32, function.operand(time.CLOCK_MONOTONIC, I32), now)
    return function.load(I64, now) * 10**9 + function.load(I64, now.offset(1, I64))


def _define_poll(module: Module) -> None:
    function = module.function("poll", None, [PTR])
    (report,) = function.parameters
    main, due = (function.address("state").offset(k, I64) for k in (_MAIN_THREAD, _NEXT_CHECK))
    is_main = function.call("pthread_self", I64).eq(function.load(I64, main))
    with function.when(is_main & function.atomic_load(report).ne(status.INTERRUPTED)):
        now = nanoseconds(function)
        with function.when(now >= function.load(I64, due)):
            function.store(due, now + _NANOSECONDS_BETWEEN_CHECKS)
            held = function.call("PyGILState_Ensure", I32)
            with function.when(function.call("PyErr_CheckSignals", I32).ne(0)):
                function.atomic("xchg", report, status.INTERRUPTED)  # The exception stays set, for the entry point.
            function.run("PyGILState_Release", held)


@functools.cache
def _library() -> linker.Library:
    module = Module()
    module.reserve("state", 16)
    _define_poll(module)
    library = linker.load_forever(module)
    main = ctypes.c_uint64.from_address(library["state"])
    main.value = threading.main_thread().ident or 0
    os.register_at_fork(after_in_child=lambda: setattr(main, "value", threading.get_ident()))
    return library


@linker.provides("interrupts")
def _address(name: str) -> int:
    return _library()[name]
