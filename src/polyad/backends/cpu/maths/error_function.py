"""erf, erfc and the inverse of erf.

log(erfc(x)) is nearly a parabola, and erf needs it less accurately as erfc shrinks. So one polynomial serves
the whole range of erf = -expm1(log erfc). erfc uses the same polynomial below 1/2. Above, it is exp(-x^2),
with the square kept exact, times a slowly varying factor that is a polynomial in (x - 4)/(x + 4) (after
Shepherd and Laframboise).

The inverse is x times a smooth function of log(1 - x^2), as Giles found. It is computed in float64.
"""

from __future__ import annotations

import math

from polyad.backends.cpu.llvm.operands import F64, Operand
from polyad.backends.cpu.maths.coefficients import ERF, ERF_INV, ERF_INV_TAIL, ERFC
from polyad.backends.cpu.maths.exponential import reduce, scale, scaled_expm1
from polyad.backends.cpu.maths.floats import constant, exact_product, multiply_add, patch, polynomial
from polyad.backends.cpu.maths.logarithm import log

# Where the results saturate, and the fitted ranges end.
_ERF_IS_ONE = {32: 4.0, 64: 6.0}
_ERFC_IS_ZERO = {32: 10.2, 64: 27.5}


def _log_erfc(x: Operand) -> Operand:
    return -multiply_add(x, polynomial(x, ERF[x.type.bits]), x)


def erf(x: Operand) -> Operand:
    a = constant(_ERF_IS_ONE[x.type.bits], x).min(abs(x))
    return scaled_expm1(_log_erfc(a)).intrinsic("copysign", x)


def erfc(x: Operand) -> Operand:
    a = constant(_ERFC_IS_ZERO[x.type.bits], x).min(abs(x))
    small = a < 0.5
    exponent, exponent_low = exact_product(-a, a)
    reduced = reduce(small.select(_log_erfc(a), exponent), small.select(0, exponent_low))
    p = small.select(0, polynomial((a - 4) / (a + 4), ERFC[x.type.bits]))
    # (1 + e)(1 + p), with the 1 added last so that the other roundings are small.
    numerator = multiply_add(reduced.excess, p, reduced.excess + p) + 1
    result = scale(numerator / small.select(1, multiply_add(a, 2, 1)), reduced.k)
    return (x < 0).select(2 - result, result)


def erf_inv(given: Operand) -> Operand:
    x = given.to(F64)
    w = -log((-x).intrinsic("fma", x, 1))

    def tail() -> Operand:
        s = w.intrinsic("sqrt")
        return s.eq(math.inf).select(s, s + polynomial(s - 4.25, ERF_INV_TAIL[64]))

    usual = multiply_add(w, polynomial(w - 3, ERF_INV[64]), 0.886226925452758)
    return multiply_add(x, patch(usual, w > 6, tail), 0.0).to(given.type)  # As in SciPy, -0.0 gives 0.0.
