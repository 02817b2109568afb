"""Singular values of small matrices, which compiled code finds for many at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp

RNG = np.random.default_rng(0)
values = pa.jit(pnp.linalg.svdvals, shapes=("(b, m, n)",))
slopes = pa.jit(pa.grad(lambda a: (pnp.linalg.svdvals(a) ** 3).sum()), shapes=("(b, m, n)",))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (1, 4), (5, 2), (3, 7), (8, 8), (9, 3), (0, 3)])
def test_values_and_slopes_are_lapacks(shape, dtype):
    a = RNG.normal(size=(501, *shape)).astype(dtype)
    u, s, vh = np.linalg.svd(a.astype(float), full_matrices=False)
    eps = np.finfo(dtype).eps
    assert np.all(abs(values(a) - s) <= 20 * eps * s[:, :1])
    assert_allclose(slopes(a), u * 3 * s[:, None] ** 2 @ vh, atol=100 * eps * s.max(initial=0) ** 2)


def test_hard_matrices_disturb_no_neighbour():
    plain = RNG.normal(size=(12, 3, 3))
    x, graded = plain[0], plain[1] * [1, 1e-9, 1e-200]
    hard = [
        0 * x,
        np.eye(3),
        np.ones((3, 3)),
        np.outer(*x[:2]),
        graded,
        1e300 * x,
        1e-300 * x,
        1e-320 * np.eye(3),
        x * np.nan,
    ]
    a = plain.copy()
    a[1:10], a[10, 1, 2] = hard, np.inf
    found, expected = np.asarray(values(a)), np.linalg.svd(a[:9], compute_uv=False)
    assert np.all(abs(found[:9] - expected) <= 1e-15 * expected[:, :1]) and np.isnan(found[9:11]).all()
    assert_array_equal(found[[0, 11]], np.asarray(values(plain))[[0, 11]])
    u, s, vh = np.linalg.svd(a[:6])
    assert_allclose(slopes(a[:6]), u * 3 * s[:, None] ** 2 @ vh, atol=1e-13)
