"""Inverses, against the inputs that they should give back, and rebuilding gradients against plain ones."""

import dataclasses
import functools

import numpy as np
import pytest
from covering import in_sample
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import extend, lax
from polyad.backends.cpu.python.libraries import memory_usage
from polyad.scipy import special

RNG = np.random.default_rng(0)
X, W = RNG.uniform(0.2, 0.8, 6), RNG.uniform(0.5, 1, 3)
ORDER = np.array([4, 0, 5, 2, 1, 3])
close = functools.partial(assert_near, rtol=1e-9, of_largest=1e-11)


def coupling(x, w):
    k = x.shape[0] // 2
    scale = pnp.tanh(x[:k].sum() * w[0])
    return pnp.concatenate([x[k:] * pnp.exp(scale) + pnp.sin(x[:k].mean() * w[1]), x[:k]])


def interleaved(x, w):
    even = x[::2] + pnp.cos(x[1::2] * w)
    return pnp.stack([even, x[1::2] - even**2], 1).ravel()


def leapfrog(x, w, steps=5):
    def step(_, state):
        q, p = state
        p = p - 0.1 * w * pnp.sin(q)
        return q + 0.1 * p, p

    return pnp.concatenate(lax.fori_loop(0, steps, step, tuple(pnp.split(x, 2))))


def with_time_and_outputs(x, w):
    def step(state, a):
        u, t = state
        return (coupling(u, w) * a + t, t + 0.25), u[0] * a

    (y, _), seen = lax.scan(step, (x, 0.0), w, reverse=True)
    return y, seen


def flow(x, w):
    """The sum of the logs is known only once the layers have been undone."""

    def step(state, a):
        return (state[0] * a + 1, state[1] + state[0].sum()), None

    y, first = lax.scan(step, (x, 0.0), w)[0]
    y, second = lax.scan(step, (y, 0.0), w)[0]
    return y, first + second


def autoregressive(x, w):
    return lax.scan(lambda h, v: (pnp.tanh(h + v), v * pnp.exp(h * w[0])), 0.0, x)[1]


cubic = pa.custom_inverse(lambda x, a: a * x * abs(x), lambda y, a: pnp.sign(y) * pnp.sqrt(abs(y) / a))

shifted = extend.Primitive("shifted")
shifted.def_impl(lambda a, x, *, by: np.roll(x, by) + a)
shifted.def_abstract_eval(lambda a, x, *, by: x)
extend.defjvp(shifted, lambda t, a, x, by: t + 0 * x, lambda t, a, x, by: pnp.roll(t, by))
extend.definverse(shifted, lambda y, a, x, by: pnp.roll(y - a, -by))

ELEMENTWISE = [
    *(pnp.exp, pnp.expm1, pnp.exp2, pnp.log, pnp.log1p, pnp.log2, pnp.log10, pnp.sqrt, pnp.cbrt, pnp.negative),
    *(pnp.reciprocal, pnp.sinh, pnp.tanh, pnp.arcsin, pnp.arccos, pnp.arctan, pnp.arcsinh, pnp.arctanh, pnp.cumsum),
    *(lax.rsqrt, lax.logistic, lax.erf, lax.erfc, lax.erf_inv, special.ndtr, special.ndtri, special.logit),
    pa.nn.softplus,
    *(
        lambda x: x**3,
        lambda x: (-x) ** -5,
        lambda x: x**2.5,
        lambda x: (-x) ** 7.0,
        lambda x: 3**x,
        lambda x: pnp.arccosh(x + 1),
    ),
]
FUNCTIONS = {
    "arithmetic": lambda x, w: w[0] / (2 - (x * w[1] + 1) / 7) - w[2],
    "views": lambda x, w: pnp.roll(pnp.exp(x).reshape(2, 3).T[::-1, None].ravel(), 2) * w[0],
    "permutation": lambda x, w: pnp.log(x[ORDER]) * w[0],
    "split by indices": lambda x, w: pnp.concatenate([x[ORDER[:3]], x[ORDER[3:]] * w]),
    "elements": lambda x, w: pnp.stack([x[0], *(x[k] + w[0] * x[k - 1] ** 2 for k in range(1, 6))]),
    "coupling": lambda x, w: functools.reduce(coupling, [w, 2 * w, -w], x),
    "interleaved": interleaved,
    "updates": lambda x, w: x.at[3:].add(pnp.sin(x[:3]) * w).at[0].multiply(2.0),
    "updated rows": lambda x, w: (y := x.reshape(2, 3)).at[1].set(y[1] * pnp.exp(y[0] * w)).ravel(),
    "one row from another": lambda x, w: (y := x.reshape(3, 2)).at[0].add(y[1] ** 2 * w[0]).ravel(),
    "scattered": lambda x, w: pnp.zeros(6).at[ORDER].set(x * w[0]).at[ORDER[:3] // 3].add(w),
    "leapfrog": leapfrog,
    "traced steps": lambda x, w: leapfrog(x, w, (w[0] * 10).astype(int)),
    "nested loops": lambda x, w: lax.fori_loop(0, 2, lambda i, x: leapfrog(x, w * i), x),
    "time and outputs": with_time_and_outputs,
    "flow": flow,
    "autoregressive": autoregressive,
    "branch": lambda x, w: lax.cond(w[0] > 0, lambda x: pnp.exp(x) * w[1], pnp.flip, x),
    "calls": lambda x, w: pa.checkpoint(coupling)(pa.jit(coupling)(pa.invertible(coupling)(x, w), w), w),
    "loop in a layer": lambda x, w: pnp.append(
        x[:5], x[5] + lax.while_loop(lambda v: v < 9, lambda v: v * 2 * w[0], x[0])
    ),
    "custom": lambda x, w: cubic(x - 0.5, w[0]) + 1,
    "primitive": lambda x, w: shifted.bind(w[0], pnp.exp(x), by=2),
}


def test_elementwise_functions():
    for f in ELEMENTWISE:
        close(pa.inverse(f)(f(X)), X)


@pytest.mark.sampled(3, seed="name")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_inverse_gives_the_input_back_and_gradients_are_unchanged(name, request):
    f = FUNCTIONS[name]
    y = f(pnp.asarray(X), pnp.asarray(W))
    close(pa.inverse(f, like=X)(y, W), X)

    def gradient(f):
        return pa.value_and_grad(lambda x, w: sum(pnp.sin(leaf).sum() for leaf in pa.tree.leaves(f(x, w))), (0, 1))

    expected = pa.tree.leaves(gradient(f)(X, W))
    for run in [gradient(pa.invertible(f))] + [pa.jit(gradient(pa.invertible(f)))] * in_sample(request, 3):
        for a, b in zip(pa.tree.leaves(run(X, W)), expected, strict=True):
            close(a, b)


@pytest.mark.sampled(4, seed="name")
@pytest.mark.parametrize("name", ["coupling", "leapfrog", "custom"])
def test_other_transformations(name):
    f, batch = FUNCTIONS[name], np.stack([X, X / 2])
    total = lambda f: lambda x: (f(x, W) ** 2).sum()
    for transform, x in (
        (pa.hessian, X),
        (pa.jacfwd, X),
        (lambda f: pa.vmap(pa.grad(f)), batch),
        (lambda f: pa.jacrev(pa.vmap(f)), batch),
    ):
        close(transform(total(pa.invertible(f)))(x), transform(total(f))(x))
    close(pa.vmap(pa.inverse(f), (0, None))(pa.vmap(f, (0, None))(batch, W), W), batch)
    close(pa.jacrev(pa.inverse(f))(f(X, W), W), np.linalg.inv(pa.jacfwd(f)(X, W)))


def test_symbolic_sizes():
    both = pa.jit(
        lambda x: (pa.inverse(coupling)(coupling(x, W), W), pa.grad(lambda x: pa.invertible(coupling)(x, W)[0])(x)),
        shapes="n",
    )
    for x in X, X[:5]:
        close(both(x), (x, pa.grad(lambda x: coupling(x, W)[0])(x)))
    assert both.stats().traces == 1


def test_only_the_ends_are_saved():
    deep = lambda x, w: leapfrog(functools.reduce(coupling, [w] * 5, x), w, 1000)
    y, pull = pa.vjp(pa.invertible(deep), X, W)
    assert sum(leaf.size for leaf in pa.tree.leaves(pull)) == X.size + y.size + W.size
    assert pa.profile(pa.grad(lambda x: pa.invertible(deep)(x, W).sum()), X).peak < 1000


def test_objects_integers_and_like():
    @dataclasses.dataclass
    class Pair:
        left: object
        right: object

    feistel = lambda p: Pair(p.right, p.left ^ (p.right * p.right + 7))
    assert vars(pa.inverse(feistel)(feistel(Pair(pnp.asarray(5), pnp.asarray(9))))) == {"left": 5, "right": 9}
    widen = lambda p: p["a"].astype("float64").reshape(2, 3)
    found = pa.inverse(widen, like={"a": pa.ShapeDtypeStruct((6,), "float32")})(np.ones((2, 3)))
    assert (found["a"].shape, found["a"].dtype) == ((6,), np.float32)
    with pytest.raises(TypeError, match="like="):
        pa.inverse(lambda x: (x, x))((X, X))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: pnp.exp(pnp.sin(x)), "sin at .*test_inverses.py:.*not one-to-one"),
        (lambda x: x * pnp.exp(x), "mul at .*more than one of its operands"),
        (lambda x: x**2, "integer_pow"),
        (lambda x: x.astype("float32").astype("float64"), "convert"),
        (lambda x: pnp.concatenate([x[:3], x[2:5]]), "does not have every element"),
        (lambda x: x[np.array([0, 1, 2, 3, 4, 4])], "no permutation"),
        (lambda x: x.at[np.array([0, 1, 2, 3, 4, 4])].set(x), "no permutation"),
        (lambda x: x.at[ORDER + 1].set(x, mode="drop"), "no permutation"),
        (lambda x: x * 0, "mul at .*not one-to-one"),
        (lambda x: 1**x, "pow at .*not one-to-one"),
        (lambda x: lax.fori_loop(0, 2, lambda _, v: abs(v), x), "abs at .*test_inverses.py:"),
        (lambda x: lax.while_loop(lambda v: v[0] < 9, lambda v: 2 * v, x), "while at"),
        (lambda x: pnp.ones(6), "does not depend on all of its input"),
    ],
)
def test_what_cannot_be_undone_raises(f, message):
    for attempt in pa.inverse(f), pa.grad(lambda x: pa.invertible(f)(x).sum()):
        with pytest.raises(ValueError, match=message):
            attempt(X)


def pendulum(state, k, kept=1.0, steps=5000):
    def step(_, state):
        q, p, cost = state
        p = kept * p - 0.05 * k * pnp.sin(q - 1)
        q = q + 0.05 * p
        return q, p, cost + pnp.cos(q)

    return lax.fori_loop(0, steps, step, state)


def slope(f, *rest, start=(2.5, 0.0, 0.0)):
    return pa.grad(lambda k: f(pa.tree.map(lambda x: x + 0 * k, start), k, *rest)[2])


@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit, lambda f: lambda k: pa.vmap(f)(np.array([k, k]))[0]])
def test_states_that_friction_has_forgotten_are_computed_again(wrap):
    close(wrap(slope(pa.invertible(pendulum), 0.98))(2.0), slope(pendulum, 0.98)(2.0))


def test_a_gradient_is_right_however_much_is_forgotten():
    both = pa.jit(lambda kept: [slope(f, kept)(2.0) for f in (pa.invertible(pendulum), pendulum)])
    np.testing.assert_allclose(*np.transpose([both(kept) for kept in 1 - np.geomspace(1e-5, 0.9, 60)]), rtol=1e-6)


def test_what_has_drifted_keeps_to_the_budget():
    f, expected = pa.jit(slope(pa.invertible(pendulum), 0.999, 100_000)), slope(pendulum, 0.999, 100_000)(2.0)
    pa.config.update("gradient_memory", 50_000)
    try:
        close(f(2.0), expected)
        assert 1000 < pa.profile(f, 2.0).peak < 50_000
    finally:
        pa.config.update("gradient_memory", None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_conservative_system_stores_no_states(dtype):
    gradient = pa.jit(lambda k, start: slope(pa.invertible(pendulum), 1.0, 20_000, start=start)(k))
    for start in (2.5, 0, 0), (0, 0, 0), (1, 0, 0), (1e-9, 1e-20, 0), (2, 1e-12, 1e6):
        before = memory_usage().live
        assert np.isfinite(gradient(dtype(2), tuple(map(dtype, start)))) and memory_usage().peak - before < 20_000


def test_each_array_and_each_example_has_its_own_scale():
    squash = lambda pair: (pair[0], pnp.tanh(pair[1]))
    batched = pa.vmap(pa.invertible(lambda x, a: pnp.tanh(x / a), tolerance=1e-6))
    close(pa.grad(lambda x: pa.invertible(pnp.exp)(x))(1e-15), 1)
    close(pa.grad(lambda x: pa.invertible(squash)((1e9, x))[1])(17.0), np.cosh(17) ** -2)
    close(pa.grad(lambda x: batched(x, np.array([1e9, 1])).sum())(np.array([1e9, 17]))[1], np.cosh(17) ** -2)
    # tanh(17) is 31 roundings short of 1, so the input comes back roughly.
    close(pa.grad(lambda x: pa.invertible(squash, tolerance=np.inf)((1e9, x))[1])(17.0), np.cosh(17) ** -2, rtol=1 / 31)


def test_a_function_that_breaks_down_gives_nan_as_the_plain_one_does():
    found = pa.grad(lambda x: pa.invertible(pnp.sqrt)(x).sum())(np.array([4.0, -1.0, np.nan]))
    close(found, [0.25, np.nan, np.nan])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("f", "edge", "beyond"),
    [
        (pnp.sqrt, 0, -2),
        (lax.rsqrt, np.inf, -2),
        (lambda x: x**0.5, 0, -2),
        (lambda x: 3 * pnp.arcsin(x), 1, 5),
        (pnp.arccos, -1, 4),
        (pnp.arctan, 1, -2),
        (pnp.arccosh, 1, -1),
    ],
)
def test_a_value_outside_the_range_gives_nan(f, edge, beyond, dtype):
    found = pa.inverse(f)(np.array([f(pnp.asarray(edge, dtype)), beyond], dtype))
    np.testing.assert_allclose(found, [edge, np.nan], rtol=1e-6)
