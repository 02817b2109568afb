"""The functions that XLA lacks or gets wrong, over their whole range and at its edges."""

import itertools

import mpmath
import numpy as np
import pytest
from scipy import special

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

rng = np.random.default_rng(0)
EDGES = [-1, 0, 0.5, 1, 3, np.inf, np.nan]


def on_xla(function, *arrays):
    return np.asarray(pa.jit(function, backend="xla")(*arrays))


def test_the_incomplete_gamma_functions():
    a = 10 ** rng.uniform(-12, 4, 3000)
    x = np.concatenate([10 ** rng.uniform(-8, 2.5, 1500), abs(a[1500:] + rng.normal(0, 5, 1500) * a[1500:] ** 0.5)])
    a, x = np.concatenate([[a, x], np.transpose(list(itertools.product(EDGES, EDGES)))], 1)
    expected = np.where(np.isnan(a), np.nan, [special.gammainc(a, x), special.gammaincc(a, x)])
    found = on_xla(lambda a, x: (lax.igamma(a, x), lax.igammac(a, x)), a, x)
    np.testing.assert_allclose(found, expected, rtol=2e-11, atol=1e-290)


def test_large_shapes():
    a, x = np.array([1e6, 1e6, 1e8, 1e8]), np.array([0.994e6, 1.002e6, 1e8, 1.001e8])
    with mpmath.workdps(40):
        expected = [float(mpmath.gammainc(p, q, regularized=True)) for p, q in zip(a, x, strict=True)]
    np.testing.assert_allclose(on_xla(lax.igammac, a, x), expected, rtol=1e-12)


def test_the_incomplete_beta_function():
    a, b = 10 ** rng.uniform(-4, 4, (2, 2000))
    x = np.concatenate([rng.random(1000), rng.beta(a[1000:], b[1000:])])
    edges = np.transpose(list(itertools.product([-1, 0.5, 3, np.nan], [-1, 0.5, 3], EDGES)))
    a, b, x = np.concatenate([[a, b, np.where(x < 1e-300, 0, x)], edges], 1)
    np.testing.assert_allclose(on_xla(lax.betainc, a, b, x), special.betainc(a, b, x), rtol=1e-10, atol=1e-250)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 4e-15), (np.float32, 2e-7)])
def test_bessel_i0e(dtype, error):
    x = np.concatenate([rng.normal(0, 20, 500), 10 ** rng.uniform(-30, 30, 500), EDGES]).astype(dtype)
    np.testing.assert_allclose(on_xla(lax.bessel_i0e, x), special.i0e(x.astype(float)), rtol=error)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 2e-14), (np.float32, 2e-7)])
def test_the_gamma_functions_beside_their_zeros(dtype, error):
    x = np.concatenate([rng.uniform(0.4, 3, 100), np.add.outer([1, 2, 1.4616321], [-1e-6, 1e-3]).flat]).astype(dtype)
    with mpmath.workdps(30):
        expected = [[float(f(float(v))) for v in x] for f in (mpmath.loggamma, mpmath.digamma)]
    np.testing.assert_allclose(on_xla(lambda x: (lax.lgamma(x), lax.digamma(x)), x), expected, rtol=error)


@pytest.mark.sampled(2, seed="dtype")
@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_complex_functions_near_zero_and_on_both_sides_of_their_cuts(dtype):
    names = ["log", "log1p", "sqrt", "sin", "cos", "sinh", "cosh"]
    names += ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
    on_axes = [complex(*parts) for x in (-2, 2) for zero in (0.0, -0.0) for parts in [(x, zero), (zero, x)]]
    z = np.array([*on_axes, 0.767 + 0.015j, -0.232 + 0.003j, 1e-9 + 2e-9j, 1e-20j], dtype)
    found = on_xla(lambda z: pnp.stack([getattr(pnp, name)(z) for name in names]), z)
    expected = [(special.log1p if name == "log1p" else getattr(np, name))(z.astype(complex)) for name in names]
    np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(dtype).eps)


def test_what_xla_builds_on_its_log1p():
    x = np.linspace(0.4, 0.43, 200)
    found = on_xla(lambda x: (pnp.log1p(-x), pnp.arctanh(x)), x)
    np.testing.assert_allclose(found, [np.log1p(-x), np.arctanh(x)], rtol=1e-15)


@pytest.mark.parametrize("backend", ["cpu", "xla"])
def test_a_small_complex_angle(backend):
    y, x = np.array([1e-12 + 2e-12j, 1e-30j, 0.4 - 0.1j]), np.array([1 + 0.5j, 2, 1.5 + 0.2j])
    np.testing.assert_allclose(pa.jit(lax.atan2, backend=backend)(y, x), np.arctan(y / x), rtol=2e-15)
