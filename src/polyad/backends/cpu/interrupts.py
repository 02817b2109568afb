"""Letting Ctrl-C stop compiled code.

Python only notes a signal, and handles it when the main thread next asks. So a loop that may run long burns *fuel*,
by the work of each trip, and polls when that runs out. On the main thread, a poll now and then takes the GIL and runs
Python's handlers, whichever those are. An exception from one sets the status, which other threads see when they poll.
"""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import time

from polyad.backends.cpu import linker, status
from polyad.backends.cpu.builder import Function, Module
from polyad.backends.cpu.frame import Frame
from polyad.backends.cpu.operands import I32, I64, PTR, Operand
from polyad.compiler.work import work_of_trip
from polyad.shapes.polynomial import Dim
from polyad.tensor.loops import For, Repeat

# The work between polls, which is some 100 microseconds of instructions.
FUEL = 1 << 20
# A nest whose outermost trips are lighter than this goes through memory once, and soon ends.
LEAST_NEST_TRIP = 10_000
# Taking the GIL from a busy thread takes 5 ms.
_NANOSECONDS_BETWEEN_CHECKS = 50_000_000
# The words of `state`.
_MAIN_THREAD, _NEXT_CHECK = range(2)


def fuel_per_trip(frame: Frame, loop: For | Repeat) -> Dim:
    """Zero if the loop is sure to end soon."""
    work = work_of_trip(loop, frame.unit.register_bytes, frame.sizes)
    if isinstance(loop, For) and isinstance(work, int) and work < LEAST_NEST_TRIP:
        return 0
    total = work * loop.variable.extent
    return 0 if isinstance(total, int) and total < FUEL else work


def burn(frame: Frame, work: Dim) -> None:
    if work == 0:
        return
    function, fuel = frame.function, frame.fuel
    fuel.set(burnt := fuel.get() + frame.size(work))
    with function.when(burnt >= FUEL):
        fuel.set(0)
        function.run("interrupts.poll", frame.status, rarely=True)
        frame.leave_if_failed()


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
