"""Loops and branches, against the Python statements that they stand for, finite differences and JAX."""

import inspect
import types

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.python.executable import NativeExecutable


def python_scan(f, init, xs=None, length=None, reverse=False, unroll=1):
    order, rows = slice(None, None, -1 if reverse else 1), []
    for k in range(length or len(jax.tree.leaves(xs)[0]))[order]:
        init, y = f(init, jax.tree.map(lambda x, k=k: x[k], xs))
        rows.append(y)
    return init, jax.tree.map(lambda *column: pnp.stack(column), *rows[order])


def python_while(test, body, value):
    while test(value):
        value = body(value)
    return value


def python_fori(lower, upper, body, value, unroll=None):
    for i in range(lower, upper):
        value = body(i, value)
    return value


PYTHON = types.SimpleNamespace(
    cond=lambda flag, yes, no, *operands: (yes if flag else no)(*operands),
    switch=lambda k, cases, *operands: cases[min(max(int(k), 0), len(cases) - 1)](*operands),
    scan=python_scan,
    while_loop=python_while,
    fori_loop=python_fori,
    map=lambda f, xs, batch_size=None: python_scan(lambda _, x: (None, f(x)), None, xs)[1],
)


# Each takes `lax` or `PYTHON`, three floats and an integer. They close over `x` as well as passing it.
def branches(lax, x, k):
    first = lax.cond(k, lambda p: {"a": p[0] * x, "b": p[1]}, lambda p: {"a": x, "b": 2.0}, (x, x[0]))
    cases = [pnp.sin, lambda y: y * x[1], lambda y: pnp.ones(3)]
    return first, lax.switch(k, cases, first["a"]), lax.switch(k, cases[:1], x)


def scans(lax, x, k):
    def step(carry, item):
        a, b, count = carry
        return (b, pnp.sin(a * item["x"]) + x, count + k), {"y": a * item["i"], "none": None}

    items = {"x": x, "i": pnp.arange(3)}
    backward = lax.scan(step, (x, pnp.zeros(3), 0), items, reverse=True, unroll=True)
    return backward, lax.scan(lambda c, _: (c * x[0] + 1, c), 0.5, length=4, unroll=2)


def counted_loops(lax, x, k):
    fixed = lax.fori_loop(1, 3, lambda i, y: y.at[i].multiply(y[i - 1]), x, unroll=2)
    return fixed, lax.fori_loop(k - 2, 2 * k - 1, lambda i, y: pnp.sin(y) * x + i, x)


def open_loop(lax, x, k):
    """The number of trips depends on the floats too."""
    return lax.while_loop(lambda c: c[0].sum() < k + 1.1, lambda c: (c[0] + x * x, c[1] * x), (x, pnp.ones(3)))


def maps(lax, x, k):
    choose = lambda p: lax.cond(p[1] < k, lambda: (p[0] * x, p[1]), lambda: (pnp.cos(x), k))
    return lax.map(choose, (x, pnp.arange(3)), batch_size=2)


def nest(lax, x, k):
    """The inner loop's trips differ from one outer trip to the next."""

    def outer(i, a):
        inner = lambda a: lax.fori_loop(0, i, lambda j, b: pnp.sin(b) * x[j % 3], a)
        return lax.cond(i == 2, lambda a: a * a, inner, a + x[0])

    return lax.fori_loop(0, k, outer, x[1])


PROGRAMS = pytest.mark.parametrize("program", [branches, scans, counted_loops, open_loop, maps, nest])
XS, KS = np.random.default_rng(0).uniform(0.4, 0.9, (5, 3)), np.array([-1, 0, 1, 2, 5])


def assert_same_tree(found, expected, tolerance=1e-12):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_near(np.asarray(x), np.asarray(y), rtol=tolerance, of_largest=tolerance, strict=True)


def stacked(rows):
    return jax.tree.map(lambda *column: np.stack(column), *rows)


def objective(program, lax):
    return lambda x, k: sum(pnp.sin(y * 1.0).sum() for y in jax.tree.leaves(program(lax, x, k)))


def each_example(f, xs=XS, ks=KS):
    return stacked([f(pnp.asarray(x), pnp.asarray(k)) for x, k in zip(xs, ks, strict=True)])


@PROGRAMS
def test_values_match_python(program):
    f, python = (lambda x, k, lax=library: program(lax, x, k) for library in (lax, PYTHON))
    expected = each_example(python)
    assert_same_tree(each_example(f), expected)
    assert_same_tree(each_example(pa.jit(f)), expected)
    assert_same_tree(pa.vmap(f)(XS, KS), expected)
    with pa.disable_jit():
        assert_same_tree(each_example(f), expected)
    one_mapped = lambda xs, ks: (pa.vmap(f, (0, None))(xs, ks[4]), pa.vmap(f, (None, 0))(xs[0], ks))
    expected = each_example(python, ks=KS[[4] * 5]), each_example(python, xs=XS[[0] * 5])
    assert_same_tree(pa.jit(one_mapped)(XS, KS), expected)


@PROGRAMS
def test_gradients_match_python_and_finite_differences(program):
    f, python = objective(program, lax), objective(program, PYTHON)
    expected = each_example(pa.grad(python))
    difference = (each_example(python, XS + 1e-6 * XS) - each_example(python, XS - 1e-6 * XS)) / 2e-6
    assert_near((expected * XS).sum(1), difference, of_largest=1e-7)
    assert_same_tree(each_example(pa.grad(f)), expected)
    assert_same_tree(pa.jit(pa.vmap(pa.grad(f)))(XS, KS), expected)
    assert_same_tree(pa.jit(pa.grad(lambda xs: pa.vmap(f)(xs, KS).sum()))(XS), expected)
    assert_same_tree(each_example(pa.jit(pa.jacfwd(f))), expected)


@pytest.mark.parametrize("program", [open_loop, nest])
def test_reverse_mode_goes_to_the_third_order_through_unknown_trip_counts(program):
    def third(f):
        for _ in range(3):
            f = lambda x, k, f=f: pa.grad(f)(x, k) @ XS[0]
        return f

    expected = each_example(third(objective(program, PYTHON)))
    assert_same_tree(pa.jit(pa.vmap(third(objective(program, lax))))(XS, KS), expected, 1e-10)


def test_newtons_square_root_has_the_derivatives_of_a_square_root():
    root = lambda a: lax.while_loop(lambda x: abs(x * x - a) > 1e-14 * a, lambda x: (x + a / x) / 2, a)
    a = np.array([0.01, 2.0, 1e6])
    second = pa.vmap(pa.value_and_grad(pa.grad(root)))(a)
    assert_allclose(second, [a**-0.5 / 2, -(a**-1.5) / 4], rtol=1e-6)


def test_a_while_loop_saves_as_many_trips_as_it_takes():
    power = pa.jit(pa.grad(lambda x, n: lax.fori_loop(0, n, lambda _, y: y * x, 1.0)))
    for n in (0, 1, 17, 100_000):
        assert_allclose(power(1.00001, n), n * 1.00001 ** (n - 1), rtol=1e-10)


@pytest.mark.parametrize("shapes", ["static", ("(n, 3)",)])
def test_empty_loops_give_their_first_carry_and_empty_stacks(shapes):
    def f(xs):
        carry, ys = lax.scan(lambda c, x: (c * x, x[:2]), pnp.ones(3), xs)
        return carry, ys, lax.map(pnp.sum, xs), lax.fori_loop(3, xs.shape[0], lambda i, c: c + 1, 7)

    gradient = pa.grad(lambda xs: f(xs)[0].sum())
    empty, expected = XS[:0], (np.ones(3), np.zeros((0, 2)), np.zeros(0), 7)
    assert_same_tree(f(empty), expected)
    assert_same_tree(pa.jit(lambda xs: (f(xs), gradient(xs)), shapes=shapes)(empty), (expected, empty))


SINGLE = np.ones(2, np.float32)
TYPED = {
    "weak float carry": lambda lax: lax.scan(lambda c, x: (c + x, c), 0.0, SINGLE),
    "weak int carry": lambda lax: lax.while_loop(lambda c: c < 2, lambda c: c + np.float32(1), 0),
    "weak carry stays weak": lambda lax: lax.fori_loop(0, 2, lambda i, c: c + 1, 0.0) * SINGLE,
    "weak counter": lambda lax: lax.fori_loop(0, 3, lambda i, c: c + i, np.int8(0)),
    "weak branches": lambda lax: lax.cond(True, lambda: 1.0, lambda: 2.0) * SINGLE,
    "float predicate": lambda lax: lax.cond(0.5, lambda: 1, lambda: 2),
    "operand keyword": lambda lax: lax.cond(False, abs, lambda x: -x, operand=SINGLE),
    "unsigned index": lambda lax: lax.switch(np.uint8(200), [lambda: 0, lambda: 1]),
    "switch keyword": lambda lax: lax.switch(1, [abs, lambda x: -x], operand=SINGLE),
    "nothing carried": lambda lax: lax.scan(lambda c, x: ((), None), (), None, length=2),
}


def test_types_and_conventions_match_jax():
    every = lambda lax: {name: call(lax) for name, call in TYPED.items()}
    assert_same_tree(every(lax), jax.jit(lambda: every(jax.lax))())


@pytest.mark.parametrize("name", ["cond", "switch", "scan", "fori_loop", "while_loop", "map"])
def test_positional_parameters_have_the_names_and_defaults_of_jax(name):
    ours, theirs = (
        [
            (p.name, p.default)
            for p in inspect.signature(getattr(library, name)).parameters.values()
            if p.kind == p.POSITIONAL_OR_KEYWORD and not p.name.startswith("_")
        ]
        for library in (lax, jax.lax)
    )
    assert ours == theirs


def test_loops_outside_jit_reuse_their_code_for_new_closures_and_lengths(monkeypatch):
    compiled, construct = [], NativeExecutable.__init__
    monkeypatch.setattr(NativeExecutable, "__init__", lambda *a, **k: compiled.append(1) or construct(*a, **k))

    def run(n):
        x, rate = pnp.arange(float(n)), 1 / n
        total = lax.scan(lambda c, x: (c - x * rate, None), 0.0, x)[0]
        assert_allclose(lax.while_loop(lambda c: c < n, lambda c: c + 0.25, total), n)
        assert_allclose(lax.fori_loop(0, n, lambda i, c: c + x[i] * rate, total), 0, atol=1e-12)
        assert_allclose(lax.cond(n % 2, lambda: total * rate, lambda: rate * total), (1 - n) / 2 / n)

    run(4), run(5)  # The second call shows which numbers vary.
    assert compiled
    compiled.clear()
    run(6), run(7), run(1000)
    assert not compiled


def test_a_read_out_of_range_raises_only_if_it_is_reached():
    def read(x, k, last):
        guarded = lax.cond(k < 3, lambda: x[k], lambda: x[0])
        return guarded + lax.fori_loop(k, last, lambda i, total: total + x[i] + x[k], 0.0)

    f, ks = pa.jit(pa.vmap(pa.grad(read), (None, 0, None))), np.array([1, 9])
    assert_array_equal(f(XS[0], ks, 3), [[0, 4, 1], [1, 0, 0]])
    with pytest.raises(IndexError, match="3"):
        f(XS[0], ks, 4)


def test_a_branch_that_is_not_taken_adds_no_nan_to_a_batched_gradient():
    f = lambda x: lax.cond(x > 0, pnp.sqrt, lambda x: 3 * x, x)
    assert_array_equal(pa.grad(lambda xs: pa.vmap(f)(xs).sum())(np.array([-1.0, 0, 4])), [3, 3, 0.25])


def noisy(x, k, note):
    def inner(j, y):
        note(j)
        return pnp.sin(y) * x

    def outer(i, y):
        lax.cond(i == 1, lambda: note(-i), lambda: None)
        return lax.fori_loop(0, i + 1, inner, y)

    return lax.fori_loop(0, k, outer, x)


@pytest.mark.parametrize(
    "transform",
    [lambda f: f, pa.grad, lambda f: pa.jit(pa.grad(pa.grad(f))), lambda f: pa.jit(pa.grad(pa.checkpoint(f)))],
    ids=["plain", "grad", "second order", "checkpoint"],
)
def test_effects_happen_once_and_in_order(transform):
    seen = []
    note = lambda j: pa.debug.callback(lambda j: seen.append(int(j)), j)
    transform(lambda x, k: noisy(x, k, note))(0.5, np.int64(3))
    assert seen == [0, -1, 0, 1, 0, 1, 2]


def test_each_example_has_the_effects_of_its_own_trips():
    seen = []
    note = lambda j: pa.debug.callback(lambda j: seen.append(int(j)), j)
    pa.jit(pa.grad(lambda x, ks: pa.vmap(lambda k: noisy(x, k, note))(ks).sum()))(0.5, np.array([2, 0, 1]))
    assert seen == [0, -1, 0, 1, 0]


X = XS[0]
MISTAKES = [
    (lambda: lax.scan(lambda c, x: (c + x, x), 0.0, XS), pa.ShapeError, r"float64\[\].*float64\[3\]"),
    (lambda: lax.scan(lambda c, x: (c + x, x), np.float32(0), X), pa.ShapeError, "float32.*float64"),
    (lambda: lax.scan(lambda c, x: ([x], x), (0.0,), X), TypeError, "structure"),
    (lambda: lax.scan(lambda c, x: c, 0.0, X), TypeError, "pair"),
    (lambda: lax.scan(lambda c, x: (c, x), 0.0), ValueError, "length"),
    (lambda: lax.scan(lambda c, x: (c, x), 0.0, (X, XS)), pa.ShapeError, "3, 5"),
    (lambda: lax.scan(lambda c, x: (c, x), 0.0, X, 4), pa.ShapeError, "3, 4"),
    (lambda: lax.scan(lambda c, x: (c, x), 0.0, length=-1), pa.ShapeError, "-1"),
    (lambda: lax.scan(lambda c, x: (c, x), 0.0, 1.0), pa.ShapeError, "leading axis"),
    (lambda: lax.scan(lambda c, x: (c, x), "text", X), TypeError, "carry"),
    (lambda: lax.scan(lambda c, x: (c, x[x > 0.5]), 0.0, XS), pa.ShapeError, "depends on data"),
    (lambda: lax.scan(lambda c, x: (c if x > 0 else x, x), 0.0, X), TypeError, "lax.cond"),
    (lambda: lax.map(pnp.sin, ()), ValueError, "map"),
    (lambda: lax.while_loop(lambda c: c > 0, pnp.sin, X), pa.ShapeError, r"bool\[3\]"),
    (lambda: lax.while_loop(lambda c: c, pnp.sin, 1.0), pa.ShapeError, "boolean scalar"),
    (lambda: lax.while_loop(lambda c: False, lambda c: {"a": X}, {"a": 1.0}), pa.ShapeError, r"carry\['a'\]"),
    (lambda: lax.while_loop(True, pnp.sin, 1.0), TypeError, "while_loop"),
    (lambda: lax.fori_loop(0, 2.0, lambda i, c: c, X), TypeError, "integer"),
    (lambda: lax.fori_loop(0, KS, lambda i, c: c, X), TypeError, r"int64\[5\]"),
    (lambda: lax.fori_loop(0, 2, lambda i, c: c[1:], X), pa.ShapeError, "fori_loop: carry enters"),
    (lambda: pa.jit(lambda k: lax.fori_loop(0, k, lambda i, c: c[1:], X))(2), TypeError, "fori_loop: carry enters"),
    (lambda: lax.cond(X > 0, pnp.sin, pnp.cos, X), pa.ShapeError, "pnp.where"),
    (lambda: lax.cond(None, pnp.sin, pnp.cos, X), TypeError, "None"),
    (lambda: lax.cond(True, X, X), TypeError, "cond"),
    (lambda: lax.cond(True, pnp.sum, pnp.cos, X), pa.ShapeError, r"float64\[\] from true_fun"),
    (lambda: lax.cond(True, lambda: X, lambda: X > 0), pa.ShapeError, r"bool\[3\] from false_fun"),
    (lambda: lax.cond(True, lambda: (X,), lambda: X), TypeError, "must agree"),
    (lambda: lax.switch(0, [lambda: X, lambda: X, lambda: XS]), pa.ShapeError, r"branches\[2\]"),
    (lambda: lax.switch(0.0, [pnp.sin], X), TypeError, "integer"),
    (lambda: lax.switch(0, [], X), ValueError, "at least one"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES)
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
