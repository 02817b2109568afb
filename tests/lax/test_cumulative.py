"""Running totals and `associative_scan`, against NumPy's `accumulate`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from array_checks import assert_same, check_batching, check_derivatives, check_sizes, check_values

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

RNG = np.random.default_rng(0)
UFUNCS = {
    lax.cumsum: np.add,
    lax.cumprod: np.multiply,
    lax.cummax: np.maximum,
    lax.cummin: np.minimum,
    lax.cumlogsumexp: np.logaddexp,
}
WAYS = [(0, False), (0, True), (-1, True)]


def normal(*shape):
    return RNG.normal(size=shape)


def accumulate(ufunc, x, axis=0, reverse=False):
    flip = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    return flip(ufunc.accumulate(flip(x), axis, x.dtype))


def running(functions, ways=WAYS):
    """A function that gives all these totals, and its oracle."""
    return (
        lambda x: [function(x, *way) for function in functions for way in ways],
        lambda x: [accumulate(UFUNCS[function], x, *way) for function in functions for way in ways],
    )


def test_every_length():
    function, oracle = running(UFUNCS, WAYS[1:])
    check_sizes(function, lambda n: [normal(n, 3)], ("n, 3",), oracle)


def test_wide_and_batched():
    function, oracle = running(UFUNCS)
    check_batching(function, [normal(19, 21, 11)], oracle)


@pytest.mark.parametrize(
    "total", [lax.cumsum, lax.cumprod, lax.cummax, lax.cumlogsumexp], ids=lambda total: total.__name__
)
def test_derivatives(total):
    function, oracle = running([total], WAYS[2:])
    check_derivatives(function, normal(4, 3), oracle=oracle)


def test_a_product_has_its_slopes_at_zero():
    x = np.array([[0, 2, 3, 1], [2, 0, 3, 1], [2, 0, 0, 3], [0, 0, 0, 0]]) / 2
    check_derivatives(lambda x: x.cumprod(1), x)


def test_a_product_that_underflows_has_its_slopes():
    gradient = pa.grad(lambda x: pnp.cumprod(x)[-1])
    for run in (gradient, pa.jit(gradient)):
        np.testing.assert_allclose(run(np.array([1e-200, 1e-200, 3.0])), [3e-200, 3e-200, 0], rtol=1e-15)


def test_ties_share_the_derivative():
    expected = np.array([[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [1 / 3, 1 / 3, 0, 1 / 3]])
    both = lambda x: (pa.jacfwd(lax.cummax)(x), pa.jacrev(lax.cummin)(-x))
    check_values(both, [np.array([1.0, 1.0, 0.0, 1.0])], lambda x: [expected] * 2)


def test_infinities_and_nan():
    x = np.array([[-np.inf, -np.inf, 1e3, 1e3, np.inf, 0], [0, np.inf, np.inf, np.nan, 1, -np.inf]]).T
    function, oracle = running(UFUNCS, WAYS[:2])
    with np.errstate(invalid="ignore"):
        check_values(function, [x], oracle)


def test_a_masked_entry_has_no_derivative():
    gradient = pa.grad(lambda x: lax.cumlogsumexp(x)[-1] + lax.cummax(x)[-1])
    check_values(gradient, [np.array([-np.inf, -np.inf, 0, 0])], lambda x: np.array([0.0, 0, 1, 1]))


@pytest.mark.parametrize(("dtype", "n", "tolerance"), [("float32", 10**6, 1e-7), ("float16", 10**4, 1e-3)])
def test_long_sums_do_not_drift(dtype, n, tolerance):
    x = np.full(n, 0.3, dtype)
    expected = np.cumsum(x, dtype=np.float64).astype(dtype)
    for run in (pnp.cumsum, pa.jit(pnp.cumsum), pa.jit(pnp.cumsum, shapes=("n",))):
        assert_same(run(x), expected, tolerance=tolerance)


def test_numpy_functions():
    def totals(xp, x, k):
        plain = [xp.cumsum(x), xp.cumprod(x, -1), xp.cumsum(x[0, 0]), xp.nancumsum(x, 0), xp.nancumprod(x)]
        typed = [xp.cumsum(k > 0), xp.cumsum(k, dtype="int8"), xp.cumprod(k, dtype=bool), xp.cumprod(k * 1j)]
        standard = [xp.cumulative_sum(k, include_initial=True), xp.cumulative_prod(x, axis=1)]
        return plain + typed + standard

    arguments = np.array([[1, np.nan, 3], [4, 5, 6]]), np.array([100, 100, 0, -3])
    check_values(lambda *x: totals(pnp, *x), arguments, lambda *x: totals(np, *x))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "bfloat16", "complex64"])
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "cumulative_sum"])
def test_dtypes_are_jax(name, dtype):
    x = np.ones(3, dtype)
    assert getattr(pnp, name)(x).dtype == jax.eval_shape(getattr(jnp, name), x).dtype


def scans(x):
    compose = lambda f, g: (g[0] * f[0], g[0] * f[1] + g[1])
    return (
        lax.associative_scan(pnp.matmul, x),
        lax.associative_scan(pnp.matmul, x, reverse=True),
        lax.associative_scan(compose, (x[:, 0].T, x[:, 1].T), axis=1),
    )


def looped_scans(x):
    forward, backward, scale, shift = x.copy(), x.copy(), x[:, 0].copy(), x[:, 1].copy()
    for k in range(1, len(x)):
        forward[k], backward[-1 - k] = forward[k - 1] @ x[k], backward[-k] @ x[-1 - k]
        scale[k], shift[k] = x[k, 0] * scale[k - 1], x[k, 0] * shift[k - 1] + x[k, 1]
    return forward, backward, (scale.T, shift.T)


def test_associative_scan():
    check_sizes(scans, lambda n: [normal(n, 2, 2)], ("n, 2, 2",), looped_scans)
    check_batching(scans, [normal(3, 4, 2, 2)], looped_scans)
    check_derivatives(lambda x: scans(x)[1], normal(3, 2, 2), oracle=lambda x: looped_scans(x)[1])


def test_totals_of_a_size_from_data():
    totals = pa.jit(lambda x: (lax.associative_scan(pnp.add, x[x > 0]), pnp.cumsum(x[x > 0])))
    for count in range(4):
        x = count - np.arange(4.0)
        assert_same(totals(x), [x[x > 0].cumsum()] * 2)


def test_bad_arguments():
    with pytest.raises(pa.ShapeError, match=r"one length along axis 0, but got \[2, 3\]"):
        lax.associative_scan(lambda a, b: a, (np.ones(2), np.ones(3)))
    with pytest.raises(np.exceptions.AxisError):
        lax.cumsum(np.ones(2), 1)
    with pytest.raises(pa.ShapeError, match="an array and an axis"):
        pnp.cumulative_sum(np.ones((2, 2)))
    with pytest.raises(TypeError, match="int64"):
        lax.cumlogsumexp(np.arange(3))
