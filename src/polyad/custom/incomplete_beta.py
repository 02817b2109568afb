"""The regularised incomplete beta function I(a, b, x), with its derivatives in the shapes.

The tail on the side of x away from the mode is computed, and the other is its complement. With y = 1 - x,

    I = x**a y**b / B(a, b) * integral from 0 to infinity of exp(-g(s)) ds,  g = a s + (a + b) log(y + x exp(-s)).

g is convex, so Gauss-Legendre quadrature takes a fixed number of steps whatever the shapes, and can be
differentiated to any order. A small a would make the integrand decay slowly. There it is

    I = x**a / (a B(a, b)) * (1 + a * integral from 0 to 1 of w**(a - 1) ((1 - x w)**(b - 1) - 1) dw),

in whose logarithm every term vanishes with a, so that the complement is accurate too.
"""

from __future__ import annotations

import math

import numpy as np

from polyad.core import dtypes
from polyad.core.values import NDArray, Value
from polyad.custom.gamma_ratios import log_beta_term, log_rising
from polyad.custom.piecewise import Partial, Piecewise
from polyad.primitives.arithmetic import StopGradient, ceil, is_finite, minimum, sqrt
from polyad.primitives.elementwise import FLOAT, Rule, eq, scalar, select
from polyad.primitives.formulas import in_precision, number
from polyad.primitives.incomplete import continued_fraction, exp_remainder, gamma_density, quadrature
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.special import from_scipy, undefined_unless, without_slope
from polyad.primitives.transcendental import exp, expm1, log, log1p
from polyad.primitives.views import reshape

# Below this shape the second form serves, with w = v**_STRETCH to smooth the power of w.
_SMALL, _STRETCH = 2, 6
# The first integral is cut off at exp(-_DECAY). These levels of the continued fraction serve below 1e-200.
_DECAY, _LEVELS = 40, 4

_held = StopGradient()


def _across_nodes(*values: Value) -> list[Value]:
    return [reshape(v, (*v.shape, 1)) for v in values]


def _exponent(s: Value, total: Value, x: Value, y: Value, surplus: Value) -> Value:
    """g, with its linear term taken out of the logarithm so that nothing cancels."""
    return surplus * s + total * log1p(y * exp_remainder(x * s) + x * exp_remainder(-y * s))


def _reach(a: Value, total: Value, x: Value, y: Value, surplus: Value) -> Value:
    """Where g is about _DECAY. From a guess, Newton's method on logarithms suits any power of s."""
    gaussian = 2 * _DECAY / (surplus + sqrt(surplus * surplus + 2 * _DECAY * total * x * y))
    s = minimum(gaussian, (_DECAY - total * log(y)) / a)
    for _ in range(2):
        step = expm1(-s)
        g, slope = _exponent(s, total, x, y, surplus), surplus - total * x * y * step / (y + x * (1 + step))
        s = s * exp(log(_DECAY / g) * g / (s * slope))
    return s


def _by_decay(a: Value, b: Value, x: Value, y: Value) -> Value:
    nodes, weights = quadrature()
    surplus = a * y - b * x
    reach = _reach(*map(_held, (a, a + b, x, y, surplus)))
    span, *parts = _across_nodes(reach, a + b, x, y, surplus)
    terms = weights * exp(-_exponent(span * nodes, *parts))
    return log_beta_term(a, b, x, y, surplus) + log(reach * reduce_sum(terms, [terms.ndim - 1]))


def _by_power(a: Value, b: Value, x: Value) -> Value:
    nodes, weights = quadrature()
    p, q, end = _across_nodes(a, b, x)
    logarithm = _STRETCH * log(nodes)
    terms = _STRETCH * weights / nodes * exp(p * logarithm) * expm1((q - 1) * log1p(-end * exp(logarithm)))
    constant = log_rising(b, a) - log_rising(number(1, a), a)
    return a * log(x) + constant + log1p(a * reduce_sum(terms, [terms.ndim - 1]))


def _inside(a: Value, b: Value, x: Value, y: Value) -> Value:
    """For x strictly between 0 and 1."""
    lower = select((a < _SMALL) & (b < _SMALL), x <= y, (b + 1) * x <= (a + 1) * y)
    a, b, x, y = select(lower, a, b), select(lower, b, a), select(lower, x, y), select(lower, y, x)
    logarithm = select(a < _SMALL, _by_power(a, b, x), _by_decay(a, b, x, y))
    return select(lower, exp(logarithm), -expm1(logarithm))


def _beta_tail(a: Value, b: Value, x: Value, y: Value) -> Value:
    """In the limits of the shapes, all of the mass is at one end."""
    at_zero, at_one = eq(a, 0) | eq(b, math.inf), eq(b, 0) | eq(a, math.inf)
    inside = select(is_finite(a + b) & ~at_zero & ~at_one, _inside(a, b, x, y), _limit(at_zero, a, b))
    result = select(eq(x, 0), 0, select(eq(y, 0), 1, inside))
    return undefined_unless((a >= 0) & (b >= 0) & (x >= 0) & (y >= 0) & ~(eq(a, b) & at_zero), result)


def _limit(at_zero: Value, a: Value, b: Value) -> Value:
    return select(at_zero, number(1, a), 0) + without_slope(a) + without_slope(b)


def _numpy_beta_tail(a: NDArray, b: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """Each element goes to the function that takes the smaller of x and y."""
    a, b, x, y = np.broadcast_arrays(a, b, x, y)
    result, low = np.empty(x.shape, x.dtype), x <= y
    result[low] = from_scipy("betainc")(a[low], b[low], x[low])
    result[~low] = from_scipy("betaincc")(b[~low], a[~low], y[~low])
    return result


def beta_density(a: Value, b: Value, x: Value, y: Value) -> Value:
    """As gamma densities, whose constants do not overflow or cancel for large a and b."""
    rate = ceil(a + b)  # Any will do. This is near the mode of the last density, and cannot underflow x.
    return gamma_density(a, rate * x) * (gamma_density(b, rate * y) / gamma_density(a + b, rate) * rate)


# I(a, b, x) in float64. The last operand is 1 - x, which keeps its digits where x is near 1 and is not differentiated.
beta_tail = Piecewise(
    _beta_tail, {2: lambda a, b, x, y: beta_density(a, b, x, y - (x - _held(x))), 3: None}, numpy=_numpy_beta_tail
)


def log_far_beta_tail(a: Value, b: Value, x: Value, y: Value) -> Value:
    """The logarithm of a lower tail that all but underflows, by the continued fraction of DiDonato and Morris."""
    surplus = a * y - b * x

    def level(n: int) -> tuple[Value, Value]:
        share = (b - n) * x / (a + (2 * n - 1)) * n if n else number(0, x)
        denominator = n + share + (a + n) / (a + (2 * n + 1)) * (surplus + (1 + n) + n * y)
        return (a + (n - 1)) / (a + (2 * n - 1)) * (a + b + (n - 1)) * x * share, denominator

    return log_beta_term(a, b, x, y, surplus) - log(continued_fraction(level, _LEVELS))


def _rule(position: int) -> Rule:
    slope = in_precision(dtypes.FLOAT64, lambda a, b, x: Partial(beta_tail, (position,))(a, b, x, 1 - x))
    return lambda t, r, *operands: t * slope(*operands)


betainc = scalar("betainc", FLOAT, from_scipy("betainc"), *map(_rule, range(3)))
