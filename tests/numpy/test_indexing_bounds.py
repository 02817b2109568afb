"""An index out of range raises, wherever it is evaluated and nowhere else."""

import numpy as np
import pytest
from array_checks import assert_same, check_values

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

X = np.array([1.0, 2.0, 3.0])
ROWS = lax.GatherDimensionNumbers((), (0,), (0,))


def assign(x, i):
    x[i] = 0.0


USES = {
    "read": lambda x, i: x[i],
    "discarded": lambda x, i: (x[i], x)[1],
    "unpicked": lambda x, i: pnp.where(False, x[i], 0.0),
    "array": lambda x, i: x[pnp.stack([0, i])],
    "take": lambda x, i: pnp.take(x, i),
    "along": lambda x, i: pnp.take_along_axis(x, i[None], 0),
    "gather": lambda x, i: lax.gather(x, i[None], ROWS, (1,)),
    "set": lambda x, i: x.at[i].set(0.0),
    "discarded add": lambda x, i: (x.at[i].add(1.0), x)[1],
    "gradient": lambda x, i: pa.grad(lambda x: x[i])(x),
    "batch": lambda x, i: pa.vmap(lambda k: x[k])(pnp.stack([0, i])),
    "loop": lambda x, i: lax.fori_loop(0, 2, lambda k, total: total + x[k * i], 0.0),
    "idle loop": lambda x, i: lax.scan(lambda c, _: (c, x[i]), 0.0, length=2)[0],
    "branch": lambda x, i: (lax.cond(i != 0, lambda: x[i], lambda: x[0]), x)[1],
}


@pytest.mark.parametrize("name", USES)
def test_the_error_shows_index_size_and_line(name):
    function = USES[name]
    place = rf"test_indexing_bounds.py:{function.__code__.co_firstlineno}\b"
    for run in (function, pa.jit(function, shapes=("n", None))):
        run(pnp.asarray(X), pnp.asarray(2))
        for i in (3, -4):
            with pytest.raises(IndexError, match=f"index {i} is out of bounds for axis 0 with size 3.*{place}"):
                run(pnp.asarray(X), pnp.asarray(i))


@pytest.mark.parametrize("shapes", [None, "static", ("n", None)])
def test_a_constant_index_is_checked_at_every_length(shapes):
    third = pa.jit(lambda x, y: x[2] + y, shapes=shapes)
    for n in (5, 4, 3):
        assert third(np.arange(n), 0) == 2
    for n in (2, 0):
        with pytest.raises(IndexError, match=f"index 2 is out of bounds for axis 0 with size {n}"):
            third(np.arange(n), 0)


def test_an_index_is_checked_against_a_size_from_data():
    last = pa.jit(lambda x: x[x > 0][-1])
    assert last(X) == 3
    with pytest.raises(IndexError, match="index -1 is out of bounds for axis 0 with size 0"):
        last(-X)


def test_a_failed_assignment_changes_nothing():
    x = pnp.asarray(X)
    with pytest.raises(IndexError, match="index 7"):
        assign(x, np.array([0, 7]))
    assert_same(x, X)


def in_branch(x, i):
    return lax.cond(i < 3, lambda: x[i], lambda: x[0] * 5)


def in_switch(x, i):
    return lax.switch(i, [lambda: x[i], lambda: x.at[i].set(0.0).sum(), lambda: x[2], lambda: x[99], lambda: x[0]])


def in_while(x, i):
    return lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + x[s[0]]), (i, 0.0))[1]


def in_fori(x, i):
    return lax.fori_loop(i, 3, lambda k, total: total + x[k] * x[i], 0.0)


def in_empty_scan(x, i):
    return lax.scan(lambda total, _: (total + x[i] + x[99], None), x[0], length=0)[0]


@pytest.mark.parametrize(
    ("function", "values", "gradient"),
    [
        (in_branch, [1, 2, 5], [6, 1, 0]),
        (in_switch, [1, 4, 1], [3, 0, 1]),
        (in_while, [6, 5, 0], [1, 2, 2]),
        (in_fori, [6, 10, 0], [7, 8, 3]),
        (in_empty_scan, [1, 1, 1], [3, 0, 0]),
    ],
)
def test_code_that_an_example_does_not_run_does_not_raise(function, values, gradient):
    def ways(x, indices):
        batched = lambda x: pa.vmap(function, (None, 0))(x, indices)
        each = pa.vmap(pa.grad(function), (None, 0))(x, indices)
        return function(x, indices[2]), batched(x), pa.grad(lambda x: batched(x).sum())(x), each.sum(0)

    expected = [np.array(part, float) for part in (values[2], values, gradient, gradient)]
    check_values(ways, [X, np.array([0, 1, 50])], lambda *_: expected)


def test_the_example_that_takes_the_branch_raises():
    with pytest.raises(IndexError, match="index -9"):
        pa.jit(pa.vmap(in_branch, (None, 0)))(X, np.array([0, 50, -9]))


def test_an_empty_batch_checks_nothing():
    check_values(pa.vmap(lambda x, i: x[i], (0, None)), [np.zeros((0, 3)), np.int64(2)], lambda *_: np.zeros(0))


@pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("index", [np.array([2**32 + 1]), np.array([1 - 2**32]), np.array([2**63 + 1], "uint64")])
def test_a_wide_index_does_not_wrap_round(run, index):
    pa.config.update("enable_x64", False)
    try:
        x = pnp.asarray([1.0, 2.0])
        for f in (
            lambda x: x[index],
            lambda x: x.at[index].set(0),
            lambda x: pnp.take(x, index),
            lambda x: pnp.take_along_axis(x, index, 0),
        ):
            with pytest.raises(IndexError):
                run(f)(x)
        assert np.isnan(run(lambda x: x.at[index].get(mode="fill"))(x))
        assert run(lambda x: lax.dynamic_slice(x, index - 1, [1]))(x).tolist() == [2 if index > 0 else 1]
    finally:
        pa.config.update("enable_x64", True)
