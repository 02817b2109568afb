"""Plain objects in every transformation. The oracle is the same model written with dicts."""

import collections
import dataclasses
import enum
import functools
import logging
import pickle
import types
import typing
import weakref
from fractions import Fraction

import attrs
import numpy as np
import pytest
import scipy.sparse
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, objects, sparse, te

RNG = np.random.default_rng(0)
X, W, B = RNG.normal(size=(4, 3)), RNG.normal(size=(3, 3)), RNG.normal(size=3)
close = functools.partial(assert_near, rtol=1e-12, of_largest=1e-14)


class Mode(enum.Enum):
    TRAIN = 1.5


class Plain:
    made = 0

    def __init__(self, w, b):
        Plain.made += 1
        self.w, self.b = w, b


class Slotted:
    __slots__ = ("__private", "unset", "w")

    def __init__(self, w, b):
        self.w, self.__private = w, b

    b = property(lambda self: self.__private)


class Inherited(Slotted):
    def __init__(self, w, b):
        super().__init__(w, b)
        self.extras = {"name": "x", "size": 3, "mode": Mode.TRAIN, "f": pnp.tanh, "dtype": np.dtype("f"), "cls": Plain}
        self.log, self.labels, self.tags, self.count = logging.getLogger("a"), np.array(["a"]), {1, 2}, np.int64(2)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    w: object
    b: object


@attrs.frozen
class Attrs:
    w: object
    b: object


@dataclasses.dataclass
class Model:
    layers: list
    scale: float = 0.5
    power: int = 2

    @pa.jit
    def __call__(self, x):
        for layer in self.layers:
            x = pnp.tanh(x @ layer.w + layer.b)
        return self.scale * (x**self.power).sum()


def with_dicts(p, x):
    for w, b in p["layers"]:
        x = pnp.tanh(x @ w + b)
    return p["scale"] * (x**2).sum()


def loss(model, x):
    return model(x)


KINDS = [Plain, Slotted, Inherited, Frozen, Attrs, lambda w, b: types.SimpleNamespace(w=w, b=b)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("derivative", [pa.grad, lambda f: pa.jit(pa.grad(f)), pa.jacfwd, te.jacobian])
def test_a_gradient_is_an_instance_of_the_same_class(kind, derivative):
    model = Model([kind(W, B), kind(2 * W, -B)])
    made = Plain.made
    found, expected = (
        derivative(loss)(model, X),
        pa.grad(with_dicts)({"layers": [(W, B), (2 * W, -B)], "scale": 0.5}, X),
    )
    assert type(found) is Model and repr(found.power) == "<no slope>" and Plain.made == made
    close(found.scale, expected["scale"])
    for layer, (w, b) in zip(found.layers, expected["layers"], strict=True):
        assert type(layer) is type(model.layers[0])
        close(layer.w, w), close(layer.b, b)
    if kind is Inherited:
        assert layer.extras | {"size": 3} == model.layers[0].extras
        assert layer.log is logging.getLogger("a") and layer.tags == {1, 2}


def test_jit_sees_changed_fields_and_compares_the_rest_by_value():
    model, f = Model([Inherited(W.copy(), B)]), pa.jit(loss)
    expected = lambda: model.scale * (np.tanh(X @ model.layers[0].w + B) ** model.power).sum()
    changes = [
        (lambda: None, 1),
        (lambda: setattr(model, "scale", 3.0), 1),
        (lambda: model.layers[0].w.fill(0.1), 1),
        (lambda: setattr(model, "layers", [Inherited(W, B)]), 1),
        (lambda: setattr(model, "power", 3), 2),
        (lambda: model.layers[0].tags.add(3), 3),
        (lambda: model.layers[0].extras.update(size=3.0), 4),
    ]
    for change, traces in changes:
        change()
        close([f(model, X), f(model, X), model(X)], expected())
        assert f.stats().traces == traces


class Scaler:
    def __init__(self):
        self.factor, self.calls = 2.0, 0

    def apply(self, x):
        self.calls += 1
        return x * self.factor if self.factor > 0 else x

    static = pa.jit(apply, static_argnums=0)


def test_a_bound_or_static_self_is_traced_again_when_it_changes():
    first, second = Scaler(), Scaler()
    for scaler, f in (first, pa.jit(first.apply)), (second, second.static):
        assert [f(1.0), f(1.0), f(np.float32(1))] == [2, 2, 2] and scaler.calls == 2
        scaler.factor = 5.0
        assert f(1.0) == 5


@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit])
def test_ties(wrap):
    shared = Plain(W, 0.25)
    model = Model([shared, Plain(W, B), shared])
    untied = pa.grad(with_dicts)({"layers": [(W, 0.25), (W, B), (W, 0.25)], "scale": 0.5}, X)["layers"]
    gradient = wrap(pa.grad(loss))(model, X)
    close(gradient.layers[1].w, sum(w for w, _ in untied))
    close(gradient.layers[2].b, untied[0][1] + untied[2][1])
    for copy in gradient, objects.map(lambda p, g: p - g, model, gradient), wrap(lambda m: m)(model):
        assert copy.layers[0] is copy.layers[2] and copy.layers[0].w is copy.layers[1].w
    assert len(objects.flatten(model)[0]) == 4
    close(pa.jvp(lambda m: m(X), (model,), (gradient,))[1], (objects.ravel(gradient)[0] ** 2).sum())
    with pytest.raises(ValueError, match=r"x.layers\[0\].w is one array in several places"):
        objects.map(max, model, Model([shared, Plain(2 * W, B), shared]))


def test_nothing_else_ties():
    difference = lambda p: (p.w - 2 * p.b).sum()
    assert vars(pa.grad(lambda p: p.w - 2 * p.b)(Plain(1.0, 1.0))) == {"w": 1, "b": -2}
    close(pa.grad(lambda p: difference(Plain(*p)))((B, B)), [[1] * 3, [-2] * 3])
    first, second = pa.grad(lambda p, q: (p.w - 2 * q.w).sum(), (0, 1))(*[Plain(B, 0.0)] * 2)
    close([first.w, second.w], [[1] * 3, [-2] * 3])
    final = lax.fori_loop(0, 2, lambda _, p: Plain(p.w + 1, p.b * 2), Plain(B, B))
    close([final.w, final.b], [B + 2, B * 4])
    close(lax.cond(False, lambda p: p, lambda p: Plain(p.w, -p.b), Plain(B, B)).b, -B)

    @pa.custom_vjp
    def ruled(p):
        return difference(p)

    ruled.defvjp(lambda p: (ruled(p), None), lambda _, g: (Plain(g * np.ones(3), -2 * g * np.ones(3)),))
    close(pa.grad(ruled)(Plain(B, B)).w, [-1] * 3)


def test_loops_branches_and_batches():
    state, layers = Frozen(X[0], 0.0), Attrs(np.stack([W, -W]), np.stack([B, B]))
    step = lambda s, layer: (Frozen(pnp.tanh(s.w @ layer.w + layer.b), s.b + 1), layer)
    final, seen = pa.jit(pa.checkpoint(lambda s: lax.scan(step, s, layers)))(state)
    close(final.w, np.tanh(np.tanh(X[0] @ W + B) @ -W + B)), close(seen.w, layers.w)
    halved = lambda s: lax.while_loop(lambda s: s.b > 1, lambda s: Frozen(s.w / 2, s.b / 2), s).w.sum()
    close(pa.grad(halved)(Frozen(B, 7.0)).w, [1 / 8] * 3)
    apply = lambda layer, x: Plain(x @ layer.w, layer.b)
    close(pa.vmap(apply, (0, None))(layers, X[0]).w, [X[0] @ W, -X[0] @ W])
    close(pa.vmap(apply, (None, 0))(Plain(W, B), X).b, [B] * 4)
    mixed = pa.vmap(apply, (Attrs(0, None), None), Plain(1, None))(Attrs(layers.w, B), X[0])
    assert (mixed.w.shape, mixed.b.shape) == ((3, 2), (3,))


def test_jit_sees_a_change_behind_a_method_that_is_a_field():
    class Scale:
        def __init__(self, factor):
            self.factor, self.own = factor, self.apply

        def apply(self, x):
            return self.factor * x

    scale, f = Scale(2.0), pa.jit(lambda model: model.layer(model.x))
    model = types.SimpleNamespace(layer=scale.apply, x=3.0)
    assert (f(model), f(model), f.stats().traces) == (6, 6, 1)
    scale.factor = np.array(5.0)
    assert f(model) == 15


def test_a_loop_or_a_branch_may_set_the_fields_in_another_order():
    class State:
        def __init__(self, **fields):
            vars(self).update(fields)

    start = State(q=1.0, p=np.ones(2), name="s")
    step = lambda s: State(name="s", p=s.p + s.q, q=2 * s.q)
    for end in lax.fori_loop(0, 1, lambda _, s: step(s), start), lax.cond(True, step, lambda s: s, start):
        assert (end.q, end.p.tolist(), end.name) == (2, [2, 2], "s")
    for other in State(q=State(q=1.0), p=start.p, name="s"), State(q=1.0, r=start.p, name="s"):
        with pytest.raises(TypeError, match="must keep its structure"):
            lax.fori_loop(0, 1, lambda _, s, other=other: other, start)


def test_symbolic_sizes_shapes_auxiliary_data_and_sparsity():
    f = pa.jit(lambda p: Plain(p.w.sum(0), p.b), shapes=(Plain("n, 3", "_"),))
    for n in 2, 4:
        close(f(Plain(X[:n], B)).w, X[:n].sum(0))
    assert f.stats().traces == 1 and pa.eval_shape(f, Plain(X, B)).w.shape == (3,)
    note = Plain([], 1.0)
    _, (kept, made) = pa.grad(lambda x: (x * x, (note, Plain(x + 1, "a"))), has_aux=True)(2.0)
    assert kept is note and (made.w, made.b) == (3, "a")
    pa.jit(lambda x: pa.debug.callback(lambda note, x: note.w.append(float(x)), note, x))(4.0)
    assert note.w == [4]
    close(sparse.jacobian(lambda p: p.w * p.b)(Plain(B, 2.0)).toarray(), np.c_[2 * np.eye(3), B])


def test_keys_ragged_rows_and_cached_properties_as_fields():
    class Noisy(Plain):
        @functools.cached_property
        def doubled(self):
            return 2 * self.w.values

    model = Noisy(pa.Ragged.from_list([B, B[:1]]), pa.random.key(0))
    assert model.doubled.shape == (4,)
    gradient = pa.jit(pa.grad(lambda m: m.doubled.sum() * pa.random.normal(m.b)))(model)
    close(gradient.w.values, [2 * pa.random.normal(model.b)] * 4)


def test_tree_keeps_objects_closed_and_objects_opens_them():
    model = {"net": Model([Plain(W, B)])}
    assert pa.tree.leaves(model) == [model["net"]]
    leaves, rebuild = objects.flatten(model)
    vector, unravel = objects.ravel(model)
    close(vector, [*W.ravel(), *B, 0.5])
    for copy in rebuild([2 * leaf for leaf in leaves]), unravel(2 * vector):
        close(copy["net"].layers[0].w, 2 * W)


def test_an_error_gives_the_path():
    class Table(collections.UserDict, dict):
        pass

    cyclic = Model([Plain(W, B)])
    cyclic.layers[0].b = {"owner": cyclic}
    cases = {
        r"model.layers\[0\].b\['owner'\] is the Model that holds it": cyclic,
        r"model.layers\[1\].b is a Table with data in it": Model([Plain(W, B), Plain(W, Table(a=B))]),
        r"model.layers\[0\].w: masked arrays": Model([Plain(np.ma.array(W), B)]),
    }
    for message, model in cases.items():
        for transform in pa.jit, pa.grad:
            with pytest.raises(TypeError, match=message):
                transform(loss)(model, X)
    with pytest.raises(TypeError, match=r"model.layers\[0\].b is int64\[3\]"):
        pa.grad(loss)(Model([Plain(W, np.arange(3))]), X)
    with pytest.raises(TypeError, match=r"carry.b is 0 and then 1.*make it an array"):
        lax.fori_loop(0, 3, lambda _, p: Plain(p.w, p.b + 1), Plain(B, 0))


DERIVATIVES = [objects.reverse_derivative, objects.forward_derivative]


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_blocks_have_the_shape_of_the_input_first(derivative):
    f = lambda p: Frozen(p.w @ p.b, {"constant": pnp.ones(2), "count": pnp.asarray(3), "square": p.b[0] ** 2})
    found = pa.jit(lambda p: derivative(p, f))(Plain(X, B))
    assert (type(found), type(found.w)) == (Plain, Frozen)
    close(found.w.w, np.einsum("ik,j->ijk", np.eye(4), B))
    close(found.b.w, X.T), close(found.b.b["square"], [2 * B[0], 0, 0])
    assert found.w.b["constant"].shape == (4, 3, 2) and not found.w.b["constant"].any() and not found.b.b["count"].any()


class Hidden(list):
    """A type that cannot be opened."""


@pytest.mark.parametrize("both", [objects.primal_and_reverse_derivative, objects.primal_and_forward_derivative])
def test_wrapping_and_extracting(both):
    y, found = both(
        Hidden([2.0, B]),
        lambda x: Plain(x[0] * x[1], x[0] ** 3),
        lambda x, wrap: Hidden([wrap(x[0]), x[1]]),
        lambda y, wrap: Plain(wrap(y.w), y.b),
        lambda x, y, d: [d(x[0], y.w), d(x[1], y.w), d(x[0], y.b)],
    )
    close(y.w, 2 * B), close(y.b, 8)
    close(found[0], B), close(found[1], np.zeros((3, 3))), close(found[2], 0)


@pytest.mark.parametrize("inner", DERIVATIVES)
@pytest.mark.parametrize("outer", DERIVATIVES)
def test_nested_derivatives_keep_their_perturbations_apart(outer, inner):
    assert outer(1.0, lambda x: x * inner(1.0, lambda y: x + y)) == 1
    assert outer(3.0, lambda x: inner(x, lambda y: x * y * y)) == 12
    assert outer(Plain(2.0, 5.0), lambda p: inner(p, lambda q: q.w**3 * q.b)).b.w == 12


Volts = typing.NewType("Volts", float)


class Pair(typing.NamedTuple):
    k: float
    n: int


@pytest.mark.parametrize(
    "hint",
    [
        float,
        "float",
        float | None,
        "Volts",
        typing.Annotated[float, int],
        "Unknown | float",
        "np.float64",
        "typing.Optional['float']",
    ],
)
@pytest.mark.parametrize("make", [dataclasses.dataclass, attrs.define, lambda cls: cls])
def test_an_int_in_a_float_field_is_data(hint, make):
    base = make(type("Channel", (), {"__annotations__": {"k": hint, "n": int}, "k": 120, "n": 2}))
    channel, f = type("Derived", (base,), {})(), lambda c: c.k**c.n
    assert pa.grad(f)(channel).k == pa.jit(pa.grad(f))(channel).k == 240
    assert objects.map(lambda p: p / 2, channel).k == 60 and objects.flatten(channel)[0] == [120]


def test_ints_in_containers_that_are_declared_to_hold_floats():
    @dataclasses.dataclass
    class Curve:
        terms: list[float]
        named: "typing.Mapping[int, float]"
        pairs: list
        either: "int | float" = 3

    f = lambda c: c.terms[0] * c.named[1] * c.pairs[0].k ** c.pairs[0].n
    gradient = pa.grad(f)(Curve([np.int64(2), 0.5], {1: 3}, [Pair(5, 2)]))
    close([*gradient.terms, gradient.named[1], gradient.pairs[0].k], [75, 0, 50, 60])
    assert repr(gradient.either) == repr(gradient.pairs[0].n) == "<no slope>"


SLOPES = [
    lambda f, p: pa.grad(f)(p),
    lambda f, p: pa.jit(pa.grad(f))(p),
    lambda f, p: pa.vjp(f, p)[1](1.0)[0],
    lambda f, p: pa.jacrev(f)(p),
    lambda f, p: pa.hessian(f)(p).w,
    lambda f, p: pa.jvp(lambda x: Plain(x, p.b), (1.0,), (1.0,))[1],
    lambda f, p: pa.linear_transpose(lambda p: p.w, p)(1.0)[0],
    lambda f, p: objects.forward_derivative(p, f),
    lambda f, p: pickle.loads(pickle.dumps(pa.grad(f)(p))),
]


@pytest.mark.parametrize("slopes", SLOPES)
def test_no_other_number_reads_as_a_slope(slopes):
    rest = [3, np.int32(3), Fraction(1, 3), {0.5}, scipy.sparse.eye_array(2), functools.partial(max, 0.5), True]
    found = slopes(lambda p: p.w ** p.b[0], Plain(2.0, rest)).b
    for k, part in enumerate([*found[:5], found[5].args[0]]):
        for read in float, lambda g: 1 - 0.1 * g, lambda g: g.data, lambda g: np.ones(2) * g, lambda g: B[0] > g:
            with pytest.raises(TypeError, match=rf"Plain.*b\[{k}\].* has no slope"):
                read(part)
    assert found[0] != 3 and len(range(found[0])) == 3 and found[6] is True


def test_a_gradient_and_its_model_go_together():
    model = Model([Plain(W, B)])
    gradient, zeros = pa.grad(loss)(model, X), objects.map(pnp.zeros_like, model)
    first, second = objects.map(pnp.subtract, model, gradient), objects.map(lambda g, p: p - g, gradient, model)
    assert first.power == second.power == 2 and first(X) == second(X)
    assert objects.map(pnp.add, gradient, gradient).power != 2
    total = lax.fori_loop(0, 2, lambda _, total: objects.map(pnp.add, gradient, total), gradient)
    close(lax.cond(True, lambda: total, lambda: zeros).scale, 3 * gradient.scale)


class Linear:
    def __init__(self, make):
        self.f = None  # Before the data that it leads to.
        self.w, self.k, self.table = pnp.array([2.0, 3.0]), 0.5, {"c": 1.0}
        self.f = make(self)

    def apply(self, x, power=1):
        return self.k * self.w * x**power


FOLLOWERS = [
    lambda self: self.apply,
    lambda self: lambda x: self.k * self.w * x,
    lambda self: lambda x, *, model=self: model.apply(x),
    lambda self: lambda x, inner=self.apply, power=1: inner(x, power),
    lambda self: functools.partial(self.apply, power=1),
    lambda self: functools.partial(Linear.apply, self),
    lambda self: pa.tree_util.Partial(self.apply),
    lambda self: pa.jit(self.apply),
    lambda self: pa.jit(pa.grad(lambda x: (self.apply(x, 2) / 2).sum())),
    lambda self: pa.checkpoint(self.apply),
]


@pytest.mark.parametrize("make", FOLLOWERS)
def test_a_function_in_a_field_follows_its_object(make):
    model, x = Linear(make), np.array([1.0, 2.0])
    f = lambda m: m.f(x).sum()
    for gradient in pa.grad(f)(model), pa.jit(pa.grad(f))(model):
        close([*gradient.w, gradient.k], [0.5, 1, 8])
    jitted = pa.jit(f)
    assert [jitted(model), jitted(objects.map(lambda p: 2 * p, model)), jitted.stats().traces] == [4, 16, 1]
    assert f(objects.map(pnp.subtract, model, gradient)) == -7.5 * 5.5
    halve = lambda _, m: objects.map(lambda p: p / 2, m)
    assert f(lax.fori_loop(0, 2, halve, model)) == 4 / 16
    axes = Linear(lambda _: None)
    axes.w, axes.k, axes.table, model.k = None, 0, None, pnp.array([1.0, 2.0])
    close(pa.vmap(f, (axes,))(model), [8, 16])


def test_a_method_of_a_part_of_a_parent_or_of_another_object():
    inner, x = Linear(lambda _: None), np.array([1.0, 2.0])
    whole = Plain(inner.apply, inner)
    inner.f = types.MethodType(lambda whole: whole.w(x).sum(), whole)
    step = lambda _, m: objects.map(pnp.subtract, m, pa.grad(lambda m: m.b.f())(m))
    for end in step(0, whole), lax.fori_loop(0, 1, step, whole):
        assert end.w.__self__ is end.b and end.b.f.__self__ is end and end.b.k == -7.5
    assert pa.grad(lambda m: m.w(x).sum())(Plain(Linear(lambda _: None).apply, 0.0)).w.__self__.k == 8


def through_a_global(self):
    return eval("lambda x: model.apply(x)", {"model": self})


@pytest.mark.parametrize(
    "make",
    [
        lambda self: lambda x, w=self.w: 0.5 * w * x,
        lambda self: (lambda table: lambda x: table["c"] * 4)(self.table),
        lambda self: functools.partial(lambda table, x: table["c"] * 4, self.table),
        lambda self: (lambda ref: lambda x: ref().apply(x))(weakref.ref(self)),
        lambda self: (lambda proxy: lambda x: proxy.apply(x))(weakref.proxy(self)),
        lambda self: functools.lru_cache(0)(self.apply),
        lambda self: (lambda other: lambda x: other.w.apply(x))(Plain(self, 0)),
        through_a_global,
    ],
)
def test_a_function_that_cannot_follow_its_object_is_refused_by_derivatives(make):
    model, f = Linear(make), lambda m: pnp.sum(m.f(np.array([1.0, 2.0])))
    assert pa.jit(f)(model) == 4
    for refused in pa.grad(f), pa.jit(pa.grad(f)), objects.flatten:
        with pytest.raises(TypeError, match=r"\.f is a .* that refers to this object's own"):
            refused(model)


def in_an_object_array(w):
    array = np.empty((1, 1), object)
    array[0, 0] = w
    return array


@pytest.mark.parametrize(
    ("hold", "get"),
    [
        (lambda w: collections.UserDict(w=w), lambda parts: parts["w"]),
        (lambda w: collections.ChainMap({}, {"w": w}), lambda parts: parts["w"]),
        (lambda w: types.MappingProxyType({"w": w}), lambda parts: parts["w"]),
        (lambda w: collections.UserList([w]), lambda parts: parts[0]),
        (lambda w: collections.deque([w]), lambda parts: parts[0]),
        (in_an_object_array, lambda parts: parts[0, 0]),
        (lambda w: functools.partial(lambda w, eps: w if eps > 0 else None, w, eps=0.1), lambda f: f.args[0]),
    ],
)
def test_parameters_in_a_container_of_the_standard_library(hold, get):
    w = B.copy()
    model, f = Plain(hold(w), 1.0), lambda m: ((m.w() if callable(m.w) else get(m.w)) * X[0]).sum()
    gradient, jitted = pa.grad(f)(model), pa.jit(f)
    close(get(gradient.w), X[0]), close(get(objects.map(pnp.add, gradient, model).w), B + X[0])
    close(jitted(model), B @ X[0])
    w *= 2
    close(jitted(model), 2 * B @ X[0])
    assert type(gradient.w) is type(model.w) and jitted.stats().traces == 1
