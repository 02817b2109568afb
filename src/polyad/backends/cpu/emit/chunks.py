"""A parallel loop as a function of its own, which the pool calls for each chunk.

A chunk adds to totals of its own, and leaves each in its row of a table. A row is the total itself if that is small,
and else its address. There the first chunk has the real one.
"""

from __future__ import annotations

from collections.abc import Sequence

from polyad.backends.cpu.emit.frame import Emit, Frame
from polyad.backends.cpu.emit.scalars import OPERATIONS
from polyad.backends.cpu.llvm.builder import Function, Variable
from polyad.backends.cpu.llvm.operands import I64, PTR, U8, Operand
from polyad.compiler.loop_passes.parallelize import MOST_CHUNKS
from polyad.ir.loops import Buffer, Parallel, Private
from polyad.shapes.atoms import floordiv
from polyad.shapes.polynomial import Symbol


def run(frame: Frame, loop: Parallel, emit: Emit) -> None:
    function, privates = frame.function, loop.privates
    count = floordiv(loop.variable.extent + loop.step - 1, loop.step)
    steps, chunks = frame.size(count), _power_of_two_within(frame.size(loop.chunks).min(frame.size(count)))
    tables = [function.stack(U8, MOST_CHUNKS * _row_bytes(private), 8) for private in privates]
    for private, table in zip(privates, tables, strict=True):
        if not private.buffer.fits_registers:
            function.store(table, frame.pointer(private.buffer))

    symbols = [symbol for symbol in frame.sizes if symbol in loop.symbols]
    buffers = [buffer for buffer in loop.buffers if buffer in frame.places and buffer not in loop.outputs]
    passed = [frame.status, (steps + (chunks - 1)) / chunks, *tables]
    passed += [*map(frame.sizes.__getitem__, symbols), *map(frame.pointer, buffers)]
    name = _define(frame, loop, passed, symbols, buffers, emit)
    function.run("pool.run", function.address(name), function.pack(passed), chunks, frame.status)
    if privates:
        _merge(frame, privates, tables, chunks, emit)
    frame.leave_if_failed()


def _merge(frame: Frame, privates: Sequence[Private], tables: Sequence[Operand], chunks: Operand, emit: Emit) -> None:
    function = frame.function
    for private, table in zip(privates, tables, strict=True):
        if not private.buffer.fits_registers and isinstance(slot := frame.places[private.buffer], Variable):
            slot.set(function.load(PTR, table))
    with frame.looping(), function.loop(0, chunks) as chunk:
        for private, table in zip(privates, tables, strict=True):
            row = frame.places[private.copy] = table.offset(chunk * _row_bytes(private))
            if private.buffer.fits_registers:
                emit(frame, private.merge)
            else:
                with function.when(chunk.ne(0)):
                    copy = frame.places[private.copy] = function.load(PTR, row)
                    with function.when(function.load(I64, frame.status).eq(0)):
                        emit(frame, private.merge)
                    function.run("memory.release", copy)
            del frame.places[private.copy]


def _define(
    outer: Frame, loop: Parallel, passed: list[Operand], symbols: list[Symbol], buffers: list[Buffer], emit: Emit
) -> str:
    unit, privates = outer.unit, loop.privates
    function = Function(unit.module, "chunk", None, [PTR, I64])
    environment, chunk = function.parameters
    status, steps, *rest = function.unpack(environment, passed)
    frame = Frame(unit, function, status)
    frame.sizes.update(zip(symbols, rest[len(privates) :], strict=False))
    frame.places.update(zip(buffers, rest[len(privates) + len(symbols) :], strict=True))

    rows = {private: table.offset(chunk * _row_bytes(private)) for private, table in zip(privates, rest, strict=False)}
    small = [private for private in privates if private.buffer.fits_registers]
    large = [private for private in privates if private not in small]
    slots = {p: function.variable(PTR, chunk.eq(0).select(function.load(PTR, rows[p]), 0)) for p in large}
    for private in small:
        frame.allocate(private.buffer)
        emit(frame, private.clear)
    for private, slot in slots.items():
        with function.when(chunk.ne(0)):
            frame.reserve(slot, private.buffer)
            frame.places[private.buffer] = slot
            emit(frame, private.clear)
        if not isinstance(outer.places[private.buffer], Variable):
            frame.places[private.buffer] = slot.get()  # It is on the caller's stack, so it cannot be swapped.
    frame.sizes[loop.first] = first = chunk * steps
    frame.sizes[loop.stop] = ((first + steps) * loop.step).min(frame.size(loop.variable.extent))
    emit(frame, loop.body)
    for private in small:
        function.copy(rows[private], frame.pointer(private.buffer), frame.bytes(private.buffer))
    frame.finish()
    for private, slot in slots.items():
        function.store(rows[private], slot.get())
    return unit.module.add(function)


def _row_bytes(private: Private) -> int:
    size = private.buffer.bytes
    return max(size + -size % 8, 8) if isinstance(size, int) and private.buffer.fits_registers else 8


def _power_of_two_within(most: Operand) -> Operand:
    """Such a number of chunks divides evenly among the usual numbers of cores."""
    if most.known is not None:
        return most.function.operand(1 << max(int(most.known), 1).bit_length() - 1, I64)
    return most.function.operand(1, I64) << 63 - OPERATIONS["clz"](most.max(1))
