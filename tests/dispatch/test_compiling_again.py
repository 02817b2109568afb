"""What is not done twice: tracing a function that is jitted again, and compiling a program that was compiled before."""

import functools
import gc
import io
import os
import pickle
import re
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.python import linker
from polyad.compiler import pipeline
from polyad.dispatch import compile_time

X = np.arange(4.0)
RATE = 2.0


def scaled(x, power=1):
    return x**power * RATE


def test_jit_in_a_loop_traces_once():
    runs = []

    def f(x):
        runs.append(1)
        return x + 1

    for g in f, functools.partial(f):
        assert all(pa.jit(g)(X).tolist() == [1, 2, 3, 4] for _ in range(5))
    assert len(runs) == 2


def test_jit_again_sees_a_changed_number_even_one_that_is_set_after_it(monkeypatch):
    factor = 0
    for factor in range(3):
        assert pa.jit(scaled)(X)[1] == RATE and pa.jit(lambda x: x * factor)(X)[1] == factor  # noqa: B023
        again = pa.jit(scaled)
        monkeypatch.setitem(globals(), "RATE", factor + 5.0)
        assert again(X)[1] == factor + 5


def test_jit_of_a_transformed_function_again_traces_once():
    runs = []
    gradient = pa.grad(lambda x: runs.append(1) or x.sum())
    assert all(pa.jit(gradient)(X).sum() == 4 for _ in range(5)) and len(runs) == 1


def test_jit_again_sees_what_only_a_new_trace_could(monkeypatch, tmp_path):
    class Model:
        def act(self, x):
            return x

    def default(x, factor=1):
        return x * factor

    model, large, draws, rule = Model(), np.zeros(100_000), np.random.default_rng(0), pa.custom_jvp(lambda x: x)
    rule.defjvp(lambda primals, tangents: (primals[0], tangents[0]))
    monkeypatch.setenv("FACTOR", "1")
    np.save(file := str(tmp_path / "factor.npy"), 1)
    cases = [
        (lambda x: x * draws.random(), lambda: None),
        (lambda x: x * np.random.rand(), lambda: None),
        (lambda x: x * float(os.environ["FACTOR"]), lambda: monkeypatch.setenv("FACTOR", "2")),
        (lambda x: x * np.load(file), lambda: np.save(file, 2)),
        (lambda x: model.act(x), lambda: setattr(Model, "act", lambda _, x: 2 * x)),
        (lambda x: x * getattr(model, "factor", 1), lambda: setattr(model, "factor", 2)),
        (default, lambda: setattr(default, "__defaults__", (2,))),
        (default, lambda: setattr(default, "__code__", (lambda x, factor: -x).__code__)),
        (
            lambda x: x * pa.grad(rule)(1.0),
            lambda: rule.defjvp(lambda primals, tangents: (primals[0], 2 * tangents[0])),
        ),
        (lambda x: -x if large[7] else x, lambda: large.put(7, 1)),
    ]
    for number, (f, change) in enumerate(cases):
        before = pa.jit(f)(X)[1]
        change()
        assert pa.jit(f)(X)[1] != before, number


def test_a_trace_under_other_values_stays_with_the_function_that_made_it():
    factor = 1
    first, second = pa.jit(f := lambda x: x * factor), pa.jit(f)
    first(X), second(X)
    factor = 2
    assert first(X.astype("float32"))[1] == 2
    factor = 1
    assert second(X.astype("float32"))[1] == 1


def test_a_thread_compiles_after_the_main_one_has_ended():
    code = """
import threading, numpy as np, polyad as pa
from polyad.backends.cpu.llvm import compilation
compilation.LEAST_PART = 1
def work():
    threading.main_thread().join()
    print(pa.jit(lambda x: (x * x).sum())(np.ones(10**6)))
threading.Thread(target=work).start()
"""
    environment = os.environ | {"POLYAD_CACHE_DIR": "", "POLYAD_NUM_THREADS": "2"}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=environment)) == 10**6


def test_options_and_wrappers_do_not_share_traces():
    assert pa.jit(scaled)(X, 2)[3] == pa.jit(scaled, static_argnums=1)(X, 2)[3] == 18
    assert "power:" in pa.jit(scaled).explain() and "power:" not in pa.jit(scaled, static_argnums=1).explain()
    assert pa.jit(scaled, static_argnums=np.array([1, 1]))(X, 2)[3] == 18
    negated = functools.wraps(scaled)(lambda x, power: -scaled(x, power))
    assert pa.jit(negated)(X, 2)[3] == -18
    assert pickle.loads(pickle.dumps(pa.jit(scaled, static_argnums=1)))(X, 2)[3] == 18


def test_a_function_and_its_traces_go_without_the_collector():
    data = np.ones(4)
    f, gone = (lambda x, data=data: x * data), weakref.ref(data)
    pa.jit(f)(X), pa.jit(f)(X)
    function = weakref.ref(f)
    del data, f
    gc.collect()
    assert function() is None and gone() is None


@pytest.fixture
def warm(monkeypatch, tmp_path):
    """Calls a function as a new process would, and gives the result and whether any pass ran."""
    monkeypatch.setenv("POLYAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(pipeline, "checking", False)
    ran, (first, *others) = [], pipeline.TENSOR_PASSES
    counting = first._replace(run=lambda block: ran.append(1) or first.run(block))
    monkeypatch.setattr(pipeline, "TENSOR_PASSES", [counting, *others])

    def call(f, *args, **options):
        linker._loaded.clear(), ran.clear()
        return pa.jit(lambda *args: f(*args), **options)(*args), bool(ran)

    return call


def test_a_warm_start_runs_no_pass_and_keeps_its_own_errors_and_callbacks(warm):
    def f(factor):
        return lambda x, k: pa.pure_callback(lambda y: y * factor, x, x)[k]

    assert [warm(f(factor), X, 3, shapes=("n", "()")) for factor in (2, 5)] == [(6, True), (15, False)]
    with pytest.raises(IndexError, match=r"index 7 .* size 4"):
        warm(f(1), X, 7, shapes=("n", "()"))
    for _ in range(2):
        with pytest.raises(MemoryError, match=r"\(4294967296, 4294967296\)"):
            warm(lambda k: pnp.ones((k, k)).ravel().sum(), 2**32)


def test_programs_that_differ_in_one_detail_do_not_share_code(warm):
    x = np.array([[3.0, 1.0], [-2.0, 4.0]])
    functions = [
        *(lambda x, c=c: 1 / (x * c) for c in (0.0, -0.0, 2.0)),
        *(lambda x, axis=axis: x.sum(axis) for axis in (0, 1)),
        *(lambda x, r=r: lax.scan(lambda c, row: (c * 2 + row, c), x[0], x, reverse=r)[1] for r in (False, True)),
        *(lambda x, d=d: pnp.argsort(x, descending=d) for d in (False, True)),
        lambda x: x - x.T,
        lambda x: x.T - x,
        lambda x: x.astype("float16").astype(float) / 3,
        lambda x: x.astype("float32").astype(float) / 3,
    ]
    for is_cold in True, False:
        for f in functions:
            found, ran = warm(f, x)
            assert_allclose(found, f(pnp.asarray(x)))
            assert ran == is_cold


def test_explain_says_which_lines_took_the_time():
    def f(x):
        y = x + 1
        return sum(pnp.cumsum(pnp.sin(y[k:] * k)).max() for k in range(3))

    (compiled := pa.jit(f))(X)
    times, most, *_ = compiled.explain().splitlines()[1:]
    assert re.fullmatch(r"  tracing took [\d,]+ ms and compiling [\d,]+ ms", times)
    assert re.fullmatch(rf" +(9\d|100)% {re.escape(__file__)}:{f.__code__.co_firstlineno + 2}  return sum.*", most)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_long_compile_says_what_it_is_only_on_a_terminal(is_terminal, monkeypatch):
    def slowly(ir):
        deadline = time.monotonic() + (20 if is_terminal else 0.05)
        while "compiling" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        return ir

    monkeypatch.setattr("sys.stderr", stream := type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})())
    monkeypatch.setattr(compile_time, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(pipeline, "LOOP_PASSES", [*pipeline.LOOP_PASSES, pipeline.Pass("slowly", slowly)])
    pa.jit(lambda x: x * x + 1)(X)
    said = re.search(rf"polyad: compiling .*{re.escape(__file__)}.*, which has 2 operations", stream.getvalue())
    assert bool(said) == is_terminal == bool(stream.getvalue())
