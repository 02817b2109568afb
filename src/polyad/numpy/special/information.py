"""Log-odds and the terms of entropies, in which 0 * log(0) is 0."""

from __future__ import annotations

from typing import Any

from polyad.core.array import Array
from polyad.core.values import Value
from polyad.lax.operands import promoted
from polyad.numpy.special.operands import apply, times_or_zero
from polyad.primitives.arithmetic import absolute
from polyad.primitives.elementwise import ne, select
from polyad.primitives.transcendental import atanh, log, log1p, logistic


def expit(x: Any) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return Array(logistic(*promoted(x, inexact=True)))


def logit(x: Any) -> Array:
    """The inverse of `expit`, `log(x / (1 - x))`."""
    return apply("logit", lambda p: select(absolute(p - 0.5) < 0.25, 2 * atanh(2 * p - 1), log(p) - log1p(-p)), x)


def _times_log(x: Value, y: Value, logarithm: Value) -> Value:
    return select(ne(y, y), y, times_or_zero(x, logarithm))


def xlogy(x: Any, y: Any) -> Array:
    """`x * log(y)`, and 0 where x is 0. The slope in x is `log(y)` there too."""
    u, v = promoted(x, y, inexact=True)
    return Array(_times_log(u, v, log(v)))


def xlog1py(x: Any, y: Any) -> Array:
    """`x * log1p(y)`, and 0 where x is 0."""
    u, v = promoted(x, y, inexact=True)
    return Array(_times_log(u, v, log1p(v)))
