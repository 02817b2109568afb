"""Searching a derivative that is in memory for a NaN, by code that is compiled once."""

from __future__ import annotations

import functools

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import BOOL, I64, PTR, Type
from polyad.backends.cpu.runtime import linker
from polyad.core import dtypes
from polyad.ir.loops import Buffer

_BYTES_AT_ONCE = 128


def find_nan(frame: Frame, x: Buffer, _: object) -> None:
    bits = 8 * dtypes.real_part(x.dtype).itemsize
    found = frame.function.call(f"nans.find{bits}", BOOL, frame.pointer(x), frame.bytes(x))
    frame.function.jump(frame.exit_at_nan, found)


def _define(module: Module, bits: int) -> None:
    function = module.function(f"find{bits}", BOOL, [PTR, I64])
    start, size = function.parameters
    whole = size & -_BYTES_AT_ONCE
    for first, last, step in (0, whole, _BYTES_AT_ONCE), (whole, size, bits // 8):
        with function.loop(first, last, step) as position:
            x = function.load(Type("f", bits, 8 * step // bits), start.offset(position))
            with function.when(x.ne(x).any()):
                function.give(1)
    function.give(0)


@functools.cache
def _library() -> linker.Library:
    module = Module()
    for bits in 32, 64:
        _define(module, bits)
    return linker.load_forever(module)


@linker.provides("nans")
def _address(name: str) -> int:
    return _library()[name]
