"""Where a library function is flat, its slope stays zero beside an infinite one. Each value is worked out on paper."""

import math

import numpy as np
import pytest
from test_singular_derivatives import first, results, second

import polyad as pa
import polyad.numpy as pnp
from polyad import nn
from polyad.numpy import sqrt
from polyad.scipy import special, stats

INF, LOG2 = math.inf, math.log(2)
EDGE, KEPT, LOGITS = np.array([0.0, 1.0]), np.array([True, True, False]), np.array([0.0, 1.0, 2.0])
SHARE = 1 / (1 + math.e)
TILT = ((1 - SHARE) * math.sqrt(SHARE) - SHARE * math.sqrt(1 - SHARE)) / 2


def roots_of_shares(logits):
    return sqrt(nn.softmax(logits)).sum()


def attended(x, **masks):
    """The keys that are seen are equal, so each result is a mean."""
    x = sqrt(x).reshape(1, 3, 1, 1)
    return nn.dot_product_attention(np.ones(x.shape), x, x, **masks).sum()


PADDED = np.array([1.0, 1.0, 0.0])
FLAT = {
    "logit replaced": (lambda z: roots_of_shares(pnp.where(KEPT, z, -INF)), LOGITS, [TILT, -TILT, 0]),
    "logit pushed down": (lambda z: roots_of_shares(z + np.where(KEPT, 0, -INF)), LOGITS, [TILT, -TILT, 0]),
    "key masked out": (lambda x: attended(x, mask=KEPT), PADDED, [0.75, 0.75, 0]),
    "padding": (lambda x: attended(x, query_seq_lengths=2, key_value_seq_lengths=2), PADDED, [0.5, 0.5, 0]),
    "xlogy": (lambda w: special.xlogy(EDGE, sqrt(w)).sum(), EDGE, [0, 0.5]),
    "xlog1py": (lambda w: special.xlog1py(EDGE, sqrt(w)).sum(), EDGE, [0, 0.25]),
    "rel_entr": (lambda w: special.rel_entr(EDGE, sqrt(w)).sum(), EDGE, [0, -0.5]),
    "angle on the first axis": (lambda w: pnp.arctan2(EDGE, 1 + sqrt(w)).sum(), EDGE, [0, -0.1]),
    "angle on the second axis": (lambda w: pnp.arctan2(1 + sqrt(w), EDGE).sum(), EDGE, [0, 0.1]),
    "base of zero": (lambda a: sqrt((2 * EDGE) ** a).sum(), 2.0, LOG2),
    "literal base of zero": (lambda a: sqrt(0.0**a), 2.0, 0),
    "base of one": (lambda a: ((1 + EDGE) ** sqrt(a)).sum(), EDGE, [0, LOG2]),
    "divisor too large": (lambda y: pnp.mod(np.array([0.5, 5]), 1 + sqrt(y)).sum(), EDGE, [0, -1]),
    "divisor too large for fmod": (lambda y: pnp.fmod(np.array([0.5, 5]), 1 + sqrt(y)).sum(), EDGE, [0, -1]),
    "exponent of zero": (lambda x: ((1 + sqrt(x)) ** (3 * EDGE)).sum(), EDGE, [0, 6]),
    "zero to a constant zero": (lambda x: x**0.0, 0.0, 0),
    "first column of vander": (lambda x: pnp.vander(sqrt(x), 3)[:, 2].sum(), EDGE, [0, 0]),
    "hard_swish": (lambda x: sqrt(nn.hard_swish(x)), -4.0, 0),
    "hard_swish of a root": (lambda x: nn.hard_swish(sqrt(x) - 4), 0.0, 0),
    "below expon": (lambda x: sqrt(stats.expon.cdf(x)), -1.0, 0),
    "root below expon": (lambda x: stats.expon.cdf(sqrt(x), 0.5), 0.0, 0),
    "above uniform": (lambda x: sqrt(stats.uniform.sf(x) + 1 - stats.uniform.cdf(x)), 2.0, 0),
    "below gamma": (lambda v: sqrt(stats.gamma.pdf(*v)), np.array([-1.0, 2, 0, 3]), np.zeros(4)),
    "below poisson": (lambda mu: sqrt(stats.poisson.pmf(-1, mu)), 2.0, 0),
}

# Each looks like one of those, but is not flat.
NOT_FLAT = {
    "own power": (first, lambda x: x**x, 0.0, -INF),
    "share of a weight of zero": (first, lambda w: nn.softmax(pnp.log(w))[0], EDGE, [1, 0]),
    "root of that share": (first, lambda w: sqrt(nn.softmax(pnp.log(w)))[0], EDGE, [INF, 0]),
    "curvature of that share": (
        second, lambda v: nn.softmax(pnp.stack([pnp.log(v[0]), v[1]]))[0], np.zeros(2), [[-2, -1], [-1, 0]]
    ),
    "share that underflowed": (first, lambda z: pnp.log(nn.softmax(z))[0], np.array([-800.0, 0]), [1, -1]),
    "queries that see nothing": (first, lambda x: attended(x, mask=False), PADDED, [0.5, 0.5, INF]),
    "xlogy of two roots": (first, lambda x: special.xlogy(sqrt(x), 1 + sqrt(x)), 0.0, 1),
    "angle of two roots": (first, lambda x: pnp.arctan2(sqrt(x), 1 + sqrt(x)) - sqrt(x), 0.0, -1),
    "root to a root": (first, lambda x: (1 + sqrt(x)) ** sqrt(x), 0.0, 1),
    "end of a support": (first, lambda x: stats.expon.cdf(sqrt(x)) ** 2, 0.0, 1),
    "infinite end of a support": (first, lambda x: stats.laplace.cdf(pnp.log(x)), 0.0, 0.5),
}  # fmt: skip


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", FLAT)
def test_a_flat_piece_has_no_slope(name):
    f, x, want = FLAT[name]
    for mode, got in results(first, f, x):
        np.testing.assert_allclose(got, want, rtol=1e-12, err_msg=mode)


@pytest.mark.parametrize("name", NOT_FLAT)
def test_what_is_not_flat_has_its_slope_or_none(name):
    order, f, x, want = NOT_FLAT[name]
    for mode, got in results(order, f, x):
        assert np.all(np.isclose(got, want, atol=0) | ~np.isfinite(got)), f"{mode}: got {got}, want {want}"


@pytest.mark.parametrize(("f", "want"), [(special.xlogy, 0.5), (special.rel_entr, -0.5), (pnp.arctan2, -0.25)])
def test_a_zero_that_only_an_outer_derivative_moves(f, want):
    """The root that `where` does not pick calls for the masks."""
    g = lambda p, q: f(p, q) + pnp.where(q < 0, sqrt(-q), 0)
    for mode, got in results(first, lambda p: pa.grad(g, 1)(p, 2.0), 0.0):
        assert got == pytest.approx(want), mode


def test_an_invalid_parameter_has_no_slope_beyond_the_support():
    for mode, got in results(first, lambda x: stats.gamma.cdf(x, -1.0), -1.0):
        assert np.isnan(got), mode


@pytest.mark.parametrize("run", [lambda f: f, pa.jit])
@pytest.mark.parametrize("unit", [1e-25, 1e-37, 1e25, 1.5e38])
def test_a_correlation_does_not_depend_on_the_unit(unit, run):
    x, y = np.float32([1, 2, 0]), np.float32([1, 5, 2])
    np.testing.assert_allclose(run(pnp.corrcoef)(x * unit, y), np.corrcoef(x, y), rtol=1e-6)


def test_a_pseudo_inverse_that_is_not_read_adds_nothing():
    def corner(x):
        return pnp.linalg.pinv((1 + sqrt(x))[:, None, None] * np.eye(3, 2))[1, 0, 0]

    for mode, slope in results(first, corner, EDGE):
        np.testing.assert_allclose(slope, [0, -1 / 8], err_msg=mode)
