"""`map_coordinates`, `RegularGridInterpolator` and `vq` against SciPy, and against JAX where the two differ."""

import functools

import jax.scipy.ndimage
import numpy as np
import pytest
import scipy.cluster.vq
import scipy.interpolate
import scipy.ndimage
from array_checks import assert_same, check_batching, check_derivatives, check_sizes

import polyad as pa
from polyad.scipy.cluster.vq import vq
from polyad.scipy.interpolate import RegularGridInterpolator
from polyad.scipy.ndimage import map_coordinates

LINES = np.array([0.0, 0.5, 2.0, 3.0]), np.array([2.0, 1.0, -1.5])


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("mode", ["constant", "nearest", "wrap", "mirror", "reflect"])
def test_map_coordinates(order, mode):
    theirs = {"constant": "grid-constant", "wrap": "grid-wrap"}.get(mode, mode)
    for shape in [(5,), (4, 3), (2, 1, 3)]:
        x, points = draw(*shape), 5 * draw(len(shape), 6, 7)
        expected = scipy.ndimage.map_coordinates(x, points, order=order, mode=theirs, cval=1.5)
        assert_same(map_coordinates(x, points, order, mode, 1.5), expected)
    assert np.isnan(map_coordinates(draw(5), [[np.nan]], order, mode)).all()


@pytest.mark.parametrize("order", [0, 1])
def test_integers_round_as_in_jax(order):
    x, points = 3 * np.arange(5, dtype=np.int32), np.arange(-3, 11)[None] / 2
    expected = jax.jit(lambda: jax.scipy.ndimage.map_coordinates(x, points, order, cval=-3))()
    assert_same(map_coordinates(x, points.tolist(), order, cval=-3), np.asarray(expected))


@pytest.mark.parametrize("method", ["linear", "nearest"])
@pytest.mark.parametrize("fill_value", [np.nan, None, 2.0])
def test_grid_interpolator(method, fill_value):
    ours, theirs = (
        made(LINES, draw(4, 3, 2), method, bounds_error=False, fill_value=fill_value)
        for made in (RegularGridInterpolator, scipy.interpolate.RegularGridInterpolator)
    )
    for points in [2 * draw(5, 6, 2), [[0, 2], [3, -1.5], [0.25, 1.5]], [1, 1], (draw(3, 1), draw(4))]:
        assert_same(ours(points), theirs(points))


def test_an_interpolator_is_a_tree():
    f = RegularGridInterpolator([[0, 1, 3]], [1, 2, 6])
    slopes = pa.jit(pa.grad(lambda f: f([2.5, 7.0])[0]))(f)
    assert_same([slopes.values, slopes.grid[0]], [np.array([0, 0.25, 0.75]), np.array([0, -0.5, -1.5])])


def test_vq():
    for x, codes in [(draw(9, 3), draw(4, 3)), (draw(9), draw(4))]:
        (index, distance), expected = vq(x, codes), scipy.cluster.vq.vq(x, codes)
        assert index.tolist() == expected[0].tolist()
        assert_same(distance, expected[1])
    assert pa.grad(lambda x: vq(x, [[1, 2], [5, 5]])[1].sum())(np.array([[1.0, 2.0]])).tolist() == [[0, 0]]


def program(map_coordinates, interpolator, vq, x):
    """The array is both what is read and where."""
    f = interpolator(LINES, x[:4, :1] * LINES[1], bounds_error=False, fill_value=0.5)
    return [map_coordinates(x, 3 * x.T, order=1, mode="mirror"), f(x), vq(x[2:], x[:2])[1]]


ours = functools.partial(program, map_coordinates, RegularGridInterpolator, vq)
oracle = functools.partial(
    program, scipy.ndimage.map_coordinates, scipy.interpolate.RegularGridInterpolator, scipy.cluster.vq.vq
)


@pytest.mark.long
def test_transformations():
    check_sizes(ours, lambda n: [draw(n, 2)], ("n, 2",), oracle, lengths=(4,))
    check_derivatives(ours, draw(6, 2), oracle=oracle)
    check_batching(ours, [draw(2, 6, 2)], oracle)


def test_float32(narrow):
    for part, expected in zip(ours(draw(6, 2)), oracle(draw(6, 2)), strict=True):
        assert part.dtype == np.float32
        np.testing.assert_allclose(part, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: map_coordinates(draw(3), [[0]], 3), "order is one of"),
        (lambda: map_coordinates(draw(3, 3), [[0]], 1), "coordinates for 1 axes"),
        (lambda: map_coordinates([1, 2], [[np.nan]], 0), "NaN"),
        (lambda: RegularGridInterpolator([[0, 2, 1]], draw(3)), "strictly rise"),
        (lambda: RegularGridInterpolator(LINES, draw(3, 4)), "do not fit"),
        (lambda: RegularGridInterpolator([[0, 1]], [1, 2], bounds_error=True)([3]), "outside the grid"),
        (lambda: vq(draw(3, 2), draw(3, 3)), "one width"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, pa.ShapeError), match=message):
        call()
