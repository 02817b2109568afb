"""Scalar operations on whole arrays of one shape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from polyad.backends.cpu.maths.coefficients import DIGAMMA, DIGAMMA_ZERO, LGAMMA
from polyad.backends.xla.builder import Builder, Op
from polyad.core import dtypes
from polyad.ir.expressions import BOOL, DType
from polyad.ir.operations import COMPARISONS

_STABLEHLO = {
    **{name: name for name in ("add", "and", "or", "xor", "not", "abs", "sign", "floor", "ceil", "sqrt", "cbrt")},
    **{name: name for name in ("tan", "tanh", "atan2", "logistic", "real", "imag", "complex", "is_finite", "select")},
    **{name: name for name in ("log", "shift_left", "shift_right_logical", "shift_right_arithmetic")},
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negate", "rem": "remainder", "pow": "power"},
    **{"max": "maximum", "min": "minimum", "exp": "exponential", "expm1": "exponential_minus_one", "sin": "sine"},
    **{"cos": "cosine", "roundeven": "round_nearest_even", "complex_abs": "abs"},
    **{"population_count": "popcnt", "clz": "count_leading_zeros", "hurwitz_zeta": "chlo.zeta"},
    **dict.fromkeys(("bitcast", "float16_bits", "bfloat16_bits"), "bitcast_convert"),
    **{name: f"chlo.{name}" for name in ("sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "conj")},
    **{name: f"chlo.{name}" for name in ("erf", "erfc", "erf_inv")},
}


def _logistic_slope(b: Builder, x: Op) -> Op:
    return b.op("multiply", b.op("logistic", x), b.op("logistic", b.op("negate", x)))


def _sech_squared(b: Builder, x: Op) -> Op:
    return b.op("multiply", b.constant(4, x.dtype, x.shape), _logistic_slope(b, b.op("add", x, x)))


def _log1p(b: Builder, x: Op) -> Op:
    """XLA's own loses two digits near -0.4."""
    if x.dtype.kind == "c":
        return b.op("log_plus_one", x)
    far = b.compare("LT", x, b.constant(-0.25, x.dtype, x.shape))
    return b.op("select", far, b.op("log", b.op("add", x, b.constant(1, x.dtype, x.shape))), b.op("log_plus_one", x))


def _polynomial(b: Builder, x: Op, coefficients: Sequence[float]) -> Op:
    step = lambda total, coefficient: b.op("add", b.op("multiply", total, x), b.like(x, coefficient))
    return functools.reduce(step, coefficients[-2::-1], b.like(x, coefficients[-1]))


def _mended(b: Builder, name: str, x: Op, low: float, high: float, near: Callable[[Builder, Op], Op]) -> Op:
    """XLA's own loses its digits near its zeros, and elsewhere too in a narrow type. `near` serves between bounds."""
    wide = b.convert(x, dtypes.FLOAT64)
    is_near = b.op("and", b.compare("GT", wide, b.like(wide, low)), b.compare("LT", wide, b.like(wide, high)))
    return b.convert(b.select(is_near, near(b, wide), b.op(name, wide)), x.dtype)


def _lgamma_near_zeros(b: Builder, x: Op) -> Op:
    n = b.op("round_nearest_even", x)
    f = b.op("subtract", x, n)
    at_two = b.op("multiply", f, _polynomial(b, f, LGAMMA[64]))
    return b.select(b.compare("LT", n, b.like(n, 2)), b.op("subtract", at_two, b.op("log", x)), at_two)


def _digamma_near_zero(b: Builder, x: Op) -> Op:
    """The zero has two parts, which XLA would add up if they were subtracted in turn."""
    (high, low), slope = DIGAMMA_ZERO[64], _polynomial(b, b.op("subtract", x, b.like(x, 1.5)), DIGAMMA[64])
    first, second = (b.op("multiply", part, slope) for part in (b.op("subtract", x, b.like(x, high)), b.like(x, low)))
    return b.op("subtract", first, second)


_FORMULAS: dict[str, Callable[..., Op]] = {
    "logistic_slope": _logistic_slope,
    "log1p": _log1p,
    "lgamma": lambda b, x: _mended(b, "chlo.lgamma", x, 0.5, 2.5, _lgamma_near_zeros),
    "digamma": lambda b, x: _mended(b, "chlo.digamma", x, 1, 2, _digamma_near_zero),
    "sech_squared": _sech_squared,
    "pow_less_one": lambda b, x, y, _: b.op("power", x, b.op("subtract", y, b.constant(1, y.dtype, y.shape))),
}


def operate(b: Builder, name: str, dtype: DType, *operands: Op) -> Op:
    x = operands[0]
    if name in COMPARISONS:
        return b.compare(name.upper(), *operands)
    if name == "convert" and dtype == BOOL:
        return b.op("not", b.compare("EQ", x, b.constant(0, x.dtype, x.shape)))
    if name == "convert":
        drops_part = x.dtype.kind == "c" and dtype.kind != "c"
        return b.convert(b.op("real", x, dtype=dtypes.real_part(x.dtype)) if drops_part else x, dtype)
    if name in ("abs", "sign") and dtype.kind == "u":  # StableHLO has them only with a sign.
        return x if name == "abs" else b.op("minimum", x, b.constant(1, dtype, x.shape))
    if name == "conj" and dtype.kind != "c":
        return x
    if name in _FORMULAS:
        return _FORMULAS[name](b, *operands)
    return b.op(_STABLEHLO[name], *operands, dtype=dtype)
