"""Derivatives where zero meets infinity. Each value is a limit worked out on paper."""

import itertools
import math

import numpy as np
import pytest
from laws import singular

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, nn, sparse, te
from polyad.scipy.special import logsumexp

ORIGIN, MASK = np.zeros(2), np.array([True, False, True])
EDGE = np.array([1.0, 0.0, 4.0])


def first(f):
    return {"reverse": pa.jacrev(f), "forward": pa.jacfwd(f)}


def second(f):
    return {f"{outer} over {inner}": h for inner, g in first(f).items() for outer, h in first(g).items()}


def results(order, f, x):
    for mode, d in order(f).items():
        yield mode, np.asarray(d(pnp.asarray(x)))
        yield mode + ", compiled", np.asarray(pa.jit(d)(x))


def matern(scale_and_shift):
    points = pnp.array([0.0, 1.0]) * scale_and_shift[0] + scale_and_shift[1]
    r = pnp.sqrt((points[:, None] - points) ** 2)
    return pnp.sum((1 + r) * pnp.exp(-r))


def sheared(t):
    return pnp.eye(2) + t * np.array([[0.0, 1.0], [1.0, 0.0]])


def exponential_by_eigenvectors(t):
    w, v = pnp.linalg.eigh(sheared(t))
    return ((v * pnp.exp(w)) @ v.T)[0, 1]


# The chain rule cannot find these limits, so NaN or infinity is honest. Another finite number is not.
TRUE_OR_NOT_FINITE = {
    "cos of sqrt": (first, lambda x: pnp.cos(pnp.sqrt(x)), 0.0, -0.5),
    "square of sqrt": (first, lambda x: pnp.sqrt(x) ** 2, 0.0, 1.0),
    "cbrt of cube": (first, lambda x: pnp.cbrt(x**3), 0.0, 1.0),
    "exp of log": (first, lambda x: pnp.exp(pnp.log(x)), 0.0, 1.0),
    "resistors in parallel": (first, lambda x: 1 / (1 + 1 / x), 0.0, 1.0),
    "square of arccos": (first, lambda x: pnp.arccos(x) ** 2, 1.0, -2.0),
    "mixture with an empty part": (first, lambda w: pnp.logaddexp(pnp.log(w) + 1, pnp.log1p(-w)), 0.0, math.e - 1),
    "logsumexp of log": (first, lambda p: logsumexp(pnp.log(p)), np.array([0.0, 1.0]), [1.0, 1.0]),
    "softplus past overflow": (first, lambda x: pnp.log1p(pnp.exp(x)), 800.0, 1.0),
    "log of sigmoid past underflow": (first, lambda x: pnp.log(nn.sigmoid(x)), -800.0, 1.0),
    "matrix function at equal eigenvalues": (first, exponential_by_eigenvectors, 0.0, math.e),
    "curvature of a squared norm": (second, lambda x: pnp.linalg.norm(x) ** 2, ORIGIN, 2 * np.eye(2)),
    "curvature of a squared hypot": (second, lambda x: pnp.hypot(x[0], x[1]) ** 2, ORIGIN, 2 * np.eye(2)),
    "curvature of a norm of squares": (second, lambda x: pnp.linalg.norm(x * x), np.zeros(1), [[2.0]]),
    "curvature of the root of a fourth power": (second, lambda x: pnp.sqrt((x**2) ** 2), 0.0, 2.0),
    "running logsumexp of log": (first, lambda p: lax.cumlogsumexp(pnp.log(p))[1], np.array([0.0, 1.0]), [1.0, 1.0]),
    "curvature of a squared modulus": (second, lambda x: abs(x[0] + 1j * x[1]) ** 2, ORIGIN, 2 * np.eye(2)),
}  # fmt: skip

# Here the zero is structural: the infinite slope lies on no path from the argument to the result.
EXACT = {
    "branch not picked": (first, lambda x: pnp.where(x > 0, pnp.sqrt(x), 2 * x), -1.0, 2.0),
    "branch not picked, twice": (second, lambda x: pnp.where(x > 0, x * pnp.log(x), x * x), 0.0, 2.0),
    "branch not picked, negated": (first, lambda x: pnp.where(x > 0, 1 - 3 * pnp.sqrt(x), x), 0.0, 1.0),
    "side of maximum not picked": (first, lambda x: pnp.maximum(pnp.log(x), x - 5), 0.0, 1.0),
    "clipped before a root": (first, lambda x: pnp.sqrt(nn.relu(x)), -1.0, 0.0),
    "cond under vmap": (
        first,
        pa.vmap(lambda x: lax.cond(x > 0, pnp.sqrt, pnp.sin, x)),
        np.array([0.0, 4.0]),
        [[1, 0], [0, 0.25]],
    ),
    "element never read": (first, lambda x: pnp.sqrt(x)[1:].sum(), np.array([0.0, 4.0]), [0.0, 0.25]),
    "masked out of a sum": (
        first,
        lambda x: pnp.sum(pnp.log(x), where=MASK),
        np.array([1.0, 0.0, 2.0]),
        [1.0, 0.0, 0.5],
    ),
    "weight that is a constant zero": (
        first,
        lambda x: pnp.sum(MASK * pnp.sqrt(x)),
        np.array([1.0, 0.0, 4.0]),
        [0.5, 0.0, 0.25],
    ),
    "entries beside an infinite one": (first, pnp.sqrt, np.array([0.0, 4.0]), [[math.inf, 0.0], [0.0, 0.25]]),
    # A function of x**2 is even, so its slope at 0 is 0 if it has one. That covers a distance matrix's diagonal.
    "distance to itself": (first, matern, np.array([1.0, 0.0]), [-2 / math.e, 0.0]),
    "slope of a norm at the origin": (first, lambda x: pnp.linalg.norm(x) ** 2, ORIGIN, [0.0, 0.0]),
    "root of a dot product": (first, lambda x: pnp.sqrt(x @ x), ORIGIN, [0.0, 0.0]),
    "constant zero over something": (first, lambda x: pnp.sum(MASK / (1 + pnp.sqrt(x))), EDGE, [-1 / 8, 0, -1 / 36]),
    "constant zeros of a matrix": (first, lambda x: np.diag(MASK) @ pnp.sqrt(x), EDGE, np.diag([0.5, 0, 0.25])),
    "row of NaN data": (
        first, lambda w: pnp.where(MASK, pnp.tanh(np.array([[1.0], [np.nan], [2]]) @ w), 0).sum(), np.zeros(1), [3]
    ),
    "running maximum not picked": (first, lambda x: lax.cummax(pnp.sqrt(x)).sum(), EDGE, [1, 0, 0.25]),
    "running product before an infinity": (first, lambda x: pnp.cumprod(1 / x)[0], EDGE, [-1, 0, 0]),
    "scattered maximum not picked": (
        first, lambda x: pnp.zeros(2).at[np.array([0, 0, 1])].max(pnp.sqrt(x)).sum(), EDGE, [0.5, 0, 0.25]
    ),
    "infinite curvature not picked": (second, lambda x: pnp.where(x > 0, x**1.5, x * x), 0.0, 2.0),
}  # fmt: skip


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", TRUE_OR_NOT_FINITE)
def test_a_finite_derivative_is_the_true_one(name):
    order, f, x, want = TRUE_OR_NOT_FINITE[name]
    for mode, got in results(order, f, x):
        assert np.all(np.isclose(got, want, atol=0) | ~np.isfinite(got)), f"{mode}: got {got}, want {want}"


@pytest.mark.parametrize("name", EXACT)
def test_a_structural_zero_stays_zero(name):
    order, f, x, want = EXACT[name]
    for mode, got in results(order, f, x):
        assert np.allclose(got, want, atol=0), f"{mode}: got {got}, want {want}"


def with_rule(backward):
    f = pa.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, x), lambda x, cotangent: (backward(x, cotangent),))
    return f


doubled = pa.custom_jvp(lambda x: 2 * x)
doubled.defjvp(lambda x, t: (doubled(*x), pa.jvp(lambda x: 2 * x, x, t)[1]))

# Each is the identity, and lies between a slope and what decides whether that counts.
BETWEEN = {
    "jit": pa.jit(lambda x: 0 - (0 - x)),
    "checkpoint": pa.checkpoint(lambda x: 2 * x / 2),
    "scan": lambda x: lax.scan(lambda c, v: (c, v * c), 1.0, x)[1],
    "carry": lambda x: lax.fori_loop(0, 3, lambda i, y: y.at[i].set(x[i]), pnp.zeros(3)),
    "while": lambda x: lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, -s[1]), (0, x))[1],
    "map": lambda x: lax.map(lambda i: x[i], np.arange(3)),
    "switch": lambda x: lax.switch(1, [pnp.zeros_like, lambda x: x[::-1][::-1]], x),
    "filter": lambda x: pnp.zeros(3).at[x >= 0].set(x[x >= 0]),
    "pad and join": lambda x: pnp.concatenate([pnp.pad(x[:1], 1), x[1:]])[np.array([1, 3, 4])],
    "product": lambda x: (x[:, None] * np.ones(2)) @ np.full(2, 0.5),
    "solve": lambda x: pnp.linalg.solve(np.eye(8), pnp.ones((8, 1)) * x)[0],
    "fft": lambda x: pnp.fft.fft(x[:, None] * np.ones(2))[:, 0].real / 2,
    "narrow and complex": lambda x: (x.astype("f4") * 1j).imag.astype(x.dtype),
    "rule with a derivative in it": lambda x: doubled(x) / 2,
    "backward rule": with_rule(lambda x, c: 2 * c / 2),
    "backward rule with a vjp": with_rule(lambda x, c: pa.jit(lambda c: pa.vjp(pnp.exp, 0 * x)[1](c)[0])(c)),
}  # fmt: skip


@pytest.mark.sampled(3, seed="name")
@pytest.mark.parametrize("name", BETWEEN)
def test_both_kinds_of_zero_keep_their_kind(name):
    """The first is on the side that is not picked, and the second is the slope of the cosine."""
    f = lambda x: pnp.where(np.array([False, True, True]), pnp.cos(BETWEEN[name](pnp.sqrt(x))), 0)
    x, ones = np.array([0.0, 0.0, 4.0]), np.ones(3)
    gradient, tangent = pa.grad(lambda x: f(x).sum()), lambda x: pa.jvp(f, (x,), (ones,))[1]
    for derivative in gradient, tangent, pa.jit(gradient), pa.jit(tangent), pa.grad(pa.jit(lambda x: f(x).sum())):
        np.testing.assert_allclose(derivative(x), [0, np.nan, -math.sin(2) / 4], rtol=1e-6)


def guarded(x):
    return pnp.where(x > 0, x**1.5, x * x).sum()


def test_every_way_to_mix_eager_and_compiled_derivatives():
    x, summed = np.array([-1.0, 0.0, 4.0]), lambda f: lambda x: f(x).sum()
    for outer, middle, inner in itertools.product([lambda f: f, pa.jit], repeat=3):
        slope = middle(pa.grad(inner(guarded)))
        for second in pa.grad(summed(slope)), lambda x, slope=slope: pa.jvp(slope, (x,), (np.ones(3),))[1]:
            np.testing.assert_allclose(outer(second)(x), [2, 2, 0.375])
    _, linear = pa.linearize(guarded, x)
    np.testing.assert_allclose(pa.linear_transpose(linear, x)(1.0)[0], [-2, 0, 3])
    np.testing.assert_allclose(sparse.hessian(guarded)(x).diagonal(), [2, 2, 0.375])
    np.testing.assert_allclose(te.jacobian(guarded)(x), [-2, 0, 3])


@pytest.mark.parametrize("run", [lambda f: f, pa.jit])
def test_a_rule_that_hides_nans_never_sees_one_that_is_not_there(run):
    cleaned = with_rule(lambda x, c: pnp.nan_to_num(c))
    assert run(pa.grad(lambda x: guarded(cleaned(x))))(np.array([-1.0, 4.0])).tolist() == [-2, 3]


def test_a_rule_in_numpy_invents_no_structural_zero_and_loses_no_later_one():
    through = with_rule(lambda x, c: np.array(c))
    assert np.isnan(pa.grad(lambda x: pnp.cos(through(pnp.sqrt(x))))(0.0))
    assert pa.grad(lambda x: through(guarded(x)))(-1.0) == -2


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("place", [0, 31, 32, 66])
def test_a_nan_anywhere_in_a_stored_result_is_found(dtype, place):
    data, chosen = np.ones(67, dtype), np.arange(67) != place
    data[place] = np.nan
    loss = lambda w: pnp.where(chosen, w[np.arange(67)[::-1]][::-1] * data, 0).sum().real
    np.testing.assert_array_equal(pa.jit(pa.grad(loss))(np.ones(67, dtype)), chosen)


def test_a_result_is_a_plain_number():
    for derivative in pa.grad(guarded), lambda x: pa.jvp(pnp.sqrt, (x,), (0.0,))[1]:
        assert np.isnan(derivative(0.0) * np.inf) and np.isnan(pa.jit(lambda x, d=derivative: d(x) * np.inf)(0.0))


@pytest.mark.parametrize("backend", ["cpu", "xla"])
def test_masks_are_compiled_only_after_a_nan_and_then_kept(backend):
    gradient, compiles = pa.jit(pa.grad(guarded), shapes="static", backend=backend), []
    for x, slope in (4.0, 3), (4.0, 3), (-1.0, -2), (4.0, 3), (-1.0, -2):
        assert gradient(np.full(37 + len(backend), x)).tolist() == [slope] * (37 + len(backend))
        compiles.append(gradient.stats().compiles)
    assert compiles == [1, 1, 2, 2, 2] and gradient.stats().traces == 1


@pytest.mark.parametrize("run", [lambda f: f, pa.jit])
def test_an_effect_happens_once(run):
    seen = []

    def step(i, x):
        pa.debug.callback(seen.append, i)
        return x - pa.grad(guarded)(x)

    assert run(lambda x: lax.fori_loop(0, 2, step, x))(1.0) == 0.5 and seen == [0, 1]


@pytest.mark.sampled(18, seed="seed")
@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("length", [2, 3])
def test_compositions_at_singular_points(length, seed):
    singular.a_finite_derivative_is_the_true_one(singular.compositions(50, length, seed), lambda f: f)


@pytest.mark.sampled(6, seed="seed")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("backend", ["cpu", "xla"])
def test_compiled_compositions_at_singular_points(backend, seed):
    chains = singular.compositions(12, 2, 100 + seed)
    singular.a_finite_derivative_is_the_true_one(chains, lambda f: pa.jit(f, backend=backend))


COUPLING = np.array([[1, 0.2], [0.2, 1]])


def root_or_itself(y):
    return pnp.where(y > 0, pnp.sqrt(y), y)


def richardson(matvec, b):
    is_far = lambda x: pnp.linalg.norm(b - matvec(x)) > 1e-12
    return lax.while_loop(is_far, lambda x: x + b - matvec(x), pnp.zeros_like(b))


def until_close(matvec, b):
    is_far = lambda x: ~pnp.allclose(matvec(x), b, rtol=1e-12)
    return lax.while_loop(is_far, lambda x: x + b - matvec(x), pnp.zeros_like(b))


def on_the_host(_, b):
    return pa.pure_callback(
        lambda b: np.linalg.solve(COUPLING, np.asarray_chkfinite(b)), b, b, vmap_method="sequential"
    )


@pytest.mark.sampled(3, seed="solver")
@pytest.mark.parametrize("solver", [richardson, until_close, on_the_host])
def test_the_users_solver_never_sees_a_nan_of_a_derivative(solver):
    solve = lambda b: lax.custom_linear_solve(lambda v: COUPLING @ v, b, solver, symmetric=True)
    for mode, slope in results(first, lambda b: root_or_itself(solve(b)).sum(), COUPLING @ [4.0, -1]):
        np.testing.assert_allclose(slope, np.linalg.solve(COUPLING, [0.25, 1]), err_msg=mode)
    for mode, slope in results(first, lambda b: solve(pnp.cos(pnp.sqrt(b))).sum(), ORIGIN):
        assert np.isnan(slope).all(), mode


@pytest.mark.parametrize("run", [lambda f: f, pa.jit])
def test_a_rule_never_sees_the_nan_of_an_absent_tangent(run):
    tidy = pa.custom_jvp(lambda x: x)
    tidy.defjvp(lambda x, t: (x[0], pnp.nan_to_num(t[0])))
    slope = run(lambda b: pa.jvp(lambda b: tidy(pnp.sqrt(b).sum()), (b,), (np.array([1.0, 0]),))[1])
    assert slope(np.array([4.0, 0])) == 0.25


@pytest.mark.parametrize("run", [lambda f: f, pa.jit])
def test_the_zero_that_a_rule_computes_is_a_plain_one(run):
    cube = pa.custom_jvp(lambda x: x**3)
    cube.defjvp(lambda x, t: (cube(*x), pa.jvp(lambda e: (x[0] + e * t[0]) ** 3, (0.0,), (1.0,))[1]))
    slopes = run(lambda x: pa.jvp(lambda x: pnp.cbrt(pnp.stack([cube(x), x + 1])), (x,), (1.0,))[1])(0.0)
    np.testing.assert_allclose(slopes, [np.nan, 1 / 3])


def test_a_cotangent_that_a_rule_keeps_is_plain_numbers_afterwards():
    kept, hook = [], pa.custom_vjp(lambda x: x)
    hook.defvjp(lambda x: (x, None), lambda _, c: (kept.extend([c, 2 * c]) or c,))
    pa.grad(lambda x: hook(x)[0])(np.ones(2))
    for c in kept:
        np.testing.assert_equal(np.asarray(c / c), [1, np.nan])
        np.testing.assert_allclose(pa.grad(lambda x: pnp.cbrt(x**3).sum())(c), [1, np.nan])


@pytest.mark.parametrize("bad", [0.5, np.nan])
def test_a_convolution_with_unpicked_outputs(bad):
    x, w = np.array([-3.0, -2, -1, 2, 3, 4, bad]), np.array([1.0, 0.5])
    loss = lambda y: root_or_itself(y)[:-1].sum()
    found = pa.jit(pa.grad(lambda x, w: loss(pnp.convolve(x, w, "valid")), (0, 1)))(x, w)
    y = np.convolve(x[:-1], w, "valid")
    c = np.where(y > 0, 0.5 / np.sqrt(abs(y)), 1)
    np.testing.assert_allclose(found[0], [*np.convolve(c, w[::-1]), 0])
    np.testing.assert_allclose(found[1], [c @ x[1:-1], c @ x[:-2]])
