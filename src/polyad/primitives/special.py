"""The gamma, zeta and error functions. SciPy is the reference at poles and outside the domain."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.values import NDArray, Value
from polyad.primitives.arithmetic import StopGradient, absolute, floor, is_finite, minimum, round_to_even, sqrt
from polyad.primitives.elementwise import FLOAT, Rule, Scalar, eq, scalar, select
from polyad.primitives.formulas import composite, number, polynomial
from polyad.primitives.transcendental import exp, power, sin
from polyad.primitives.vanishing import times_or_zero

# B2, B4, ..., B18. With these, the asymptotic series of the gamma family reach float64's precision at 10.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
ASYMPTOTIC = 10
STIRLING = tuple(b / ((2 * k + 1) * (2 * k + 2)) for k, b in enumerate(BERNOULLI))


def _in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compute and round as compiled code does."""

    def evaluate(*operands: NDArray) -> Any:
        dtype = operands[0].dtype
        result = function(*(x.astype(dtypes.FLOAT64, copy=False) for x in operands))
        return result if dtype == dtypes.FLOAT64 else result.astype(dtypes.FLOAT32).astype(dtype)

    return evaluate


def from_scipy(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is slow to import and so waits for the first call."""
    return _in_float64(lambda *operands: getattr(importlib.import_module("scipy.special"), name)(*operands))


def no_derivative(name: str, operand: str) -> Rule:
    def rule(*_: Value) -> Value:
        raise TypeError(f"{name} has no derivative with respect to {operand}; use lax.stop_gradient on it")

    return rule


def undefined_unless(valid: Value, result: Value) -> Value:
    """NaN where it is not valid, and so is the slope. Selecting the constant NaN would give a slope of 0."""
    return result * select(valid, number(1, result), math.nan)


def without_slope(x: Value) -> Value:
    """Zero, with an infinite slope. Added where a function of x has no slope, it keeps a finite one from arising."""
    return sqrt(select(is_finite(x), x - StopGradient()(x), 1 / absolute(x)))


def _numpy_zeta(s: NDArray, q: NDArray) -> Any:
    """SciPy steps from a negative q to the positive axis, however far that is. We reflect."""
    zeta = from_scipy("zeta")
    result = np.where(q == math.inf, np.where(s > 1, 0, zeta(s, np.ones_like(q))), zeta(s, np.abs(q)))
    if not (q < 0).any():
        return result
    sign, q_below = np.where(s % 2 == 0, 1, -1), -np.abs(q)
    reflected = zeta(s, q - np.floor(q)) + sign * zeta(s, np.ceil(q) - q) - sign * zeta(s, 1 - q_below)
    reflected = np.where(q == np.floor(q), math.inf, np.where(s == np.floor(s), reflected, math.nan))
    return np.where((q < 0) & (s > 1), reflected, result)


def stirling_excess(x: Value) -> Value:
    """What lgamma(x) has over (x - 1/2) log(x) - x + log(2 pi) / 2, from `ASYMPTOTIC` on."""
    return polynomial(1 / (x * x), STIRLING) / x


def sin_pi(x: Value) -> Value:
    """sin(pi x), exact at whole numbers."""
    nearest = round_to_even(x)
    sine = sin(math.pi * (x - nearest))
    return select(eq(floor(nearest / 2), nearest / 2), sine, -sine)


def is_pole(x: Value) -> Value:
    """Whether the gamma function has a pole at x."""
    return (x <= 0) & eq(floor(x), x)


def _gamma(x: Value) -> Value:
    """exp(lgamma(x)) would amplify the rounding of a large logarithm. Factorials are exact as far as they fit."""
    y = absolute(x)
    root = power(minimum(y, 200), 0.5 * y - 0.25)
    rest = root * exp(-minimum(y, 200)) * (math.sqrt(2 * math.pi) * exp(stirling_excess(y)))
    factorial = number(1, x)
    for k in range(2, 23):
        factorial = select(y > k, number(math.factorial(k), x), factorial)
    small = select(eq(floor(y), y) & (y > 0), factorial, select(y < 1, exp(lgamma(y + 1)) / y, exp(lgamma(y))))
    large = (y >= ASYMPTOTIC) & ((y > 23) | (floor(y) < y))
    first, second = select(large, rest, small), select(large, root, 1)  # Their product may overflow.
    reflected = select(y < 2.0**-60, 1 / x, math.pi / sin_pi(x) / (y * first) / second)
    return select(x > 0, first * second, select(is_pole(x) & (x < 0), math.nan, reflected))


def _trigamma(x: Value) -> Value:
    positive = select(x < 0, 1 - x, x)
    step = 1 / (positive + ASYMPTOTIC)
    total = step * (1 + step * (0.5 + step * polynomial(step * step, BERNOULLI)))
    for k in reversed(range(ASYMPTOTIC)):
        step = 1 / (positive + k)
        total = total + step * step
    pole = math.pi / sin_pi(x)
    return select(x < 0, pole * pole - total, total)


def _polygamma(m: Value, x: Value) -> Value:
    factorial = round_to_even(exp(lgamma(m + 1)))
    signed = select(eq(floor(m / 2), m / 2), -factorial, factorial)
    result = select(eq(m, 0), digamma(x), signed * zeta(m + 1, x))
    return select(eq(floor(m), m) & (m >= 0), result, math.nan)


def _numpy_lgamma(x: NDArray) -> Any:
    """SciPy forms gamma(x), which overflows at a subnormal x. That close to zero, it is 1/x."""
    return np.where(np.abs(x) < 2.0**-1000, -np.log(np.abs(x)), from_scipy("gammaln")(x))


lgamma = scalar("lgamma", FLOAT, _in_float64(_numpy_lgamma), lambda t, r, x: t * digamma(x))
digamma: Scalar = scalar("digamma", FLOAT, from_scipy("psi"), lambda t, r, x: t * trigamma(x))
gamma = composite("gamma", FLOAT, _gamma, lambda t, r, x: t * (r * digamma(x)), precision=dtypes.FLOAT64)
# Every gradient of digamma needs this one, and it is many times quicker than the zeta function.
trigamma: Scalar = composite(
    "trigamma", FLOAT, _trigamma, lambda t, r, x: t * polygamma(number(2, x), x), precision=dtypes.FLOAT64
)
polygamma: Scalar = composite(
    "polygamma",
    FLOAT,
    _polygamma,
    no_derivative("polygamma", "its order"),
    lambda t, r, m, x: t * polygamma(m + 1, x),
    precision=dtypes.FLOAT64,
)
zeta: Scalar = scalar(
    "hurwitz_zeta",
    FLOAT,
    _in_float64(_numpy_zeta),
    no_derivative("zeta", "its exponent"),
    lambda t, r, s, q: t * (-s * zeta(s + 1, q)),
)


def _numpy_erfc(x: NDArray) -> Any:
    """In the tail, SciPy amplifies the rounding of x*x and gives no subnormals. A short head squares exactly."""
    result, tail = np.array(from_scipy("erfc")(x)), (x > 2) & (x < 28)
    x = x[tail]
    head = x.astype(dtypes.FLOAT32).astype(x.dtype)
    result[tail] = from_scipy("erfcx")(x) * np.exp((head - x) * (head + x)) * np.exp(-head * head)
    return result


_erf_slope = composite(
    "erf_slope", FLOAT, lambda x: 2 / math.sqrt(math.pi) * exp(-(x * x)), lambda t, s, x: t * (-2 * times_or_zero(s, x))
)
erf = scalar("erf", FLOAT, from_scipy("erf"), lambda t, r, x: t * _erf_slope(x))
erfc = scalar("erfc", FLOAT, _in_float64(_numpy_erfc), lambda t, r, x: t * -_erf_slope(x))
erf_inv = scalar("erf_inv", FLOAT, from_scipy("erfinv"), lambda t, r, x: t * (math.sqrt(math.pi) / 2 * exp(r * r)))
