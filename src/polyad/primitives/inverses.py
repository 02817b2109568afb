"""The scalar functions that are one-to-one, each with a way back for each operand: `rule(result, *others)`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.values import Literal, Value, literal
from polyad.ir.expressions import DType
from polyad.primitives import normal, special
from polyad.primitives import transcendental as maths
from polyad.primitives.arithmetic import IntegerPow, StopGradient, absolute, cbrt, sign
from polyad.primitives.complex import conj
from polyad.primitives.elementwise import Convert, Scalar, bitwise_not, bitwise_xor, convert, select
from polyad.primitives.logarithms import log2

Undo = Callable[..., Value | None]


def _root(y: Value, exponent: Value) -> Value | None:
    """An odd power is one-to-one, and so is a fractional one, since it is defined for no negative base."""
    if type(exponent) is not Literal or not np.isfinite(exponent.data) or not exponent.data % 2:
        return None
    if exponent.data % 1:
        return _within(0, math.inf, maths.power)(y, 1 / exponent)
    return _odd_root(y, int(exponent.data))


def _unless(values: tuple[float, ...], rule: Undo) -> Undo:
    """The rule, except where the known operand is a constant that makes the result the same for any input."""
    return lambda y, other: None if type(other) is Literal and other.data.item() in values else rule(y, other)


def _within(low: float, high: float, rule: Undo) -> Undo:
    """The rule for a function with these bounds on the real line. Beyond them, and their rounding, it gives NaN."""

    def checked(y: Value, *others: Value) -> Value | None:
        if y.type.kind == "f":
            slack = 1 + 4 * float(dtypes.float_limits(y.dtype).eps)
            y = select((y < low * slack) | (y > high * slack), literal(math.nan, y.dtype, weak=True), y)
        return rule(y, *others)

    return checked


def _minus_in_logs(y: Value, other: Value) -> Value:
    return y + maths.log(-maths.expm1(other - y))


# These hold for every kind of number.
_EXACT: dict[str, tuple[Undo, ...]] = {
    "add": (lambda y, b: y - b,) * 2,
    "sub": (lambda y, b: y + b, lambda y, a: a - y),
    "neg": (lambda y: -y,),
    "not": (bitwise_not,),
    "xor": (bitwise_xor,) * 2,
    "conj": (conj,),
}
_INEXACT: dict[str, tuple[Undo, ...]] = {
    "mul": (_unless((0,), lambda y, b: y / b),) * 2,
    "div": (_unless((0,), lambda y, b: y * b), _unless((0,), lambda y, a: a / y)),
    "log": (maths.exp,),
    "log1p": (maths.expm1,),
    "sqrt": (_within(0, math.inf, lambda y: y * y),),
    "rsqrt": (_within(0, math.inf, lambda y: 1 / (y * y)),),
    "asin": (_within(-math.pi / 2, math.pi / 2, maths.sin),),
    "acos": (_within(0, math.pi, maths.cos),),
    "atan": (_within(-math.pi / 2, math.pi / 2, maths.tan),),
    "asinh": (maths.sinh,),
    "acosh": (_within(0, math.inf, maths.cosh),),
    "atanh": (maths.tanh,),
}
# Among complex numbers these are periodic, or have several roots.
_REAL: dict[str, tuple[Undo, ...]] = {
    "exp": (maths.log,),
    "expm1": (maths.log1p,),
    "exp2": (log2,),
    "log2": (maths.exp2,),
    "log10": (lambda y: maths.exp(y * math.log(10)),),
    "cbrt": (lambda y: y * y * y,),
    "sinh": (maths.asinh,),
    "tanh": (maths.atanh,),
    "logistic": (lambda y: maths.log(y) - maths.log1p(-y),),
    "erf": (special.erf_inv,),
    "erf_inv": (special.erf,),
    "erfc": (lambda y: normal.ndtri(y / 2) / -math.sqrt(2),),
    "ndtr": (normal.ndtri,),
    "ndtri": (normal.ndtr,),
    "logaddexp": (_minus_in_logs,) * 2,
    "pow": (_root, _unless((0, 1), lambda y, base: maths.log(y) / maths.log(base))),
}


def _odd_root(y: Value, exponent: int) -> Value:
    if exponent < 0:
        return _odd_root(1 / y, -exponent)
    return y if exponent == 1 else cbrt(y) if exponent == 3 else sign(y) * maths.power(absolute(y), 1 / exponent)


def undo(primitive: Primitive, y: Value, position: int, others: list[Value], dtype: DType) -> Value | None:
    """The operand at `position`, of this dtype, from an elementwise result and the others, if that settles it."""
    kind = dtypes.kind(dtype)
    match primitive:
        case Scalar(function=name):
            rules = _EXACT | (_INEXACT if kind in "fc" else {}) | (_REAL if kind == "f" else {})
            return rules[name][position](y, *others) if name in rules else None
        case IntegerPow(exponent=exponent) if exponent % 2 and kind == "f":
            return _odd_root(y, exponent)
        case Convert() if dtypes.promote((dtype, False), (y.dtype, False))[0] == y.dtype and kind == y.type.kind:
            return convert(y, dtype)
        case StopGradient():
            return y
    return None
