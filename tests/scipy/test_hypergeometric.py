"""The hypergeometric and Bessel functions and the spherical harmonics, against mpmath and SciPy."""

import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from array_checks import assert_same, check_batching, check_derivatives, check_sizes

import polyad as pa
from polyad.scipy import special

INF, NAN = math.inf, math.nan
POINTS = {
    "hyp1f1": [
        *[(1.5, 2.5, x) for x in (0, 1e-9, 3, -30, 700, -700, -1e9)],
        (1e-40, 1, 200), (-5 + 1e-15, 2, 90), (-4, -6, 3), (-100, 1, 50), (-121.8, 1, 9.6), (-3, 2, -1e6),
        (375, 2, -274.2), (2.3, 0.3, -1e4), (5e4, 1e5, -300), (3, 3, -500), (0.5, -40.5, 25),
    ],
    "hyp2f1": [
        *[(1.5, 2.5, 4 + gap, x) for gap in (0, 1e-13, -1 + 1e-7) for x in (0.3, 0.99, 1 - 1e-14, -1, -1e12)],
        (2, 3, 1.5, -1e30), (1, 1, 2, -50), (100, 120, 3.5, -0.9), (1, 200, 1000, -50), (-50, 51, 1, 0.7),
        (-2, 3, -4, 7), (-50, 2.5, 2.5, 0.9), (1, 2, 2, 3), (12, 0.04, -17.8, -0.78), (0.5, -368.5, -4.6, 0.46),
        (0.43, 2.4e-12, -67.3, -3.9), (0.5, -18.4, -233.9, 0.78),
        (0.5, 1.5, 4, 1), (-50, 51, 1, 1), (-2, 3, -4, 1), (2, 3, 1e9, 1), (1.3e-15, -4.6, -2 + 1.3e-15, 1),
    ],
}  # fmt: skip
SLOPES = {
    "hyp1f1": [(1.5, 2.5, 3), (0, 2, -4), (-2, 1.5, 30), (-30.5, 2, 40), (0.7, 2.2, -5000), (2, 2, -20), (1, 2, 0)],
    "hyp2f1": [(1.5, 2.5, 4, 0.99), (-2, 1.5, 3, -7), (0, 1, 2, 0.5), (1, 2, 2, -3), (0.5, 1.5, 4, 1), (1, 2, 3, 0)],
}


def columns(points):
    return list(np.array(points, float).T)


@pytest.mark.parametrize("name", POINTS)
def test_values(name):
    def exact(point):
        with mp.workdps(45 - min(point[-2], 0)):  # With fewer, mpmath ends a series before its terms grow again.
            return float(mp.re(getattr(mp, name)(*point)))

    expected = list(map(exact, POINTS[name]))
    np.testing.assert_allclose(getattr(special, name)(*columns(POINTS[name])), expected, rtol=1e-12)


def test_edges():
    found = special.hyp1f1(*columns([(1, -2, 1), (0, 0, 1), (1, 2, 1e5), (2, 2, -900), (-1, 3, 3), (NAN, 1, 1)]))
    np.testing.assert_allclose(found, [INF, 1, INF, 0, 0, NAN], atol=1e-30)
    found = special.hyp2f1(*columns([(1, 1, 2, 1), (1, 1, -0.5, 1), (1, 1, 2, 3), (1, 1, -2, 0.5), (1, 1, 2, NAN)]))
    np.testing.assert_array_equal(found, [INF, -INF, INF, INF, NAN])


def test_what_cancels_beyond_reach_is_nan():
    assert np.isnan(special.hyp2f1(-440, 300.5, 200, 1.3))


@pytest.mark.sampled(4, seed="position")
@pytest.mark.parametrize(
    ("name", "position"), [("hyp1f1", 0), ("hyp1f1", 1), ("hyp1f1", 2), ("hyp2f1", 0), ("hyp2f1", 3)]
)
def test_slopes(name, position):
    def exact(point):
        moved = lambda step: getattr(mp, name)(*(p - step * (k == position) for k, p in enumerate(map(mp.mpf, point))))
        with mp.workdps(50):
            return float((moved(0) - moved(mp.mpf(1e-25))) / 1e-25)

    found = pa.grad(lambda *p: getattr(special, name)(*p).sum(), position)(*columns(SLOPES[name]))
    np.testing.assert_allclose(found, list(map(exact, SLOPES[name])), rtol=1e-11, atol=1e-20)


def test_a_mixed_derivative_under_jit_and_vmap_in_32_bits(narrow):
    slope = pa.grad(pa.grad(special.hyp1f1, 2), 0)
    run = pa.jit(pa.vmap(slope, (None, None, 0)), shapes=("", "", "n"))
    for x in ([-40.0], [0.0, 2.0]):
        found = run(np.float32(1.5), 2, np.float32(x))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, [float(mp.diff(mp.hyp1f1, (1.5, 2, z), (1, 0, 1))) for z in x], rtol=1e-6)
    assert run.stats().traces == 1


@pytest.mark.parametrize("highest", [0, 3, 200])
def test_bessel_jn(highest):
    z = np.array([0, 1e-200, 1e-3, -0.7, 2.404825557695773, 11, 24.9, 25.1, -60, 199.5, 201, 1e4, -1e12])
    orders = sorted({0, highest // 2, highest})
    expected = [[float(mp.besselj(k, x)) for x in z] for k in orders]
    found = np.asarray(special.bessel_jn(z, v=highest))[orders]
    np.testing.assert_allclose(np.delete(found, 4, 1), np.delete(expected, 4, 1), rtol=1e-12, atol=1e-300)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-15)  # Column 4 is a zero of order 0.
    np.testing.assert_array_equal(special.bessel_jn(np.array([INF, NAN]), v=highest)[-1], [0, NAN])


def test_sph_harm_y():
    n, m = np.array([0, 1, 2, 7, 40, 500])[:, None, None], np.array([-41, -7, -2, -1, 0, 1, 2, 33, 400])[:, None]
    theta = np.array([0, 0.01, 1, 2.5, np.pi])
    np.testing.assert_allclose(
        special.sph_harm_y(n, m, theta, 0.7), scipy.special.sph_harm_y(n, m, theta, 0.7), rtol=1e-10, atol=1e-200
    )
    with pytest.raises(TypeError, match="are integers"):
        special.sph_harm_y(1.5, 1, 0.1, 0.1)


def waves(x):
    y = special.sph_harm_y(3, -2, x, 2 * x)
    return [special.bessel_jn(30 * x, v=2), y.real, y.imag]


def scipy_waves(x):
    y = scipy.special.sph_harm_y(3, -2, x, 2 * x)
    return [scipy.special.jv(np.arange(3)[:, None], 30 * x), y.real, y.imag]


@pytest.mark.long
def test_transformations_of_waves():
    check_sizes(waves, lambda n: [np.linspace(0, 3, n)], ("n",), scipy_waves, lengths=(0, 1))
    check_derivatives(waves, np.array([0, 0.2, 2]), oracle=scipy_waves)
    check_batching(waves, [np.array([[0.1, 1], [2, 3]])], scipy_waves)
    slope = pa.grad(lambda theta: special.sph_harm_y(1, 1, theta, 0).real)(0.0)
    assert_same(slope, np.float64(-math.sqrt(3 / (8 * math.pi))))


def test_waves_in_32_bits(narrow):
    for part, expected in zip(waves(np.array([0.25, 2])), scipy_waves(np.array([0.25, 2])), strict=True):
        assert part.dtype == np.float32
        np.testing.assert_allclose(part, expected, rtol=2e-7)
