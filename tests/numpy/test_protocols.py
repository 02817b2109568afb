"""Plain NumPy and SciPy code on our arrays, and other libraries' arrays in our functions."""

import collections
import ctypes
import io
import operator
import subprocess
import sys

import einops
import numpy as np
import pandas as pd
import pytest
from array_checks import assert_same, check_sizes
from matplotlib.figure import Figure
from sampling import flat
from scipy import special

import polyad as pa
import polyad.numpy as pnp
from polyad.backends.cpu.python.linker import capsule_pointer

X = np.random.default_rng(0).uniform(0.2, 0.9, (3, 3))
WEIGHTS = np.array([1.0, 2.0, 4.0])


def filled(x):
    y = np.zeros_like(x, None, "C", False)
    y[1:] = x[:-1] ** 2
    return y


def in_place(change):
    def changed(x):
        y = np.copy(x)
        change(y, x)
        return y

    return changed


CODE = {
    "ufuncs": lambda x: np.sin(x) + np.hypot(x, [1, 2, 3]) + np.maximum(0.5, x),
    "operators": lambda x: WEIGHTS @ (WEIGHTS / x) + np.float64(2) ** x - (x > WEIGHTS / 4),
    "two results": lambda x: np.divmod(7 * x, 2),
    "dtype": lambda x: np.add(x, np.arange(3), dtype=complex, casting="unsafe").real,
    "reduce": lambda x: (np.add.reduce(x), np.maximum.reduce(x, None), np.multiply.reduce(x, 1, keepdims=True)),
    "reduce where": lambda x: np.add.reduce(x, where=[True, False, True], initial=1.0),
    "accumulate": lambda x: (np.add.accumulate(x), np.multiply.accumulate(x, axis=1)),
    "other folds": lambda x: (np.hypot.reduce(x), np.logaddexp.accumulate(x), np.add.reduceat(x, [0, 2])),
    "outer": lambda x: (np.subtract.outer(x, x[0]), np.arctan2.outer([1, 2], x)),
    "out": in_place(lambda y, x: np.exp(x, out=y, where=x > 0.5)),
    "out of a function": in_place(lambda y, x: np.cumsum(x, 0, None, y)),
    "at": in_place(lambda y, x: np.add.at(y, [0, 0, 2], x)),
    "copyto": in_place(lambda y, x: np.copyto(y, x[0] ** 2, where=x > 0.5)),
    "assignment": filled,
    "reductions": lambda x: (np.mean(x, 0), np.std(x, ddof=1), np.sum(x, axis=None, out=None), np.max(a=x, axis=1)),
    "joining": lambda x: np.concatenate([np.stack([x[0], WEIGHTS]), x]),
    "lists": lambda x: np.dot([1, 2, 3], np.where([True, False, True], x, [0, 1, 2])),
    "renamed": lambda x: np.clip(x, a_min=0.3, a_max=None) + np.clip(x, 0.4, 0.7),
    "sort": lambda x: np.sort(x, kind="stable"),
    "shapes": lambda x: np.reshape(x, np.size(x), order="F") * np.ndim(x) * np.shape(x)[0],
    "like": lambda x: np.ones(3, like=x) * x,
    "einsum": lambda x: np.einsum("ij,j->i", x, WEIGHTS, optimize=True),
    "norm": lambda x: np.linalg.norm(x, axis=1),
    "one triangle": lambda x: (np.linalg.cholesky(x + 3 * np.eye(3)), np.linalg.eigvalsh(x, "U")),
    "solves": lambda x: np.linalg.solve(x, [1, 2, 3]) * np.linalg.slogdet(x).logabsdet,
    "fft": lambda x: np.fft.irfft(np.fft.rfft(x, 4, norm="ortho") ** 2),
    "interp": lambda x: np.interp(x, [0, 0.5, 1], [1, 4, 2]) + np.polyval([1, 2, 3], x),
    "fill_diagonal": in_place(lambda y, x: np.fill_diagonal(y, x[0] ** 2)),
    "scipy": lambda x: special.erf(x) + special.digamma(x) + special.xlogy(2, x) + special.log1p(x),
    "einops": lambda x: einops.reduce(einops.repeat(x, "a b -> (b k) a", k=2), "(c k) a -> k a", "mean", k=3),
    "einops lists": lambda x: (einops.rearrange([x, x * x], "s a b -> a (s b)"), einops.einsum(x, x, "i j, j k -> i")),
}


@pytest.mark.parametrize("code", CODE.values(), ids=CODE)
def test_numpy_code_compiles_and_differentiates(code):
    def loss(x):
        return sum(np.sum(np.sin(part)) for part in flat(code(x)))

    direction, step = X[::-1], 1e-6
    assert_same(pa.jit(code)(X), code(X))
    assert_same(code(pnp.asarray(X)), code(X))
    slope = (loss(X + step * direction) - loss(X - step * direction)) / (2 * step)
    assert_same(np.sum(pa.grad(loss)(X) * direction), slope, tolerance=1e-7)


def test_numpy_code_keeps_sizes_symbolic():
    def code(x):
        folded = einops.rearrange(np.tanh(filled(x)), "n (a b) -> b (n a)", a=2)
        return np.add.reduce(folded, 1) * np.linalg.norm(x)

    check_sizes(code, lambda n: [np.linspace(0, 1, 4 * n).reshape(n, 4)], ("(n, 4)",), lengths=(5, 2))


def test_concrete_arrays_behave_as_ndarrays():
    x = pnp.asarray(X)
    for result in (np.sin(x), np.sort(x), np.add.reduce(x), np.zeros_like(x), special.struve(1, x), np.emath.sqrt(x)):
        assert type(result) is np.ndarray
    assert type(np.mean(x)) is np.float64
    assert np.array2string(x) == np.array2string(X)
    assert_same(np.stack(collections.deque([x, x])), np.stack([X, X]))
    target = np.ones((3, 3))
    assert np.add(target, x, out=target) is target
    assert_same(target, X + 1)


def test_augmented_assignment_of_a_traced_value_rebinds_a_numpy_array():
    start = np.ones(3, int)

    def accumulated(x):
        total, product = start, np.eye(3)
        total += x
        product @= x
        return pnp.sum(total * product)

    for gradient in (pa.grad(accumulated), pa.jit(pa.grad(accumulated))):
        assert_same(gradient(X), 1 + 2 * X)
    assert start.tolist() == [1, 1, 1]


def test_ufuncs_take_a_declared_size():
    scaled = lambda x: x / np.sqrt(x.shape[0]) * np.log(x.size + 1) + np.hypot(x.shape[0], 2)
    compiled = pa.jit(scaled, shapes=("n",))
    for x in (np.ones(3), np.ones(8)):
        assert_same(compiled(x), scaled(x))
    assert compiled.stats().traces == 1


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lt", "eq"])
def test_operators_give_arrays_with_our_promotion(name):
    apply, left, right = getattr(operator, name), np.arange(1, 4), pnp.asarray(X, "float32")
    found = apply(left, right)
    assert type(found) is pa.Array
    assert_same(found, apply(pnp.asarray(left), right))


def test_changing_an_array_in_place_leaves_its_copies():
    x = pnp.zeros(3)
    copy = x.copy()
    np.add.at(x, [0, 0], 1.0)
    assert_same([x, copy], [np.array([2.0, 0, 0]), np.zeros(3)])


REFUSED = [
    (lambda x: np.add(a := np.zeros((3, 3)), x, out=a), "in place of out="),
    (lambda x: np.sin(x, out=np.empty((3, 3))), "in place of out="),
    (lambda x: np.sum(x, 0, out=np.empty(3)), "in place of out="),
    (lambda x: np.add.at(np.zeros(3), [0], x[0, 0]), "pnp.zeros"),
    (lambda x: np.zeros(3).__setitem__(slice(None), x[0]), r"np.zeros_like\(x\)"),
    (lambda x: np.zeros(3).__setitem__(0, x[0, 0]), r"np.zeros_like\(x\)"),
    (lambda x: np.array([x[0], x[1]]), "pnp.array"),
    (lambda x: np.emath.sqrt(x), "scimath.sqrt.*pure_callback"),
    (lambda x: special.struve(1, x), "scipy.special.struve.*pure_callback"),
    (lambda x: np.frompyfunc(abs, 1, 1)(x), "pure_callback"),
]


@pytest.mark.parametrize("transform", [pa.jit, pa.grad])
@pytest.mark.parametrize(("code", "advice"), REFUSED)
def test_what_cannot_work_names_the_replacement(code, advice, transform):
    with pytest.raises((TypeError, ValueError)) as caught:
        transform(code)(X)
    # For one element, NumPy raises an error of its own from ours.
    error = caught.value.__cause__ if caught.type is ValueError else caught.value
    with pytest.raises(TypeError, match=advice):
        raise error


def test_dlpack_exports_a_copy_unless_asked_to_share():
    x = pnp.asarray(X)
    for view in (x, x[::-1], x.T, pnp.broadcast_to(x[0], (2, 3)), x > 0.5, x[0, 0]):
        exported = np.from_dlpack(view)
        assert_same(exported, view)
        assert not np.shares_memory(exported, x)
    shared = np.from_dlpack(x, copy=False)
    assert np.shares_memory(shared, x) and not shared.flags.writeable
    with pytest.raises(BufferError, match="reversed"):
        np.from_dlpack(x[::-1], copy=False)
    with pytest.raises(TypeError, match="derivative"):
        pa.grad(np.from_dlpack)(X)


@pytest.mark.parametrize(("copy", "flags"), [(None, 2), (True, 2), (False, 1)])
def test_dlpack_says_whether_it_is_a_copy_or_read_only(copy, flags):
    capsule = pnp.asarray(X).__dlpack__(max_version=(1, 0), copy=copy)
    assert ctypes.c_uint64.from_address(capsule_pointer(capsule) + 24).value == flags


def test_dlpack_is_enough_for_an_argument():
    class Foreign:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    assert_same(pa.jit(pnp.sin)(Foreign()), np.sin(X))


def test_pandas():
    frame = pd.DataFrame(X, columns=list("abc"), index=[7, 8, 9])

    def loss(w, table, column):
        return np.sum(table @ w * column) + np.sum(frame["a"] * w + np.hypot(frame["b"], w) - frame / w)

    expected = pa.grad(lambda w: np.sum(X @ w * X[:, 2]) + np.sum(X[:, 0] * w + np.hypot(X[:, 1], w) - X / w))(WEIGHTS)
    assert_same(pa.jit(pa.grad(loss))(WEIGHTS, frame, frame["c"]), expected)
    assert_same(pa.grad(lambda column: np.sum(column**2))(frame["a"]), 2 * X[:, 0])
    frame["d"] = pnp.asarray(WEIGHTS)
    assert_same((frame["d"] * pnp.asarray(WEIGHTS)).loc[[9]], [np.array([16.0])])


def test_matplotlib():
    x, figure = pnp.asarray(X), Figure((1, 1))
    axes = figure.subplots()
    (line,) = axes.plot(x[0], x[1])
    axes.scatter(x[0], x[1], s=x[2], c=x[2])
    axes.hist(x.ravel())
    axes.bar(x[0], x[1], yerr=x[2])
    axes.fill_between(x[0], x[1], x[2])
    axes.imshow(x)
    axes.contour(x)
    axes.axhline(x[0, 0])
    figure.savefig(io.BytesIO(), format="raw")
    assert_same(line.get_xydata(), X[:2].T)


def test_einops_imported_after_polyad():
    code = "import sys, polyad; assert not {'einops', 'scipy', 'polyad.linalg'} & set(sys.modules)"
    code += "; import einops; x = polyad.numpy.ones((2, 3)); assert einops.rearrange(x, 'a b -> b a').shape == (3, 2)"
    subprocess.run([sys.executable, "-c", code], check=True)
