"""Sizes that depend on data and leave a branch, against Python's `if` on NumPy's arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

X = np.array([0.5, -1.0, 2.0, 1.5, -0.25, 0.75])
STEP = np.linspace(-1, 2, 6)


def plain_switch(k, branches, *operands):
    return branches[k](*operands)


def twice_filtered(xp, x):
    y = xp.sin(x[x > 0]) * x.sum()
    return xp.cumsum(y[y > y.mean()] ** 2)


def with_a_short_part(xp, x):
    y = x[x > 0]
    steps = xp.convolve(y, xp.ones(2), "valid")
    return xp.concatenate([steps[steps > 3], steps**2])


def nested(xp, switch, x):
    inner = switch((x[0] > 0).astype(int), [lambda: x[x < 0], lambda: x[x > 1] ** 3])
    return xp.outer(x[:2], inner[inner > 4])


# Each takes the namespace, its `switch`, the index and the array.
CASES = {
    "filter or all": lambda xp, switch, k, x: switch(k, [lambda x: x**3, lambda x: xp.exp(x[x > 0])], x),
    "empty": lambda xp, switch, k, x: switch(k, [lambda: x[x > 9], lambda: x[x < 1] ** 2]),
    "outer masks": lambda xp, switch, k, x: switch(k, [lambda a, b: a**2, lambda a, b: b**3], x[x > 0], x[x < 0]),
    "in a chain": lambda xp, switch, k, x: switch(k, [lambda: twice_filtered(xp, x), lambda: with_a_short_part(xp, x)]),
    "nested": lambda xp, switch, k, x: switch(k, [lambda: xp.ones((2, 7)), lambda: nested(xp, switch, x)]),
    "checks": lambda xp, switch, k, x: switch(
        k, [lambda: x[x < 0] * x[:2], lambda: x[x > 0].reshape(2, 2)[1] * x[x > 1]]
    ),
}


def differences(f):
    return (f(X + 1e-6 * STEP) - f(X - 1e-6 * STEP)) / 2e-6, (f(X + 1e-4 * STEP) - 2 * f(X) + f(X - 1e-4 * STEP)) / 1e-8


@pytest.mark.sampled(3, seed="name")
@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    def f(k, x):
        return CASES[name](pnp, lax.switch, k, x)

    @pa.jit
    def everything(k, x):
        return pa.jvp(lambda x: f(k, x), (x,), (STEP,)), pa.jvp(pa.grad(lambda x: f(k, x).sum()), (x,), (STEP,))

    compiled = pa.jit(f)
    for k in range(2):
        plain = lambda x, k=k: CASES[name](np, plain_switch, k, x)
        (value, tangent), (gradient, curvature) = everything(k, X)
        slope, second = differences(plain)
        assert_allclose(value, plain(X), strict=True)
        assert_allclose(tangent, slope, rtol=1e-6, atol=1e-8, strict=True)
        assert_allclose([gradient @ STEP, curvature @ STEP], [slope.sum(), second.sum()], rtol=1e-4, atol=1e-5)
        if name != "outer masks":  # Outside jit, those sizes are fixed.
            assert_allclose(pa.grad(lambda x, k=k: f(k, x).sum())(X), gradient)
        assert_allclose(pa.grad(lambda x, k=k: compiled(k, x).sum())(X), gradient)


def positives_if(flag, x):
    return lax.cond(flag, lambda: x[x > 0] ** 2, lambda: x)


def test_one_compile_for_every_size(widest):
    f = pa.jit(positives_if, shapes=("", "n"))
    for n in range(7):
        assert_allclose(f(True, X[:n]), X[:n][X[:n] > 0] ** 2)
        assert_allclose(f(False, X[:n]), X[:n])
    assert f.stats().compiles == 1


def test_results_of_one_size_keep_one_size():
    def f(k, x):
        a, b, count = lax.switch(k, [lambda: (x, x > 1, 0), lambda: (x[m := x > 0], x[m] > 1, m.sum())])
        assert a.shape == b.shape
        return a * b + count, lax.switch(k, [lambda: x[x < 0]])

    found, only = pa.jit(f)(1, X)
    assert (found.tolist(), only.tolist()) == ([4, 6, 5.5, 4], [-1, -0.25])


@pytest.mark.sampled(2, seed="mode")
@pytest.mark.parametrize("mode", [lambda f: f, pa.jit], ids=["eager", "jit"])
def test_vmap_gives_ragged_rows(mode):
    flags, xs = np.array([True, False, True]), np.stack([X, 2 * X, -X])
    for axes, args in (((0, 0), (flags, xs)), ((None, 0), (True, xs)), ((0, None), (flags, X))):
        pairs = zip(np.broadcast_to(args[0], 3), np.broadcast_to(args[1], (3, 6)), strict=True)
        found = mode(pa.vmap(positives_if, axes))(*args)
        assert [row.tolist() for row in found] == [(x[x > 0] ** 2 if flag else x).tolist() for flag, x in pairs]
    gradient = mode(pa.grad(lambda xs: pa.vmap(positives_if)(flags, xs).sum()))(xs)
    assert_allclose(gradient, np.where(flags[:, None], 2 * xs * (xs > 0), 1))
    with pytest.raises(pa.ShapeError, match="Only the leading axis can be ragged"):
        mode(pa.vmap(lambda flag, x: positives_if(flag, x)[None]))(flags, xs)


def test_inside_loops():
    def ours(x):
        step = lambda i, x: pnp.sin(x) + positives_if(i % 2 == 0, x).mean()
        x = lax.fori_loop(0, 3, step, x)
        return lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, step(*s)), (0, x))[1].sum()

    def plain(x):
        for i in (0, 1, 2, 0, 1):
            x = np.sin(x) + (x if i % 2 else x[x > 0] ** 2).mean()
        return x.sum()

    value, gradient = pa.jit(pa.value_and_grad(ours))(X)
    assert_allclose([value, gradient @ STEP], [plain(X), differences(plain)[0]], rtol=1e-6)
    with pytest.raises(pa.ShapeError, match=r"scan: .* cannot leave the body"):
        lax.scan(lambda _, flag: (None, positives_if(flag, pnp.asarray(X))), None, np.ones(2, bool))


def test_ragged_rows_leave_a_branch():
    rows = pa.Ragged(X, [1, 3, 0, 2])

    def f(k, rows, picked):
        return lax.switch(k, [lambda: rows, lambda: rows[picked], lambda: 2 * rows[rows.lengths > 1]])

    compiled = pa.jit(f)
    gradient = pa.jit(pa.grad(lambda rows, *args: f(args[0], rows, args[1]).sum()))
    for k, lengths, slopes in [(0, [1, 3, 0, 2], [1] * 6), (1, [2, 2], [0] * 4 + [2, 2]), (2, [3, 2], [0] + [2] * 5)]:
        picked = np.array([3, -1 if k == 1 else 99])  # An index is checked only if its branch is taken.
        found = compiled(k, rows, picked)
        assert (found.lengths.tolist(), found.sum()) == (lengths, X @ slopes)
        assert gradient(rows, k, picked).values.tolist() == slopes


@pytest.mark.parametrize("mode", [lambda f: f, pa.jit, lambda f: pa.jit(f, shapes="static")])
def test_ragged_results_may_hold_different_amounts(mode):
    either = mode(lambda flag, a, b: lax.cond(flag, lambda: {"rows": a}, lambda: {"rows": b})["rows"])
    for n in (2, 3):
        a, b = pa.Ragged(X, [1, 3, 0, 2]), pa.Ragged(X[:n], [1] * n)
        for flag, expected in ((True, a), (False, b)):
            assert [row.tolist() for row in either(flag, a, b)] == [row.tolist() for row in expected]


def test_effects_happen_once_and_in_order():
    seen = []

    def read():
        seen.append("read")
        return np.float64(1)

    def filtered(x):
        y = x[x > pa.io_callback(read, pa.ShapeDtypeStruct((), float))]
        pa.debug.callback(lambda y: seen.append(len(y)), y)
        return y[y < 2] ** 2

    gradient = pa.jit(pa.grad(lambda x, flag: lax.cond(flag, filtered, lambda x: x, x).sum()))
    assert (gradient(X, False).tolist(), seen) == ([1] * 6, [])
    assert (gradient(X, True).tolist(), seen) == ([0, 0, 0, 3, 0, 0], ["read", 2])


@pytest.mark.parametrize(
    "branches",
    [
        (lambda x: x, lambda x: x[1:]),
        (lambda x: x[x > 0], lambda x: x[None]),
        (lambda x: x[x > 0], lambda x: x.astype(int)),
        (lambda x: x[x > 0, None], lambda x: pnp.ones((3, 2))),
        (lambda x: (x[x > 0], x), lambda x: (x, x[1:])),
    ],
)
def test_all_else_must_agree(branches):
    for shapes in (None, ("", "n")):
        with pytest.raises(pa.ShapeError, match="They must agree"):
            pa.jit(lambda flag, x: lax.cond(flag, *branches, x), shapes=shapes)(True, X)
