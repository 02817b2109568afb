"""The shape of the loops that the compiler makes, and the memory that they need."""

import numpy as np
import pytest
from libraries import load

import polyad as pa
from polyad.backends.cpu import memory
from polyad.compiler.pipeline import to_loops, to_tensors
from polyad.shapes.polynomial import symbols_of
from polyad.tensor.loops import Allocate, For, walk

DIGITS = load("workloads.digits", "polyad")


def statements(function, *arguments, **options):
    program = pa.jit(function, **options).lower(*arguments)._variant.program
    return list(walk(to_loops(to_tensors(program), 32).body))


def peak_bytes(function, *arguments):
    function(*arguments)
    before = memory.usage().live
    function(*arguments)
    return memory.usage().peak - before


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
    assert any(row.size != 1 and row.lanes == loop.lanes for row in loop.scratch)


def test_a_mixture_keeps_what_it_computes_for_a_point_in_scratch():
    assert any(row.size == 5 * 64 for row in loop_over_points(features=64).scratch)


@pytest.mark.parametrize("features", [3, 64])
def test_the_gradient_of_a_sum_over_points_needs_no_more_memory_for_more_points(features):
    gradient, (w, images) = pa.jit(DIGITS.derivative, shapes=("(_,)", "(n, _)")), mixture(200_000, features)
    assert peak_bytes(gradient, w, images) < images[:, 0].nbytes / 4
    np.testing.assert_allclose(gradient(w, images[:101]), DIGITS.derivative(w, images[:101]), rtol=1e-9, atol=1e-14)
