"""Measuring each kernel of a program, for a profile. Its figures add up in a row of a global table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.emit.interrupts import nanoseconds
from polyad.backends.cpu.llvm.operands import I64, Like
from polyad.compiler.work import work_of_trip
from polyad.ir.loops import For, Perform, Repeat, Statement, bodies_of, stores_in
from polyad.ir.tensors import HostCall, Routine

TABLE = "probes"
# Reading the clock inside a lighter trip than this would measure the clock.
_LEAST_TRIP = 5000


class Row(NamedTuple):
    nanoseconds: int
    runs: int
    written: int  # The most bytes in the arrays that one run wrote to.
    live: int  # The most bytes that the allocator had out after one.


def kernels_in(statements: Sequence[Statement], register_bytes: int) -> Iterator[Statement]:
    """Nests, calls, and those of the user's loops that are not worth looking into, or are shared among threads."""
    for statement in statements:
        match statement:
            case For() | Perform(step=Routine() | HostCall()):
                yield statement
            case Repeat() if statement.parallel or _is_light(statement, register_bytes):
                yield statement
            case _:
                for body in bodies_of(statement):
                    yield from kernels_in(body, register_bytes)


def _is_light(loop: Repeat, register_bytes: int) -> bool:
    work = work_of_trip(loop, register_bytes, ())
    return isinstance(work, int) and work < _LEAST_TRIP


@contextmanager
def measuring(frame: Frame, kernel: Statement, number: int) -> Iterator[None]:
    function, start = frame.function, nanoseconds(frame.function)
    yield
    time = nanoseconds(function) - start
    outputs = kernel.results if isinstance(kernel, Perform) else [store.buffer for store in stores_in([kernel])]
    sizes = (frame.bytes(buffer) for buffer in dict.fromkeys(outputs) if buffer in frame.places)
    figures: Sequence[Like] = time, 1, sum(sizes, function.operand(0, I64)), function.call("memory.live", I64)
    for column, (combine, figure) in enumerate(zip(("add", "add", "max", "max"), figures, strict=True)):
        function.atomic(combine, function.address(TABLE).offset(number * len(Row._fields) + column, I64), figure)
