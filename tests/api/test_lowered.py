"""`jit(f).lower(...).compile()`: code that is generated before the first call, and never traced again."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp

X = np.array([0.5, -1.0, 2.0])


def test_it_is_compiled_from_shapes_alone_and_calls_add_nothing():
    f = pa.jit(lambda p, x: {"y": p["w"] * pnp.sin(x), "total": x.sum()})
    lowered = f.lower({"w": 1.0}, pa.ShapeDtypeStruct((3,), float))
    assert lowered.out_info == {"y": pa.ShapeDtypeStruct((3,), float), "total": pa.ShapeDtypeStruct((), float)}
    compiled, before = lowered.compile(), f.stats()
    for w in 2.0, 3.0, np.array(4.0):
        assert_allclose(compiled({"w": w}, X)["y"], w * np.sin(X))
    assert_allclose(f({"w": 5.0}, X)["y"], 5 * np.sin(X))
    assert f.stats() == before and before.traces == 1
    assert compiled.as_text() == lowered.as_text("asm")


def test_static_arguments_are_left_out_and_keywords_come_in_any_order():
    f = pa.jit(lambda x, power, a, b: a * x**power - b, static_argnums=1)
    compiled = f.lower(X, 2, a=1.0, b=1.0).compile()
    for keywords in {"a": 2.0, "b": 3.0}, {"b": 3.0, "a": 2.0}:
        assert_allclose(compiled(X, **keywords), 2 * X**2 - 3)
    with pytest.raises(TypeError, match="was compiled for"):
        compiled(X, 2, a=2.0, b=3.0)
    with pytest.raises(TypeError, match="keywords"):
        compiled(X, 2.0, 3.0)


def test_symbolic_sizes_serve_every_length_that_meets_the_guards():
    f = pa.jit(lambda x, y: x @ y if x.shape[0] > 1 else -x @ y)
    f(np.ones(5), np.ones(5))
    compiled = f.lower(X, X).compile()
    for n in 2, 40, 3:
        assert compiled(np.arange(float(n)), np.ones(n)) == n * (n - 1) / 2
    for x, y in (X[:1], X[:1]), (X, X[:2]):
        with pytest.raises(TypeError, match="was compiled for"):
            compiled(x, y)
    assert pa.jit(lambda x: x[1:], shapes=("(n,)",)).lower(X).out_info.shape == (2,)


@pytest.mark.parametrize("other", [X[:2], X.astype(np.float32), X[None], (X,), {"x": X}])
def test_other_arguments_are_refused_before_and_after_a_call(other):
    compiled = pa.jit(lambda x: x.cumsum()).lower(X).compile()
    for _ in range(2):
        with pytest.raises(TypeError, match="was compiled for"):
            compiled(other)
        assert_allclose(compiled(X), np.cumsum(X))


def test_it_cannot_be_transformed():
    compiled = pa.jit(pnp.sum).lower(X).compile()
    assert compiled(X) == X.sum()
    for transform in pa.jit, pa.grad:
        with pytest.raises(TypeError, match="cannot be transformed"):
            transform(compiled)(X)
    with pytest.raises(TypeError, match="closes over traced arrays"):
        pa.jit(lambda w: pa.jit(lambda x: w * x).lower(X).compile()(X))(2.0)


def test_errors_and_singular_derivatives_are_as_under_jit():
    pick = pa.jit(lambda x, i: x[i]).lower(X, 0).compile()
    assert pick(X, 2) == X[2]
    with pytest.raises(IndexError):
        pick(X, 3)
    slope = pa.jit(pa.grad(lambda x: pnp.where(x > 0, pnp.sqrt(x), 0.0))).lower(1.0).compile()
    assert [slope(4.0), slope(-4.0), slope(4.0)] == [0.25, 0, 0.25]


def test_arithmetic_is_counted():
    flops = lambda f, *args: pa.jit(f).lower(*args).cost_analysis()["flops"]
    x, w = np.ones((5, 7)), np.ones((7, 7))
    layer = lambda x, _=None: (pnp.tanh(x @ w + 1), None)
    assert flops(layer, x) == 2 * 5 * 7 * 7 + 2 * 5 * 7
    assert flops(lambda x: pa.lax.scan(layer, x, length=4), x) == 4 * flops(layer, x)
    assert flops(lambda x: (pnp.sin(x), x.T.astype(int) + 1)[1], x) == 0
    assert pa.jit(pnp.exp, shapes=("(n,)",)).lower(X).cost_analysis() == {"flops": 3}
    for f in lambda x: x[x > 0].sum(), lambda x: pa.lax.cond(x[0, 0] > 0, pnp.sin, pnp.cos, x), pnp.linalg.eigh:
        with pytest.raises(NotImplementedError, match="cannot count"):
            flops(f, w)
