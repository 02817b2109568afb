"""Products and quotients that are zero wherever their first operand is, whatever the second.

Only the value is special. Each has the derivatives of the plain operation, so its slope in the first operand is
still the second, and is infinite where that is. A `select` of the constant 0 would make it 0.
"""

from __future__ import annotations

from collections.abc import Callable

from polyad.core.values import Value
from polyad.primitives.elementwise import INEXACT, Scalar, eq, ne, scale, select, unscale
from polyad.primitives.formulas import composite
from polyad.primitives.transcendental import log, log1p


def _unless_zero(x: Value, result: Value) -> Value:
    return select(eq(x, 0) & ne(result, result), 0, result)


times_or_zero = composite(
    "times_or_zero",
    INEXACT,
    lambda x, y: _unless_zero(x, x * y),
    lambda t, r, x, y: scale(t, y),
    lambda t, r, x, y: scale(t, x),
    precision=None,
)
over_or_zero: Scalar = composite(
    "over_or_zero",
    INEXACT,
    lambda x, y: _unless_zero(x, x / y),
    lambda t, r, x, y: unscale(t, y),
    lambda t, r, x, y: scale(t, -over_or_zero(r, y)),
    precision=None,
)


def _times_logarithm(name: str, logarithm: Scalar, argument: Callable[[Value], Value]) -> Scalar:
    """With x at zero it is constant in y, so its slope in y is zero even where the logarithm's is infinite."""
    return composite(
        name,
        INEXACT,
        lambda x, y: select(ne(y, y), y, _unless_zero(x, x * logarithm(y))),
        lambda t, r, x, y: scale(t, logarithm(y)),
        lambda t, r, x, y: scale(t, over_or_zero(x, argument(y))),
    )


xlogy = _times_logarithm("xlogy", log, lambda y: y)
xlog1py = _times_logarithm("xlog1py", log1p, lambda y: 1 + y)
