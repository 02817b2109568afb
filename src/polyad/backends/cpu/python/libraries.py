"""The run time in this process: for each name that a program imports, the code is loaded when first linked."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.machine import host
from polyad.backends.cpu.python import linker
from polyad.backends.cpu.runtime import fresh_keys, memory, pool
from polyad.backends.cpu.runtime.catalogue import part_for
from polyad.quotas import hold_blas_to_the_quota, thread_count
from polyad.system import at_fork


def load(module: Module) -> tuple[linker.Library, bool]:
    """The module's code, linked to the run time, and whether it had to be generated."""
    return linker.load(str(module), lambda: linker.compiled(module), address)


def load_forever(name: str, define: Callable[..., Module], *arguments: Any) -> linker.Library:
    """Fixed code, which depends on nothing but its name and the machine."""
    library, _ = linker.load(name, lambda: linker.compiled(define(*arguments)), address)
    # Arrays and worker threads need this code until the process ends, so it must outlast the interpreter.
    linker.keep_forever(library)
    return library


@functools.cache
def address(name: str) -> int:
    if part := part_for(name, host()):
        return load_forever(part.key, part.define)[part.function]
    match name.split("."):
        case "memory", function:
            return _memory()[function]
        case "pool", function:
            return _pool()[function]
        case "keys", "take":
            library = load_forever(name, fresh_keys.definition)
            return with_state(library, lambda: os.urandom(fresh_keys.STATE_BYTES))["take"]
        case ("blas" | "lapack") as library, routine:  # SciPy is slow to import, and most programs do without it.
            exports = importlib.import_module(f"scipy.linalg.cython_{library}").__pyx_capi__
            hold_blas_to_the_quota()
            return linker.capsule_pointer(exports[routine])
        case "special", function:
            return _from_scipy_special(function)
    raise AssertionError(f"the run time has no {name}")


def _from_scipy_special(name: str) -> int:
    # A function with several types has a numbered export for each, and the numbers vary by release.
    for export, capsule in importlib.import_module("scipy.special.cython_special").__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", export):
            signature = linker.capsule_name(capsule)
            if re.fullmatch(rb"double \((double, )+int __pyx_skip_dispatch\)", signature or b""):
                return linker.capsule_pointer(capsule)
    raise ImportError(f"this SciPy does not export a float64 {name} from scipy.special.cython_special")


def with_state(library: linker.Library, state: Callable[[], bytes]) -> linker.Library:
    """Fill the library's global `state`, as each forked child does again."""
    place = library["state"]

    def fill() -> None:
        ctypes.memmove(place, raw := state(), len(raw))

    fill()
    at_fork(after_in_child=fill)
    return library


@functools.cache
def _memory() -> linker.Library:
    return load_forever("memory", memory.definition)


@functools.cache
def _pool() -> linker.Library:
    idle = np.array([thread_count() - 1, *[0] * (pool.WORDS - 1)], np.int64)
    return with_state(load_forever("pool", pool.definition, host()), idle.tobytes)


class Usage(NamedTuple):
    live: int
    peak: int
    allocations: int


def memory_usage() -> Usage:
    """The bytes in use now, and the most in use and the blocks allocated since this was last called."""
    counters = (ctypes.c_int64 * 3).from_address(_memory()["counters"])
    found = Usage(counters[memory.LIVE], counters[memory.PEAK], counters[memory.ALLOCATIONS])
    counters[memory.PEAK], counters[memory.ALLOCATIONS] = found.live, 0
    return found
