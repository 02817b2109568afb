"""Keys that never repeat in a process: a counter that starts at random, beside a word that is random too."""

from __future__ import annotations

import ctypes
import functools
import os

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import I64, PTR
from polyad.backends.cpu.runtime import linker
from polyad.ir.loops import Buffer

_STATE_BYTES = 16


def fresh_key(frame: Frame, key: Buffer, options: tuple[()]) -> None:
    frame.function.run("keys.take", frame.pointer(key))


@functools.cache
def _library() -> linker.Library:
    module = Module()
    module.reserve("state", _STATE_BYTES)
    function = module.function("take", None, [PTR])
    state, (key,) = function.address("state"), function.parameters
    function.store(key, function.atomic("add", state, 1))
    function.store(key.offset(1, I64), function.load(I64, state.offset(1, I64)))
    library = linker.load_forever(module)
    address = library["state"]

    def seed() -> None:
        ctypes.memmove(address, os.urandom(_STATE_BYTES), _STATE_BYTES)

    seed()
    os.register_at_fork(after_in_child=seed)  # Or a child would draw what its parent draws.
    return library


@linker.provides("keys")
def _address(name: str) -> int:
    return _library()[name]
