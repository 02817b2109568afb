"""`polyad.image` against JAX, and its derivatives against finite differences."""

import jax
import numpy as np
import pytest
from array_checks import assert_same, check_batching, check_derivatives, check_sizes

import polyad as pa
from polyad.image import ResizeMethod, resize, scale_and_translate

METHODS = ["linear", "cubic", "cubic-pytorch", "lanczos3", "lanczos5", "area"]


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("method", METHODS)
def test_values(method):
    def program(image, x):
        moves = np.array([0.6, 1.7]), np.array([1.3, -2.2])
        return [
            part
            for antialias in (True, False)
            for part in (
                image.resize(x, (4, 2, 11), method, antialias),
                image.scale_and_translate(x, (9, 2, 9), (0, 2), *moves, method, antialias),
            )
        ]

    expected = jax.jit(lambda x: program(jax.image, x))(draw(13, 2, 5))
    assert_same(program(pa.image, draw(13, 2, 5)), list(map(np.asarray, expected)))


def test_nearest_keeps_the_dtype():
    x = np.arange(42, dtype=np.uint8).reshape(6, 7)
    assert_same(resize(x, (4, 16), ResizeMethod.NEAREST), np.asarray(jax.image.resize(x, (4, 16), "nearest")))


def test_nearest_does_not_overflow_in_32_bits(narrow):
    assert np.array_equal(resize(np.arange(100_000), (50_000,), "nearest"), np.arange(1, 100_000, 2))


def test_lists_integers_and_float32(narrow):
    found = resize([[0, 4]], (1, 4), "bilinear")
    assert found.dtype == np.float32 and found.tolist() == [[0, 1, 3, 4]]
    assert scale_and_translate([1, 2, 3], (3,), (0,), [1], [1], "linear").tolist() == [0, 1, 2]


def test_sizes():
    def program(x):
        moved = scale_and_translate(x, x.shape, (0,), [0.8], [0.3], "cubic")
        return [resize(x, (7,), "linear"), resize(x, (2 * x.shape[0],), "cubic"), resize(x, (7,), "nearest"), moved]

    check_sizes(program, lambda n: [draw(n)], ("n",), lengths=(1, 3))


@pytest.mark.parametrize(("method", "antialias"), [("lanczos3", True), ("cubic-pytorch", False), ("area", True)])
def test_derivatives_in_the_image_the_scale_and_the_translation(method, antialias):
    def program(p):
        return resize(scale_and_translate(p[2:], (5,), (0,), p[:1], p[1:2], method, antialias), (3,), method)

    check_derivatives(program, np.array([0.83, 0.21, *draw(6)]))


def test_the_slope_at_no_translation_is_one_sided():
    slope = pa.jacfwd(lambda t: scale_and_translate([1.0, 2, 4, 8], (4,), (0,), [1], t, "linear"))(np.zeros(1))
    assert slope[:3, 0].tolist() == [-1, -2, -4]


def test_batching():
    check_batching(lambda x, s: scale_and_translate(x, (3,), (0,), s, s, "linear"), [draw(2, 5), 1 + draw(2, 1) ** 2])


def test_bad_input():
    with pytest.raises(ValueError, match="method is one of"):
        resize(draw(3), (4,), "quintic")
    with pytest.raises(pa.ShapeError, match="a size for each axis"):
        resize(draw(3, 3), (4,), "linear")
    with pytest.raises(pa.ShapeError, match="empty image"):
        resize(draw(0), (4,), "linear")
    with pytest.raises(pa.ShapeError, match="changes only the axes"):
        scale_and_translate(draw(3, 3), (4, 4), (0,), [1], [0], "linear")
