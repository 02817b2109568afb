"""Convolutions and sliding windows, against JAX."""

import random

import jax
import numpy as np
import pytest
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def agree(ours, theirs, *arrays):
    """In values and in the pull-back of a random cotangent, eagerly and compiled."""
    expected, pull = jax.vjp(theirs, *arrays)
    cotangent = np.random.default_rng(1).normal(size=expected.shape)

    def both(cotangent, *arrays):
        y, pull = pa.vjp(ours, *arrays)
        return y, *pull(cotangent)

    for function in both, pa.jit(both):
        for a, b in zip(function(cotangent, *arrays), (expected, *pull(cotangent)), strict=True):
            assert a.shape == b.shape
            assert_near(a, b, rtol=1e-11, of_largest=1e-12)


@pytest.mark.sampled(8, seed="seed")
@pytest.mark.parametrize("seed", range(60))
def test_general_convolutions(seed):
    r, rng = random.Random(seed), np.random.default_rng(seed)
    letters = "HWD"[: r.choice([0, 1, 1, 2, 2, 3])]
    each = lambda *options: [r.choice(options) for _ in letters]
    features, batches = r.choice([(1, 1), (1, 1), (2, 1), (1, 2)])
    numbers = tuple("".join(r.sample(first + letters, 2 + len(letters))) for first in ("NC", "OI", "NC"))
    image = dict(zip(letters, each(4, 5, 7), strict=True), N=2 * batches, C=3 * features)
    kernel = dict(zip(letters, each(1, 2, 3), strict=True), I=3, O=2 * features * batches)
    spread = each(1, 2, 3) if seed % 3 == 0 else None
    pads = list(zip(each(-1, 0, 2), each(2, 3), strict=True))
    arguments = (
        each(1) if seed % 6 == 0 else each(1, 2, 3),
        pads if spread else r.choice(["SAME", "SAME_LOWER", pads]),
        *(spread, each(1, 1, 2), numbers, features, batches),
    )
    x, w = (rng.normal(size=[sizes[k] for k in spec]) for sizes, spec in zip((image, kernel), numbers, strict=False))
    agree(*(lambda x, w, m=m: m.conv_general_dilated(x, w, *arguments) for m in (lax, jax.lax)), x, w)


@pytest.mark.parametrize(
    ("numbers", "padding", "spread"), [(None, "SAME", None), (("WNHC", "WOHI", "CWNH"), [(2, 1), (0, 2)], (2, 1))]
)
def test_patches_and_filters_for_each_place(numbers, padding, spread):
    rng, window, strides = np.random.default_rng(0), (2, 3), (2, 1)
    x, rest = rng.normal(size=(5, 2, 4, 3)), (spread, (1, 2), numbers)
    patches = lambda m: lambda x: m.conv_general_dilated_patches(x, window, strides, padding, *rest)
    agree(patches(lax), patches(jax.lax), x)
    _, filters, result = numbers or ("NCHW", "OIHW", "NCHW")
    sizes = dict(zip(result.replace("C", "I"), patches(jax.lax)(x).shape, strict=True), O=2)
    local = lambda m: lambda x, w: m.conv_general_dilated_local(x, w, strides, padding, window, *rest)
    agree(local(lax), local(jax.lax), x, rng.normal(size=[sizes[k] for k in filters]))
    with pytest.raises(pa.ShapeError, match="features and places"):
        local(lax)(x, np.ones((1, 1, 1, 1)))


@pytest.mark.parametrize("padding", ["SAME", "VALID", [(1, 2), (0, 1)]], ids=str)
@pytest.mark.parametrize(("strides", "flag"), [((2, 1), False), ((4, 3), True)])
def test_transposed_convolutions(padding, strides, flag):
    rng = np.random.default_rng(0)
    options = {"rhs_dilation": (1, 2), "transpose_kernel": flag, "use_consistent_padding": flag}
    functions = (lambda x, w, m=m: m.conv_transpose(x, w, strides, padding, **options) for m in (lax, jax.lax))
    agree(*functions, rng.normal(size=(2, 4, 3, 2)), rng.normal(size=(3, 2, 2, 2)))


@pytest.mark.parametrize(("name", "initial"), [("add", 0.0), ("max", -np.inf), ("min", np.inf)])
@pytest.mark.parametrize(("strides", "padding"), [((1, 2, 2), "VALID"), ((1, 2, 1), "SAME")])
def test_pooling(name, initial, strides, padding):
    pool = lambda m: lambda x: m.reduce_window(x, initial, getattr(m, name), (1, 3, 2), strides, padding)
    agree(pool(lax), pool(jax.lax), np.random.default_rng(0).normal(size=(2, 7, 6)))


def test_dilated_windows_with_a_combiner_over_tuples():
    def with_position(m, xp, x):
        better = lambda a, b: tuple(xp.where(a[0] >= b[0], *pair) for pair in zip(a, b, strict=True))
        return m.reduce_window((x, xp.arange(9)), (-np.inf, -1), better, (3,), (2,), [(1, 1)], (2,), (3,))

    x = np.random.default_rng(0).normal(size=9)
    for a, b in zip(with_position(lax, pnp, x), with_position(jax.lax, jax.numpy, x), strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_large_layer_reaches_the_product_code_and_compiles_once():
    def loss(m):
        return lambda w, x: (m.conv(x, w, (1, 1), "SAME") ** 2).sum()

    rng, gradient = np.random.default_rng(0), pa.jit(pa.grad(loss(lax), (0, 1)), shapes=(None, "(b, _, h, w)"))
    w = rng.normal(size=(32, 24, 3, 3))
    for shape in (2, 24, 9, 8), (3, 24, 5, 11):
        x = rng.normal(size=shape)
        for a, b in zip(gradient(w, x), jax.grad(loss(jax.lax), (0, 1))(w, x), strict=True):
            assert_near(a, b, rtol=1e-9, of_largest=1e-9)
    assert gradient.stats().traces == 1
    assert gradient.lower(w, x).as_text("tensor").count("matmul") == 3


def test_a_window_wider_than_the_array_gives_no_positions():
    assert lax.conv(np.ones((1, 1, 2)), np.ones((1, 1, 5)), (1,), "VALID").shape == (1, 1, 0)


def test_small_integers_can_accumulate_in_a_wider_type():
    x = np.full((1, 1, 4), 100, np.int8)
    assert lax.conv(x, x, (1,), "VALID", preferred_element_type=np.int32).tolist() == [[[40000]]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rhs": np.ones((4, 2, 3))}, "the filters take 2 features, but there are 3"),
        ({"window_strides": (0,)}, "window_strides takes a positive integer"),
        ({"padding": [1]}, r"padding is a string, or \(low, high\)"),
        ({"dimension_numbers": ("NCH", "OIW", "NCH")}, "dimension_numbers must name"),
        ({"feature_group_count": 2}, "3 input features do not divide into 2 groups"),
    ],
)
def test_mistakes_are_named(change, message):
    usual = {"lhs": np.ones((2, 3, 8)), "rhs": np.ones((4, 3, 3)), "window_strides": (1,), "padding": "SAME"}
    with pytest.raises(ValueError, match=message):
        lax.conv_general_dilated(**usual | change)
