"""A parallel loop as a function of its own, which the pool calls for each chunk.

A chunk adds to totals of its own, and leaves them in its row of a table. The row has a small total itself, and the
caller merges those in order. Of a large one it has the address, and there the first chunk has the real one. Large
totals are merged in pairs up a fixed tree, each pair by the thread that ends last, so few are alive at once.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from polyad.backends.cpu.emit.frame import CHUNK_TABLE_BYTES, Emit, Frame
from polyad.backends.cpu.emit.scalars import OPERATIONS
from polyad.backends.cpu.llvm.builder import Function, Variable
from polyad.backends.cpu.llvm.operands import BOOL, I64, PTR, Like, Operand
from polyad.compiler.loop_passes.parallelize import MOST_CHUNKS
from polyad.ir.loops import Buffer, Parallel, Perform, Private, walk
from polyad.shapes.atoms import floordiv, minimum
from polyad.shapes.polynomial import Symbol

# With this many threads for each chunk, the chunks run in turn, and leave the threads to the loops and products inside.
_THREADS_PER_CHUNK = 8


class _Layout:
    """Where each total is in a row. If any is large, a row starts with a count of the halves that have ended."""

    def __init__(self, loop: Parallel) -> None:
        self.small = [private for private in loop.privates if private.buffer.fits_registers]
        self.large = [private for private in loop.privates if private not in self.small]
        *starts, self.bytes = itertools.accumulate(map(_row_bytes, loop.privates), initial=8 * bool(self.large))
        self._starts = dict(zip(loop.privates, starts, strict=True))

    def at(self, table: Operand, chunk: Like, private: Private | None = None) -> Operand:
        return table.offset(chunk * self.bytes).offset(self._starts[private] if private else 0)


class _Passed(NamedTuple):
    """The words that the chunks get: the status, their table, their number, the steps of each, and what they use."""

    words: list[Operand]
    symbols: list[Symbol]
    buffers: list[Buffer]

    def entered(self, outer: Frame, name: str) -> tuple[Frame, list[Operand]]:
        function = Function(outer.unit.module, name, None, [PTR, I64])
        status, table, chunks, steps, *rest = function.unpack(function.parameters[0], self.words)
        frame = Frame(outer.unit, function, status)
        frame.sizes.update(zip(self.symbols, rest, strict=False))
        frame.places.update(zip(self.buffers, rest[len(self.symbols) :], strict=True))
        return frame, [function.parameters[1], table, chunks, steps]


def run(frame: Frame, loop: Parallel, emit: Emit) -> None:
    function, layout = frame.function, _Layout(loop)
    count = floordiv(loop.variable.extent + loop.step - 1, loop.step)
    steps, chunks = frame.size(count), _power_of_two_within(frame.size(loop.chunks).min(frame.size(count)))
    table, block = frame.chunk_table if loop.privates else function.operand(0, PTR), None
    if (chunks.known or MOST_CHUNKS) * layout.bytes > CHUNK_TABLE_BYTES:
        block = frame.new_slot()
        frame.unit.blocks.append(minimum(loop.chunks, MOST_CHUNKS) * layout.bytes)
        with function.when(is_long := chunks * layout.bytes > CHUNK_TABLE_BYTES):
            frame.reserve(block, chunks * layout.bytes)
        table = is_long.select(block.get(), table)
    if layout.large:
        with function.loop(0, chunks) as chunk:
            function.store(layout.at(table, chunk), function.operand(0, I64))
    for private in layout.large:
        function.store(layout.at(table, 0, private), frame.pointer(private.buffer))
        # Run in order, the chunks hold one copy for each level of the tree.
        levels = int(chunks.known or MOST_CHUNKS).bit_length() - 1
        frame.unit.blocks += [private.buffer.bytes * minimum(floordiv(loop.chunks, 2 << k), 1) for k in range(levels)]

    symbols = [symbol for symbol in frame.sizes if symbol in loop.symbols]
    buffers = [buffer for buffer in loop.buffers if buffer in frame.places and buffer not in loop.outputs]
    words = [frame.status, table, chunks, (steps + (chunks - 1)) / chunks]
    words += [*map(frame.sizes.__getitem__, symbols), *map(frame.pointer, buffers)]
    name = _define(frame, loop, layout, _Passed(words, symbols, buffers), emit)
    packed, in_turn = function.pack(words), function.operand(0, BOOL)
    if any(isinstance(statement, Parallel | Perform) for statement in walk(loop.body)):
        in_turn = chunks * _THREADS_PER_CHUNK <= function.call("pool.threads", I64)
        with function.when(in_turn), function.loop(0, chunks) as chunk:
            function.run(name, packed, chunk)
    function.run("pool.run", function.address(name), packed, in_turn.select(0, chunks), frame.status)

    for private in layout.large:
        if isinstance(slot := frame.places[private.buffer], Variable):
            slot.set(function.load(PTR, layout.at(table, 0, private)))
    if layout.small:
        with frame.looping(), function.loop(0, chunks) as chunk:
            for private in layout.small:
                frame.places[private.copy] = layout.at(table, chunk, private)
                emit(frame, private.merge)
                del frame.places[private.copy]
    if block:
        frame.release(block)
    frame.leave_if_failed()


def _define(outer: Frame, loop: Parallel, layout: _Layout, passed: _Passed, emit: Emit) -> str:
    frame, (chunk, table, _, steps) = passed.entered(outer, "chunk")
    function, rows = frame.function, {private: layout.at(table, chunk, private) for private in loop.privates}
    slots = {p: function.variable(PTR, chunk.eq(0).select(function.load(PTR, rows[p]), 0)) for p in layout.large}
    frame.leave_if_failed()
    for private in layout.small:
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
    for private in layout.small:
        function.copy(rows[private], frame.pointer(private.buffer), frame.bytes(private.buffer))
    frame.finish()
    for private, slot in slots.items():
        function.store(rows[private], slot.get())
    if slots:
        function.run(_define_merge(outer, layout, passed, emit), *function.parameters)
    return outer.unit.module.add(function)


def _define_merge(outer: Frame, layout: _Layout, passed: _Passed, emit: Emit) -> str:
    frame, (chunk, table, chunks, _) = passed.entered(outer, "merge")
    function, span = frame.function, frame.function.variable(I64, 1)
    with frame.looping(), function.forever() as end:
        function.jump(end, (apart := span.get()) >= chunks)
        left = chunk & -2 * apart
        function.jump(end, function.atomic("add", layout.at(table, left + apart), 1).eq(0))
        for private in layout.large:
            total, copy = (function.load(PTR, layout.at(table, k, private)) for k in (left, left + apart))
            frame.places |= {private.buffer: total, private.copy: copy}
            with function.when(function.atomic_load(frame.status).eq(0)):
                emit(frame, private.merge)
            function.run("memory.release", copy)
        span.set(2 * apart)
    frame.finish()
    return outer.unit.module.add(function)


def _row_bytes(private: Private) -> int:
    size = private.buffer.bytes
    return max(size + -size % 8, 8) if isinstance(size, int) and private.buffer.fits_registers else 8


def _power_of_two_within(most: Operand) -> Operand:
    """Such a number of chunks divides evenly among the usual numbers of cores."""
    if most.known is not None:
        return most.function.operand(1 << max(int(most.known), 1).bit_length() - 1, I64)
    return most.function.operand(1, I64) << 63 - OPERATIONS["clz"](most.max(1))
