"""Sizes that depend on data, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from array_checks import assert_same, check_batching, check_derivatives, check_sizes, check_values, summary

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.shapes import UndefinedPoly

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


def both(function):
    """A function of a namespace, for polyad and for NumPy."""
    return (lambda *x: function(pnp, *x)), (lambda *x: function(np, *x))


def assigned(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def masks(xp, x, k):
    mask, rows = x > 0, x[:, 0] > 0
    written = assigned(x, mask, 0.5), assigned(x, mask, x[mask] ** 2), assigned(x, rows, x[rows][::-1])
    return x[mask], x[rows, 1:], x[:, x.sum(0) > 0], x[mask][x[mask] < 1], *written


def bounds(xp, x, k):
    return x[:k], x[k:, 0], x[:k] * xp.arange(x[:k].shape[0])[:, None], assigned(x, np.s_[:k], x[:k] ** 2)


def counts(xp, x, k):
    times = (abs(x[:, 0]) * 2).astype(int)
    return xp.repeat(x, times, 0), xp.repeat(x, k, 1), xp.repeat(x[:, 0], 2), xp.arange(k) * x.sum()


def positions(xp, x, k):
    return *xp.nonzero(x > 0), xp.argwhere(x > 0), xp.flatnonzero(x < 0), xp.compress(x[:, 0] > 0, x, 0)


def distinct(xp, x, k):
    return *xp.unique((2 * x).astype(int), True, True, True), xp.unique(x)


@pytest.mark.sampled(2, seed="family")
@pytest.mark.parametrize("family", [masks, bounds, counts, positions, distinct])
def test_results_of_every_length_leave_jit(family):
    function, oracle = both(family)
    make = lambda n: [normal(n, 2), np.int64(RNG.integers(0, 7))]
    check_sizes(function, make, ("n, 2", None), oracle)


def one_of_each(xp, x, k):
    return assigned(x, x > 0, x[x > 0] ** 2), x[:k], xp.repeat(x, xp.arange(4) % k), xp.unique(x)


def test_derivatives():
    function, oracle = both(one_of_each)
    check_derivatives(function, normal(4), np.int64(3), oracle=oracle)


def test_batching_to_a_common_shape():
    function, oracle = both(lambda xp, x, k: summary([one_of_each(xp, x, k), xp.nonzero(x > 0), xp.arange(k)], xp))
    x = np.stack([normal(4), -np.ones(4), np.ones(4)])
    check_values(pa.vmap(function), [x, np.array([2, 1, 9])], lambda *x: np.array(list(map(oracle, *x))))


def test_batching_the_mask_or_the_array():
    check_batching(lambda x, mask: (x[mask] ** 2).sum(), [normal(3, 5), normal(3, 5) > 0])


def test_gradients_and_batches_commute():
    x, loss = normal(4, 5), lambda x: pnp.sum(x[x > 0] ** 3)
    orders = lambda x: (pa.vmap(pa.grad(loss))(x), pa.grad(lambda x: pa.vmap(loss)(x).sum())(x))
    check_values(orders, [x], lambda x: [3 * x**2 * (x > 0)] * 2)


def test_a_filter_inside_a_loop_differentiates():
    def step(total, row):
        return total + (row[row > total] ** 2).sum() / 4, None

    def oracle(x):
        total = -0.5
        for row in x:
            total, _ = step(total, row)
        return total

    def function(x):
        return lax.scan(step, -0.5, x)[0]

    check_derivatives(function, normal(3, 4), oracle=oracle)


def test_what_a_mask_leaves_out_reaches_no_gradient():
    gradient = pa.grad(lambda x: pnp.log(x[x > 0]).sum())
    check_values(gradient, [np.array([np.nan, 0, 2, -np.inf])], lambda x: np.array([0, 0, 0.5, 0]))


def test_selections_by_one_mask_have_one_size():
    def function(x, y, k):
        mask = x > 0
        picked = x[mask]
        assert picked.shape == y[mask].shape == pnp.nonzero(mask)[0].shape == pnp.compress(mask, y).shape
        assert x[:k].shape == y[:k].shape
        assert pnp.arange(k).shape == pnp.arange(k).shape
        return lax.fori_loop(0, 2, lambda _, total: total * y[mask], picked)

    x, y = normal(2, 9)
    assert_same(pa.jit(function)(x, y, 3), (x * y * y)[x > 0])


def test_branches_that_select_by_one_mask_agree():
    def function(x):
        mask = x > 0
        return lax.cond(x[0] > 0, lambda: x[mask], lambda: x[mask] ** 2)

    check_derivatives(function, np.array([-1.0, 2.0, 0.5]), oracle=lambda x: x[x > 0] ** 2)


@pytest.mark.parametrize(
    "combine",
    [lambda x, y: x[x > 0] + y[y > 0], lambda x, y: x[x > 0] @ y[:2], lambda x, y: assigned(y, y > 0, x[x > 0])],
)
def test_sizes_that_must_agree_are_checked_and_never_broadcast(combine):
    compiled, y = pa.jit(combine), np.array([1.0, 2.0, -3.0])
    assert_same(compiled(y[::-1], y), combine(y[::-1], y))
    for count in (0, 1, 3):
        with pytest.raises(pa.ShapeError, match=f"must agree, but are ({count} and 2|2 and {count}).*test_filters"):
            compiled(count - np.arange(3.0), y)


def test_a_checked_size_gives_way_to_a_known_one():
    windows = lambda x: lax.fori_loop(0, 4, lambda i, total: x[i : i + 2] + total, pnp.zeros(2))
    check_values(windows, [np.arange(5.0)], lambda x: np.array([6.0, 10.0]))
    with pytest.raises(pa.ShapeError, match="must agree"):
        windows(pnp.arange(4.0))


def test_a_size_computes_but_is_no_python_int():
    def mean(x):
        y = x[x > 0]
        return y.sum() / y.shape[0], y.size * 2, y.mean(), y[: y.shape[0] // 2], y.reshape(-1, 1), y[1:] - y[:-1]

    check_values(mean, [np.array([1.0, -1.0, 2.0, 6.0])], lambda x: [np.asarray(part) for part in mean(x)])
    for ask in (len, list, lambda y: range(y.shape[0]), lambda y: y.shape[0] > 2):
        with pytest.raises(UndefinedPoly, match="depends on data"):
            pa.jit(lambda x, ask=ask: ask(x[x > 0]))(np.ones(3))


def test_unique_rows_nan_and_complex_numbers():
    def function(xp, narrow, wide, x, z):
        rows = [xp.unique(table, True, True, True, axis=axis) for table, axis in [(narrow, 0), (wide, 1)]]
        return rows, xp.unique(x, return_counts=True), xp.unique(x, equal_nan=False), xp.unique(z), xp.unique(x > 0)

    tables = RNG.integers(0, 2, (9, 2)), RNG.integers(0, 2, (6, 4))[:, [0, 1, 2, 1, 3, 0]]
    x, z = np.array([np.nan, 0.0, np.inf, -0.0, np.nan, -1]), np.array([1j, 1, 1j, 1 - 1j])
    function, oracle = both(function)
    check_values(function, [*tables, x, z], oracle)


@pytest.mark.parametrize("name", ["unique_all", "unique_counts", "unique_inverse"])
def test_the_array_api_names_its_results(name):
    x = np.array([[2, np.nan], [2, -1]])
    found = getattr(pnp, name)(x)
    expected = dict(zip(np.unique_all(x)._fields, np.unique(x, True, True, True), strict=True))
    assert found._fields == getattr(np, name)(x)._fields
    assert_same(found, [expected[field] for field in found._fields])
    assert_same(pnp.unique_values(x), found.values)


def test_a_given_size_pads_as_in_jax():
    def function(xp, k):
        return (
            xp.nonzero(k, size=2),
            xp.nonzero(k, size=7, fill_value=-1),
            xp.unique(k, True, True, True, size=6),
            xp.compress(k, k, size=5, fill_value=-1),
            xp.repeat(k + 5, k, total_repeat_length=9),
        )

    check_values(lambda k: function(pnp, k), [np.array([2, 0, 1, 2, 0])], jax.jit(lambda k: function(jnp, k)))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, k: pnp.repeat(x, k - 2), ValueError, "negative, but got -"),
        (lambda x, k: pnp.repeat(x, -k[1]), ValueError, "negative.*, but got -1"),
        (lambda x, k: pnp.repeat(x, k * 2**61 + 2**61), OverflowError, "more than an array can hold"),
        (lambda x, k: pnp.repeat(x, k[:2]), pa.ShapeError, r"counts of shape \(2,\)"),
        (lambda x, k: pnp.repeat(x, k * 2**55), MemoryError, None),
        (lambda x, k: pnp.compress(k > 0, x[:2]), IndexError, "index 2 of the condition"),
        (lambda x, k: pnp.nonzero(x[0]), pa.ShapeError, "at least one axis"),
        (lambda x, k: pnp.nonzero(x, size=-1), pa.ShapeError, "negative"),
        (lambda x, k: x[x < 0].max(), ValueError, "empty|zero-size"),
    ],
)
def test_bad_arguments(function, error, message):
    for run in (function, pa.jit(function)):
        with pytest.raises(error, match=message):
            run(pnp.ones(3), pnp.arange(3))
