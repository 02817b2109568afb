"""`checkpoint` changes the memory that a gradient needs, and nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.python.libraries import memory_usage

X = np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit], ids=["eager", "jit"])
def test_derivatives_are_unchanged(wrap):
    def results(remat, w, x):
        layer = remat(lambda p: {"h": pnp.tanh(w * p["h"]), "count": p["count"] + 1})
        f = lambda x: remat(lambda p: layer(layer(p)))({"h": x, "count": 0})["h"].sum()
        return pnp.vstack([pa.grad(f)(x), pa.hessian(f)(x), pa.vmap(pa.grad(f))(x)]) * f(x)

    run = lambda remat: wrap(lambda w: pa.jacrev(lambda w: results(remat, w, X))(w))(0.7)
    assert_allclose(run(pa.remat), run(lambda f: f), rtol=1e-12)


def test_static_arguments():
    @pa.checkpoint(static_argnums=1)
    def f(x, name):
        return getattr(pnp, name)(x)

    assert_allclose([pa.grad(f)(1.0, "sin"), pa.grad(f)(1.0, name="exp")], [np.cos(1), np.e])
    with pytest.raises(TypeError, match="make it static"):
        pa.checkpoint(f)(1.0, "sin")


def test_sizes_may_be_symbolic_or_depend_on_data():
    f = pa.jit(pa.grad(pa.checkpoint(lambda x: pnp.sin(x[x > 0]).sum() / x.shape[0])), shapes=("(n,)",))
    for x in (X, X[:2], -X[::2]):
        assert_allclose(f(x), np.cos(x) * (x > 0) / len(x))


def step(x, _):
    for _ in range(4):
        x = pnp.sin(x) * pnp.cos(x) + 0.5 * x
    return x, None


def repeat(body, length):
    return lambda x, _=None: lax.scan(body, x, length=length)


def peak_of_gradient(loop):
    gradient, x = pa.jit(pa.grad(lambda x: loop(x)[0].sum())), np.linspace(0, 0.1, 256)
    before = memory_usage().live
    result = np.array(gradient(x))
    return memory_usage().peak - before, result


def test_long_scan_needs_less_memory():
    plain, expected = peak_of_gradient(repeat(step, 900))
    by_step, first = peak_of_gradient(repeat(pa.checkpoint(step), 900))
    by_block, second = peak_of_gradient(repeat(pa.checkpoint(repeat(step, 30)), 30))
    assert_allclose([first, second], [expected] * 2, rtol=1e-9)
    assert by_step < plain / 3
    assert by_block < plain / 10
