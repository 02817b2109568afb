"""A `Subroutine` as a function, and the call of it.

The caller has the slots of whatever one part leaves for another, and hands over their
addresses, so a part fills, swaps and frees them as it does its own.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from polyad.backends.cpu.emit.frame import Emit, Frame
from polyad.backends.cpu.llvm.builder import Function, Variable
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand
from polyad.ir.loops import Allocate, Free, Repeat, Statement, Subroutine, walk
from polyad.shapes.polynomial import symbols_of


def _flat(statement: Statement) -> list[Statement]:
    return [s for inner in statement.body for s in _flat(inner)] if isinstance(statement, Subroutine) else [statement]


@contextmanager
def _in_registers(frame: Frame, part: Subroutine) -> Iterator[None]:
    """Inside, the part has its own copy of each of the caller's small buffers."""
    function = frame.function
    small = [buffer for buffer, place in frame.places.items() if buffer.fits_registers and isinstance(place, Operand)]
    theirs = {buffer: frame.pointer(buffer) for buffer in small}
    for buffer, place in theirs.items():
        del frame.places[buffer]
        frame.allocate(buffer)
        function.copy(frame.pointer(buffer), place, frame.bytes(buffer))
    yield
    for buffer in (buffer for buffer in small if buffer in part.written and buffer in frame.places):
        function.copy(theirs[buffer], frame.pointer(buffer), frame.bytes(buffer))


def call(outer: Frame, part: Subroutine, emit: Emit) -> None:
    statements, bound = _flat(part), part.binds
    made, freed = (dict.fromkeys(s.buffer for s in statements if isinstance(s, kind)) for kind in (Allocate, Free))
    shared = [b for b in (*part.buffers, *made, *freed) if b in outer.places or (b in made and b not in freed)]
    places = {buffer: outer.place(buffer) for buffer in shared}

    checked = (outer.unit.shapes_at_risk.get(symbol, ()) for inner in walk(statements) for symbol in inner.binds)
    shapes = [*(buffer.shape for buffer in places), *itertools.chain.from_iterable(checked)]
    used = part.symbols.union(*(symbols_of(*shape) for shape in shapes))
    symbols = sorted(filter(outer.sizes.__contains__, used), key=lambda symbol: symbol.key)
    passed = [*map(outer.sizes.__getitem__, symbols)]
    passed += [place.address if isinstance(place, Variable) else place for place in places.values()]

    module = outer.unit.module
    function = Function(module, "part", None, [PTR, PTR])
    report, words = function.parameters
    frame, given = Frame(outer.unit, function, report), function.unpack(words, passed)
    frame.sizes.update(zip(symbols, given, strict=False))
    for (buffer, place), address in zip(places.items(), given[len(symbols) :], strict=True):
        frame.places[buffer] = Variable(function, PTR, address) if isinstance(place, Variable) else address
    function.optimize = not part.is_glue
    has_loops = len(part.body) == 1 or any(isinstance(statement, Repeat) for statement in part.body)
    with _in_registers(frame, part) if has_loops and not part.is_glue else nullcontext():
        emit(frame, part.body)
    for position, symbol in enumerate(bound):
        function.store(words.offset(len(passed) + position, I64), frame.sizes[symbol])
    frame.finish()

    with outer.function.briefly(len(passed) + len(bound)) as words:
        outer.function.run(module.add(function), outer.status, outer.function.pack(passed, words))
        for position, symbol in enumerate(bound):
            outer.sizes[symbol] = outer.function.load(I64, words.offset(len(passed) + position, I64))
    outer.leave_if_failed()
    for buffer in filter(places.__contains__, freed):
        outer.free(buffer)
