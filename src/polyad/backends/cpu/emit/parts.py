"""Cutting a long block into functions, since LLVM's time grows faster than the size of one.

A driver calls the parts in turn. It has the slots of whatever one part leaves for another, and hands over their
addresses, so a part fills, swaps and frees them as it does its own.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.llvm.builder import Variable
from polyad.backends.cpu.llvm.operands import I64, PTR
from polyad.ir.loops import Allocate, For, Free, Perform, Repeat, Statement, bodies_of, buffers_in, symbols_used, walk
from polyad.shapes.polynomial import Symbol, symbols_of

# In loops and stores. A block above the first size is cut into parts of the second.
LONGEST_BLOCK, PART = 1000, 120

Emit: TypeAlias = Callable[[Frame, Sequence[Statement]], None]


def _size(statement: Statement) -> int:
    inner = (sum(map(_size, body)) for body in bodies_of(statement))
    own = not isinstance(statement, Allocate | Free)
    return own + sum(size if size <= LONGEST_BLOCK or isinstance(statement, For) else 1 for size in inner)


def is_long(block: Sequence[Statement]) -> bool:
    return len(block) > 1 and sum(map(_size, block)) > LONGEST_BLOCK


def _bound_by(statement: Statement) -> list[Symbol]:
    if isinstance(statement, Perform) and statement.step.binds:
        return [statement.step.binds]
    extent = statement.variable.extent if isinstance(statement, Repeat) and statement.flag else None
    return [extent] if isinstance(extent, Symbol) else []


def _cut(block: Sequence[Statement]) -> list[list[Statement]]:
    parts: list[list[Statement]] = [[]]
    size = 0
    for statement in block:
        if size >= PART and not isinstance(statement, Free):
            parts.append([])
            size = 0
        parts[-1].append(statement)
        size += _size(statement)
    return parts


def in_parts(frame: Frame, block: Sequence[Statement], emit: Emit) -> None:
    def drive(frame: Frame, statements: Sequence[Statement]) -> None:
        frame.function.hasty = frame.is_driver = True
        for part in _cut(statements):
            _call(frame, part, emit)

    _call(frame, block, drive)


def _call(outer: Frame, statements: Sequence[Statement], emit: Emit) -> None:
    """Run the statements in a function of their own."""
    made, freed = (dict.fromkeys(s.buffer for s in statements if isinstance(s, kind)) for kind in (Allocate, Free))
    shared = [
        b for b in (*buffers_in(statements), *made, *freed) if b in outer.places or (b in made and b not in freed)
    ]
    places = {buffer: outer.place(buffer) for buffer in shared}

    bound = [symbol for statement in statements for symbol in _bound_by(statement)]
    checked = (outer.unit.shapes_at_risk.get(symbol, ()) for inner in walk(statements) for symbol in _bound_by(inner))
    shapes = [*(buffer.shape for buffer in places), *itertools.chain.from_iterable(checked)]
    used = symbols_used(statements).union(*(symbols_of(*shape) for shape in shapes))
    symbols = sorted(filter(outer.sizes.__contains__, used), key=lambda symbol: symbol.key)
    passed = [*map(outer.sizes.__getitem__, symbols)]
    passed += [place.address if isinstance(place, Variable) else place for place in places.values()]

    module = outer.unit.module
    function = module.function(f"part{len(module.functions)}", None, [PTR, PTR])
    report, words = function.parameters
    frame, given = Frame(outer.unit, function, report), function.unpack(words, passed)
    frame.sizes.update(zip(symbols, given, strict=False))
    for (buffer, place), address in zip(places.items(), given[len(symbols) :], strict=True):
        frame.places[buffer] = Variable(function, PTR, address) if isinstance(place, Variable) else address
    emit(frame, statements)
    for position, symbol in enumerate(bound):
        function.store(words.offset(len(passed) + position, I64), frame.sizes[symbol])
    frame.finish()

    with outer.function.briefly(len(passed) + len(bound)) as words:
        outer.function.run(function.name, outer.status, outer.function.pack(passed, words))
        for position, symbol in enumerate(bound):
            outer.sizes[symbol] = outer.function.load(I64, words.offset(len(passed) + position, I64))
    outer.leave_if_failed()
    for buffer in filter(places.__contains__, freed):
        outer.free(buffer)
