"""`Ragged`, against Python loops over the rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

MODES = pytest.mark.parametrize("mode", [lambda f: f, pa.jit], ids=["eager", "jit"])
RNG = np.random.default_rng(0)
ROWS = [RNG.normal(size=n) for n in (3, 0, 1, 17, 8, 0, 2)]
POINTS = [RNG.normal(size=(n, 3)) for n in (2, 0, 9, 1)]


def same_rows(found, expected):
    assert isinstance(found, pa.Ragged)
    assert_array_equal(found.lengths, [len(row) for row in expected])
    for ours, theirs in zip(found.to_list(), expected, strict=True):
        assert_near(ours, theirs, rtol=1e-12, of_largest=1e-14)


def test_constructors_agree():
    values = np.arange(5.0)
    for rows in (
        pa.Ragged(values, [2, 0, 3]),
        pa.Ragged(values, np.array([2, 0, 3], ">u2")),
        pa.Ragged.from_offsets(values, [0, 2, 2, 5]),
        pa.Ragged.from_list([[0, 1], [], values[2:]]),
        pa.jit(pa.Ragged.from_offsets)(values, np.array([0, 2, 2, 5])),
        pa.jit(pa.Ragged.from_list, shapes=(["a", "b", "c"],))([values[:2], values[:0], values[2:]]),
        pickle.loads(pickle.dumps(pa.Ragged(values, [2, 0, 3]))),
    ):
        same_rows(rows, [[0, 1], [], [2, 3, 4]])
        assert len(rows) == 3
    assert pa.Ragged.from_list([[1], []]).values.dtype == np.int64
    assert pa.vmap(pnp.sum)(pa.Ragged.from_list([])).shape == (0,)


def test_rows_do_not_share_memory_with_numpy():
    values = np.ones(3)
    made = pa.Ragged(values, [3]), pa.Ragged.from_list([values])
    values[:] = 7
    for rows in made:
        same_rows(rows, [[1, 1, 1]])


@MODES
@pytest.mark.parametrize(
    ("make", "layout", "message"),
    [
        (pa.Ragged, [2, 2], "add up to 4, but there are 5"),
        (pa.Ragged, [6, -1], "a row has length 6"),
        (pa.Ragged, [-1, 3, 3], "a row has length -1"),
        (pa.Ragged, [2**62] * 4 + [5], "a row has length"),
        (pa.Ragged, [2.0, 3.0], "vector of integers"),
        (pa.Ragged, [[2, 3]], "vector of integers"),
        (pa.Ragged.from_offsets, [1, 5], "first offset must be 0"),
        (pa.Ragged.from_offsets, [0, 3, 2, 5], "must not decrease"),
        (pa.Ragged.from_offsets, [0, 6], "an offset is 6"),
        (pa.Ragged.from_offsets, [0, 4], "add up to 4"),
        (pa.Ragged.from_offsets, [], "one offset more"),
    ],
)
def test_bad_layouts_raise(mode, make, layout, message):
    with pytest.raises(pa.ShapeError, match=message):
        mode(make)(np.arange(5.0), np.array(layout))


@MODES
def test_a_layout_that_was_broken_later_raises(mode):
    broken = pa.tree.map(lambda values: values[:3], pa.Ragged.from_list(ROWS))
    with pytest.raises(pa.ShapeError, match="there are 3 values"):
        mode(pa.vmap(pnp.sum))(broken)


FUNCTIONS = {
    "sum": lambda np_, x: np_.sum(x * x) + x.shape[0],
    "same length": lambda np_, x: np_.tanh(x) * np_.sum(x),
    "differences": lambda np_, x: x[1:] - x[:-1],
    "longer": lambda np_, x: np_.concatenate([x, np_.sort(x), np_.ones(1)]),
    "filter": lambda np_, x: np_.cumsum(x[x > 0]),
    "matrix rows": lambda np_, x: np_.stack([x, x * np_.arange(x.shape[0])], 1),
    "all pairs": lambda np_, x: np_.sum(np_.cos(x[:, None] - x)),
}


@pytest.mark.sampled(2)
@MODES
@pytest.mark.parametrize("name", FUNCTIONS)
def test_vmap_and_grad_in_both_orders(mode, name):
    f, rows = lambda x: FUNCTIONS[name](pnp, x), pa.Ragged.from_list(ROWS)
    expected = [FUNCTIONS[name](np, row) for row in ROWS]
    found = mode(pa.vmap(f))(rows)
    same_rows(found, expected) if np.ndim(expected[0]) else assert_allclose(found, expected)

    loss = lambda x: pnp.sum(pnp.sin(f(x)))
    slopes = [pa.grad(loss)(row) for row in ROWS]
    same_rows(mode(pa.vmap(pa.grad(loss)))(rows), slopes)
    same_rows(mode(pa.grad(lambda rows: pnp.sum(pnp.sin(pa.tree.leaves(pa.vmap(f)(rows))[0]))))(rows), slopes)


@MODES
def test_shared_parameters_to_second_order(mode):
    def score(w, points, weight):
        return weight * lax.scan(lambda h, p: (pnp.tanh(h + p @ w), None), 0.1, points)[0]

    w, weights = np.array([0.3, -0.2, 0.5]), np.arange(4.0)
    together = lambda w, rows: pa.vmap(score, (None, 0, 0))(w, rows, weights).sum()
    apart = lambda w: sum(map(score, [w] * 4, POINTS, weights))
    assert_allclose(mode(pa.hessian(together))(w, pa.Ragged.from_list(POINTS)), pa.hessian(apart)(w))


@MODES
def test_several_ragged_operands_and_results(mode):
    def f(x, y, scale):
        return {"sum": x + y, "positive": x > 0, "tail": x[1:].astype(np.float32), "size": x.shape[0] * scale}

    rows, twice = pa.Ragged.from_list(ROWS), pa.Ragged.from_list([2 * row for row in ROWS])
    found = mode(pa.vmap(f))(rows, twice, np.arange(7))
    same_rows(found["sum"], [3 * row for row in ROWS])
    same_rows(found["positive"], [row > 0 for row in ROWS])
    same_rows(found["tail"], [row[1:].astype(np.float32) for row in ROWS])
    assert found["positive"].values.dtype == bool
    assert_array_equal(found["size"], np.arange(7) * rows.lengths)
    with pytest.raises(pa.ShapeError, match="must agree"):
        mode(pa.vmap(f))(rows, pa.Ragged.from_list(ROWS[::-1]), np.arange(7))


@MODES
def test_regular_arguments_can_give_ragged_results(mode):
    same_rows(mode(pa.vmap(pnp.arange))(np.array([2, 0, 3])), [[0, 1], [], [0, 1, 2]])
    data = np.array([[1.0, -2, 3], [-1, -1, -1], [4, 5, 6]])
    same_rows(mode(pa.vmap(lambda x: x[x > 0]))(data), [[1, 3], [], [4, 5, 6]])
    total = lambda data: pnp.sum(pa.vmap(lambda x: x[x > 0] ** 2)(data).values)
    assert_array_equal(mode(pa.grad(total))(data), 2 * data * (data > 0))


def test_many_rows_in_parallel_keep_every_bit():
    lengths = RNG.integers(0, 40, 3000)
    rows = pa.Ragged(RNG.normal(size=lengths.sum()), lengths)
    heavy = lambda x: -0.0 * pnp.exp(pnp.sin(x[:, None] * x)).sum(1)
    assert np.signbit(np.asarray(pa.jit(pa.vmap(heavy))(rows).values)).all()
    sums = pa.jit(pa.vmap(pnp.sum))(rows)
    assert_near(sums, np.bincount(np.repeat(np.arange(3000), lengths), np.asarray(rows.values), 3000), of_largest=1e-12)


def test_new_layouts_do_not_compile_again():
    g = pa.jit(pa.grad(lambda w, rows: pa.vmap(lambda x: pnp.sum(pnp.sin(w * x)))(rows).sum()))
    for count in range(2, 12):
        rows = [RNG.normal(size=n) for n in RNG.integers(2, 9, count)]
        assert_allclose(g(0.5, pa.Ragged.from_list(rows)), sum((x * np.cos(0.5 * x)).sum() for x in rows))
    assert g.stats().compiles <= 2 and g.stats().traces <= 4


@MODES
def test_training_steps_act_on_the_values(mode):
    def step(rows):
        gradient = pa.grad(lambda rows: pnp.sum(rows.values**2))(rows)
        return pa.tree.map(lambda p, g: p - 0.25 * g, rows, gradient)

    rows = pa.Ragged.from_list(ROWS)
    same_rows(mode(lambda rows: lax.fori_loop(0, 2, lambda _, r: step(r), rows))(rows), [x / 4 for x in ROWS])
    slope = mode(lambda r, t: pa.jvp(pa.vmap(pnp.sin), (r,), (t,))[1])
    same_rows(slope(rows, rows), [x * np.cos(x) for x in ROWS])
    with pytest.raises((TypeError, ValueError), match="lengths"):
        slope(rows, pa.Ragged.from_list(ROWS[::-1]))


@MODES
def test_scan_and_map_go_through_rows(mode):
    rows, sums = pa.Ragged.from_list(ROWS), [row.sum() for row in ROWS]
    assert_allclose(mode(lambda rows: lax.map(pnp.sum, rows))(rows), sums)
    running = lambda rows: lax.scan(lambda c, x: (c + x[0] * x[1].sum(),) * 2, 0.0, (np.ones(7), rows))[1]
    assert_allclose(mode(running)(rows), np.cumsum(sums))


@MODES
def test_a_ragged_operand_can_be_shared_by_an_outer_vmap(mode):
    f = lambda w, rows: pa.vmap(lambda x: pnp.sum(pnp.cos(w * x)))(rows)
    ws = np.array([1.0, 2.0])
    expected = [[np.cos(w * row).sum() for row in ROWS] for w in ws]
    assert_allclose(mode(pa.vmap(f, (0, None)))(ws, pa.Ragged.from_list(ROWS)), expected)


def test_effects_happen_once_per_row():
    seen = []

    def f(x):
        pa.debug.callback(lambda n: seen.append(int(n)), x.shape[0])
        return x[1:]

    pa.jit(pa.vmap(f))(pa.Ragged.from_list(ROWS))
    assert seen == [len(row) for row in ROWS]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (pa.vmap(lambda x: pnp.outer(x, x)), "Only the leading axis can be ragged"),
        (pa.vmap(pnp.sin, in_axes=1), "lie along axis 0"),
        (pa.vmap(pnp.sin, out_axes=None), "lie along axis 0"),
        (pa.vmap(len), "depends on data"),
        (lambda rows: pa.vmap(lambda _: rows)(np.ones(2)), "cannot be stacked"),
        (lambda rows: lax.map(lambda _: rows, np.ones(2)), "cannot be stacked"),
        (lambda rows: pa.vmap(pnp.add)(rows, np.ones(2)), "differ in size"),
    ],
)
def test_mistakes_with_rows(call, message):
    with pytest.raises(pa.ShapeError, match=message):
        call(pa.Ragged.from_list(ROWS))
