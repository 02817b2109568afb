"""Python's `//` and `%`, which round down where the machine's division truncates, and powers of integers.

Each is one primitive, so that it is one NumPy call when eager and not a dozen.
As in NumPy, an integer divided by zero has quotient and remainder 0.
"""

from __future__ import annotations

import numpy as np

from polyad.core import dtypes
from polyad.ir.expressions import Expr, apply, select
from polyad.primitives.elementwise import INTEGER, REAL, by_constant, scalar


def _is_zero(y: Expr) -> Expr:
    """As two inequalities, which can be decided for an index or a size."""
    return y.compare("ge", y.like(0)) & y.compare("le", y.like(0))


def _truncated_too_high(rest: Expr, y: Expr) -> Expr:
    zero = y.like(0)
    return (rest.compare("lt", zero) & y.compare("gt", zero)) | (rest.compare("gt", zero) & y.compare("lt", zero))


def _floor_divide_element(x: Expr, y: Expr) -> Expr:
    rest, by_zero = apply("rem", x, y), _is_zero(y)
    step = select(_truncated_too_high(rest, y), x.like(1), x.like(0))
    if not dtypes.is_inexact(x.dtype):
        return select(by_zero, x.like(0), apply("div", x, y) - step)
    # The quotient of x - rest is whole but for rounding, where floor(x / y) can be one too many.
    plain, nearly = x / y, (x - rest) / y - step
    whole = apply("floor", nearly)
    whole = select((nearly - whole).compare("gt", x.like(0.5)), whole + 1, whole)
    return select(by_zero, plain, select(nearly.compare("eq", x.like(0)), plain * 0, whole))


def _remainder_element(x: Expr, y: Expr) -> Expr:
    rest, zero = apply("rem", x, y), x.like(0)
    result = select(_truncated_too_high(rest, y), rest + y, rest)
    if not dtypes.is_inexact(x.dtype):
        return select(_is_zero(y), zero, result)
    return select(rest.compare("eq", zero), select(y.compare("lt", zero), x.like(-0.0), zero), result)


def _power_element(x: Expr, y: Expr) -> Expr:
    """Repeated squaring, over every bit of the exponent, so that overflow wraps as a product's would."""
    result = x.like(1)
    for bit in range(8 * y.dtype.itemsize - (y.dtype.kind == "i")):
        result = select((y & y.like(1 << bit)).compare("ne", y.like(0)), result * x, result)
        x = x * x
    return result


floor_divide = scalar("floor_divide", REAL, np.floor_divide, element=_floor_divide_element)
remainder = scalar(
    "remainder",
    REAL,
    np.remainder,
    lambda t, r, x, y: t,
    lambda t, r, x, y: by_constant(t, slope := -floor_divide(x, y), slope),
    element=_remainder_element,
)
# The caller sees to it that no exponent is negative.
whole_power = scalar("whole_power", INTEGER, np.power, element=_power_element)
