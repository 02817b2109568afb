"""`ensure_compile_time_eval` computes what is known while a function is traced, and leaves the rest as it was."""

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, random

early = pa.ensure_compile_time_eval


@pa.custom_jvp
def doubled(x):
    return 2 * np.asarray(x)  # It cannot be traced.


doubled.defjvp(lambda x, t: (doubled(*x), 2 * t[0]))

SIXES = {
    "arithmetic": lambda: pnp.arange(4).sum(),
    "indexing": lambda: pnp.arange(9)[pnp.array([2, 4])].sum(),
    "filter": lambda: len(pnp.arange(9)[pnp.arange(9) > 2]),
    "jit": lambda: pa.jit(pnp.sum)(pnp.arange(4)),
    "jit that filters": lambda: len(pa.jit(lambda x: x[x > 2])(pnp.arange(9))),
    "loop": lambda: lax.fori_loop(0, 4, lambda i, x: x + i, 0),
    "while": lambda: lax.while_loop(lambda x: x < 5, lambda x: x + 2, 0),
    "cond": lambda: lax.cond(pnp.array(True), lambda: 6, lambda: 7),
    "grad": lambda: pa.grad(lambda x: x * x)(3.0),
    "grad of while": lambda: pa.grad(lambda y: lax.while_loop(lambda x: x < 5, lambda x: x * y, 1.0))(3.0),
    "vmap": lambda: pa.vmap(lambda x: x + 1)(pnp.arange(3)).sum(),
    "rule": lambda: doubled(3.0),
    "random": lambda: random.permutation(random.key(0), 4).sum(),
    "linear algebra": lambda: pnp.linalg.det(pnp.diag(pnp.array([2.0, 3.0]))),
}
AROUND = {
    "nothing": lambda f: f,
    "jit": pa.jit,
    "vmap": lambda f: lambda x: pa.vmap(f)(pnp.stack([x, x]))[0],
    "grad": lambda f: pa.jit(pa.grad(f)),
    "cond in vmap": lambda f: lambda x: pa.vmap(lambda x: lax.cond(x > 0, f, lambda x: x, x))(pnp.stack([x, -x]))[0],
    "scan": lambda f: lambda x: lax.scan(lambda x, _: (f(x), None), x, length=1)[0],
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize("name", SIXES)
def test_python_gets_the_number(name, around):
    def f(x):
        with early():
            six = SIXES[name]()
            mixed = x * six  # This is traced as ever.
        return mixed + x * float(six)

    assert AROUND[around](f)(1.0) == 12


def test_a_derivative_passes_through():
    def f(x):
        with early():
            return pa.nn.relu(pnp.sin(x)) * pnp.exp(0.0)

    for around in (lambda f: f), pa.jit:
        np.testing.assert_allclose(around(pa.grad(f))(1.0), np.cos(1))


def test_an_argument_stays_unknown():
    def f(x):
        with early():
            return float(x + 1)

    with pytest.raises(TypeError, match="not known inside jit"):
        pa.jit(f)(1.0)
    assert f(1.0) == 2


def test_a_size_that_varies_stays_right():
    @pa.jit
    def f(x):
        with early():
            weights = pnp.arange(x.shape[0]) + pnp.ones(x.shape)
            total = int(weights.sum())
        return x @ weights + total

    assert [f(np.ones(n)) for n in (2, 3, 4, 5)] == [6, 12, 20, 30]


def test_effects_happen_when_the_code_runs():
    seen = []

    @pa.jit
    def f():
        with early():
            pa.debug.callback(seen.append, 1)
            return pa.io_callback(lambda: np.int64(len(seen)), pa.ShapeDtypeStruct((), int))

    assert [f(), f()] == [1, 2]


def test_arrays_can_be_assigned_to_on_either_side():
    @pa.jit
    def f(x):
        with early():
            table = pnp.zeros(2)
            table[0] = 1.0
            assert table.tolist() == [1, 0]
            x[0] = 5.0
        table[1] = x.sum()
        return table

    assert f(np.ones(2)).tolist() == [1, 6]
