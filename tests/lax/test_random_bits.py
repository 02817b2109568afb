"""rng_bit_generator against the known answers of Random123 and against JAX, and rng_uniform's statistics."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import polyad as pa
from polyad import lax
from polyad.core.array import as_value
from polyad.primitives.randomness import philox

DEFAULT, THREEFRY, PHILOX = lax.RandomAlgorithm
# Counter, key and result, from Random123's kat_vectors.
THREEFRY_ANSWERS = [
    "00000000 00000000 00000000 00000000 6b200159 99ba4efe",
    "ffffffff ffffffff ffffffff ffffffff 1cb996fc bb002be7",
    "243f6a88 85a308d3 13198a2e 03707344 c4923a9c 483df7a0",
]
PHILOX_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
# The counter wraps round within a few blocks.
KEY = np.array([0xFFFFFFFF, 77, 0xFFFFFFFD, 0xFFFFFFFF], np.uint32)


def words(text):
    return np.array([int(word, 16) for word in text.split()], np.uint32)


def test_threefry_gives_the_known_answers():
    generate = lambda key: lax.rng_bit_generator(key, (2,), algorithm=THREEFRY)[1]
    for f in (generate, pa.jit(generate)):
        for line in map(words, THREEFRY_ANSWERS):
            assert_array_equal(f(line[[2, 3, 0, 1]]), line[4:], strict=True)


def test_philox_gives_the_known_answers():
    def hashed(*inputs):
        values = list(map(as_value, inputs))
        return list(map(pa.Array, philox(values[4:], values[:4])))

    for f in (hashed, pa.jit(hashed)):
        for line in map(words, PHILOX_ANSWERS):
            assert_array_equal(f(*line[:6]), line[6:], strict=True)
    # In the first two, the counter's upper half is the key, as it is in XLA's layout.
    for line in map(words, PHILOX_ANSWERS[:2]):
        assert_array_equal(lax.rng_bit_generator(line[[4, 5, 0, 1]], (4,), algorithm=PHILOX)[1], line[6:])


def assert_same_trees(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


def from_jax(cases):
    def generate(key):
        return [
            jax.lax.rng_bit_generator(key, shape, dtype, jax.lax.RandomAlgorithm(algorithm))
            for shape, dtype, algorithm in cases
        ]

    return jax.jit(generate)


@pytest.mark.parametrize("key", [KEY, KEY.view(np.uint64)], ids=["uint32", "uint64"])
def test_bits_and_next_key_are_those_of_jax(key):
    if key.dtype == np.uint32:
        cases = [((), "uint8", DEFAULT), ((), "uint16", THREEFRY), ((37,), "uint32", PHILOX)]
    else:
        cases = [((3, 5), "uint64", PHILOX), ((3, 5), "uint64", THREEFRY), ((5, 3), "uint8", THREEFRY)]
    generate = lambda key: [lax.rng_bit_generator(key, *case) for case in cases]
    for f in (generate, pa.jit(generate)):
        assert_same_trees(f(key), from_jax(cases)(key))


@pytest.mark.parametrize("algorithm", [THREEFRY, PHILOX])
def test_one_trace_gives_the_layout_of_every_shape(algorithm):
    generate = lambda key, like: lax.rng_bit_generator(key, like.shape, algorithm=algorithm)
    compiled = pa.jit(generate, shapes=(None, "(l, m, n)"))
    shapes = [(3, 0, 2), (1, 1, 1), (3, 5, 5), (5, 1, 3), (3, 2, 4), (9, 7, 2), (2, 3, 19)]
    expected = from_jax([(shape, "uint32", algorithm) for shape in shapes])(KEY)
    for f in (generate, compiled):
        assert_same_trees([f(KEY, np.empty(shape)) for shape in shapes], expected)
    assert compiled.stats().traces == 1


def test_each_example_draws_from_its_own_key():
    keys = np.arange(12, dtype=np.uint32).reshape(3, 4)
    generate = lambda key: [lax.rng_bit_generator(key, (5,), algorithm=a) for a in (THREEFRY, PHILOX)]
    expected = jax.tree.map(lambda *rows: np.stack(rows), *map(generate, keys))
    for f in (pa.vmap(generate), pa.jit(pa.vmap(generate))):
        assert_same_trees(f(keys), expected)


# These draws cannot be seeded, so each check is one that chance fails less than once in a billion runs.
RARELY = 1e-10
BOUNDS = [
    ("float64", -1.0, 3.0),
    ("float64", -1.7e308, 1.7e308),
    ("float32", 5.0, 6.0),
    ("float16", -1.0, 1.0),
    ("int8", -128, 127),
    ("int64", -(2**63), 2**62),
    ("uint64", 2**62, 2**64 - 1),
]


@pytest.mark.parametrize(("dtype", "low", "high"), BOUNDS)
def test_uniform_is_uniform_and_new_on_every_call(dtype, low, high):
    draw = lambda a, b, like: lax.rng_uniform(a, b, like.shape)
    a, b = np.array([low, high], dtype)
    for f in (draw, pa.jit(draw, shapes=(None, None, "(m, n)"))):
        x, y = (np.asarray(f(a, b, np.empty((100, 200)))) for _ in range(2))
        assert (x.dtype, x.shape) == (dtype, (100, 200))
        assert a <= x.min() and x.max() < b
        assert np.mean(x == y) < 0.02
        fraction = (x.astype(float) / 2 - low / 2) / (high / 2 - low / 2)
        assert stats.chisquare(np.histogram(fraction + 1e-9, 15, (0, 1))[0]).pvalue > RARELY
        assert np.all(np.asarray(f(b, a, np.empty((2, 2)))) == b)
        assert f(a, b, np.empty((0, 3))).shape == (0, 3)


def test_uniform_never_rounds_up_to_its_limit():
    x = np.asarray(lax.rng_uniform(np.float16(1), np.float16(1 + 2**-9), (1000,)))
    assert set(x) == {1, 1 + 2**-10}
    assert not np.isfinite(lax.rng_uniform(0.0, np.inf, ()))


def test_draws_are_neither_merged_nor_hoisted_nor_python_calls():
    draw = lambda a=0.0: lax.rng_uniform(a, 1.0, ())

    @pa.jit
    def draws(zeros):
        return draw(), draw(), lax.map(lambda _: draw(), zeros), pa.vmap(draw)(zeros)

    found = np.hstack(draws(np.zeros(50)))
    assert len(set(found)) == 102
    assert "callback" not in draws.lower(np.zeros(50)).as_text()
    assert draw().weak_type


def test_a_gradient_sees_the_draw_that_the_value_saw():
    value_and_slope = pa.value_and_grad(pa.checkpoint(lambda b: lax.rng_uniform(0.0, b, ()) ** 2))
    for f in (value_and_slope, pa.jit(value_and_slope)):
        value, slope = f(3.0)
        assert_allclose(slope, 2 * value / 3, rtol=1e-14)


def test_a_forked_child_draws_other_numbers():
    script = """
import os, polyad as pa
draw = pa.jit(lambda: pa.lax.rng_uniform(0.0, 1.0, ()))
draw()
child = os.fork()
os.write(1, f"{float(draw())!r} ".encode())
os.waitpid(child, 0) if child else os._exit(0)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, check=True)
    assert len(set(run.stdout.split())) == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lax.rng_bit_generator(KEY[:2], (2,)), pa.ShapeError, r"not uint32\[2\]"),
        (lambda: lax.rng_bit_generator(KEY.astype(np.int32), (2,)), pa.ShapeError, r"not int32\[4\]"),
        (lambda: lax.rng_bit_generator(KEY, (2,), np.float32), TypeError, "unsigned integers, not float32"),
        (lambda: lax.rng_bit_generator(KEY, (-2,)), pa.ShapeError, "negative"),
        (lambda: lax.rng_bit_generator(KEY, (2,), algorithm=7), ValueError, "RandomAlgorithm"),
        (lambda: lax.rng_uniform(np.zeros(2), 1.0, (2,)), pa.ShapeError, "scalar bounds"),
        (lambda: lax.rng_uniform(np.float32(0), np.float64(1), ()), TypeError, "one dtype"),
        (lambda: lax.rng_uniform(0j, 1j, ()), TypeError, "complex128"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()
