"""The shape of the loops that the compiler makes, and the memory that they need."""

import re

import numpy as np
import pytest
from libraries import load

import polyad as pa
from polyad.backends.cpu.python.libraries import memory_usage
from polyad.compiler.pipeline import lower, to_loops
from polyad.compiler.target import Target
from polyad.ir.loops import Allocate, For, Repeat, walk
from polyad.shapes.polynomial import symbols_of

DIGITS = load("workloads.digits", "polyad")


def statements(function, *arguments, **options):
    program = pa.jit(function, **options).lower(*arguments)._variant.program
    return list(walk(to_loops(lower(program), Target("", "", "+avx2"), after="vectorize").body))


def peak_bytes(function, *arguments):
    function(*arguments)
    before = memory_usage().live
    function(*arguments)
    return memory_usage().peak - before


def mixture(points, features):
    rng = np.random.default_rng(0)
    images = rng.random((points, features))
    return DIGITS.initial_guess(images, rng), images


def loop_over_points(features):
    found = statements(DIGITS.derivative, *mixture(100, features), shapes=("(_,)", "(n, _)"))
    assert not any(symbols_of(*s.buffer.shape) for s in found if isinstance(s, Allocate))
    return max((s for s in found if isinstance(s, For) and symbols_of(s.variable.extent)), key=lambda s: len(s.body))


def test_a_mixture_of_short_rows_is_vectorised_across_its_points():
    loop = loop_over_points(features=3)
    assert loop.lanes > 1
    assert any(isinstance(inner, For) for inner in loop.body)
    assert any(row.size != 1 and row.lanes == loop.lanes for row in loop.allocated)


def test_a_mixture_keeps_what_it_computes_for_a_point_in_scratch():
    assert any(row.size == 5 * 64 for row in loop_over_points(features=64).allocated)


@pytest.mark.parametrize("features", [3, 64])
def test_the_gradient_of_a_sum_over_points_needs_no_more_memory_for_more_points(features):
    gradient, (w, images) = pa.jit(DIGITS.derivative, shapes=("(_,)", "(n, _)")), mixture(200_000, features)
    assert peak_bytes(gradient, w, images) < images[:, 0].nbytes / 4
    np.testing.assert_allclose(gradient(w, images[:101]), DIGITS.derivative(w, images[:101]), rtol=1e-9, atol=1e-14)


PRODUCTS = ["ij,jk->ik", "ji,jk->ik", "ij,kj->ki", "bihd,bjhd->bhij", "bhij,bjhd->bihd", "bij,bik->jk"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("formula", PRODUCTS)
def test_library_products_in_any_layout_and_at_any_size(formula, dtype):
    rng, terms = np.random.default_rng(0), formula.split("->")[0].split(",")
    product = pa.jit(lambda x, y: pa.numpy.einsum(formula, x, y), shapes=tuple(map(", ".join, terms)))
    for sizes in (
        (2, 3, 241, 131, 37, 33),
        (1, 1, 1, 1, 1, 1),
        (2, 1, 5, 0, 7, 0),
        (1, 2, 0, 3, 1, 2),
        (3, 1, 1, 9, 70, 9),
        (1, 1, 128, 200, 500, 8),
    ):
        x, y = (rng.integers(-9, 9, [sizes["bhijkd".index(c)] for c in term]).astype(dtype) for term in terms)
        if x.dtype.kind == "c":
            x, y = (z + 1j * rng.permutation(z.ravel()).reshape(z.shape) for z in (x, y))
        np.testing.assert_array_equal(product(x, y), np.einsum(formula, x, y))
    assert "matmul" in product.lower(x, y).as_text("loops")


def test_a_loop_saves_its_carry_rather_than_what_is_cheap_to_compute_from_it():
    ode = load("workloads.ode", "polyad")
    found = statements(ode.derivative, np.ones(1000), 50, static_argnums=1)
    assert sum(len(loop.stacks) for loop in found if isinstance(loop, Repeat)) == 1


def test_jacfwd_stores_nothing_per_trip():
    def f(x):
        return pa.lax.fori_loop(0, 100, lambda _, y: pa.numpy.sin(y) * x, x)

    assert not any(loop.stacks for loop in statements(pa.jacfwd(f), np.ones(3)) if isinstance(loop, Repeat))


def test_a_function_and_its_slope_are_one_call():
    text = pa.jit(pa.value_and_grad(lambda x: pa.numpy.tanh(x).sum())).lower(np.ones(100_000)).as_text("llvm")
    assert set(re.findall(r"@maths\.(\w+)", text)) == {"tanh_and_sech_squared"}


@pytest.mark.parametrize("n", [0, 1, 2, 63, 64, 65, 1001])
def test_borders_and_interiors_of_padded_arrays(n):
    def f(xp, x):
        bordered, padded = xp.concatenate([xp.ones((3, 2)), x, xp.zeros((3, 1))], axis=1), xp.pad(x, ((1, 1), (0, 3)))
        return bordered * 2 + padded[:-2] - padded[2:, ::-1]

    x = np.random.default_rng(0).random((3, n))
    for shapes in "static", ("(3, n)",):
        np.testing.assert_array_equal(pa.jit(lambda x: f(pa.numpy, x), shapes=shapes)(x), f(np, x))
