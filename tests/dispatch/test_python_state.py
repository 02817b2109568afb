"""Ordinary Python around a transformation. The plain function is the oracle: each case gives its answer, or raises."""

import collections
import dataclasses
import functools
import gc
import subprocess
import sys
import types
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, sparse

X = np.array([1.0, 2.0])
both = pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "jit"])


@pytest.fixture
def narrow():
    pa.config.update("enable_x64", False)
    yield
    pa.config.update("enable_x64", True)


# Order and types are part of a call.


def chain(layers):
    x = 1.0
    for scale, shift in layers.values():
        x = scale * x + shift
    return x


A, B = (2.0, 0.0), (1.0, 3.0)
IN_ORDER, REVERSED = {"a": A, "b": B}, {"b": B, "a": A}


@pa.tree_util.register_dataclass
@dataclasses.dataclass
class Summary:
    total: object
    count: object = dataclasses.field(metadata={"static": True})


HOLDERS = {
    "bare": (lambda d: d, lambda x: x),
    "nested": (lambda d: [1.0, {"z": (d,)}], lambda x: x[1]["z"][0]),
    "int keys": (lambda d: {ord(k): v for k, v in d.items()}, lambda x: x),
    "defaultdict": (lambda d: collections.defaultdict(list, d), lambda x: x),
    "ordered": (collections.OrderedDict, lambda x: x),
    "tuple keys": (lambda d: {(k, 1.5): v for k, v in d.items()}, lambda x: x),
    "deque": (lambda d: collections.deque([{"only": d}]), lambda x: x[0]["only"]),
    "object": (lambda d: types.SimpleNamespace(d=d), lambda x: x.d),
    "partial": (lambda d: types.SimpleNamespace(f=functools.partial(dict, **d)), lambda x: x.f()),
    "registered": (lambda d: Summary(d, None), lambda x: x.total),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_the_order_of_a_dict_is_part_of_the_call(name):
    pack, unpack = HOLDERS[name]
    f = pa.jit(lambda x: chain(unpack(x)))
    assert [f(pack(d)) for d in (IN_ORDER, IN_ORDER, REVERSED, IN_ORDER)] == [5, 5, 8, 5] and f.stats().traces == 2


def test_the_order_of_keywords_and_in_sparse_derivatives():
    f = pa.jit(lambda **layers: chain(layers))
    assert [f(**IN_ORDER), f(**REVERSED)] == [5, 8]
    slope = sparse.jacobian(lambda x, layers: x * chain(layers))
    assert [slope(X, d).toarray()[0, 0] for d in (IN_ORDER, REVERSED)] == [5, 8]


def either_order(p, d=IN_ORDER):
    return lax.cond(p, lambda: d, lambda: dict(reversed(d.items())))


def swapped(d):
    return {"b": d["b"], "a": d["a"]}


OPEN_ORDERS = {
    "cond": either_order,
    "switch": lambda p: lax.switch(2 * p, [lambda: IN_ORDER, lambda: IN_ORDER, lambda: REVERSED]),
    "inner jit": pa.jit(either_order),
    "checkpoint": pa.checkpoint(either_order),
    "cond in a cond": lambda p: lax.cond(p, lambda: either_order(~p), lambda: IN_ORDER),
    "cond in a loop": lambda p: lax.fori_loop(0, 1, lambda _, d: either_order(p, d), IN_ORDER),
    "trips": lambda p: lax.fori_loop(0, 1 * p, lambda _, d: swapped(d), IN_ORDER),
}


@pytest.mark.parametrize("name", OPEN_ORDERS)
def test_an_order_that_is_known_only_at_run_time(name):
    make = OPEN_ORDERS[name]
    harmless = lambda p: sum({k: scale * X + shift for k, (scale, shift) in make(p).items()}.values())
    for p in np.True_, np.False_:
        with pa.disable_jit():
            expected = harmless(p)
        assert_allclose(pa.jit(harmless)(p), expected)
        assert pa.jit(make)(p) == IN_ORDER
    with pytest.raises(TypeError, match=r"test_python_state.py.* one order"):
        pa.jit(lambda p: chain(make(p)))(True)


def test_branches_that_order_their_keys_differently():
    assert (chain(either_order(True)), chain(either_order(False))) == (5, 8)
    flags = np.array([True, False])
    with pytest.raises(TypeError, match="one order"):
        pa.vmap(lambda p: chain(either_order(p)))(flags)
    assert pa.grad(lambda w: pa.vmap(lambda p: either_order(p)["b"][1] * (w * 2))(flags).sum())(1.0) == 12
    paired = lambda p, q: sum(a[0] * b[0] for a, b in zip(*(either_order(r).values() for r in (p, q)), strict=True))
    with pytest.raises(TypeError, match="one order"):
        pa.jit(paired)(True, False)


STEPS = {
    "comprehension": lambda d: {k: v * X.sum() for k, v in d.items()},
    "sum": lambda d: {"a": sum(d.values()), "b": d["b"]},
    "cond": lambda d: lax.cond(d["a"] > 0, lambda: {k: v + 1 for k, v in d.items()}, lambda: swapped(d)),
    "while": lambda d: {k: lax.while_loop(lambda x: x < 9, lambda x, v=v: x + v, v) for k, v in d.items()},
    "callback": lambda d: pa.debug.callback(lambda _: None, d) or d,
}


@both
@pytest.mark.parametrize("name", STEPS)
def test_a_loop_that_reorders_its_carry_harmlessly(name, run):
    step, start = lambda d: swapped(STEPS[name](d)), {"a": 1.0, "b": 2.0}
    for trips, expected in (0, start), (2, step(step(start))):
        found = run(lambda d, trips=trips: lax.fori_loop(0, trips, lambda _, d: step(d), d))(start)
        assert list(found.items()) == list(expected.items())


def first(d):
    return next(iter(d.values()))


@both
@pytest.mark.parametrize(
    "step",
    [
        first,
        lambda d: d["a"] + {"a": X, "b": 5 * X}[next(iter(d))] @ pnp.ones(2),
        lambda d: pa.pure_callback(first, d["a"], d),
        lambda d: lax.cond(d["a"] > 0, lambda: first(d), lambda: sum(d.values())),
    ],
)
def test_a_loop_that_depends_on_the_order_that_it_changes(step, run):
    with pytest.raises(TypeError, match="body depends on the order"):
        run(lambda d: lax.fori_loop(0, 2, lambda _, d: {"b": step(d), "a": d["a"]}, d))({"a": X[0], "b": X[1]})


def test_the_order_in_a_while_loop():
    loop = lambda test, a: lax.while_loop(test, lambda d: {"b": d["b"], "a": d["a"] + 1}, {"a": a, "b": 9.0})
    assert [list(loop(lambda d: d["a"] < 5, a)) for a in (0.0, 7.0)] == [["b", "a"], ["a", "b"]]
    with pytest.raises(TypeError, match="condition depends on the order"):
        loop(lambda d: first(d) < 5, 0.0)


class Setup(NamedTuple):
    factor: float


@dataclasses.dataclass(frozen=True)
class Frozen:
    factor: float


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (Setup, lambda s: s.factor),
        (Frozen, lambda s: s.factor),
        (lambda k: (Frozen(frozenset([Setup(k)])),), lambda s: min(s[0].factor).factor),
    ],
)
def test_static_values_that_are_equal_but_of_other_types(pack, unpack):
    static, in_a_node = (
        pa.jit(lambda s, n: n * unpack(s), static_argnums=0),
        pa.jit(lambda s: s.total * unpack(s.count)),
    )
    for f in lambda k: static(pack(k), np.int64(3)), lambda k: in_a_node(Summary(np.int64(3), pack(k))):
        assert [f(k).dtype for k in (2, 2, 2.0, 2)] == [np.int64, np.int64, np.float64, np.int64]
    by_key = pa.jit(lambda d: sum(k * n for k, n in d.items()))
    assert [by_key({k: np.int64(3)}).dtype for k in (2, 2, 2.0)] == [np.int64, np.int64, np.float64]


# Compiled code is never stale.


class Spring:
    k = 1.0

    def __init__(self):
        self.parent = types.SimpleNamespace(child=self)

    def energy(self, x):
        return self.k * (x**2).sum()


def decorated(f):
    return functools.wraps(f)(lambda *args: f(*args))


STACKS = {
    "jit of grad": lambda f: pa.jit(pa.grad(f)),
    "grad of jit": lambda f: pa.grad(pa.jit(f)),
    "deep": lambda f: pa.jit(functools.partial(pa.jit(pa.grad(decorated(pa.checkpoint(f)))))),
    "called from another": lambda f: pa.jit(lambda x, g=pa.grad(f): g(x)),  # noqa: B008
    "sparse": lambda f: lambda x, j=sparse.jacobian(f): j(x).toarray()[0],  # noqa: B008
    "pmap": lambda f: lambda x, g=pa.pmap(pa.grad(f)): g(x[None])[0],  # noqa: B008
    "passed": lambda f: functools.partial(pa.jit(lambda f, x: pa.grad(f)(x)), pa.tree_util.Partial(f)),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_changed_field_behind_a_transformed_method(name):
    force = STACKS[name]((spring := Spring()).energy)
    assert_allclose([force(X), force(X)], [2 * X] * 2)
    for spring.k in 3.0, 1.0, np.array(4.0):
        assert_allclose([force(X), force(X)], [2 * spring.k * X] * 2)
    spring.k[...] = 5
    assert_allclose(force(X), 10 * X)


def test_a_flag_that_goes_back_and_forth_keeps_its_traces():
    energy = pa.jit((spring := Spring()).energy)
    for spring.k in 2, 3, 2, 3:
        assert energy(X) == 5 * spring.k
    assert energy.stats().traces == 2


TABLE = np.ones(1)
READERS = {
    "as it is": lambda w: lambda x: (w * x[0]).sum(),
    "through NumPy": lambda w: lambda x: float(np.sum(w)) * x[0],
    "a view": lambda w: lambda x, v=w[::-1]: (v * x[0]).sum(),
    "in a helper": lambda w: lambda x, total=lambda: w.sum(): total() * x[0],
    "in a dict": lambda w: functools.partial(lambda d, x: d["w"][0].sum() * x[0], {"w": [w]}),
    "in an object": lambda w: lambda x, box=types.SimpleNamespace(w=w): box.w.sum() * x[0],  # noqa: B008
    "in a jitted helper": lambda w: lambda x, inner=pa.jit(lambda x: (w * x[0]).sum()): inner(x),  # noqa: B008
    "in a loop": lambda w: lambda x: lax.fori_loop(0, 1, lambda _, t: (w * t).sum(), x[0]),
}


@pytest.mark.parametrize("size", [3, 20_001])
@pytest.mark.parametrize("name", READERS)
def test_a_write_into_an_array_that_is_closed_over(name, size):
    w = np.ones(size)
    f = pa.jit(READERS[name](w))
    for change in lambda: None, lambda: w.fill(5), lambda: w.__setitem__(1, -7):
        change()
        assert [f(X), f(X), f(np.ones(3)), pa.grad(f)(X)[0], f(X)] == [w.sum()] * 5


@pytest.mark.parametrize("backend", ["cpu", "xla"])
def test_a_large_array_is_read_in_place_and_results_keep_their_values(backend):
    w = np.zeros(20_001)
    f = pa.jit(lambda k: w, backend=backend)
    before, w[1] = f(0), 3
    assert (before[1], f(0)[1], f.stats().traces) == (0, 3, 1)


def test_globals_and_handles(monkeypatch):
    handle = pnp.ones(1)
    f = pa.jit(lambda x: (x * TABLE[0] * handle).sum())
    assert f(X) == 3
    monkeypatch.setattr(sys.modules[__name__], "TABLE", np.full(1, 2.0))
    assert f(X) == 6
    handle[0] = 10
    assert f(X) == 60


def test_a_rebound_array_does_not_stay_alive():
    spring, old = Spring(), []
    f = pa.jit(lambda x: spring.energy(x))
    for step in range(6):
        spring.k, spring.steps = np.full(20_001, float(step)), step
        old.append(weakref.ref(spring.k))
        assert f(X)[0] == pa.jit(spring.energy)(X)[0] == 5 * step
    gc.collect()
    assert [ref() is None for ref in old] == [True] * 5 + [False]


def test_what_tracing_changes_is_no_change():
    calls, seen = np.zeros(1), []

    @pa.jit
    def f(x):
        calls[0] += 1
        pa.debug.callback(seen.append, x)
        return x.sum()

    assert [f(np.ones(n)) for n in (2, 2, 3, 4, 2, 5)] == [2, 2, 3, 4, 2, 5] and calls[0] == f.stats().traces == 2


# A size is the size of this call, wherever it goes.


@pytest.mark.parametrize("size", [lambda x: lambda n=x.shape[0]: n, lambda x: lambda: x.shape[0]])
def test_a_callback_that_closes_over_a_size(size):
    @pa.jit
    def mean(x):
        count = size(x)
        return pa.pure_callback(lambda total: np.asarray(total) / count(), pa.ShapeDtypeStruct((), "f8"), x.sum())

    assert_allclose([mean(np.ones(n)) for n in (3, 4, 5, 6)], 1)


def test_a_callback_that_closes_over_a_shape():
    @pa.jit
    def count(x):
        like = pa.ShapeDtypeStruct(x.shape, x.dtype)
        return pa.pure_callback(lambda: np.ones(like.shape), like).sum()

    assert [count(np.ones(n)) for n in (3, 4, 5, 6)] == [3, 4, 5, 6]


@pytest.mark.parametrize("shared", [True, False])
def test_a_size_that_reaches_a_callback_unseen(shared):
    class Shared:
        pass

    def mean(x, take):
        holder = Shared if shared else type("Own", (), {})
        holder.count = take(x.shape[0])
        return pa.pure_callback(lambda total: np.asarray(total) / holder.count, x.sum(), x.sum())

    f = pa.jit(lambda x: mean(x, int))
    assert [f(np.ones(n)) for n in (3, 4, 5)] == [1, 1, 1]
    f = pa.jit(lambda x: mean(x, lambda n: n))
    with pytest.raises(pa.ShapeError, match="kept from tracing"):
        [f(np.ones(n)) for n in (3, 4, 5)]


@pytest.mark.parametrize("formula", [lambda n: (n >> 1) * n, lambda n: (n << 1) * n])
def test_shifts_of_a_size_do_not_wrap_round(formula, narrow):
    x = np.ones(70_000, "f4")
    automatic, declared = (pa.jit(lambda x: x[0] * formula(x.shape[0]), shapes=s) for s in (None, ("n",)))
    assert_allclose([automatic(x[:n]) for n in (5, 7, 70_000)], [formula(n) for n in (5, 7, 70_000)], rtol=1e-6)
    assert declared(x[:7]) == formula(7)
    with pytest.raises(OverflowError):
        declared(x)
    assert_allclose(pa.jit(lambda x: 1.0 * formula(x.shape[0]), shapes=("n",))(x), formula(70_000), rtol=1e-6)


def test_a_size_in_a_static_part_of_a_result():
    f = pa.jit(lambda x: (Summary(x.sum(), x.shape), pa.tree_util.Partial(lambda n=x.shape[0]: n)))
    assert [(s.count, count()) for s, count in map(f, map(np.ones, (3, 4, 5)))] == [((n,), n) for n in (3, 4, 5)]
    with pytest.raises(pa.ShapeError, match="symbolic"):
        pa.jit(lambda x: Summary(x.sum(), x.shape[0]), shapes=("n",))(X)


@pytest.mark.parametrize("shapes", [None, ("n",)])
@pytest.mark.parametrize("wide", [True, False])
def test_arithmetic_on_a_size_does_not_wrap_round(shapes, wide, request):
    wide or request.getfixturevalue("narrow")
    x = np.ones(70_000, "f4")
    for formula in lambda n: n * (n - 1) / 2, lambda n: n**4 * 0.5, lambda n: np.sqrt(n * n):
        f = pa.jit(lambda x, formula=formula: x[0] * formula(x.shape[0]), shapes=shapes)
        assert_allclose([f(x[:5]), f(x[:7]), f(x)], [float(formula(n)) for n in (5, 7, 70_000)], rtol=1e-6)
    for formula in lambda n: n**11, lambda n: 2**n, lambda n: 1 << n, lambda n: n**11 // 3:
        f = pa.jit(lambda x, formula=formula: pnp.asarray(formula(x.shape[0])), shapes=shapes)
        assert [f(x[:5]), f(x[:7])] == [formula(5), formula(7)]
        with pytest.raises(OverflowError):
            f(x[:70])


# An update in place happens, or raises.


@pytest.mark.parametrize("make", [np.array, pnp.array])
def test_a_step_of_descent(make):
    parameters = [make([1.0, 2.0]), make(4.0)]
    for p, g in zip(parameters, pa.grad(lambda ps: (ps[0] ** 2).sum() + ps[1])(parameters), strict=True):
        p -= 0.25 * g
    assert [p.tolist() for p in parameters] == [[0.5, 1.0], 3.75]


@pytest.mark.parametrize("script", ["for p in ps:\n  p -= 1\nprint(ps[0])", "w = old = ps[0]\nw -= 1\nprint(old - 1)"])
def test_a_step_at_the_top_of_a_script(script, capsys):
    exec(script, {"ps": [pnp.ones(1)]})
    assert capsys.readouterr().out == "[0.]\n"


@both
def test_sort_in_place(run):
    def smallest(x):
        y = 1 * x
        y.sort()
        return y[0]

    assert run(smallest)(pnp.array([3.0, 1.0, 2.0])) == 1
    assert run(lambda x: x.sort() - x)(pnp.array([3.0, 1.0])).tolist() == [-2, 2]


def add_forces(total, *forces):
    for force in forces:
        total += force
    total *= 2


def add_and_measure(total, force):
    total += force
    return total.sum()


@pytest.mark.parametrize("transform", [pa.jit, lambda f: lambda x: pa.value_and_grad(f)(x)[0]])
def test_a_helper_that_accumulates_into_its_argument(transform):
    def f(x):
        total, other = 0 * x, np.zeros_like(x)
        add_forces(total, x, x)
        return add_and_measure(other, x) + total.sum() + other.sum()

    assert transform(f)(X) == f(X) == 18


@both
def test_an_update_whose_result_is_read_leaves_other_names_alone(run):
    def residual(x):
        before = x
        x += 1
        return x + before

    assert run(residual)(pnp.asarray(X)).tolist() == [3, 5]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: add_forces(total := np.zeros(2), x) or total, "cannot hold a traced value"),
        (lambda x: add_and_measure(total := np.zeros(2), x) + total, "cannot hold a traced value"),
        (lambda x: add_forces(x, 1.0), r"updated in place at .*test_python_state.py:\d+"),
        (lambda x: add_forces(x[:1], 1.0), "slice"),
        (lambda x: lax.cond(True, lambda: add_forces(x, 1.0), lambda: None), "outside"),
    ],
)
def test_an_update_that_would_be_lost_raises(f, message):
    with pytest.raises(TypeError, match=message):
        pa.jit(f)(X)


AS_JAX = """
import numpy as np, polyad.compat
polyad.compat.install()
import jax, jax.numpy as jnp
ps = [np.ones(1), jnp.ones(1)]
for p in ps:
    p -= jnp.ones(1)
(y := jnp.array([2, 1])).sort()
jax.jit(lambda p: jax.lax.cond(p, lambda: {"a": 1, "b": 2}, lambda: {"b": 1, "a": 2}))(True)
print(*ps, y)
"""


def test_programs_for_jax_keep_its_meaning():
    assert subprocess.check_output([sys.executable, "-c", AS_JAX], text=True) == "[1.] [1.] [2 1]\n"
