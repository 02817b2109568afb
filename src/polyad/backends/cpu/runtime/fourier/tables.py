"""Tables that depend only on a length, and the cache that keeps the latest.

Whoever uses a table takes it out of the cache and puts it back afterwards. So none is freed while in use, and there is
no lock. Two threads that want the same one at once each end up with a copy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from polyad.backends.cpu.llvm.builder import Function, Module, function_of
from polyad.backends.cpu.llvm.operands import F64, I64, PTR, Like, Operand, Type
from polyad.backends.cpu.runtime import status
from polyad.backends.cpu.runtime.fourier.numbers import Complex, pair_of

# A key has one of these sets of places. The two words before a table are its key and its bytes.
_SET_BITS, _WAYS, _HEADER = 4, 16, 16
_MOST_KEPT_BYTES = 64 << 20
# One root in so many, or in a short table each, comes from the C library.
_MOST_BLOCK = 256


@contextmanager
def taken(report: Operand, key: Operand) -> Iterator[Operand]:
    """The roots of unity for a length, or for its negative what `fill_chirp` gives. Skips the body if memory fails."""
    function = function_of(report)
    with function.when((table := function.call("take", PTR, report, key)).ne(0)):
        yield table
        function.run("keep", table)


def root(turns: Operand, length: Operand) -> Complex:
    """exp(-2 pi i turns / length), in double precision. The C library gets an angle of at most pi/4."""
    function = function_of(turns)
    quarters = (8 * turns + length) / (2 * length.max(1))
    rest, whole = (4 * turns - quarters * length).to(F64), length.to(F64)
    angle = (part := rest / whole) * (right := math.pi / 2)
    # What the quotient, the product and pi lost to rounding.
    lost = part.intrinsic("fma", -whole, rest) / whole * right + part.intrinsic("fma", right, -angle)
    z = Complex(function.call("cos", F64, angle), -function.call("sin", F64, angle))
    z = z.plus(z.turned(), lost + part * math.cos(right))
    for bit, other in (1, Complex.turned), (2, lambda z: z.scaled(-1, -1)):
        is_set, turned = (quarters & bit).ne(0), other(z)
        z = Complex(is_set.select(turned.re, z.re), is_set.select(turned.im, z.im))
    return z


def rounded(z: Complex, real: Type) -> Complex:
    return Complex(z.re.to(real), z.im.to(real))


def _fill_roots(function: Function, real: Type, table: Operand, length: Operand) -> None:
    """A root is a nearby one plus a small multiple of it, which costs next to no accuracy."""
    block, steps = (length / _MOST_BLOCK).max(1).min(_MOST_BLOCK), function.stack(pair_of(F64), _MOST_BLOCK)
    with function.loop(0, block) as k:
        half = root(k, 2 * length)
        Complex(-2 * half.im * half.im, root(k, length).im).store(steps, k)
    with function.loop(0, (length + block - 1) / block) as number:
        nearby = root(first := number * block, length)
        with function.loop(0, block.min(length - first)) as k:
            rounded(nearby + nearby * Complex.load(F64, steps, k), real).store(table, first + k)


def _places(key: Operand) -> Operand:
    """Each place is a table or null, and then a hint of its key."""
    number = ((key * -0x61C8864680B583EB).view("u") >> 64 - _SET_BITS).view("i")
    return function_of(key).address("kept").offset(number * (2 * _WAYS), I64)


def _count_bytes(function: Function, table: Operand, sign: Like) -> Operand:
    change = function.load(I64, table.offset(-1, I64)) * sign
    return function.atomic("add", function.address("kept_bytes"), change) + change


def _define_keep(module: Module) -> None:
    """keep(table). If its set is full, or the cache is, others make way in turn."""
    function = module.function("keep", None, [PTR])
    (table,) = function.parameters
    places = _places(key := function.load(I64, table.offset(-2, I64)))

    def replace(place: Operand, new: Operand) -> None:
        with function.when((old := function.atomic("xchg", place, new.to(I64)).to(PTR)).ne(0)):
            _count_bytes(function, old, -1)
            function.run("free", old.offset(-_HEADER))

    def in_turn(among: int) -> Operand:
        return 2 * (function.atomic("add", function.address("turn"), 1) & among - 1)

    with function.when(function.load(I64, table.offset(-1, I64)) > _MOST_KEPT_BYTES):
        function.run("free", table.offset(-_HEADER))
        function.give()
    with function.when(_count_bytes(function, table, 1) > _MOST_KEPT_BYTES), function.loop(0, _WAYS << _SET_BITS):
        is_full = function.atomic_load(function.address("kept_bytes")) > _MOST_KEPT_BYTES
        with function.when(is_full):
            replace(function.address("kept").offset(in_turn(_WAYS << _SET_BITS), I64), function.operand(0, I64))
    with function.loop(0, 2 * _WAYS, 2) as way:
        place = places.offset(way, I64)
        with function.when(function.compare_and_swap(place, 0, table.to(I64))):
            function.store(place.offset(1, I64), key)
            function.give()
    replace(place := places.offset(in_turn(_WAYS), I64), table)
    function.store(place.offset(1, I64), key)


def _define_take(module: Module, real: Type) -> None:
    """take(status, key): the table, or null."""
    function = module.function("take", PTR, [PTR, I64])
    report, key = function.parameters
    with function.loop(0, 2 * _WAYS, 2) as way:
        place = _places(key).offset(way, I64)
        with function.when(function.load(I64, place.offset(1, I64)).eq(key)):
            table = function.atomic("xchg", place, 0).to(PTR)
            with function.when(table.ne(0)):
                _count_bytes(function, table, -1)
                with function.when(function.load(I64, table.offset(-2, I64)).eq(key)):
                    function.give(table)
                function.run("keep", table)
    size = bytes_for(key, real)
    with function.when((block := function.call("malloc", PTR, size + _HEADER)).eq(0)):
        with function.when(function.compare_and_swap(report, status.OK, status.NO_MEMORY)):
            function.store(report.offset(status.DETAILS, I64), size)
        function.give(0)
    table = function.pack([key, size], block).offset(_HEADER)
    with function.when(~fill(report, table, key, real)):
        function.run("free", block)
        function.give(0)
    function.give(table)


def bytes_for(key: Operand, real: Type) -> Operand:
    return (key > 0).select(key, function_of(key).call("padded", I64, abs(key)) - key) * (2 * real.bits // 8)


def fill(report: Operand, table: Operand, key: Operand, real: Type) -> Operand:
    """Gives whether that worked."""
    function = function_of(key)
    with function.when(key > 0):
        _fill_roots(function, real, table, key)
    with function.when(key <= 0):
        function.run("fill_chirp", report, table, -key)
    return (key > 0) | function.atomic_load(report).eq(status.OK)


def define(module: Module, vector: Type) -> None:
    module.reserve("kept", 16 * _WAYS << _SET_BITS)
    module.reserve("kept_bytes", 8)
    module.reserve("turn", 8)
    _define_keep(module)
    _define_take(module, vector.times(1))
