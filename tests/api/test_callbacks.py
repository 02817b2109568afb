"""`pure_callback`, `debug.callback` and `debug.print`."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp
from polyad import debug, lax
from polyad.test_util import check_grads

X = np.array([0.5, 1.5, 2.5])
eager_and_jit = pytest.mark.parametrize("wrap", [lambda f: f, pa.jit], ids=["eager", "jit"])


@eager_and_jit
def test_pure_callback_takes_and_gives_trees_at_any_size(wrap):
    def host(p, label, *, k):
        assert (type(p["x"]), label) == (np.ndarray, "text")
        p["x"] += 1  # Its own copy.
        return {"order": np.argsort(-p["x"]), "sum": p["x"].sum() * k}

    def f(x):
        like = {"order": pa.ShapeDtypeStruct(x.shape, int), "sum": pa.ShapeDtypeStruct((), x.dtype)}
        return pa.pure_callback(host, like, {"x": x}, "text", k=x.shape[0]), x + 0

    f = wrap(f)
    for n in (3, 4, 5, 0):
        found, same = f(np.arange(float(n)))
        assert_array_equal(found["order"], np.arange(n)[::-1])
        assert_array_equal(same, np.arange(n))
        assert found["sum"] == n * n * (n + 1) / 2


@pytest.mark.parametrize(
    ("method", "shapes"),
    [
        (None, [((), ())] * 3),
        ("sequential", [((), ())] * 3),
        ("expand_dims", [((3,), (1,))]),
        ("broadcast_all", [((3,), (3,))]),
        ("legacy_vectorized", [((3,), ())]),
    ],
)
@eager_and_jit
def test_vmap_methods(method, shapes, wrap):
    seen = []

    def add(a, b):
        seen.append((a.shape, b.shape))
        return a + b

    f = lambda a, b: pa.pure_callback(add, a, a, b, vmap_method=method)
    assert_allclose(wrap(pa.vmap(f, (0, None)))(X, 2.0), X + 2)
    assert seen == shapes


def test_callback_with_a_rule_differentiates_to_any_order():
    @pa.custom_jvp
    def bessel(order, x):
        return pa.pure_callback(scipy.special.jv, x, order, x, vmap_method="broadcast_all")

    bessel.defjvps(None, lambda t, _, k, x: t * (bessel(k - 1, x) - bessel(k + 1, x)) / 2)
    second = pa.jit(pa.vmap(pa.grad(pa.grad(bessel, 1), 1), (None, 0)))
    assert_allclose(second(2, X), scipy.special.jvp(2, X, 2))
    check_grads(lambda x: bessel(2, x), (X,), order=2)
    with pytest.raises(TypeError, match="no derivative"):
        pa.grad(lambda x: pa.pure_callback(np.sin, x, x))(1.0)


@pytest.mark.parametrize(
    ("host", "error", "message"),
    [
        (lambda x: x[:2], pa.ShapeError, r"float64\[3\], but gave float64\[2\]"),
        (lambda x: x.astype(np.float32), pa.ShapeError, r"float64\[3\], but gave float32\[3\]"),
        (lambda x: (x, x), TypeError, "1 arrays, but gave 2"),
        (lambda x: None, TypeError, "1 arrays, but gave 0"),
        (lambda x: {}["missing"], KeyError, "missing"),
    ],
)
@eager_and_jit
def test_failures_reach_the_caller_and_leave_the_function_usable(host, error, message, wrap):
    sometimes = lambda x: host(x) if x[0] > 2 else x + 1
    step = lambda x, _: (pa.pure_callback(sometimes, x, x), None)
    f = wrap(lambda x: lax.scan(step, x, length=3)[0])
    with pytest.raises(error, match=message):
        f(X)
    assert_allclose(f(X - 5), X - 2)


def test_bad_arguments():
    with pytest.raises(ValueError, match="vmap_method"):
        pa.pure_callback(np.sin, X, X, vmap_method="parallel")
    with pytest.raises(TypeError, match="ShapeDtypeStruct"):
        pa.pure_callback(np.sin, (3,), X)
    with pytest.raises(ValueError, match="f-string"):
        debug.print("x = 1", X)
    with pytest.raises(ValueError, match="has a field"):
        debug.print("{} {y}", X)


def looped(f):
    body = lambda s: (s[0] + 1, f(s[1]))
    return lambda x: lax.while_loop(lambda s: s[0] < 3, body, (0, x))[1]


# What a function that reports its argument and doubles it reports, from 1.
EFFECTS = {
    "twice": (lambda f: lambda x: f(f(x)), [1, 2]),
    "unused": (lambda f: lambda x: (f(x), x)[1], [1]),
    "jvp": (lambda f: lambda x: pa.jvp(f, (x,), (x,)), [1]),
    "grad of jit": (lambda f: pa.grad(pa.jit(f)), [1]),
    "hessian": (pa.hessian, [1]),
    "vmap": (lambda f: lambda x: pa.vmap(f)(x * pnp.arange(3)), [0, 1, 2]),
    "checkpoint": (lambda f: pa.grad(pa.checkpoint(lambda x: pnp.sin(f(f(x))))), [1, 2]),
    "cond": (lambda f: pa.grad(lambda x: lax.cond(x > 0, f, lambda x: f(-x), x)), [1]),
    "batched cond": (lambda f: lambda x: pa.vmap(lambda x: lax.cond(x > 1, f, abs, x))(x * X), [1.5, 2.5]),
    "while": (lambda f: pa.grad(looped(lambda x: f(x) * x / x)), [1, 2, 4]),
    "nested while": (lambda f: pa.grad(pa.grad(looped(looped(lambda x: f(x) * x / x)))), 2 ** np.arange(9)),
}


@pytest.mark.parametrize("name", EFFECTS)
@eager_and_jit
def test_effects_happen_once_and_in_order(name, wrap):
    transform, expected = EFFECTS[name]
    seen = []

    def f(x):
        debug.callback(seen.append, x)
        return 2 * x

    run = wrap(transform(f))
    run(1.0)
    run(1.0)
    assert_array_equal(seen, [*expected, *expected])


def test_kept_arrays_stay_valid_and_examples_keep_their_order():
    kept = []

    def step(x, _):
        debug.callback(kept.append, x)
        return x + 1, None

    pa.jit(lambda x: lax.scan(step, x, length=4)[0])(np.zeros(1000))
    pa.jit(pnp.cumsum)(np.ones(1000))
    assert_array_equal(kept, np.arange(4)[:, None] + np.zeros(1000))
    kept.clear()
    pa.jit(pa.vmap(lambda x: debug.callback(kept.append, x)))(np.arange(5000))
    assert_array_equal(kept, np.arange(5000))


@eager_and_jit
def test_print(wrap, capsys):
    @pa.custom_vjp
    def watched(x):
        return x

    watched.defvjp(lambda x: (x, None), lambda _, c: (debug.print("back {}", c), (c,))[1])

    def f(x):
        debug.print("{} has {n} from {x[0]:.2f}: {x} {{}}", "x", n=x.shape[0], x=x, ordered=True)
        return 3 * watched(x.sum())

    pa.grad(wrap(f))(X)
    assert capsys.readouterr().out == "x has 3 from 0.50: [0.5 1.5 2.5] {}\nback 3.0\n"


def test_callback_may_run_compiled_code():
    inner = pa.jit(pa.grad(lambda x: pnp.sin(x).sum()))
    assert_allclose(pa.jit(lambda x: pa.pure_callback(inner, x, x))(X), np.cos(X))
