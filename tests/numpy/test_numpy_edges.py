"""`polyad.numpy` on special values, unusual sizes and mistakes."""

import itertools
import math
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from sampling import canonical, leaves

import polyad as pa
import polyad.numpy as pnp

INF, NAN = math.inf, math.nan
FLOATS = [0.0, 5e-324, 1e-200, 0.1, 0.5, 1.0, 2.5, 3.0, 1e200, 1.7e308, INF, NAN]

UNARY = [
    "abs", "sign", "floor", "ceil", "trunc", "rint", "signbit", "isnan", "isinf", "isfinite", "nan_to_num", "square",
    "reciprocal",
]  # fmt: skip
BINARY = [
    "floor_divide", "remainder", "fmod", "copysign", "heaviside", "nextafter", "hypot", "logaddexp", "isclose",
    "arctan2",
]  # fmt: skip


def assert_close(found, expected):
    """To NumPy's result at the present width, with its type and shape."""
    expected = np.asarray(expected).astype(canonical(np.asarray(expected).dtype))
    np.testing.assert_allclose(found, expected, 1e-6 if expected.dtype == "float32" else 1e-15, strict=True)


def eager_and_compiled(f, *args):
    return leaves(f(*map(pnp.asarray, args))), leaves(pa.jit(f)(*args))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@np.errstate(all="ignore")
def test_special_floats_follow_numpy(dtype, widest):
    dtype = canonical(dtype)
    values = np.array([sign * x for x in FLOATS for sign in (1, -1)]).astype(dtype)
    x, y = map(np.ravel, np.meshgrid(values, values))
    names = [*UNARY, "log2", "log10", *BINARY]

    def results(xp, x, y):
        return [getattr(xp, name)(*(x, y)[: 1 + (name in BINARY)]) for name in names]

    for found in eager_and_compiled(lambda x, y: results(pnp, x, y), x, y):
        for name, result, expected in zip(names, found, results(np, x, y), strict=True):
            limits = np.finfo(dtype)
            if name == "logaddexp":  # Its two terms can cancel, so NumPy too is only as exact as the larger of them.
                cancels = np.abs(expected) < np.abs(larger := np.maximum(x, y)) / 2
                result, expected = (np.where(cancels, total - larger, total) for total in (result, expected))
            np.testing.assert_allclose(result, expected, 4 * limits.eps, limits.smallest_subnormal, err_msg=name)
            if name != "sign":  # As in JAX, that of -0.0 is -0.0.
                zero = expected == 0
                np.testing.assert_array_equal(np.signbit(result[zero]), np.signbit(expected[zero]), name)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
@np.errstate(all="ignore")
def test_extreme_integers_follow_numpy(dtype, widest):
    dtype = canonical(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.array([x for x in (low, low + 1, -3, -1, 0, 1, 2, 7, 64, high) if x >= low], dtype)
    x, y = map(np.ravel, np.meshgrid(values, values))

    def results(xp, x, y):
        counts = xp.maximum(y, 0)
        return x // y, x % y, xp.fmod(x, y), x**counts, x << counts, x >> counts, abs(x), xp.bitwise_count(x)

    for found in eager_and_compiled(lambda x, y: results(pnp, x, y), x, y):
        np.testing.assert_equal(found, list(results(np, x, y)))


def test_a_python_integer_keeps_its_value_beside_a_narrow_array(widest):
    f = lambda x, k: (x > -1, x == 256, x < k, pnp.clip(x, -1, k))
    for found in eager_and_compiled(f, np.array([0, 255], np.uint8), 300):
        np.testing.assert_equal(found, [[True, True], [False, False], [True, True], [0, 255]])


def test_logarithms_are_exact_at_powers_of_their_base():
    twos, tens = np.arange(-1074.0, 1024), np.arange(-20.0, 23)
    powers = np.array([float(f"1e{k:.0f}") for k in tens])
    for found in eager_and_compiled(lambda a, b: (pnp.log2(a), pnp.log10(b)), 2**twos, powers):
        np.testing.assert_equal(found, [twos, tens])


# A function, a point, and the value and gradient there.
POINTS = {
    "norm of huge": (pnp.linalg.norm, [3e200, -4e200], 5e200, [0.6, -0.8]),
    "norm of tiny": (pnp.linalg.norm, [3e-200, -4e-200], 5e-200, [0.6, -0.8]),
    "complex norm of tiny": (lambda x: pnp.linalg.norm(x * 1j), [3e-200, 4e-200], 5e-200, [0.6, 0.8]),
    "norm of high order": (lambda x: pnp.linalg.norm(x, 400), [-100.0, 1.0, 0.0], 100, [-1, 0, 0]),
    "norm of negative order": (lambda x: pnp.linalg.norm(x, -400), [100.0, 1e4], 100, [1, 0]),
    "cubed norm at 0": (lambda x: pnp.linalg.norm(x, 3) ** 3, [0.0, 0.0], 0, [0, 0]),
    "squared hypot at 0": (lambda x: pnp.hypot(x[0], x[1]) ** 2, [0.0, 0.0], 0, [0, 0]),
    "squared std of equals": (lambda x: pnp.std(x) ** 2, [2.0, 2.0], 0, [0, 0]),
    "var far from 0": (pnp.var, [1e9 + 1, 1e9 - 1], 1, [1, -1]),
    "var beside a masked infinity": (lambda x: pnp.var(x, where=x < 9), [1.0, INF, 3.0], 1, [-1, 0, 1]),
    "nanstd of a missing row": (
        lambda x: pnp.nansum(pnp.nanstd(x, 1)), [[1.0, 3.0], [NAN, NAN]], 1, [[-0.5, 0.5], [0, 0]]
    ),
    "nanprod with a zero": (pnp.nanprod, [0.0, NAN, 3.0], 0, [3, 0, 0]),
    "nanmax at a tie": (pnp.nanmax, [2.0, NAN, 2.0], 2, [0.5, 0, 0.5]),
    "fmax beside NaN": (lambda x: pnp.fmax(x[0], x[1]), [NAN, 2.0], 2, [0, 1]),
    "logaddexp of huge": (lambda x: pnp.logaddexp(x[0], x[1]), [1e300, 1e300], 1e300, [0.5, 0.5]),
    "logaddexp in its tail": (lambda x: pnp.logaddexp(x[0], x[1]), [0.0, -700.0], math.exp(-700), [1, math.exp(-700)]),
    "logaddexp of the impossible": (lambda x: pnp.exp(pnp.logaddexp(x[0], x[1])), [-INF, -INF], 0, [0, 0]),
    "sinc far out": (lambda x: pnp.sinc(x[0]), [2.5], 1 / (2.5 * math.pi), [-1 / (6.25 * math.pi)]),
    "angle of tiny": (lambda x: pnp.angle(x[0] + 1j * x[1]), [1e-200, 1e-200], math.pi / 4, [-5e199, 5e199]),
    "tril beside NaN": (lambda x: pnp.sum(pnp.tril(x) ** 2), [[1.0, NAN], [2.0, 3.0]], 14, [[2, 0], [4, 6]]),
    "trace beside infinity": (pnp.trace, [[1.0, INF, 0.0], [NAN, 3.0, 0.0]], 4, [[1, 0, 0], [0, 1, 0]]),
    "diag of infinity": (lambda x: pnp.diag(x)[0].sum(), [1.0, INF], 1, [1, 0]),
    "average with a zero weight": (lambda w: pnp.average(np.array([1.0, 5.0]), weights=w), [2.0, 0.0], 1, [0, 2]),
}  # fmt: skip


@pytest.mark.parametrize("name", POINTS)
def test_value_and_gradient_at_an_awkward_point(name):
    f, x, value, gradient = POINTS[name]
    for found in eager_and_compiled(pa.value_and_grad(f), np.array(x)):
        np.testing.assert_allclose(found[0], value, 1e-12)
        np.testing.assert_allclose(found[1], gradient, 1e-12)


def test_narrow_floats_are_summed_in_wider_ones(widest):
    half, single = np.full(1 << 17, 300, np.float16), np.full((1 << 18, 2), 0.3, np.float32)
    single[::2] *= -1

    def f(half, single):
        squares = pnp.einsum("ij,ij->j", single, single), single[:, 0] @ single[:, 1]
        return pnp.mean(half), pnp.linalg.norm(half[:4]), pnp.std(single, 0), pnp.linalg.norm(single, axis=0), *squares

    for found in eager_and_compiled(f, half, single):
        for result, expected in zip(found, [300, 600, 0.3, 0.3 * 512, *[0.09 * 2**18] * 2], strict=True):
            np.testing.assert_allclose(result, expected, 1e-5)


# What these do depends on whether a size is 1, or on whether two are equal.
SIZE_DEPENDENT = {
    "squeeze": lambda xp, a, b: xp.squeeze(a[1:]),
    "broadcast": lambda xp, a, b: a[:, 0] * b[2:, 0],
    "einsum": lambda xp, a, b: xp.einsum("ij,ij->i", a, b[2:]),
    "matmul": lambda xp, a, b: a[:, None] @ b[2:, :, None],
    "arange": lambda xp, a, b: xp.arange(0.5, b.shape[0] - 2) + a[:, 0],
    "average": lambda xp, a, b: xp.average(a, (1, 0), 1 + xp.arange(a.size).reshape(3, -1)),
    "array_equal": lambda xp, a, b: xp.array_equal(0 * a, 0 * b[2:]),
    "split": lambda xp, a, b: xp.split(a, [-3, 1]),
}


@pytest.mark.parametrize("name", SIZE_DEPENDENT)
def test_sizes_that_become_one_or_equal(name, widest):
    f = SIZE_DEPENDENT[name]
    compiled = pa.jit(lambda a, b: f(pnp, a, b))
    for m, n in [(4, 6), (5, 7), (3, 3), (2, 3), (1, 5)]:
        a, b = np.arange(3.0 * m).reshape(m, 3), np.arange(3.0 * n).reshape(n, 3)
        for found, expected in zip(leaves(compiled(a, b)), leaves(f(np, a, b)), strict=True):
            assert_close(found, expected)


def test_declared_sizes_need_one_trace(widest):
    def f(xp, x):
        n = x.shape[0] // 2
        halves = xp.split(x, 2)
        return x.reshape(-1, 2), *halves, xp.eye(n), xp.linspace(0, 1, n), xp.pad(x, n), xp.arange(0.5, n)

    compiled = pa.jit(lambda x: f(pnp, x), shapes=("2*n",))
    for x in map(np.arange, (6.0, 10.0, 2.0, 0.0)):
        for found, expected in zip(compiled(x), f(np, x), strict=True):
            assert_close(found, expected)
    assert compiled.stats().traces == 1


def test_traced_integers_as_sizes(widest):
    def f(xp, k):
        ranges = (
            xp.arange(k),
            xp.arange(k, -3, -2),
            xp.arange(2 ** (widest - 4), 2 ** (widest - 4) + k),
            xp.arange(0, k, 0.75),
        )
        return *ranges, xp.ones((k, 2)) * xp.arange(k)[:, None], xp.linspace(0, 1, k), xp.eye(k), xp.tile(k, k)

    compiled = pa.jit(lambda k: f(pnp, k))
    for k in (3, 0, 1, 20):
        for found, expected in zip(compiled(k), f(np, k), strict=True):
            assert_close(found, expected)
    assert compiled.stats().traces == 1


def test_arange_of_a_traced_integer_under_grad_and_vmap(widest):
    series = lambda t, k: pnp.sum(t ** pnp.arange(k))
    counts, slopes = np.array([3, 0, 4]), [5, 0, 17]
    compiled = pa.jit(pa.grad(series))
    assert [float(compiled(2.0, k)) for k in counts] == slopes
    assert [float(pa.grad(pa.jit(series))(2.0, k)) for k in counts] == slopes
    np.testing.assert_array_equal(pa.jit(pa.vmap(compiled, (0, None)))(np.array([2.0, 0.0]), 4), [17, 1])
    np.testing.assert_array_equal(pa.jit(pa.vmap(pa.grad(series), (None, 0)))(2.0, counts), slopes)


MISTAKES = [
    ("add(A, x)", pa.ShapeError, r"\(2, 3\) and \(4,\)"),
    ("where(x > 0, A, 0)", pa.ShapeError, r"\(4,\) and \(2, 3\)"),
    ("A @ A", pa.ShapeError, r"\(2, 3\) and \(2, 3\)"),
    ("matmul(A, 2)", pa.ShapeError, "no scalars"),
    ("vecdot(A, x)", pa.ShapeError, r"\(2, 3\) and \(4,\)"),
    ("cross(x, x)", pa.ShapeError, "has 4"),
    ("einsum('ij,j', A, x)", pa.ShapeError, r"\(2, 3\), \(4,\), the sizes of j"),
    ("einsum('ii', A)", pa.ShapeError, r"\(2, 3\)"),
    ("einsum('i', A)", pa.ShapeError, "2 axes"),
    ("einsum('i->j', x)", ValueError, "no operand has"),
    ("reshape(A, 4)", pa.ShapeError, r"\(2, 3\) to \(4,\)"),
    ("reshape(A, (4, -1))", pa.ShapeError, r"\(2, 3\) to \(4, -1\)"),
    ("reshape(A, (-1, -1))", pa.ShapeError, "only one"),
    ("squeeze(A, 0)", pa.ShapeError, r"\(2, 3\)"),
    ("transpose(A, (0,))", pa.ShapeError, r"\[2, 3\]"),
    ("broadcast_to(x, (2, 3))", pa.ShapeError, r"\(4,\) to \(2, 3\)"),
    ("concatenate([A, A.T])", pa.ShapeError, r"2, 3.*3, 2"),
    ("concatenate([A, x], 1)", pa.ShapeError, r"2, 3.*4"),
    ("concatenate([])", ValueError, "at least one"),
    ("stack([A, A.T])", pa.ShapeError, r"\(2, 3\) and \(3, 2\)"),
    ("array([x, A[0]])", pa.ShapeError, r"\(4,\) and \(3,\)"),
    ("split(x, 3)", pa.ShapeError, "size 4 into 3"),
    ("pad(x, -1)", pa.ShapeError, "negative"),
    ("pad(x, 1, 'middle')", ValueError, "middle"),
    ("tril(x)", pa.ShapeError, r"\[4\]"),
    ("zeros((2, -1))", pa.ShapeError, r"\(2, -1\)"),
    ("zeros(2.0)", TypeError, "float"),
    ("arange(0, 3, 0)", ZeroDivisionError, "step"),
    ("arange(inf)", ValueError, "finite"),
    ("arange(x)", TypeError, r"\[4\]"),
    ("average(A, 1, x)", pa.ShapeError, r"\(4,\).*\(2, 3\)"),
    ("sum(A, 2)", np.exceptions.AxisError, "axis 2"),
    ("sum(A, (1, -1))", pa.ShapeError, "repeated"),
    ("sum(x, out=x)", NotImplementedError, "out"),
    ("sum(x, where=x)", TypeError, "boolean"),
    ("max(x, where=x > 0)", ValueError, "initial"),
    ("linalg.norm(A, 3)", ValueError, "order 3"),
    ("sin([1.0])", TypeError, "pnp.asarray"),
    ("x == [1, 2, 3, 4]", TypeError, "list"),
    ("x & x", TypeError, r"float\d+\[4\]"),
    ("2 ** -x.astype(int)", ValueError, "negative power -1"),
    ("asarray(300, int8)", OverflowError, "300"),
    ("asarray('a')", TypeError, "str"),
]


@pytest.mark.parametrize(("text", "error", "message"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_mistake(text, error, message, widest):
    f = lambda A, x: eval(text, vars(pnp), {"A": A, "x": x})
    for g in (f, pa.jit(f)):
        with pytest.raises(error, match=message):
            g(pnp.ones((2, 3)), pnp.ones(4))


def test_squeeze_cannot_guess_a_size_that_depends_on_data():
    with pytest.raises(pa.ShapeError, match="needs an axis"):
        pa.jit(lambda x: x[x > 0].squeeze())(np.ones(3))


NAMES = [
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "bfloat16", "float16", "float32",
    "float64", "complex64",
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_promotion_is_jax_s(widest):
    for a, b in itertools.product([*NAMES, "complex128", int, float, complex], repeat=2):
        assert pnp.promote_types(a, b) == (jnp.promote_types if widest == 64 else jnp.result_type)(a, b), (a, b)
        assert pnp.result_type(a, b, 1) == jnp.result_type(a, b, 1), (a, b)


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_questions_about_types_get_jax_s_answers(widest):
    def answers(xp):
        kinds = [xp.generic, xp.number, xp.integer, xp.signedinteger, xp.unsignedinteger, xp.inexact]
        kinds += [xp.floating, xp.complexfloating, xp.float32]
        aliases = [
            "bool_", "int_", "uint", "float_", "complex_", "single", "double", "csingle", "cdouble", "complex128",
        ]  # fmt: skip
        things = [1, 2j, np.float32(1), np.ones(2), xp.ones((), complex), xp.ones(1)]
        return (
            [xp.issubdtype(getattr(xp, name), kind) for name in NAMES for kind in kinds],
            [xp.dtype(getattr(xp, name)) for name in NAMES + aliases],
            [ask(x) for x in things for ask in (xp.iscomplexobj, xp.isrealobj, xp.isscalar)],
            [isinstance(x, xp.ndarray) for x in things],
            [xp.finfo(xp.bfloat16).eps, xp.finfo(xp.ones(1)).max, xp.iinfo(xp.int8).min],
            [xp.float32(1).dtype, xp.float32 == np.float32, xp.ones(1).dtype == xp.float64],
            [xp.pi, xp.e, xp.euler_gamma, xp.inf, str(xp.nan), xp.newaxis],
        )

    assert answers(pnp) == answers(jnp)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: pnp.linalg.norm(x, 3) ** 2, [1e-200, 2e-200], np.array([2e-200, 8e-200]) / 9 ** (1 / 3)),
        (lambda x: pnp.linalg.norm(x, 3) * 1e200, [1e200, 2e200], np.array([1e200, 4e200]) / 9 ** (2 / 3)),
        (pnp.linalg.norm, [1.5e308, 1.5e308], [0.5**0.5] * 2),
        (pnp.linalg.norm, [5e-324, 5e-324], [0.5**0.5] * 2),
        (lambda x: pnp.linalg.norm(x, 0.5), [1e-200, 1e200], [1e200, 1]),
    ],
)
def test_the_slope_of_a_norm_does_not_depend_on_its_scale(f, x, expected):
    for derivative in pa.grad, pa.jacfwd:
        for (found,) in eager_and_compiled(derivative(f), np.array(x)):
            np.testing.assert_allclose(found, expected, 1e-13)


def test_a_norm_of_low_order_keeps_its_small_elements():
    x = np.array([1e-200, 1e200])
    np.testing.assert_allclose(pnp.linalg.norm(x, 0.01), np.linalg.norm(x, 0.01), 1e-12)


def test_bfloat16_is_loaded_when_first_named():
    script = """
import sys, polyad.numpy as pnp
assert "ml_dtypes" not in sys.modules
assert isinstance(pnp.dtype("bfloat16"), pnp.dtype)
print((pnp.ones(2, "bfloat16") * 2.0).dtype)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "bfloat16\n"
