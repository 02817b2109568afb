"""Threads that trace, compile and call at once, and processes that are started meanwhile."""

import faulthandler
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, threads
from polyad.shapes import interning
from polyad.shapes.polynomial import Symbol

THREADS = 6


def at_once(work):
    """`work(k)` on each thread, with Python switching between them as often as it can."""
    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def started(k):
        start.wait()
        return work(k)

    sys.setswitchinterval(1e-6)
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)  # A deadlock would never be reported.
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(started, range(THREADS)))
    finally:
        faulthandler.cancel_dump_traceback_later()
        sys.setswitchinterval(interval)


def decay(rate, x):
    step = lambda total, item: (lax.cond(item > 0, lambda: total * rate + item, lambda: total), None)
    return lax.scan(step, 0.0, x)[0]


@pytest.mark.parametrize("shapes", [None, ("", "n"), "static"], ids=str)
def test_one_function_under_different_transformations_and_sizes(shapes):
    shared = pa.jit(decay, shapes=shapes)

    def work(k):
        for n in 3 + k % 2, 5:
            powers = np.arange(n)
            value, slope = (0.5**powers).sum(), (powers * 0.5 ** (powers - 1.0)).sum()
            function, expected = [(shared, value), (pa.grad(shared), slope), (pa.jit(pa.jacfwd(shared)), slope)][k % 3]
            assert_allclose(function(0.5, np.ones(n)), expected)
            assert "variant 1" in shared.explain()

    at_once(work)
    assert gc.isenabled()


def test_each_thread_gets_its_own_results_and_errors():
    def checked(k):
        if k % 2:
            raise KeyError(int(k))
        return k

    f = pa.jit(lambda x, k: (x * pa.pure_callback(checked, k, k)).sum(), shapes=("n", ""))

    def work(k):
        x = np.ones(200_000 + k)  # Long enough for the pool, which the threads then compete for.
        for _ in range(30):
            if k % 2:
                with pytest.raises(KeyError, match=str(k)):
                    f(x, np.int64(k))
            else:
                assert f(x, np.int64(k)) == k * len(x)

    at_once(work)


def test_an_argument_that_another_thread_assigns_to():
    """Without a GIL, the array that a call has just read from the handle could be freed under it."""
    x, done, others = pnp.zeros(40), threading.Event(), [np.ones([1] * 30)] * 30  # Checking these takes a while.
    spread = pa.jit(lambda x, *_: x.max() - x.min(), shapes="static")
    spread(x, *others)

    def work(k):
        if k % 2:
            while not done.is_set():
                x[:] = k
            return 0
        try:
            return max(float(spread(x, *others)) for _ in range(20_000 if without_gil else 200))
        finally:
            done.set()

    without_gil = "free-threading" in sys.version
    assert at_once(work) == [0] * THREADS


def test_a_call_keeps_no_reference_whether_it_runs_or_declines():
    x, y = np.ones(3), pnp.ones(3) + 1
    f = pa.jit(lambda x, y, z: x + y + z, shapes="static")

    def references():
        for z in x, np.ones(1), 1.0, y:
            f(x, y, z), f(x, y, z)
        return sys.getrefcount(x), sys.getrefcount(y._value), sys.getrefcount(y._value.data)

    assert references() == references()


def test_a_trace_belongs_to_its_thread():
    def f(x):
        with ThreadPoolExecutor(1) as other:
            return x * other.submit(lambda: float(pnp.sum(pa.jit(pnp.square)(np.arange(3.0))))).result()

    assert pa.jit(pa.grad(f))(1.0) == 5


def test_threads_that_build_equal_polynomials_get_one_object(monkeypatch):
    monkeypatch.setattr(interning, "_LEAST_SWEPT", 0)
    monkeypatch.setattr(interning, "_sweep_at", 0)
    m, n = Symbol("m"), Symbol("n")
    first, *others = at_once(lambda _: [(m + k) * (n - k) for k in range(500)])
    assert all(a is b for other in others for a, b in zip(first, other, strict=True))


def test_cached_properties_wait_for_no_other_thread():
    everyone = threading.Barrier(THREADS, timeout=60)

    class Node:
        @threads.cached_property
        def number(self):
            return everyone.wait()

    nodes = [Node() for _ in range(THREADS)]
    found = at_once(lambda k: nodes[k].number)
    assert sorted(found) == list(range(THREADS)) and found == [node.number for node in nodes]


PROCESSES = """
import gc, multiprocessing, os, threading, warnings
import numpy as np, polyad as pa, polyad.numpy as pnp

total = pa.jit(lambda x: pnp.sqrt(x * x).sum(), shapes=("n",))


def work(k):
    fresh = pa.jit(lambda x: (x * k).sum(), shapes=("n",))
    assert gc.isenabled()
    return total(np.ones(300_000)) + fresh(np.ones(300_000))


def keep_busy(done):
    for k in range(100, 10**6):
        if done.is_set():
            break
        pa.jit(lambda x: (x[1:] * k).sum(), shapes=("n",))(np.ones(300_000))


if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads, which is the point.
    work(0)
    busy = threading.Thread(target=keep_busy, args=[done := threading.Event()], daemon=True)
    busy.start()
    for k, method in enumerate(["fork"] * 5 * hasattr(os, "fork") + ["spawn"]):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply_async(work, [k]).get(60) == 300_000 * (k + 1)
    done.set()
    busy.join()
"""


def test_processes_start_while_the_pool_runs_and_another_thread_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYAD_NUM_THREADS", "3")
    (tmp_path / "main.py").write_text(PROCESSES)
    finished = subprocess.run([sys.executable, tmp_path / "main.py"], capture_output=True, text=True, timeout=600)
    assert (finished.returncode, finished.stderr) == (0, "")
