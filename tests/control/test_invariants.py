"""A loop's derivative never saves, trip by trip, an array that is the same on every trip."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import checkpoint_policies as policies
from polyad import lax
from polyad.backends.cpu.python.libraries import memory_usage

N, STEPS = 64, 200
rng = np.random.default_rng(0)
W, X, DIRECTION = rng.normal(0, 1 / N, (N, N)), rng.normal(size=N), rng.normal(size=(N, N))


def step(x, w):
    return x + 0.01 * pnp.tanh(w @ x)


def derived(x, w):
    return step(x, pnp.sin(w @ w))


def leapfrog(x, w):
    q, p = x[: N // 2], x[N // 2 :]
    p = p + 0.01 * pnp.tanh(pnp.sin(w)[::2, ::2] @ q)
    return pnp.concatenate([q + 0.01 * p, p])


with_vjp = pa.custom_vjp(step)
with_vjp.defvjp(lambda x, w: pa.vjp(pa.checkpoint(step), x, w), lambda pull, cotangent: pull(cotangent))
with_jvp = pa.custom_jvp(derived)
with_jvp.defjvp(lambda primals, tangents: pa.jvp(pa.checkpoint(derived), primals, tangents))


def solved(x, w):
    solve = lambda matvec, b: 2 * b - matvec(b)  # To first order in a small matrix.
    return lax.custom_linear_solve(lambda v: v + 1e-4 * pnp.sin(w) @ v, x, solve, solve)


def layers(x, w):
    return lax.scan(lambda x, w: (derived(x, w), None), x, pnp.stack([w, w.T]))[0]


def indexed_layers(x, w):
    return lax.fori_loop(0, 2, lambda k, x: step(x, pnp.stack([w, w.T])[k]), x)


STEP = {
    "checkpoint": pa.checkpoint(step),
    "closed over": lambda x, w: pa.checkpoint(lambda x: derived(x, w))(x),
    "policy": pa.checkpoint(derived, policy=policies.dots_saveable),
    "invertible": pa.invertible(leapfrog),
    "jit": pa.jit(pa.checkpoint(derived)),
    "custom_vjp": with_vjp,
    "custom_jvp": with_jvp,
    "linear solve": solved,
    "cond": lambda x, w: lax.cond(x[0] < x[1], pa.checkpoint(step), derived, x, w),
    "layers": layers,
    "indexed layers": indexed_layers,
}


def counted(f, x, w, steps=STEPS):
    return lax.fori_loop(0, steps, lambda _, x: f(x, w), x)


def carried(wrap):
    return lambda f, x, w: lax.fori_loop(0, STEPS, lambda _, s: wrap(lambda s: (f(*s), s[1]))(s), (x, w))[0]


LOOP = {
    "while": lambda f, x, w: lax.while_loop(lambda s: s[0] < STEPS, lambda s: (s[0] + 1, f(s[1], w)), (0, x))[1],
    "map": lambda f, x, w: lax.map(lambda a: f(a * x, w), pnp.linspace(0, 1, STEPS)),
    "nested": lambda f, x, w: counted(lambda x, w: counted(f, x, w, 2), x, w),
    "vmap": lambda f, x, w: pa.vmap(lambda x: counted(f, x, w))(pnp.stack([x, -x])),
    "carried through checkpoint": carried(pa.checkpoint),
    "carried through cond": carried(lambda f: lambda s: lax.cond(s[0][0] < 9, f, lambda s: s, s)),
    "second derivative": lambda f, x, w: pa.grad(lambda x: pnp.sin(counted(f, x, w)).sum())(x),
}


def check(function):
    loss = pa.jit(lambda x, w: pnp.sin(function(x, w)).sum())
    gradient, before = pa.jit(pa.grad(loss, (0, 1))), memory_usage().live
    found = gradient(X, W)
    assert memory_usage().peak - before < STEPS * W.nbytes / 2
    ahead, behind = (loss(X + h, W + h * DIRECTION) for h in (1e-6, -1e-6))
    assert_allclose(found[0].sum() + np.vdot(found[1], DIRECTION), (ahead - behind) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("name", STEP)
def test_whatever_holds_the_step(name):
    check(lambda x, w: counted(STEP[name], x, w))


@pytest.mark.parametrize("name", LOOP)
def test_whatever_repeats_it(name):
    check(lambda x, w: LOOP[name](STEP["cond" if name in ("nested", "vmap") else "policy"], x, w))


def test_a_matrix_in_the_state_of_an_invertible_step():
    check(lambda x, w: carried(pa.invertible)(leapfrog, x, w))


def test_an_invertible_loop_inside_a_loop_saves_none_of_its_steps():
    stretch = pa.invertible(lambda x, w: counted(leapfrog, x, w, N))
    check(lambda x, w: counted(stretch, x, 1e-5 * w))  # A weak force, or no difference could follow the long path.
