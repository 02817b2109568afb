"""Taylor mode against nested `jvp` for every case of the laws, and against mpmath and JAX at high orders."""

import math

import jax
import mpmath
import numpy as np
import pytest
from covering import in_sample
from jax.experimental import jet as their_jet
from laws import CASES, laws
from laws.case import Subject

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.scipy import special


def along_line(f, x, order):
    return pa.jet(f, (x,), ([pnp.ones_like(x), *[pnp.zeros_like(x)] * (order - 1)],))[1]


def by_jvp(f, order):
    """The derivatives of a function of a number, at zero."""
    found = []
    for _ in range(order):
        f = lambda s, f=f: pa.jvp(f, (s,), (1.0,))[1]
        found.append(f(0.0))
    return found


def subjects():
    for case in CASES:
        doubles = [Subject(case, dtype) for dtype in case.dtypes if dtype in ("float64", "complex128")]
        yield from (pytest.param(subject, id=case.name) for subject in doubles[:1] if laws.differentiable(subject))


@pytest.mark.sampled(6, seed="subject")
@pytest.mark.parametrize("subject", list(subjects()))
def test_every_case_matches_nested_jvp(subject):
    derivatives = laws.Derivatives(subject)
    ((_, arrays),) = laws.samples(derivatives.operands, [{"n": 3, "m": 2, "k": 2}])
    f, x, v = derivatives.split(list(map(pnp.asarray, arrays)))
    with pa.disable_jit():
        found = pa.jet(f, (x,), ([v, [2 * t for t in v], [0 * t for t in v]],))[1]
        expected = by_jvp(lambda s: f([a + (s + s * s) * t for a, t in zip(x, v, strict=True)]), 3)
    for ours, theirs in zip(found, zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9 * np.abs(theirs).max(initial=1))


FUNCTIONS = {
    "exp of sin": (lambda x: pnp.exp(pnp.sin(x)), lambda x: mpmath.exp(mpmath.sin(x))),
    "tan": (pnp.tan, mpmath.tan),
    "tanh": (pnp.tanh, mpmath.tanh),
    "arcsin": (pnp.arcsin, mpmath.asin),
    "arctan2": (lambda x: pnp.arctan2(x, 1 + x * x), lambda x: mpmath.atan2(x, 1 + x * x)),
    "log1p": (pnp.log1p, mpmath.log1p),
    "power": (lambda x: x**x, lambda x: x**x),
    "root": (lambda x: pnp.sqrt(1 + x**3) / pnp.cbrt(x), lambda x: mpmath.sqrt(1 + x**3) / mpmath.cbrt(x)),
    "softplus": (pa.nn.softplus, lambda x: mpmath.log(1 + mpmath.exp(x))),
    "erf": (special.erf, mpmath.erf),
    "gammaln": (special.gammaln, mpmath.loggamma),
}


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_high_orders_match_mpmath_at_a_polynomial_cost(name):
    ours, theirs = FUNCTIONS[name]
    with mpmath.workdps(40):
        expected = list(map(float, mpmath.diffs(theirs, mpmath.mpf(0.375), 14)))[1:]
    np.testing.assert_allclose(along_line(ours, 0.375, 14), expected, rtol=1e-10)
    short, long = (str(pa.make_program(lambda x, n=n: along_line(ours, x, n))(0.375)).count("\n") for n in (7, 14))
    assert long < 2**3.5 * short


@pytest.mark.parametrize("factorial_scaled", [True, False])
def test_a_network_matches_jax(factorial_scaled):
    def network(xp):
        return lambda w, x: {"loss": xp.log(xp.exp(xp.tanh(x @ w)).sum(1)).max(), "x": x**2}

    rng = np.random.default_rng(0)
    primals, series = (rng.normal(size=(3, 3)),) * 2, [list(rng.normal(size=(4, 3, 3))) for _ in range(2)]
    found = pa.jit(lambda *args: pa.jet(network(pnp), *args, factorial_scaled))(primals, series)
    expected = their_jet.jet(network(jax.numpy), primals, series, factorial_scaled)
    assert pa.tree.structure(found) == pa.tree.structure(expected)
    for ours, theirs in zip(pa.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def newton(a):
    return lax.while_loop(lambda x: abs(x * x - a) > 1e-15, lambda x: (x + a / x) / 2, 1.0)


@pa.custom_jvp
def root_by_rule(a):
    return lax.stop_gradient(pnp.sqrt(a))


root_by_rule.defjvp(lambda a, t: (r := root_by_rule(*a), lax.cond(r > 0, lambda: t[0] / (2 * r), lambda: t[0])))

ROOTS = {
    "scan": lambda a: lax.scan(lambda x, _: ((x + a / x) / 2, x), 1.0, length=12)[1][-1],
    "while": lambda a: lax.fori_loop(0, 4, lambda _, x: (x + a / x) / 2, newton(a)),
    "cond": lambda a: lax.cond(a > 0, pnp.sqrt, lambda _: 0.0, a),
    "calls": pa.jit(pa.checkpoint(pnp.sqrt)),
    "gradient": pa.grad(lambda a: a**1.5 / 1.5),
    "rule": root_by_rule,
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ROOTS)
def test_control_flow_and_other_transformations(name, request):
    x = np.array([2.25, 0.25])
    expected = np.array([math.prod(0.5 - j for j in range(k)) * x ** (0.5 - k) for k in range(1, 6)])
    series = lambda x: pnp.stack(along_line(ROOTS[name], x, 4))
    np.testing.assert_allclose(series(x[0]), expected[:4, 0], rtol=1e-10)
    if in_sample(request, 3):
        np.testing.assert_allclose(pa.jit(pa.vmap(series, out_axes=1))(x), expected[:4], rtol=1e-10)
        np.testing.assert_allclose(pa.grad(lambda x: series(x)[-1])(x[0]), expected[4, 0], rtol=1e-10)
        np.testing.assert_allclose(along_line(lambda x: series(x)[1], x[0], 2), expected[2:4, 0], rtol=1e-10)


@pytest.mark.parametrize("around", [lambda f: f, pa.jit])
def test_singular_points(around):
    assert list(map(float, around(lambda x: along_line(lambda x: x**3.0 + x**2, x, 5))(0.0))) == [0, 2, 6, 0, 0]
    guarded = lambda x: pnp.where(x > 0, pnp.sqrt(x), x * x)
    assert list(map(float, around(lambda x: along_line(guarded, x, 3))(-1.0))) == [-2, 2, 0]
    still = around(lambda x: pa.jet(lambda x: pnp.sqrt(x).sum(), (x,), ([np.array([0.0, 1.0]), np.zeros(2)],))[1])
    assert list(map(float, still(np.array([0.0, 1.0])))) == [0.5, -0.25]


def test_effects_happen_once_and_sizes_stay_symbolic():
    seen = []

    @pa.custom_jvp
    def loud(x):
        pa.debug.callback(lambda: seen.append(1))
        return pnp.exp(x)

    loud.defjvp(lambda x, t: (y := loud(*x), y * t[0]))
    f = pa.jit(lambda x: along_line(lambda x: loud(x[x < 1]).sum(), x, 3), shapes=("(n,)",))
    for n in 2, 5:
        np.testing.assert_allclose(f(np.arange(n) / 2), 1 + math.exp(0.5))
    assert (len(seen), f.stats().traces) == (2, 1)


def test_refusals():
    with pytest.raises(ValueError, match="one length"):
        pa.jet(pnp.add, (1.0, 1.0), ([1.0], [1.0, 0.0]))
    with pytest.raises(TypeError, match="list of derivatives"):
        pa.jet(pnp.sin, (1.0,), (1.0,))
    with pytest.raises(pa.ShapeError, match="series"):
        pa.jet(pnp.sin, (np.ones(2),), ([np.ones(3)],))
    with pytest.raises(TypeError, match="callback has no derivative"):
        along_line(lambda x: pa.pure_callback(np.sin, x, x), 1.0, 2)
    with pytest.raises(TypeError, match="drop its series"):
        along_line(math.sin, 1.0, 2)
