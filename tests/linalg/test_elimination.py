"""Our own elimination on matrices that are not large, against LAPACK's."""

import functools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
from polyad.scipy.linalg import solve_triangular

RNG = np.random.default_rng(0)
lu = pa.jit(pa.lax.linalg.lu, shapes=("(b, m, n)",))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape", [(1, 9), (9, 1), (5, 5), (8, 8), (9, 20), (20, 9), (16, 31), (31, 16), (256, 255), (257, 6)]
)
def test_the_factors_and_pivots_are_lapacks(shape, dtype):
    a = RNG.normal(size=(40 if max(shape) < 50 else 1, *shape)).astype(dtype)
    for matrix, found, pivots in zip(a, *lu(a)[:2], strict=True):
        expected = scipy.linalg.lu_factor(matrix.astype(float))
        assert_array_equal(pivots, expected[1])
        assert_allclose(found, expected[0], atol=np.finfo(dtype).eps * max(shape) ** 2 * 8)


def test_a_zero_pivot_is_passed_over_and_a_nan_spreads():
    a = RNG.normal(size=(2, 12, 12))
    a[0, :, 3], a[1, 5, 5] = 0, np.nan
    packed, _, order = map(np.asarray, lu(a))
    assert_allclose((np.tril(packed[0], -1) + np.eye(12)) @ np.triu(packed[0]), a[0, order[0]], atol=1e-14)
    assert packed[0, 3, 3] == 0 and np.isnan(packed[1, -1, -1]) and sorted(order[1]) == list(range(12))


@pytest.mark.parametrize("side", [1, 7, 24, 25])
def test_cholesky_and_substitution(side):
    a = RNG.normal(size=(300, side, side))
    a = a @ a.mT + side * np.eye(side)
    a[1, -1, -1], a[2, 0, 0] = -1, 0
    factors = np.asarray(pa.jit(pa.numpy.linalg.cholesky, shapes=("(b, n, n)",))(a))
    assert_allclose(factors[3:], np.linalg.cholesky(a[3:]), atol=1e-13)
    assert np.isnan(factors[1:3, -1]).all()
    for lower, trans, unit, columns in [
        (True, 0, False, 1),
        (False, 0, True, 9),
        (True, 1, False, 4),
        (False, 1, False, 1),
    ]:
        b, options = RNG.normal(size=(side, columns)), {"lower": lower, "trans": trans, "unit_diagonal": unit}
        solve = pa.jit(functools.partial(solve_triangular, **options), shapes=("(n, n)", "(n, k)"))
        assert_allclose(solve(a[0] / side, b), scipy.linalg.solve_triangular(a[0] / side, b, **options), atol=1e-12)
