"""Elementwise functions and conversions."""

import ml_dtypes
import numpy as np
from sampling import kind
from scipy import special

import polyad.numpy as pnp
from laws.case import (
    ANY,
    BITS,
    COMPLEX,
    DTYPES,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    ORDERED,
    REAL,
    Case,
    of_kinds,
)  # fmt: skip
from polyad import lax

WIDE, POSITIVE, INSIDE = "T[n] in -4, 4", "T[n] in 0.2, 4", "T[n] in -0.8, 0.8"
ALL_BITS = "T[n] in -2**63, 2**63 - 1"
PAIR, RATIO = "T[n]; T[n]", f"{WIDE}; T[n] in 0.5, 2"
QUOTIENT, SHIFT = f"{ALL_BITS}; T[n]", f"{ALL_BITS}; T[n] in -2, 40"


def named(name, reference, operands="T[n]", dtypes=INEXACT, **options):
    """A case for the function of this name in `lax`, or else in `polyad.numpy`."""
    return Case(name, getattr(lax, name, None) or getattr(pnp, name), reference, operands, dtypes, **options)


def in_python(function):
    """A function of Python's unbounded integers, given the width in bits, with its results wrapped round."""

    def reference(*arrays):
        dtype, columns = arrays[0].dtype, zip(*(x.tolist() for x in arrays), strict=True)
        return np.array([function(8 * dtype.itemsize, *xs) % 2**64 for xs in columns], np.uint64).astype(dtype)

    return reference


def signed(x, bits):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def truncated(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def igamma_grad_a(a, x):
    """The series of P(a, x), differentiated term by term."""
    s = np.add.outer(np.arange(60), a)
    return np.sum(np.exp(s * np.log(x) - x - special.gammaln(s + 1)) * (np.log(x) - special.psi(s + 1)), axis=0)


def gamma_density(a, x):
    return x ** (a - 1) * np.exp(-x) / special.gamma(a)


def to_every_dtype(convert):
    return lambda x: [convert(x, dtype) for dtype in DTYPES]


def numpy_convert(x, dtype):
    x = x.real if kind(dtype) not in "bc" else x
    return (np.maximum(x, 0) if kind(x.dtype) == "f" and kind(dtype) == "u" else x).astype(dtype)


def same_width(x):
    return [dtype for dtype in of_kinds("iu") if dtype.itemsize == x.dtype.itemsize]


ARITHMETIC = [
    named("neg", np.negative, dtypes=NUMBER),
    named("add", np.add, PAIR, NUMBER),
    named("sub", np.subtract, PAIR, NUMBER),
    named("mul", np.multiply, PAIR, NUMBER),
    named("div", np.divide, RATIO),
    named("rem", np.fmod, RATIO, FLOAT),
    named("floor_divide", np.floor_divide, RATIO, FLOAT),
    named("remainder", np.remainder, RATIO, FLOAT),
    named("abs", np.abs, dtypes=NUMBER),
    named("sign", np.sign, dtypes=NUMBER),
    Case("complex_abs", lax.abs, np.abs, POSITIVE, COMPLEX),
    Case("complex_sign", lax.sign, np.sign, POSITIVE, COMPLEX),
    named("max", np.maximum, PAIR, ANY),
    named("min", np.minimum, PAIR, ANY),
    named("clamp", lambda low, x, high: np.minimum(np.maximum(x, low), high), "T[n]; T[n]; T[]", ORDERED),
    named("floor", np.floor, WIDE, FLOAT),
    named("ceil", np.ceil, WIDE, FLOAT),
    named("round", lambda x: np.trunc(x + np.copysign(0.5, x)), WIDE, FLOAT),
    Case("round_to_even", lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN), np.rint, WIDE, FLOAT),
    named("nextafter", np.nextafter, PAIR, FLOAT, native=True, slack=0),
    named("square", np.square, dtypes=NUMBER),
    named("reciprocal", np.reciprocal, POSITIVE),
    Case("integer_pow", lambda x: lax.integer_pow(x, 5), lambda x: x**5, dtypes=NUMBER),
    Case("negative_pow", lambda x: lax.integer_pow(x, -3), lambda x: x**-3, POSITIVE, INEXACT),
    named("sqrt", np.sqrt, POSITIVE),
    named("rsqrt", lambda x: x**-0.5, POSITIVE),
    named("cbrt", np.cbrt, "T[n] in -4, -0.2", FLOAT),
    named("pow", np.power, f"{POSITIVE}; T[n] in -2, 2"),
    Case("pow_of_integers", lax.pow, np.power, "T[n] in -2, -0.5; int32[n] in -3, 4", INEXACT),
    Case("broadcasting", lambda x, y, z: x * y - z, lambda x, y, z: x * y - z, "T[m, 1]; T[n]; T[]", NUMBER),
    named("real", np.real, dtypes=COMPLEX),
    named("imag", np.imag, dtypes=COMPLEX),
    named("conj", np.conj, dtypes=COMPLEX),
    named("complex", lambda x, y: x + 1j * y, PAIR, FLOAT[:2]),
    named("stop_gradient", np.copy, dtypes=ANY, smooth=np.zeros_like),
]

CHOICES = [
    named("eq", np.equal, PAIR, ANY),
    named("ne", np.not_equal, PAIR, ANY),
    named("lt", np.less, PAIR, ORDERED),
    named("le", np.less_equal, PAIR, ORDERED),
    named("gt", np.greater, PAIR, ORDERED),
    named("ge", np.greater_equal, PAIR, ORDERED),
    Case("is_finite", lambda x: lax.is_finite(lax.log(x)), lambda x: x > 0, dtypes=FLOAT),
    named("select", np.where, "bool[n]; T[n]; T[n]", ANY),
    Case("select_n", lambda i, x, y: lax.select_n(i, x, y, x), lambda i, x, y: np.choose(i, [x, y, x]),
         "int32[n] in 0, 3; T[n]; T[n]", FLOAT),
]  # fmt: skip

INTEGERS = [
    Case("wrapping", lambda x, y: x * y + x - y, in_python(lambda _, x, y: x * y + x - y),
         f"{ALL_BITS}; {ALL_BITS}", INTEGER),
    Case("integer_div", lax.div, in_python(lambda _, x, y: truncated(x, y) if y else -1), QUOTIENT, INTEGER),
    Case("integer_rem", lax.rem, in_python(lambda _, x, y: x - y * truncated(x, y) if y else x), QUOTIENT, INTEGER),
    Case("integer_floor_divide", pnp.floor_divide, in_python(lambda _, x, y: y and x // y), QUOTIENT, INTEGER),
    Case("integer_remainder", pnp.remainder, in_python(lambda _, x, y: y and x % y), QUOTIENT, INTEGER),
    named("power", in_python(lambda _, x, y: x**y), "T[n]; T[n] in 0, 30", INTEGER),
    named("bitwise_not", np.invert, ALL_BITS, BITS),
    named("bitwise_and", np.bitwise_and, f"{ALL_BITS}; {ALL_BITS}", BITS),
    named("bitwise_or", np.bitwise_or, f"{ALL_BITS}; {ALL_BITS}", BITS),
    named("bitwise_xor", np.bitwise_xor, f"{ALL_BITS}; {ALL_BITS}", BITS),
    named("population_count", in_python(lambda bits, x: (x % 2**bits).bit_count()), ALL_BITS, INTEGER),
    named("clz", in_python(lambda bits, x: bits - (x % 2**bits).bit_length()), "T[n] in -9, 99", INTEGER),
    named("shift_left", in_python(lambda _, x, y: x << y % 256), SHIFT, INTEGER),
    named("shift_right_logical", in_python(lambda bits, x, y: x % 2**bits >> y % 256), SHIFT, INTEGER),
    named("shift_right_arithmetic", in_python(lambda bits, x, y: signed(x, bits) >> y % 256), SHIFT, INTEGER),
]  # fmt: skip

TRANSCENDENTAL = [
    named("exp", np.exp, WIDE),
    named("exp2", np.exp2, WIDE),
    named("expm1", np.expm1),
    named("log", np.log, POSITIVE),
    named("log1p", np.log1p, INSIDE),
    named("log2", np.log2, POSITIVE, FLOAT),
    named("log10", np.log10, POSITIVE, FLOAT),
    named("logaddexp", np.logaddexp, f"{WIDE}; {WIDE}", FLOAT),
    named("logistic", lambda x: 1 / (1 + np.exp(-x)), WIDE),
    named("sin", np.sin, WIDE),
    named("cos", np.cos, WIDE),
    named("tan", np.tan),
    named("asin", np.arcsin, INSIDE),
    named("acos", np.arccos, INSIDE),
    named("atan", np.arctan, POSITIVE),
    named("atan2", np.arctan2, f"{WIDE}; {WIDE}", FLOAT),
    Case("complex_atan2", lax.atan2, lambda y, x: np.arctan(y / x), "T[n]; T[n] in 2, 4", COMPLEX),
    named("sinh", np.sinh, WIDE),
    named("cosh", np.cosh, WIDE),
    named("tanh", np.tanh, WIDE),
    named("asinh", np.arcsinh, POSITIVE),
    named("acosh", np.arccosh, "T[n] in 1.2, 4"),
    named("atanh", np.arctanh, INSIDE),
]

GAMMA = "T[n] in 0.5, 6; T[n] in 0.2, 8"
SPECIAL = [
    named("lgamma", special.gammaln, POSITIVE, FLOAT),
    named("digamma", special.psi, POSITIVE, FLOAT),
    Case("polygamma", lambda m, x: lax.polygamma(m.astype(x.dtype), x), special.polygamma,
         "int32[n] in 0, 4; T[n] in 1, 4", FLOAT),
    named("zeta", special.zeta, "fixed T[n] in 1.5, 4; T[n] in 0.5, 4", FLOAT),
    named("erf", special.erf, WIDE, FLOAT),
    named("erfc", special.erfc, WIDE, FLOAT),
    named("erf_inv", special.erfinv, INSIDE, FLOAT),
    named("bessel_i0e", special.i0e, "T[n] in -20, 20", FLOAT),
    named("bessel_i1e", special.i1e, "T[n] in -20, 20", FLOAT),
    named("igamma", special.gammainc, GAMMA, FLOAT),
    named("igammac", special.gammaincc, GAMMA, FLOAT),
    # The terms of the reference cancel, and the primitive is itself good to about 130 eps here.
    named("igamma_grad_a", igamma_grad_a, GAMMA, FLOAT, slack=8),
    # The terms of the reference cancel, and it is then divided by a small density.
    named("random_gamma_grad", lambda a, x: -igamma_grad_a(a, x) / gamma_density(a, x),
          "T[n] in 1, 6; T[n] in 0.2, 3", FLOAT, slack=8),
    named("betainc", special.betainc, "fixed T[n] in 0.5, 6; fixed T[n] in 0.5, 6; T[n] in 0.1, 0.9", FLOAT),
]  # fmt: skip

CONVERSIONS = [
    Case("convert", to_every_dtype(lax.convert_element_type), to_every_dtype(numpy_convert),
         "fixed T[n] in -9, 9", native=True, slack=0),
    Case("to_complex", lambda x: lax.convert_element_type(x, "complex128"), lambda x: x.astype("complex128"),
         dtypes=INEXACT, native=True),
    Case("to_real", lambda x: lax.convert_element_type(x, "float64"), lambda x: x.real.astype("float64"),
         dtypes=COMPLEX, native=True),
    Case("bitcast", lambda x: [lax.bitcast_convert_type(x, dtype) for dtype in same_width(x)],
         lambda x: [x.view(dtype) for dtype in same_width(x)], dtypes=REAL, native=True),
    Case("bitcast_to_bytes", lambda x: lax.bitcast_convert_type(x, "uint8"),
         lambda x: x.view("uint8").reshape(-1, x.itemsize), dtypes=FLOAT, native=True),
    Case("reduce_precision", lambda x: lax.reduce_precision(x, 5, 2),
         lambda x: x.astype(ml_dtypes.float8_e5m2).astype(x.dtype), f"fixed {POSITIVE}", FLOAT, slack=0),
    # Tangents are rounded too, so only a fine format has a derivative that differences can check.
    Case("reduce_precision_slightly", lambda x: lax.reduce_precision(x, 11, 50), np.copy, dtypes=FLOAT),
]  # fmt: skip

CASES = ARITHMETIC + CHOICES + INTEGERS + TRANSCENDENTAL + SPECIAL + CONVERSIONS
