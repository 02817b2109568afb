"""The gamma function, its ratios and derivatives, and its incomplete forms."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.custom import incomplete_beta
from polyad.custom.gamma_ratios import in_order, log_beta, log_rising
from polyad.custom.piecewise import Piecewise
from polyad.lax.operands import promoted
from polyad.lax.over_rows import on_elements
from polyad.primitives import incomplete, special
from polyad.primitives.arithmetic import absolute, floor, maximum
from polyad.primitives.complex import conj, imag, real
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.formulas import in_precision, is_complex, number
from polyad.primitives.special import is_pole, lgamma, sin_pi, undefined_unless, without_slope
from polyad.primitives.transcendental import exp, expm1, log
from polyad.primitives.vanishing import times_or_zero
from polyad.scipy.special.operands import apply, in_float64, of_doubles, of_reals

# Up to here, gamma and its reciprocal are normal float64 numbers.
_IN_RANGE = 170


def _complex_loggamma(z: Value) -> Value:
    """Stirling's series, reached in steps from the right half plane. The left is reflected into that."""
    below, left = 1 / imag(z) < 0, real(z) < 0
    z = select(below, conj(z), z)
    w = select(left, 1 - z, z)
    far = w + special.ASYMPTOTIC
    right = (far - 0.5) * log(far) - far + math.log(2 * math.pi) / 2 + special.stirling_excess(far)
    for k in range(special.ASYMPTOTIC):
        right = right - log(w + k)
    half_turn = number(math.pi * 1j, z)
    reflected = math.log(2 * math.pi) + half_turn * (z - 0.5) - log(-expm1(2 * half_turn * z)) - right
    result = select(left, reflected, right)
    result = select(is_pole(real(z)) & eq(imag(z), 0), number(complex(math.nan, math.nan), z), result)
    return select(below, conj(result), result)


def _real_or_complex(x: Any, if_real: Callable[[Value], Value], otherwise: Callable[[Value], Value]) -> Array:
    (z,) = promoted(x, inexact=True)
    return Array(in_precision(dtypes.parse(complex), otherwise)(z) if is_complex(z) else if_real(z))


@on_elements
def gamma(x: Any) -> Array:
    """The gamma function, of real or complex numbers."""
    return _real_or_complex(x, special.gamma, lambda z: exp(_complex_loggamma(z)))


@on_elements
def loggamma(x: Any) -> Array:
    """The principal branch of the logarithm of `gamma`. For a negative real x it is NaN."""
    return _real_or_complex(x, lambda z: undefined_unless(~(z < 0), lgamma(z)), _complex_loggamma)


def sign_of_gamma(x: Value) -> Value:
    positive = (1 / x >= 0) & (x >= 0) | (x < 0) & (sin_pi(x) > 0)
    return select(eq(x, x) & ~(is_pole(x) & (x < 0)), select(positive, number(1, x), -1), math.nan)


@on_elements
def factorial(n: Any, exact: bool = False) -> Array:
    """`gamma(n + 1)`, and 0 for a negative n."""
    if exact:
        raise NotImplementedError("factorial gives floats; for exact integers, use math.factorial")
    return apply("factorial", lambda x: select(x < 0, 0, special.gamma(select(x < 0, 0, x) + 1)), n)


@on_elements
def multigammaln(a: Any, d: Any) -> Array:
    """The logarithm of the multivariate gamma function in `d` dimensions."""
    count = operator.index(d)

    def formula(x: Value) -> Value:
        total = sum((lgamma(x - k / 2) for k in range(count)), number(count * (count - 1) / 4 * math.log(math.pi), x))
        return undefined_unless(x > (count - 1) / 2, total)

    return apply("multigammaln", formula, a)


def _reciprocal_gamma(x: Value) -> Value:
    """Smooth at the poles of gamma."""
    mirrored = special.gamma(select(x < 0.5, 1 - x, x))
    positive = select(x < _IN_RANGE, 1 / mirrored, exp(-lgamma(x)))
    return select(x < 0.5, times_or_zero(sin_pi(x), mirrored) / math.pi, positive)


def _ratio(end: Value, z: Value, m: Value) -> Value:
    """gamma(end) / gamma(z), where end is z + m. A ratio of two poles is that of their reflections, up to sign."""
    poles = is_pole(z) & is_pole(end)
    end, z, odd = select(poles, 1 - z, end), select(poles, 1 - end, z), poles & (floor(m / 2) < m / 2)
    mirrored = times_or_zero(sin_pi(z), sign_of_gamma(end) * exp(lgamma(end) + lgamma(1 - z)) / math.pi)
    large = select(is_pole(z), mirrored, sign_of_gamma(end) * sign_of_gamma(z) * exp(log_rising(z, m)))
    direct = select(z < 0.5, special.gamma(end) * _reciprocal_gamma(z), special.gamma(end) / special.gamma(z))
    result = select(maximum(absolute(z), absolute(end)) < _IN_RANGE, direct, large)
    result = select(poles, select(odd, -result, result) + without_slope(m), result)
    return select(is_pole(end), math.inf + without_slope(end), result)


@Piecewise
def _poch(z: Value, m: Value) -> Value:
    return _ratio(z + m, z, m)


@Piecewise
def _beta(a: Value, b: Value) -> Value:
    small, large = in_order(a, b)
    sign = sign_of_gamma(a) * sign_of_gamma(b) * select(is_pole(a + b), 1, sign_of_gamma(a + b))
    by_logarithm = sign * exp(log_beta(a, b))
    in_range = maximum(absolute(large), absolute(a + b)) < _IN_RANGE
    result = select(in_range, special.gamma(large) * _ratio(small, a + b, -large), by_logarithm)
    return select(is_pole(large), math.inf + without_slope(large), result)


def _binomial(n: Value, k: Value) -> Value:
    """gamma(n + 1) / gamma(n - k + 1) / gamma(k + 1), for the smaller of k and n - k if both are positive."""
    mirrored = (n > 0) & (k > n / 2)
    fewer, more = select(mirrored, n - k, k), select(mirrored, k, n - k)
    falling = _ratio(n + 1, more + 1, fewer)
    direct = select(fewer < 0, falling * _reciprocal_gamma(fewer + 1), falling / special.gamma(fewer + 1))
    return select((n < _IN_RANGE) | (fewer <= 0), direct, exp(-log_beta(fewer + 1, more + 1)) / (n + 1))


@Piecewise
def _binom(n: Value, k: Value) -> Value:
    return undefined_unless(~is_pole(n + 1), _binomial(n, k))


@Piecewise
def _comb(n: Value, k: Value) -> Value:
    return select((k < 0) & eq(n, n) | (k > n), 0, _binomial(n, k))


@Piecewise
def _comb_with_repetition(n: Value, k: Value) -> Value:
    return select(eq(k, 0) & eq(n, 0), 1 + without_slope(k), _comb.formula(n + k - 1, k))


@on_elements
def comb(N: Any, k: Any, *, repetition: bool = False) -> Array:
    """The number of ways to choose k of N things, as a float."""
    return in_float64("comb", _comb_with_repetition if repetition else _comb, N, k)


@on_elements
def polygamma(n: Any, x: Any) -> Array:
    """The n-th derivative of `digamma`, for integers n."""
    order = as_value(n)
    if order.type.kind not in "iu":
        raise ValueError(f"the order of polygamma is an integer, but got {order.type}")
    return apply("polygamma", lambda z: special.polygamma(convert(order, z.dtype, weak=True), z), x)


gammaln = of_reals("gammaln(x)", lgamma, "The logarithm of the absolute value of the gamma function.")
gammasgn = of_reals("gammasgn(x)", sign_of_gamma, "The sign of the gamma function, and NaN at negative integers.")
rgamma = of_doubles("rgamma(z)", Piecewise(_reciprocal_gamma), "`1 / gamma(z)`, which is zero at the poles.")
poch = of_doubles("poch(z, m)", _poch, "The rising factorial, `gamma(z + m) / gamma(z)`.")
betaln = of_doubles(
    "betaln(a, b)",
    Piecewise(log_beta),
    "The logarithm of the absolute value of `beta`, accurate for large arguments too.",
)
beta = of_doubles("beta(a, b)", _beta, "`gamma(a) * gamma(b) / gamma(a + b)`")
binom = of_doubles(
    "binom(x, y)", _binom, "The binomial coefficient, continued to real numbers. For a negative integer x it is NaN."
)
digamma = psi = of_reals("digamma(x)", special.digamma, "The derivative of `gammaln`.")
gammainc = of_reals("gammainc(a, x)", incomplete.igamma, "The regularised lower incomplete gamma function.")
gammaincc = of_reals("gammaincc(a, x)", incomplete.igammac, "`1 - gammainc(a, x)`, accurate in the tail.")
betainc = of_reals("betainc(a, b, x)", incomplete_beta.betainc, "The regularised incomplete beta function.")
