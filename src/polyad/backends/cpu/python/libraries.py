"""The run time in this process: for each name that a program imports, the code is loaded when first linked."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyad.backends.cpu import maths
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.machine import host
from polyad.backends.cpu.llvm.operands import Type
from polyad.backends.cpu.python import linker
from polyad.backends.cpu.runtime import fresh_keys, matrix_products, memory, nan_search, pool, sorting
from polyad.compiler.loop_passes.parallelize import MOST_CHUNKS


def load(module: Module) -> tuple[linker.Library, bool]:
    """The module's code, linked to the run time, and whether it had to be generated."""
    return linker.load(module, address)


def load_forever(module: Module) -> linker.Library:
    library, _ = load(module)
    # Arrays and worker threads need this code until the process ends, so it must outlast the interpreter.
    linker.keep_forever(library)
    return library


@functools.cache
def address(name: str) -> int:
    match name.split("."):
        case "memory", function:
            return _memory()[function]
        case "pool", "run":
            idle = np.array([min(thread_count(), MOST_CHUNKS) - 1, *[0] * (pool.WORDS - 1)], np.int64)
            return with_state(pool.definition(), idle.tobytes)["run"]
        case "keys", "take":
            return with_state(fresh_keys.definition(), lambda: os.urandom(fresh_keys.STATE_BYTES))["take"]
        case "nans", function:
            return load_forever(nan_search.definition())[function]
        case "sort", dtype:
            return load_forever(sorting.definition(np.dtype(dtype)))["argsort"]
        case "product", type:
            return load_forever(matrix_products.definition(int(type[1:]), host().register_bytes))["run"]
        case "maths", function, type:
            lanes, _, bits = type.removeprefix("v").partition("f")
            return load_forever(maths.definition(function, Type("f", int(bits), int(lanes or 1))))[name]
        case ("blas" | "lapack") as library, routine:  # SciPy is slow to import, and most programs do without it.
            exports = importlib.import_module(f"scipy.linalg.cython_{library}").__pyx_capi__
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


def with_state(module: Module, state: Callable[[], bytes]) -> linker.Library:
    """Load a module and fill its global `state`, as each forked child does again."""
    library = load_forever(module)
    place = library["state"]

    def fill() -> None:
        ctypes.memmove(place, raw := state(), len(raw))

    fill()
    os.register_at_fork(after_in_child=fill)
    return library


def thread_count() -> int:
    chosen = os.environ.get("POLYAD_NUM_THREADS")
    if not chosen:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not chosen.isdecimal() or int(chosen) < 1:
        raise ValueError(f"POLYAD_NUM_THREADS must be a positive integer, not {chosen!r}")
    return int(chosen)


@functools.cache
def _memory() -> linker.Library:
    return load_forever(memory.definition())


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
