"""`jvp`, `linearize`, `vjp`, `grad` and `value_and_grad`, against calculus, finite differences and JAX."""

import collections
import inspect
import itertools
import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.core.errors import UnexpectedTracerError

Layer = collections.namedtuple("Layer", "weights bias")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(5, 3))
PARAMETERS = {"layers": [Layer(RNG.normal(size=(3, 2)), RNG.normal(size=2))], "scale": 0.7, "absent": None}
DIRECTION = jax.tree.map(np.cos, PARAMETERS)


@pytest.fixture(params=[lambda f: f, pa.jit], ids=["eager", "jit"])
def run(request):
    return request.param


def assert_same_tree(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_near(np.asarray(x), np.asarray(y), rtol=1e-12, of_largest=1e-14, strict=True)


def network(xp):
    def apply(parameters, x):
        ((weights, bias),) = parameters["layers"]
        hidden = xp.tanh(x @ weights + bias) * parameters["scale"]
        return xp.sum(hidden**2), {"hidden": hidden}

    return apply


def pushed(results, *tangents):
    return results[0], results[1](*tangents), *results[2:]


CALLS = {
    "grad": lambda ad, f, p, x: ad.grad(lambda *a: f(*a)[0])(p, x),
    "grad with aux": lambda ad, f, p, x: ad.grad(f, has_aux=True)(p, x),
    "second argument": lambda ad, f, p, x: ad.grad(f, 1, has_aux=True)(p, x),
    "negative argnums": lambda ad, f, p, x: ad.grad(f, -1, has_aux=True)(p, x),
    "tuple of one": lambda ad, f, p, x: ad.grad(f, (1,), has_aux=True)(p, x),
    "argnums out of order": lambda ad, f, p, x: ad.value_and_grad(f, (1, 0), has_aux=True)(p, x),
    "keyword argument": lambda ad, f, p, x: ad.value_and_grad(f, has_aux=True)(p, x=x),
    "unused argument": lambda ad, f, p, x: ad.grad(lambda _, x: x.sum())(p, x),
    "jvp": lambda ad, f, p, x: ad.jvp(f, (p, x), (DIRECTION, x)),
    "jvp with aux": lambda ad, f, p, x: ad.jvp(f, [p, x], [DIRECTION, x], has_aux=True),
    "linearize": lambda ad, f, p, x: pushed(ad.linearize(f, p, x), DIRECTION, x),
    "linearize with aux": lambda ad, f, p, x: pushed(ad.linearize(f, p, x, has_aux=True), DIRECTION, x),
    "vjp": lambda ad, f, p, x: pushed(ad.vjp(f, p, x), (2.0, {"hidden": X[:, :2]})),
    "vjp with aux": lambda ad, f, p, x: pushed(ad.vjp(f, p, x, has_aux=True), 2.0),
    "forward over reverse": lambda ad, f, p, x: ad.jvp(ad.grad(f, has_aux=True), (p, x), (DIRECTION, x)),
    "through aux": lambda ad, f, p, x: ad.grad(lambda p: ad.grad(f, has_aux=True)(p, x)[1]["hidden"].sum())(p),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_results_have_the_structure_and_values_of_jax(call):
    ours = lambda p, x: call(pa, network(pnp), p, pnp.asarray(x))
    expected = jax.jit(lambda p, x: call(jax, network(jax.numpy), p, x))(PARAMETERS, X)
    assert_same_tree(ours(PARAMETERS, X), expected)
    assert_same_tree(pa.jit(ours)(PARAMETERS, X), expected)


@pytest.mark.parametrize("name", ["jvp", "linearize", "vjp", "grad", "value_and_grad"])
def test_parameters_have_the_names_order_and_defaults_of_jax(name):
    ours, theirs = (inspect.signature(getattr(library, name)).parameters for library in (pa, jax))
    describe = lambda p: (p.name, p.kind, p.default)
    assert list(map(describe, ours.values())) == [describe(p) for p in theirs.values() if p.name in ours]
    assert theirs.keys() - ours.keys() <= {"reduce_axes"}


def test_gradient_matches_finite_differences(run):
    loss = lambda x: network(pnp)(PARAMETERS, pnp.asarray(x))[0]
    steps = 1e-6 * np.eye(X.size).reshape(-1, *X.shape)
    expected = [(float(loss(X + step)) - float(loss(X - step))) / 2e-6 for step in steps]
    assert_near(run(pa.grad(loss))(X).ravel(), expected, of_largest=1e-8)


MODES = {
    "jvp": lambda f: lambda x: pa.jvp(f, (x,), (1.0,))[1],
    "linearize": lambda f: lambda x: pa.linearize(f, x)[1](1.0),
    "vjp": lambda f: lambda x: pa.vjp(f, x)[1](1.0)[0],
    "grad of jit": lambda f: pa.grad(pa.jit(f)),
}
PAIRS = list(itertools.product(MODES, repeat=2))


@pytest.mark.sampled(2, seed="modes")
@pytest.mark.parametrize("modes", PAIRS, ids=" over ".join)
def test_modes_nest_to_the_fourth_order(modes):
    f, x = lambda x: pnp.exp(x) * pnp.sin(x), 0.3
    for order, mode in enumerate(modes[::-1] * 2, 1):
        f = MODES[mode](f)
        assert_allclose(f(x), 2 ** (order / 2) * math.exp(x) * math.sin(x + order * math.pi / 4), rtol=1e-13)


@pytest.mark.parametrize("modes", PAIRS, ids=" over ".join)
def test_nested_perturbations_are_not_confused(modes):
    outer, inner = (MODES[mode] for mode in modes)
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    assert outer(lambda x: x * inner(lambda y: x)(x))(3.0) == 0


def test_every_derivative_of_a_power_is_finite_at_zero(run):
    def derivatives(x):
        functions = itertools.accumulate(range(6), lambda f, _: pa.grad(f), initial=lambda x: x**4)
        return [f(x) for f in functions]

    assert_array_equal(run(derivatives)(0.0), [0, 0, 0, 0, 24, 0, 0])


def test_a_pullback_can_be_reused_compiled_batched_and_differentiated():
    x, calls = X[0].copy(), []
    _, pullback = pa.vjp(lambda x: calls.append(x) or x * pnp.sin(x), x)
    slope = np.sin(x) + x * np.cos(x)
    x[:] = 0
    assert_allclose(pullback(X[1])[0], slope * X[1])
    assert_allclose(pa.jit(pullback)(X[2])[0], slope * X[2])
    assert_allclose(pa.vmap(pullback)(X)[0], slope * X)
    assert_allclose(pa.grad(lambda c: pullback(c)[0].sum())(X[3]), slope)
    assert len(calls) == 1


def test_python_control_flow_sees_values_outside_jit():
    def f(x):
        while x < 10:
            x = x * x if x > 2 else 3 * x
        return x

    assert pa.grad(f)(1.0) == 4 * 81
    assert pa.grad(pa.grad(f))(1.0) == 12 * 81


def test_aux_and_other_arguments_may_be_any_object():
    marker = object()
    f = lambda name, x, *, extra: (x * len(name), [name, extra, x])
    gradient, (name, extra, x) = pa.grad(f, 1, has_aux=True)("four", 2.0, extra=marker)
    assert (gradient, name, extra, float(x)) == (4, "four", marker, 2)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_gradient_has_the_dtype_of_its_argument(dtype, run):
    gradient = run(pa.grad(lambda x: pnp.sum(x * X[0])))(np.ones(3, dtype))
    assert_array_equal(np.asarray(gradient), X[0].astype(dtype), strict=True)


def test_complex_gradients_are_the_slope_in_x_minus_i_times_the_slope_in_y(run):
    def gradients(z):
        return pa.grad(pnp.sin, holomorphic=True)(z), pa.grad(lambda z: pnp.abs(z * z) + z.imag)(z)

    z = 0.3 + 0.4j
    assert_same_tree(run(gradients)(z), (np.cos(z), 2 * z.conjugate() - 1j))


def test_integers_and_stopped_values_add_nothing(run):
    f = lambda x, k: x * k + x.astype(int) * x + lax.stop_gradient(x) * x
    by_x, by_k = run(pa.grad(f, (0, 1), allow_int=True))(2.5, 3)
    assert (by_x, by_k) == (3 + 2 + 2.5, 0)


def guarded(x):
    return pnp.where(x > 0, pnp.sqrt(x) + pnp.log(x) + 1 / x, 2 * x).sum()


def test_the_branch_that_where_did_not_pick_adds_nothing(run):
    x = np.tile([-1.0, 0.0, 4.0], 7)
    assert_array_equal(run(pa.grad(guarded))(x), np.tile([2, 2, 1 / 4 + 1 / 4 - 1 / 16], 7))
    second = run(pa.grad(lambda x: pa.grad(guarded)(x).sum()))(x)
    assert_array_equal(second, np.tile([0, 0, -1 / 32 - 1 / 16 + 1 / 32], 7))


def test_a_zero_tangent_beats_an_infinite_slope_but_nothing_else_is_hidden(run):
    slopes = run(lambda x, t: pa.jvp(pnp.sqrt, (x,), (t,))[1])
    assert_array_equal(slopes(np.array([0.0, 0, -1, -1]), np.array([0.0, 1, 0, 1])), [0, np.inf, 0, np.nan])


DROPS = [float, complex, lambda x: x.item(), lambda x: x.tolist(), np.asarray, np.array, math.sin]


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
@pytest.mark.parametrize("drop", DROPS)
def test_dropping_a_derivative_raises(drop, mode):
    with pytest.raises(TypeError):
        mode(lambda x: x * drop(2 * x))(1.0)


def test_a_stopped_value_can_leave_for_python():
    assert pa.grad(lambda x: x * float(lax.stop_gradient(x)))(3.0) == 3


def test_a_value_cannot_be_used_after_its_derivative_is_done():
    kept = []
    pa.grad(lambda x: kept.append(x) or x)(1.0)
    with pytest.raises(UnexpectedTracerError, match="used outside"):
        pa.grad(lambda y: y * kept[0])(1.0)


MISTAKES = [
    (lambda: pa.grad(3), TypeError, "3"),
    (lambda: pa.grad(pnp.sin)(X), pa.ShapeError, r"scalar.*float64\[5, 3\]"),
    (lambda: pa.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
    (lambda: pa.grad(lambda x: None)(1.0), TypeError, "scalar"),
    (lambda: pa.grad(pnp.sin, has_aux=True)(1.0), TypeError, "pair"),
    (lambda: pa.grad(pnp.sin)(1), TypeError, "x is .*int64"),
    (lambda: pa.grad(lambda p: p["a"])({"a": 1.0, "b": "text"}), TypeError, r"p\['b'\]"),
    (lambda: pa.grad(lambda x: x > 0)(1.0), TypeError, "bool"),
    (lambda: pa.grad(lambda x: x * 1j)(1.0), TypeError, "holomorphic"),
    (lambda: pa.grad(pnp.sin, holomorphic=True)(1.0), TypeError, "complex"),
    (lambda: pa.grad(pnp.add, 2)(1.0, 2.0), (TypeError, ValueError), "argnums"),
    (lambda: pa.grad(pnp.add, (0, 0))(1.0, 2.0), (TypeError, ValueError), "argnums"),
    (lambda: pa.grad(lambda x: x)(x=1.0), (TypeError, ValueError), "argnums"),
    (lambda: pa.jvp(pnp.sin, 1.0, 1.0), TypeError, "tuples"),
    (lambda: pa.jvp(pnp.add, (1.0, 2.0), (1.0,)), TypeError, "tangents"),
    (lambda: pa.jvp(pnp.sin, (X,), (X[0],)), pa.ShapeError, r"float64\[3\].*float64\[5, 3\]"),
    (lambda: pa.jvp(pnp.sin, (X,), (X.astype("float32"),)), TypeError, "float32"),
    (lambda: pa.linearize(pnp.sin, X)[1](X.T), pa.ShapeError, r"float64\[3, 5\]"),
    (lambda: pa.vjp(pnp.sin, X)[1](1.0), pa.ShapeError, r"float64\[5, 3\]"),
    (lambda: pa.vjp(lambda x: [x, x], X)[1](X), TypeError, "cotangent"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES)
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
    assert pa.grad(pnp.sin)(0.0) == 1
