"""`x.at[index]` and `x[index] = value`, against NumPy's unbuffered `ufunc.at`."""

import jax
import numpy as np
import pytest
from array_checks import assert_same, check_batching, check_derivatives, check_sizes, check_values

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

RNG = np.random.default_rng(0)
UFUNCS = {
    "set": None,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "divide": np.divide,
    "power": np.power,
}
EXACT = list(UFUNCS)[:6]


def positive(*shape):
    return RNG.uniform(0.5, 1.5, shape)


def update(x, index, name, values, **options):
    """`x.at[index].name(values)`, for NumPy's arrays too."""
    if not isinstance(x, np.ndarray):
        return getattr(x.at[index], name)(values, **options)
    x = x.copy()
    (UFUNCS[name].at if UFUNCS[name] else np.ndarray.__setitem__)(x, index, values)
    return x


def every_update(x, i, values):
    return [update(x, i, name, values) for name in UFUNCS]


def test_every_update_at_every_length():
    make = lambda n: [positive(n, 2), RNG.integers(-n, max(n, 1), 2 * n), positive(2 * n, 1)]
    check_sizes(every_update, make, ("n, 2", "m", "m, 1"))


@pytest.mark.parametrize(
    "index", [2, np.s_[::-2, 1:], np.s_[[0, 3, 0], None, [1, 1, 1]], np.eye(4, 3, dtype=bool)], ids=range(4)
)
def test_every_update_with_each_kind_of_index(index):
    x = positive(4, 3)
    function = lambda x, values: every_update(x, index, values) + every_update(x, index, 1.25)
    check_values(function, [x, positive(*x[index].shape)])


def test_derivatives_with_repeated_indices():
    def function(x, i):
        return [update(x[:4], i, name, x[4:]) for name in ("set", "subtract", "max", "power")] + [
            update(x[:4], np.s_[1:], "divide", x[4:])
        ]

    check_derivatives(function, positive(7), np.array([2, 0, -2]))


def test_batching():
    check_batching(every_update, [positive(3, 4), RNG.integers(-4, 4, (3, 6)), positive(3, 6)])


def test_a_product_has_its_slopes_at_zero():
    x = np.array([0.5, 0.5, 0.5, 0, 0, 2, 3, 0, 0, 3, 0, 0, 0, 2, 2, 3])
    check_derivatives(lambda x: update(x[:4], np.arange(12) // 3, "multiply", x[4:]), x)


def test_ties_share_the_derivative():
    gradient = pa.grad(lambda x, v: x.at[np.array([0, 0, 1])].max(v).sum(), (0, 1))
    expected = np.array([1 / 3, 0]), np.array([1 / 3, 1 / 3, 1])
    check_values(gradient, [np.array([1.0, 1.0]), np.array([1.0, 1.0, 2.0])], lambda *_: expected)


def test_nan_survives_min_and_max():
    x, values = np.array([np.nan, 1.0, 1.0]), np.array([0.0, np.nan, 2.0, 2.0, np.nan])
    with np.errstate(invalid="ignore"):
        check_values(lambda x, v: [update(x, [0, 1, 1, 2, 2], name, v) for name in ("min", "max")], [x, values])


def test_other_dtypes():
    i = np.array([1, 1, 3, 1], np.uint8)
    arrays = [RNG.integers(0, 99, 4).astype(name) for name in ("int8", "uint16", "float32")]

    def function(i, flags, z, *arrays):
        numbers = [update(x, i, name, x) for x in arrays for name in EXACT]
        numbers += [update(z, i, name, z) for name in EXACT[:4]]
        return numbers + [update(flags, i, name, ~flags) for name in EXACT if name != "subtract"]

    check_values(function, [i, np.array([True, False, False, True]), positive(4) + 1j, *arrays])


def test_a_long_float32_sum_into_one_element():
    n = 1_000_000
    add = lambda x, i, v: x.at[i].add(v)
    arguments = np.zeros(2, np.float32), np.zeros(n, int), np.full(n, 0.3, np.float32)
    for found in (
        add(*map(pnp.asarray, arguments)),
        pa.jit(add)(*arguments),
        pa.jit(add, shapes=(None, "n", "n"))(*arguments),
    ):
        assert_same(found, np.float32([0.3 * n, 0]), tolerance=1e-6)


def test_the_array_keeps_its_dtype():
    x = pnp.ones(3, "float32")
    assert x.at[0].add(np.float64(2)).dtype == np.float32
    assert_same(pnp.arange(3).at[2].divide(4), np.array([0, 1, 0.5]))
    with pytest.warns(FutureWarning, match="fractional"):
        assert_same(pnp.arange(3).at[np.array([2, 2])].multiply(1.5), np.array([0, 1, 4]))


def test_modes_match_jax():
    def function(x, i, v):
        modes = [getattr(x.at[i], name)(v, mode=mode) for name in ("add", "max") for mode in ("clip", "drop")]
        return *modes, x.at[i].add(v, mode="drop", wrap_negative_indices=False), x.at[9].set(0, mode="clip")

    arguments = positive(4), np.array([-9, -1, 0, 4, 2]), positive(5)
    check_values(function, arguments, jax.jit(function))


def test_a_dropped_update_has_no_derivative():
    def gradient(x, i, v):
        updated = lambda v, name: getattr(x.at[i], name)(v, mode="drop").sum()
        return [pa.grad(updated)(v, name) for name in ("set", "add", "multiply", "max")]

    arguments = np.ones(2), np.array([7, 1, -3]), np.array([np.nan, 2.0, 0.0])
    check_values(gradient, arguments, lambda *_: [np.array([0.0, 1.0, 0.0])] * 4)


def test_apply_counts_every_repeat():
    def oracle(x, i):
        results = x.copy(), x.copy()
        np.sin.at(results[0], i), np.exp.at(results[1], np.s_[1:, 0])
        return results

    function = lambda x, i: (x.at[i].apply(pnp.sin), x.at[1:, 0].apply(pnp.exp))
    check_derivatives(function, positive(3, 2), np.array([1, -1, 1, 1]), oracle=oracle)
    check_batching(function, [positive(2, 3, 2), RNG.integers(0, 3, (2, 5))], oracle)


def test_values_that_do_not_fit():
    with pytest.raises(pa.ShapeError, match=r"selection of shape \(2, 4\) with values of shape \(3,\)"):
        pnp.ones((3, 4)).at[1:].set(pnp.ones(3))
    with pytest.raises(pa.ShapeError, match=r"selection of shape \(4,\) with values of shape \(2, 4\)"):
        pnp.ones((3, 4)).at[1].set(pnp.ones((2, 4)))


def edited(x):
    y = x * 1
    y[0] = x[1] * x[2]
    y[1:] += y[:-1] ** 2
    y[y > 2] = 2.0
    y[[3, 1]] = [x[0], 4.0]
    return y


def test_assignment_differentiates():
    check_values(edited, [positive(4)])
    check_derivatives(edited, positive(4))
    check_batching(edited, [positive(3, 4)])


def test_assignment_changes_only_its_own_handle():
    source = np.zeros(3)
    x = pnp.asarray(source)
    alias, earlier, seen, values = x, x[:2], np.asarray(x), np.ones(3)
    x[:] = values
    values[:] = 7
    assert_same([alias, earlier, seen, source], [np.ones(3), np.zeros(2), np.zeros(3), np.zeros(3)])


@pytest.mark.parametrize("transform", [pa.jit, pa.grad, pa.checkpoint])
def test_assignment_leaves_the_callers_argument(transform):
    def clear(x):
        x[0] = 0.0
        return x.sum()

    for x in (np.ones(3), pnp.ones(3)):
        transform(clear)(x)
        assert_same(x, np.ones(3))


VIEWS = {
    "reshape": lambda x: x.reshape(4),
    "twice": lambda x: x.transpose().swapaxes(0, 1).squeeze().ravel(),
    "of a slice": lambda x: x[0].ravel(),
    "np.ravel": np.ravel,
    "np.flip": np.flip,
    "np.split": lambda x: np.split(x, 2)[1],
}


@pytest.mark.parametrize("name", VIEWS)
def test_an_assignment_through_a_view_raises(name):
    def f(x, copy):
        y = 1 * x
        view = VIEWS[name](y).copy() if copy else VIEWS[name](y)
        view[0] = 5
        return y.sum() + view.sum()

    x = np.ones((2, 2))
    assert pa.jit(f, static_argnums=1)(x, True) == f(x, True)
    with pytest.raises(TypeError, match="of another array"):
        pa.jit(f, static_argnums=1)(x, False)


def test_a_view_of_an_array_that_nothing_else_has_can_be_assigned_to():
    def f(x):
        y, z = (1 * x).reshape(2, 2), x.flatten()
        y[0], z[0] = 5, 7
        return y.sum() + z.sum() + x.sum()

    assert f(pnp.ones(4)) == pa.jit(f)(np.ones(4)) == pa.value_and_grad(f)(np.ones(4))[0] == f(np.ones(4))


def test_an_assignment_that_would_be_lost_raises():
    x = pnp.zeros((2, 2))
    for view in (x[0], x[:], x[pnp.asarray(0)], x.T, next(iter(x))):
        with pytest.raises(TypeError, match="slice of another array"):
            view[1] = 1.0
    for copy in (x[0].copy(), x[[0, 1]], pa.jit(lambda x: x[0])(x)):
        copy[1] = 1.0
        assert copy[1].all()

    def outer(y):
        x[0] = y

    for run in (pa.jit(outer), pa.grad(outer), lambda y: lax.cond(y > 0, outer, outer, y)):
        with pytest.raises(TypeError, match="made outside"):
            run(pnp.asarray(1.0))
    assert not x.any()


@pytest.mark.parametrize("transform", [pa.grad, pa.jacfwd, lambda f: pa.vmap(f, in_axes=(0, None))])
def test_assigning_to_an_argument_that_is_not_transformed_leaves_the_callers_alone(transform):
    def f(x, y):
        y[0] = 5.0
        return (x * y[0]).sum()

    y = pnp.ones(2)
    np.testing.assert_array_equal(transform(f)(np.ones(3), y), [5, 5, 5])
    np.testing.assert_array_equal(y, [1, 1])
