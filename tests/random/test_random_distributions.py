"""Seeded samples against SciPy's distributions, and their gradients against those of the quantiles."""

import math

import numpy as np
import pytest
from covering import in_sample
from sampling import assert_near
from scipy import special, stats

import polyad as pa
import polyad.numpy as pnp
from polyad import random

KEY, COUNT = random.key(0), 50_000
# The seed is fixed. With another, each test would fail by chance this often.
LEVEL = 1e-4

CONTINUOUS = [
    ("uniform", {"minval": -1, "maxval": 3}, stats.uniform(-1, 4)),
    ("normal", {}, stats.norm()),
    *(
        ("truncated_normal", {"lower": a, "upper": b}, stats.truncnorm(a, b))
        for a, b in [(-1, 2), (9, np.inf), (-8, -7), (-12.3, -12), (40, np.inf)]
    ),
    ("lognormal", {"sigma": 0.5}, stats.lognorm(0.5)),
    ("exponential", {}, stats.expon()),
    *(("gumbel", {"mode": mode}, stats.gumbel_r()) for mode in ("low", "high")),
    ("cauchy", {}, stats.cauchy()),
    ("laplace", {}, stats.laplace()),
    ("logistic", {}, stats.logistic()),
    ("pareto", {"b": 2.5}, stats.pareto(2.5)),
    ("rayleigh", {"scale": 2}, stats.rayleigh(scale=2)),
    ("weibull_min", {"scale": 2, "concentration": 3}, stats.weibull_min(3, scale=2)),
    ("maxwell", {}, stats.maxwell()),
    ("triangular", {"left": 1, "mode": 2, "right": 5}, stats.triang(0.25, 1, 4)),
    *(("wald", {"mean": mean}, stats.invgauss(mean)) for mean in (0.5, 1e5)),
    *(("gamma", {"a": a}, stats.gamma(a)) for a in (0.2, 1, 7.5, 1e6)),
    ("loggamma", {"a": 1e-3}, stats.loggamma(1e-3)),
    *(("beta", {"a": a, "b": b}, stats.beta(a, b)) for a, b in [(2, 5), (0.1, 0.6)]),
    ("chisquare", {"df": 3}, stats.chi2(3)),
    ("f", {"dfnum": 4, "dfden": 9}, stats.f(4, 9)),
    *(("t", {"df": df}, stats.t(df)) for df in (2.5, np.inf)),
    ("generalized_normal", {"p": 1.5}, stats.gennorm(1.5)),
]
DISCRETE = [
    *(("bernoulli", {"p": 0.3, "mode": mode}, stats.bernoulli(0.3)) for mode in ("low", "high")),
    ("geometric", {"p": 0.2}, stats.geom(0.2)),
    *(("poisson", {"lam": lam}, stats.poisson(lam)) for lam in (0.3, 9.9, 10, 120, 1e9)),
    *(("binomial", {"n": n, "p": p}, stats.binom(n, p)) for n, p in [(5, 0.3), (20, 0.5), (300, 0.9), (1e15, 3e-14)]),
    ("randint", {"minval": -128, "maxval": 128, "dtype": "int8"}, stats.randint(-128, 128)),
    ("randint", {"minval": 0, "maxval": 3 << 29, "dtype": "int32"}, stats.randint(0, 3 << 29)),
    ("randint", {"minval": -5, "maxval": 3 << 40}, stats.randint(-5, 3 << 40)),
]


def label(case):
    return f"{case[0]}{list(case[1].values())}"


def assert_distributed(samples, distribution):
    assert stats.kstest(np.asarray(samples, float), getattr(distribution, "cdf", distribution)).pvalue > LEVEL


def assert_frequencies(counts, probabilities):
    counts, probabilities = np.asarray(counts), np.asarray(probabilities)
    assert not counts[probabilities == 0].any()
    assert stats.chisquare(counts[probabilities > 0], counts.sum() * probabilities[probabilities > 0]).pvalue > LEVEL


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("case", CONTINUOUS, ids=label)
def test_continuous(case, dtype):
    name, arguments, distribution = case
    samples = getattr(random, name)(KEY, shape=(COUNT,), dtype=dtype, **arguments)
    assert (samples.shape, samples.dtype) == ((COUNT,), dtype)
    assert_distributed(samples, distribution)


@pytest.mark.parametrize("case", DISCRETE, ids=label)
def test_discrete(case):
    name, arguments, distribution = case
    k = np.asarray(getattr(random, name)(KEY, shape=(10 * COUNT,), **arguments), float)
    edges = np.unique(distribution.ppf([1e-4, 1e-3, *np.linspace(0.01, 0.99, 30), 0.999, 0.9999]))
    counts = np.bincount(np.searchsorted(edges, k), minlength=len(edges) + 1)
    assert_frequencies(counts, np.diff([0, *distribution.cdf(edges), 1]))


HALVES = pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
VECTORS = [
    ("dirichlet", {"alpha": np.array([0.3, 2.1])}),
    ("ball", {"d": 2}),
    ("multivariate_normal", {"mean": np.zeros(2), "cov": np.eye(2) + 0.3}),
    ("double_sided_maxwell", {"loc": 0.1, "scale": 2}),
    ("orthogonal", {"n": 2}),
]


@HALVES
@pytest.mark.parametrize("case", CONTINUOUS + VECTORS, ids=lambda case: case[0])
def test_half_precision_is_single_precision_rounded(case, dtype):
    """Or, where that would reach a bound that is left out, the float next to it."""
    name, arguments = case[:2]
    found, single = (getattr(random, name)(KEY, shape=(2000,), dtype=t, **arguments) for t in (dtype, "float32"))
    assert found.dtype == dtype
    rounded = single.astype(dtype)
    low, high = arguments.get("lower", -np.inf), arguments.get("upper", arguments.get("maxval", np.inf))
    if low > -np.inf or high < np.inf:
        inside = lambda x: (x.astype(float) > low) & (x.astype(float) < high)
        assert inside(found).all()
        inwards = pnp.where(rounded.astype(float) <= low, np.inf, -np.inf)
        rounded = pnp.where(inside(rounded), rounded, pnp.nextafter(rounded, inwards))
    assert pnp.array_equal(found, rounded)


@HALVES
def test_samplers_in_half_precision(dtype):
    logits, shape = pnp.asarray([0, -7], dtype), (2_000_000,)
    assert np.asarray(random.categorical(KEY, logits, shape=shape)).mean() == pytest.approx(1 / (1 + math.e**7), 0.12)
    x = np.asarray(random.normal(KEY, shape, dtype), float)
    assert abs(x.mean()) < 0.003 and abs(x).max() > 4
    assert np.asarray(random.uniform(KEY, shape, dtype), float).mean() == pytest.approx(0.5, abs=4e-4)
    assert_frequencies(
        np.bincount(random.choice(KEY, 3000, (COUNT,), p=pnp.ones(3000, dtype))), np.full(3000, 1 / 3000)
    )
    p = pnp.asarray(2.0**-13, dtype)
    assert np.asarray(random.bernoulli(KEY, p, shape)).mean() == pytest.approx(2.0**-13, 0.25)
    assert_distributed(random.geometric(KEY, p, (COUNT,)), stats.geom(2.0**-13))
    assert_frequencies(random.multinomial(KEY, 1e9, pnp.ones(3, dtype)), np.full(3, 1 / 3))


@pytest.mark.long
def test_a_very_rare_event_in_single_precision():
    assert not any(random.bernoulli(random.key(k), np.float32(1e-12), (10_000_000,)).any() for k in range(5))


def test_the_least_uniform_numbers_are_not_all_rare_events():
    """A float32 uniform number is at an end of its range once in eight million draws."""
    shape, tiny = (4_000_000,), np.float32(1e-12)
    key = next(k for k in map(random.key, range(99)) if random.uniform(k, shape, "float32").max() > 1 - 2e-7)
    assert random.choice(key, 2, shape, p=np.array([tiny, 1], "f4")).all()
    assert random.bernoulli(key, np.float32(1), shape).all()
    assert random.gumbel(key, shape, "float32", "high").max() != random.gumbel(key, shape, "float32").max()
    assert np.unique(np.asarray(random.geometric(KEY, tiny, (COUNT,)))).size == COUNT


def test_small_shares_and_large_logits_in_single_precision():
    p = np.array([1, 1e-9, 1e-9], "f4")
    assert_frequencies(random.multinomial(KEY, 10**13, p), p.astype(float) / p.sum(dtype=float))
    assert_frequencies(np.bincount(random.categorical(KEY, np.full(2, 1e9, "f4"), shape=(COUNT,))), [0.5, 0.5])


def test_the_widest_integers():
    assert_distributed(random.randint(KEY, (COUNT,), 0, 2**64, "uint64"), stats.uniform(0, 2.0**64))
    assert_distributed(random.randint(KEY, (COUNT,), -(2**63), 2**62), stats.uniform(-(2.0**63), 3 * 2.0**62))
    assert random.randint(KEY, (2,), 5, np.array([5, -9])).tolist() == [5, 5]


def test_vectors():
    alpha = np.array([0.5, 2.0, 4.0])
    points = np.asarray(random.dirichlet(KEY, alpha, (COUNT,)))
    counts = np.asarray(random.multinomial(KEY, 40, alpha / alpha.sum(), shape=(COUNT, 3)))
    assert np.allclose(points.sum(1), 1) and (counts.sum(1) == 40).all()
    assert_frequencies(counts.sum(0), alpha / alpha.sum())
    for k, a in enumerate(alpha):
        assert_distributed(points[:, k], stats.beta(a, alpha.sum() - a))
        assert counts[:, k].var() == pytest.approx(stats.binom(40, a / alpha.sum()).var(), rel=0.04)
    assert_distributed(np.linalg.norm(np.asarray(random.ball(KEY, 4, 3, (COUNT,))), 3, 1) ** 4, stats.uniform())
    both_sides = lambda x: 0.5 + np.sign(x - 1) * stats.maxwell.cdf(abs(x - 1) / 2) / 2
    assert_distributed(random.double_sided_maxwell(KEY, 1, 2, (COUNT,)), both_sides)


@pytest.mark.parametrize("method", ["cholesky", "eigh", "svd"])
def test_multivariate_normal(method):
    factor = np.array([[2.0, 0, 0], [1, 1, 0], [-1, 3, method == "cholesky"]])
    mean, covariance = np.array([1.0, 2, 3]), factor @ factor.T
    points = np.asarray(random.multivariate_normal(KEY, mean, covariance, (COUNT,), method=method))
    for v in np.random.default_rng(0).normal(size=(4, 3)):
        assert_distributed(points @ v, stats.norm(mean @ v, np.sqrt(v @ covariance @ v)))


def test_orthogonal():
    q = np.asarray(random.orthogonal(KEY, 2, (5000,), m=3))
    np.testing.assert_allclose(q @ q.mT - np.eye(2), 0, atol=1e-13)
    assert_distributed(q[:, 0, 0], stats.uniform(-1, 2))  # As is any coordinate of a point on a sphere.
    unitary = np.asarray(random.orthogonal(KEY, 2, (5000,), complex))
    assert_distributed(np.angle(unitary[:, 0, 0]), stats.uniform(-np.pi, 2 * np.pi))


P = np.array([0.1, 0.0, 0.6, 0.3])
WITHOUT_REPLACEMENT = np.outer(P / (1 - P), P) * (1 - np.eye(4))


@pytest.mark.parametrize(
    ("pair", "probabilities"),
    [
        (lambda k: random.choice(k, 4, (2,), p=3 * P), np.outer(P, P)),
        (lambda k: random.choice(k, 4, (2,), p=P, mode="high"), np.outer(P, P)),
        (lambda k: random.categorical(k, pnp.log(P), shape=(2,)), np.outer(P, P)),
        (lambda k: random.choice(k, 4, (2,), False, P), WITHOUT_REPLACEMENT),
        (lambda k: random.categorical(k, pnp.log(P), shape=(2,), replace=False), WITHOUT_REPLACEMENT),
        (lambda k: random.permutation(k, 4)[2:], (1 - np.eye(4)) / 12),
    ],
)
def test_choices_under_vmap(pair, probabilities):
    pairs = np.asarray(pa.vmap(pair)(random.split(KEY, COUNT)))
    assert_frequencies(np.bincount(pairs @ [4, 1], minlength=16), probabilities.ravel())


def test_parameters_at_and_beyond_their_limits():
    nan, inf = np.nan, np.inf
    np.testing.assert_array_equal(random.gamma(KEY, [0, -1, nan, inf]), [0, nan, nan, inf])
    np.testing.assert_array_equal(random.poisson(KEY, [0, -1, nan, -inf, inf]), [0, -1, -1, -1, 2**63 - 1])
    np.testing.assert_array_equal(random.geometric(KEY, [1, 0, 2, nan]), [1, -1, -1, -1])
    np.testing.assert_array_equal(
        random.binomial(KEY, [9, 9, 0, -1, 9, inf], [0, 1, 0.5, 0.5, 2, 0.5]), [0, 9, 0] + [nan] * 3
    )
    np.testing.assert_array_equal(random.truncated_normal(KEY, [1, 50], [0, 50]), [nan, nan])
    assert 1e30 < random.truncated_normal(KEY, 1e30, inf) < 1.001e30
    assert np.isfinite(np.asarray(random.dirichlet(KEY, np.full(3, 1e-6), (99,)))).all()


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("sample", "distribution"),
    [
        (lambda a: random.gamma(KEY, a), stats.gamma),
        (lambda a: random.loggamma(KEY, a / 1000), lambda a: stats.loggamma(a / 1000)),
        (lambda a: random.truncated_normal(KEY, -1, a), lambda a: stats.truncnorm(-1, a)),
        (lambda a: random.truncated_normal(KEY, -np.inf, -40 - a), lambda a: stats.truncnorm(-np.inf, -40 - a)),
        (lambda a: random.wald(KEY, a), stats.invgauss),
    ],
)
def test_a_gradient_holds_the_quantile_fixed(sample, distribution, request):
    a, step = np.linspace(0.3, 4, 20), 1e-5
    quantiles = distribution(a).cdf(np.asarray(sample(a)))
    expected = (distribution(a + step).ppf(quantiles) - distribution(a - step).ppf(quantiles)) / (2 * step)
    gradient = pa.grad(lambda a: sample(a).sum())
    compiled = [pa.jit(gradient)(a)] if in_sample(request, 4) else []
    for found in gradient(a), *compiled, pa.jvp(sample, (a,), (np.ones(20),))[1]:
        assert_near(found, expected, rtol=1e-6, of_largest=1e-9)


@pytest.mark.parametrize(
    ("statistic", "slope"),
    [
        (lambda a: random.beta(KEY, a, 3.0, (COUNT,)), 3 / 81),
        (lambda a: pnp.log(random.dirichlet(KEY, pnp.array([a, 1.0]), (COUNT,))[:, 1]), -special.polygamma(1, 7)),
        (lambda a: random.chisquare(KEY, a, (COUNT,)), 1),
        (lambda a: random.f(KEY, 3.0, 2 * a, (COUNT,)), -1 / 25),
    ],
)
def test_the_mean_of_gradients_is_the_gradient_of_the_mean(statistic, slope):
    assert pa.grad(lambda a: statistic(a).mean())(6.0) == pytest.approx(slope, rel=0.05)


@pytest.mark.sampled(2, seed="draw")
@pytest.mark.parametrize(
    "draw",
    [
        lambda k, x: [random.normal(k, x.shape), pa.vmap(random.uniform)(random.split(k, x.shape[0]))],
        lambda k, x: [random.permutation(k, x), random.choice(k, x, (3,), p=x), random.categorical(k, x)],
        lambda k, x: [random.choice(k, x.shape[0], (2,), False), random.randint(k, x.shape, 0, x.shape[0])],
        lambda k, x: [random.dirichlet(k, x), pa.vmap(random.poisson)(random.split(k, x.shape), 9 * x)],
        lambda k, x: [random.multinomial(k, 50, x)],
    ],
)
def test_one_trace_serves_every_size(draw):
    compiled = pa.jit(draw, shapes=(None, "(n,)"))
    for n in 5, 19:
        x = np.linspace(0.5, 2, n)
        for found, expected in zip(compiled(KEY, x), draw(KEY, pnp.asarray(x)), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert compiled.stats().traces == 1
