"""Collectives under a named vmap and under pmap, in one process. JAX's named vmap is the oracle."""

import functools
import pickle

import jax
import numpy as np
import pytest
from collective_cases import CASES, REPLICAS, SHAPE
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

rng = np.random.default_rng(0)
X, W = rng.uniform(0.2, 1, (REPLICAS, *SHAPE)), rng.uniform(0.2, 1, SHAPE[1])
close = functools.partial(assert_near, rtol=1e-11, of_largest=1e-12)


def derivatives(library, mapper, case):
    """The values, the gradient from outside, and the gradient inside each replica."""
    f = functools.partial(case, library.lax)
    mapped = functools.partial(mapper, axis_name="i", in_axes=(0, None))
    outside = library.grad(lambda x, w: (mapped(f)(x, w) ** 2).sum(), (0, 1))
    inside = mapped(library.grad(lambda x, w: (f(x, w) ** 2).sum()))
    return lambda x, w: (mapped(f)(x, w), *outside(x, w), inside(x, w))


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", CASES)
def test_collectives_and_their_derivatives_match_jax(name):
    expected = jax.jit(derivatives(jax, jax.vmap, CASES[name]))(X, W)
    for run in derivatives(pa, pa.vmap, CASES[name]), derivatives(pa, pa.pmap, CASES[name]):
        for found, wanted in zip(run(pnp.asarray(X), pnp.asarray(W)), expected, strict=True):
            close(found, wanted)


def test_the_slope_of_a_maximum_is_shared_by_ties():
    total = lambda x: pa.pmap(lambda x: lax.pmax(x, "i") - 3 * lax.pmin(x, "i"), "i")(x)[0]
    close(pa.grad(total)(np.array([2.0, 5, 5, 1])), [0, 0.5, 0.5, -3])


def test_all_to_all_along_another_axis():
    close(pa.pmap(lambda x: lax.all_to_all(x, "i", 0, 1), "i")(X), X.transpose(1, 2, 0))


def test_a_replica_that_is_sent_nothing_gets_zeros():
    close(pa.pmap(lambda x: lax.ppermute(x, "i", [(0, 2), (2, 1)]), "i")(np.array([1.0, 2, 3])), [0, 3, 1])


def test_nested_axes():
    def f(x):
        return lax.psum(x, "i"), lax.psum(x, "j"), lax.pmean(x, ("i", "j")), lax.axis_index(("i", "j"))

    x = rng.normal(size=(2, 3))
    expected = x.sum(0), x.sum(1, keepdims=True), x.mean(), np.arange(6).reshape(2, 3)
    for inner in pa.vmap, pa.pmap:
        for found, wanted in zip(pa.pmap(inner(f, axis_name="j"), "i")(x), expected, strict=True):
            close(found, np.broadcast_to(wanted, x.shape))


def test_an_unnamed_vmap_inside_and_outside():
    gather, x = lambda x: lax.all_gather(x, "i"), rng.normal(size=(2, 3))
    close(pa.pmap(pa.vmap(gather), "i")(x), np.broadcast_to(x.T, (2, 3, 2)))
    close(pa.vmap(pa.pmap(gather, "i"))(x), np.broadcast_to(x[:, None], (2, 3, 3)))


def test_axes_static_arguments_and_closures():
    def f(x, power, w):
        return x**power * w, lax.psum(x, "i")

    x = rng.normal(size=(3, 4))
    mapped = pa.pmap(f, "i", in_axes=(1, None, None), out_axes=(1, None), static_broadcasted_argnums=1)
    scaled, total = mapped(x, 2, 3.0)
    close(scaled, 3 * x**2), close(total, x.sum(1))
    close(pa.grad(lambda w: pa.pmap(lambda x: x * w)(x).sum())(2.0), x.sum())


def test_a_jitted_function_follows_the_axis_that_it_is_called_under():
    centred = pa.jit(lambda x: x - lax.pmean(x, "i") + lax.axis_size("i"))
    for n in 2, 5, 3, 2:
        x = rng.normal(size=n)
        close(pa.vmap(centred, axis_name="i")(x), x - x.mean() + n)


def test_any_number_of_replicas_with_two_compiles():
    mapped = pa.jit(pa.pmap(lambda x: x / lax.psum(x, "i") * lax.psum(1, "i"), "i"))
    for n in range(2, 30):
        x = rng.uniform(1, 2, n)
        close(mapped(x), x / x.mean())
    assert mapped.stats().compiles == 2


def test_a_custom_rule_may_hold_a_collective():
    @pa.custom_vjp
    def shared(x):
        return x

    shared.defvjp(lambda x: (x, None), lambda _, g: (lax.pmean(g, "i"),))
    x = rng.normal(size=4)
    close(pa.pmap(pa.grad(lambda x: shared(x) ** 2), "i")(x), np.full(4, 2 * x.mean()))


def test_a_loop_runs_until_all_replicas_are_done():
    f = lambda x: lax.while_loop(lambda x: lax.pmax(x, "i") > 1, lambda x: x / 2, x)
    close(pa.pmap(f, "i")(np.array([8.0, 1, 3])), [1, 1 / 8, 3 / 8])


def test_pickles():
    close(pickle.loads(pickle.dumps(pa.pmap(pnp.sin)))(W), np.sin(W))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: lax.psum(x, "j"), NameError, "no axis is named 'j' here .there are: 'i'"),
        (lambda x: lax.ppermute(x, "i", [(0, 1), (2, 1)]), ValueError, "receive once"),
        (lambda x: lax.ppermute(x, "i", [(0, 3)]), ValueError, "3 replicas"),
        (lambda x: lax.psum_scatter(x, "i"), pa.ShapeError, "must be the 3 replicas"),
        (lambda x: lax.all_to_all(x, "i", 0, 0, tiled=True), pa.ShapeError, "a multiple of the 3"),
        (lambda x: lax.while_loop(lambda x: x[0] < 9, lambda x: lax.psum(x, "i"), x), TypeError, "Every replica"),
    ],
)
def test_errors(function, error, message):
    with pytest.raises(error, match=message):
        pa.pmap(function, "i")(np.arange(1.0, 13).reshape(3, 4))
