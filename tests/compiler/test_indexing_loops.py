"""A loop that touches one element per step costs that much per step, and so does its gradient."""

import re

import numpy as np
import pytest
from array_checks import assert_same

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.python.libraries import memory_usage


def reads(x):
    return lax.fori_loop(0, x.shape[0], lambda i, total: pnp.sin(total + x[i]), 0.0)


def scattered_reads(x):
    order = pnp.arange(x.shape[0]) * 7 % x.shape[0]
    return lax.scan(lambda total, i: (pnp.sin(total) + x[i] * x[i - 1], None), 0.0, order)[0]


def sets(x):
    return lax.fori_loop(1, x.shape[0], lambda i, y: y.at[i].set(pnp.sin(y[i - 1] * x[i])), x).sum()


def adds(x):
    return lax.fori_loop(0, x.shape[0], lambda i, y: y.at[i // 2].add(x[i] * y[i]), x).sum()


def multiplies(x):
    return lax.fori_loop(1, x.shape[0], lambda i, y: y.at[i].multiply(y[i - 1]).at[i].max(0.1), x).sum()


def assigns(x):
    def step(i, y):
        y[i] = pnp.cos(y[i - 1]) + y[i]
        return y

    return lax.fori_loop(1, x.shape[0], step, x).sum()


def windows(x):
    def step(i, y):
        return lax.dynamic_update_slice(y, pnp.sin(lax.dynamic_slice(y, (i,), (2,))), (i + 1,))

    return lax.fori_loop(0, x.shape[0], step, x).sum()


def rows(x):
    table = x[:, None] * pnp.arange(3.0)
    return lax.fori_loop(1, x.shape[0], lambda i, y: y.at[i].set(pnp.sin(y[i - 1] + y[i])), table).sum()


def while_sets(x):
    step = lambda s: (s[0] + 1, s[1].at[s[0]].set(pnp.sin(s[1][s[0] - 1] * x[s[0]])))
    return lax.while_loop(lambda s: s[0] < x.shape[0], step, (1, x))[1].sum()


def branching_reads(x):
    step = lambda i, total: lax.cond(x[i] > 0.5, lambda: total * x[i], lambda: total + x[i - 1])
    return lax.fori_loop(0, x.shape[0], step, 0.0)


def branching_sets(x):
    step = lambda i, y: lax.cond(x[i] > 0.5, lambda: y.at[i].set(y[i - 1] * x[i]), lambda: y)
    return lax.fori_loop(0, x.shape[0], step, x).sum()


def nested_reads(x):
    inner = lambda i, total: lax.fori_loop(0, 2, lambda j, t: pnp.sin(t + x[i - j]), total)
    return lax.fori_loop(0, x.shape[0], inner, 0.0)


def called_sets(x):
    step = pa.jit(lambda i, y: y.at[i].set(pnp.sin(y[i - 1] * y[i])))
    return lax.fori_loop(1, x.shape[0], step, x).sum()


def swaps(x):
    step = lambda i, y: y.at[i].set(y[i // 2] * 0.5).at[i // 2].set(pnp.sin(y[i]))
    return lax.fori_loop(0, x.shape[0], step, x).sum()


LOOPS = [
    reads, scattered_reads, sets, adds, multiplies, assigns, windows, rows, while_sets, branching_reads,
    branching_sets, nested_reads, called_sets, swaps,
]  # fmt: skip


def long_work_per_step(function):
    """The loops over `n` that stand inside one of the user's loops."""
    found, depth = [], None
    for line in function.lower(np.ones(9)).as_text("loops", after="fuse").splitlines():
        indent = len(line) - len(line.lstrip())
        if depth is not None and indent > depth:
            found += re.findall(r"(?:for|repeat) \w+ < .*\bn\b.*", line)
        else:
            depth = indent if re.search(r"\b(repeat|while)\b", line) else None
    return found


def test_a_step_that_touches_every_element_is_noticed():
    step = lambda i, y: y.at[i].set(y.sum())
    for loop in (
        lambda x: lax.fori_loop(0, x.shape[0], step, x),
        lambda x: lax.while_loop(lambda y: y[0] < 5, lambda y: step(0, y), x),
    ):
        assert long_work_per_step(pa.jit(loop, shapes=("n",)))


@pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)
def test_the_gradient_is_right_and_linear(loop):
    gradient = pa.jit(pa.grad(loop), shapes=("n",))
    assert long_work_per_step(gradient) == []

    x, direction = np.random.default_rng(0).random((2, 6))
    with pa.disable_jit():
        slope = (loop(pnp.asarray(x + 1e-6 * direction)) - loop(pnp.asarray(x - 1e-6 * direction))) / 2e-6
    assert_same(gradient(x) @ direction, slope, tolerance=1e-7)

    n, before = 5000, memory_usage()
    gradient(np.linspace(0, 1, n))
    after = memory_usage()
    assert after.peak - before.live < 16 * 8 * n
    assert after.allocations < 100


@pytest.mark.parametrize("loop", [reads, sets, while_sets], ids=lambda loop: loop.__name__)
def test_higher_and_batched_gradients_are_linear(loop):
    second = pa.grad(lambda x: pnp.sum(pa.grad(loop)(x) ** 2))
    batched = lambda x: pa.vmap(pa.grad(loop))(pnp.stack([x, -x]))
    for function in (second, batched):
        assert long_work_per_step(pa.jit(function, shapes=("n",))) == []
