"""Merged axes, carries that are overwritten, and the interior of a roll."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp

RNG = np.random.default_rng(0)


def test_a_tensor_with_many_axes_takes_few_loops():
    def circuit(gates, flat, np=pnp):
        state = flat.reshape((2,) * 9)
        for wire, gate in enumerate(gates):
            state = np.moveaxis(np.tensordot(gate, state, (1, 3 * wire)), 0, 3 * wire)
        return (state * state).sum((0, 1, 2, 5, 6, 7, 8))

    gates, flat = RNG.normal(size=(3, 2, 2)), RNG.normal(size=512)
    assert_allclose(pa.jit(circuit)(gates, flat), circuit(gates, flat, np))
    gradient = pa.grad(lambda *x: circuit(*x)[1, 0], (0, 1))
    pa.tree.map(lambda *x: assert_allclose(*x, atol=1e-12), pa.jit(gradient)(gates, flat), gradient(gates, flat))
    assert "k6" not in pa.jit(circuit).lower(gates, flat).as_text("loops", after="fuse")


@pytest.mark.parametrize(
    ("step", "moves"),
    [
        (lambda np, x, v: (x + 0.1 * v, 0.9 * v), 0),
        (lambda np, x, v: (np.sin(x[::-1]) + x, v * 0.5), 1),
        (lambda np, x, v: (np.sin(x.T) + v, v * 0.5), 1),
        (lambda np, x, v: (y := x * 0.5 + 1, v + x * y.sum() / 1e4), 1),
    ],
    ids=["pointwise", "reversed", "transposed", "read later"],
)
def test_a_carry_is_overwritten_only_where_that_is_safe(step, moves):
    expected = start = tuple(RNG.normal(size=(2, 20, 20)))
    for _ in range(5):
        expected = step(np, *expected)
    f = pa.jit(lambda state: pa.lax.fori_loop(0, 5, lambda _, state: step(pnp, *state), state))
    assert_allclose(f(start), expected)
    assert f.lower(start).as_text("loops").count("<-") == moves


def test_the_interior_of_a_roll_has_no_tests():
    f, x = pa.jit(lambda x: pnp.roll(x, 1, 0) + pnp.roll(x, -1, 1)), RNG.normal(size=(40, 203))
    assert_allclose(f(x), np.roll(x, 1, 0) + np.roll(x, -1, 1))
    assert re.search(r"= \(b0\[k0 - 1, k1\] \+ b0\[k0, k1 \+ 1\]\)", f.lower(x).as_text("loops"))
    assert "-k0 >= 0) &" not in f.lower(x).as_text("loops")
