"""lgamma and digamma, computed in float64.

From 10 on they have asymptotic series. Below, a recurrence moves the argument to where one polynomial serves, with the
function's zero as a factor. A negative argument is reflected.
"""

from __future__ import annotations

import math

from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import F64, Operand
from polyad.backends.cpu.maths.coefficients import DIGAMMA, DIGAMMA_ZERO, LGAMMA
from polyad.backends.cpu.maths.floats import constant, multiply_add, patch, polynomial
from polyad.backends.cpu.maths.logarithm import log
from polyad.backends.cpu.maths.trigonometric import sin, tan
from polyad.primitives.special import ASYMPTOTIC, BERNOULLI, STIRLING

# Beyond this, lgamma has no zero that a float can come near.
_FAR = 34


def _is_unusual(x: Operand) -> Operand:
    return ~((x > 0) & (x < math.inf))


def lgamma(given: Operand) -> Operand:
    """With x = n + f, gamma(x) is gamma(2 + f) times (2 + f) ... (n - 1 + f), or over x (1 + x), or over x."""
    x = abs(signed := given.to(F64))
    f, is_large = x - (n := x.intrinsic("rint")), x >= ASYMPTOTIC
    factors = n.eq(0).select(multiply_add(x, x, x), n.eq(1).select(x, constant(1, x)))
    for k in range(2, ASYMPTOTIC):
        factors *= (n > k).select(f + k, 1)
    logarithm, step = log(is_large.select(x, factors)), 1 / x
    near = multiply_add(f, polynomial(f, LGAMMA[64]), (n < 2).select(-logarithm, logarithm))
    rest = multiply_add(step, polynomial(step * step, STIRLING), (math.log(math.tau) - 1) / 2)
    usual = is_large.select(multiply_add(x - 0.5, logarithm - 1, rest), near)

    def negative() -> Operand:
        """Far out, gamma(x) gamma(-x) = -pi / (x sin(pi x)). Nearer, those terms would cancel, so it recurs."""
        function, is_far = function_of(x), x > _FAR
        divisor = function.variable(x.type, 1 - f)
        with function.loop(0, _FAR + 1) as k:
            divisor.set(divisor.get() * (n >= k.to(F64)).select(k.to(F64) + f, 1))
        size = abs(is_far.select(x * sin(math.pi * f) / math.pi, divisor.get()))
        result = is_far.select(f.eq(0).select(0, -usual), -f * polynomial(-f, LGAMMA[64])) - log(size)
        return x.eq(math.inf).select(signed, result)

    return patch(usual, _is_unusual(signed), negative).to(given.type)


def digamma(given: Operand) -> Operand:
    """With x = n + f, it is digamma(1 + f) plus 1/(1 + f) + ... + 1/(n - 1 + f), or less 1/x."""
    x = ((signed := given.to(F64)) < 0).select(1 - signed, signed)
    f, is_large = x - (n := x.intrinsic("floor")), x >= ASYMPTOTIC
    step, (high, low) = 1 / x, DIGAMMA_ZERO[64]
    total = n.eq(0).select(-step, 0)
    for k in range(ASYMPTOTIC - 3, 0, -2):  # Two terms share a division.
        a, b, both = f + k, f + (k + 1), n > k + 1
        total += both.select(a + b, (n > k).to(F64)) / both.select(a * b, a)
    near = multiply_add(f - (high - 1) - low, polynomial(f - 0.5, DIGAMMA[64]), total)
    series = polynomial(step * step, [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)])
    usual = patch(near, is_large, lambda: log(x) - step * multiply_add(step, series, 0.5))

    def reflected() -> Operand:  # digamma(x) = digamma(1 - x) - pi / tan(pi x)
        turn = signed - signed.intrinsic("rint")
        result = turn.eq(0).select(math.nan, usual - math.pi / tan(math.pi * turn))
        return signed.eq(math.inf).select(signed, (abs(signed) < 2.0**-60).select(-1 / signed, result))

    return patch(usual, _is_unusual(signed), reflected).to(given.type)
