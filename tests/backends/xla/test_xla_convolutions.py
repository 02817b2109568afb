"""Convolutions and their derivatives go to XLA's own, and agree with NumPy's evaluation, infinities included."""

import math
import re

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, te

rng = np.random.default_rng(0)


def conv(strides, padding, **options):
    return lambda x, w: lax.conv_general_dilated(x, w, strides, padding, **options)


def by_index(x, w):
    return te.compute((x.shape[0] - 2,), lambda i: te.sum(3, lambda j: x[i + j] * w[j]))


# The function, the shapes that it is declared with, and those that it is called with.
CASES = {
    "same": (conv((1, 1), "SAME"), "(b, 3, h, w); (4, 3, 3, 3)", [(2, 3, 7, 6), (4, 3, 3, 3)]),
    "strided": (conv((2, 3), ((1, 2), (0, -1)), rhs_dilation=(3, 2)),
                "(2, c, h, 12); (f, c, 2, 3)", [(2, 3, 9, 12), (2, 3, 2, 3)]),
    "gaps and tiles": (conv((3, 2), "VALID"), "(2, 3, h, w); (4, 3, 2, 2)", [(2, 3, 9, 7), (4, 3, 2, 2)]),
    "depthwise": (conv((1,), "SAME", feature_group_count=3), "(b, 3, n); (3, 1, 3)", [(2, 3, 7), (3, 1, 3)]),
    "grouped": (conv((2,), "VALID", feature_group_count=2), "(b, 4, n); (6, 2, k)", [(2, 4, 11), (6, 2, 3)]),
    "batch groups": (conv((1,), "VALID", batch_group_count=2), "(4, 3, n); (6, 3, 2)", [(4, 3, 7), (6, 3, 2)]),
    "transposed": (conv((1, 1), ((2, 1), (1, 1)), lhs_dilation=(2, 3)),
                   "(b, 2, h, w); (3, 2, 3, 2)", [(2, 2, 5, 4), (3, 2, 3, 2)]),
    "volume": (conv((1, 2, 1), "VALID"), "(1, 2, n, 7, 5); (2, 2, 2, 3, 2)", [(1, 2, 5, 7, 5), (2, 2, 2, 3, 2)]),
    "mapped": (pa.vmap(conv((1,), "VALID")), "(m, 2, 2, n); (m, 3, 2, 3)", [(3, 2, 2, 9), (3, 3, 2, 3)]),
    "signal": (lambda x, w: pnp.convolve(x, w), "(n,); (k,)", [(11,), (3,)]),
    "index notation": (by_index, "(n,); (3,)", [(11,), (3,)]),
}  # fmt: skip


def with_transposes(function):
    def run(x, w):
        y = function(x, w)
        cotangent = pnp.cos(pnp.arange(y.size).reshape(y.shape)).astype(y.dtype)
        transposes = pa.linear_transpose(lambda x: function(x, w), x), pa.linear_transpose(lambda w: function(x, w), w)
        return y, *(transpose(cotangent)[0] for transpose in transposes)

    return run


@pytest.mark.sampled(11, seed="name")
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_against_numpy(name, symbolic):
    function, specs, shapes = CASES[name]
    compiled = pa.jit(with_transposes(function), shapes=specs.split("; ") if symbolic else "static", backend="xla")
    text = compiled.lower(*map(np.ones, shapes)).as_text("stablehlo")
    assert text.count('"stablehlo.convolution"') == 3
    for spoilt, values in (None, []), (0, [np.inf]), (1, [-np.inf]), (0, [np.inf, -np.inf, np.nan]), (1, [np.inf, 0]):
        arrays = [rng.normal(size=shape) for shape in shapes]
        for value in values:
            arrays[spoilt].flat[rng.integers(arrays[spoilt].size)] = value
        with np.errstate(invalid="ignore"), pa.disable_jit():
            expected = with_transposes(function)(*map(pnp.asarray, arrays))
        for found, wanted in zip(compiled(*arrays), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.sampled(2, seed="case")
@pytest.mark.parametrize("case", [("float32", 1e-5), ("bfloat16", 0.1), ("complex64", 1e-5), ("int32", 0)])
def test_other_types(case):
    function, dtype, error = CASES["same"][0], getattr(pnp, case[0]), case[1]
    x, w = (rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in CASES["same"][2])
    x, w = (pnp.asarray(a if dtype == np.complex64 else a.real).astype(dtype) for a in (x, w))
    f = with_transposes(function) if error else lambda x, w: [function(x, w)]
    for found, expected in zip(pa.jit(f, backend="xla")(x, w), f(x, w), strict=True):
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(*(np.asarray(y).astype(complex) for y in (found, expected)), error, error)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_integers_are_exact_and_wrap(dtype):
    limits = np.iinfo(dtype)
    x, w = (rng.integers(limits.min, limits.max, size, dtype, endpoint=True) for size in (700, 300))
    correlate = lambda x, w: conv((1,), "VALID")(x[None, None], w[None, None])[0, 0]
    compiled = pa.jit(correlate, shapes=("(n,)", "(k,)"), backend="xla")
    assert "stablehlo.convolution" in compiled.lower(x, w).as_text("stablehlo")
    np.testing.assert_array_equal(compiled(x, w), np.correlate(x, w), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_no_window_is_stored(dtype):
    loss = lambda x, w: pnp.tanh(conv((1, 1), "SAME")(x, w)).sum()
    x, w = np.ones((16, 8, 32, 32), dtype), np.ones((8, 8, 5, 5), dtype)
    text = pa.jit(pa.grad(loss, (0, 1))).lower(x, w).as_text("stablehlo")
    sizes = [math.prod(map(int, shape[:-1].split("x"))) for shape in re.findall(r"tensor<((?:\d+x)+)", text)]
    assert max(sizes) < 2 * x.size and not re.search(r"convolution.*f64|stablehlo\.scatter", text)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("shapes", ["static", ("(b, h, w)",)])
@pytest.mark.parametrize(("start", "combine"), [(0.0, lax.add), (-np.inf, lax.max)], ids=["sum", "max"])
def test_pooling_stores_no_window(start, combine, shapes):
    pool = lambda x: lax.reduce_window(x, start, combine, (1, 3, 4), (1, 2, 1), "SAME", window_dilation=(1, 1, 2))
    compiled, x = pa.jit(pool, shapes=shapes, backend="xla"), rng.normal(size=(2, 7, 11))
    x[1, 3, 3] = np.nan
    assert "reduce_window" in (text := compiled.lower(x).as_text("stablehlo")) and "gather" not in text
    np.testing.assert_allclose(compiled(x), pool(x), atol=1e-14)


def test_a_signal_shorter_than_the_filter():
    f = with_transposes(conv((2,), "VALID"))
    compiled = pa.jit(f, shapes=("(b, 2, n)", "(3, 2, k)"), backend="xla")
    for b, n, k in (2, 7, 3), (2, 2, 5), (0, 5, 2), (2, 0, 2):
        x, w = rng.normal(size=(b, 2, n)), rng.normal(size=(3, 2, k))
        for found, expected in zip(compiled(x, w), f(x, w), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)
