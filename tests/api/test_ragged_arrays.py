"""A `Ragged` as an array: indexing, arithmetic, reductions and padding, against Python loops over the rows."""

import inspect
import operator
import pickle

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, nn
from polyad.control.higher_order import all_equations
from polyad.control.scan import Scan
from polyad.scipy import special

MODES = pytest.mark.parametrize("mode", [lambda f: f, pa.jit], ids=["eager", "jit"])
RNG = np.random.default_rng(0)
ROWS = [RNG.normal(size=n) for n in (3, 0, 1, 17, 8, 0)]
POINTS = [RNG.normal(size=(n, 3)) for n in (2, 4, 9, 1)]
rows, points = pa.Ragged.from_list(ROWS), pa.Ragged.from_list(POINTS)


def same_rows(found, expected):
    assert isinstance(found, pa.Ragged)
    assert found.lengths.tolist() == [len(row) for row in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)


def chosen(lists, index):
    return [lists[k] for k in np.arange(len(lists))[index]]


@MODES
def test_picking_rows(mode, widest):
    pick = mode(operator.getitem)
    for k in range(-6, 6):
        assert_array_equal(pick(rows, k), ROWS[k])
    for index in ([3, -1, 3, 0], [1, 5], [], [True, True, False, False, True, True], [False] * 6):
        index = np.array(index, None if index else int)
        same_rows(pick(rows, index), chosen(ROWS, index))
    same_rows(pick(points, np.array([2, 0], ">u2")), chosen(POINTS, [2, 0]))
    cuts = [np.s_[:], np.s_[2:5], np.s_[-2:], np.s_[4:2], np.s_[1:99], np.s_[::-2], [4, 0]]
    for found, cut in zip(mode(lambda rows: [rows[c] for c in cuts])(rows), cuts, strict=True):
        same_rows(found, chosen(ROWS, cut))
    between = mode(lambda rows, a, b: rows[a:b])
    for a, b in [(1, 4), (-3, 99), (5, 2), (6, 6)]:
        same_rows(between(rows, a, b), ROWS[a:b])
    for index in (6, -7, np.array([0, 6, 0, 0])):
        with pytest.raises(IndexError, match="out of bounds for axis 0 with size 6"):
            pick(rows, index)


@MODES
def test_the_rest_of_an_index_applies_to_each_row(mode):
    def f(p):
        return p[2, -1], p[:, 0], p[1:, 1:], p[..., 1], p[[3, 0], :2, None], list(p)

    one, firsts, tails, column, heads, listed = mode(f)(points)
    assert_array_equal(one, POINTS[2][-1])
    assert_array_equal(firsts, [x[0] for x in POINTS])
    same_rows(tails, [x[1:] for x in POINTS[1:]])
    same_rows(column, [x[:, 1] for x in POINTS])
    same_rows(heads, [POINTS[k][:2, None] for k in (3, 0)])
    same_rows(points, listed)


def test_rows_that_are_changed_are_located_again():
    changed = pa.Ragged(np.arange(5.0), [2, 3])
    closure = pa.jit(lambda: changed.sum())
    assert closure() == 10
    assert changed[1].tolist() == [2, 3, 4]
    assert closure() == 10
    assert closure.stats().traces == 1
    changed.lengths[:] = np.array([4, 1])
    assert changed[1].tolist() == pickle.loads(pickle.dumps(changed))[1].tolist() == [4]
    changed.values = changed.values[:3]
    with pytest.raises(pa.ShapeError, match="there are 3 values"):
        changed[0]


@MODES
def test_arithmetic_and_broadcasting(mode):
    w, each = RNG.normal(size=(3, 2)), RNG.normal(size=(4, 1, 3))

    def f(xp, x, each):
        return [
            2 * x + 1 - x * x / (1 + abs(x)) ** 2,
            w[:, 0] * x + pnp.asarray(w[:, 1]) - (-x) % w[:1, :1],
            xp.where((x > 0) & ~(x > each), xp.tanh(x), each),
            np.maximum(each, np.sin(x)) + np.where(x < 0, 1, scipy.special.erf(x)),
            np.add(pnp.ones(3), x.astype(int)) @ w,
            each.shape[-1] * xp.clip(x, max=x * x),
        ]

    expected = zip(*(f(np, x, own) for x, own in zip(POINTS, each, strict=True)), strict=True)
    for found, lists in zip(mode(lambda *args: f(pnp, *args))(points, each), expected, strict=True):
        same_rows(found, lists)
    centred = mode(lambda x: x - x.mean(axis=1, keepdims=True))(rows)
    same_rows(centred, [x - x.sum() / max(len(x), 1) for x in ROWS])


def elementwise_functions():
    """NumPy's and SciPy's ufuncs that we have too, and the activations."""
    for ours, theirs in ((pnp, np), (special, scipy.special)):
        for name in ours.__all__:
            if isinstance(ufunc := getattr(theirs, name, None), np.ufunc) and not ufunc.signature:
                yield getattr(ours, name), ufunc.nin
    for name in set(nn.__all__) - {"glu"}:
        if inspect.isfunction(f := getattr(nn, name)) and f.__module__.endswith("activations"):
            yield f, 1


def test_every_elementwise_function_takes_rows():
    floats, integers = (pa.Ragged(x, [2, 0, 1]) for x in (np.array([0.2, 0.5, 0.7]), np.array([1, 2, 3])))
    for function, count in elementwise_functions():
        name = function.__name__
        x = integers if name.startswith("bitwise") or name.endswith(("shift", "invert", "gcd", "lcm")) else floats
        args = [x, integers] if name == "ldexp" else [x] * count
        found = pa.tree.leaves(pa.eval_shape(function, *args), is_leaf=lambda y: isinstance(y, pa.Ragged))
        assert all(isinstance(y, pa.Ragged) and y.values.shape == (3,) for y in found), name


@MODES
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "std", "prod", "any"])
@pytest.mark.sampled(2)
def test_reductions(mode, name):
    theirs, every = getattr(np, name), np.concatenate(POINTS)

    def f(x):
        ours = getattr(x, name)
        return ours(1), getattr(pnp, name)(x, (1, 2), keepdims=True), theirs(x), ours((0, 1), keepdims=True), ours(-1)

    per_row, kept, whole, columns, trailing = mode(f)(points)
    assert_allclose(per_row, [theirs(x, 0) for x in POINTS], rtol=1e-12, strict=True)
    assert_allclose(kept, [theirs(x, keepdims=True) for x in POINTS], rtol=1e-12, strict=True)
    assert_allclose(whole, theirs(every), rtol=1e-12, strict=True)
    assert_allclose(columns, theirs(every, 0)[None, None], rtol=1e-12, strict=True)
    same_rows(trailing, [theirs(x, -1) for x in POINTS])


@MODES
def test_empty_rows_reduce_as_in_numpy(mode):
    total, mean, top = mode(lambda x: (x.sum(1, where=x > 0), x.mean(1), x.max(1, initial=-9)))(rows)
    assert_allclose(total, [x[x > 0].sum() for x in ROWS])
    assert_allclose(mean, [x.mean() if len(x) else np.nan for x in ROWS])
    assert_array_equal(top, [x.max(initial=-9) for x in ROWS])
    with pytest.raises(ValueError, match="give initial="):
        mode(lambda x: x.min(axis=1))(rows)
    assert mode(lambda x: x[:0].max(axis=1))(rows).shape == (0,)


@MODES
def test_padding(mode, widest):
    pad, unpad = mode(pa.Ragged.to_padded), mode(pa.Ragged.from_padded)
    for x, lists in ((rows, ROWS), (points, POINTS), (rows[1:2], ROWS[1:2])):
        padded = pad(x, np.nan)
        assert padded.shape[:2] == (len(lists), max(map(len, lists)))
        for row, own in zip(np.asarray(padded), lists, strict=True):
            assert_array_equal(row[: len(own)], own)
            assert np.isnan(row[len(own) :]).all()
        same_rows(unpad(padded, x.lengths), lists)
    for lengths, message in (([1, 3], "length 3"), ([-1, 2], "length -1"), ([1], "a length for each")):
        with pytest.raises(pa.ShapeError, match=message):
            unpad(np.ones((2, 2)), np.array(lengths))


def test_padding_keeps_the_dtype_if_it_can():
    small = pa.Ragged(np.array([1, 2, 3], np.uint8), [1, 2])
    assert_array_equal(small.to_padded(), np.array([[1, 0], [2, 3]], np.uint8), strict=True)
    assert_array_equal((small > 1).to_padded(), [[False, False], [True, True]], strict=True)
    assert_array_equal(small.to_padded(fill=np.nan), [[1, np.nan], [2, 3]])
    assert small[:0].to_padded().shape == (0, 0)
    with pytest.raises(OverflowError):
        small.to_padded(-1)


def batch_loss(w, x, picked):
    batch = pnp.tanh(w * x[picked])
    again = pa.Ragged.from_padded(batch.to_padded(np.nan), batch.lengths)
    return ((again - batch.max(axis=1, keepdims=True, initial=-1)) ** 2).sum(axis=1).mean() + x[picked[0]].sum()


def plain_loss(w, lists, picked):
    batch = [np.tanh(w * lists[k]) for k in picked]
    return np.mean([((x - x.max(initial=-1)) ** 2).sum() for x in batch]) + lists[picked[0]].sum()


def test_one_compile_serves_every_size():
    loss = pa.jit(batch_loss)
    for count in range(3, 9):
        lists, picked = [RNG.normal(size=n) for n in RNG.integers(1, 9, count)], RNG.integers(0, count, count + 2)
        assert_allclose(loss(0.7, pa.Ragged.from_list(lists), picked), plain_loss(0.7, lists, picked))
    assert loss.stats().compiles <= 2


def test_derivatives_and_batches_of_minibatches():
    picks = np.array([[3, 1, 3], [0, -2, 2]])
    point, step = (0.7, rows.values), (0.3, RNG.normal(size=29))

    def loss(w, values):
        return batch_loss(w, pa.Ragged(values, rows.lengths), picks[0])

    def along(t):
        return plain_loss(0.7 + 0.3 * t, np.split(point[1] + t * step[1], np.cumsum(rows.lengths)[:-1]), picks[0])

    gradient, curvature = pa.jit(lambda *point: pa.jvp(pa.grad(loss, (0, 1)), point, step))(*point)
    slopes = [pa.jvp(loss, point, step)[1], 0.3 * gradient[0] + gradient[1] @ step[1]]
    assert_allclose(slopes, (along(1e-6) - along(-1e-6)) / 2e-6, rtol=1e-6)
    second = (along(1e-4) - 2 * along(0) + along(-1e-4)) / 1e-8
    assert_allclose(0.3 * curvature[0] + curvature[1] @ step[1], second, rtol=1e-5)
    each = pa.jit(pa.vmap(batch_loss, (None, None, 0)))(0.7, rows, picks)
    assert_allclose(each, [plain_loss(0.7, ROWS, picked) for picked in picks])
    same_rows(pa.vmap(lambda k: rows[k])(picks[1]), chosen(ROWS, picks[1]))
    same_rows(pa.grad(lambda x: (x[picks[0]] ** 2).sum())(rows), [4 * x * (k == 3) for k, x in enumerate(ROWS)])


def test_a_trip_that_draws_a_minibatch_does_not_go_through_all_rows():
    picks = np.array([[3, 1, 3], [0, -2, 2]])
    step = pa.jit(lambda w, x, picked: (w - 0.1 * pa.grad(batch_loss)(w, x, picked), None))
    train = pa.jit(lambda x, picks: lax.scan(lambda w, picked: step(w, x, picked), 0.7, picks)[0])
    w = 0.7
    for picked in picks:
        w -= 0.1 * (plain_loss(w + 1e-6, ROWS, picked) - plain_loss(w - 1e-6, ROWS, picked)) / 2e-6
    assert_allclose(train(rows, picks), w, rtol=1e-6)
    (loop,) = (e.primitive for e in train.lower(rows, picks)._variant.program.equations if type(e.primitive) is Scan)
    for equation in all_equations(loop.program):
        if equation.primitive.name not in ("gather", "shared"):
            assert all(term.type.shape not in ((6,), (29,)) for term in equation.operands), equation.primitive


@MODES
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x + x[::-1], pa.ShapeError, "same lengths"),
        (lambda x: x + x[1:], pa.ShapeError, "same lengths"),
        (lambda x: x - x.sum(axis=1), pa.ShapeError, "keepdims=True"),
        (lambda x: x * np.ones((5, 1)), pa.ShapeError, r"shape \(6, ragged\)"),
        (lambda x: x * x[..., None], pa.ShapeError, "fewer axes"),
        (lambda x: x.sum(axis=0), pa.ShapeError, "along axis 0"),
        (lambda x: x.sum(axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: x @ np.ones(29), pa.ShapeError, "trailing axis"),
        (lambda x: x[np.ones((2, 2), int)], IndexError, "a vector of integers"),
        (lambda x: x[np.ones(5, bool)], IndexError, "5"),
        (lambda x: x[1.0], IndexError, "float"),
        (lambda x: x[x > 0], IndexError, "cannot be an index"),
        (lambda x: x[[0, 3], [1, 2]], IndexError, "two index arrays"),
        (lambda x: bool(x == x), ValueError, "ambiguous"),
        (lambda x: x[0].__setitem__(0, 1.0), TypeError, "slice"),
        (nn.softmax, TypeError, "Ragged"),
        (pnp.where, TypeError, "Ragged"),
        (np.cumsum, TypeError, "Ragged"),
    ],
)
def test_mistakes(mode, call, error, message):
    with pytest.raises(error, match=message):
        mode(call)(rows)
