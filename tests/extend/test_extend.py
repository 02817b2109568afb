"""Primitives from `polyad.extend`, against the same functions written with `polyad.numpy`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import extend
from polyad.test_util import check_grads

X, Y = np.array([0.5, 1.5, 2.5]), np.array([2.0, -1.0, 3.0])


def primitive(impl, abstract_eval=lambda x, *rest, **params: x):
    p = extend.Primitive("mine")
    p.def_impl(impl)
    if abstract_eval:
        p.def_abstract_eval(abstract_eval)
    return p


def power(x, y, *, k):
    return k * x**y


def by_x(p):
    return lambda t, x, y, k: t * y * p.bind(x, y - 1, k=k)


def by_y(p):
    return lambda t, x, y, k: t * pnp.log(x) * p.bind(x, y, k=k)


WITH_RESULT = (lambda t, r, x, y, k: t * y * r / x, lambda t, r, x, y, k: t * pnp.log(x) * r)


def maker(p):
    def make(x, y, k):
        r = p.bind(x, y, k=k)
        return r, lambda c: (c * y * r / x, c * pnp.log(x) * r)

    return make


RULES = {
    "defjvp": lambda p: extend.defjvp(p, by_x(p), by_y(p)),
    "defjvp2": lambda p: extend.defjvp2(p, *WITH_RESULT),
    "defvjp": lambda p: extend.defvjp(p, by_x(p), by_y(p)),
    "defvjp2": lambda p: extend.defvjp2(p, *WITH_RESULT),
    "defvjp_all": lambda p: extend.defvjp_all(p, maker(p)),
    "both": lambda p: (extend.defvjp2(p, *WITH_RESULT), extend.defjvp2(p, *WITH_RESULT)),
}


def derivatives(f, x, y):
    joined = lambda v: f(v[0], v[1]).sum()
    v = pnp.stack([x, y])
    parts = f(x, y), pa.vmap(f, (0, None))(x, y[0]), pa.jacfwd(joined)(v), pa.hessian(joined)(v)
    return pnp.concatenate([part.ravel() for part in (*parts, pa.jacfwd(pa.jacfwd(joined))(v))])


@pytest.mark.parametrize("name", RULES)
def test_each_form_of_rule(name):
    p = primitive(power)
    RULES[name](p)
    f = lambda x, y: p.bind(x, y, k=2)
    expected = derivatives(lambda x, y: power(x, y, k=2), pnp.asarray(X), pnp.asarray(Y))
    assert_allclose(derivatives(f, X, Y), expected, rtol=1e-12)
    assert_allclose(pa.jit(lambda x, y: derivatives(f, x, y))(X, Y), expected, rtol=1e-12)
    # The rule for the exponent would give NaN here, and is not needed.
    assert pa.grad(pa.jit(lambda x: f(x, 2.0)))(-3.0) == -12


def test_no_dependence():
    p, step = primitive(np.copysign), primitive(np.floor)
    extend.defjvp(p, lambda t, x, y: t * pnp.sign(x * y), None)
    extend.defjvp_zero(step)
    gradient = pa.grad(lambda x, y: p.bind(x, y) * step.bind(y), (0, 1))
    assert gradient(2.0, -2.5) == pa.jit(gradient)(2.0, -2.5) == (3, 0)


def test_eager_use_needs_no_abstract_evaluation():
    p = primitive(power, None)
    assert_allclose(p.bind(X, Y, k=1), X**Y)
    RULES["defjvp"](p)
    check_grads(lambda x, y: p.bind(x, y, k=2), (X, Y), order=2)
    with pytest.raises(NotImplementedError, match=r"mine needs a rule.*def_abstract_eval"):
        pa.jit(lambda x: p.bind(x, x, k=1))(X)


@pytest.mark.parametrize("shapes", [None, ("(n,)",)])
def test_linear_primitive_at_every_size(shapes):
    p = primitive(np.diff, lambda x: pa.ShapeDtypeStruct((x.shape[0] - 1,), x.dtype))
    signs = np.array([1.0, -1.0])
    extend.deflinear(p, lambda c: [pnp.stack([pnp.pad(c, (1, 0)), pnp.pad(c, (0, 1))], 1) @ signs])
    f = pa.jit(p.bind, shapes=shapes)
    for n in (3, 4, 6):
        x, matrix = np.arange(float(n)) ** 2, np.diff(np.eye(n), axis=0)
        assert_allclose([pa.jacfwd(f)(x), pa.jacrev(f)(x)], [matrix, matrix])
        assert_allclose(pa.linear_transpose(f, x)(x[1:])[0], x[1:] @ matrix)


def test_late_rules_may_take_a_length():
    p = primitive(np.sum, lambda x: pa.ShapeDtypeStruct((), x.dtype))
    q = primitive(lambda x: x * len(x))
    extend.defvjp(p, lambda c, x: c * np.ones(len(x)))
    extend.deflinear(q, lambda c: [c * len(c)])
    for f, slope in ((pa.jit(p.bind), lambda n: 1), (pa.jit(lambda x: q.bind(x).sum()), lambda n: n)):
        for n in (2, 3, 4):
            assert_allclose(pa.grad(f)(np.ones(n)), [slope(n)] * n)


def test_bilinear_primitive():
    p = primitive(np.outer, lambda x, y: pa.ShapeDtypeStruct(x.shape + y.shape, x.dtype))
    extend.defbilinear(p, lambda c, y: c @ y, lambda c, x: x @ c)
    check_grads(lambda x, y: pnp.sin(p.bind(x, y)), (X, Y[:2]), order=2)
    assert_allclose(pa.jit(pa.hessian(lambda x: p.bind(x, x).sum()))(X), np.full((3, 3), 2))
    with pytest.raises(TypeError, match="not linear"):
        pa.linear_transpose(lambda x: p.bind(x, x), X)


def test_batching_rule_replaces_the_loop():
    calls, rows = [], np.arange(6.0).reshape(2, 3)
    p = primitive(lambda x, y: (calls.append(x.shape), x * y)[1])
    f = pa.vmap(p.bind, (0, None))
    assert_allclose(f(rows, 2.0), 2 * rows)
    extend.defbatch(p, lambda operands, axes: (p.bind(pnp.moveaxis(operands[0], axes[0], 1), operands[1]), 1))
    assert_allclose(pa.jit(f)(rows, 2.0), 2 * rows)
    assert calls == [(3,), (3,), (3, 2)]
    extend.defbatch(p, lambda operands, axes: (operands[0], 1))
    with pytest.raises(pa.ShapeError, match=r"float64\[2, 3\] with axis 1, for 2 examples of float64\[3\]"):
        f(rows, 2.0)


def test_mistakes_name_the_primitive():
    p = primitive(lambda x, **params: x[1:])
    assert "mine(" in str(pa.make_program(p.bind)(X))
    with pytest.raises(pa.ShapeError, match=r"mine was declared to give float64\[3\], but gave float64\[2\]"):
        pa.jit(p.bind)(X)
    with pytest.raises(TypeError, match="mine: parameters must be hashable"):
        p.bind(X, axes=[0])
    p = primitive(np.sin)
    with pytest.raises(TypeError, match="mine has no derivative"):
        pa.grad(p.bind)(1.0)
    extend.defjvp(p, None, None)
    with pytest.raises(TypeError, match="mine has 2 rules, but 1 operands"):
        pa.grad(p.bind)(1.0)
    extend.defjvp(p, lambda t, x: p.bind(t))
    with pytest.raises(TypeError, match="cannot transpose mine"):
        pa.grad(p.bind)(1.0)
    with pytest.raises(NotImplementedError, match="def_impl"):
        extend.Primitive("empty").bind(X)
