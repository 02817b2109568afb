"""Arithmetic, comparisons and logic, element by element. Operands are promoted and broadcast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Literal, Value
from polyad.lax.operands import promoted
from polyad.numpy.arguments import truth
from polyad.primitives import arithmetic, division, transcendental
from polyad.primitives import elementwise as basic
from polyad.primitives.checks import check
from polyad.primitives.elementwise import convert, select


def unary(
    name: str, doc: str, operation: Callable[[Value], Value], inexact: bool = False
) -> Callable[[Any], Array]:
    def function(x: Any, /) -> Array:
        return Array(operation(*promoted(x, inexact=inexact)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def binary(
    name: str, doc: str, operation: Callable[[Value, Value], Value], inexact: bool = False
) -> Callable[[Any, Any], Array]:
    def function(x: Any, y: Any, /) -> Array:
        return Array(operation(*promoted(x, y, inexact=inexact)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _numeric(x: Value) -> Value:
    return convert(x, dtypes.INT32) if x.dtype == dtypes.BOOL else x


def _abs(x: Value) -> Value:
    return x if x.type.kind in "bu" else arithmetic.absolute(x)


add = binary("add", "", lambda x, y: x | y if x.dtype == dtypes.BOOL else basic.add(x, y))
subtract = binary("subtract", "", basic.sub)
multiply = binary("multiply", "", lambda x, y: x & y if x.dtype == dtypes.BOOL else basic.mul(x, y))
divide = true_divide = binary("divide", "", basic.div, inexact=True)
floor_divide = binary("floor_divide", "", lambda x, y: division.floor_divide(_numeric(x), _numeric(y)))
remainder = mod = binary("remainder", "", lambda x, y: division.remainder(_numeric(x), _numeric(y)))
negative = unary("negative", "", basic.neg)
positive = unary("positive", "", lambda x: x)
absolute = abs = unary("absolute", "", _abs)
square = unary("square", "", lambda x: arithmetic.integer_pow(_numeric(x), 2))
sign = unary("sign", "", arithmetic.sign)
equal = binary("equal", "", basic.eq)
not_equal = binary("not_equal", "", basic.ne)
less = binary("less", "", basic.lt)
less_equal = binary("less_equal", "", basic.le)
greater = binary("greater", "", basic.gt)
greater_equal = binary("greater_equal", "", basic.ge)
bitwise_and = binary("bitwise_and", "", basic.bitwise_and)
bitwise_or = binary("bitwise_or", "", basic.bitwise_or)
bitwise_xor = binary("bitwise_xor", "", basic.bitwise_xor)
invert = unary("invert", "", basic.bitwise_not)
maximum = binary("maximum", "", arithmetic.maximum)
minimum = binary("minimum", "", arithmetic.minimum)
isnan = unary("isnan", "", lambda x: basic.ne(x, x))
floor = unary("floor", "", lambda x: arithmetic.floor(x) if x.type.kind == "f" else x)
ceil = unary("ceil", "", lambda x: arithmetic.ceil(x) if x.type.kind == "f" else x)
sqrt = unary("sqrt", "", arithmetic.sqrt, inexact=True)
exp, expm1, log, log1p, sin, cos, tanh = (
    unary(name, "", getattr(transcendental, name), inexact=True)
    for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh")
)


def power(x1: Any, x2: Any, /) -> Array:
    """`x1 ** x2`."""
    exponent = as_value(x2)
    if type(exponent) is Literal and exponent.type.kind in "iu":
        return Array(arithmetic.integer_pow(_numeric(as_value(x1)), int(exponent.data)))
    x, y = map(_numeric, promoted(x1, x2))
    if dtypes.is_inexact(x.dtype):
        return Array(transcendental.power(x, y))
    check(y < 0, convert(y, dtypes.INT64), ValueError, "cannot raise an integer to the negative power {}")
    return Array(division.whole_power(x, y))


def where(condition: Any, x: Any, y: Any) -> Array:
    return Array(select(truth(condition), *promoted(x, y)))


__all__ = """abs absolute add bitwise_and bitwise_or bitwise_xor ceil cos divide equal exp expm1 floor floor_divide greater
greater_equal invert isnan less less_equal log log1p maximum minimum mod multiply negative not_equal positive power
remainder sign sin sqrt square subtract tanh true_divide where""".split()
