"""sort, sort_key_val and top_k, against NumPy's stable sort and JAX."""

import jax
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
from polyad import lax
from polyad.backends.cpu.python.libraries import memory_usage

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
# Either side of each change of method, and enough rows for several threads.
SHAPES = [(3, 0), (0, 5), (2, 1), (3, 2), (5, 7), (2, 64), (2, 65), (3, 700), (1, 20_000), (3000, 5), (150, 99)]


def draw(dtype, shape, seed=0):
    """Random bits, among which ties and the extremes of the type are common."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    x = rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    if dtype.kind in "iu":
        special = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
        special = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, tiny, -tiny]
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(special, dtype), shape), x)


def ranks(x):
    """Small integers with the order of the elements, NaN the largest."""
    with np.errstate(invalid="ignore"):
        wide = x.astype(np.float64) if x.dtype.name in FLOATS else x
    return np.unique(wide, return_inverse=True)[1].reshape(x.shape)


def positions(x):
    return np.broadcast_to(np.arange(x.shape[-1]), x.shape)


def assert_same_bits(found, expected):
    found = np.asarray(found)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype.name in FLOATS:  # A NaN may lose its payload.
        with np.errstate(invalid="ignore"):
            found, expected = found.astype(np.float64), expected.astype(np.float64)
        assert_array_equal(np.signbit(found) & (found == 0), np.signbit(expected) & (expected == 0))
    assert_array_equal(found, expected)


@pytest.mark.sampled(2, seed="dtype")
@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_every_dtype_sorts_stably_at_every_size(dtype):
    def both(x, labels):
        return lax.sort_key_val(x, labels), lax.top_k(x, x.shape[1] // 2)

    compiled = pa.jit(both, shapes=("(m, n)", "(m, n)"))
    for shape in SHAPES:
        x = draw(dtype, shape)
        up = np.argsort(ranks(x), kind="stable")
        down = np.argsort(-ranks(x), kind="stable")[:, : shape[1] // 2]
        for f in (both, compiled):
            (keys, order), (largest, indices) = f(x, positions(x))
            assert_same_bits(order, up)
            assert_same_bits(keys, np.take_along_axis(x, up, 1))
            assert_same_bits(indices, down.astype(np.int32))
            assert_same_bits(largest, np.take_along_axis(x, down, 1))
    assert compiled.stats().traces == 1


PATTERNS = {
    "rising": lambda n: np.arange(n),
    "falling": lambda n: -np.arange(n),
    "constant": lambda n: np.zeros(n, int),
    "clustered at every scale": lambda n: (1 << np.arange(n) % 63) + np.arange(n) % 7,
    "runs of 24 and 25": lambda n: np.arange(n) * 2 // 49 * 10**6 - np.arange(n),
    "random": lambda n: np.random.default_rng(n).integers(-n, n, n),
}


def test_top_k_of_patterns_for_every_k():
    compiled = pa.jit(lambda x, like: lax.top_k(x, like.shape[0])[1], shapes=("n", "k"))
    live = memory_usage().live
    for name, pattern in PATTERNS.items():
        for n in (66, 1000, 5003):
            x = pattern(n)
            order = np.argsort(-x, kind="stable")
            for k in (0, 1, 2, 4, 23, 24, 25, 62, n // 16, n // 16 + 1, n - 1, n):
                assert_array_equal(compiled(x, np.empty(k)), order[:k], f"{name}, {n}, {k}")
    assert memory_usage().live <= live


def test_several_keys_along_any_axis():
    rng = np.random.default_rng(1)
    a, b = rng.integers(0, 3, (4, 70, 5)), rng.integers(0, 3, (4, 70, 5)).astype(np.float32)
    z = rng.choice([0, 1, np.nan], a.shape) + 1j * rng.choice([0, 1, 2], a.shape)
    z.imag[a == 0] = np.nan
    operands = [a, b, z, rng.normal(size=a.shape)]
    cases = [(0, 1), (1, 2), (-1, 3), (1, 4)]

    def sorts(*operands):
        return [lax.sort(operands, axis, num_keys=keys) for axis, keys in cases]

    for f in (sorts, pa.jit(sorts, shapes=("(l, m, n)",) * 4)):
        for found, (axis, keys) in zip(f(*operands), cases, strict=True):
            parts = [part for x in operands[:keys] for part in (x.real, x.imag)]
            order = np.lexsort(parts[::-1], axis)
            for result, x in zip(found, operands, strict=True):
                assert_array_equal(result, np.take_along_axis(x, order, axis), strict=True)


def test_agrees_with_jax_under_every_transformation():
    rng = np.random.default_rng(2)
    x, y, weights = rng.normal(size=(3, 4, 6))

    def transformed(library, x, y):
        def f(x, y):
            keys, values = library.lax.sort((x, y * y), 0)
            return keys * values * weights, library.lax.top_k(x * x, 2, axis=0), library.lax.sort([y])

        def pulled(x, y):
            result, pull = library.vjp(lambda x, y: f(x, y)[0], x, y)
            return pull(result)

        tangents = library.jvp(lambda x, y: (f(x, y)[1][0], pulled(x, y)), (x, y), (y, x))
        rows = library.vmap(library.lax.sort_key_val, (1, None))(x, weights[:, 0])
        shared = library.vmap(library.lax.sort_key_val, (None, 0))(weights[0], y)
        return f(x, y), tangents, rows, shared

    expected = jax.tree.leaves(jax.jit(lambda x, y: transformed(jax, x, y))(x, y))
    ours = lambda x, y: transformed(pa, x, y)
    for f in (ours, pa.jit(ours)):
        for found, wanted in zip(jax.tree.leaves(f(x, y)), expected, strict=True):
            assert_allclose(np.asarray(found), np.asarray(wanted), rtol=1e-13, strict=True)


def test_a_derivative_follows_the_stable_order_through_ties_and_nan():
    def pulled(x, cotangent):
        return pa.vjp(lax.sort, x)[1](cotangent)[0]

    x, cotangent = np.array([np.nan, 0.0, 1.0, -0.0, -np.inf]), np.arange(5.0)
    for f in (pulled, pa.jit(pulled, shapes=("n", "n"))):
        assert_array_equal(f(x, cotangent), [4, 1, 3, 2, 0])


def test_sorts_inside_parallel_and_serial_loops():
    x = np.random.default_rng(3).normal(size=(400, 80))
    assert_array_equal(lax.map(lax.sort, x), np.sort(x))
    best, _ = lax.scan(lambda best, row: (lax.sort(row - best), None), x[0], x)
    expected = x[0]
    for row in x:
        expected = np.sort(row - expected)
    assert_array_equal(best, expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lax.sort([]), TypeError, "at least one"),
        (lambda x: lax.sort((x, x), num_keys=3), ValueError, "from 1 to 2"),
        (lambda x: lax.sort((x, x), num_keys=0), ValueError, "from 1 to 2"),
        (lambda x: lax.sort((x, x[:2])), pa.ShapeError, "one shape"),
        (lambda x: lax.sort(x, 1), ValueError, "out of bounds"),
        (lambda x: lax.sort(1.0), ValueError, "out of bounds"),
        (lambda x: lax.top_k(x, 4), ValueError, "k is 4, but must be from 0 to 3"),
        (lambda x: lax.top_k(x, -1), ValueError, "k is -1"),
        (lambda x: lax.top_k(x + 1j, 1), TypeError, "complex128"),
        (lambda x: pa.jit(lambda x: lax.top_k(x, 4), shapes=("n",))(x), ValueError, "k is 4"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(np.arange(3.0))
