"""The two ways back into Python that a status holds: polling for Ctrl-C, and callbacks.

Python only notes a signal, and handles it when the main thread next asks. So on that thread a poll now and then takes
the GIL and runs Python's handlers, whichever those are. An exception, from a handler or from a callback, stays set for
the entry point. By way of ctypes, one that a signal raised could be dropped.
"""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import I32, I64, PTR
from polyad.backends.cpu.runtime import status, system
from polyad.compiler.target import Target
from polyad.ir.expressions import DType

# Taking the GIL from a busy thread takes 5 ms.
_NANOSECONDS_BETWEEN_CHECKS = 50_000_000


def define_poll(module: Module, target: Target) -> None:
    module.reserve("state", 16)
    function = module.function("poll", None, [PTR])
    (report,), calls = function.parameters, system.calls(function, target)
    main, due = (function.address("state").offset(k, I64) for k in range(2))
    is_main = calls.this_thread().eq(function.load(I64, main))
    with function.when(is_main & function.atomic_load(report).ne(status.INTERRUPTED)):
        now = calls.nanoseconds()
        with function.when(now >= function.load(I64, due)):
            function.store(due, now + _NANOSECONDS_BETWEEN_CHECKS)
            held = function.call("PyGILState_Ensure", I32)
            with function.when(function.call("PyErr_CheckSignals", I32).ne(0)):
                function.atomic("xchg", report, status.INTERRUPTED)
            function.run("PyGILState_Release", held)


def state() -> bytes:
    """What `poll` starts with."""
    return bytes(ctypes.c_uint64(threading.main_thread().ident or 0))


def define_call(module: Module) -> None:
    """The context is a Python function of the words, as bytes."""
    function = module.function("call_host", None, [PTR, PTR, I64])
    report, words, count = function.parameters
    held = function.call("PyGILState_Ensure", I32)
    message = function.call("PyBytes_FromStringAndSize", PTR, words, 8 * count)
    result = function.variable(PTR, 0)
    with function.when(message.ne(0)):
        context = function.load(PTR, report.offset(status.CONTEXT, I64))
        result.set(function.call("PyObject_CallOneArg", PTR, context, message))
    for reference in message, result.get():
        function.run("Py_DecRef", reference)
    function.run("PyGILState_Release", held)
    with function.when(result.get().eq(0)):
        function.compare_and_swap(report, status.OK, status.INTERRUPTED)


class HostFunction(NamedTuple):
    """A callback, with the rank and dtype of each of its buffers. So many of those are its `operands`."""

    function: Callable[..., Sequence[Any]]
    buffers: list[tuple[int, DType]]
    operands: int


def serve(calls: Sequence[HostFunction], message: bytes) -> None:
    """Run a callback on views of native buffers."""
    table = memoryview(message).cast("q").tolist()
    call, arrays, position = calls[table[0]], [], 1
    for rank, dtype in call.buffers:
        address, *shape = table[position : position + 1 + rank]
        position += 1 + rank
        raw = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
        arrays.append(np.ndarray(shape, dtype, memoryview(raw)))
    operands, places = arrays[: call.operands], arrays[call.operands :]
    for place, result in zip(places, call.function(operands, [p.shape for p in places]), strict=True):
        place[...] = result
