"""`jit`: arguments, declared shapes, the forms of a program, and errors."""

import pickle
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp

X = np.arange(12.0).reshape(3, 4)


def test_trees_keywords_and_python_numbers():
    f = pa.jit(lambda p, x, *, scale=1: {"y": (p["w"] * x + p["b"][0]) * scale, "none": None, "pair": (x, 3)})
    for _ in range(2):
        found = f({"w": 2.0, "b": [X]}, X, scale=True)
        assert_array_equal(found["y"], 3 * X)
        assert found["none"] is None and found["pair"][1] == 3
    assert f.stats().traces == 1


def test_a_warm_call_notices_every_change():
    f = pa.jit(lambda p: p["a"] * 2, shapes="static")
    arguments = [X, X, X.astype(np.float32), X[:2], X.ravel(), 1.5, 2, True, np.float32(2), pnp.asarray(X), 1j]
    for x in arguments:
        found, expected = f({"a": x}), pnp.asarray(x) * 2
        assert (found.dtype, found.weak_type) == (expected.dtype, expected.weak_type)
        assert_array_equal(found, expected)
    with pytest.raises(KeyError):
        f({"b": 1j})
    with pytest.raises(OverflowError):
        f({"a": 2}), f({"a": 2**70})


def test_static_arguments():
    f = pa.jit(lambda x, power, how="sum": getattr(x**power, how)(), static_argnums=1, static_argnames="how")
    assert [f(np.arange(3), 2), f(np.arange(3), 2), f(np.arange(3), power=3, how="max")] == [5, 5, 8]
    assert f.stats().traces == 2
    assert f(np.arange(3), 2.0).dtype == np.float64
    with pytest.raises(ValueError, match="static argument power must be hashable"):
        f(X, [2])


def test_methods_and_decorator_forms():
    class Model:
        @pa.jit(static_argnums=0)
        def double(self, x):
            """Twice x."""
            return 2 * x

    assert Model().double(2.0) == 4 and Model.double.__doc__ == "Twice x."


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


class Exporter:
    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


class Wrapper:
    def __init__(self, x):
        self.x = x

    def __array__(self, dtype=None, copy=None):
        return self.x


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f8"),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: pickle.loads(pickle.dumps(pnp.asarray(x))),
        lambda x: pnp.asarray(x.T.copy()).T,
        unaligned,
        Exporter,
        Wrapper,
    ],
)
def test_any_layout_gives_the_same_after_a_warm_call(disguise):
    f = pa.jit(lambda x: x @ pnp.arange(4.0))
    for x in (X, X, disguise(X), disguise(X)):
        assert_array_equal(f(x), X @ np.arange(4.0))
    assert f.stats().traces == 1


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ma.masked_less(X, 2), "masked arrays"),
        (X.astype(object), "not object"),
        (np.array(["a"]), "not <U1"),
        ("text", r"p\['w'\].*got a str"),
    ],
)
def test_what_is_no_array_raises(x, message):
    f = pa.jit(lambda p: p["w"])
    f({"w": X})
    with pytest.raises(TypeError, match=message):
        f({"w": x})


def test_nothing_aliases_a_numpy_array():
    source, constant = X.copy(), X.copy()
    f = pa.jit(lambda x: (x, x.T, constant))
    results, (_, pullback) = f(source), pa.vjp(lambda x: x * x, source)
    source[:], constant[:] = -1, -1
    for found, expected in zip([*results, f(X)[2], *pullback(X)], [X, X.T, X, constant, 2 * X * X], strict=True):
        assert_array_equal(found, expected)
        assert not np.asarray(found).flags.writeable


def test_settings_are_part_of_the_key():
    f = pa.jit(lambda x: x + 1)
    assert f(X).dtype == np.float64
    pa.config.update("enable_x64", False)
    try:
        assert f(X).dtype == np.float32
    finally:
        pa.config.update("enable_x64", True)


def test_a_pickle_of_the_first_format_opens():
    stored = b"cpolyad.core.array\n_restore\n(cnumpy\narray\n((lF1.5\naF-2.0\naVfloat32\ntRI01\ntR."
    restored = pickle.loads(stored)
    assert (restored.tolist(), restored.dtype, restored.weak_type) == ([1.5, -2.0], np.float32, True)


def test_declared_shapes_trace_and_compile_once():
    g = pa.jit(pa.grad(lambda w, x: pnp.mean((x @ w) ** 2)), shapes=("(_,)", "(n, 3)"))
    for n in (5, 1, 2, 100):
        x, w = np.random.default_rng(n).normal(size=(n, 3)), np.ones(3)
        assert_allclose(g(w, x), 2 * x.T @ (x @ w) / n)
    assert g.stats() == (1, 1)


def test_names_are_solved_from_sums_and_products():
    f = pa.jit(lambda p, y: p["flat"][y.shape[0] :].reshape(-1, 2).sum(0), shapes=({"flat": "m + 2*n"}, "m"))
    assert_array_equal(f({"flat": np.arange(7.0)}, np.ones(3)), [8, 10])
    assert_array_equal(f({"flat": np.arange(7.0)}, np.ones(1)), [9, 12])
    assert f.stats().traces == 1
    with pytest.raises(pa.ShapeError, match=r"p\['flat'\] has shape \(7,\), but is declared 'm \+ 2\*n'"):
        f({"flat": np.arange(7.0)}, np.ones(2))


def test_a_size_too_small_for_the_slices_gets_its_own_trace():
    f = pa.jit(lambda x: x[2:] - x[:-2], shapes=("n",))
    for n in (5, 9, 2):
        assert_array_equal(f(np.arange(n)), [2] * (n - 2))
    assert f.stats().traces == 1
    assert f(np.arange(1)).shape == (0,) and f.stats().traces == 2


@pytest.mark.parametrize(
    ("f", "shapes", "message"),
    [
        (len, ("(n, _)",), "size n is symbolic"),
        (lambda x: x if x.shape[0] > 2 else -x, ("(n, _)",), "cannot tell whether n >= 3"),
        (pnp.sum, ("(n, 3)",), "axis 1 has size 4, not 3"),
        (pnp.sum, ("(n, n)",), r"axis 1 has size 4, not 3 \(n = 3\)"),
        (pnp.sum, ("n",), "it has 2 dimensions, not 1"),
        (pnp.sum, ("(n + 5, _)",), "would need n = -2"),
        (pnp.sum, ("(m + n, _)",), "cannot work out m, n"),
    ],
)
def test_declared_shapes_raise(f, shapes, message):
    with pytest.raises(pa.ShapeError, match=message):
        pa.jit(f, shapes=shapes)(X)


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("program", "float64[n] = exp("),
        ("tensor", "exp("),
        ("loops", "for "),
        ("llvm", "x double>"),
        ("asm", "program"),
    ],
)
def test_each_form_can_be_shown(dialect, expected):
    lowered = pa.jit(pnp.exp, shapes=("n",)).lower(pa.ShapeDtypeStruct((5,), "float64"))
    assert expected in lowered.as_text(dialect)


@pytest.mark.parametrize("transform", [lambda f: f, pa.jit, pa.grad, pa.vmap, lambda f: pa.jit(pa.grad(f))])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + np.ones(5), r"4,?\) and \(5,\)"),
        (lambda x: x @ np.ones((5, 2)), r"4,?\) and \(5, 2\)"),
        (lambda x: x.reshape(5), r"4,?\) to \(5,\)"),
        (lambda x: x & x, r"float64\[(3, )?4\]"),
    ],
)
def test_a_mistake_is_raised_at_the_users_line(transform, mistake, message):
    with pytest.raises(TypeError, match=message) as caught:
        transform(mistake)(pnp.asarray(X))
    lines = [frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert lines[-1] == mistake.__code__.co_firstlineno


def test_branching_on_a_traced_value_says_what_to_write():
    with pytest.raises(TypeError, match=rf"made at {__file__}.*lax\.cond"):
        pa.jit(lambda x: x if x > 0 else -x)(1.0)


@pytest.mark.parametrize("transform", [pa.jit, pa.grad, lambda f: lambda x: pa.vmap(f)(np.ones(2))])
def test_a_leaked_tracer_raises(transform):
    leaked = []
    transform(lambda x: leaked.append(x) or x)(1.0)
    for use in (pnp.sin, pa.jit(pnp.sin), pa.jit(lambda _: leaked[0] + 1)):
        with pytest.raises(RuntimeError, match="used outside it"):
            use(leaked[0])


def test_block_until_ready():
    y = pa.jit(pnp.sin)(X)
    assert y.block_until_ready() is y and pa.block_until_ready({"y": y})["y"] is y


def test_a_view_is_made_contiguous_once_and_keeps_its_numbers():
    source, double = np.arange(6.0).reshape(2, 3), pa.jit(lambda x: 2 * x)
    for x, expected in (pnp.ones((3, 2)), np.ones((3, 2))), (pnp.asarray(source).T, source.T):
        np.testing.assert_array_equal([double(x), double(x), 2 * np.asarray(x)], [2 * expected] * 3)
        assert np.asarray(x).flags.c_contiguous
