"""Statements as LLVM."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import nullcontext

from polyad.backends.cpu.emit import chunks, functions, polling, probes, routines, subroutines
from polyad.backends.cpu.emit.elements import Elements, pairs_in
from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.emit.overflow import check_sizes
from polyad.backends.cpu.llvm.builder import Variable
from polyad.backends.cpu.llvm.operands import I64
from polyad.ir import loops
from polyad.ir.loops import Body, Buffer, Statement
from polyad.ir.tensors import Invoke
from polyad.shapes.polynomial import Symbol


def emit(frame: Frame, body: Body) -> None:
    for statement in _with_pairs_together(body):
        probe = frame.unit.probed.get(statement)
        with nullcontext() if probe is None else probes.measuring(frame, statement, probe):
            _statement(frame, statement)


def _is_scalar(statement: Statement) -> bool:
    is_storage = isinstance(statement, loops.Allocate | loops.Free) and statement.buffer.fits_registers
    return is_storage or isinstance(statement, loops.Store)


def _with_pairs_together(body: Body) -> Iterator[Statement]:
    """Lone stores that take the sine and the cosine of one number share a call, if they are emitted as one kernel."""
    for is_scalar, group in itertools.groupby(body, _is_scalar):
        run = list(group)
        if not is_scalar or len(run) < 2 or not pairs_in(run):
            yield from run
            continue
        yield from (statement for statement in run if isinstance(statement, loops.Allocate))
        yield loops.Kernel(tuple(statement for statement in run if isinstance(statement, loops.Store)))
        yield from (statement for statement in run if isinstance(statement, loops.Free))


def _statement(frame: Frame, statement: Statement) -> None:
    match statement:
        case loops.Store():
            Elements(frame, statement).store(statement)
        case loops.Kernel():
            for buffer in statement.allocated:  # Each trip uses the same scratch again.
                frame.allocate(buffer)
            _in_kernel(Elements(frame, statement), statement.body)
            for buffer in statement.allocated:
                frame.free(buffer)
        case loops.Allocate():
            frame.allocate(statement.buffer, statement.growing, statement.for_result)
        case loops.Free():
            frame.free(statement.buffer)
        case loops.Move():
            frame.move(statement.target, statement.source, statement.swap)
        case loops.Perform(step=Invoke()):
            functions.call(frame, statement, emit)
        case loops.Perform():
            routines.perform(frame, statement)
        case loops.Repeat(flag=Buffer() as flag):
            _repeat_while(frame, statement, flag)
        case loops.Repeat():
            start, stop = map(frame.size, statement.span)
            with frame.looping(), frame.function.loop(start, stop) as trip, frame.scope():
                frame.sizes[statement.variable] = start + stop - 1 - trip if statement.reverse else trip
                emit(frame, statement.body)
                polling.burn(frame, statement.fuel)
        case loops.Switch():
            index = routines.scalar(frame, statement.index)
            for number, case in enumerate(statement.cases):
                with frame.function.when(index.eq(number)), frame.scope():
                    emit(frame, case)
        case loops.Parallel():
            chunks.run(frame, statement, emit)
        case loops.Subroutine():
            subroutines.call(frame, statement, emit)
        case _:
            raise AssertionError(f"a {type(statement).__name__} is left after the last pass")


def _repeat_while(frame: Frame, loop: loops.Repeat, flag: Buffer) -> None:
    function = frame.function
    trips, room = function.variable(I64, 0), function.variable(I64, 0)
    with frame.looping(), function.forever() as end, frame.scope():
        trip = frame.sizes[loop.variable] = trips.get()
        emit(frame, loop.test)
        function.jump(end, ~routines.scalar(frame, flag))
        with function.when(trip.eq(room.get())):
            room.set(2 * trip + 2)
            for stack in loop.stacks:
                if isinstance(slot := frame.places[stack], Variable):
                    frame.sizes[rows := Symbol("rows")] = room.get()
                    frame.reserve(slot, Buffer((rows, *stack.shape[1:]), stack.dtype), "grow")
        emit(frame, loop.body)
        trips.set(trip + 1)
        polling.burn(frame, loop.fuel)
    frame.sizes.update(dict.fromkeys(loop.binds, trips.get()))
    check_sizes(frame, loop.binds)


def _in_kernel(elements: Elements, body: Body) -> None:
    frame = elements.frame
    elements.note_pairs(body)
    for statement in body:
        match statement:
            case loops.Store():
                elements.store(statement)
            case loops.Vector():
                with elements.across(statement):
                    _in_kernel(elements, statement.body)
            case loops.If():
                with frame.function.when(elements.condition(statement.condition)):
                    _in_kernel(elements, statement.body)
                elements.changed(statement)
            case loops.For():
                assert statement.lanes == 1, "a loop with lanes is left after the last pass"
                start, stop = map(frame.size, statement.span)
                is_loop = not statement.runs_once
                with polling.loop(frame, start, stop, statement.fuel) if is_loop else nullcontext(start) as trip:
                    frame.sizes[statement.variable] = trip
                    if is_loop:
                        elements.changed(statement)
                    _in_kernel(elements, statement.body)
                del frame.sizes[statement.variable]
                if is_loop:
                    elements.changed(statement)
