"""`checkpoint` changes the memory that a gradient needs, and nothing else."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import checkpoint_policies as policies
from polyad import lax
from polyad.backends.cpu.python.libraries import memory_usage

X = np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit], ids=["eager", "jit"])
def test_derivatives_are_unchanged(wrap):
    def results(remat, w, x):
        layer = remat(lambda p: {"h": pnp.tanh(w * p["h"]), "count": p["count"] + 1})
        f = lambda x: remat(lambda p: layer(layer(p)))({"h": x, "count": 0})["h"].sum()
        return pnp.vstack([pa.grad(f)(x), pa.hessian(f)(x), pa.vmap(pa.grad(f))(x)]) * f(x)

    run = lambda remat: wrap(lambda w: pa.jacrev(lambda w: results(remat, w, X))(w))(0.7)
    assert_allclose(run(pa.remat), run(lambda f: f), rtol=1e-12)


def test_static_arguments():
    @pa.checkpoint(static_argnums=1)
    def f(x, name):
        return getattr(pnp, name)(x)

    assert_allclose([pa.grad(f)(1.0, "sin"), pa.grad(f)(1.0, name="exp")], [np.cos(1), np.e])
    with pytest.raises(TypeError, match="make it static"):
        pa.checkpoint(f)(1.0, "sin")


def test_sizes_may_be_symbolic_or_depend_on_data():
    f = pa.jit(pa.grad(pa.checkpoint(lambda x: pnp.sin(x[x > 0]).sum() / x.shape[0])), shapes=("(n,)",))
    for x in (X, X[:2], -X[::2]):
        assert_allclose(f(x), np.cos(x) * (x > 0) / len(x))


def step(x, _):
    for _ in range(4):
        x = pnp.sin(x) * pnp.cos(x) + 0.5 * x
    return x, None


def repeat(body, length):
    return lambda x, _=None: lax.scan(body, x, length=length)


def peak_of_gradient(loop):
    gradient, x = pa.jit(pa.grad(lambda x: loop(x)[0].sum())), np.linspace(0, 0.1, 256)
    before = memory_usage().live
    result = np.array(gradient(x))
    return memory_usage().peak - before, result


def test_long_scan_needs_less_memory():
    plain, expected = peak_of_gradient(repeat(step, 900))
    by_step, first = peak_of_gradient(repeat(pa.checkpoint(step), 900))
    by_block, second = peak_of_gradient(repeat(pa.checkpoint(repeat(step, 30)), 30))
    assert_allclose([first, second], [expected] * 2, rtol=1e-9)
    assert by_step < plain / 3
    assert by_block < plain / 10


ROWS, WEIGHTS = np.linspace(0.1, 1, 6).reshape(2, 3), np.cos(np.arange(9.0)).reshape(3, 3)


def gradient(f):
    return pa.jit(pa.value_and_grad(lambda x: f(x, WEIGHTS).sum()), shapes="static")


def layer(x, w):
    a = pa.checkpoint_name(pnp.log1p(x * x), "a")
    b = pa.checkpoint_name(pnp.arctan(a), "b")
    return pnp.sin(pnp.einsum("ij,ij->i", pnp.sin(b @ w), x))[:, None] * x


def in_scan(x, w):
    return lax.scan(lambda x, _: (layer(x, w), None), x, length=3)[0]


def in_while(x, w):
    return lax.while_loop(lambda state: state[0] < 2, lambda state: (state[0] + 1, layer(state[1], w)), (0, x))[1]


def in_cond(x, w):
    return lax.cond(x[0, 0] > 0, layer, lambda x, _: x, x, w)


@pytest.mark.parametrize("f", [layer, in_scan, in_cond])
@pytest.mark.parametrize(
    ("policy", "repeated"),
    [
        (None, "log1p atan matmul rows"),
        (policies.nothing_saveable, "log1p atan matmul rows"),
        (policies.everything_saveable, ""),
        (policies.dots_saveable, "log1p"),
        (policies.dots_with_no_batch_dims_saveable, "log1p rows"),
        (policies.save_only_these_names("a"), "atan matmul rows"),
        (policies.save_any_names_but_these("a"), "log1p matmul rows"),
        (policies.save_anything_except_these_names("a"), ""),
        (policies.save_from_both_policies(policies.dots_saveable, policies.save_only_these_names("a")), ""),
    ],
)
def test_a_policy_decides_what_is_computed_again(f, policy, repeated):
    before, after = (gradient(g).lower(ROWS).as_text() for g in (f, pa.checkpoint(policy=policy)(f)))
    patterns = {
        "log1p": r"= log1p\(",
        "atan": r"= atan\(",
        "matmul": r"\[2, 3\] = contract",
        "rows": r"\[2\] = contract",
    }
    more = [name for name, p in patterns.items() if len(re.findall(p, after)) > len(re.findall(p, before))]
    assert more == repeated.split()


@pytest.mark.parametrize("f", [layer, in_scan, in_while, in_cond])
def test_a_policy_changes_no_result(f):
    policy = policies.save_from_both_policies(policies.dots_saveable, policies.save_only_these_names("b"))
    assert_allclose(gradient(pa.checkpoint(f, policy=policy))(ROWS)[1], gradient(f)(ROWS)[1], rtol=1e-12)


def test_names_and_policies_refuse_what_they_cannot_use():
    with pytest.raises(TypeError, match="each name as a str"):
        policies.save_only_these_names(["a", "b"])
    with pytest.raises(TypeError, match="must be a str"):
        pa.checkpoint_name("a", X)
    with pytest.raises(TypeError, match="policy must be a function"):
        pa.checkpoint(pnp.sin, policy="dots")
