"""Searching a derivative that is in memory for a NaN, by code that is compiled once."""

from __future__ import annotations

import functools

from polyad.backends.cpu.llvm.builder import Module, function_of
from polyad.backends.cpu.llvm.operands import BOOL, I64, PTR, Operand, Type
from polyad.backends.cpu.runtime import pool

_CHUNK_BYTES = 512 << 10
_BYTES_AT_ONCE = 128


def _search(first: Operand, stop: Operand, start: Operand, size: Operand, found: Operand, bits: int) -> None:
    function, end = function_of(first), (stop * _BYTES_AT_ONCE).min(size)
    whole = end & -_BYTES_AT_ONCE
    for begin, last, step in (first * _BYTES_AT_ONCE, whole, _BYTES_AT_ONCE), (whole, end, bits // 8):
        with function.loop(begin, last, step) as position:
            x = function.load(Type("f", bits, 8 * step // bits), start.offset(position))
            with function.when(x.ne(x).any()):
                function.atomic("xchg", found, 1)
                function.give()


def definition() -> Module:
    module = Module()
    for bits in 32, 64:
        function = module.function(f"find{bits}", BOOL, [PTR, I64])
        (start, size), found = function.parameters, function.variable(I64, 0)
        pieces, search = (size + _BYTES_AT_ONCE - 1) / _BYTES_AT_ONCE, functools.partial(_search, bits=bits)
        pool.share(pieces, size / _CHUNK_BYTES, search, start, size, found.address)
        function.give(found.get().ne(0))
    return module
