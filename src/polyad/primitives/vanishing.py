"""Products and quotients that are zero wherever their first operand is, whatever the second.

Only the value is special. Each has the derivatives of the plain operation, so its slope in the first operand is
still the second, and is infinite where that is. A `select` of the constant 0 would make it 0.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyad.core.primitive import Dual
from polyad.core.values import Value
from polyad.primitives.elementwise import INEXACT, Scalar, eq, mul, ne, select
from polyad.primitives.formulas import Composite, composite


def _unless_zero(x: Value, result: Value) -> Value:
    return select(eq(x, 0) & ne(result, result), 0, result)


class TimesOrZero(Composite):
    def formula(self, x: Value, y: Value) -> Value:
        return _unless_zero(x, x * y)

    def terms(self, result: Value, *operands: Dual) -> Iterator[Value]:
        return mul.terms(result, *operands)


times_or_zero = TimesOrZero()
over_or_zero: Scalar = composite(
    "over_or_zero",
    INEXACT,
    lambda x, y: _unless_zero(x, x / y),
    lambda t, r, x, y: t / y,
    lambda t, r, x, y: t * -over_or_zero(r, y),
    precision=None,
)
