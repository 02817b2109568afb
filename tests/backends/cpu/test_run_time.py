"""The allocator, the thread pool and the linker."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import F64, PTR
from polyad.backends.cpu.python import libraries
from polyad.backends.cpu.python.libraries import memory_usage

PROGRAM = """
import sys, numpy as np, polyad as pa, polyad.numpy as pnp
x = np.random.default_rng(0).normal(size=(200_001, 3))
g = pa.jit(pa.value_and_grad(lambda w, x: pnp.sum(pnp.tanh(x @ w))), shapes=("_", "(n, 3)"))
value, slope = g(np.ones(3), x)
print(g.stats().compiles, np.append(value, slope).tobytes().hex(), "scipy.linalg" in sys.modules)
"""


def run(program=PROGRAM, **settings):
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_another_process_loads_the_code_and_any_thread_count_gives_the_same_bits(tmp_path):
    folder = str(tmp_path / "cache")
    first, *later = (run(POLYAD_CACHE_DIR=folder, POLYAD_NUM_THREADS=count) for count in "125")
    assert first[0] == "1" and first[-1] == "False"  # Small products do not load BLAS.
    assert later == [["0", *first[1:]]] * 2
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run(POLYAD_CACHE_DIR=folder) == first


def test_a_forked_child_has_threads_of_its_own():
    child = "import os\nif os.fork() == 0:\n    os._exit(int(g(np.ones(3), x)[0] != value))\nprint(os.wait()[1])"
    assert run(PROGRAM + child, POLYAD_NUM_THREADS="2")[-1] == "0"


def test_many_threads_trace_compile_and_call():
    shared = pa.jit(lambda x: pnp.sum(pnp.sqrt(x)))

    def work(k):
        x = np.arange(100_000.0 + k)
        return shared(x) + pa.jit(pa.grad(lambda y: y ** (k % 4 + 2)))(1.0) - np.sqrt(x).sum()

    with ThreadPoolExecutor(4) as threads:
        assert_allclose(list(threads.map(work, range(12))), np.arange(12) % 4 + 2, rtol=1e-6)


def test_results_own_their_memory_and_failures_leak_none():
    f = pa.jit(lambda x, i: pnp.sort(x * x)[i] + x, shapes=("n",))
    x = np.ones(50_000)
    f(x, 0)
    before = memory_usage().live
    kept = np.asarray(f(x, 0))
    assert memory_usage().live >= before + x.nbytes
    with pytest.raises(IndexError):
        f(x, 10**6)
    assert (kept == 2).all()
    del kept
    assert memory_usage().live <= before


def test_a_loop_allocates_nothing_per_step():
    f = pa.jit(lambda x, steps: lax.fori_loop(0, steps, lambda _, y: pnp.roll(y, 1) + y.mean(), x))
    counts = []
    for steps in (3, 300):
        memory_usage()
        f(np.zeros(5000), steps)
        counts.append(memory_usage().allocations)
    assert counts[0] == counts[1]


def test_code_loads_when_the_free_pages_lie_gigabytes_apart():
    script = """
import ctypes, mmap
import numpy as np, polyad as pa

pa.jit(lambda x: x * 1.5)(np.ones(3))
libc, page, gap = ctypes.CDLL(None), mmap.PAGESIZE, 3 << 30
libc.mmap.restype = ctypes.c_ssize_t
reserve = lambda size: libc.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
start = reserve(8 * gap)
for _ in range(100_000):  # Fill the holes above it, and then leave lone pages in it.
    if reserve(page) < start:
        break
for k in range(1, 8):
    libc.munmap(ctypes.c_void_p(start + k * gap), ctypes.c_size_t(page))
print(pa.jit(lambda x: x * 2.5 + 0.25)(np.ones(3)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2.75 2.75 2.75]\n"


def test_a_variable_that_vectors_fill_out_of_order():
    """LLVM's SROA makes invalid code of this, on which its code generator ends the process."""
    module, pair = Module(), F64.times(2)
    function = module.function("reverse", None, [PTR])
    (data,), whole = function.parameters, function.stack(F64.times(8))
    for k in range(4):
        function.store(whole.offset(3 - k, pair), function.load(pair, data.offset(k, pair)))
    function.store(data, function.load(F64.times(8), whole))
    library, x = libraries.load(module)[0], np.arange(8.0)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library["reverse"])(x.ctypes.data)
    assert x.tolist() == [6, 7, 4, 5, 2, 3, 0, 1]
