"""`polyad.scipy.stats` against SciPy."""

import math

import numpy as np
import pytest
import scipy.stats
from array_checks import assert_same, check_sizes, check_values
from sampling import assert_near

import polyad as pa
from polyad.scipy import stats

INF, NAN = math.inf, math.nan
TAILS, QUANTILES = ["cdf", "sf", "logcdf", "logsf"], ["ppf", "isf"]
# A family, values of its shape parameters, and what it has besides the density.
CONTINUOUS = [
    *[(name, (), TAILS + QUANTILES) for name in ("norm", "logistic", "cauchy", "laplace", "gumbel_r", "gumbel_l")],
    ("expon", (), TAILS + QUANTILES),
    ("uniform", (), TAILS + QUANTILES),
    ("pareto", (2.5,), TAILS + QUANTILES),
    ("gennorm", (1.5,), TAILS),
    ("t", (3.5,), TAILS),
    ("gamma", (2.5,), TAILS),
    ("chi2", (2.0,), TAILS),
    ("beta", (0.7, 2.5), TAILS),
    ("truncnorm", (-0.5, 2.0), TAILS),
    ("truncnorm", (8.0, INF), TAILS),
    ("vonmises", (2.0,), []),
    ("wrapcauchy", (0.3,), []),
]
DISCRETE = [
    ("bernoulli", (0.3,), ["cdf", "sf"]),
    ("binom", (9, 0.3), ["cdf", "sf"]),
    ("nbinom", (2.5, 0.3), ["cdf", "sf"]),
    ("geom", (0.3,), ["cdf", "sf"]),
    ("poisson", (2.5,), ["cdf", "sf"]),
    ("betabinom", (9, 0.7, 2.5), []),
]
STANDARD = np.array([-30.0, -2.0, -0.25, 0.0, 0.125, 0.75, 1.0, 1.5, 4.0, 8.5, 30.0, NAN])
PROBABILITIES = np.array([-0.5, 0.0, 1e-30, 0.125, 0.4, 0.875, 1.0, 1.5, NAN])


def evaluated(library, name, methods, x, *parameters):
    family = getattr(library, name)
    return [getattr(family, method)(PROBABILITIES if method in QUANTILES else x, *parameters) for method in methods]


def compare(name, methods, x, parameters):
    with np.errstate(all="ignore"):
        expected = evaluated(scipy.stats, name, methods, x, *parameters)
    for method, found, wanted in zip(methods, evaluated(stats, name, methods, x, *parameters), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=0, err_msg=method)


def check_gradient(ours, oracle, x, parameters):
    """Of a total over points, in every float parameter, compiled once for any number of points."""
    varied = tuple(k + 1 for k, value in enumerate(parameters) if type(value) is float and math.isfinite(value))
    gradient = pa.jit(pa.grad(lambda *xs: ours(*xs).sum(), varied), shapes=("n", *[None] * len(parameters)))

    def total(k, step):
        return oracle(x, *(value + step if j + 1 == k else value for j, value in enumerate(parameters))).sum()

    expected = [(total(k, 1e-6) - total(k, -1e-6)) / 2e-6 for k in varied]
    assert_near(gradient(x, *parameters), expected, rtol=1e-6, of_largest=1e-7)


@pytest.mark.parametrize(("name", "shapes", "methods"), CONTINUOUS, ids=[row[0] for row in CONTINUOUS])
def test_continuous(name, shapes, methods):
    ours, oracle = getattr(stats, name), getattr(scipy.stats, name)
    compare(name, ["logpdf", "pdf", *methods], 1 + 2 * STANDARD, (*shapes, 1.0, 2.0))
    assert np.isnan(ours.logpdf(1.5, *shapes, scale=-1.0))
    assert ours.logpdf(np.array([-INF, INF], "float32"), *shapes).tolist() == [-INF, -INF]
    assert ours.pdf(np.float32(1), *shapes).dtype == "float32"
    inside = oracle.ppf([0.1, 0.45, 0.7], *shapes, 1.0, 2.0)
    check_gradient(ours.logpdf, oracle.logpdf, inside, (*shapes, 1.0, 2.0))
    if methods:
        x = np.append(inside, oracle.median(*shapes, 1.0, 2.0))
        assert_same(pa.grad(lambda x: ours.cdf(x, *shapes, 1.0, 2.0).sum())(x), oracle.pdf(x, *shapes, 1.0, 2.0))


@pytest.mark.parametrize(("name", "shapes", "methods"), DISCRETE, ids=[row[0] for row in DISCRETE])
def test_discrete(name, shapes, methods):
    ours, oracle = getattr(stats, name), getattr(scipy.stats, name)
    compare(name, ["logpmf", "pmf", *methods], np.array([0, 1, 2, 3, 10, 11, 60, NAN]), (*shapes, 1))
    compare(name, methods, np.array([0.5, 1.5, 3.25]), shapes)
    compare(name, ["logpmf"], np.arange(3), (*shapes[:-1], -1.0))
    check_gradient(ours.logpmf, oracle.logpmf, np.ones(2), shapes)


def test_edges():
    assert_same(stats.bernoulli.logpmf(0.25, p=0.5), math.log(0.5))
    assert stats.bernoulli.ppf(np.array([0.0, 0.7, 0.8]), 0.3).tolist() == [0, 0, 1]
    assert stats.poisson.pmf(np.array([0, 0.5, 1]), 0.0).tolist() == [1, 0, 0]
    assert pa.grad(stats.poisson.logpmf, 1)(0, 0.0) == -1
    assert_same(pa.grad(stats.binom.logpmf, 2)(5, 5, 1.0), 5.0)
    assert_same(pa.grad(stats.vonmises.logpdf, 1)(0.5, 0.0), math.cos(0.5))
    assert_same(stats.t.logpdf(1.5, np.array([1e15, INF])), np.full(2, scipy.stats.norm.logpdf(1.5)))
    assert_same(pa.grad(stats.norm.logcdf)(-1e5), 1e5 + 1e-5)
    with pytest.raises(TypeError, match=r"gamma has the parameters \(a, loc=0, scale=1\)"):
        stats.gamma.logpdf(1.0)
    with pytest.raises(NotImplementedError, match=r"scipy\.stats"):
        stats.gamma.ppf(0.5, 1.0)


def points(n, d=3):
    return np.sin(np.arange(1.0, 1 + n * d) ** 2).reshape(n, d)


COV = points(5).T @ points(5)


def test_multivariate_normal():
    ours, oracle = stats.multivariate_normal.logpdf, scipy.stats.multivariate_normal.logpdf
    check_sizes(ours, lambda n: [points(n), COV[0], COV], ("(n, 3)", None, None), oracle, lengths=(2,))
    assert_same(ours(points(2), COV[0], 2.0), oracle(points(2), COV[0], 2.0))
    assert_same(ours(COV[0], 0.5, 2.0), oracle(COV[0], 0.5, 2.0))
    assert_same(ours(COV[1], COV[0], np.stack([COV, 2 * COV]))[1], oracle(COV[1], COV[0], 2 * COV))
    pulled = np.linalg.solve(COV, COV[1] - COV[0])
    expected = pulled, (np.outer(pulled, pulled) - np.linalg.inv(COV)) / 2
    assert_same(pa.grad(ours, (1, 2))(COV[1], COV[0], COV), expected)
    with pytest.raises(pa.ShapeError):
        ours(COV[0], COV[0], np.eye(2))


def test_dirichlet_and_multinomial():
    alpha, simplex = np.array([0.5, 1.0, 3.0]), np.array([[0.25, 0.5], [0.25, 0.0], [0.5, 0.5]])
    for x in (simplex, simplex[:2], simplex[:, 0]):
        check_values(stats.dirichlet.logpdf, [x, alpha], scipy.stats.dirichlet.logpdf)
    assert stats.dirichlet.pdf(alpha, alpha) == 0
    counts = np.array([[1, 0, 3], [2, 2, 0], [1, 1, 1]])
    check_values(stats.multinomial.logpmf, [counts, 4, simplex[:, 1]], scipy.stats.multinomial.logpmf)


def test_gaussian_kde():
    def estimates(library, data, weights):
        line, space = library.gaussian_kde(data[0], "silverman"), library.gaussian_kde(data, None, weights)
        other = library.gaussian_kde(data[1], lambda kde: 2 / kde.neff)
        integrals = line.integrate_box_1d(0, INF), line.integrate_kde(other), space.integrate_gaussian(COV[0], COV)
        return line(COV[0]), space.logpdf(COV), space.pdf(COV[0]), integrals

    arguments = points(9).T, 2 + points(9)[:, 0]
    check_values(lambda *xs: estimates(stats, *xs), arguments, lambda *xs: estimates(scipy.stats, *xs))
    estimate = stats.gaussian_kde(COV[0])
    assert_same(pa.jit(lambda kde: kde(0.5))(estimate), estimate(0.5))


@pytest.mark.parametrize("policy", ["propagate", "omit"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_summaries(axis, policy):
    def summaries(library, x):
        options = {"axis": axis, "nan_policy": policy}
        methods = ["average", "min", "max", "dense", "ordinal"]
        ranks = [library.rankdata(x, method, **options) + 0.0 for method in methods]
        commonest, count = library.mode(x, keepdims=True, **options)
        return ranks, library.sem(x, **options), commonest, count + 0.0

    x = np.round(2 * points(4, 5))
    x[1, 2] = NAN
    assert_same(summaries(stats, x), summaries(scipy.stats, x))


def test_summaries_for_every_size():
    def summaries(library, x):
        return library.rankdata(x), library.sem(x), *library.mode(x)

    ours, oracle = (lambda x: summaries(stats, x)), (lambda x: summaries(scipy.stats, x))
    check_sizes(ours, lambda n: [np.round(3 * points(n)[:, 0])], ("n",), oracle, lengths=(2,))


def test_a_distribution_imports_as_a_module():
    from polyad.scipy.stats.norm import logpdf

    assert logpdf(0.5) == stats.norm.logpdf(0.5)
