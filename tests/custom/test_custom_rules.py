"""`custom_jvp` and `custom_vjp`.

The rules here are deliberately not the derivatives of their bodies, so that a dropped rule shows. `sine` has
the value sin(x) and the slope 2 sin(x) + x, and the oracle is a plain function with the same derivatives.
"""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.test_util import check_grads, check_jvp, check_vjp

X = np.array([0.3, -1.2, 2.0])


def with_slope(kind, function, slope):
    """`function` of one argument, with a rule of that kind that multiplies by `slope(f, x)`."""
    f = pa.custom_vjp(function) if kind == "vjp" else pa.custom_jvp(function)
    if kind != "vjp":
        f.defjvp(lambda xs, ts: (f(*xs), slope(f, *xs) * ts[0]))
    if kind != "jvp":
        f.defvjp(lambda x: (f(x), x), lambda x, c: (slope(f, x) * c,))
    return f


def sine(kind):
    return with_slope(kind, lambda x: pnp.sin(x), lambda f, x: 2 * f(x) + x)


kinds = pytest.mark.parametrize("kind", ["jvp", "vjp"])

# Each is a way to apply an elementwise function to a vector.
PLACES = {
    "plain": lambda f: f,
    "jit": pa.jit,
    "declared": lambda f: pa.jit(f, shapes=("(n,)",)),
    "vmap": pa.vmap,
    "vmap of jit": lambda f: pa.vmap(pa.jit(f)),
    "checkpoint": pa.checkpoint,
    "scan": lambda f: lambda x: lax.scan(lambda c, x: (c, f(x)), 0.0, x)[1],
    "cond": lambda f: lambda x: lax.cond(x[0] > 0, f, pnp.cos, x),
    "batched cond": lambda f: pa.vmap(lambda x: lax.cond(x > 0, f, f, x)),
    "while": lambda f: lambda x: lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, f(s[1])), (0, x))[1],
}


@pytest.mark.sampled(6)
@pytest.mark.parametrize("place", PLACES)
@kinds
def test_rule_is_used_to_second_order(kind, place):
    f = PLACES[place](sine(kind))
    gradient = pa.grad(lambda x: f(x).sum())
    slope = 2 * np.sin(X) + X

    def derivatives(x):
        ones = pnp.ones_like(x)
        second = pa.grad(lambda x: gradient(x).sum())(x), pa.jvp(gradient, (x,), (ones,))[1]
        return *pa.jvp(f, (x,), (ones,)), gradient(x), *second

    for run in (derivatives, pa.jit(derivatives)):
        assert_allclose(run(X), [np.sin(X), slope, slope, 2 * slope + 1, 2 * slope + 1], rtol=1e-13)


@pytest.mark.parametrize("kind", ["jvp", "vjp", "both"])
@pytest.mark.parametrize("outer", [pa.jacfwd, pa.jacrev])
@pytest.mark.parametrize("inner", [pa.jacfwd, pa.jacrev])
def test_third_order(kind, outer, inner):
    third = pa.grad(outer(inner(sine(kind))))
    assert_allclose([third(0.3), pa.jit(third)(0.3)], 4 * (2 * np.sin(0.3) + 0.3) + 2, rtol=1e-13)


def test_each_mode_uses_its_own_rule():
    inner = pa.custom_jvp(lambda x: x)
    inner.defjvps(lambda t, _, x: 2 * t)
    stacked = pa.custom_vjp(inner)
    for f in (stacked, inner):
        f.defvjp(lambda x: (x, None), lambda _, c: (3 * c,))
        both = lambda x, f=f: (pa.jvp(f, (x,), (1.0,))[1], pa.grad(f)(x), pa.jacfwd(pa.jit(f))(x))
        assert_allclose([both(1.0), pa.jit(both)(1.0)], [[2, 3, 2]] * 2)


@kinds
def test_eager_rules_may_branch_on_values(kind):
    f = with_slope(kind, lambda x: np.exp(float(x)), lambda f, x: 5.0 if x > 0 else 7.0)
    assert (pa.grad(f)(1.0), pa.grad(f)(-1.0), f(0.0)) == (5, 7, 1)


def scaled(kind, y, x):
    """x * y, whose slope in x is said to be 10 y. Both the function and its rule close over y."""
    return with_slope(kind, lambda x: x * y, lambda f, x: 10 * y)(x)


def unscaled(kind, y, x):
    """Only the rule closes over y."""
    return with_slope(kind, lambda x: x + 0, lambda f, x: 10 * y)(x)


@pytest.mark.parametrize("closing", [scaled, unscaled])
@kinds
def test_closures_over_traced_values(kind, closing):
    f = functools.partial(closing, kind)
    in_x = lambda f: pa.grad(lambda y, x: f(y, x).sum(), 1)
    over_carry = lambda y, x: lax.scan(lambda c, x: (c + 1, f(c, x)), y[0], x)[1]
    for g in (in_x(pa.jit(f)), pa.jit(in_x(f)), in_x(pa.vmap(f)), pa.vmap(in_x(f)), in_x(pa.checkpoint(f))):
        assert_allclose(g(X, X + 1), 10 * X)
    assert_allclose(in_x(over_carry)(X, X), 10 * (X[0] + np.arange(3)))
    assert_allclose(in_x(pa.vmap(f, (0, None)))(X, 1.0), 10 * X.sum())
    # A closed-over value has the derivative of the body, and the rule is differentiated like any code.
    for wrap in (lambda f: f, pa.jit):
        for derivative in (pa.grad, pa.jacrev, pa.jacfwd):
            assert_allclose(derivative(wrap(f), (0, 1))(2.0, 3.0), [3 * (closing is scaled), 20])
            assert_allclose(derivative(derivative(wrap(f), 1))(2.0, 3.0), 10)


@kinds
def test_rule_inside_a_rule_keeps_its_closure_and_its_cached_trace(kind):
    helper = pa.jit(sine(kind))

    def f(y, x):
        return with_slope(kind, lambda x: x, lambda _, x: helper(x) + unscaled(kind, y, x))(x)

    slope = 2 * np.sin(0.3) + 0.3
    assert_allclose(pa.grad(pa.grad(pa.jit(f), 1), 1)(2.0, 0.3), slope + 20)
    assert_allclose(pa.grad(helper)(0.3), slope)


@kinds
def test_rule_may_close_over_constant_arrays(kind):
    for constant in (X, pnp.asarray(X)):
        f = pa.jit(functools.partial(unscaled, kind, constant))
        assert_allclose(pa.grad(lambda x, f=f: f(x).sum())(X), 10 * X)


def test_arguments_by_keyword_default_and_nondiff():
    def body(g, x, power=2, shift=1.0):
        return g(x) ** power + shift

    a, b = pa.custom_jvp(body, nondiff_argnums=(0, 2)), pa.custom_vjp(body, (0,), ("power",))
    a.defjvp(lambda g, power, xs, ts: (a(g, xs[0], power, xs[1]), power * g(xs[0]) * ts[0] + xs[1] * ts[1]))
    b.defvjp(lambda *args: (b(*args), args[1::2]), lambda g, power, xs, c: (power * g(xs[0]) * c, xs[1] * c))
    for f in (a, b):
        assert f.__name__ == "body"
        g = lambda x, s, k, f=f: f(pnp.exp, x) + f(x=x, shift=s, g=pnp.sin, power=k)
        for run in (g, pa.jit(g)):
            assert_allclose(pa.grad(run, (0, 1))(0.5, 4.0, 3), [2 * np.exp(0.5) + 3 * np.sin(0.5), 4])


def test_trees_integers_and_none():
    def body(p, count):
        return {"y": p["a"] * p["b"][0], "count": count + 1, "nothing": None}

    a, b = pa.custom_jvp(body), pa.custom_vjp(body)
    a.defjvp(lambda xs, ts: (a(*xs), {"y": xs[1] * ts[0]["a"], "count": None, "nothing": None}))
    b.defvjp(
        lambda p, count: (b(p, count), (count, p["a"].shape, "text")),
        lambda saved, c: ({"a": saved[0] * c["y"].reshape(saved[1]), "b": None}, None),
    )
    for f in (a, b, pa.jit(a), pa.jit(b)):
        found = pa.grad(lambda p, f=f: f(p, 7)["y"].sum())({"a": X, "b": [X, 1.0]})
        assert_allclose([found["a"], found["b"][0]], [[7] * 3, [0] * 3])


def test_defjvps_skips_arguments_that_are_constant():
    power = pa.custom_jvp(lambda x, y: x**y)
    power.defjvps(lambda t, r, x, y: t * y * r / x, lambda t, r, x, y: t * r * pnp.log(x))
    for f in (power, pa.jit(power)):
        assert pa.jvp(lambda x, f=f: f(x, 2.0), (-3.0,), (1.0,)) == (9, -6)
    check_grads(power, (1.5, 2.5), order=2)


@pa.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, c: (pnp.clip(c, -1, 1),))


def test_backward_pass_need_not_be_linear():
    flat = pa.custom_jvp(pnp.floor)
    flat.defjvp(lambda xs, ts: (flat(*xs), pnp.zeros_like(ts[0])))
    f = lambda x: 5 * clip_gradient(x) + clip_gradient(flat(x)) * x
    assert pa.grad(f)(2.5) == pa.grad(pa.jit(f))(2.5) == pa.jit(pa.grad(f))(2.5) == 3
    loop = lambda x: lax.scan(lambda c, _: (3 * clip_gradient(c), None), x, length=4)[0]
    assert pa.grad(loop)(1.0) == 1
    with pytest.raises(TypeError, match="Give the function a JVP rule too"):
        pa.jvp(clip_gradient, (1.0,), (1.0,))


def test_residual_may_be_a_pullback():
    f = pa.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (f(x), pa.vjp(pnp.sin, x)[1]), lambda pullback, c: pullback(c))
    for g in (f, pa.jit(f)):
        assert_allclose([pa.grad(pa.grad(g))(1.0), pa.jacfwd(pa.jacfwd(g))(1.0)], -np.sin(1))


def test_variable_that_changes_before_a_late_rule_runs():
    def f(x):
        x = with_slope("jvp", lambda y: y + 1, lambda f, y: x)(x)
        return x

    def in_a_list(x):
        held = [x]
        held[0] = with_slope("jvp", lambda y: y + 1, lambda f, y: held[0])(x)
        return held[0]

    assert pa.grad(pa.jit(f))(3.0) == 3
    with pytest.raises(RuntimeError, match="must not change after the call"):
        pa.grad(pa.jit(in_a_list))(1.0)


@kinds
def test_rules_that_are_made_in_a_python_loop(kind):
    def f(x):
        for k in 2, np.array(3.0), 5.0:
            x = with_slope(kind, lambda y: k * y, lambda f, y: k)(x)  # noqa: B023
        return x * x

    in_a_loop = lambda x: lax.fori_loop(0, 1, lambda _, y: f(y), x)
    for g in f, pa.jit(f), in_a_loop:
        assert [pa.grad(g)(1.0), pa.jit(pa.grad(g))(1.0), pa.grad(pa.grad(g))(1.0)] == [1800] * 3


def test_a_variable_that_a_rule_assigns_to_keeps_its_new_value():
    calls = 0

    def slope(f, x):
        nonlocal calls
        calls += 1
        return calls

    _, pullback = pa.vjp(with_slope("vjp", lambda y: y, slope), 1.0)
    assert pullback(1.0)[0] == calls > 0


@kinds
def test_argument_whose_size_depends_on_data(kind):
    f = lambda x: with_slope(kind, lambda y: y + 1, lambda f, y: y * y.shape[0])(x[x > 0]).sum()
    assert_allclose(pa.grad(pa.jit(f))(X), [0.6, 0, 4])
    assert_allclose(pa.grad(lambda rows: pa.vmap(f)(rows).sum())(np.stack([X, -X])), [[0.6, 0, 4], [0, 1.2, 0]])


def test_function_is_a_method_too():
    class Layer:
        @functools.partial(pa.custom_jvp, nondiff_argnums=(0,))
        def apply(self, x):
            return x

        @apply.defjvp
        def _(self, xs, ts):
            return xs[0], 4 * ts[0]

    assert pa.grad(Layer().apply)(1.0) == 4


SLOPES = {
    "arithmetic": lambda x: x / x.shape[0],
    "len": lambda x: x * len(x),
    "branch": lambda x: x * (2 if x.shape[0] > 3 else 5),
    "slices": lambda x: pnp.concatenate([x[1:], x[:1]]) + pnp.arange(x.shape[0]),
    "numpy": lambda x: x * np.arange(x.shape[0]),
    "only ints": lambda x: x * {int: 3}[type(x.shape[0])],
}


@pytest.mark.parametrize("name", SLOPES)
@kinds
def test_late_rule_sees_each_size(kind, name):
    f = pa.jit(with_slope(kind, lambda x: x * x, lambda f, x: SLOPES[name](x)))
    for n in (2, 3, 5, 6, 1, 3):
        x = np.linspace(1, 2, n)
        assert_allclose(pa.grad(lambda x: f(x).sum())(x), SLOPES[name](pnp.asarray(x)))


@kinds
def test_rule_that_closes_over_a_size_is_traced_once_for_all(kind):
    def f(x, other):
        n = other.shape[0]
        return with_slope(kind, lambda x: x, lambda f, x: pnp.ones(n).sum() + n * x[1:].sum())(x).sum()

    for jitted, traces in ((pa.jit(f), 4), (pa.jit(f, shapes=("(m,)", "(n,)")), 1)):
        for n in (4, 5, 6, 7, 8):
            assert_allclose(pa.grad(jitted)(np.ones(n), np.ones(2 * n)), 2 * n * n)
        assert jitted.stats().traces == traces


MISTAKES = [
    ("jvp", lambda xs, ts: ts[0], TypeError, r"JVP rule of f must return a pair"),
    ("jvp", lambda xs, ts: (xs[0], ts[0][:2]), pa.ShapeError, r"tangent is float64\[2\].* float64\[3\]"),
    ("jvp", lambda xs, ts: (xs[0], ts[0].astype("float32")), TypeError, r"float32\[3\].* float64\[3\]"),
    ("jvp", lambda xs, ts: (xs[0], ts), TypeError, "tangent must have the structure of result"),
    ("jvp", lambda xs, ts: (xs[0], ts[0] * ts[0]), TypeError, "not linear"),
    ("vjp", lambda _, c: c, TypeError, "must return a tuple of 1 cotangents"),
    ("vjp", lambda _, c: (c.sum(),), pa.ShapeError, r"cotangents\[0\] is float64\[\].* float64\[3\]"),
    ("vjp", lambda _, c: ([c, None],), TypeError, "must have the structure"),
]


@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("kind", "rule", "error", "message"), MISTAKES)
def test_wrong_rule_is_reported_when_it_is_needed(kind, rule, error, message, wrap):
    @pa.custom_jvp
    def f(x):
        return x

    f.defjvp(rule) if kind == "jvp" else f.defvjp(lambda x: (x, None), rule)
    assert_allclose(wrap(f)(X), X)
    with pytest.raises(error, match=message):
        pa.grad(lambda x: wrap(f)(x).sum())(X)


def test_misuse():
    f = pa.custom_jvp(lambda x, *, k=1: x[x > 0] if k else x)
    with pytest.raises(AttributeError, match="defjvp"):
        f(X)
    f.defjvp(lambda xs, ts: (xs[0], ts[0]))
    with pytest.raises(TypeError, match=r"\['k'\] have no position"):
        f(X, k=0)
    with pytest.raises(TypeError, match=r"args\[0\].*nondiff_argnums"):
        f("text")
    with pytest.raises(pa.ShapeError, match="depends on data"):
        pa.jit(f)(X)
    total = pa.custom_vjp(pnp.sum, nondiff_argnums=(9,))
    total.defvjp(lambda x: (x, None), lambda _, c: (c,))
    with pytest.raises(TypeError, match="nondiff_argnums"):
        total(X)
    total = pa.custom_vjp(lambda x: x.sum())
    total.defvjp(lambda x: (x, None), lambda _, c: (c,))
    with pytest.raises(pa.ShapeError, match=r"its result is float64\[3\].* float64\[\]"):
        pa.grad(pa.jit(total))(X)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_check_grads_passes_true_derivatives(dtype):
    f = lambda p, k: {"y": pnp.sin(p[0]) * p[1] * k, "k": k + 1}
    check_grads(f, ([X.astype(dtype), np.array(0.7, dtype)], 2), order=2)


@pytest.mark.parametrize("mode", ["fwd", "rev"])
@kinds
def test_check_grads_catches_wrong_rules(kind, mode):
    with pytest.raises(AssertionError, match="differs from finite differences"):
        check_grads(with_slope(kind, lambda x: pnp.sin(x), lambda f, x: 1.001 * pnp.cos(x)), (X,), 1, [mode])
    first_only = with_slope(kind, lambda x: pnp.sin(x), lambda f, x: pnp.cos(lax.stop_gradient(x)))
    check_grads(first_only, (X,), 1, [mode])
    with pytest.raises(AssertionError, match=r"(JVP of JVP|VJP of VJP) differs"):
        check_grads(first_only, (X,), 2, [mode])


def test_check_jvp_and_vjp_catch_wrong_values():
    with pytest.raises(AssertionError, match="changes the value"):
        check_jvp(pnp.sin, functools.partial(pa.jvp, lambda x: pnp.sin(x) + 1), (X,))
    with pytest.raises(AssertionError, match="changes the value"):
        check_vjp(pnp.sin, functools.partial(pa.vjp, lambda x: pnp.sin(x) + 1), (X,))
    with pytest.raises(ValueError, match="modes"):
        check_grads(pnp.sin, (X,), 1, ["reverse"])
