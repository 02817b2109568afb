"""Gradients of long loops stay within `gradient_memory`, and are what they are with room for everything."""

import contextlib
import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, quotas
from polyad.backends.cpu.python.libraries import memory_usage

WIDTH, STEPS = 600, 1003
STATE = 8 * WIDTH
X, FORCES = np.linspace(0.1, 1, WIDTH), np.linspace(-1, 1, STEPS)


@contextlib.contextmanager
def budget(size):
    pa.config.update("gradient_memory", size)
    try:
        yield
    finally:
        pa.config.update("gradient_memory", None)


def measured(f, *arguments):
    """The result, and the most memory that compiled code held meanwhile, in states."""
    before = memory_usage().live
    result = f(*arguments)
    return result, (memory_usage().peak - before) / STATE


def step(x, force=0.3):
    return x + 0.002 * pnp.sin(pnp.roll(x, 1) * x + force)


def counted(x, steps=STEPS):
    return lax.fori_loop(0, steps, lambda _, x: step(x), x).sum()


def stacking(x, reverse=False):
    last, ys = lax.scan(lambda y, force: (step(y, force * x[3]), y[:2]), x, FORCES, reverse=reverse)
    return last.sum() + (ys**2).sum()


def until(x):
    return lax.while_loop(lambda state: state[0] < STEPS, lambda s: (s[0] + 1, step(s[1])), (0, x))[1].sum()


def nested(outer, inner):
    return lambda x: lax.fori_loop(0, outer, lambda _, y: lax.fori_loop(0, inner, lambda _, z: step(z), y), x).sum()


def branching(x):
    def body(k, y):
        return lax.cond(k % 3 > 0, lambda y: lax.fori_loop(0, 500, lambda _, z: step(z), y), pnp.cos, y)

    return lax.fori_loop(0, 4, body, x).sum()


def handing_on(x):
    y, ys = lax.scan(lambda y, _: (step(y), y[0]), x, length=STEPS)
    return lax.scan(lambda y, force: (step(y, force), None), y, ys)[0].sum()


jitted_half = pa.jit(lambda x: lax.fori_loop(0, STEPS // 2, lambda _, x: step(x), x))
LOOPS = {
    "counted": counted,
    "stacking": stacking,
    "reversed": lambda x: stacking(x, reverse=True),
    "while": until,
    "traced bound": lambda x: counted(x, pnp.asarray(x[0] > 0, int) * STEPS),
    "short inside": nested(334, 3),
    "long inside": nested(3, 500),
    "while inside": lambda x: lax.fori_loop(0, 2, lambda _, y: y * until(y) / 1000, x).sum(),
    "in a branch": lambda x: lax.cond(x[0] > 0, counted, pnp.sum, x),
    "branch inside": branching,
    "one after another": lambda x: jitted_half(jitted_half(jitted_half(x))).sum(),
    "checkpointed": lambda x: pa.checkpoint(counted)(x) ** 2,
    "map": lambda x: lax.map(lambda force: pnp.exp(pnp.sin(step(x, force))).sum(), FORCES).sum(),
}
DERIVATIVES = {
    "jit(grad)": (lambda f: pa.jit(pa.grad(f)), 1),
    "grad": (pa.grad, 1),
    "grad(jit)": (lambda f: pa.grad(pa.jit(f)), 1),
    "jit(vmap(grad))": (lambda f: pa.jit(lambda x: pa.vmap(pa.grad(f))(pnp.stack([x, x / 2]))), 2),
    "vmap(grad)": (lambda f: lambda x: pa.vmap(pa.grad(f))(pnp.stack([x, x / 2])), 2),
    "grad(vmap)": (lambda f: pa.jit(pa.grad(lambda x: pa.vmap(f)(pnp.stack([x, x / 2])).sum())), 2),
    "jvp(grad)": (lambda f: pa.jit(lambda x: pa.jvp(pa.grad(f), (x,), (x,))[1]), 2),
    "jit(grad(grad))": (lambda f: pa.jit(pa.grad(lambda x: (pa.grad(f)(x) ** 2).sum())), 4),
    "grad(grad)": (lambda f: pa.grad(lambda x: (pa.grad(f)(x) ** 2).sum()), 4),
}


@pytest.mark.sampled(16, seed="loop")
@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("loop", LOOPS)
def test_it_fits_and_gives_the_same(loop, derivative):
    transform, copies = DERIVATIVES[derivative]
    f = transform(LOOPS[loop])
    expected, whole = measured(f, X)
    with budget(60 * copies * STATE):
        found, held = measured(f, X)
    assert_allclose(found, expected, rtol=1e-11)
    assert held < 80 * copies and whole > 400


@pytest.mark.sampled(2, seed="states")
@pytest.mark.parametrize("states", [0, 7, 30, 500])
def test_one_piece_of_code_serves_every_length(states):
    def loss(x, forces):
        return lax.scan(lambda y, force: (step(y, force), None), x, forces)[0].sum()

    f = pa.jit(pa.grad(loss, (0, 1)), shapes=(None, "(n,)"))
    lengths = [0, 1, 2, 5, 64, 700, 1003, 3]
    expected = [f(X, FORCES[:n]) for n in lengths]
    with budget(states * STATE):
        for n, wanted in zip(lengths, expected, strict=True):
            found, held = measured(f, X, FORCES[:n])
            assert_array_equal(found[0], wanted[0])
            assert_allclose(found[1], wanted[1], rtol=1e-12)
            assert held < max(states, 5) + 9
            if n >= 700 or 2 * n <= states:
                assert bool(re.search(r"recomputed the loop at .*test_tapes.py", f.explain())) == (n >= 700)
    assert f.stats().traces == 1 and f.stats().compiles <= 4


def test_a_slope_by_differences(narrow):
    with budget(10 * STATE):
        found = pa.jit(pa.grad(counted))(X)[7]
    with np.errstate(all="raise"):
        ends = [X + h * (np.arange(WIDTH) == 7) for h in (1e-6, -1e-6)]
        for _ in range(STEPS):
            ends = [x + 0.002 * np.sin(np.roll(x, 1) * x + 0.3) for x in ends]
    assert_allclose(found, (ends[0] - ends[1]).sum() / 2e-6, rtol=1e-3)


@pytest.mark.parametrize("derivative", ["jit(grad)", "grad", "grad(jit)"])
@pytest.mark.parametrize("is_counted", [True, False])
def test_python_is_called_once_for_each_trip(derivative, is_counted):
    printed, asked = [], []

    def force(k):
        asked.append(int(k))
        return np.float64(k) / STEPS

    def body(k, x):
        pa.debug.callback(lambda k: printed.append(int(k)), k)
        return step(x, pa.pure_callback(force, pa.ShapeDtypeStruct((), float), k))

    def loss(x):
        if is_counted:
            return lax.fori_loop(0, 300, body, x).sum()
        return lax.while_loop(lambda s: s[0] < 300, lambda s: (s[0] + 1, body(*s)), (0, x))[1].sum()

    expected = pa.grad(lambda x: lax.fori_loop(0, 300, lambda k, x: step(x, k / STEPS), x).sum())(X)
    with budget(20 * STATE):
        found, held = measured(DERIVATIVES[derivative][0](loss), X)
    assert_allclose(found, expected, rtol=1e-12)
    assert printed == asked == list(range(300)) and held < 32


def in_a_branch(f):
    return lambda k, x: lax.cond(k >= 0, f, lambda k, x: x, k, x)


def plainly(f):
    return lambda x: lax.fori_loop(0, 600, f, x)


ROUND_A_CALLBACK = {
    "two loops": lambda f: lambda x: lax.fori_loop(0, 200, lambda k, x: lax.fori_loop(0, 3, f, x), x),
    "a branch in a loop": lambda f: plainly(in_a_branch(f)),
    "a loop in a branch": lambda f: lambda x: lax.cond(x[0] > 0, plainly(f), pnp.sin, x),
    "a checkpoint in a loop": lambda f: plainly(pa.checkpoint(f)),
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("derivative", ["jit(grad)", "grad", "grad(jit)"])
@pytest.mark.parametrize("structure", ROUND_A_CALLBACK)
def test_only_what_a_callback_gave_is_stored(structure, derivative):
    asked, shaped = [], ROUND_A_CALLBACK[structure]

    def force(k):
        asked.append(int(k))
        return np.float64(k) / STEPS

    loop = shaped(lambda k, x: step(x, pa.pure_callback(force, pa.ShapeDtypeStruct((), float), k)))
    expected = pa.grad(lambda x: shaped(lambda k, x: step(x, k / STEPS))(x).sum())(X)
    f = DERIVATIVES[derivative][0](lambda x: loop(x).sum())
    f(X)
    with_room, asked[:] = asked[:], []
    with budget(30 * STATE):
        found, held = measured(f, X)
    assert_allclose(found, expected, rtol=1e-12)
    assert held < 45 and asked == with_room


def test_records_that_pass_the_budget_are_not_asked_for_again():
    asked = []

    def forces(k):
        asked.append(int(k))
        return X * int(k) / STEPS

    body = in_a_branch(lambda k, x: step(x, pa.pure_callback(forces, pa.ShapeDtypeStruct(X.shape, float), k)))
    expected = pa.grad(lambda x: plainly(lambda k, x: step(x, X * k / STEPS))(x).sum())(X)
    with budget(30 * STATE):
        assert_allclose(pa.jit(pa.grad(lambda x: plainly(body)(x).sum()))(X), expected, rtol=1e-12)
    assert asked == list(range(600))


def test_a_thin_stack_between_two_loops_is_stored():
    f = pa.jit(pa.grad(handing_on))
    expected = f(X)
    with budget(36 * STATE):
        found, held = measured(f, X)
    assert_allclose(found, expected, rtol=1e-12)
    assert held < 45


def test_absent_times_infinity_is_still_zero():
    def loss(x):
        return lax.fori_loop(0, STEPS, lambda _, y: step(pnp.where(y > 5, pnp.sqrt(y - 5), y)), x).sum()

    with budget(40 * STATE):
        found, held = measured(pa.jit(pa.grad(loss)), X)
    assert_allclose(found, pa.grad(counted)(X), rtol=1e-12)
    assert held < 55


def test_a_recurrent_network():
    weights = np.random.default_rng(0).normal(0, 0.1, (64, 64))
    f = pa.jit(
        pa.grad(lambda w: lax.scan(lambda h, x: (pnp.tanh(h @ w + x), None), pnp.ones((16, 64)), FORCES)[0].sum())
    )
    expected = f(weights)
    with budget(1_000_000):
        found, held = measured(f, weights)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-13)
    assert held * STATE < 1_100_000


def test_the_setting():
    assert pa.config.gradient_memory == quotas.usable_memory() // 4
    for bad in -1, "1GB", True, math.nan:
        with pytest.raises(ValueError, match="number of bytes"):
            pa.config.update("gradient_memory", bad)
    for good in 2e9, np.int64(5), math.inf:
        with budget(good):
            assert pa.config.gradient_memory == min(good, 1 << 60)


@pytest.mark.parametrize(
    ("groups", "file"), [("0::/a/b", "a/memory.max"), ("4:memory:/", "memory/memory.limit_in_bytes")]
)
def test_the_limit_of_a_container(groups, file, tmp_path):
    (tmp_path / "groups").write_text(groups)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("123456\n")
    assert quotas.usable_memory(tmp_path / "groups", tmp_path) == 123456
