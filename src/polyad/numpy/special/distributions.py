"""The distribution functions behind SciPy's hypothesis tests, from the incomplete gamma and beta functions.

Those from the beta function are differentiable in the variable, and not in the degrees of freedom.
"""

from __future__ import annotations

import math
from typing import Any

from polyad.core.array import Array
from polyad.core.values import Value
from polyad.numpy.special.gammas import log_beta
from polyad.numpy.special.operands import apply, in_float64
from polyad.primitives.arithmetic import minimum, sqrt
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import number
from polyad.primitives.incomplete import betainc, igamma, igammac
from polyad.primitives.normal import ndtr
from polyad.primitives.transcendental import exp


def _upper_beta(a: Value, b: Value, x: Value, complement: Value) -> Value:
    """1 - I(a, b, x). `complement` is 1 - x, which forgets a small x, so it serves only for a small result."""
    lower = betainc(a, b, x)
    return select((lower < 0.99) & (x < 0.5), 1 - lower, betainc(b, a, complement))


def betaincc(a: Any, b: Any, x: Any) -> Array:
    """`1 - betainc(a, b, x)`, accurate in the tail."""
    return in_float64("betaincc", lambda a, b, x: _upper_beta(a, b, x, 1 - x), a, b, x)


def chdtr(v: Any, x: Any) -> Array:
    """The distribution function of chi-squared with v degrees of freedom."""
    return apply("chdtr", lambda v, x: igamma(v / 2, x / 2), v, x)


def chdtrc(v: Any, x: Any) -> Array:
    """`1 - chdtr(v, x)`, accurate in the tail."""
    return apply("chdtrc", lambda v, x: igammac(v / 2, x / 2), v, x)


def _upper_f(first: Value, second: Value, x: Value) -> Value:
    odds = first * x / second
    share = select(eq(odds, math.inf), 1, odds / (1 + odds))
    return select(x < 0, math.nan, _upper_beta(first / 2, second / 2, share, 1 / (1 + odds)))


def fdtrc(dfn: Any, dfd: Any, x: Any) -> Array:
    """The upper tail of the F distribution."""
    return in_float64("fdtrc", _upper_f, dfn, dfd, x)


def _student(df: Value, t: Value) -> Value:
    """t squared has the F distribution. Near zero that loses the slope, so there it is the series."""
    square, one = t * t, number(1, t)
    tail = _upper_f(one, df, square) / 2
    centre = 0.5 + t * (1 - square * (df + 1) / (6 * df)) * exp(-log_beta(df / 2, one / 2)) / sqrt(df)
    finite = select(square < 1e-9 * minimum(df, 1), centre, select(t < 0, tail, 1 - tail))
    return select(eq(df, math.inf), ndtr(t), select(df > 0, finite, math.nan))


def stdtr(df: Any, t: Any) -> Array:
    """The distribution function of Student's t."""
    return in_float64("stdtr", _student, df, t)
