"""Exponentials, logarithms and trigonometry. Each rule keeps its relative accuracy in the tails."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core.values import NDArray, Value
from polyad.primitives.elementwise import FLOAT, INEXACT, scalar, scale, unscale
from polyad.tensor.expressions import Expr, apply


def _numpy_logistic(x: NDArray) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, x.dtype.type(1)) / (1 + small)


def _logistic_slope(x: Value) -> Value:
    """r*(1 - r) would cancel to zero for large x."""
    return logistic(x) * logistic(-x)


def _numpy_sech_squared(x: NDArray) -> Any:
    small = np.exp(-2 * np.abs(x))
    return 4 * small / ((1 + small) * (1 + small))


exp = scalar("exp", INEXACT, np.exp, lambda t, r, x: scale(t, r))
expm1 = scalar("expm1", INEXACT, np.expm1, lambda t, r, x: scale(t, exp(x)))
log = scalar("log", INEXACT, np.log, lambda t, r, x: unscale(t, x))
log1p = scalar("log1p", INEXACT, np.log1p, lambda t, r, x: unscale(t, 1 + x))
sin = scalar("sin", INEXACT, np.sin, lambda t, r, x: scale(t, cos(x)))
cos = scalar("cos", INEXACT, np.cos, lambda t, r, x: scale(t, -sin(x)))
tanh = scalar("tanh", INEXACT, np.tanh, lambda t, r, x: scale(t, _sech_squared(x)))
logistic = scalar("logistic", FLOAT, _numpy_logistic, lambda t, r, x: scale(t, _logistic_slope(x)))
power = scalar(
    "pow",
    INEXACT,
    np.power,
    lambda t, r, x, y: scale(t, scale(y, power(x, y - 1))),
    lambda t, r, x, y: scale(t, scale(r, log(x))),
)


def _sech_squared_element(x: Expr) -> Expr:
    small = apply("exp", apply("abs", x) * -2)
    return small * 4 / ((small + 1) * (small + 1))


# The slope of tanh. As 1 - tanh(x)**2 it would cancel to zero beyond 19.
_sech_squared = scalar(
    "sech_squared",
    FLOAT,
    _numpy_sech_squared,
    lambda t, r, x: scale(t, -2 * r * tanh(x)),
    element=_sech_squared_element,
)
