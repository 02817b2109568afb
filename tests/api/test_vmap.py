"""`vmap`, against Python loops and JAX."""

import inspect
import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp

RNG = np.random.default_rng(0)
A, B, C, V = (RNG.normal(size=shape) for shape in [(4, 3), (3, 4), (2, 4, 3), (3,)])


@pytest.fixture(params=[lambda f: f, pa.jit], ids=["eager", "jit"])
def run(request):
    return request.param


def nested(p, y):
    return {"sum": p["a"] + p["rest"][0] * y, "pair": (p["rest"][1], y.sum())}


CALLS = {
    "default": lambda vmap, a, b, c, v: vmap(lambda x, y: x @ y)(a, b.T),
    "one axis for all": lambda vmap, a, b, c, v: vmap(lambda x, y: x * y, 1)(b, c),
    "list of axes": lambda vmap, a, b, c, v: vmap(lambda x, y, z: x * y + z, [0, 1, None])(a, b, v),
    "negative axes": lambda vmap, a, b, c, v: vmap(lambda x, y: x - y, (-2, -1), -1)(c, b),
    "trees of axes": lambda vmap, a, b, c, v: vmap(
        nested, ({"a": 0, "rest": [1, None]}, 1), {"sum": 2, "pair": (None, 0)}
    )({"a": a, "rest": [b, v]}, c),
    "prefixes of trees": lambda vmap, a, b, c, v: vmap(nested, ({"a": None, "rest": 1}, 0), {"sum": 1, "pair": -1})(
        {"a": v, "rest": [b, c]}, a
    ),
    "keywords use axis 0": lambda vmap, a, b, c, v: vmap(lambda x, *, y: x * y, 1)(b, y=a),
    "only keywords": lambda vmap, a, b, c, v: vmap(lambda *, y: 2 * y)(y=a),
    "constants are broadcast": lambda vmap, a, b, c, v: vmap(lambda x: (1.5, v, None), 0, (0, 1, 0))(a),
    "no result": lambda vmap, a, b, c, v: vmap(lambda x: ())(a),
    "None among the arguments": lambda vmap, a, b, c, v: vmap(lambda x, y: x)(a, None),
    "any object unmapped": lambda vmap, a, b, c, v: vmap(lambda s, x: x[: len(s)], (None, 0))("ab", a),
    "axis_size alone": lambda vmap, a, b, c, v: vmap(lambda: v, axis_size=2)(),
    "axis_size with nothing mapped": lambda vmap, a, b, c, v: vmap(lambda x: x, None, 1, axis_size=2)(v),
    "axis_size and an argument": lambda vmap, a, b, c, v: vmap(lambda x: x, axis_size=4)(a),
    "axis_name": lambda vmap, a, b, c, v: vmap(vmap(lambda x: -x, axis_name="j"), axis_name="i")(c),
    "no examples": lambda vmap, a, b, c, v: vmap(lambda x: (x @ b, x.max(), v))(a[:0]),
    "one example": lambda vmap, a, b, c, v: vmap(lambda x: x * a)(a[:1]),
    "outer product": lambda vmap, a, b, c, v: vmap(vmap(lambda x, y: x @ y, (None, 1)), (0, None))(a, b),
    "closure over the outer": lambda vmap, a, b, c, v: vmap(lambda x: vmap(lambda y: (x * y, x))(v))(a),
    "outer passes the inner": lambda vmap, a, b, c, v: vmap(lambda x: vmap(lambda y: x, 0, None)(v))(a),
    "indices": lambda vmap, a, b, c, v: vmap(lambda x: (v[x.argmax()], x.at[x.argmin()].set(9.0)))(a),
}


def test_results_have_the_structure_and_values_of_jax():
    every = lambda vmap, arrays: {name: call(vmap, *arrays) for name, call in CALLS.items()}
    ours = lambda *arrays: every(pa.vmap, list(map(pnp.asarray, arrays)))
    expected = jax.jit(lambda *arrays: every(jax.vmap, arrays))(A, B, C, V)
    for found in (ours(A, B, C, V), pa.jit(ours)(A, B, C, V)):
        assert jax.tree.structure(found) == jax.tree.structure(expected)
        for (path, x), y in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True):
            assert_allclose(np.asarray(x), np.asarray(y), rtol=1e-13, err_msg=str(path), strict=True)


def test_parameters_have_the_names_order_and_defaults_of_jax():
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()] for f in (pa.vmap, jax.vmap)
    )
    assert ours == theirs[:5]


def test_every_choice_of_axes_matches_a_loop(run):
    f = lambda x, y: x.T @ y + x[0, ::-1, None]
    x, y = RNG.normal(size=(5, 2, 3)), RNG.normal(size=(5, 2, 4))
    choices = [c for c in itertools.product([0, 1, 2, None], [0, 2, None], [0, 2]) if c[:2] != (None, None)]
    place = lambda z, axis: z[0] if axis is None else pnp.moveaxis(z, 0, axis)
    results = run(lambda x, y: [pa.vmap(f, (i, j), k)(place(x, i), place(y, j)) for i, j, k in choices])(x, y)
    for (i, j, k), found in zip(choices, results, strict=True):
        rows = [f(x[0 if i is None else e], y[0 if j is None else e]) for e in range(5)]
        assert_near(found, np.stack(rows, k), of_largest=1e-14)


def test_three_levels_keep_their_axes_apart(run):
    digits = lambda x, y, z: 100 * x + 10 * y + z
    f = pa.vmap(pa.vmap(pa.vmap(digits, (None, None, 0)), (0, None, None), 1), (None, 0, None), 1)
    x = np.arange(3)
    assert_array_equal(run(f)(x, x, x), digits(x, x[:, None], x[:, None, None]))


def test_vmap_and_derivatives_commute(run):
    loss = lambda w, x: pnp.sin(w @ x)
    each = np.cos(A @ V)[:, None] * A
    assert_allclose(run(pa.vmap(pa.grad(loss), (None, 0)))(V, A), each)
    assert_allclose(run(pa.grad(lambda w: pa.vmap(pa.jit(loss), (None, 0))(w, A).sum()))(V), each.sum(0))
    along = lambda t: pa.jvp(lambda w: pa.vmap(loss, (None, 0))(w, A), (V,), (t,))
    value, jacobian = run(pa.vmap(along, 0, (None, 1)))(np.eye(3))
    assert_allclose(value, np.sin(A @ V))
    assert_allclose(jacobian, each)


def test_one_compile_serves_every_number_of_examples():
    f = pa.jit(pa.vmap(lambda x: (x / x.sum(), 1.0)), shapes=("(n, 3)",))
    for n in (5, 0, 1, 40):
        x = RNG.uniform(1, 2, (n, 3))
        shares, ones = f(x)
        assert_allclose(shares, x / x.sum(1, keepdims=True))
        assert_array_equal(np.asarray(ones), np.ones(n), strict=True)
    assert f.stats().compiles <= 1


def test_the_function_runs_once_and_sees_one_example():
    shapes = []
    pa.vmap(lambda x: shapes.append(x.shape), 1)(C)
    assert shapes == [(2, 3)]


def test_a_result_does_not_alias_a_numpy_argument():
    x = A.copy()
    y = pa.vmap(lambda row: row)(x)
    x[:] = 0
    assert_array_equal(y, A)


MISTAKES = [
    (lambda: pa.vmap(None), TypeError, "None"),
    (lambda: pa.vmap(pnp.add)(A, B), pa.ShapeError, r"args\[0\] has 4, args\[1\] has 3"),
    (lambda: pa.vmap(pnp.add)(A, A[:1]), pa.ShapeError, r"args\[1\] has 1"),
    (lambda: pa.vmap(lambda x, y: x)(A, y={"b": B}), pa.ShapeError, r"\['y'\]\['b'\] has 3"),
    (lambda: pa.vmap(pnp.sin, axis_size=2)(A), pa.ShapeError, "axis_size has 2"),
    (lambda: pa.vmap(lambda: V, axis_size=-1)(), ValueError, "-1"),
    (lambda: pa.vmap(pnp.sin)(1.0), pa.ShapeError, "0 dimensions"),
    (lambda: pa.vmap(pnp.sin, 2)(A), pa.ShapeError, "in_axes is 2"),
    (lambda: pa.vmap(pnp.sin, -3)(A), pa.ShapeError, "in_axes is -3"),
    (lambda: pa.vmap(pnp.sin, 0, 2)(A), pa.ShapeError, "out_axes is 2"),
    (lambda: pa.vmap(pnp.sin, 0.5)(A), TypeError, "in_axes"),
    (lambda: pa.vmap(pnp.sin, 0, "a")(A), TypeError, "out_axes"),
    (lambda: pa.vmap(pnp.sin, None)(A), ValueError, "axis_size"),
    (lambda: pa.vmap(pnp.sin, (0, 0))(A), ValueError, "in_axes"),
    (lambda: pa.vmap(lambda p: p["a"], ({"b": 0},))({"a": A}), ValueError, "in_axes"),
    (lambda: pa.vmap(pnp.sin, 0, (0, 0))(A), ValueError, "out_axes"),
    (lambda: pa.vmap(lambda x: [V, x], 0, None)(A), ValueError, r"None for result\[1\]"),
    (lambda: pa.vmap(lambda x: x)({"a": "text"}), TypeError, r"args\[0\]\['a'\]"),
    (lambda: pa.vmap(lambda x: "text")(A), TypeError, "result"),
    (lambda: pa.vmap(lambda x: x if x > 0 else -x)(V), TypeError, "vmap"),
    (lambda: pa.vmap(lambda x: x @ A)(A), pa.ShapeError, r"\b3\b.*\b4, 3\b"),
    (lambda: pa.vmap(lambda i: pnp.asarray(V)[i])(np.array([0, 7])), IndexError, r"7.*3"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES)
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
