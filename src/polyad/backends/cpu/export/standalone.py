"""The run time of an export, where it differs: nothing is shared between calls, and nothing outlives one.

Memory comes from the caller's workspace, and from `malloc` when there is none or it runs out. A block that is released
is only ever reused at the same size. So the workspace never fragments, and the sum of the sizes of a program's slots
is enough. A call uses one thread, and runs the chunks of a parallel loop in order, which gives the same bits.
"""

from __future__ import annotations

from polyad.backends.cpu.llvm.builder import Module, function_of
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand, Type
from polyad.backends.cpu.runtime import memory, status
from polyad.backends.cpu.runtime.fourier import tables

_LINE = 64
# What a block takes beyond its size: a line for its header, and the rest of its last line.
OVERHEAD = 2 * _LINE
# The words of an arena, which the status has as its context: its unused part, and lists of idle blocks and of tables.
_NEXT, _ROOM, _IDLE, _TABLES = range(4)
# The words before a block. RAW is what `malloc` gave, or null.
_CAPACITY, _RAW, _ARENA, _LINK, _KEY = range(-1, -6, -1)


def _get(thing: Operand, word: int, type: Type = PTR) -> Operand:
    return function_of(thing).load(type, thing.offset(word, I64))


def _set(thing: Operand, word: int, value: Operand) -> None:
    function_of(thing).store(thing.offset(word, I64), value)


def _aligned(address: Operand) -> Operand:
    return address.offset(-address.to(I64) & _LINE - 1)


def open_arena(workspace: Operand, size: Operand) -> Operand:
    """`size` counts one `OVERHEAD` for aligning the workspace."""
    function = function_of(workspace)
    room, null = workspace.eq(0).select(0, size - OVERHEAD), function.operand(0, PTR)
    return function.pack([_aligned(workspace), room, null, null])


def release_tables(arena: Operand) -> None:
    function = function_of(arena)
    with function.forever() as end:
        function.jump(end, (table := _get(arena, _TABLES)).eq(0))
        _set(arena, _TABLES, _get(table, _LINK))
        function.run("memory.release", table)


def _first_with(head: Operand, word: int, wanted: Operand) -> Operand:
    """The place in a list that points to the first block with this word, or else to null."""
    function = function_of(head)
    place = function.variable(PTR, head)
    with function.forever() as end:
        function.jump(end, (block := function.load(PTR, place.get())).eq(0))
        function.jump(end, _get(block, word, I64).eq(wanted))
        place.set(block.offset(_LINK, I64))
    return place.get()


def _define_obtain(module: Module) -> None:
    """obtain(size, arena, whether the size is one that the workspace has counted on)"""
    function = module.function("obtain", PTR, [I64, PTR, I64])
    wanted, arena, is_counted = function.parameters
    size = wanted + (_LINE - 1) & -_LINE

    def give(start: Operand, raw: Operand) -> None:
        block = start.offset(_LINE)
        for word, value in (_CAPACITY, size), (_RAW, raw), (_ARENA, arena):
            _set(block, word, value)
        function.give(block)

    with function.when(wanted < 0):
        function.give(0)
    with function.when(is_counted.ne(0)):
        place = _first_with(arena.offset(_IDLE, I64), _CAPACITY, size)
        with function.when((idle := function.load(PTR, place)).ne(0)):
            function.store(place, _get(idle, _LINK))
            function.give(idle)
        with function.when((left := _get(arena, _ROOM, I64) - _LINE - size) >= 0):
            _set(arena, _NEXT, (start := _get(arena, _NEXT)).offset(_LINE + size))
            _set(arena, _ROOM, left)
            give(start, function.operand(0, PTR))
    with function.when((raw := function.call("malloc", PTR, size + OVERHEAD)).eq(0)):
        function.give(0)
    give(_aligned(raw), raw)


def _define_release(module: Module) -> None:
    function = module.function("release", None, [PTR])
    (block,) = function.parameters
    with function.when(block.eq(0)):
        function.give()
    with function.when((raw := _get(block, _RAW)).ne(0)):
        function.run("free", raw)
        function.give()
    _set(block, _LINK, _get(arena := _get(block, _ARENA), _IDLE))
    _set(arena, _IDLE, block)


def _memory() -> Module:
    def obtain(size: Operand, report: Operand, growing: bool) -> Operand:
        function = function_of(size)
        return function.call("obtain", PTR, size, _get(report, status.CONTEXT), function.operand(not growing, I64))

    module = Module()
    _define_obtain(module)
    _define_release(module)
    memory.define_reserving(module, obtain)
    module.function("optional", PTR, [I64]).give(0)
    module.function("discard", None, [PTR])
    return module


def _pool() -> Module:
    module = Module()
    module.function("threads", I64, []).give(1)
    function = module.function("run", None, [PTR, PTR, I64, PTR])
    job, environment, chunks, _ = function.parameters
    with function.loop(0, chunks) as chunk:
        function.run(job, environment, chunk)
    return module


def _keys() -> Module:
    """C has no source of entropy, so beside the counter go the time and the addresses that this process was given."""
    module = Module()
    module.reserve("count", 8)
    function = module.function("take", None, [PTR])
    (key,), count = function.parameters, function.address("count")
    _set(key, 0, function.atomic("add", count, 1) + (count.to(I64) << 20))
    _set(key, 1, function.call("time", I64, function.operand(0, PTR)) ^ function.stack(I64).to(I64) << 24)
    return module


MODULES = {"memory": _memory, "pool": _pool, "keys": _keys}


def keep_tables_for_one_call(fourier: Module, real: Type) -> None:
    """Put other functions in place of those that cache the tables of Fourier transforms."""
    fourier.function("keep", None, [PTR])
    function = fourier.function("take", PTR, [PTR, I64])
    (report, key), null = function.parameters, function.operand(0, PTR)
    label = key * 2 + int(real.bits == 64)  # Both precisions share the list.
    head = _get(report, status.CONTEXT).offset(_TABLES, I64)
    with function.when((known := function.load(PTR, _first_with(head, _KEY, label))).ne(0)):
        function.give(known)
    table = function.call("memory.reserve", PTR, null, tables.bytes_for(key, real), report, null)
    with function.when(table.eq(0)):
        function.give(0)
    _set(table, _KEY, label)
    _set(table, _LINK, function.load(PTR, head))
    function.store(head, table)
    function.give(tables.fill(report, table, key, real).select(table, 0))
