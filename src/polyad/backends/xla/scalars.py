"""Scalar operations on whole arrays of one shape."""

from __future__ import annotations

from polyad.backends.xla import maths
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
    if formula := (maths.OF_COMPLEX_NUMBERS if x.dtype.kind == "c" else maths.OF_REALS).get(name):
        return formula(*(maths.Term(b, operand) for operand in operands)).op
    return b.op(_STABLEHLO[name], *operands, dtype=dtype)
