"""The oracle is a Python loop that stops at its first failure, and JAX for which operations fail."""

import jax
import numpy as np
import pytest
from jax.experimental import checkify as their_checkify

import polyad as pa
import polyad.numpy as pnp
from polyad import checkify, lax
from polyad.checkify import check

both_ways = pytest.mark.parametrize("around", [lambda f: f, pa.jit], ids=["eager", "jit"])


def said(error):
    return (message := error.get()) and message.partition(" (")[0]


def log(x):
    check(x > 0, "log of {}", x)
    return pnp.log(x)


@pa.custom_jvp
def log_with_rule(x):
    return log(x)


log_with_rule.defjvp(lambda x, t: (log_with_rule(*x), 7 * t[0]))


def in_while(x):
    return lax.while_loop(lambda c: c[0] < len(x), lambda c: (c[0] + 1, c[1] + log(x[c[0]])), (0, 0.0))[1]


def in_branches(x):
    return lax.cond(x < -2.5, log, lambda x: log(x) + 0, x)


SUMS_OF_LOGS = {
    "python": lambda x: sum(map(log, x)),
    "jit": lambda x: sum(map(pa.jit(log), x)),
    "checkpoint": lambda x: sum(map(pa.checkpoint(log), x)),
    "vmap": lambda x: pa.vmap(log)(x).sum(),
    "vmap of vmap": lambda x: pa.vmap(pa.vmap(log))(x.reshape(2, 2)).sum(),
    "scan": lambda x: lax.scan(lambda total, x: (total + log(x), x), 0.0, x)[0],
    "while": in_while,
    "vmap of cond": lambda x: pa.vmap(in_branches)(x).sum(),
    "cond in scan": lambda x: lax.map(in_branches, x).sum(),
}


@pytest.mark.sampled(2)
@both_ways
@pytest.mark.parametrize("name", SUMS_OF_LOGS)
def test_the_first_failure_is_kept_and_the_derivative_too(name, around):
    f = SUMS_OF_LOGS[name]
    good, bad = pnp.array([1.0, 2.0, 3.0, 4.0]), pnp.array([1.0, -2.0, -3.0, 4.0])
    inside = around(checkify.checkify(pa.value_and_grad(f)))
    outside = around(pa.grad(lambda x: checkify.checkify(f)(x)[::-1], has_aux=True))
    error, (value, slopes) = inside(good)
    assert error.get() is None
    np.testing.assert_allclose([value, *slopes], [np.log(24), *(1 / good)])
    assert said(inside(bad)[0]) == "log of -2.0"
    slopes, error = outside(bad)
    assert said(error) == "log of -2.0"
    np.testing.assert_allclose(slopes, 1 / bad)
    with pytest.raises(checkify.FailedCheckError, match=r"log of -2.0 .*test_checkify.py"):
        around(f)(bad)


@both_ways
def test_a_custom_rule_is_kept(around):
    slope, error = around(pa.grad(lambda x: checkify.checkify(log_with_rule)(x)[::-1], has_aux=True))(-1.0)
    assert (slope, said(error)) == (7, "log of -1.0")
    error, slope = around(checkify.checkify(pa.grad(log_with_rule)))(-1.0)
    assert (slope, said(error)) == (7, "log of -1.0")


def test_a_condition_is_checked_and_runs_once_for_each_trip():
    seen = []

    def goes_on(x):
        pa.debug.callback(lambda x: seen.append(float(x)), x)
        return log(x) > 0

    count_down = checkify.checkify(lambda x: lax.while_loop(goes_on, lambda x: x - 2, x))
    assert [said(count_down(x)[0]) for x in (3.0, 4.0, -1.0)] == [None, "log of 0.0", "log of -1.0"]
    assert seen == [3, 1, 4, 2, 0, -1]


def test_a_reversed_scan_fails_from_the_end_and_an_empty_one_never():
    f = pa.jit(checkify.checkify(lambda x: lax.scan(lambda _, x: (None, log(x)), None, x, reverse=True)))
    found = [said(f(-np.arange(n, dtype=float))[0]) for n in (2, 3, 4, 0)]
    assert found == ["log of -1.0", "log of -2.0", "log of -3.0", None]
    assert checkify.checkify(pa.vmap(log))(np.ones(0))[0].get() is None


@both_ways
def test_each_example_has_its_own_error(around):
    error, _ = around(pa.vmap(checkify.checkify(in_branches)))(pnp.array([1.0, -2.0, -3.0]))
    lines = [line.partition(" (")[0] for line in error.get().splitlines()]
    assert lines == ["at mapped index 1: log of -2.0", "at mapped index 2: log of -3.0"]
    assert said(around(checkify.checkify(checkify.check_error))(error)[0]) == "log of -2.0"
    with pytest.raises(ValueError, match="log of -2"):
        around(checkify.check_error)(error)


def test_messages_show_trees_of_any_size():
    def f(x):
        check(x.sum() < 5, "{:.1f} from {all}", x.sum(), all={"x": x})

    f = pa.jit(checkify.checkify(f))
    assert [said(f(np.arange(n, dtype=float))[0]) for n in (2, 3)] == [None, None]
    assert said(f(np.arange(4.0))[0]) == "6.0 from {'x': Array([0., 1., 2., 3.], dtype=float64)}"


OPERATIONS = [
    lambda xp, x, i: xp.log(x - i),
    lambda xp, x, i: xp.sqrt(i - x).sum(),
    lambda xp, x, i: x / i,
    lambda xp, x, i: x[i],
    lambda xp, x, i: x[-i - 1],
    lambda xp, x, i: x[xp.array([0, 1]) + i],
    lambda xp, x, i: x.at[i].set(0.0),
]


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("check_indices", [True, False])
def test_automatic_checks_find_what_jax_does(operation, check_indices, monkeypatch):
    monkeypatch.setattr(pa.config, "settings", pa.config.settings._replace(check_indices=check_indices))
    ours = checkify.checkify(lambda *xs: operation(pnp, *xs), checkify.automatic_checks)
    theirs = jax.jit(their_checkify.checkify(lambda *xs: operation(jax.numpy, *xs), their_checkify.automatic_checks))
    for f in ours, pa.jit(ours):
        for i in 0, 2, 3:
            (error, found), (expected, value) = f(pnp.arange(3.0), pnp.array(i)), theirs(np.arange(3.0), i)
            assert type(error.get_exception()).__name__ == type(expected.get_exception()).__name__
            if not check_indices:
                np.testing.assert_allclose(found, value)


def test_clipping_that_was_asked_for_is_no_failure(monkeypatch):
    monkeypatch.setattr(pa.config, "settings", pa.config.settings._replace(check_indices=False))
    error, last = checkify.checkify(lambda x: x.at[5].get(mode="clip"), checkify.all_checks)(pnp.arange(3))
    assert (error.get(), last) == (None, 2)


def test_only_the_chosen_categories_count():
    def f(x, i):
        checkify.debug_check(i < 1, "large")
        return log(x[i]) + 1 // i

    x = pnp.array([-1.0, 1.0])
    found = lambda errors, i: said(checkify.checkify(f, errors)(x, pnp.array(i))[0])
    assert found(checkify.user_checks, 1) == "large"
    assert found(checkify.nan_checks, 0) == "nan generated by primitive: log"
    assert found(checkify.div_checks, 0) == "division by zero"
    assert found(checkify.index_checks, 2) == "out-of-bounds indexing: index 2 is out of bounds for axis 0 with size 2"
    assert f(x, 1) == pa.jit(f)(x, 1) == 1
    with pytest.raises(IndexError):
        found(checkify.user_checks, 2)


def test_python_may_branch_and_assign():
    def f(x):
        x[0] = 2.0 if x[1] > 0 else 3.0
        return x + 1

    _, y = checkify.checkify(f)(pnp.ones(2))
    y[1] = 0.0
    assert y.tolist() == [3, 0]


def test_refusals():
    for pred in pnp.ones(2) > 0, 1:
        with pytest.raises(TypeError, match="scalar pred"):
            check(pred, "")
    with pytest.raises(TypeError, match="takes an Error"):
        checkify.check_error(None)
    with pytest.raises(TypeError, match="errors must be a set"):
        checkify.checkify(log, checkify.NaNError)
    with pytest.raises(pa.ShapeError, match="depends on data"):
        checkify.checkify(lambda x: lax.map(lambda row: check(row[0] > 0, "{}", row[row > 0]), x))(pnp.eye(2))
