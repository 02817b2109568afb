"""The CPU maths library against mpmath, NumPy and SciPy, through small kernels called with ctypes."""

import ctypes
import functools
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from mpmath import mp, mpf
from scipy import special

import polyad as pa
from polyad.backends.cpu import maths
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.machine import assembly, host, object_code
from polyad.backends.cpu.llvm.operands import I64, PTR, Type
from polyad.backends.cpu.python import libraries, linker
from polyad.compiler.target import Target

DTYPES = [np.float32, np.float64]
ARM = Target("aarch64-unknown-linux-gnu", "generic", "+neon")


def float_type(dtype, lanes):
    return Type("f", np.finfo(dtype).bits, lanes)


def register_lanes(dtype):
    return host().register_bytes // np.dtype(dtype).itemsize


def kernel_module(type, arity, apply):
    module = Module()
    function = module.function("kernel", None, [I64] + [PTR] * (1 + arity))
    size, out, *inputs = function.parameters
    with function.loop(0, size, type.lanes) as i:
        operands = [function.load(type, x.offset(i, type.times(1))) for x in inputs]
        function.store(out.offset(i, type.times(1)), apply(*operands))
    return module


@functools.cache
def kernel(name, type, arity, register_bytes):
    apply = functools.partial(maths.call, name, register_bytes=register_bytes)
    return libraries.load(kernel_module(type, arity, apply))[0]


def run(library, lanes, arrays):
    size = len(arrays[0])
    inputs = [np.resize(x, size + -size % lanes) for x in arrays]
    out = np.empty_like(inputs[0])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(inputs)))
    signature(library["kernel"])(len(out), *[x.ctypes.data for x in [out, *inputs]])
    return out[:size]


def evaluate(name, *arrays, lanes=None, register_bytes=None):
    dtype = arrays[0].dtype
    lanes = lanes or 2 * register_lanes(dtype)
    library = kernel(name, float_type(dtype, lanes), len(arrays), register_bytes or host().register_bytes)
    return run(library, lanes, arrays)


def evaluate_on_baseline_cpu(name, *arrays):
    """The function as compiled for the oldest CPU of this family. On x86, that has no fused multiply-add.

    Its constants are in a table, as they are for Arm.
    """
    type = float_type(arrays[0].dtype, 4)
    module = kernel_module(type, len(arrays), functools.partial(maths.call, name, register_bytes=type.bits // 2))
    definition = maths.definition(name, type, ARM)
    module.globals |= definition.globals
    module.functions |= definition.functions
    module.declarations |= definition.declarations
    code = object_code(str(module), Target(host().triple, "generic", ""))
    return run(
        linker.Library(linker.Code([code], module.imports, list(module.functions)), libraries.address), 4, arrays
    )


def exact_erfc(x):
    return mp.erfc(max(min(x, 40), -40))  # mpmath is slow far beyond where the result saturates.


def saturating(function):
    return lambda x: function(max(min(x, 2000), -2000))


def exact_pow(x, y):
    if x < 0 and y != mp.floor(y):
        return mp.nan
    return (-1 if x < 0 and mp.fmod(y, 2) else 1) * saturating(mp.exp)(y * mp.log(abs(x)))


# Our own functions: the exact value, the reference for special values, and the error allowed, in ulp.
OWN = {
    "exp": (saturating(mp.exp), np.exp, 1.5),
    "expm1": (saturating(mp.expm1), np.expm1, 2),
    "logistic": (saturating(mp.sigmoid), special.expit, 3),
    "logistic_slope": (saturating(lambda x: mp.sech(x / 2) ** 2 / 4), lambda x: np.cosh(x / 2) ** -2 / 4, 4),
    "sech_squared": (saturating(lambda x: mp.sech(x) ** 2), lambda x: np.cosh(x) ** -2, 4),
    "sinh": (saturating(mp.sinh), np.sinh, 3),
    "cosh": (saturating(mp.cosh), np.cosh, 2),
    "tanh": (saturating(mp.tanh), np.tanh, 3),
    "log": (mp.log, np.log, 1.5),
    "log1p": (mp.log1p, np.log1p, 2),
    "asinh": (mp.asinh, np.arcsinh, 2.5),
    "acosh": (mp.acosh, np.arccosh, 2.5),
    "atanh": (mp.atanh, np.arctanh, 2.5),
    "pow": (exact_pow, np.power, 1),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt, 1),
    "sin": (mp.sin, np.sin, 2),
    "cos": (mp.cos, np.cos, 2),
    "tan": (mp.tan, np.tan, 3.5),
    "asin": (mp.asin, np.arcsin, 2.5),
    "acos": (mp.acos, np.arccos, 1.5),
    "atan": (mp.atan, np.arctan, 2),
    "atan2": (mp.atan2, np.arctan2, 2),
    "erf": (mp.erf, special.erf, 2.5),
    "erfc": (exact_erfc, special.erfc, 3.5),
    "erf_inv": (lambda x: mp.erfinv(x) if abs(x) <= 1 else mp.nan, special.erfinv, 2.5),
}
BORROWED = {
    "lgamma": special.gammaln,
    "digamma": special.psi,
    "bessel_i0e": special.i0e,
    "bessel_i1e": special.i1e,
    "igamma": special.gammainc,
    "igammac": special.gammaincc,
    "betainc": special.betainc,
}
REFERENCES = {name: row[1] for name, row in OWN.items()} | BORROWED
REFERENCES |= {"hurwitz_zeta": special.zeta, "pow_less_one": lambda x, y, power: x ** (y - 1)}


def arity(name):
    return {"hurwitz_zeta": 2, "pow_less_one": 3}.get(name) or getattr(REFERENCES[name], "nin", 1)


@pytest.fixture(autouse=True)
def quiet_and_precise():
    with np.errstate(all="ignore"), mp.workprec(100):
        yield


def with_neighbours(values, dtype):
    x = np.array(values, np.float64).astype(dtype)
    return np.concatenate([x, np.nextafter(x, dtype(np.inf)), np.nextafter(x, dtype(-np.inf))])


def hard_points(dtype):
    """Where a method changes, a result saturates or becomes subnormal, or a reduction cancels."""
    info = np.finfo(dtype)
    limits = [float(x) for x in (info.max, info.tiny, info.smallest_subnormal, info.eps, info.eps / 4)]
    points = [*limits, *(math.log(x) + shift for x in limits for shift in (-math.log(2), 0, math.log(2)))]
    points += [0.5, 1, 2, 4, 6, 9.2, 10.05, 26.55, 27.2, 4 / math.sqrt(info.eps), 1.5 * 2**12, 1.5 * 2**23]
    points += [math.log(2) / 2, math.sqrt(2), math.sqrt(0.5), math.sqrt(2) - 1, 1 - math.sqrt(0.5)]
    points += [float(n * mp.pi / 2) for n in (0.5, 1, 1.5, 2, 3, 29, 161, 204551, 1081409)]
    points += [1e22, 6381956970095103 * 2.0**797, 16367173 * 2.0**72]
    return with_neighbours([*points, *(-x for x in points)], dtype)


def special_values(dtype):
    info = np.finfo(dtype)
    values = [0, 0.5, 1, 2, 3, 2.5, 2 / info.eps - 1, info.smallest_subnormal, info.max, np.inf, np.nan]
    return np.array([*values, *(-float(x) for x in values)], dtype)


def draw(rng, dtype, count):
    """Numbers from the whole range, and more from where the functions vary."""
    info = np.finfo(dtype)
    uniform = lambda low, high: rng.uniform(low, high, count)
    families = [
        np.frombuffer(rng.bytes(count * info.bits // 8), dtype),
        uniform(0, info.tiny),
        uniform(0, 1),
        uniform(0, 4),
        uniform(0, 30),
        uniform(0, 1.06) * math.log(info.max),
        2 ** uniform(-30, 30),
        1 + rng.choice([-1, 1], count) * 2 ** uniform(-info.nmant, 0),
        np.floor(2 ** uniform(0, 24)) * (math.pi / 2),
    ]
    x = np.concatenate([family.astype(dtype) for family in families])
    x = np.concatenate([x * rng.choice([-1, 1], len(x)).astype(dtype), hard_points(dtype)])
    return x[np.isfinite(x) & (x != 0)]


def arguments(name, dtype, count):
    rng = np.random.default_rng(0)
    arrays = [rng.permutation(draw(rng, dtype, count)) for _ in range(arity(name))]
    arrays = [np.resize(x, len(arrays[0])) for x in arrays]
    if name == "pow":  # Add exponents that spread the results over the whole range.
        x, y = arrays
        spread = (rng.uniform(-1.17, 1.01, len(x)) * math.log(np.finfo(dtype).max) / np.log(abs(x))).astype(dtype)
        spread[~np.isfinite(spread)] = 3
        return [np.concatenate([x, abs(x), x]), np.concatenate([y, spread, np.round(spread)])]
    return arrays


def special_arguments(name, dtype):
    return [np.array(x) for x in zip(*itertools.product(special_values(dtype), repeat=arity(name)), strict=True)]


def ulp_error(computed, exact, dtype):
    info = np.finfo(dtype)
    if not isinstance(exact, mpf) or mp.isnan(exact):  # Outside the domain, mpmath turns complex.
        return 0 if math.isnan(computed) else math.inf
    if not math.isfinite(computed):
        return 0 if computed == dtype(float(exact)) else math.inf
    if mp.isinf(exact):
        return math.inf
    exponent = max(mp.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
    return float(mp.ldexp(abs(mpf(computed) - exact), int(info.nmant - exponent)))


def assert_same_bits(actual, expected):
    """Any NaN counts as any other."""
    bits = lambda x: np.where(np.isnan(x), x.dtype.type(np.nan), x).view(f"u{x.itemsize}")
    np.testing.assert_array_equal(bits(actual), bits(expected))


def test_every_function_has_a_reference():
    assert set(REFERENCES) == maths.NAMES


def worst_error(name, dtype, count):
    """The error in ulp and its operands, with or without fused multiply-add."""
    arrays = arguments(name, dtype, count)
    points = list(zip(*(x.tolist() for x in arrays), strict=True))
    exact = [OWN[name][0](*map(mpf, point)) for point in points]
    return max(
        (ulp_error(computed, value, dtype), point)
        for method in (evaluate, evaluate_on_baseline_cpu)
        for computed, value, point in zip(method(name, *arrays).tolist(), exact, points, strict=True)
    )


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OWN)
def test_error_in_ulp(name, dtype):
    error, point = worst_error(name, dtype, 150)
    assert error <= OWN[name][2], point


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_float32_beside_every_zero_that_is_reduced_in_float32(name):
    x = with_neighbours(np.arange(1, 4200) * (math.pi / 2), np.float32)
    exact = REFERENCES[name](x.astype(np.float64))
    assert np.max(abs(evaluate(name, x) - exact) / np.spacing(abs(exact).astype(np.float32))) <= OWN[name][2]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OWN)
def test_special_values(name, dtype):
    arrays = special_arguments(name, dtype)
    actual = evaluate(name, *arrays)
    expected = REFERENCES[name](*(x.astype(np.float64) for x in arrays)).astype(dtype)
    exact = ~np.isfinite(expected) | np.isin(expected, [0, 1, -1])
    exact |= np.all([~np.isfinite(x) | (x == 0) for x in arrays], axis=0)
    assert_same_bits(actual[exact], expected[exact])
    np.testing.assert_array_max_ulp(actual[~exact], expected[~exact], 4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_inverse_functions_give_pi_itself(dtype):
    one = np.ones(1, dtype)
    fractions = [("atan", [one], 4), ("atan2", [one, one], 4), ("asin", [one], 2), ("acos", [-one], 1)]
    for name, arrays, multiple in fractions:
        assert evaluate(name, *arrays) * multiple == dtype(math.pi)


@pytest.mark.parametrize("dtype", DTYPES)
def test_powers_and_roots_that_can_be_represented_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(x, n, x**n) for x in range(-300, 301) for n in range(54) if abs(x**n) <= limit]
    x, n, power = np.array(cases, dtype).T
    np.testing.assert_array_equal(evaluate("pow", x, n), power)
    np.testing.assert_array_equal(evaluate("pow", power[n == 2], np.full_like(n[n == 2], 0.5)), abs(x[n == 2]))
    np.testing.assert_array_equal(evaluate("cbrt", power[n == 3]), x[n == 3])
    anything = draw(np.random.default_rng(0), dtype, 500)
    assert_same_bits(evaluate("pow", anything, np.ones_like(anything)), anything)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "logistic"])
def test_bounded_functions_stay_within_one(name, dtype):
    assert abs(evaluate(name, np.linspace(-45, 45, 400_001, dtype=dtype))).max() <= 1


def mixed_arguments(name, dtype):
    pairs = zip(arguments(name, dtype, 40), special_arguments(name, dtype), strict=True)
    return [np.concatenate(pair) for pair in pairs]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BORROWED)
def test_borrowed_functions_match_scipy(name, dtype):
    arrays = mixed_arguments(name, dtype)
    if name in ("lgamma", "digamma"):  # These are our own, and have SciPy's values at the poles and the ends.
        arrays = [np.array([0, -0.0, -1, -2, -34, -35, -1e30, np.inf, -np.inf, np.nan], dtype)]
    assert_same_bits(evaluate(name, *arrays), BORROWED[name](*(x.astype(np.float64) for x in arrays)).astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "exact", "most"), [("lgamma", mp.loggamma, 6), ("digamma", mp.digamma, 4)])
def test_the_gamma_functions_of_positive_numbers_and_beside_their_zeros(name, exact, most, dtype):
    rng = np.random.default_rng(0)
    zeros = np.add.outer([1, 2, 1.4616321449683622], rng.normal(size=20) * 10.0 ** rng.uniform(-15, -1, 20)).ravel()
    x = np.concatenate([rng.uniform(0, 14, 300), np.arange(1, 30) / 2, zeros, 10 ** rng.uniform(-35, 35, 50)]).astype(
        dtype
    )
    for method in evaluate, evaluate_on_baseline_cpu:
        pairs = zip(method(name, x).tolist(), x.tolist(), strict=True)
        assert max(ulp_error(found, exact(mpf(point)), dtype) for found, point in pairs) <= most


@pytest.mark.parametrize(("name", "exact"), [("lgamma", lambda x: mp.log(abs(mp.gamma(x)))), ("digamma", mp.digamma)])
def test_the_gamma_functions_of_negative_numbers(name, exact):
    """Beside a zero the error is absolute."""
    rng = np.random.default_rng(0)
    poles = rng.integers(1, 50, 60) + rng.normal(0, 1e-7, 60)
    x = -np.concatenate([rng.uniform(0, 40, 200), 10 ** rng.uniform(-30, 12, 60), poles])
    expected = np.array([float(exact(mpf(point))) for point in x])
    assert (abs(evaluate(name, x) - expected) <= 5 * np.spacing(np.maximum(abs(expected), 1))).all()


@pytest.mark.sampled(2, seed="dtype")
@pytest.mark.parametrize("dtype", DTYPES)
def test_hurwitz_zeta_against_mpmath(dtype):
    rng = np.random.default_rng(0)
    s = np.concatenate([1 + 2 ** rng.uniform(-20, 5, 100), rng.integers(2, 9, 40), [3, 5]]).astype(dtype)
    q = np.concatenate([2 ** rng.uniform(-3, 12, 100), rng.uniform(-30, 0, 40), [-20.5, -0.5]]).astype(dtype)
    with mp.workprec(600):  # mpmath bounds the absolute error here.
        exact = [mp.zeta(*point) for point in zip(s.tolist(), q.tolist(), strict=True)]
    for computed, value, order in zip(evaluate("hurwitz_zeta", s, q).tolist(), exact, s, strict=True):
        # Rounding q + n in float64 costs up to s ulp in its term.
        assert ulp_error(computed, value, dtype) <= (1 if dtype is np.float32 else 4 + order)


def test_pow_less_one_does_not_need_the_power_to_be_in_range():
    x, y = np.array([3.0, 1e200, 1e-200, 0.0, 0.0]), np.array([2.5, 2.0, 2.0, 1.0, 2.0])
    expected = REFERENCES["pow_less_one"](x, y, None)
    np.testing.assert_allclose(evaluate("pow_less_one", x, y, x**y), expected, rtol=1e-15)


def test_hurwitz_zeta_has_the_domain_of_scipy():
    orders = [-np.inf, -2, 0, 0.5, 1, 2, 2.5, 3, 400, np.nan]
    shifts = [-np.inf, -3, -2.25, -0.0, 0, 1e-300, 0.5, 1, 7, 1e9, 1e300, np.inf]
    s, q = np.array(list(itertools.product(orders, shifts))).T
    known = ~(np.isnan(s) & (q <= 0))  # SciPy finds the pole before the NaN.
    np.testing.assert_allclose(evaluate("hurwitz_zeta", s, q)[known], special.zeta(s, q)[known], rtol=1e-14)


def test_hurwitz_zeta_does_not_step_through_a_very_negative_shift():
    result = evaluate("hurwitz_zeta", np.array([2.0]), np.array([0.5 - 2.0**50]))
    np.testing.assert_allclose(result, math.pi**2, rtol=1e-15)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(maths.NAMES))
def test_bits_depend_on_neither_the_width_nor_the_other_lanes(name, dtype):
    arrays = mixed_arguments(name, dtype)
    alone = evaluate(name, *arrays, lanes=1)
    order = np.random.default_rng(0).permutation(len(alone))
    assert_same_bits(evaluate(name, *arrays), alone)
    assert_same_bits(evaluate(name, *(x[order] for x in arrays), lanes=register_lanes(dtype)), alone[order])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("pair", maths.PAIRS)
def test_a_pair_gives_the_bits_of_its_two_functions(pair, dtype):
    (x,) = mixed_arguments(pair[0], dtype)
    for name, lanes in itertools.product(pair, [1, 7, 33]):
        apply = functools.partial(maths.call, name, register_bytes=host().register_bytes, pair=pair)
        library, _ = libraries.load(kernel_module(float_type(dtype, lanes), 1, apply))
        assert_same_bits(run(library, lanes, [x]), evaluate(name, x))


@pytest.mark.parametrize("register_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_number_of_lanes(dtype, register_bytes):
    arrays = mixed_arguments("pow", dtype)
    alone = evaluate("pow", *arrays, lanes=1)
    for lanes in [2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 33, 63, 64]:
        assert_same_bits(evaluate("pow", *arrays, lanes=lanes, register_bytes=register_bytes), alone)


def test_calls_use_three_widths_and_equal_calls_are_made_once():
    def imports(lanes):
        twice = lambda x: maths.call("exp", x, register_bytes=32) + maths.call("exp", x, register_bytes=32)
        module = kernel_module(Type("f", 64, lanes), 1, twice)
        assert str(module).count("= call") == math.ceil(lanes / 8)
        return module.imports

    assert {name for lanes in range(1, 65) for name in imports(lanes)} == {
        "maths.exp.f64",
        "maths.exp.v4f64",
        "maths.exp.v8f64",
    }


@pytest.mark.parametrize(
    "target", [ARM, Target("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f")], ids=["aarch64", "avx512"]
)
@pytest.mark.parametrize("bits", [32, 64])
def test_other_targets_compile_without_calling_libm(target, bits):
    for name in OWN:
        module = maths.definition(name, Type("f", bits, 16 * target.register_bytes // bits), target)
        lines = [line.split() for line in assembly(str(module), target).splitlines()]
        called = {words[1].removesuffix("@PLT") for words in lines if words[:1] in (["bl"], ["callq"])}
        assert called == set(), name


def test_scipy_is_imported_only_when_one_of_its_functions_is_linked():
    script = """
import sys
from polyad.backends.cpu import maths
from polyad.backends.cpu.python import libraries
from polyad.backends.cpu.llvm.machine import host
from polyad.backends.cpu.llvm.operands import F64

libraries.load(maths.definition("lgamma", F64, host()))
module = maths.definition("bessel_i0e", F64, host())
assert "scipy.special" not in sys.modules
libraries.load(module)
assert "scipy.special" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh"])
def test_each_part_of_a_complex_function_is_accurate(name, dtype):
    rng, parts = (
        np.random.default_rng(0),
        [0, -0.0, 1, -1, 1.57, 1e-30, 1e-200, 250, -720, 1e200, np.inf, -np.inf, np.nan],
    )
    edges = [complex(*pair) for pair in itertools.product(parts, repeat=2)]
    circle = np.exp(1j * rng.uniform(-3, 3, 100) + 10 ** rng.uniform(-9, 0, 100))
    z = np.concatenate([edges, circle, rng.normal(size=(300, 2)) @ [1, 1j] * 10 ** rng.uniform(-3, 1.3, 300)]).astype(
        dtype
    )
    found, exact = (
        np.asarray(pa.jit(getattr(pa.lax, name))(z)),
        getattr(np, name)(z.astype(np.clongdouble)).astype(dtype),
    )
    ulp = 6 if dtype == "complex128" else 1
    np.testing.assert_allclose(found.view(z.real.dtype), exact.view(z.real.dtype), ulp * np.finfo(dtype).eps, 1e-320)
