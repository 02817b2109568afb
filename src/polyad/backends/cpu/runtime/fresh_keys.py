"""Keys that never repeat in a process: a counter beside another word. Whoever loads this fills `state` at random."""

from __future__ import annotations

from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import I64, PTR

STATE_BYTES = 16


def definition() -> Module:
    module = Module()
    module.reserve("state", STATE_BYTES)
    function = module.function("take", None, [PTR])
    state, (key,) = function.address("state"), function.parameters
    function.store(key, function.atomic("add", state, 1))
    function.store(key.offset(1, I64), function.load(I64, state.offset(1, I64)))
    return module
