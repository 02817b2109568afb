"""Products that no later trip waits for leave their loop, and give what they gave inside it."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
from polyad.backends.cpu.python.libraries import memory_usage
from polyad.compiler.program_passes.loop_products import move_loop_products
from polyad.control.higher_order import all_equations
from polyad.control.scan import Scan
from polyad.primitives.products import Contract

RNG = np.random.default_rng(0)
WEIGHTS, INPUTS = list(RNG.normal(0, 0.2, (3, 40, 40))), RNG.normal(size=(12, 40))
STEPS = {
    "network": lambda np, u, v, w, h, x: (h := np.tanh(np.sin(x) @ u + v @ h), h @ w + w[0]),
    "tied": lambda np, u, v, w, h, x: (np.tanh(np.tanh(h @ u) @ u + u[np.argmax(x)]), h),
    "stacked twice": lambda np, u, v, w, h, x: (np.cos(h @ u), np.stack([y := h @ v, y * x @ w])),
    "used and stacked": lambda np, u, v, w, h, x: (np.sin(y := h @ u) + x @ v, y),
    "outer": lambda np, u, v, w, h, x: (h * 0.5 + x, (np.outer(h, x) * u).sum(0)),
}


def loss(library, step, reverse=False):
    def f(weights, xs):
        h, ys = library.lax.scan(lambda h, x: step(library.numpy, *weights, h, x), xs[0], xs, reverse=reverse)
        return h.sum() + (ys**2).sum()

    return library.value_and_grad(f, (0, 1))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_values_and_gradients_are_those_of_jax(name, reverse):
    found = pa.jit(loss(pa, STEPS[name], reverse), shapes=(None, "(n, 40)") if reverse else None)(WEIGHTS, INPUTS)
    expected = jax.jit(loss(jax, STEPS[name], reverse))(WEIGHTS, INPUTS)
    for a, b in zip(pa.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(a, b, rtol=1e-10, atol=1e-10)


def test_only_the_recurrence_stays():
    program = move_loop_products(pa.jit(loss(pa, STEPS["network"])).lower(WEIGHTS, INPUTS)._variant.program)
    bodies = [e.primitive.program for e in all_equations(program) if type(e.primitive) is Scan]
    assert [sum(type(e.primitive) is Contract for e in body.equations) for body in bodies] == [1, 1]


@pytest.mark.parametrize(
    ("value", "dtypes"),
    [(5, "int8 int32"), (1, "bool int32"), (0.9, "float64 int32"), (100, "float16 float32"), (0.5, "float32 float64")],
)
def test_each_product_is_converted_before_it_is_added(value, dtypes):
    own, wide = dtypes.split()
    step = lambda total, x: (total + (x[:, None] @ x[None]).astype(wide), None)
    xs, start = np.full((16, 40), value, own), np.zeros((40, 40), wide)
    assert_allclose(pa.jit(lambda xs: pa.lax.scan(step, start, xs)[0])(xs), 16 * step(start, xs[0])[0], strict=True)


def test_a_size_that_depends_on_a_trip_keeps_its_product_in_the_loop():
    step = lambda np, h, x: (np.tanh(h + x / x[x > 0].shape[0] @ WEIGHTS[0]), None)
    expected = INPUTS[0]
    for x in INPUTS:
        expected, _ = step(np, expected, x)
    assert_allclose(pa.jit(lambda xs: pa.lax.scan(lambda *a: step(pa.numpy, *a), xs[0], xs)[0])(INPUTS), expected)


def test_a_total_that_is_read_stays_in_its_loop():
    def f(xs):
        step = lambda total, x: (new := total + pa.numpy.einsum("i,j->ij", x, x), new[0, 1])
        return pa.lax.scan(step, WEIGHTS[0], xs)[1]

    assert_allclose(pa.jit(f)(INPUTS), WEIGHTS[0][0, 1] + np.cumsum(INPUTS[:, 0] * INPUTS[:, 1]))


def test_a_loop_that_stored_nothing_still_stores_nothing():
    def f(h):
        step = lambda _, c: (pa.numpy.cos(c[0]), c[1] + pa.numpy.einsum("i,j->ij", c[0], c[0]))
        return pa.lax.fori_loop(0, 50_000, step, (h, WEIGHTS[0]))[1]

    (compiled := pa.jit(f))(INPUTS[0])
    before = memory_usage().live
    compiled(INPUTS[0])
    assert memory_usage().peak - before < 10**6
