"""`+=` and its like. The plain function is the oracle: a transformed one gives its answer, or raises."""

import contextlib
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import nn

X = np.array([1.0, 2.0])


def add_to(total, x):
    total += x


def add_and_measure(total, x):
    total += x
    return total.sum()


def aliased(y):
    before = y
    y += 1
    return before + y


def helper_whose_result_is_read(x):
    total = 0 * x
    return add_and_measure(total, x) + total


def entry_of_a_dict(x):
    state = {"total": (total := -x)}
    state["total"] += x * x
    return total


def verlet(x):
    def step(q, v):
        v -= 0.5 * q
        q += 0.5 * v
        return q.sum()

    q, v = x.copy(), 0 * x
    return step(q, v) + q * v


def spare_update_of_a_scalar(x):
    def step(t):
        y = t * x
        t += x[0]
        return y

    return step(t := x.sum()) * t


def scalars_with_one_start(x):
    loss = spare = 0 * x[0]
    for v in x:
        spare += v * v
        loss += v
    return loss


def array_without_axes(x):
    add_to(total := np.zeros_like(x[0]), x[1])
    return total


def read_in_a_handler(x):
    y = before = 1 * x
    try:
        y += 1
        raise KeyError
    except KeyError:
        return before + y


def read_after_a_suppressed_error(x):
    y = before = 1 * x
    with contextlib.suppress(KeyError):
        y += 1
        raise KeyError
    return before + y


def read_after_a_comprehension(x):
    y = before = 1 * x
    y += 1
    zeros = [0 * y for y in [x]]
    return before + y + zeros[0]


def numpy_array_with_one_name(x):
    def total(out=None):
        out = np.zeros(2) if out is None else out
        out += x
        return out

    spare = np.zeros(2)
    spare += x
    return total() + add_and_measure(np.ones((1, 2)).reshape(2), x)


def rebound_numpy_array(x):
    total = np.zeros(2)
    total += x
    return add_and_measure(total, x) + total


FUNCTIONS = {
    "argument": aliased,
    "operators": lambda x: aliased(2 / x + X * x),
    "unary": lambda x: aliased(abs(-x)),
    "methods": lambda x: aliased(x.reshape(1, 2).T.sum(1)),
    "index": lambda x: aliased(x[[1, 0]]) + aliased(x[:1] * 2),
    "rows": lambda x: sum(aliased(1 * row) for row in x[None]),
    "two results": lambda x: aliased(np.modf(x / 3)[0]),
    "with one of ours": lambda x: aliased(x * pnp.exp(0.0)) + aliased(x + pnp.ones(2)),
    "our functions": lambda x: aliased(nn.soft_sign(x)) + aliased(pnp.square(x)) + aliased(pnp.asarray(x)),
    **{
        f.__name__: f
        for f in (
            helper_whose_result_is_read,
            entry_of_a_dict,
            verlet,
            spare_update_of_a_scalar,
            scalars_with_one_start,
            read_in_a_handler,
            read_after_a_suppressed_error,
            read_after_a_comprehension,
            numpy_array_with_one_name,
            rebound_numpy_array,
        )
    },
}
TRANSFORMS = {
    "jit": pa.jit,
    "grad": lambda f: lambda x: pa.grad(lambda x: (0.0, f(x)), has_aux=True)(x)[1],
    "jvp": lambda f: lambda x: pa.jvp(f, [x], [X])[0],
    "vjp": lambda f: lambda x: pa.vjp(f, x)[0],
    "vmap": lambda f: lambda x: pa.vmap(f)(x[None])[0],
    "jit of vjp of jit": lambda f: pa.jit(lambda x: pa.vjp(pa.jit(f), x)[0]),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_as_the_plain_function(name, transform):
    f = FUNCTIONS[name]
    assert_allclose(TRANSFORMS[transform](f)(X), f(X.copy()))


@pytest.mark.parametrize("f", [read_in_a_handler, read_after_a_suppressed_error, read_after_a_comprehension])
def test_a_result_that_is_read_leaves_other_names_of_our_arrays_alone(f):
    assert f(pnp.asarray(X)).tolist() == [3, 5]


def test_an_array_without_axes():
    assert pa.jit(array_without_axes)(X) == array_without_axes(X) == 2


def test_an_argument_that_is_not_differentiated():
    assert pa.grad(lambda w, x: (w * aliased(x)).sum())(X, X).tolist() == aliased(X.copy()).tolist()


@pytest.mark.parametrize("kinds", [(np.array, pnp.array), (pnp.array, np.array)])
@pytest.mark.parametrize("shapes", [None, "static", ["(n,)"]])
def test_each_kind_of_argument_gets_its_own_meaning(kinds, shapes):
    inner = pa.jit(aliased, shapes=shapes)
    for f in inner, pa.jit(lambda x: inner(1 * x)), pa.jit(lambda x: pa.vjp(aliased, x)[0]):
        for make in 2 * kinds:
            assert f(make(X)).tolist() == aliased(make(X)).tolist()
    assert inner.stats().traces == 2


def test_kinds_do_not_matter_without_an_update_of_what_comes_from_the_arguments():
    f = pa.jit(lambda x: aliased(pnp.sin(x)) + aliased(np.cos(x)) + aliased(x.sum()))
    assert f(X).tolist() == f(pnp.asarray(X)).tolist()
    assert f.stats().traces == 1


def descend(parameters):
    for _ in range(2):
        slopes = [p * 0 + 1 for p in parameters]
        for p, g in zip(parameters, slopes, strict=True):
            p -= 0.25 * g


def decay(parameters):
    for p in parameters:
        p -= 0.25 * p
        p += p


def with_momentum(parameters):
    momenta = [0 * p for p in parameters]
    for _ in range(2):
        for p, m in zip(parameters, momenta, strict=True):
            m *= 0.5
            m += 1
            p -= m


def on_one_line(parameters):
    exec("def f(ps):\n  for p in ps: p += 1; p += p", names := {})
    names["f"](parameters)


def with_wide_steps(parameters):
    for p in parameters:
        p -= 0.5 * X


@pytest.mark.parametrize("train", [descend, decay, with_momentum, on_one_line, with_wide_steps])
def test_training_loops(train):
    train(ours := [pnp.asarray(X, "float32")])
    train(theirs := [X.astype("float32")])
    assert (ours[0].tolist(), ours[0].dtype) == (theirs[0].tolist(), theirs[0].dtype)


def test_a_scalar_keeps_its_value():
    add_to(loss := pnp.sum(X), 1)
    assert loss == 3
    assert pa.jit(lambda t: add_to(t, 1) or 2 * t)(1.0) == 2


def test_an_array_keeps_its_dtype():
    def f(x):
        add_and_measure(total := x.astype("float32"), x)
        return total

    assert pa.jit(f)(X).dtype == f(X).dtype == np.float32


def test_what_numpy_would_refuse_binds_the_name():
    def normalised(image):
        image /= 2
        image += np.zeros((1, 2))
        return image

    assert pa.jit(normalised)(np.array([1, 2])).tolist() == [[0.5, 1]]


def into_a_view(x):
    total = np.zeros(4)
    return add_and_measure(total[:2], x) + total


def in_a_loop(x):
    arrays = [np.zeros(2)]
    for p in arrays:
        p -= x
    return arrays


def by_a_helper(x):
    total = np.zeros(x.shape)
    add_to(total, x)
    return total


def test_an_unread_update_of_an_array_with_one_name_is_allowed():
    source = "def f(x):\n    a = np.zeros(x.shape); a += x\n    b = np.zeros(x.shape)\n    b += x\n    return x"
    exec(source, names := {"np": np})
    assert np.array_equal(pa.jit(names["f"])(X), X)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: add_to(pnp.zeros(2, int), x), TypeError, "cannot cast its float64 result to int64"),
        (lambda x: add_to(1 * x, x[:, None]), pa.ShapeError, "cannot change the shape"),
        (lambda x: add_and_measure(np.zeros_like(x), x[:, None]), pa.ShapeError, "cannot change the shape"),
        (into_a_view, TypeError, "cannot hold a traced value"),
        (by_a_helper, TypeError, "cannot hold a traced value"),
        (in_a_loop, TypeError, "cannot hold a traced value"),
    ],
)
def test_an_update_that_cannot_be_made_raises(f, error, message):
    with pytest.raises(error, match=message):
        pa.jit(f)(X)


def step_entries(parameters, g):
    for k in parameters:
        parameters[k] -= g
    return g.sum()


def step_field(model, g):
    model.w -= g
    return g.sum()


@pytest.mark.parametrize("make", [np.array, pnp.array])
@pytest.mark.parametrize(("step", "holder"), [(step_entries, dict), (step_field, types.SimpleNamespace)])
def test_an_unread_update_inside_an_argument_raises(step, holder, make):
    with pytest.raises(TypeError, match=r"updated in place at .*test_updates_in_place.py:\d+"):
        pa.jit(step)(holder(w=make(X)), X)
    returned = pa.jit(lambda p: (step(p, X), p)[1])(holder(w=make(X)))
    assert pa.tree.leaves(returned if holder is dict else vars(returned))[0].tolist() == [0, 0]
    assert pa.jit(step)(holder(w=make(1.0)), 2.0) == 2


def test_programs_for_jax_keep_its_meaning(monkeypatch):
    monkeypatch.setattr(pa.config, "follows_jax", True)
    assert pa.jit(aliased)(X).tolist() == [3, 5]
    assert pa.jit(step_entries)({"w": X}, X) == 3
