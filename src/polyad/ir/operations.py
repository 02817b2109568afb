"""The scalar operations that expressions are made of. Every back end implements these, or refuses them by name."""

from __future__ import annotations

from typing import Literal, NamedTuple

# The cost of a function of the maths library, in simple instructions.
LIBRARY_CALL = 30


class Operation(NamedTuple):
    """Its operands have one dtype. The result has that too, or is a bool, or has one that is given with each use."""

    arity: int
    cost: int = LIBRARY_CALL
    result: Literal["same", "bool", "given"] = "same"


def _rows(names: str, operation: Operation) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), operation)


COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", **COMPARISONS}

OPERATIONS = {
    **_rows("add sub mul and or xor", Operation(2, cost=1)),
    **_rows("neg abs not", Operation(1, cost=1)),
    **_rows("max min", Operation(2, cost=3)),
    **dict.fromkeys(COMPARISONS, Operation(2, cost=1, result="bool")),
    "div": Operation(2, cost=8),
    "sqrt": Operation(1, cost=12),
    "select": Operation(3, cost=1),  # Its first operand is a bool.
    "watch": Operation(1, cost=1),  # The identity, but it leaves the program at a NaN.
    "convert": Operation(1, cost=1, result="given"),
    "is_finite": Operation(1, result="bool"),
    "complex": Operation(2, result="given"),
    **_rows("real imag complex_abs bitcast float16_bits bfloat16_bits", Operation(1, result="given")),
    **_rows("sign floor ceil roundeven conj population_count clz", Operation(1)),
    **_rows("rem shift_left shift_right_logical shift_right_arithmetic", Operation(2)),
    **_rows("exp expm1 log log1p cbrt logistic logistic_slope sech_squared", Operation(1)),
    **_rows("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", Operation(1)),
    **_rows("erf erfc erf_inv lgamma digamma bessel_i0e bessel_i1e", Operation(1)),
    **_rows("pow atan2 hurwitz_zeta igamma igammac", Operation(2)),
    **_rows("pow_less_one betainc", Operation(3)),
}
# Those that may join the terms of a sum, in any order.
COMBINERS = frozenset(["add", "mul", "min", "max", "and", "or", "xor"])
