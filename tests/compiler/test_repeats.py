"""What a program repeats is compiled once, and computes what the plain function does."""

import functools
import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.python.libraries import memory_usage
from polyad.compiler.program_passes import functions, repeats
from polyad.compiler.program_passes.runs import Run, runs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 16))


def block(x, w):
    h = x - x.mean(-1, keepdims=True)
    return x + pa.nn.gelu(h / pnp.sqrt((h * h).mean(-1, keepdims=True) + 1e-6) @ w)


def weights(count):
    return list(RNG.normal(0, 0.2, (count, 16, 16)))


def assert_same(found, expected):
    pa.tree.map(functools.partial(assert_allclose, rtol=1e-9, atol=1e-11), found, expected)


def test_runs_are_whole_and_take_the_shortest_period():
    assert list(runs("xy" + "abcde" * 4 + "ab" + "z" + "pq" * 9, least=6)) == [Run(2, 24, 5), Run(25, 43, 2)]
    assert not list(runs("abcdefgh" + "abcdefg", least=4)) and not list(runs(range(99), least=4))


@pytest.mark.sampled(3, seed="wrap")
@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit, pa.checkpoint], ids=["plain", "jit", "checkpoint"])
def test_more_layers_give_no_more_kernels(wrap):
    gradient = pa.grad(lambda ws: pnp.sum(functools.reduce(wrap(block), ws, X) ** 2))
    few, many = (pa.jit(gradient).lower(weights(count)).as_text("loops").count("kernel:") for count in (6, 18))
    assert few == many
    assert_same(pa.jit(gradient)(ws := weights(6)), gradient(ws))


def test_a_jitted_block_is_transformed_once():
    inner = pa.jit(block)
    gradient = pa.jit(pa.grad(lambda ws: functools.reduce(inner, ws, X).sum()))
    few, many = (len(gradient.lower(weights(count))._variant.program.equations) for count in (8, 18))
    assert many - few <= 10 * 3


def test_calls_inside_calls_are_not_written_out():
    f = pa.jit(lambda x: x + 1e-3 * pnp.sin(x) * pnp.cos(x) + 1e-4 * x)
    for _ in range(12):
        f = pa.jit(lambda x, f=f: f(f(x)))
    x = expected = np.linspace(0, 1, 20)
    for _ in range(2**12):
        expected = expected + 1e-3 * np.sin(expected) * np.cos(expected) + 1e-4 * expected
    assert_same(f(x), expected)
    assert f.lower(x).as_text("llvm").count("@maths.sin") < 100


def test_leaves_of_several_shapes_under_several_maps():
    def adam(p, g, m, v):
        m, v = pa.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g), pa.tree.map(lambda v, g: 0.99 * v + g * g, v, g)
        return pa.tree.map(lambda p, m, v: p - m / (pnp.sqrt(v) + 1e-8), p, m, v), m, v

    trees = lambda count: [[RNG.random([(9, 9), (70,), (3, 5, 7)][k % 3]) for k in range(count)] for _ in range(4)]
    few, many = (pa.jit(adam).lower(*trees(count)).as_text("loops").count("sqrt") for count in (30, 90))
    assert few == many <= 4
    assert_same(pa.jit(adam)(*(given := trees(12))), adam(*given))


def test_an_update_in_a_function_stays_in_place():
    @pa.jit
    def write(table, k, row):
        return table.at[k].set(pnp.tanh(table[k - 1] * row) + pnp.sin(row)), k + 1

    def fill(k, row):
        table = pnp.zeros((5000, 50))
        for _ in range(20):
            table, k = write(table, k, row)
        return table

    compiled, row = pa.jit(fill), RNG.normal(size=50)
    assert_same(compiled(1, row), fill(1, row))
    before = memory_usage().live
    compiled(1, row)
    assert memory_usage().peak - before < 1.2 * 5000 * 50 * 8
    with pytest.raises(IndexError, match="5000"):
        compiled(4990, row)


def test_what_fusion_keeps_out_of_memory_is_not_cut():
    def loss(w, x):
        for k in range(16):
            x = x * w[k] + 0.5 * x * x - 0.25
        return x.sum()

    assert "function" not in pa.jit(pa.grad(loss)).lower(np.ones(16), np.ones(10**6)).as_text("loops")


def test_the_zeros_of_a_jacobian_are_not_hidden():
    def smoothed(x):
        for _ in range(12):
            x = pnp.sin(x) * x + pnp.cos(x) * 0.5
        return x

    jacobian, x = pa.jit(pa.te.jacobian(smoothed)), np.linspace(0, 1, 30)
    assert_same(jacobian(x), pa.jacfwd(smoothed)(x))
    assert "[r0, r0]" in jacobian.lower(x).as_text("tensor")


def test_prints_in_a_repeated_block_keep_their_order():
    seen = []

    def f(x):
        for k in range(12):
            x = block(x, np.eye(16))
            pa.debug.callback(lambda total, k=k: seen.append((k, float(total))), x.sum())
        return x

    pa.jit(f)(X)
    compiled, seen[:] = list(seen), []
    f(X)
    assert_same(compiled, seen)


def test_sizes_that_depend_on_data_are_bound_before_all_their_uses():
    def counting(x):
        counts = []
        for _ in range(12):
            counts.append((y := x[x > 0]).shape[0])
            x = pnp.sin(x) * 1.1 + pnp.cos(x) - y.sum() / counts[-1]
        return x, counts

    def two_gradients(x):
        first = pa.grad(lambda x: pnp.sum(x * x))(x)
        for _ in range(20):
            x = pnp.sin(x) * 1.1 + pnp.cos(x) - x.mean()
        return first, pa.grad(pnp.sum)(x[x > 0])

    for f in counting, two_gradients:
        assert_same(pa.jit(f)(x := RNG.normal(size=500)), f(pnp.asarray(x)))


STEPS = [
    lambda x, w, k: pnp.tanh(x @ w),
    lambda x, w, k: x * (1 + 0.01 * k) - x.mean(0),
    lambda x, w, k: x + pnp.sin(w[k % 4]),
    lambda x, w, k: x.at[k % 3].add(x[1] * 0.5),
    lambda x, w, k: x.at[:, 1].set(0.7 * x[:, 2] + w[0, 0]),
    lambda x, w, k: pnp.roll(x, 1, 1)[::-1] * 0.9,
    lambda x, w, k: x + pnp.where(pnp.arange(x.shape[0])[:, None] > pnp.arange(4), 0.1, x * 0.1),
    lambda x, w, k: pa.nn.softmax(x) + pa.nn.relu(x),
    lambda x, w, k: lax.scan(lambda c, row: (pnp.sin(c + row), c), w[0], x)[1] + x,
    lambda x, w, k: lax.while_loop(lambda y: (y * y).sum() > 2, lambda y: y * 0.6, x),
    lambda x, w, k: lax.cond(x.sum() > 0, lambda y: y.at[0, 0].mul(0.5), lambda y: y * 0.9, x),
    lambda x, w, k: x / (1 + x[x > 0].sum()),
    lambda x, w, k: x + pnp.take(w, pnp.argmax(x, 1), 0) * 0.1,
    lambda x, w, k: x * 0.5 + (x.T @ x)[:1] / x.shape[0] * 0.1,
]
TRANSFORMS = [
    lambda f: f,
    lambda f: pa.value_and_grad(f, (0, 1)),
    lambda f: lambda x, ws: pa.jvp(pa.grad(f), (x, ws), (x, ws)),
    lambda f: lambda x, ws: pa.vmap(pa.grad(f), (0, None))(pnp.stack([x, -x]), ws),
    lambda f: pa.grad(lambda x, ws: lax.fori_loop(0, 2, lambda _, y: y * pnp.cos(f(y, ws)), x).sum(), 1),
]


@pytest.mark.sampled(40, seed="seed")
@pytest.mark.parametrize("seed", range(120))
def test_random_layers(seed, monkeypatch):
    monkeypatch.setattr(functions, "LEAST_WORK", 0)
    monkeypatch.setattr(functions, "LEAST_WORK_IN_LOOP", 0)
    monkeypatch.setattr(functions, "_CACHED_BYTES", 1 << 60)
    monkeypatch.setattr(repeats, "LEAST_SAVED", 8)
    choice, rng = random.Random(seed), np.random.default_rng(seed)
    steps, wrap = choice.sample(STEPS, 3), choice.choice([lambda f: f, lambda f: f, pa.jit, pa.checkpoint])
    layer = wrap(lambda x, w, k: functools.reduce(lambda x, step: step(x, w, k), steps, x))

    def loss(x, ws):
        states = list(itertools.accumulate(enumerate(ws), lambda x, pair: layer(x, pair[1], pair[0]), initial=x))
        return pnp.sin(states[-1]).sum() + states[2].mean()

    f = TRANSFORMS[seed % len(TRANSFORMS)](loss)
    x, ws = rng.normal(size=(choice.choice([5, 300]), 4)), list(rng.normal(0, 0.5, (5, 4, 4)))
    found = pa.jit(f, shapes=choice.choice(["static", ("(n, 4)", "(4, 4)")]))(x, ws)
    monkeypatch.setattr(repeats, "LEAST_SAVED", 10**9)
    monkeypatch.setattr("polyad.control.call._MOST_INLINED", 10**9)
    assert_same(found, pa.jit(lambda *args: f(*args))(x, ws))
