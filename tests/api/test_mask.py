"""`mask` and `shapecheck`. The table of laws has "mask equals slicing" for every primitive."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.shapes import ShapeSyntaxError, parse_spec, s_

NAN = np.nan
PADDED = np.array([3.0, 1.0, 4.0, NAN, NAN])
MODES = pytest.mark.parametrize("mode", [lambda f: f, pa.jit], ids=["eager", "jit"])


@MODES
def test_padding_reaches_neither_value_nor_gradient(mode):
    mean = pa.mask(lambda x: pnp.mean(x**2), ["n"], "")
    value, gradient = mode(pa.value_and_grad(lambda x, n: mean([x], {"n": n})))(PADDED, 3)
    assert_allclose(value, 26 / 3)
    assert_allclose(gradient, [2, 2 / 3, 8 / 3, 0, 0])


@MODES
def test_results_are_stored_at_the_padded_shape(mode):
    join = pa.mask(lambda x, y: pnp.concatenate([x, y[::-1]]), ["m", "n"], "m + n")
    found = mode(lambda m, n: join([PADDED, PADDED[:4]], {"m": m, "n": n}))(2, 3)
    assert_array_equal(found, [3, 1, 4, 1, 3, 0, 0, 0, 0])
    flat = pa.mask(lambda a: a.reshape(-1), ["(m, n)"], "m*n")
    found = mode(lambda m, n: flat([np.arange(6.0).reshape(2, 3)], {"m": m, "n": n}))(2, 2)
    assert_array_equal(found, [0, 1, 3, 4, 0, 0])


@MODES
def test_logical_shapes_come_back_without_an_output_spec(mode):
    masked = pa.mask(lambda x: {"steps": x[1:] - x[:-1], "total": x.sum()}, ["n"])
    for n, steps in [(3, [-2, 3, 0, 0]), (1, [0] * 4), (0, [0] * 4)]:
        outputs, shapes = mode(lambda n: masked([PADDED], {"n": n}))(n)
        assert_array_equal(outputs["steps"], steps)
        assert outputs["total"] == PADDED[:n].sum()
        assert shapes == {"steps": (max(n - 1, 0),), "total": ()}


@MODES
def test_sizes_are_batched_in_both_orders_with_grad(mode):
    lengths = np.array([0, 5, 2, 1, 4])
    data = np.random.default_rng(0).normal(size=(5, 5))
    inside = np.arange(5) < lengths[:, None]
    padded = np.where(inside, data, NAN)
    masked = pa.mask(lambda x, w: pnp.sum(pnp.sin(w * x)), ["n", None], "")
    one = lambda x, w, n: masked([x, w], {"n": n})
    slopes = np.where(inside, data * np.cos(2 * data), 0).sum(1)
    assert_allclose(mode(pa.vmap(pa.grad(one, 1), (0, None, 0)))(padded, 2.0, lengths), slopes)
    total = lambda x, w: pa.vmap(one, (0, None, 0))(x, w, lengths).sum()
    by_x, by_w = mode(pa.grad(total, (0, 1)))(padded, 2.0)
    assert_allclose(by_x, np.where(inside, 2 * np.cos(2 * data), 0))
    assert_allclose(by_w, slopes.sum())


def test_one_compile_serves_every_logical_size():
    running = pa.mask(lambda x: lax.scan(lambda c, v: (c + v, c + v), 0.0, pnp.sort(x))[1], ["n"], "n")
    f = pa.jit(lambda x, n: running([x], {"n": n}))
    for n in range(4):
        assert_array_equal(f(PADDED, n), np.pad(np.cumsum(np.sort(PADDED[:n])), (0, 5 - n)))
    assert f.stats().traces == 1


def test_padded_sizes_may_be_symbolic():
    total = pa.mask(pnp.sum, ["n"], "")
    f = pa.jit(lambda x, n: total([x], {"n": n}) + total([x], {"n": x.shape[0] // 2}) + total([x], {"n": 2}))
    for size in range(4, 12):
        assert f(np.ones(size), 3) == 5 + size // 2
    assert f.stats().compiles <= 2


def test_masks_nest_and_take_trees():
    inner = pa.mask(pnp.sum, ["n"], "")
    outer = pa.mask(lambda p: inner([p["x"]], {"n": 2}) * p["w"].sum(), [{"x": "n", "w": "(_, n)"}], "")
    assert outer([{"x": PADDED, "w": np.stack([PADDED] * 2)}], {"n": 3}) == 4 * 16


@MODES
@pytest.mark.parametrize("size", [-1, 6, 2**62])
def test_a_size_outside_the_storage_raises(mode, size):
    total = lambda n: pa.mask(pnp.sum, ["n"], "")([PADDED], {"n": n})
    with pytest.raises(pa.ShapeError, match=f"n is {size}, but must be from 0 to the padded size, 5"):
        mode(total)(size)
    with pytest.raises(pa.ShapeError, match=f"n is {size}"):
        mode(pa.vmap(total))(np.array([1, size]))


@MODES
def test_a_result_that_outgrows_its_storage_raises(mode):
    rest = pa.mask(lambda x, y: x[y.shape[0] :], ["m", "n"])
    with pytest.raises(pa.ShapeError, match="does not fit its padded storage"):
        mode(lambda n: rest([np.ones(5), np.ones(4)], {"m": 5, "n": n}))(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pa.mask(pnp.sum, ["n"], "")([PADDED], {"m": 3}), "no size is given for n"),
        (lambda: pa.mask(pnp.sum, ["n"], "")([PADDED], {"n": 1.5}), "must be an integer scalar"),
        (lambda: pa.mask(pnp.sum, ["n"], "")(PADDED, {"n": 3}), "a list of its 1 arguments"),
        (lambda: pa.mask(pnp.sum, ["(m, n)"], "")([PADDED], {"m": 1, "n": 1}), r"args\[0\] has shape \(5,\)"),
        (lambda: pa.mask(pnp.sin, ["n"], "2*n")([PADDED], {"n": 0}), "axis 0 has size n, not 2\\*n"),
        (lambda: pa.mask(lambda x: x[x > 0], ["n"])([PADDED], {"n": 3}), "depends on data"),
        (lambda: pa.mask(pnp.add, ["m", "n"])([PADDED] * 2, {"m": 2, "n": 3}), "must agree, but are"),
    ],
)
def test_mistakes_with_mask(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    ("inputs", "output", "function"),
    [
        (["(m, n)", "n"], "m", lambda a, x: a @ x),
        (["m", "n"], "m + n", lambda x, y: pnp.concatenate([x, y])),
        (["(m, n)"], "m*n", lambda a: a.reshape(-1)),
        (["n"], "n - 2", lambda x: x[2:] - x[:-2]),
        (["2*n"], "n", lambda x: x[::2]),
        (["n"], ("", "(n, n)"), lambda x: (x.sum(), pnp.outer(x, x))),
        ([{"w": "(n, _)", "b": "_"}, "n"], "_", lambda p, x: x @ p["w"] + p["b"]),
        ([s_["m", "n"]], parse_spec("(n, m)"), pnp.transpose),
        (["n"], "n", pa.grad(lambda x: lax.scan(lambda c, v: (c * v, None), 1.0, x)[0])),
    ],
)
def test_shapecheck_returns_the_function(inputs, output, function):
    assert pa.shapecheck(inputs, output)(function) is function


@pytest.mark.parametrize(
    ("inputs", "output", "function", "message"),
    [
        (["(m, n)", "n"], "n", lambda a, x: a @ x, "axis 0 has size m, not n"),
        (["(m, n)", "m"], "m", lambda a, x: a @ x, "cannot multiply shapes"),
        (["m", "n"], "m", lambda x, y: x + y, "do not broadcast"),
        (["n"], "n", lambda x: x[1:], "has size n - 1, not n"),
        (["n"], "k", lambda x: x, "has size n, not k"),
        (["n"], "(n, 1)", lambda x: x, "has 1 dimensions, not 2"),
        (["n"], "", lambda x: x.sum() / len(x), "symbolic"),
    ],
)
def test_shapecheck_raises_at_decoration(inputs, output, function, message):
    with pytest.raises(pa.ShapeError, match=message):
        pa.shapecheck(inputs, output)(function)


def test_a_bad_spec_is_pointed_at():
    with pytest.raises(ShapeSyntaxError, match=r"\(m \$ n\)\n     \^"):
        pa.mask(pnp.sum, ["n"], "(m $ n)")
