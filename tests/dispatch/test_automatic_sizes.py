"""Automatic sizes: few compiles, and the answers of `shapes="static"` whatever Python does with a size."""

import contextlib
import copy
import functools
import gc
import json
import math
import numbers
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def data(n):
    return np.random.default_rng(n).normal(size=n)


def outcome(f, *args):
    try:
        return [np.asarray(leaf) for leaf in pa.tree.leaves(f(*args))]
    except Exception as error:
        return type(error)


def assert_same(found, expected):
    if isinstance(expected, type) or isinstance(found, type):
        assert found is expected
        return
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert_near(ours, theirs, rtol=1e-12, of_largest=1e-13)


inner = pa.jit(lambda x: pnp.sum(x[1:] * x[:-1]) / x.shape[0])

GENERAL = {
    "grad": pa.grad(lambda x: pnp.log(pnp.sum(pnp.exp(x)))),
    "vmap": pa.vmap(pa.grad(pnp.sin)),
    "scan": pa.grad(lambda x: lax.scan(lambda c, v: (pnp.tanh(c + v), c), 0.0, x)[1].sum()),
    "fori_loop": lambda x: lax.fori_loop(1, x.shape[0], lambda i, c: c + x[i] * x[i - 1], 0.0),
    "nested jit": pa.grad(lambda x: inner(x) + inner(x[1:])),
    "sort": pa.grad(lambda x: pnp.sort(x) @ pnp.arange(x.shape[0])),
    "reshape": lambda x: pnp.stack([x, -x]).reshape(-1, 2).sum(1),
    "strided slices": lambda x: (x[::2], x[1::3], x[::-2], x[-3:], x[: x.shape[0] // 2]),
    "arange": lambda x: x * pnp.arange(x.shape[0]) / x.size,
    "arithmetic on sizes": lambda x: pnp.ones((2 * x.shape[0] + 1) // 3 + x.shape[0] % 4) * (x.shape[0] ** 2 - 1),
    "jacobian": pa.jacfwd(lambda x: pnp.cumsum(x) * x[0]),
    "mean and variance": lambda x: (x.mean(), x.var(ddof=1)),
}


@pytest.mark.parametrize("name", GENERAL)
def test_a_new_length_costs_no_trace(name):
    f = pa.jit(GENERAL[name])
    for n in (6, 9):
        f(data(n))
    traces = f.stats().traces
    for n in (7, 8, 33, 10):
        assert_same(outcome(f, data(n)), outcome(GENERAL[name], pnp.asarray(data(n))))
    assert f.stats().traces == traces and f.stats().compiles <= 2


@functools.lru_cache
def cached_weights(n):
    return np.linspace(0, 1, n)


def by_halves(x):
    n = x.shape[0]
    return x.sum() if n <= 2 else by_halves(x[: n // 2]) * 0.5 + by_halves(x[n // 2 :])


def forgiving(x):
    try:
        return x.reshape(-1, 2).sum(0)
    except Exception:
        return -x


def swallowing(x):
    with contextlib.suppress(BaseException):
        return x * [10, 20, 30, 40, 50][x.shape[0]]
    return x


PYTHON = {
    "range": lambda x: sum(x[i] * i for i in range(x.shape[0])) + 0.0,
    "len": lambda x: x / max(len(x), 1),
    "iteration": lambda x: [2 * v for v in x],
    "comparison": lambda x: x if x.shape[0] > 4 else -x,
    "equality": lambda x: x * 2 if x.shape == (5,) else x,
    "in": lambda x: x * (x.shape[0] in (3, 5)) + (x.shape[0] in {4, 7}) + (x.shape[0] in range(6)),
    "%": lambda x: x if x.shape[0] % 2 else x[::2],
    "math": lambda x: x * math.sqrt(x.shape[0]) + math.log(x.size + 1) + math.ceil(x.size / 2),
    "numpy": lambda x: x + np.arange(x.shape[0]) * np.sqrt(x.shape[0]) + np.prod(x.shape),
    "numpy scalar": lambda x: x.astype(np.float32) * (np.int64(2) * x.shape[0]),
    "weak": lambda x: x.astype(np.float32) * x.shape[0] + (x > 0).astype(np.int8) * x.shape[0],
    "isinstance": lambda x: x * isinstance(x.shape[0], int) + isinstance(x.size, numbers.Integral),
    "type": lambda x: x * (2 if type(x.shape[0]) is int else 3),
    "dict key": lambda x: x * {3: 1.0, 5: 2.0}.get(x.shape[0], 4.0),
    "lru_cache": lambda x: x * cached_weights(x.shape[0]),
    "formatting": lambda x: x * float(f"{x.shape[0]:03d}.5") + int(str(x.shape)[1]),
    "json": lambda x: x * int(json.dumps(x.shape[0])),
    "try": forgiving,
    "except everything": swallowing,
    "recursion by halves": by_halves,
    "squeeze": lambda x: x[:, None].squeeze(),
    "squeeze a slice": lambda x: x[2:].squeeze(),
    "broadcast a slice": lambda x: x[3:] + np.arange(4.0),
    "big integers": lambda x: x * (x.shape[0] ** 40 % 1000) + (2 ** (30 * x.shape[0]) % 7),
    "beyond 64 bits": lambda x: x * ((x.shape[0] * 2**62 * 8) // 2**64),
    "division by zero": lambda x: x * (10 // (x.shape[0] - 4)),
    "negative floor": lambda x: x * ((3 - x.shape[0]) // 2) + (-x.shape[0]) % 3,
    "min and max": lambda x: x[: min(x.shape[0], 4)] * max(x.shape[0], 5),
    "bits": lambda x: x * x.shape[0].bit_length() + (x.shape[0] >> 1),
    "list repeat": lambda x: x * pnp.asarray([1.0] * x.shape[0]),
    "copy": lambda x: x * copy.deepcopy(x.shape)[0],
    "returned": lambda x: (x.shape[0], x.shape[0] / 2, x.shape[0] > 3),
    "constant index": lambda x: x[4],
    "max of nothing": lambda x: x[3:].max(),
    "static argument": lambda x: pa.jit(lambda x, n: x * n, static_argnums=1)(x, x.shape[0]),
}


@pytest.mark.sampled(2, seed="name")
@pytest.mark.filterwarnings("ignore:.*keeps compiling")
@pytest.mark.parametrize("name", PYTHON)
def test_answers_are_those_of_static_shapes(name):
    automatic, static = pa.jit(PYTHON[name]), pa.jit(PYTHON[name], shapes="static")
    for n in (7, 6, 4, 5, 3, 1, 0):
        assert_same(outcome(automatic, data(n)), outcome(static, data(n)))


def test_broadcasting_changes_between_calls():
    f = pa.jit(lambda x, y: x + y)
    for m, n in [(3, 3), (4, 4), (5, 1), (1, 5), (6, 6), (1, 1), (0, 1), (7, 1)]:
        assert_allclose(f(data(m), data(n)), data(m) + data(n))
    with pytest.raises(pa.ShapeError, match=r"\(3,\) and \(4,\)"):
        f(data(3), data(4))
    assert_allclose(f(data(9), data(9)), 2 * data(9))


def test_sizes_that_happen_to_be_equal_stay_apart():
    f = pa.jit(pnp.outer)
    for m, n in [(2, 2), (3, 3), (4, 5), (6, 2)]:
        assert_allclose(f(data(m), data(n)), np.outer(data(m), data(n)))
    assert f.stats().compiles <= 2


def test_axes_that_never_vary_stay_constant():
    f = pa.jit(lambda points: points.sum(0))
    for n in (4, 5):
        f(np.ones((n, 3)))
    assert "points: float64[n, 3]" in f.explain()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.sum() / len(x),
        lambda x: x * pnp.arange(len(x)),
        pa.grad(lambda x: pnp.sum(pnp.sin(x[: len(x) // 2])) / math.sqrt(len(x))),
        lambda x: lax.scan(lambda c, v: (c + v / len(x), c), 0.0, x),
        lambda x: x * np.linspace(0, 1, len(x)),
    ],
)
def test_pinned_sizes_trace_again_but_reuse_their_code(f):
    jitted = pa.jit(f)
    for n in range(10, 60, 7):
        assert_same(outcome(jitted, data(n)), outcome(f, data(n)))
    assert jitted.stats().compiles <= 2 < jitted.stats().traces


def test_traces_that_share_code_call_their_own_callbacks():
    def f(x):
        n = len(x)
        shifted = lambda v: pa.pure_callback(lambda v: v + n, v, v)
        return lax.scan(lambda total, v: (total + shifted(v), None), pnp.zeros(()), x)[0], shifted(x)

    jitted = pa.jit(f)
    for _ in range(2):
        for n in range(10, 60, 7):
            assert_same(outcome(jitted, data(n)), outcome(lambda x: (np.sum(x + len(x)), x + len(x)), data(n)))
        gc.collect(1)
    assert jitted.stats().compiles <= 2 < jitted.stats().traces


def test_explain_names_the_lines():
    def f(x, y):
        scale = 1.0 if y.shape[0] > 2 else 2.0
        return x.sum() / len(x) + scale * y.sum()

    jitted, first = pa.jit(f), f.__code__.co_firstlineno
    assert jitted.explain() == "not traced yet"
    for n in (3, 4):
        jitted(data(n), data(n + 1))
    assert f"axis 0 of x is pinned at {__file__}:{first + 2}" in jitted.explain()
    assert f">= 3, from {__file__}:{first + 1}" in jitted.explain()


def test_repeated_compiling_warns_once_with_the_line():
    def unrolled(x):
        return sum(x[i] for i in range(len(x)))

    f = pa.jit(unrolled)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in range(2, 14):
            assert_allclose(f(data(n)), data(n).sum())
    (warning,) = caught
    assert f"{__file__}:{unrolled.__code__.co_firstlineno + 1}" in str(warning.message)


def test_variants_are_kept_in_a_bounded_cache():
    f = pa.jit(lambda x: x.sum() / len(x))
    for n in range(2, 400):
        f(np.ones(n))
    assert f.explain().count("variant") <= 257 and f(np.ones(2)) == 1


def test_a_size_that_outlives_its_trace_is_its_int():
    kept = []
    f = pa.jit(lambda x: kept.append(x.shape[0]) or x + kept[-1] - x.shape[0])
    for n in (3, 4):
        f(data(n))
    assert {int(n) for n in kept} == {3, 4} and all(n + 1 in (4, 5) for n in kept)


def test_derivatives_outside_jit_reuse_the_symbolic_trace():
    f = pa.jit(lambda x: pnp.sum(x[1:] * x[:-1]))
    for n in range(3, 12):
        x = data(n)
        assert_allclose(pa.grad(f)(x), np.pad(x[1:], (0, 1)) + np.pad(x[:-1], (1, 0)))
    assert f.stats().traces <= 4


def test_a_pullback_leaves_jit_with_its_sizes():
    forward = pa.jit(lambda x: pa.vjp(lambda x: pnp.sum(pnp.sin(x[1:])), x)[1])
    for n in (3, 4, 5):
        expected = np.pad(2 * np.cos(data(n)[1:]), (1, 0))
        assert_allclose(forward(data(n))(2.0)[0], expected)
        assert_allclose(pa.jit(lambda pullback: pullback(2.0))(forward(data(n)))[0], expected)
