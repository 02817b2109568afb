"""Memory stays flat over many calls and many discarded functions. `--full` runs a million, and thousands."""

import collections
import contextlib
import ctypes
import gc
import itertools
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.python import linker
from polyad.backends.cpu.python.libraries import memory_usage
from polyad.ir import expressions, layout
from polyad.shapes import bounds, interning, polynomial

X = np.ones(5)
# Each keeps a fixed number of its latest results.
BOUNDED = [
    thing
    for module in (bounds, polynomial, expressions, layout)
    for thing in vars(module).values()
    if hasattr(thing, "cache_info") and thing.cache_info().maxsize
]


class Heap(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ["a", "b", "c", "d", "mapped", "e", "f", "in_use", "g", "h"])


def heap_bytes():
    """What C's allocator has handed out, to LLVM and NumPy among others."""
    read = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))
    return (heap := read()).in_use + heap.mapped


def census():
    for cache in BOUNDED:
        cache.cache_clear()
    gc.collect()
    interning._sweep()
    linker._unload_discarded()
    sys._clear_type_cache()
    gc.collect()  # This also empties Python's free lists.
    return {
        "objects": sys.getallocatedblocks(),
        "heap": heap_bytes() - sys.getsizeof(interning._table),
        "arrays": memory_usage().live,
        "interned": len(interning._table),
        "libraries": len(linker._loaded),
        "code": Path("/proc/self/maps").read_text().count(" r-xp 00000000 00:00 0"),
    }


def growth(step, count, warming):
    """What `count` steps leave behind, after `warming` others."""
    counts = []
    gc.freeze()  # Or each collection would walk all that other tests have left.
    try:
        for steps in range(warming), range(warming, warming + count):
            collections.deque(map(step, steps), 0)
            counts.append(census())
    finally:
        gc.unfreeze()
    return {name: counts[1][name] - counts[0][name] for name in counts[0]}


def suppressing(f, *args):
    with contextlib.suppress(IndexError, KeyError):
        f(*args)


pair = pa.jit(lambda p, k: {"sum": p["x"].sum() * k, "twice": p["x"] * 2})
double, pick = pa.jit(lambda x: x * 2), pa.jit(lambda x, i: x[i])
sized = pa.jit(lambda x: x[x > 0].sum())
calling = pa.jit(lambda x, fails: pa.pure_callback(lambda y, fails: {False: y}[bool(fails)], x, x, fails))
LENGTHS = [np.ones(n) for n in range(2, 40)]
CALLS = {
    "warm": (lambda k: double(X), 1),
    "trees and numbers": (lambda k: pair({"x": X}, k + 0.5), 1),
    "sizes": (lambda k: sized(LENGTHS[k % len(LENGTHS)]), 1),
    "layouts": (lambda k: double(X[::-1]), 10),
    "failures": (lambda k: suppressing(pick, X, 5), 10),
    "callbacks": (lambda k: suppressing(calling, X, k % 2 == 0), 10),
    "eager derivatives": (lambda k: pa.grad(lambda x: pnp.sin(double(x)).sum())(X), 50),
    "eager loops": (lambda k: lax.fori_loop(0, 3, lambda _, x: x * (k + 0.5), X), 100),
}


@pytest.mark.parametrize("kind", CALLS)
def test_calls_leave_nothing_behind(kind, request):
    step, cost = CALLS[kind]
    count = (1_000_000 if request.config.getoption("full") else 20_000) // cost
    grown = growth(step, count, 100)
    assert grown.pop("objects") < 100 and grown.pop("heap") < 16 << 10
    assert max(grown.values()) <= 0, grown


def test_calls_keep_no_reference_to_what_they_are_given():
    x = np.ones(5)
    things = x, x.dtype, None, True, False
    pair({"x": x}, 1.5), pair({"x": x}, 1.5)
    gc.collect(0)
    before = list(map(sys.getrefcount, things))
    for _ in range(5000):
        pair({"x": x}, 1.5)
    assert sys.getrefcount(x) == before[0]
    assert all(abs(sys.getrefcount(thing) - count) < 1000 for thing, count in zip(things[1:], before[1:], strict=True))


def test_discarded_functions_leave_nothing_behind(request, monkeypatch):
    monkeypatch.setenv("POLYAD_CACHE_DIR", "")
    factors = itertools.count(3_000_001)

    def step(k):
        factor = next(factors)
        # A guard leads from its symbol back to itself, and so does an update that reads its own tensor.
        total = lambda x: (x[1:] * x[:-1] * factor).sum() + pnp.cumsum(x[1:])[0]
        f = pa.jit(pa.grad(total), shapes=[None, (f"n{k}",)][k % 2])
        assert f(X)[0] == factor and f.stats().compiles == 1

    count = 3200 if request.config.getoption("full") else 32
    grown = growth(step, count, 16)
    # Each time that it runs passes, llvmlite loses 1.5 KB.
    assert grown.pop("objects") < 100 and grown.pop("heap") < count * 1600 + (200 << 10)
    assert max(grown.values()) <= 0, grown


def test_a_discarded_function_frees_its_constants_while_its_results_live():
    constant = pnp.arange(1000.0)
    f, alive = pa.jit(lambda x, c=constant: x + c), weakref.ref(np.asarray(constant).base)
    result = f(1.0)
    del f, constant
    gc.collect()
    assert alive() is None and result[-1] == 1000


def test_a_function_keeps_a_bounded_number_of_variants(monkeypatch):
    monkeypatch.setattr("polyad.dispatch.dispatcher.MOST_VARIANTS", 8)
    f = pa.jit(lambda x, factor: x * factor, static_argnums=1)
    grown = growth(lambda k: f(X, k + 0.5), 200, 300)
    assert grown["objects"] < 100 and grown["libraries"] <= 0
