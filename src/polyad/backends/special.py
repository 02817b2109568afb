"""The special functions that come from SciPy, as formulas with a fixed number of steps, for XLA and for exports."""

from __future__ import annotations

import functools
import math

from polyad.core.dtypes import FLOAT64
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.custom.gamma_ratios import log_rising
from polyad.custom.incomplete_beta import beta_tail
from polyad.ir.tensors import Tensor
from polyad.primitives.arithmetic import absolute, integer_pow
from polyad.primitives.bessel import FAR, BesselDerivative
from polyad.primitives.elementwise import Scalar, eq, select
from polyad.primitives.formulas import Formula, in_precision, number, polynomial
from polyad.primitives.incomplete import gamma_tail
from polyad.primitives.special import undefined_unless
from polyad.primitives.transcendental import exp, expm1, log, log1p
from polyad.transforms.lower import Rules, lower_program

# Enough for float64, up to x = 1.
_TERMS = 19
# And as far as the asymptotic series.
_BESSEL_TERMS = 46


def _upper_near_zero(a: Value, x: Value) -> Value:
    """For a small shape P is near 1. In its logarithm every term vanishes with a, so the complement is accurate."""
    terms = (integer_pow(x, n) / (a + n) * ((-1) ** n / math.factorial(n)) for n in range(_TERMS, 0, -1))
    return -expm1(a * log(x) - log_rising(number(1, a), a) + log1p(a * sum(terms, number(0, x))))


def _incomplete_gamma(a: Value, x: Value, upper: bool) -> Value:
    tail, is_upper = gamma_tail(a, x)
    inside = select(eq(is_upper, upper), tail, 1 - tail)
    if upper:
        inside = select((a < 1) & (x <= 1), _upper_near_zero(a, x), inside)
    none, whole = eq(x, 0) | eq(a, math.inf), eq(a, 0) | eq(x, math.inf)
    result = select(none, int(upper), select(whole, int(not upper), inside))
    return undefined_unless((a >= 0) & (x >= 0) & ~(eq(a, x) & none), result)


def _scaled_bessel(order: int, x: Value) -> Value:
    """Near the origin it is the power series, whose terms are all positive."""
    size, terms = absolute(x), [1 / math.factorial(k) / math.factorial(k + order) for k in range(_BESSEL_TERMS)]
    near = exp(-size) * integer_pow(0.5 * x, order) * polynomial(0.25 * x * x, terms)
    return select(size < FAR, near, BesselDerivative(order, 0)(x))


# Each is for float64.
_FORMULAS: dict[str, Formula] = {
    "bessel_i0e": functools.partial(_scaled_bessel, 0),
    "bessel_i1e": functools.partial(_scaled_bessel, 1),
    "betainc": lambda a, b, x: beta_tail(a, b, x, 1 - x),
    "igamma": functools.partial(_incomplete_gamma, upper=False),
    "igammac": functools.partial(_incomplete_gamma, upper=True),
}


def _lower(primitive: Scalar, *operands: Tensor) -> Tensor:
    if primitive.name not in _FORMULAS:
        return primitive.lower(*operands)
    formula, types = in_precision(FLOAT64, _FORMULAS[primitive.name]), [ArrayType(x.shape, x.dtype) for x in operands]
    return lower_program(stage_closed(lambda *values: [formula(*values)], types), operands)[0]


WITHOUT_SCIPY: Rules = {Scalar: _lower}
