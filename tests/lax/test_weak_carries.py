"""Nested loops whose carries start as Python numbers."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa

LOOPS = {
    "fori_loop": lambda lax, body: lax.fori_loop(0, 2, lambda _, c: body(c), 0.0),
    "scan": lambda lax, body: lax.scan(lambda c, _: ((c[0] + 1, body(c[1])), None), (0, 0.0), length=2)[0][1],
    "while_loop": lambda lax, body: lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, body(c[1])), (0, 0.0))[1],
    "stacked": lambda lax, body: lax.scan(lambda c, _: (body(c), c), 0.0, length=2)[1].sum(),
    "pair": lambda lax, body: lax.fori_loop(0, 2, lambda _, c: ((new := body(c[0])), new + c[1]), (0.0, 0.0))[1],
}


def nest(library, loop, depth, runs):
    def level(x, y, depth):
        if not depth:
            runs.append(1)
            return x * 0.5 + y * 0.25
        return LOOPS[loop](library.lax, lambda c: 0.5 * c + level(x, c + y, depth - 1))

    return lambda x: level(x, 1.0, depth)


@pytest.mark.parametrize("loop", ["fori_loop", "scan", "while_loop"])
def test_the_innermost_body_is_traced_once_for_each_level(loop):
    runs = []
    assert pa.jit(nest(pa, loop, 10, runs)).lower(np.float32(1)).out_info.dtype == np.float32
    assert len(runs) <= 11


@pytest.mark.parametrize("loop", LOOPS)
def test_types_and_values_are_those_of_jax(loop):
    x = np.float32(0.3)
    found, expected = (library.jvp(nest(library, loop, 3, []), (x,), (x,)) for library in (pa, jax))
    for a, b in zip(found, expected, strict=True):
        assert a.dtype == b.dtype
        assert_allclose(a, b, rtol=1e-6)


def test_a_dtype_that_python_takes_from_a_carry_is_the_settled_one():
    def f(library, x):
        def outer(total, _):
            step = lambda c, v: (c + v, library.numpy.ones((), c.dtype))
            return total + library.lax.scan(step, 0.0, x)[1].sum(), None

        return library.lax.scan(outer, 0.0, None, length=3)[0]

    x = np.ones(3, "float32")
    assert f(pa, x).dtype == f(jax, x).dtype == np.float32


def test_a_jitted_function_inside_a_draft_keeps_an_exact_trace():
    tiny = np.float32(2**-30)
    inner = pa.jit(lambda x: pa.lax.fori_loop(0, 2, lambda _, c: (c + tiny - 1) + x, 1.0))
    pa.lax.fori_loop(0, 1, lambda _, c: c + inner(np.float32(1)), 0.0)
    assert "float64" not in inner.lower(np.float32(1)).as_text()
