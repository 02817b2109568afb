"""`polyad.scipy.special` against mpmath in the tails, and against SciPy at the edges."""

import inspect
import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from array_checks import assert_same, check_derivatives, check_sizes, check_values
from covering import in_sample

import polyad as pa
from polyad.scipy import special

INF, NAN = math.inf, math.nan
LINE = [-30.0, -7.5, -2.3, -0.9, -1e-9, 0.0, 0.3, 1.0, 1.4, 3.1, 4.3, 9.5, 25.0]
POSITIVE = [1e-9, 0.3, 0.9, 1.49, 1.5, 3.9, 4.0, 9.9, 10.1, 41.9, 42.1, 150.5]
PROBABILITIES = [1e-100, 1e-9, 0.2, 0.25, 0.5 + 1e-9, 0.8, 1 - 1e-12]
SHAPES = [1e-3, 0.5, 3.0, 12.5, 1e9]


def grid(*axes):
    return list(itertools.product(*axes))


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), scipy.special.ndtri(float(p)))


def box_cox(x, exponent):
    return mp.powm1(x, exponent) / exponent if exponent else mp.log(x)


def owens_t(h, a):
    with mp.workdps(25):
        integral = mp.quad(lambda t: mp.exp(-((h * t) ** 2) / 2) / (1 + t * t), [0, a / 4, a])
    return integral * mp.exp(-h * h / 2) / (2 * mp.pi)


# A name, the definition, the points, and the orders of derivative to check in each argument.
EXACT = [
    ("erfcx", lambda x: mp.exp(x * x) * mp.erfc(x), [*LINE[1:], 1e6], 2),
    ("erfcinv", lambda p: -ndtri(p / 2) / mp.sqrt(2), PROBABILITIES, 1),
    ("ndtr", mp.ncdf, LINE[:-1], 2),
    ("log_ndtr", lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)), [-1e6, -5.9, *LINE], 2),
    ("ndtri", ndtri, PROBABILITIES, 1),
    ("dawsn", lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [*LINE, 1e6], 1),
    ("fresnel", lambda x: (mp.fresnels(x), mp.fresnelc(x)), [x + 0.01 for x in LINE], 1),
    ("owens_t", owens_t, grid([-1.5, 0.0, 12.0], [-0.3, 1.0, 4.0]), 0),
    ("gamma", mp.gamma, [*POSITIVE, -1e-9, -0.5, -20.3, -150.7, 171.2], 2),
    ("factorial", mp.factorial, [0.0, 0.5, 5.0, 100.0], 1),
    ("betaln", lambda a, b: mp.log(mp.beta(a, b)), grid(SHAPES, SHAPES), 1),
    ("beta", mp.beta, grid([-2.5, *SHAPES], SHAPES[:-1]), 1),
    ("poch", mp.rf, grid([-3.0, -2.5, 0.0, 0.5, 12.5, 1e9], [0.25, 5.0]), 1),
    ("comb", mp.binomial, grid([10.0, 60.5, 1e9], [0.5, 1.0, 7.0]), 1),
    ("binom", mp.binomial, grid([-2.5, 0.5, 4.0], [-1.0, 0.3, 7.0]), 1),
    ("rgamma", mp.rgamma, [-3.0, -2.5, 0.0, 0.7, 30.0], 1),
    ("exprel", lambda x: mp.expm1(x) / x if x else mp.mpf(1), LINE, 2),
    ("zeta", mp.zeta, [-20.5, -3.0, -0.3, -0.2, 0.0, 0.5, 1.001, 2.0, 30.0], 1),
    ("spence", lambda x: mp.re(mp.polylog(2, 1 - x)), [1e-9, 0.49, 0.5, 1.0, 1.9, 2.1, 1e9], 1),
    ("exp1", mp.e1, POSITIVE, 2),
    ("expi", mp.ei, [*POSITIVE, -0.1, -30.0, 700.0], 2),
    ("sici", lambda x: (mp.si(x), mp.ci(x)), POSITIVE, 1),
    ("i0", lambda x: mp.besseli(0, x), [*LINE, 710.0], 2),
    ("i1", lambda x: mp.besseli(1, x), LINE, 2),
    ("logit", lambda p: mp.log(p / (1 - p)), PROBABILITIES, 2),
    ("log_expit", lambda x: -mp.log1p(mp.exp(-x)), LINE, 2),
    ("entr", lambda p: -p * mp.log(p), PROBABILITIES, 2),
    ("rel_entr", lambda p, q: p * mp.log(p / q), grid([1e-100, 0.3, 0.3 + 1e-9], [1e-90, 0.3, 0.9]), 1),
    ("kl_div", lambda p, q: p * mp.log(p / q) - p + q, grid([1e-20, 0.31, 0.3 + 1e-9], [0.3, 0.32, 0.9]), 1),
    ("boxcox", box_cox, grid([1e-9, 0.9, 30.0], [-2.0, 0.0, 1e-9, 0.5]), 1),
    ("boxcox1p", lambda x, exponent: box_cox(1 + x, exponent), grid([-0.9, 1e-9, 30.0], [-2.0, 0.0, 0.5]), 1),
]


def with_derivatives(function, orders):
    """The value, and then each order of derivative in each argument alone."""

    def derivative(f, k):
        return lambda *xs: pa.jvp(lambda x: f(*xs[:k], x, *xs[k + 1 :]), (xs[k],), (np.ones_like(xs[k]),))[1]

    def results(*xs):
        found = [function(*xs)]
        for k in range(len(xs)):
            found += [f(*xs) for f in itertools.accumulate([function, *[k] * orders], derivative)][1:]
        return found

    return results


def exactly(definition, orders, point):
    """As `with_derivatives`, by central differences in many digits."""
    found = [np.array(definition(*map(mp.mpf, point)))]
    for k, x in enumerate(map(mp.mpf, point) if orders else []):
        h = mp.mpf(10) ** -20 * (min(abs(x), 1) or 1)
        low, high = (np.array(definition(*map(mp.mpf, (*point[:k], y, *point[k + 1 :])))) for y in (x - h, x + h))
        found += [(high - low) / (2 * h), (high - 2 * found[0] + low) / h**2][:orders]
    return np.array(found).astype(float)


@pytest.mark.sampled(1)
@pytest.mark.parametrize(("name", "definition", "points", "orders"), EXACT, ids=[row[0] for row in EXACT])
def test_values_and_derivatives_have_relative_accuracy(name, definition, points, orders, request):
    points = np.reshape(points, (len(points), -1))
    with mp.workdps(80):
        expected = np.stack([exactly(definition, orders, tuple(point)) for point in points], -1)
    function = with_derivatives(getattr(special, name), orders)
    for run in [function] + [pa.jit(function, shapes=("n",) * points.shape[1])] * in_sample(request, 4):
        found = np.array(run(*points.T))
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-13, atol=0)
        np.testing.assert_allclose(found[1:], expected[1:], rtol=1e-11, atol=1e-35 * (points == 0).any())


EDGES = [-INF, -1e300, -2.0, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 2.0, 1e300, INF, NAN]
UNARY = [
    "dawsn", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "exp1", "expi", "expit", "gamma",
    "gammaln", "gammasgn", "i0e", "i1e", "log_expit", "log_ndtr", "loggamma", "logit", "ndtr", "ndtri", "zeta",
]  # fmt: skip
BINARY = [
    "boxcox", "boxcox1p", "chdtr", "comb", "gammainc", "kl_div", "owens_t", "poch", "rel_entr", "stdtr", "xlog1py",
    "xlogy",
]  # fmt: skip


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_edges_and_types_are_scipys(name):
    few = [-2.0, -1.0, 0.0, 0.5, 1.0, 2.0]
    points = np.array(grid(EDGES) if name in UNARY else grid(few, few)).T
    function = getattr(special, name)
    np.testing.assert_allclose(function(*points), getattr(scipy.special, name)(*points), rtol=1e-13)
    assert np.isnan(function(NAN, *points[1:])).all()
    assert np.asarray(function(*np.ones((len(points), 2), "float32"))).dtype == "float32"
    assert np.asarray(function(*[1] * len(points))).dtype == "float64"
    assert pa.eval_shape(function, *np.ones((len(points), 2), int)).dtype == "float64"


@pytest.mark.parametrize(
    ("function", "point", "slopes"),
    [
        (special.xlogy, (0.0, 0.0), (-INF, 0)),
        (special.xlog1py, (0.0, 1.0), (math.log(2), 0)),
        (special.entr, (0.0,), (INF,)),
        (special.rel_entr, (0.0, 0.5), (-INF, 0)),
        (special.kl_div, (0.0, 0.5), (-INF, 1)),
        (special.boxcox, (0.0, 1.0), (1, 1)),
        (special.ndtri, (0.0,), (INF,)),
        (special.log_ndtr, (INF,), (0,)),
        (special.owens_t, (0.0, 0.0), (0, 1 / (2 * math.pi))),
        (special.owens_t, (0.0, 3.0), (0, 1 / (20 * math.pi))),
        (lambda x: special.sici(x)[0], (0.0,), (1,)),
        (lambda x: special.expn(3, x), (0.0,), (-1,)),
        (lambda b: special.logsumexp(np.log([1.0, 3.0]), b=b * np.array([0, 1]) + np.array([2, 0])), (0.0,), (1.5,)),
    ],
)
def test_slopes_at_edges(function, point, slopes):
    found = pa.grad(function, tuple(range(len(point))))(*point)
    np.testing.assert_allclose(found, slopes, rtol=1e-13, atol=1e-16)


def test_second_derivative_of_betaln_at_a_tie():
    expected = scipy.special.polygamma(1, 20.0) - scipy.special.polygamma(1, 40.0)
    assert_same(pa.grad(pa.grad(special.betaln))(20.0, 20.0), expected)


@pytest.mark.parametrize("name", ["betaincc", "fdtrc"])
def test_upper_tails(name):
    points = np.array(grid([0.01, 1.0, 30.0], [0.5, 200.0], [0.0, 1e-20, 0.3, 0.6, 1 - 1e-9, 1.0])).T
    np.testing.assert_allclose(getattr(special, name)(*points), getattr(scipy.special, name)(*points), rtol=1e-12)


def test_whole_numbers():
    n, x = np.arange(23), np.array([[0.0], [0.4], [1.5], [30.0]])
    assert special.factorial(n).tolist() == [math.factorial(k) for k in range(23)]
    assert special.comb(22, n).tolist() == [math.comb(22, k) for k in range(23)]
    assert_same(special.comb(n, 3, repetition=True), scipy.special.comb(n, 3, repetition=True))
    np.testing.assert_allclose(special.bernoulli(40), [float(mp.bernoulli(k)) for k in range(41)], rtol=1e-15)
    np.testing.assert_allclose(special.expn(n, x), scipy.special.expn(n, x), rtol=1e-13)
    np.testing.assert_allclose(special.polygamma(n, x + 1), scipy.special.polygamma(n, x + 1), rtol=1e-13)
    assert_same(special.multigammaln(x + 2, 4), scipy.special.multigammaln(x + 2, 4))


@pytest.mark.parametrize("name", ["wofz", "loggamma", "gamma"])
def test_complex_arguments(name):
    z = np.add.outer([-7.3, -0.4, 0.1, 2.5, 20.0], [-3j, -0.01j, 0j, 0.7j, 15j])
    np.testing.assert_allclose(pa.jit(getattr(special, name))(z), getattr(scipy.special, name)(z), rtol=1e-13)


A = np.random.default_rng(0).normal(size=(3, 4))
SUMS = [
    lambda xp, x: xp.logsumexp(x),
    lambda xp, x: xp.logsumexp(x, 1, A[0], keepdims=True, return_sign=True),
    lambda xp, x: xp.logsumexp(A[0], (-1,), b=x * x),
    # A shift changes nothing. The oracle does without, since the rounding would swamp its finite differences.
    lambda xp, x: (xp.softmax(x), xp.softmax(x + 1000 * (xp is special), axis=0), xp.log_softmax(x, axis=-1)),
]


@pytest.mark.parametrize("code", SUMS)
def test_sums_of_exponentials(code):
    ours, oracle = (lambda x: code(special, x)), (lambda x: code(scipy.special, x))
    check_sizes(ours, lambda n: [np.sin(np.arange(4.0 * n)).reshape(n, 4) + 0.1], ("(n, 4)",), oracle, lengths=(1,))
    check_derivatives(ours, A, oracle=oracle)


def test_logsumexp_of_complex_numbers_and_of_nothing():
    check_values(special.logsumexp, [A[0] + 1j * A[1] + 800], scipy.special.logsumexp)
    assert_same(special.logsumexp(np.zeros((2, 0)), 1), np.full(2, -INF))


def test_refusals():
    with pytest.raises(TypeError, match="erf"):
        special.erf(1j)
    with pytest.raises(ValueError, match="integer"):
        special.polygamma(0.5, 1.0)
    with pytest.raises(NotImplementedError, match=r"math\.factorial"):
        special.factorial(3, exact=True)


def test_a_function_from_a_table_has_its_own_parameters():
    assert list(inspect.signature(special.poch).parameters) == ["z", "m"]
    np.testing.assert_allclose(special.poch(m=2.0, z=3.0), 3 * 4)
    with pytest.raises(TypeError, match=r"poch\(z, m\): missing .*'m'"):
        special.poch(3.0)
