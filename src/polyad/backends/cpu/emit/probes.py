"""Measuring each kernel of a program, for a profile. Its figures add up in a row of a global table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.llvm.operands import I64, Like
from polyad.backends.cpu.runtime import system
from polyad.compiler.costs import modest, work_of_trip
from polyad.ir.loops import Kernel, Parallel, Perform, Repeat, Statement
from polyad.ir.tensors import HostCall, Routine

TABLE = "probes"
# Reading the clock inside a lighter trip than this would measure the clock.
_LEAST_TRIP = 5000


class Row(NamedTuple):
    nanoseconds: int
    runs: int
    written: int  # The most bytes in the arrays that one run wrote to.
    live: int  # The most bytes that the allocator had out after one.


def kernels_in(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Nests, calls, and those of the user's loops that are not worth looking into, or are shared among threads."""
    for statement in statements:
        match statement:
            case Kernel() | Parallel() | Perform(step=Routine() | HostCall()):
                yield statement
            case Repeat() if modest(work_of_trip(statement, 1)) < _LEAST_TRIP:
                yield statement
            case _:
                for body in statement.bodies:
                    yield from kernels_in(body)


@contextmanager
def measuring(frame: Frame, kernel: Statement, number: int) -> Iterator[None]:
    function, clock = frame.function, system.calls(frame.function, frame.unit.target).nanoseconds
    start = clock()
    yield
    taken = clock() - start
    outputs = kernel.results if isinstance(kernel, Perform) else [store.buffer for store in kernel.stores]
    sizes = (frame.bytes(buffer) for buffer in dict.fromkeys(outputs) if buffer in frame.places)
    figures: Sequence[Like] = taken, 1, sum(sizes, function.operand(0, I64)), function.call("memory.live", I64)
    for column, (combine, figure) in enumerate(zip(("add", "add", "max", "max"), figures, strict=True)):
        function.atomic(combine, function.address(TABLE).offset(number * len(Row._fields) + column, I64), figure)
