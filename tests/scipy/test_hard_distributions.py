"""Distributions, special functions and activations at the ends of their supports, in far tails and at large counts."""

import functools
import itertools
import math

import distribution_sweep
import mpmath as mp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, nn
from polyad.scipy import special, stats

INF, NAN = math.inf, math.nan
both = pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "compiled"])


@pytest.fixture
def narrow_types():
    pa.config.update("enable_x64", False)
    yield
    pa.config.update("enable_x64", True)


def derivatives(f, x, count, differentiate=pa.grad):
    """The value and the first `count` derivatives."""
    return [float(g(x)) for g in itertools.accumulate(range(count), lambda g, _: differentiate(g), initial=f)]


# ---- The sweep.


@pytest.mark.sampled(4, seed="name")
@pytest.mark.parametrize(("dtype", "bound"), [(np.float64, 3000), (np.float32, 50)])
@pytest.mark.parametrize("name", distribution_sweep.FAMILIES)
def test_a_sample_of_the_sweep(name, dtype, bound, pytestconfig):
    """A float64 tail near underflow has an exponent of several hundred, whose rounding is that many ulp of it."""
    full = pytestconfig.getoption("full")
    worst = max(distribution_sweep.errors(name, dtype, 40 if full else 5, compiled=full))
    assert worst.error < bound, worst


# ---- The ends of the support.


@both
def test_slope_at_the_edge_of_the_support(run):
    assert_allclose(run(pa.grad(lambda p: stats.binom.pmf(1, 7, p)))(0.0), 7)
    assert_allclose(run(pa.grad(lambda rate: stats.poisson.pmf(1, rate)))(0.0), 1)


def pair(p):
    return pnp.stack([p, 1 - p])


# A function, a point, and the value and first two derivatives there, from inside.
EDGES = {
    "binom at 0": (lambda p: stats.binom.pmf(2, 7, p), 0.0, [0, 0, 42]),
    "binom at 1": (lambda p: stats.binom.pmf(6, 7, p), 1.0, [0, -7, -84]),
    "binom of none": (lambda p: stats.binom.logpmf(0, 7, p), 0.0, [0, -7, -7]),
    "binom of many": (lambda p: stats.binom.pmf(5000, 10_000, p), 0.0, [0, 0, 0]),
    "binom that underflows": (lambda p: stats.binom.pmf(2, 7, p), 1e-200, [0, 42e-200, 42]),
    "binom.cdf": (lambda p: stats.binom.cdf(0, 7, p), 0.0, [1, -7, 42]),
    "binom.logsf": (lambda p: stats.binom.logsf(6, 7, p), 1.0, [0, 7, -7]),
    "bernoulli": (lambda p: stats.bernoulli.pmf(1, p) + 3 * stats.bernoulli.pmf(0, 1 - p), 0.0, [0, 4, 0]),
    "geom": (lambda p: stats.geom.pmf(2, p), 1.0, [0, -1, -2]),
    "geom.sf": (lambda p: stats.geom.sf(1, p) - stats.geom.cdf(2, p), 1.0, [-1, -1, 2]),
    "nbinom": (lambda p: stats.nbinom.pmf(1, 3, p), 1.0, [0, -3, -18]),
    "poisson": (lambda rate: stats.poisson.pmf(1, rate), 0.0, [0, 1, -2]),
    "poisson.logcdf": (lambda rate: stats.poisson.logcdf(1, rate), 0.0, [0, 0, -1]),
    "multinomial": (lambda p: stats.multinomial.pmf(np.array([1, 6]), 7, pair(p)), 0.0, [0, 7, -84]),
    "dirichlet": (lambda x: stats.dirichlet.pdf(pair(x), np.array([2.0, 3.0])), 0.0, [0, 12, -48]),
    "gamma": (lambda x: stats.gamma.pdf(x, 2.0), 0.0, [0, 1, -2]),
    "gamma.logpdf": (lambda x: stats.gamma.logpdf(x, 1.0), 0.0, [0, -1, 0]),
    "gamma.logsf": (lambda x: stats.gamma.logsf(x, 1.0), 0.0, [0, -1, 0]),
    "gamma in its shape": (lambda a: stats.gamma.cdf(0.0, a), 2.0, [0, 0, 0]),
    "chi2": (lambda x: stats.chi2.pdf(x, 4.0), 0.0, [0, 0.25, -0.25]),
    "beta at 0": (lambda x: stats.beta.pdf(x, 2.0, 3.0), 0.0, [0, 12, -48]),
    "beta at 1": (lambda x: stats.beta.pdf(x, 3.0, 2.0), 1.0, [0, -12, -48]),
    "beta in its shape": (lambda a: stats.beta.cdf(0.0, a, 2.0) + stats.beta.cdf(1.0, a, 2.0), 0.5, [1, 0, 0]),
    "beta.logsf": (lambda x: stats.beta.logsf(x, 1.0, 3.0), 0.0, [0, -3, -3]),
    "truncnorm": (lambda x: stats.truncnorm.cdf(x, 0.0, INF), 0.0, [0, math.sqrt(2 / math.pi), 0]),
    "truncnorm.sf": (lambda a: stats.truncnorm.sf(0.0, a, INF), 0.0, [1, math.sqrt(2 / math.pi), 4 / math.pi]),
    "gumbel past overflow": (lambda x: stats.gumbel_r.cdf(x) + stats.gumbel_r.pdf(x), -800.0, [0, 0, 0]),
    "gennorm past overflow": (lambda beta: stats.gennorm.sf(10.0, beta), 400.0, [0, 0, 0]),
    "a bound at infinity": (lambda scale: stats.t.cdf(INF, 3.0, 1.0, scale), 2.0, [1, 0, 0]),
}


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", EDGES)
def test_derivatives_at_an_edge(name):
    f, x, want = EDGES[name]
    assert_allclose(derivatives(f, x, 2), want, rtol=1e-12, atol=1e-14 * (x in (0, 1)))
    assert_allclose(pa.jit(pa.jacfwd(f))(x), want[1], rtol=1e-12, atol=1e-14 * (x in (0, 1)))


@both
def test_a_point_on_an_edge_has_no_slope_in_the_scale(run):
    f = lambda scale, x: stats.gamma.cdf(x, 0.5, scale=scale) + stats.gamma.pdf(x, 1.5, scale=scale)
    assert run(pa.grad(f))(2.0, 0.0) == 0


def test_an_invalid_parameter_has_no_finite_slope():
    assert np.isnan(pa.grad(lambda scale: stats.norm.logpdf(1.0, scale=scale))(-1.0))
    assert np.isnan(pa.grad(lambda p: stats.binom.logpmf(1, 3, p))(1.5))
    assert np.isnan(pa.grad(stats.norm.logpdf)(NAN))
    assert np.isnan(pa.grad(stats.uniform.ppf)(2.0))


# ---- Large counts, and narrow floats.


@both
def test_large_counts_in_single_precision(run):
    k = np.float32(3e6)
    assert_allclose(run(stats.poisson.logpmf)(k, k), scipy.stats.poisson.logpmf(3e6, 3e6), rtol=1e-6)
    assert_allclose(run(stats.gamma.logpdf)(k, k), scipy.stats.gamma.logpdf(3e6, 3e6), rtol=1e-6)


@both
def test_large_counts_with_narrow_types(run, narrow_types):
    k, n = np.int32(2**29 + 30_001), np.int32(2**30 + 1)  # Neither is a float32.
    value, slope = run(pa.value_and_grad(lambda p, k, n: stats.binom.logpmf(k, n, p)))(0.5, k, n)
    assert value.dtype == slope.dtype == np.float32
    assert_allclose([value, slope], [np.log(scipy.stats.binom.pmf(k, n, 0.5)), 4 * 30_000.5], rtol=1e-6)
    counts, shares = np.int32([k, n - k]), np.float32([0.5, 0.5])
    assert_allclose(run(stats.multinomial.logpmf)(counts, n, shares), value, rtol=1e-6)
    assert_allclose(run(stats.gamma.logsf)(900.0, 2.5), -890.0794, rtol=1e-6)


def test_counts_beyond_half_precision():
    found = stats.binom.logpmf(50_100, 100_000, np.float16(0.5))
    assert found.dtype == np.float16
    assert_allclose(found, scipy.stats.binom.logpmf(50_100, 100_000, 0.5), rtol=1e-3)
    assert_allclose(stats.cauchy.logpdf(np.float16(1000)), scipy.stats.cauchy.logpdf(1000), rtol=1e-3)


def test_shares_that_add_up_only_to_rounding():
    counts, shares = np.array([2e6, 3e6, 5e6]), np.array([0.2, 0.3, 0.5])
    want = scipy.stats.multinomial.logpmf(counts, 1e7, shares)
    assert_allclose(stats.multinomial.logpmf(counts.astype("f4"), 10**7, shares.astype("f4")), want, rtol=1e-6)
    assert_allclose(pa.grad(stats.multinomial.logpmf, 2)(counts, 1e7, shares), counts / shares, rtol=1e-14)
    assert np.isfinite(stats.dirichlet.logpdf(np.full(3, 1 / 3, "f2"), np.full(3, 2, "f2")))


@both
def test_a_beta_binomial_that_is_nearly_binomial(run):
    for shape in 1e15, 1e200:
        assert_allclose(run(stats.betabinom.logpmf)(3, 10, shape, shape), math.log(120 / 1024), rtol=1e-13)
    assert_allclose(run(pa.grad(stats.betabinom.logpmf, 2))(3, 10, 1e15, 1e15), -2e-15, rtol=1e-12)


def test_limits_in_a_shape_keep_their_slopes():
    x, df = 1.5, 1e12
    assert_allclose(pa.grad(stats.t.logpdf, 1)(x, df), (1 + 2 * x**2 - x**4) / (4 * df**2), rtol=1e-10)
    assert_allclose(pa.grad(special.betaln, 1)(1e-12, 2.0), -1e-12 * scipy.special.polygamma(1, 2), rtol=1e-11)


def test_a_mass_that_is_nearly_one():
    found = stats.binom.logpmf(0, 10, 1e-20), stats.poisson.logpmf(0, 1e-19), stats.nbinom.logpmf(0, 1e-19, 1 / math.e)
    assert_allclose(found, -1e-19, rtol=1e-14)
    assert stats.bernoulli.ppf(1.0, 1e-20) == 1


# ---- Tails.


@both
def test_logarithm_of_a_tail_that_underflows(run):
    want = float(mp.log(mp.gammainc(2.5, 900, regularized=True)))
    assert_allclose(run(stats.gamma.logsf)(900.0, 2.5), want, rtol=1e-13)


def test_a_power_tail_where_squares_overflow():
    want = -math.log(math.pi) - 200 * math.log(10)
    for logsf in stats.cauchy.logsf, functools.partial(stats.t.logsf, df=1.0):
        assert_allclose(pa.value_and_grad(logsf)(1e200), [want, -1e-200], rtol=1e-14)
    assert_allclose(stats.t.sf(1e200, 1.0), 1e-200 / math.pi, rtol=1e-12)


@both
def test_a_few_deviations_below_the_mode_of_a_large_shape(run):
    a, x = 1e8, 1e8 - 4.6e4
    with mp.workdps(40):
        lower = float(mp.exp(distribution_sweep.gamma_tails(mp.mpf(a), mp.mpf(x)).logarithm))
    assert_allclose(run(lambda a, x: (lax.igamma(a, x), lax.igammac(a, x)))(a, x), [lower, 1 - lower], rtol=1e-13)


@both
def test_slopes_of_the_incomplete_beta_function_in_its_shapes(run):
    with mp.workdps(30):
        exact = functools.partial(mp.diff, lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True), (2, 3, 0.4))
        want = [float(exact(orders)) for orders in [(1, 0, 0), (0, 1, 0), (1, 1, 0), (0, 1, 1)]]
    in_b = pa.grad(special.betainc, 1)
    found = run(lambda *xs: (pa.grad(special.betainc)(*xs), in_b(*xs), *pa.grad(in_b, (0, 2))(*xs)))(2.0, 3.0, 0.4)
    assert_allclose(found, want, rtol=1e-12)


def test_the_compiled_upper_tail_of_beta_is_scipys():
    shapes = [-1, 0, 1e-12, 0.3, 1.99, 2, 7.5, 1e4, 1e12, INF, NAN]
    points = np.array(list(itertools.product(shapes, shapes, [-1, 0, 1e-30, 1e-12, 3e-4, 0.5, 0.75, 1, 2, NAN]))).T
    points = points[:, points[:2].min(0) != 1e12]  # Too steep to compare.
    assert_allclose(pa.jit(special.betaincc)(*points), scipy.special.betaincc(*points), rtol=1e-11, atol=1e-300)


def test_an_interval_in_the_upper_tail_of_a_kernel_density():
    estimate = stats.gaussian_kde(np.array([-1.0, 0.0, 1.0]))
    assert_allclose(estimate.integrate_box_1d(20, INF), estimate.integrate_box_1d(-INF, -20), rtol=1e-13)
    assert estimate.integrate_box_1d(20, INF) > 0


# ---- A derivative is the true one, or is not finite.

# A function, a point where its formula changes, and the value and derivatives there.
REMOVABLE = {
    "stdtr": (lambda t: special.stdtr(1.0, t), 0.0, [0.5, *np.array([1, 0, -2, 0, 24]) / math.pi]),
    "gennorm": (lambda x: stats.gennorm.cdf(x, 2.0), 0.0, [0.5, *np.array([1, 0, -2, 0, 12]) / math.sqrt(math.pi)]),
    "owens_t": (lambda a: special.owens_t(3.0, a), 4.0, [scipy.stats.norm.sf(3) / 2, math.exp(-76.5) / (34 * math.pi)]),
    "poch": (lambda z: special.poch(z, 2.0), -1.0, [0, -1, 2]),
    "large poch": (lambda z: special.poch(z, 0.5), -200.0, [0, float(mp.gamma(-199.5) * mp.factorial(200))]),
    "rel_entr": (lambda q: special.rel_entr(0.0, q), 0.0, [0, 0]),
    "rgamma": (special.rgamma, 200.0, [0, 0]),
    "soft_sign": (nn.soft_sign, 1e20, [1, 1e-40]),
    "squareplus": (nn.squareplus, -1e200, [1e-200, 0]),
    "standardize": (lambda x: nn.standardize(pnp.stack([x, -x]), epsilon=1.0)[0], 0.0, [0, 1, 0, -3]),
}


@pytest.mark.parametrize("name", REMOVABLE)
def test_derivatives_where_a_formula_changes(name):
    f, x, want = REMOVABLE[name]
    assert_allclose(derivatives(f, x, len(want) - 1, pa.jacfwd), want, rtol=1e-12, atol=1e-14 * (x == 0))


# The slope at 0, which the chain rule cannot find, or NaN if there is none.
SINGULAR = {
    "expon.sf": (lambda x: stats.expon.sf(-pnp.log(x)), 1),
    "cauchy.sf": (lambda x: stats.cauchy.sf(1 / x), 1 / math.pi),
    "logistic.pdf": (lambda x: stats.logistic.pdf(pnp.log(x)), 1),
    "logistic.logpdf": (lambda x: pnp.exp(stats.logistic.logpdf(pnp.log(x))), 1),
    "norm.cdf": (lambda x: stats.norm.cdf(stats.norm.ppf(x)), 1),
    "poisson.logpmf": (lambda x: pnp.exp(stats.poisson.logpmf(1, x)), 1),
    "dawsn": (lambda x: special.dawsn(1 / x), 0.5),
    "softmax": (lambda x: nn.softmax(pnp.log(pair(x)))[0], 1),
    "logsumexp": (lambda x: pnp.exp(special.logsumexp(pnp.log(pnp.stack([x, x])))), 2),
    "xlogy": (lambda x: pnp.exp(special.xlogy(1.0, x)), 1),
    "i1": (lambda x: special.i1(x + INF), NAN),
    "exprel": (lambda x: special.exprel(x + INF), NAN),
    "zeta": (lambda x: special.zeta(x - 300), NAN),
    "fresnel": (lambda x: special.fresnel(x + 1e101)[1], 1),
    "poch between poles": (lambda x: special.poch(-3.0, 2 + x), NAN),
    "poch at a pole": (lambda x: special.poch(0.5, x - 1.5), NAN),
    "beta at a pole": (lambda x: special.beta(x - 1, -1.5), NAN),
    "loggamma": (lambda x: special.loggamma(x - 0.5), NAN),
}


@pytest.mark.parametrize("name", SINGULAR)
def test_a_finite_slope_is_the_true_one(name):
    f, want = SINGULAR[name]
    for slope in pa.grad(f)(0.0), pa.jacfwd(f)(0.0):
        assert not np.isfinite(slope) or np.isclose(slope, want, atol=0)


# ---- Sums of exponentials.


@both
def test_logsumexp_keeps_a_small_term(run):
    x, small = np.array([0.0, -50.0]), math.exp(-50)
    assert_allclose(run(special.logsumexp)(x), small, rtol=1e-14)
    assert_allclose(run(special.logsumexp)(x + 0j), small, rtol=1e-14)
    assert_allclose(run(lambda x: special.logsumexp(x, b=np.array([-1, 2]), return_sign=True))(x), [-2 * small, -1])


@both
def test_what_logsumexp_leaves_out_adds_nothing_to_a_slope(run):
    x, weights = np.array([[0.0, 5000.0], [-INF, -INF], [1.0, 2.0]]), np.array([[2.0, 0.0], [1.0, 1.0], [0.0, 0.0]])
    total = lambda x: special.logsumexp(special.logsumexp(x, 1, weights))
    assert run(pa.grad(total))(x).tolist() == [[1, 0], [0, 0], [0, 0]]


@both
def test_softmax_keeps_a_small_term_and_its_slopes(run):
    x, small = np.array([7.0, -43.0]), math.exp(-50)
    assert_allclose(run(nn.log_softmax)(x), [-small, -50], rtol=1e-14)
    for jacobian in pa.jacfwd, pa.jacrev:
        assert_allclose(run(jacobian(nn.log_softmax))(x), [[small, -small], [-1, 1]], rtol=1e-14)
        assert_allclose(run(jacobian(nn.softmax))(x), [[small, -small], [-small, small]], rtol=1e-14)


@both
@pytest.mark.parametrize("dtype", [pnp.float16, pnp.bfloat16])
def test_softmax_of_many_terms_in_half_precision(run, dtype):
    def sums(x):
        return nn.log_softmax(x)[0], nn.logsumexp(x), nn.softmax(x)[0], nn.logmeanexp(x + 0.01)

    found = run(sums)(pnp.zeros(100_000, dtype))
    assert all(value.dtype == dtype for value in found)
    assert_allclose(list(map(float, found)), [-math.log(1e5), math.log(1e5), 1e-5, 0.01], rtol=4e-3)


def test_activations_whose_steps_leave_half_precision():
    x = np.float16([-300, 300])
    assert nn.standardize(x).tolist() == [-1, 1]
    assert_allclose(nn.squareplus(x), [1 / 300, 300], rtol=1e-3)
    assert pa.vmap(pa.grad(nn.gelu))(x).tolist() == [0, 1]
