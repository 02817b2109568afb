"""The Hurwitz zeta function, the sum of (q + n)^-s over n >= 0, which SciPy does not export to C.

Add the first terms directly and the rest by the Euler-Maclaurin formula, in float64. A negative q is
reflected rather than stepped past, so the time taken is bounded whatever a lane holds. The domain is SciPy's:
s >= 1, and an integer s if q is negative.
"""

from __future__ import annotations

import math

from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import F64, Operand
from polyad.backends.cpu.maths.coefficients import EULER_MACLAURIN
from polyad.backends.cpu.maths.floats import constant, multiply_add, patch
from polyad.backends.cpu.maths.power import is_integer

# With this many direct terms, the first correction left out is below 2^-60 of the sum for all s and q.
_DIRECT_TERMS = 9


def _pow(x: Operand, y: Operand) -> Operand:
    return x.function.call(f"maths.pow.{x.type.suffix}", x.type, x, y, pure=True)


def _positive_zeta(s: Operand, q: Operand) -> Operand:
    w = q + _DIRECT_TERMS
    step = 1 / w
    # The corrections are w^-s B(2j)/(2j)! s (s + 1) ... (s + 2j - 2) / w^(2j - 1), nested from the last.
    series = constant(0, s)
    for j, coefficient in reversed(list(enumerate(EULER_MACLAURIN[64]))):
        series = multiply_add(series, ((s + (2 * j + 1)) * step) * ((s + (2 * j + 2)) * step), coefficient)
    integral = _pow(w, 1 - s)  # Outlasts w^-s, which can underflow while the sum does not.
    tail = integral * multiply_add(multiply_add(series, s * step, 0.5), step, 1 / (s - 1))
    total = function_of(s).variable(s.type, integral.eq(0).select(0, tail))  # The series may have overflowed.
    with function_of(s).loop(1, _DIRECT_TERMS + 1) as n:
        total.set(total.get() + _pow(q + (_DIRECT_TERMS - n).to(F64), -s))
    return total.get()


def hurwitz_zeta(s: Operand, q: Operand) -> Operand:
    type, s, q = s.type, s.to(F64), q.to(F64)

    def reflected() -> Operand:
        # The negative terms are those of zeta(s, ceil(q) - q) that zeta(s, 1 - q) lacks, times (-1)^s.
        below, above = q - q.intrinsic("floor"), q.intrinsic("ceil") - q
        sign = is_integer(s * 0.5).select(constant(1, s), -1)
        both_ways = _positive_zeta(s, below) + sign * _positive_zeta(s, above)
        result = is_integer(s).select(both_ways - sign * _positive_zeta(s, 1 - q), math.nan)
        return is_integer(q).select(math.inf, result)

    result = patch(_positive_zeta(s, q), q <= 0, reflected)
    return s.eq(1).select(math.inf, (s > 1).select(result, math.nan)).to(type)
