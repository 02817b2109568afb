"""Nests that run tile by tile, and products that run strip by strip with their neighbours."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("f", "spec", "shapes"),
    [
        (lambda x: x.T + 1, "(n, m)", [(515, 1030), (1, 70), (70, 1), (0, 5), (64, 32)]),
        (lambda x: x.T * 2 + x, "static", [(601, 601)]),
        (lambda x: x.transpose(2, 1, 0)[::-1] + 1, "static", [(100, 9, 130)]),
        (lambda x: abs(x[:70, None] - x).max(-1), "static", [(5000, 40)]),
    ],
    ids=["transpose", "both ways", "three axes", "pairs"],
)
def test_tiles_change_no_bit(f, spec, shapes):
    jitted = pa.jit(f, shapes=spec if spec == "static" else (spec,))
    for shape in shapes:
        assert_array_equal(jitted(x := RNG.normal(size=shape)), f(x))
    assert "t < " in jitted.lower(x).as_text("loops", after="tile")


def test_a_recurrence_is_not_tiled():
    f, x = pa.jit(lambda x: pnp.cumsum(x.T, 0)), RNG.normal(size=(400, 400))
    assert_allclose(f(x), np.cumsum(x.T, 0), atol=1e-12)


def network(np, weights, x):
    hidden = np.tanh(np.sin(x) @ weights[0] + weights[2])
    return (np.tanh(hidden @ weights[1]) ** 2).sum()


WEIGHTS = [RNG.normal(0, 0.1, shape) for shape in [(40, 300), (300, 30), (300,)]]


@pytest.mark.parametrize(("spec", "lengths"), [("(n, 40)", [0, 1, 200, 1025, 3001]), (None, [1031]), (None, [2048])])
def test_a_network_and_its_gradient_in_strips(spec, lengths):
    f = pa.jit(pa.value_and_grad(lambda *arguments: network(pnp, *arguments), (0, 1)), shapes=spec and (None, spec))
    for n in lengths:
        x = RNG.normal(size=(n, 40))
        first = np.tanh(np.sin(x) @ WEIGHTS[0] + WEIGHTS[2])
        second = np.tanh(first @ WEIGHTS[1])
        above = 2 * second * (1 - second**2)
        below = above @ WEIGHTS[1].T * (1 - first**2)
        expected = (
            (second**2).sum(),
            np.sin(x).T @ below,
            first.T @ above,
            below.sum(0),
            below @ WEIGHTS[0].T * np.cos(x),
        )
        for a, b in zip(pa.tree.leaves(f(WEIGHTS, x)), expected, strict=True):
            assert_allclose(a, b, atol=1e-10)
    assert "repeat strip" in f.lower(WEIGHTS, x).as_text("loops", after="strips")


def test_hidden_layers_are_never_whole():
    f, x = pa.jit(lambda x: network(pnp, WEIGHTS, x)), pnp.ones((20_000, 40))
    assert pa.profile(f, x).peak < 20_000 * 300 * 8 / 4


def test_batches_of_products_and_convolutions_in_strips():
    def f(library, x, kernel):
        y = library.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        y = library.numpy.tanh(y).reshape(len(x), -1, 32)
        return library.nn.softmax(y @ y.transpose(0, 2, 1)) @ y

    x, kernel = RNG.normal(size=(19, 12, 12, 8)), RNG.normal(0, 0.1, (3, 3, 8, 32))
    jitted = pa.jit(lambda *arguments: f(pa, *arguments))
    assert_allclose(jitted(x, kernel), jax.jit(lambda *arguments: f(jax, *arguments))(x, kernel), atol=1e-12)
    assert "repeat strip" in jitted.lower(x, kernel).as_text("loops", after="strips")
