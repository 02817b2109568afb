"""Searching a derivative that is in memory for a NaN, by code that is compiled once."""

from __future__ import annotations

from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import BOOL, I64, PTR, Type

_BYTES_AT_ONCE = 128


def definition() -> Module:
    module = Module()
    for bits in 32, 64:
        function = module.function(f"find{bits}", BOOL, [PTR, I64])
        start, size = function.parameters
        whole = size & -_BYTES_AT_ONCE
        for first, last, step in (0, whole, _BYTES_AT_ONCE), (whole, size, bits // 8):
            with function.loop(first, last, step) as position:
                x = function.load(Type("f", bits, 8 * step // bits), start.offset(position))
                with function.when(x.ne(x).any()):
                    function.give(1)
        function.give(0)
    return module
