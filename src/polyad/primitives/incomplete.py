"""The regularised incomplete gamma function, and its derivatives.

P(a, x) is the integral of a density up to x. With the Poisson term p = x**a exp(-x) / gamma(a + 1),

    P = p * (1 + x/(a + 1) + x**2/((a + 1)(a + 2)) + ...)
    P = [x >= a] - p * a * integral of exp(a s - x expm1(s)) ds,

where s runs from 0 to infinity if x >= a, and to minus infinity if not. Derivatives in a are those of the
series for small x, and otherwise those of the integral by Gauss-Legendre quadrature. A continued fraction
would need about sqrt(a) steps. This takes a fixed number, so it vectorises and differentiates to any order.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.constants import embed
from polyad.core.values import Concrete, NDArray, Value
from polyad.primitives.arithmetic import StopGradient, absolute, maximum, minimum, sqrt
from polyad.primitives.elementwise import FLOAT, Rule, Scalar, convert, eq, scalar, select
from polyad.primitives.formulas import Composite, Formula, composite, in_precision, number, polynomial
from polyad.primitives.logarithms import xlogy
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.special import ASYMPTOTIC, BERNOULLI, digamma, from_scipy, lgamma, stirling_excess, trigamma
from polyad.primitives.stirling import poisson_near_mode
from polyad.primitives.transcendental import exp, expm1, log, log1p, power, slope_in_base
from polyad.primitives.vanishing import over_or_zero, times_or_zero
from polyad.primitives.views import reshape

# Enough for float64, as measured by scripts/accuracy.py. The integral is cut off at exp(-_DECAY).
_TERMS, _NODES, _DECAY = 25, 40, 45
# Levels of a continued fraction that reach float64's precision where a tail is below 1e-200.
_FAR_LEVELS = 4
# SciPy's P is wrong for shapes over 2e5, from 4.5 standard deviations below the mode. These levels reach that far in.
_LARGE_SHAPE, _DEVIATIONS, _MENDED_LEVELS = 5e4, 4.4, 36

_held = StopGradient()


def _exp_remainder_formula(s: Value) -> Value:
    series = s * s * polynomial(s, [1 / math.factorial(k) for k in range(2, 16)])
    return select(absolute(s) < 0.5, series, expm1(s) - s)


# exp(s) - 1 - s
exp_remainder = composite("exp_remainder", FLOAT, _exp_remainder_formula, lambda t, r, s: t * expm1(s))


def _log_ratio(x: Value, a: Value) -> Value:
    return select(x > 0.5 * a, log1p((x - a) / a), log(x / a))


def _in_domain(result: Value, a: Value, x: Value) -> Value:
    return select((a >= 0) & (x >= 0), result, math.nan)


def _poisson_formula(a: Value, x: Value, *, density: bool) -> Value:
    """p, or the density p a / x. For large a, Stirling's series lets the large terms cancel exactly."""
    raised, decay = power(x, a), exp(-0.5 * x)
    raised = slope_in_base(x, a, raised) if density else raised
    direct = times_or_zero(decay, raised) * (decay * exp(-lgamma(a + 1)))
    s = _log_ratio(x, a)
    exponent = select(absolute(s) < 0.5, a * exp_remainder(s) + int(density) * s, x - a - (a - int(density)) * s)
    stirling = exp(-exponent - stirling_excess(a)) / (math.sqrt(2 * math.pi) * sqrt(a))
    stirling = select(eq(a, math.inf) | eq(x, math.inf), 0, stirling)
    return _in_domain(select(a < ASYMPTOTIC, direct, stirling), a, x)


def _log_slope_formula(a: Value, x: Value) -> Value:
    series = polynomial(1 / (a * a), [0, *(b / (2 * k + 2) for k, b in enumerate(BERNOULLI))])
    near = (a >= ASYMPTOTIC) & (x >= 1)
    return select(near, _log_ratio(x, a) + (series - 0.5 / a), log(x) - digamma(a + 1))


def _density_in_x(a: Value, x: Value) -> Value:
    """Well below the mode, the density can be zero or underflow while its slope does not."""
    density = gamma_density(a, x)
    usual = times_or_zero(density, select(x < 1, over_or_zero(a - 1, x) - 1, (a - x - 1) / x))
    return select(2 * x < a - 1, gamma_density(a - 1, x) - density, usual)


def _density_in_a(a: Value, x: Value) -> Value:
    """The density's slope is density * (_log_slope + 1/a), and for small a, density / a is p / x."""
    density, slope = gamma_density(a, x), _log_slope(a, x)
    small = times_or_zero(poisson_term(a, x), a * slope + 1) / x
    return select((a < 1) & (x > 0), small, times_or_zero(density, slope + 1 / a))


# log(x) - digamma(a + 1), the derivative of log(p) in a.
_log_slope = composite(
    "poisson_log_slope", FLOAT, _log_slope_formula, lambda t, r, a, x: t * -trigamma(a + 1), lambda t, r, a, x: t / x
)
poisson_term = composite(
    "poisson_term",
    FLOAT,
    functools.partial(_poisson_formula, density=False),
    lambda t, r, a, x: t * times_or_zero(r, _log_slope(a, x)),
    lambda t, r, a, x: t * (gamma_density(a, x) - r),
)
gamma_density: Scalar = composite(
    "gamma_density",
    FLOAT,
    functools.partial(_poisson_formula, density=True),
    lambda t, r, a, x: t * _density_in_a(a, x),
    lambda t, r, a, x: t * _density_in_x(a, x),
)


@functools.cache
def legendre(count: int) -> tuple[NDArray, NDArray]:
    """Nodes and weights on [0, 1].

    NumPy's lose three digits near the ends, where these integrands are largest. So they are refined by Newton's method
    on the polynomial as a sum of cosines.
    """
    halves = np.array([math.comb(2 * k, k) / 4**k for k in range(count + 1)])
    sizes, rates = halves * halves[::-1], count - 2 * np.arange(count + 1)
    angles = np.arccos(-np.polynomial.legendre.leggauss(count)[0])
    for _ in range(2):
        slopes = -np.sin(np.outer(angles, rates)) @ (sizes * rates)
        angles = angles - np.cos(np.outer(angles, rates)) @ sizes / slopes
    return np.sin(angles / 2) ** 2, 1 / slopes**2


def quadrature() -> list[Value]:
    return [embed(Concrete(part)) for part in legendre(_NODES)]


def _reach(a: Value, x: Value) -> Value:
    """An s at which the integrand has decayed, from exp(s) - 1 - s >= s*s / (2 + max(-s, 0))."""
    linear = select(x >= a, x - a, a - x - _DECAY / 2)
    curved = math.sqrt(2 * _DECAY) * sqrt(maximum(a, x))
    larger = maximum(absolute(linear), curved)
    linear, curved = linear / larger, curved / larger
    root = 2 * _DECAY / larger / (linear + sqrt(linear * linear + curved * curved))
    return select(x >= a, minimum(root, log1p(_DECAY / x + root)), -root)


def _by_integral(count: int, a: Value, x: Value) -> Value:
    nodes, weights = quadrature()
    reach, slope = _reach(_held(a), _held(x)), _log_slope(a, x)
    a, x, reach, slope = (reshape(v, (*v.shape, 1)) for v in (a, x, reach, slope))
    s = reach * nodes
    z, width = slope + s, reach * weights
    if count == 2:
        factor = a * width * (z * z - trigamma(a + 1)) + 2 * z * width
    else:
        factor = a * width * z + width if count else a * width
    terms = factor * exp((a - x) * s - x * exp_remainder(s))
    return -reduce_sum(terms, [terms.ndim - 1])


@dataclass(frozen=True)
class GammaSeries(Composite):
    """A derivative of 1 + x/(a + 1) + x**2/((a + 1)(a + 2)) + ..., taken so many times in each operand."""

    in_a: int
    in_x: int

    def formula(self, a: Value, x: Value) -> Value:
        """Horner's rule, T = 1 + V with (a + n) V = x T', carrying the derivatives along by Leibniz's rule."""
        orders = list(itertools.product(range(self.in_a + 1), range(self.in_x + 1)))
        total = {order: number(order == (0, 0), x) for order in orders}
        for n in range(_TERMS, 0, -1):
            step, inner, total = 1 / (a + n), total, {}
            for i, j in orders:
                term = x * inner[i, j] + j * inner[i, j - 1] if j else x * inner[i, j]
                total[i, j] = step * (term - i * total[i - 1, j] if i else term)
            total[0, 0] = total[0, 0] + 1
        return total[self.in_a, self.in_x]

    def rules(self) -> Sequence[Rule]:
        return [
            lambda t, r, a, x: t * GammaSeries(self.in_a + 1, self.in_x)(a, x),
            lambda t, r, a, x: t * GammaSeries(self.in_a, self.in_x + 1)(a, x),
        ]


def _by_series(count: int, a: Value, x: Value) -> Value:
    total, first = GammaSeries(0, 0)(a, x), GammaSeries(1, 0)(a, x)
    slope = _log_slope(a, x)
    if count == 1:
        return slope * total + first
    return (slope * slope - trigamma(a + 1)) * total + times_or_zero(2 * first, slope) + GammaSeries(2, 0)(a, x)


def _is_small(a: Value, x: Value) -> Value:
    return (x <= 1) | (x <= minimum(a, 3))


def gamma_tail(a: Value, x: Value) -> tuple[Value, Value]:
    """P or 1 - P, for a back end that cannot call SciPy, and whether it is the second. Both operands are positive."""
    small = _is_small(a, x)
    ratio = select(small, GammaSeries(0, 0)(a, x), absolute(_by_integral(0, a, x)))
    return times_or_zero(poisson_term(a, x), ratio), ~small & (x >= a)


def _over_poisson(count: int, a: Value, x: Value) -> Value:
    """The first or second derivative of P in a, divided by p."""
    return _in_domain(select(_is_small(a, x), _by_series(count, a, x), _by_integral(count, a, x)), a, x)


def _in_shape(count: int, a: Value, x: Value) -> Value:
    return times_or_zero(poisson_term(a, x), _over_poisson(count, a, x))


def _in_float64(formula: Formula, *operands: Value) -> Value:
    result = in_precision(dtypes.FLOAT64, formula)(*operands)
    return convert(result, result.dtype, all(x.type.weak for x in operands))


# Passes on its first operand, dP/da, and gives it the derivatives of dP/da.
_as_shape_slope = scalar(
    "igamma_grad_a",
    FLOAT,
    lambda value, a, x: np.broadcast_to(value, np.broadcast_shapes(value.shape, a.shape, x.shape)),
    None,
    lambda t, r, value, a, x: t * _in_float64(functools.partial(_in_shape, 2), a, x),
    lambda t, r, value, a, x: t * _in_float64(_density_in_a, a, x),
    element=lambda value, a, x: value,
)


def igamma_grad_a(a: Value, x: Value) -> Value:
    return _as_shape_slope(_in_float64(functools.partial(_in_shape, 1), _held(a), _held(x)), a, x)


def _sample_slope(a: Value, x: Value) -> Value:
    return select(eq(x, math.inf) & (a > 0), x, over_or_zero(times_or_zero(x, -_over_poisson(1, a, x)), a))


def random_gamma_grad(a: Value, x: Value) -> Value:
    """dx/da with P(a, x) held fixed."""
    return _in_float64(_sample_slope, a, x)


def continued_fraction(level: Callable[[int], tuple[Value, Value]], levels: int) -> Value:
    """b(0) + a(1) / (b(1) + a(2) / (b(2) + ...)), where `level(n)` is a(n) and b(n)."""
    above, total = level(levels)
    for n in reversed(range(levels)):
        numerator, denominator = level(n)
        above, total = numerator, denominator + above / total
    return total


def _lower_fraction(a: Value, x: Value, levels: int) -> Value:
    """x times the density, over P."""
    gap = a - x
    return continued_fraction(lambda n: (n * x, gap + n), levels)


def log_far_gamma_tail(a: Value, x: Value, *, upper: bool) -> Value:
    """The logarithm of P, or of 1 - P, where that all but underflows."""
    near, central = poisson_near_mode(a, a - x)
    term = select(near, central + log(a), xlogy(a, x) - x - lgamma(a))
    if not upper:
        return term - log(_lower_fraction(a, x, 2 * _FAR_LEVELS))
    fraction = continued_fraction(lambda n: (n * (a - n), x - a + (2 * n + 1)), _FAR_LEVELS)
    return select(x < math.inf, term - log(fraction), -x)


@dataclass(frozen=True)
class MendedGamma(Composite):
    """Passes on SciPy's P, or its 1 - P, but not well below the mode of a large shape. Its series stops short there."""

    upper: bool

    def formula(self, value: Value, a: Value, x: Value) -> Value:
        return in_precision(dtypes.FLOAT64, self._mended)(value, a, x)

    def _mended(self, value: Value, a: Value, x: Value) -> Value:
        near, central = poisson_near_mode(a, a - x)
        lower = exp(central) * a / _lower_fraction(a, x, _MENDED_LEVELS)
        short = near & (a > _LARGE_SHAPE) & (a - x > _DEVIATIONS * sqrt(a))
        return select(short, 1 - lower if self.upper else lower, value)

    def evaluate(self, value: NDArray, /, *operands: Any, **_: Any) -> NDArray:
        return super().evaluate(value, *operands) if (operands[0] > _LARGE_SHAPE).any() else value

    def rules(self) -> Sequence[Rule]:
        return [lambda t, *_: t]


def _nan_for_nan(name: str) -> Callable[..., Any]:
    """SciPy 1.14 looks at the ends of the range first, so that `gammainc(nan, 0)` is 0."""
    return lambda a, x: from_scipy(name)(np.where(np.isnan(x), x, a), np.where(np.isnan(a), a, x))


_igamma = scalar(
    "igamma",
    FLOAT,
    _nan_for_nan("gammainc"),
    lambda t, r, a, x: t * igamma_grad_a(a, x),
    lambda t, r, a, x: t * _in_float64(gamma_density, a, x),
)
_igammac = scalar(
    "igammac",
    FLOAT,
    _nan_for_nan("gammaincc"),
    lambda t, r, a, x: t * -igamma_grad_a(a, x),
    lambda t, r, a, x: t * -_in_float64(gamma_density, a, x),
)


def igamma(a: Value, x: Value) -> Value:
    return MendedGamma(upper=False)(_igamma(a, x), a, x)


def igammac(a: Value, x: Value) -> Value:
    return MendedGamma(upper=True)(_igammac(a, x), a, x)
