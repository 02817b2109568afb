"""Statements as LLVM. A parallel loop becomes a function of its own, which runs one chunk."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from contextlib import nullcontext
from typing import Any

from polyad.backends.cpu.emit import interrupts, parts, probes, routines
from polyad.backends.cpu.emit.elements import Elements, Lanes
from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.emit.overflow import check_sizes
from polyad.backends.cpu.emit.scalars import OPERATIONS
from polyad.backends.cpu.llvm.builder import Variable
from polyad.backends.cpu.llvm.operands import I64, PTR, U8, Operand
from polyad.compiler.costs import LIBRARY_CALL, arithmetic
from polyad.compiler.loop_passes.schedule import MOST_CHUNKS
from polyad.ir.conditions import lower_bound
from polyad.ir.expressions import TRUE, Expr, NonNegative, nodes_of
from polyad.ir.loops import (
    Allocate,
    Buffer,
    For,
    Free,
    Move,
    Perform,
    Private,
    Repeat,
    Statement,
    Store,
    Switch,
    buffers_in,
    scratch_in,
    stores_in,
    symbols_used,
    walk,
)
from polyad.shapes.polynomial import Dim, Symbol, estimate, split_multiples, symbols_of

# A vector loop gets a separate tail, so that its main body needs no masks, up to this many nodes.
_MOST_NODES_WITH_TAIL = 100
# From this many vectors on, those in the interior of a padded array skip the tests for its edges.
_LEAST_INTERIOR = 4


class Emitter:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.function = frame, frame.function
        self.elements = Elements(frame)

    def block(self, statements: Sequence[Statement]) -> None:
        if parts.is_long(statements):
            parts.in_parts(self.frame, statements, lambda frame, part: Emitter(frame).in_order(part))
        else:
            self.in_order(statements)

    def in_order(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            probe = self.frame.unit.probed.get(statement)
            with nullcontext() if probe is None else probes.measuring(self.frame, statement, probe):
                self.statement(statement)

    def statement(self, statement: Statement) -> None:
        frame = self.frame
        match statement:
            case Store():
                self.elements.begin(statement)
                self.elements.store(statement)
            case For() | Repeat() if statement.parallel:
                self.share_out(statement)
            case Repeat() if statement.flag:
                self.repeat_while(statement, statement.flag)
            case For() | Repeat():
                self.trips(statement, self.function.operand(0, I64), frame.size(statement.variable.extent))
            case Switch():
                index = routines.scalar(frame, statement.index)
                for number, case in enumerate(statement.cases):
                    with self.function.when(index.eq(number)), frame.scope():
                        self.block(case)
            case Perform():
                routines.perform(frame, statement)
            case Move():
                frame.move(statement.target, statement.source, statement.swap)
            case Allocate():
                frame.allocate(statement.buffer, statement.growing)
            case Free():
                frame.free(statement.buffer)

    def trips(self, loop: For | Repeat, start: Operand, stop: Operand) -> None:
        """Some of the trips of an outermost loop."""
        if isinstance(loop, Repeat):
            fuel = interrupts.fuel_per_trip(self.frame, loop)
            with self.frame.looping(), self.function.loop(start, stop) as trip, self.frame.scope():
                self.frame.sizes[loop.variable] = stop - 1 - trip if loop.reverse else trip
                self.block(loop.body)
                interrupts.burn(self.frame, fuel)
            return
        temporaries = scratch_in(loop) + _partials_in([loop])
        for buffer in temporaries:
            self.frame.allocate(buffer)
        self.elements.begin(loop)
        self.loop(loop, start, stop)
        for buffer in temporaries:
            self.frame.free(buffer)

    def repeat_while(self, loop: Repeat, flag: Buffer) -> None:
        frame, trips, room = self.frame, self.function.variable(I64, 0), self.function.variable(I64, 0)
        fuel = interrupts.fuel_per_trip(frame, loop)
        with frame.looping(), self.function.forever() as end, frame.scope():
            trip = frame.sizes[loop.variable] = trips.get()
            self.block(loop.test)
            self.function.jump(end, ~routines.scalar(frame, flag))
            with self.function.when(trip.eq(room.get())):
                room.set(2 * trip + 2)
                for stack in loop.stacks:
                    if isinstance(slot := frame.places[stack], Variable):
                        frame.sizes[rows := Symbol("rows")] = room.get()
                        frame.reserve(slot, Buffer((rows, *stack.shape[1:]), stack.dtype), "grow")
            self.block(loop.body)
            trips.set(trip + 1)
            interrupts.burn(frame, fuel)
        assert isinstance(loop.variable.extent, Symbol)
        frame.sizes[loop.variable.extent] = trips.get()
        check_sizes(frame, [loop.variable.extent])

    # The loops of a nest.

    def nest(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Store):
                self.elements.store(statement)
            else:
                assert isinstance(statement, For)
                self.loop(statement, self.function.operand(0, I64), self.frame.size(statement.variable.extent))

    def loop(self, loop: For, start: Operand, stop: Operand) -> None:
        self.nest(loop.before)
        if loop.lanes > 1:
            self.vector_loop(loop, start, stop)
        elif loop.unrolled:
            for trip in range(int(stop.known or 0)):
                self.trip(loop, self.function.operand(trip, I64))
        else:
            self.repeated(loop, start, stop, 1, lambda trip: self.trip(loop, trip))
        self.nest(loop.after)

    def repeated(self, loop: For, start: Operand, stop: Operand, step: int, body: Callable[[Operand], Any]) -> None:
        if start.known is not None and stop.known is not None and stop.known - start.known <= step:
            if start.known < stop.known:
                body(start)
            return
        written = [store.buffer for store in stores_in(loop.body)]
        with interrupts.polling(self.frame, loop, start, stop, step) as trip:
            self.elements.changed(written)
            body(trip)
        self.elements.changed(written)

    def trip(self, loop: For, index: Operand) -> None:
        self.frame.sizes[loop.variable] = index
        self.nest(loop.body)
        del self.frame.sizes[loop.variable]

    def vector_loop(self, loop: For, start: Operand, stop: Operand) -> None:
        width, extent = loop.lanes, loop.variable.extent
        private = frozenset(scratch_in(loop) + _partials_in(loop.body))

        def body(
            first: Operand, count: int = width, remaining: Operand | None = None, inside: Container[Expr] = ()
        ) -> None:
            self.elements.lanes = Lanes(loop.variable, first, count, width, private, remaining, inside)
            self.nest(loop.body)
            self.elements.lanes = None

        def interior_or_edge(first: Operand) -> None:
            interior = first + width <= stop
            for slope, rest in edges.values():
                least = first if slope > 0 else first + (width - 1)
                interior &= self.frame.size(rest) + least * slope >= 0
            for condition, remaining, inside in (interior, None, edges), (~interior, stop - first, {}):
                with self.function.when(condition):
                    body(first, width, remaining, inside)
                self.elements.changed(store.buffer for store in stores_in(loop.body))

        if estimate(extent) >= _LEAST_INTERIOR * width and (edges := _edges(loop)) and not _is_long(loop):
            self.repeated(loop, start, stop, width, interior_or_edge)
        elif isinstance(extent, int) and extent % width == 0:
            self.repeated(loop, start, stop, width, body)
        elif _is_heavy(loop, self.frame.unit.has_free_masks and not loop.parallel):
            self.repeated(loop, start, stop, width, lambda first: body(first, width, stop - first))
        elif isinstance(extent, int) and not loop.parallel:
            whole = stop - extent % width
            self.repeated(loop, start, whole, width, body)
            body(whole, extent % width)
        else:
            whole = stop - ((stop - start) & (width - 1))
            self.repeated(loop, start, whole, width, body)
            with self.function.when(whole < stop):
                body(whole, width, stop - whole)
            self.elements.changed(store.buffer for store in stores_in(loop.body))

    # Parallel loops.

    def share_out(self, loop: For | Repeat) -> None:
        """Run the chunks. Each adds to totals of its own, which it leaves in its row of a table per total.

        A row is the total itself if that is small, and else its address. There the first chunk has the real one.
        """
        assert loop.parallel is not None
        frame, function, privates = self.frame, self.function, loop.parallel.privates
        step = loop.lanes if isinstance(loop, For) else 1
        groups = (frame.size(loop.variable.extent) + (step - 1)) / step
        chunks = _power_of_two_within(frame.size(loop.parallel.chunks).min(groups))
        tables = [function.stack(U8, MOST_CHUNKS * _row_bytes(private), 8) for private in privates]
        for private, table in zip(privates, tables, strict=True):
            if not private.buffer.fits_registers:
                function.store(table, frame.pointer(private.buffer))

        used, own = symbols_used([loop]), {private.buffer for private in privates}
        symbols = [symbol for symbol in frame.sizes if symbol in used]
        buffers = [buffer for buffer in buffers_in([loop]) if buffer in frame.places and buffer not in own]
        passed = [frame.status, (groups + (chunks - 1)) / chunks * step, *tables]
        passed += [*map(frame.sizes.__getitem__, symbols), *map(frame.pointer, buffers)]
        name = self.chunk_function(loop, passed, symbols, buffers)
        function.run("pool.run", function.address(name), function.pack(passed), chunks, frame.status)
        if privates:
            self.merge(privates, tables, chunks)
        frame.leave_if_failed()

    def merge(self, privates: Sequence[Private], tables: Sequence[Operand], chunks: Operand) -> None:
        frame, function = self.frame, self.function
        for private, table in zip(privates, tables, strict=True):
            if not private.buffer.fits_registers and isinstance(slot := frame.places[private.buffer], Variable):
                slot.set(function.load(PTR, table))
        with frame.looping(), function.loop(0, chunks) as chunk:
            for private, table in zip(privates, tables, strict=True):
                row = frame.places[private.copy] = table.offset(chunk * _row_bytes(private))
                if private.buffer.fits_registers:
                    self.block(private.merge)
                else:
                    with function.when(chunk.ne(0)):
                        copy = frame.places[private.copy] = function.load(PTR, row)
                        with function.when(function.load(I64, frame.status).eq(0)):
                            self.block(private.merge)
                        function.run("memory.release", copy)
                del frame.places[private.copy]

    def chunk_function(
        self, loop: For | Repeat, passed: list[Operand], symbols: list[Symbol], buffers: list[Buffer]
    ) -> str:
        assert loop.parallel is not None
        unit, privates = self.frame.unit, loop.parallel.privates
        function = unit.module.function(f"chunk{len(unit.module.functions)}", None, [PTR, I64])
        environment, chunk = function.parameters
        status, length, *rest = function.unpack(environment, passed)
        frame = Frame(unit, function, status)
        frame.sizes.update(zip(symbols, rest[len(privates) :], strict=False))
        frame.places.update(zip(buffers, rest[len(privates) + len(symbols) :], strict=True))
        emitter = Emitter(frame)

        rows = {
            private: table.offset(chunk * _row_bytes(private)) for private, table in zip(privates, rest, strict=False)
        }
        small = [private for private in privates if private.buffer.fits_registers]
        large = [private for private in privates if private not in small]
        slots = {p: function.variable(PTR, chunk.eq(0).select(function.load(PTR, rows[p]), 0)) for p in large}
        for private in small:
            frame.allocate(private.buffer)
            emitter.block(private.clear)
        for private, slot in slots.items():
            with function.when(chunk.ne(0)):
                frame.reserve(slot, private.buffer)
                frame.places[private.buffer] = slot
                emitter.block(private.clear)
            if not isinstance(self.frame.places[private.buffer], Variable):
                frame.places[private.buffer] = slot.get()  # It is on the caller's stack, so it cannot be swapped.
        extent = frame.size(loop.variable.extent)
        start = (chunk * length).min(extent)
        emitter.trips(loop, start, (start + length).min(extent))
        for private in small:
            function.copy(rows[private], frame.pointer(private.buffer), frame.bytes(private.buffer))
        frame.finish()
        for private, slot in slots.items():
            function.store(rows[private], slot.get())
        return function.name


def _row_bytes(private: Private) -> int:
    size = private.buffer.bytes
    return max(size + -size % 8, 8) if isinstance(size, int) and private.buffer.fits_registers else 8


def _power_of_two_within(most: Operand) -> Operand:
    """Such a number of chunks divides evenly among the usual numbers of cores."""
    if most.known is not None:
        return most.function.operand(1 << max(int(most.known), 1).bit_length() - 1, I64)
    return most.function.operand(1, I64) << 63 - OPERATIONS["clz"](most.max(1))


def _partials_in(statements: Sequence[Statement]) -> list[Buffer]:
    return [buffer for loop in walk(statements) if isinstance(loop, For) for buffer in loop.partials]


def _edges(loop: For) -> dict[NonNegative, tuple[int, Dim]]:
    """The conditions on indices that guard the loop's reads, as padding does.

    Each has a slope and a rest: it holds throughout the inner loops where `slope*variable + rest >= 0`.
    """
    inner = {inner.variable for inner in walk(loop.body) if isinstance(inner, For)}
    guards = nodes_of(*(r.predicate for store in stores_in(loop.body) for r in store.reads if r.predicate is not TRUE))
    if guards and inner:  # A sum over a window has further conditions, on its terms.
        guards = nodes_of(*(store.value for store in stores_in(loop.body)))
    edges = {}
    for node in guards:
        if (
            isinstance(node, NonNegative)
            and not node.children
            and (least := lower_bound(node.index, inner)) is not None
        ):
            slope, rest = split_multiples(least, loop.variable)
            if isinstance(slope, int) and loop.variable not in symbols_of(rest) and (slope or least == node.index):
                edges[node] = slope, rest
    return edges


def _is_heavy(loop: For, free_masks: bool = False) -> bool:
    """Whether a second copy of the body would cost more to compile than masking costs to run."""
    if any(isinstance(inner, For) and not inner.unrolled for inner in walk(loop.body)):
        return True
    return _is_long(loop) or (free_masks and arithmetic(*(s.value for s in stores_in(loop.body))) >= LIBRARY_CALL)


def _is_long(loop: For) -> bool:
    return len(nodes_of(*(store.value for store in stores_in(loop.body)))) > _MOST_NODES_WITH_TAIL
