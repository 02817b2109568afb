"""The allocator of compiled code.

Blocks are aligned to a cache line, and know their capacity. A few large ones are kept when released, because
the system would take their pages back, and faulting them in again costs more than most kernels do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from polyad.backends.cpu.llvm.builder import Function, Module, function_of
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand, Type
from polyad.backends.cpu.runtime import status

_LINE = 64
_LEAST_KEPT, _MOST_KEPT_BYTES, _KEPT_BLOCKS = 64 << 10, 256 << 20, 32
# The words of `counters`.
LIVE, PEAK, ALLOCATIONS, _KEPT_BYTES, _NEXT = range(5)

# Emits the code that gives a block or null, for a size, the status, and whether the block is one that grows.
Obtain = Callable[[Operand, Operand, bool], Operand]


def _capacity(function: Function, block: Operand) -> Operand:
    return function.load(I64, block.offset(-1, I64))


def _counter(function: Function, which: int) -> Operand:
    return function.address("counters").offset(which, I64)


def _free(function: Function, block: Operand) -> None:
    function.run("free", function.load(PTR, block.offset(-2, I64)))


def _define_keep(module: Module) -> None:
    """keep(block, place): put a block among those kept, and free the one that was there."""
    function = module.function("keep", None, [PTR, PTR])
    block, place = function.parameters
    old = function.atomic("xchg", place, block.to(I64)).to(PTR)
    with function.when(old.ne(0)):
        function.atomic("sub", _counter(function, _KEPT_BYTES), _capacity(function, old))
        _free(function, old)


def _define_obtain(module: Module) -> None:
    """obtain(size): a kept block that fits, or a new one, or null."""
    function = module.function("obtain", PTR, [I64])
    (size,) = function.parameters
    with function.when(size >= _LEAST_KEPT), function.loop(0, _KEPT_BLOCKS) as position:
        place = function.address("kept").offset(position, I64)
        with function.when(function.atomic_load(place).ne(0)):
            block = function.atomic("xchg", place, 0).to(PTR)
            with function.when(block.ne(0)):
                capacity = _capacity(function, block)
                with function.when((capacity >= size) & (capacity <= size + (size >> 2))):
                    function.atomic("sub", _counter(function, _KEPT_BYTES), capacity)
                    function.give(block)
                function.run("keep", block, place)
    raw = function.call("malloc", PTR, size + (_LINE + 16))
    with function.when(raw.eq(0)):
        function.give(0)
    block = raw.offset(16 + (-16 - raw.to(I64) & _LINE - 1))
    function.store(block.offset(-2, I64), raw)
    function.store(block.offset(-1, I64), size)
    function.give(block)


def _define_release(module: Module) -> None:
    function = module.function("release", None, [PTR])
    (block,) = function.parameters
    with function.when(block.eq(0)):
        function.give()
    capacity = _capacity(function, block)
    function.atomic("sub", _counter(function, LIVE), capacity)
    with function.when((capacity < _LEAST_KEPT) | (capacity > _MOST_KEPT_BYTES)):
        _free(function, block)
        function.give()
    total = _counter(function, _KEPT_BYTES)

    def next_place() -> Operand:
        return function.address("kept").offset(function.atomic("add", _counter(function, _NEXT), 1) % _KEPT_BLOCKS, I64)

    function.atomic("add", total, capacity)
    with function.loop(0, _KEPT_BLOCKS), function.when(function.atomic_load(total) > _MOST_KEPT_BYTES):
        function.run("keep", function.operand(0, PTR), next_place())
    with function.loop(0, _KEPT_BLOCKS), function.when(function.compare_and_swap(next_place(), 0, block.to(I64))):
        function.give()
    function.run("keep", block, next_place())


def _counted(size: Operand, report: Operand, growing: bool) -> Operand:
    function = function_of(size)
    with function.when((block := function.call("obtain", PTR, size)).ne(0)):
        capacity = _capacity(function, block)
        peak, live = _counter(function, PEAK), _counter(function, LIVE)
        function.atomic("max", peak, function.atomic("add", live, capacity) + capacity)
        function.atomic("add", _counter(function, ALLOCATIONS), 1)
    return block


def define_reserving(module: Module, obtain: Obtain) -> None:
    """reserve and grow(block or null, size, status, failure): a block of at least that size, or null.

    Either way the old one is released. Growing keeps its contents. On failure, the status takes the outcome and the
    details that `failure` holds, laid out as a status is. If that is null, the outcome is NO_MEMORY and the one detail
    is the size.
    """
    _define_reserve(module, "reserve", obtain, growing=False)
    _define_reserve(module, "grow", obtain, growing=True)


def _define_reserve(module: Module, name: str, obtain: Obtain, growing: bool) -> None:
    function = module.function(name, PTR, [PTR, I64, PTR, PTR])
    old, size, report, failure = function.parameters
    with function.when(old.ne(0)), function.when(_capacity(function, old) >= size):
        function.give(old)
    if not growing:
        function.run("release", old)
    block = obtain(size, report, growing)
    if growing:
        with function.when(block.ne(0)):
            function.copy(block, old, _capacity(function, old))
        function.run("release", old)
    with function.when(block.eq(0)), function.when(function.compare_and_swap(report, status.OK, status.NO_MEMORY)):
        details = report.offset(status.DETAILS, I64)
        function.store(details, size)
        with function.when(failure.ne(0)):
            function.atomic("xchg", report, function.load(I64, failure))
            function.copy(details, failure.offset(status.DETAILS, I64), function.operand(8 * status.MOST_DETAILS, I64))
    function.give(block)


def definition() -> Module:
    module = Module()
    module.reserve("counters", _LINE)
    module.reserve("kept", 8 * _KEPT_BLOCKS)
    live = module.function("live", I64, [])
    live.give(live.atomic_load(_counter(live, LIVE)))
    _define_keep(module)
    _define_obtain(module)
    _define_release(module)
    define_reserving(module, _counted)
    optional = module.function("optional", PTR, [I64])  # For a copy that the caller can do without. It may be null.
    optional.give(optional.call("malloc", PTR, *optional.parameters))
    discard = module.function("discard", None, [PTR])
    discard.run("free", *discard.parameters)
    return module


@contextmanager
def scratch(report: Operand, count: Operand, element: Type) -> Iterator[Operand]:
    """A block for a routine of the run time. The body is skipped if there is no memory."""
    function, null = function_of(report), report.function.operand(0, PTR)
    block = function.call("memory.reserve", PTR, null, count * (element.bits * element.lanes // 8), report, null)
    with function.when(block.ne(0)):
        yield block
        function.run("memory.release", block)
