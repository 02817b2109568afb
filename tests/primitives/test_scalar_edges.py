"""Scalar functions where they are easy to get wrong: zeros, infinities, NaN, ties, poles and limits."""

import inspect
import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from sampling import kind, widened
from scalar_sweep import forward, reverse, with_derivatives
from scipy import special

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

INF, NAN = math.inf, math.nan
FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, 2, 7, -1, -2, -7, info.bits - 1, info.bits, info.bits + 1, info.min, info.max]
        return np.array([x for x in values if x >= info.min], dtype)
    info = ml_dtypes.finfo(dtype)
    values = np.array([0, 0.5, 1, 2, 2.5, 3, 0.3, 11.7, info.smallest_subnormal, info.max, INF, NAN], dtype)
    return np.concatenate([values, -values])


def grid(values, count):
    """Every combination of the values, as one array per operand."""
    return [values[index.ravel()] for index in np.indices([len(values)] * count)]


def both_ways(function, *operands):
    operands = list(map(pnp.asarray, operands))
    return [("eager", function(*operands)), ("compiled", pa.jit(function)(*operands))]


def assert_same(found, expected, context, operands, ulp=0):
    """Equal within `ulp`, with NaN in the same places and the same sign on each zero."""
    found = np.asarray(found)
    expected = np.broadcast_to(np.asarray(expected).astype(found.dtype), found.shape)
    right = found == expected
    if kind(found.dtype) == "f":
        info, x, y = ml_dtypes.finfo(found.dtype), widened(found), widened(expected)
        right &= np.signbit(x) == np.signbit(y)
        allowed = ulp * np.maximum(float(info.eps) * abs(y), float(info.smallest_subnormal))
        right |= np.isnan(x) & np.isnan(y) | np.isfinite(y) & (x != y) & (abs(x - y) <= allowed)
    assert right.all(), (
        f"{context}: at {[x[~right][:5] for x in operands]}, {found[~right][:5]} for {expected[~right][:5]}"
    )


def arity(function):
    return getattr(function, "nin", None) or inspect.unwrap(function).__code__.co_argcount


def check_table(table, operands, expected_of, ulp=0):
    """`table` maps names in `lax` to references. One compiled function holds them all."""
    run = lambda *xs: {name: getattr(lax, name)(*xs[: arity(f)]) for name, f in table.items()}
    expected = {name: expected_of(f, operands[: arity(f)]) for name, f in table.items()}
    for mode, found in both_ways(run, *operands):
        for name in table:
            assert_same(found[name], expected[name], f"{mode} {name}", operands, ulp)


def in_float64(function, operands):
    return function(*map(widened, operands))


def larger(x, y):
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def round_half_away(x):
    return np.copysign(np.floor(abs(x)) + (abs(x) % 1 >= 0.5), x)


COMPARISONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
EXACT = COMPARISONS | {
    "neg": np.negative, "abs": np.abs, "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide,
    "rem": np.fmod, "sqrt": np.sqrt, "square": np.square, "reciprocal": np.reciprocal, "floor": np.floor,
    "ceil": np.ceil, "round": round_half_away, "is_finite": np.isfinite, "max": larger,
    "min": lambda x, y: -larger(-x, -y), "sign": lambda x: np.where(x == 0, x, np.sign(x)),
}  # fmt: skip
ELEMENTARY = {
    "rsqrt": lambda x: 1 / np.sqrt(x), "cbrt": np.cbrt, "pow": np.power, "exp": np.exp, "exp2": np.exp2,
    "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
}  # fmt: skip
SPECIAL = {
    "atan2": np.arctan2, "logistic": special.expit, "digamma": special.psi, "erf": special.erf,
    "erfc": special.erfc, "erf_inv": special.erfinv, "bessel_i0e": special.i0e, "bessel_i1e": special.i1e,
    "igamma": special.gammainc, "igammac": special.gammaincc,
    "lgamma": lambda x: np.where(abs(x) < 1e-300, -np.log(abs(x)), special.gammaln(x)),  # SciPy overflows.
}  # fmt: skip


@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_is_that_of_ieee(dtype):
    x, y = grid(edge_values(np.dtype(dtype)), 2)
    check_table(EXACT, [x, y], in_float64)
    check_table({"nextafter": np.nextafter}, [x[x != y], y[x != y]], lambda f, xs: f(*xs))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_agree_with_numpy_and_scipy_at_poles_and_beyond_their_domains(dtype):
    ulp = 1 if np.dtype(dtype).itemsize == 2 else 40  # SciPy's erfc is that far off in the tail.
    check_table(ELEMENTARY | SPECIAL, grid(edge_values(np.dtype(dtype)), 2), in_float64, ulp)


@pytest.mark.parametrize("function", [lax.igamma, lax.igammac], ids=["lower", "upper"])
def test_a_nan_gives_a_nan_at_the_ends_of_the_range(function):
    for mode, found in both_ways(function, np.array([NAN, NAN, INF]), np.array([0, INF, NAN])):
        assert np.isnan(found).all(), mode


def test_functions_with_parameters_agree_with_scipy():
    values = np.array([-INF, -3, -2.25, -1, 0, 1e-300, 0.25, 1, 2, 3, 7.5, INF, NAN])
    for mode, found in both_ways(lax.betainc, *grid(values, 3)):
        assert_same(found, special.betainc(*grid(values, 3)), mode, grid(values, 3))
    m, x = np.repeat([0.0, 1, 2, 3, 20], len(values)), np.tile(values, 5)
    for mode, found in both_ways(lambda m, x: (lax.polygamma(m, x), lax.zeta(m, x)), m, x):
        known = np.isfinite(x)
        np.testing.assert_allclose(np.asarray(found[0])[known], special.polygamma(m, x)[known], 1e-13, err_msg=mode)
        np.testing.assert_allclose(np.asarray(found[1])[known], special.zeta(m, x)[known], 1e-13, err_msg=mode)
        assert not np.asarray(found[0])[(x == INF) & (m > 0)].any()


def test_rounding_beside_a_half():
    x = np.array([0.49999999999999994, -0.49999999999999994, 0.5, -2.5, 3.5, 2.0**52 - 0.5, 2.0**52 + 1, -0.2])
    to_even = lax.RoundingMethod.TO_NEAREST_EVEN
    for mode, (away, even) in both_ways(lambda x: (lax.round(x), lax.round(x, to_even)), x):
        assert_same(away, [0.0, -0.0, 1, -3, 4, 2.0**52, 2.0**52 + 1, -0.0], mode, [x])
        assert_same(even, np.rint(x), mode, [x])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_never_trap(dtype):
    """The references use Python's integers, which cannot overflow."""
    info, operands = np.iinfo(dtype), grid(edge_values(np.dtype(dtype)), 2)
    unsigned = lambda x: x % 2**info.bits
    signed = lambda x: unsigned(x + 2 ** (info.bits - 1)) - 2 ** (info.bits - 1)
    count = lambda n: n if 0 <= n < info.bits else info.bits
    quotient = lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    table = COMPARISONS | {
        "neg": lambda x: -x,
        "abs": lambda x: abs(x),
        "sign": lambda x: (x > 0) - (x < 0),
        "square": lambda x: x * x,
        "add": lambda x, y: x + y,
        "sub": lambda x, y: x - y,
        "mul": lambda x, y: x * y,
        "div": lambda x, y: quotient(x, y) if y else -1,
        "rem": lambda x, y: x - y * quotient(x, y) if y else x,
        "max": lambda x, y: max(x, y),
        "min": lambda x, y: min(x, y),
        "bitwise_not": lambda x: ~x,
        "bitwise_and": lambda x, y: x & y,
        "bitwise_or": lambda x, y: x | y,
        "bitwise_xor": lambda x, y: x ^ y,
        "population_count": lambda x: unsigned(x).bit_count(),
        "clz": lambda x: info.bits - unsigned(x).bit_length(),
        "shift_left": lambda x, n: x << count(n),
        "shift_right_logical": lambda x, n: unsigned(x) >> count(n),
        "shift_right_arithmetic": lambda x, n: signed(x) >> count(n),
    }

    def expected(function, xs):
        results = map(function, *(x.tolist() for x in xs))
        return np.array([(signed if info.min else unsigned)(int(y)) for y in results], dtype)

    check_table(table, operands, expected)


def test_booleans_are_ordered():
    table = COMPARISONS | {"max": np.maximum, "min": np.minimum, "bitwise_not": np.invert}
    table |= {f"bitwise_{name}": getattr(np, f"logical_{name}") for name in ("and", "or", "xor")}
    check_table(table, grid(edge_values(np.dtype(bool)), 2), lambda f, xs: f(*xs))


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_saturate_on_the_way_to_integers(dtype):
    limits = [sign * (2.0**bits + step) for sign in (1, -1) for bits in (7, 8, 31, 32, 63, 64) for step in (0, -1)]
    x = np.concatenate([edge_values(np.dtype(dtype)), np.array(limits).astype(dtype)])
    for mode, found in both_ways(lambda x: {to: lax.convert_element_type(x, to) for to in [*INTEGERS, "bool"]}, x):
        assert_same(found.pop("bool"), x != 0, mode, [x])
        for to, result in found.items():
            low, high = np.iinfo(to).min, np.iinfo(to).max
            expected = [0 if y != y else int(max(min(y, high), low)) for y in widened(x).tolist()]
            assert_same(result, np.array(expected, to), f"{mode} {to}", [x])


def test_narrowing_rounds_alike_in_both_modes():
    """These lie a hair beside a tie of the narrow type, so rounding twice crosses it."""
    x = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8 + 2.0**-40, 65519.999, 65520, 2.0**-25 + 2.0**-70, 1e300])
    n = np.array([2**60 + 2**36 + 1, 2**40 + 2**32 + 1, 2049, 65520, -(2**63), 2**53 + 1])
    narrowed = lambda *xs: [lax.convert_element_type(x, to) for x in xs for to in FLOATS]
    for mode, found in both_ways(narrowed, x, n):
        for result, (source, to) in zip(found, itertools.product([x, n], FLOATS), strict=True):
            assert_same(result, source.astype(to), f"{mode} {to}", [source])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_pattern_survives_a_bitcast_there_and_back(dtype):
    bits = np.arange(1 << 16, dtype=np.uint16)
    there_and_back = lambda x: lax.bitcast_convert_type(lax.bitcast_convert_type(x, dtype), "uint16")
    for mode, found in both_ways(there_and_back, bits):
        assert_same(found, bits, mode, [bits])


def test_reduce_precision_rounds_as_the_narrow_type_but_has_no_subnormals():
    x = np.array([1 + 2.0**-11, 1 + 3 * 2.0**-11, 65519, 65520, -INF, NAN, -0.0, 2.0**-14, -(2.0**-15)], "float32")
    for mode, found in both_ways(lambda x: lax.reduce_precision(x, 5, 10), x):
        assert_same(found, [*x[:-1].astype("float16"), -0.0], mode, [x])


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_on_their_cuts_and_at_extreme_scales(dtype):
    info = np.finfo(dtype)
    parts = np.array([0, 0.5, 3, info.tiny**0.75, info.max**0.75])
    z = np.empty(100, dtype)
    z.real, z.imag = grid(np.concatenate([parts, -parts]), 2)
    z = z[z != 0]
    names = ["abs", "sign", "reciprocal", "sqrt", "rsqrt", "log", "asin", "acos", "atan", "asinh", "acosh"]
    names += ["atanh", "tan", "tanh"]
    table = {name: (EXACT | ELEMENTARY)[name] for name in names}
    for mode, found in both_ways(lambda z: {name: getattr(lax, name)(z) for name in table}, z):
        for name, function in table.items():
            expected = function(widened(z))
            np.testing.assert_allclose(found[name], expected, 8 * info.eps, info.tiny, err_msg=f"{mode} {name}")


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_expm1_and_log1p_keep_a_tiny_real_part(dtype):
    z = np.array([1e-20 + 1e-10j, -3e-25 - 0j], dtype)
    for _, (expm1, log1p) in both_ways(lambda z: (lax.expm1(z), lax.log1p(z)), z):
        np.testing.assert_allclose(np.real(expm1), (z + z * z / 2).real, 1e-6)
        np.testing.assert_allclose(np.real(log1p), (z - z * z / 2).real, 1e-6)


def at(*points):
    return [(point[0] if isinstance(point[0], tuple) else (point[0],), point[1:]) for point in points]


E, LOG2, PI, _ = math.e, math.log(2), math.pi, None
# For each function: how many of its last operands vary, and at each point the value and the derivatives
# f, f', f'' or f, fx, fy, fxx, fxy, fyx, fyy. Nothing is claimed where there is a blank.
DERIVATIVES = {
    # Zero bases and exponents, and scales at which an intermediate leaves the range.
    "pow": (lax.pow, 2, at(
        ((0, 0), 1, 0, 0, 0, _, _, 0),
        ((0, 0.5), 0, INF, 0, -INF, -INF, -INF, 0),
        ((0, 1), 0, 1, 0, 0, -INF, -INF, 0),
        ((0, 2), 0, 0, 0, 2, 0, 0, 0),
        ((0, 3), 0, 0, 0, 0, 0, 0, 0),
        ((2, 0), 1, 0, LOG2, 0, 0.5, 0.5, LOG2**2),
        ((1, 3), 1, 3, 0, 6, 1, 1, 0),
        ((-2, 3), -8, 12, _, -12, _, _, _),
        ((INF, -1), 0, 0, 0, 0, 0, 0, 0),
        ((0.5, INF), 0, 0, 0, 0, 0, 0, 0),
        ((1e-200, 2), 0, 2e-200, 0, 2, _, _, 0),
        ((1e200, 2), INF, 2e200, INF, 2, _, _, INF),
        ((1e-200, 1e-150), 1, 1e50, _, -1e250, 1e200, 1e200, _),
    )),
    "pow by an integer": (lambda n, x: lax.pow(x, n.astype(int)), 1, at(
        ((0, 0), 1, 0, 0), ((1, 0), 0, 1, 0), ((2, 0), 0, 0, 2), ((3, -2), -8, 12, -12), ((0, INF), 1, 0, 0),
    )),
    "integer_pow": (lambda x: sum(lax.integer_pow(x, n) for n in range(4)), 1, at((0, 1, 1, 2))),
    "div": (lax.div, 2, at(
        ((3e-100, 1e-100), 3, 1e100, -3e100, 0, -1e200, -1e200, 6e200),
        ((3e170, 1e170), 3, 1e-170, -3e-170, 0, 0, 0, 0),
        ((1e-300, 1e-200), 1e-100, 1e200, -1e100, 0, -INF, -INF, 2e300),
        ((0, 2), 0, 0.5, 0, 0, -0.25, -0.25, 0),
        ((1, INF), 0, 0, 0, 0, 0, 0, 0),
    )),
    "rem": (lax.rem, 2, at(
        ((7, 2), 1, 1, -3, 0, 0, 0, 0), ((1, 0.1), _, 1, -9, 0, 0, 0, 0), ((1, INF), 1, 1, 0, 0, 0, 0, 0),
    )),
    "atan2": (lax.atan2, 2, at(
        ((3e200, 4e200), _, 0.16e-200, -0.12e-200, 0, 0, 0, 0),
        ((3e-200, 4e-200), _, 0.16e200, -0.12e200, -INF, _, _, INF),
        ((3e-100, 4e-100), _, 0.16e100, -0.12e100, -0.0384e200, -0.0112e200, -0.0112e200, 0.0384e200),
        ((0, 0), 0, 0, 0, NAN, NAN, NAN, NAN),
        ((INF, 1), PI / 2, 0, 0, 0, 0, 0, 0),
    )),
    "modulus": (lambda x, y: lax.abs(lax.complex(x, y)), 2, at(
        ((3e200, 4e200), 5e200, 0.6, 0.8, 0.128e-200, -0.096e-200, -0.096e-200, 0.072e-200),
        ((3e-200, 4e-200), 5e-200, 0.6, 0.8, 0.128e200, -0.096e200, -0.096e200, 0.072e200),
        ((1, 1e-10), 1, 1, 1e-10, 1e-20, -1e-10, -1e-10, 1),
        ((0, 0), 0, 0, 0, _, _, _, _),
        ((INF, 1), INF, 1, 0, 0, 0, 0, 0),
    )),
    # The ends of domains.
    "sqrt": (lax.sqrt, 1, at((0, 0, INF, -INF), (INF, INF, 0, 0))),
    "cbrt": (lax.cbrt, 1, at((0, 0, INF, -INF), (-8, -2, 1 / 12, 1 / 144), (-INF, -INF, 0, 0))),
    "log1p": (lax.log1p, 1, at((-1, -INF, INF, -INF), (INF, INF, 0, 0))),
    "logistic": (lax.logistic, 1, at((-INF, 0, 0, 0), (INF, 1, 0, 0), (0, 0.5, 0.25, 0))),
    "tanh": (lax.tanh, 1, at((INF, 1, 0, 0), (-800, -1, 0, 0), (1e-200, 1e-200, 1, -2e-200))),
    "asin": (lax.asin, 1, at((1, PI / 2, INF, INF), (-1, -PI / 2, INF, -INF))),
    "atan": (lax.atan, 1, at((INF, PI / 2, 0, 0), (1e100, PI / 2, 1e-200, -2e-300), (2.0**520, PI / 2, 2.0**-1040, 0))),
    "asinh": (lax.asinh, 1, at((-INF, -INF, 0, 0), (1e200, _, 1e-200, 0), (1e150, _, 1e-150, -1e-300))),
    "acosh": (lax.acosh, 1, at((1, 0, INF, -INF), (INF, INF, 0, 0), (1e200, _, 1e-200, 0))),
    "atanh": (lax.atanh, 1, at((1, INF, INF, INF), (-1, -INF, INF, -INF))),
    "erf": (lax.erf, 1, at((INF, 1, 0, 0), (-1e200, -1, 0, 0))),
    "erf_inv": (lax.erf_inv, 1, at((1, INF, INF, INF), (-1, -INF, INF, -INF), (2, NAN, NAN, NAN))),
    "lgamma": (lax.lgamma, 1, at(
        (0, INF, -INF, INF), (-3, INF, NAN, INF), (INF, INF, INF, 0), (2.0**-1070, 1070 * LOG2, -INF, INF),
        (-0.5, math.log(2 * PI**0.5), special.psi(-0.5), PI**2 / 2 + 4),
    )),
    "bessel_i0e": (lax.bessel_i0e, 1, at((0, 1, 0, 1.5), (-1e-300, 1, 1, 1.5), (INF, 0, 0, 0))),
    "bessel_i1e": (lax.bessel_i1e, 1, at((0, 0, 0.5, 0), (1e-300, 0.5e-300, 0.5, -1), (-INF, 0, 0, 0))),
    "igamma": (lax.igamma, 2, at(
        ((0.5, 0), 0, 0, INF, 0, -INF, -INF, -INF),
        ((1, 0), 0, 0, 1, 0, -INF, -INF, -1),
        ((2, 0), 0, 0, 0, 0, 0, 0, 1),
        ((20, 0), 0, 0, 0, 0, 0, 0, 0),
        ((2, INF), 1, 0, 0, 0, 0, 0, 0),
        ((INF, 2), 0, 0, 0, 0, 0, 0, 0),
        ((0, 1), 1, -special.exp1(1), 0, _, 1 / E, 1 / E, 0),
        ((1e20, 1e20), _, -((2e20 * PI) ** -0.5), (2e20 * PI) ** -0.5, _, _, _, _),
        ((-1, 1), NAN, NAN, NAN, NAN, NAN, NAN, NAN),
    )),
    "betainc": (lax.betainc, 1, at(
        ((1, 1, 0), 0, 1, 0), ((1, 3, 0), 0, 3, -6), ((2, 3, 0), 0, 0, 12), ((3, 1, 1), 1, 3, 6),
        ((0.5, 0.5, 0), 0, INF, _), ((30, 30, 1), 1, 0, 0), ((2, 2, 1.5), NAN, NAN, NAN),
    )),
    # Kinks and ties.
    "abs": (lax.abs, 1, at((0, 0, 1, 0), (-0.0, 0, 1, 0), (-INF, INF, -1, 0))),
    "max": (lax.max, 2, at(
        ((1, 1), 1, 0.5, 0.5, 0, 0, 0, 0), ((-0.0, 0), 0, 0.5, 0.5, 0, 0, 0, 0), ((INF, 1), INF, 1, 0, 0, 0, 0, 0),
    )),
    "clamp": (lambda low, x: lax.clamp(low, x, 2.0), 2, at(
        ((0, 0), 0, 1, 0, 0, 0, 0, 0), ((0, 1), 1, 0, 1, 0, 0, 0, 0), ((0, 2), 2, 0, 0, 0, 0, 0, 0),
        ((3, 1), 2, 0, 0, 0, 0, 0, 0),
    )),
    # A zero weight, or a branch that is not taken, hides an infinite or undefined slope.
    "zero weight": (lambda w, x: w * lax.sqrt(x), 1, at(((0, 0), 0, 0, 0), ((0, -1), NAN, 0, 0))),
    "masked": (
        lambda x: lax.select((x > 1) & (x < 9), lax.log(x) / x + lax.exp(x * x) + lax.acosh(x) ** x, x * x), 1,
        at((0, 0, 0, 2), (-3, 9, -6, 2), (1, 1, 2, 2), (1e100, 1e200, 2e100, 2)),
    ),
    "step": (lambda x: lax.sqrt(lax.floor(x)) + x, 1, at((0.5, 0.5, 1, 0))),
}  # fmt: skip


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", DERIVATIVES)
def test_first_and_second_derivatives(name):
    function, free, rows = DERIVATIVES[name]
    operands = list(map(pnp.asarray, np.array([point for point, _ in rows], float).T))
    claimed = np.array([[x is not None for x in results] for _, results in rows])
    expected = np.array([results for _, results in rows], float)
    backward = with_derivatives(function, free, reverse)
    for f in (with_derivatives(function, free, forward), backward, pa.jit(backward)):
        found = np.where(claimed, np.stack(f(*operands), 1), NAN)
        np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_random_gamma_grad_is_the_slope_of_the_quantile():
    a, p, step = np.array([0.05, 0.5, 1, 3, 40, 1e6]), np.array([0.3, 1e-5, 0.5, 0.999, 0.01, 0.7]), 1e-6
    above, x, below = (special.gammaincinv(a * (1 + k * step), p) for k in (1, 0, -1))
    for _, found in both_ways(lax.random_gamma_grad, [*a, 2.0, 2.0], [*x, 0.0, INF]):
        np.testing.assert_allclose(found, [*(above - below) / (2 * step * a), 0, INF], rtol=1e-7)


def test_an_odd_integer_exponent_keeps_the_sign_however_large():
    for mode, found in both_ways(lax.pow, np.float32([-1, -1, -0.0]), np.array([2**24 + 1, 2**62, 2**53 + 1])):
        assert_same(found, [-1, 1, -0.0], mode, [])


def test_argmax_takes_the_first_tie_or_nan_and_reports_a_narrow_index_type():
    x = np.array([[1, 3, 3, 0], [-0.0, 0, -1, -1], [INF, NAN, -INF, NAN], [-INF] * 4])
    for _, found in both_ways(lambda x: (lax.argmax(x, 1, "int8"), lax.argmin(x, 1, "uint64")), x):
        np.testing.assert_array_equal(found, [[1, 0, 1, 0], [3, 2, 1, 0]])
    for function in (lax.argmax, pa.jit(lax.argmax, static_argnums=(1, 2))):
        assert function(np.arange(128), 0, "int8") == 127
        with pytest.raises(OverflowError, match="128"):
            function(np.arange(129), 0, "int8")


def test_empty_reductions_give_the_identity():
    def reduced(x):
        n = x.astype("int8")
        floats = [f(x, (1,)) for f in (lax.reduce_sum, lax.reduce_prod, lax.reduce_max, lax.reduce_min)]
        integers = [f(n, (1,)) for f in (lax.reduce_max, lax.reduce_min, lax.reduce_and, lax.reduce_or)]
        return [*floats, *integers, lax.dot(x, x.T)[0], lax.pad(x, 7.0, [(0, 0, 0), (1, 0, 3)])[:, 0]]

    for _, found in both_ways(reduced, np.zeros((2, 0))):
        assert np.stack(found, 1).tolist() == [[0, 1, -INF, INF, -128, 127, -1, 0, 0, 7]] * 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_long_sums_do_not_drift(dtype):
    x = np.full((1 << 18, 2), 0.1, dtype)
    for _, found in both_ways(lambda x, y: (lax.reduce_sum(x, (0,)), lax.reduce_sum(y, (1,))), x, x.T.copy()):
        allowed = max(float(ml_dtypes.finfo(dtype).eps), 1e-5)
        np.testing.assert_allclose(widened(np.stack(found)), float(x[0, 0]) * len(x), rtol=allowed)
