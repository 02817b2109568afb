"""A write under `where` in a loop touches only what it writes."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa

X = np.random.default_rng(0).normal(size=9)
WRITES = {
    "set": lambda np, h, i, v: np.where(v > 0, h.at[i].set(v * h[i - 1]), h),
    "swapped": lambda np, h, i, v: np.where(v > 0, h, h.at[i].add(v)),
    "two": lambda np, h, i, v: np.where(v > 0, h.at[i].set(v).at[0].add(h[1]), h),
    "several": lambda np, h, i, v: np.where(v < 1, h.at[np.array([0, 0, 2]) + i % 2].add(v * h[:3]), h),
    "by element": lambda np, h, i, v: np.where(np.arange(len(h)) % 2 == 0, h.at[i].set(v), h),
}


def filled(library, write):
    def f(x):
        step = lambda i, h: write(library.numpy, h, i, x[i])
        return (library.lax.fori_loop(0, len(x), step, x + 1) ** 2).sum()

    return f


@pytest.mark.parametrize("name", WRITES)
def test_values_and_derivatives_are_those_of_jax(name):
    found, expected = (
        library.jit(library.vmap(library.value_and_grad(filled(library, WRITES[name]))))(np.stack([X, -X]))
        for library in (pa, jax)
    )
    pa.tree.map(assert_allclose, found, expected)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("transform", [lambda f: f, pa.grad], ids=["value", "grad"])
@pytest.mark.parametrize("name", ["set", "swapped", "two", "by element"])
def test_the_work_is_linear(name, transform):
    f = pa.jit(transform(filled(pa, WRITES[name])), shapes="static")
    short, long = (sum(kernel.written for kernel in pa.profile(f, np.resize(X, n)).kernels) for n in (500, 2000))
    assert long < 4.5 * short
