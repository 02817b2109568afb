"""lax.reduce with any combiner, against NumPy and closed forms."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def compose(f, g):
    """Affine maps, `f` first. This is associative, and does not commute."""
    return {"slope": g["slope"] * f["slope"], "shift": g["slope"] * f["shift"] + g["shift"]}


def hidden_sum(a, b):
    return -(-a - b)


def test_elements_keep_their_order_over_any_axes():
    rng = np.random.default_rng(0)
    choices = [(0,), (1,), (2,), (2, 0), (0, 1, 2), ()]
    first = {"slope": 3, "shift": 7}  # Not the identity, so that using it twice would show.

    def reductions(maps):
        return [lax.reduce(maps, first, compose, axes) for axes in choices]

    def expected(maps, axes):
        moved = [np.moveaxis(maps[name], sorted(axes), range(len(axes))) for name in ("slope", "shift")]
        kept = moved[0].shape[len(axes) :]
        steps = [{"slope": moved[0][i], "shift": moved[1][i]} for i in np.ndindex(moved[0].shape[: len(axes)])]
        with np.errstate(over="ignore"):
            return functools.reduce(compose, steps, {name: np.full(kept, x) for name, x in first.items()})

    compiled = pa.jit(reductions, shapes=("(l, m, n)",))
    for shape in [(3, 601, 2), (2, 0, 3), (1, 1, 1), (2, 2, 256)]:
        maps = {"slope": rng.integers(0, 99, shape) * 2 + 1, "shift": rng.integers(0, 99, shape)}
        for f in (compiled, reductions) if shape[1] in (601, 0) else (compiled,):
            for axes, found in zip(choices, f(maps), strict=True):
                for name, wanted in (expected(maps, axes) if axes else maps).items():
                    assert_array_equal(np.asarray(found[name]), wanted, f"{shape}, {axes}", strict=True)
    assert compiled.stats().traces == 1


def test_argmax_over_operands_of_two_dtypes():
    def better(a, b):
        keep = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return pnp.where(keep, a[0], b[0]), pnp.where(keep, a[1], b[1])

    def argmax(x):
        return lax.reduce((x, pnp.arange(x.shape[0])), (-np.inf, -1), better, [0])

    compiled = pa.jit(argmax, shapes=("n",))
    for n in (1, 255, 257, 65_536, 200_003):
        x = np.random.default_rng(n).integers(0, n, n).astype(np.float32)
        largest, position = compiled(x)
        assert (largest.dtype, largest, position) == (np.float32, x.max(), x.argmax())
    assert_array_equal(pa.jit(pa.grad(lambda x: argmax(x)[0]))(x), np.arange(n) == x.argmax())


def test_built_in_combiners_need_no_loop():
    x = np.random.default_rng(1).integers(1, 9, (4, 5))
    table = [
        (lax.add, 0, np.add),
        (lambda a, b: b + a, 10, np.add),
        (lax.mul, 1, np.multiply),
        (lax.max, 7, np.maximum),
        (lax.min, 99, np.minimum),
        (lax.bitwise_and, -1, np.bitwise_and),
        (lax.bitwise_or, 0, np.bitwise_or),
        (lax.bitwise_xor, 0, np.bitwise_xor),
    ]

    def reductions(x):
        pair = lax.reduce([x, x], [0, 0], lambda a, b: (lax.max(a[0], b[0]), a[1] + b[1]), [1])
        return [lax.reduce(x, start, combine, [1]) for combine, start, _ in table], pair

    compiled = pa.jit(reductions, shapes=("(m, n)",))
    assert "scan" not in compiled.lower(x).as_text()
    for f in (reductions, compiled):
        for rows in (x, x[:, :0]):
            results, pair = f(rows)
            assert_array_equal(results, [ufunc.reduce(rows, 1, initial=start) for _, start, ufunc in table])
            assert_array_equal(pair, [rows.max(1, initial=0), rows.sum(1)])


def test_combiners_that_only_resemble_built_in_ones():
    x, y = np.array([1, 2, 3]), np.array([10, 20, 30])
    assert lax.reduce(x, 1, lambda a, b: a + a, [0]) == 8
    assert lax.reduce(x, 1, lambda a, b: b, [0]) == 3
    assert_array_equal(lax.reduce((x, y), (0, 0), lambda a, b: (a[0] + b[1], a[1] + b[0]), [0]), [60, 6])


def norm(x, start, p):
    return lax.reduce(x, start, lambda a, b: (a**p + b**p) ** (1 / p), [x.ndim - 1]).sum()


def closed_norm(x, start, p):
    return (((x**p).sum(-1) + start**p) ** (1 / p)).sum()


def test_derivatives_reach_the_operand_the_start_and_what_the_combiner_closes_over():
    def derivatives(library, f):
        gradient = library.grad(f, (0, 1, 2))
        return lambda *args: (library.jvp(f, args, args), gradient(*args))

    compiled = pa.jit(derivatives(pa, norm), shapes=("(m, n)", "", ""))
    for shape in [(2, 600), (3, 0), (2, 5)]:
        args = np.random.default_rng(2).uniform(1, 2, shape), 0.5, 3.0
        expected = jax.tree.leaves(jax.jit(derivatives(jax, closed_norm))(*args))
        # The slope in p is a difference of terms as large as the norm, which comes first.
        for f in (compiled, derivatives(pa, norm)) if shape == (2, 5) else (compiled,):
            for found, wanted in zip(jax.tree.leaves(f(*args)), expected, strict=True):
                assert_near(found, wanted, rtol=1e-11, of_largest=1e-13, terms=expected[0])


def test_second_derivatives_of_a_product_with_a_zero():
    product = lambda x: lax.reduce(x, 1.0, lambda a, b: -(-a * b), [0])
    assert_array_equal(pa.jit(pa.hessian(product))(np.array([0.0, 2, 3])), [[0, 3, 2], [3, 0, 0], [2, 0, 0]])


def test_vmap_over_the_operand_the_start_or_the_combiner():
    rng = np.random.default_rng(3)
    x, starts, powers = rng.uniform(1, 2, (3, 520)), rng.uniform(1, 2, 3), np.array([1.0, 2.0, 3.0])
    for axes in [(0, None, None), (None, 0, None), (None, None, 0)]:
        args = [a if axis == 0 else a[0] for a, axis in zip((x, starts, powers), axes, strict=True)]
        rows = [[a[k] if axis == 0 else a for a, axis in zip(args, axes, strict=True)] for k in range(3)]
        assert_allclose(pa.jit(pa.vmap(norm, axes))(*args), [closed_norm(*row) for row in rows], rtol=1e-12)


def test_a_long_float32_sum_does_not_drift():
    x = np.full(10_000_000, 0.3, np.float32)
    total = lambda x: lax.reduce(x, 0.0, hidden_sum, [0])
    for f in (total, pa.jit(total, shapes=("n",))):
        assert f(x).dtype == np.float32
        assert_allclose(f(x), x.sum(dtype=np.float64), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lax.reduce((x, x), 0, hidden_sum, [0]), ValueError, "init_values is"),
        (lambda x: lax.reduce((), (), hidden_sum, [0]), ValueError, "at least one"),
        (lambda x: lax.reduce((x, x[1:]), (0, 0), lambda a, b: a, [0]), pa.ShapeError, "one shape"),
        (lambda x: lax.reduce(x, x, hidden_sum, [0]), pa.ShapeError, r"init_values is int64\[3\]"),
        (lambda x: lax.reduce(x, 0.5, hidden_sum, [0]), TypeError, r"init_values is float64\[\]"),
        (lambda x: lax.reduce(x, 0, lambda a, b: a / b, [0]), TypeError, r"result is float64\[\]"),
        (lambda x: lax.reduce(x, 0, lambda a, b: (a, b), [0]), TypeError, "computation returns"),
        (lambda x: lax.reduce(x, 0, hidden_sum, [1]), ValueError, "out of bounds"),
        (lambda x: lax.reduce(x, 0, hidden_sum, [0, 0]), ValueError, "repeated"),
        (lambda x: lax.reduce(x, 0, "add", [0]), TypeError, "reduce"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(np.arange(3))
