"""`eval_shape`, `make_program` and `disable_jit`."""

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import debug, lax


def test_eval_shape_computes_nothing():
    calls = []

    def f(x, *, k):
        debug.callback(calls.append, x)
        return {"outer": pnp.outer(x, x) * k, "first": pa.grad(pnp.sum)(x).argmax(), "none": None}

    found = pa.eval_shape(f, pa.ShapeDtypeStruct((10**7,), "float32"), k=2.0)
    outer, first = pa.ShapeDtypeStruct((10**7, 10**7), "float32"), pa.ShapeDtypeStruct((), "int64")
    assert (found, calls) == ({"outer": outer, "first": first, "none": None}, [])
    with pytest.raises(pa.ShapeError):
        pa.eval_shape(pnp.add, np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match=r"eval_shape: args\[0\]"):
        pa.eval_shape(len, "text")


def test_eval_shape_of_symbolic_sizes():
    f = pa.jit(lambda x: pnp.ones(pa.eval_shape(lambda x: x[1:], x).shape), shapes=("(n,)",))
    assert (f(np.ones(3)).shape, f(np.ones(5)).shape, f.stats().traces) == ((2,), (4,), 1)


def test_make_program():
    f = lambda x, name: getattr(pnp, name)(x) * np.ones(2)
    program, shape = pa.make_program(f, static_argnums=1, return_shape=True)(np.ones(2), name="sin")
    assert str(program).splitlines() == [
        "program(v0: float64[2], v1: float64[2]):",
        "  v2: float64[2] = sin(v1)",
        "  v3: float64[2] = mul(v2, v0)",
        "  return v3",
    ]
    assert program.in_avals == program.out_avals == [shape] == [pa.ShapeDtypeStruct((2,), float)]


def test_disable_jit_runs_plain_python():
    seen = []

    def step(carry, x):
        seen.append(int(carry))
        return (carry + x if x > 0 else carry), None

    f = pa.jit(pa.checkpoint(lambda xs: lax.scan(step, 0.0, xs)[0]))
    with pa.disable_jit():
        np.testing.assert_array_equal(pa.grad(f)(np.array([2.0, -1.0, 3.0])), [1, 0, 1])
    assert seen == [0, 2, 2]
    with pytest.raises(TypeError, match="not known inside"):
        f(np.ones(3))
