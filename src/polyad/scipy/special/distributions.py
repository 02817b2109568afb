"""The distribution functions behind SciPy's hypothesis tests, from the incomplete gamma and beta functions."""

from __future__ import annotations

import functools
import math

from polyad.core import dtypes
from polyad.core.values import Value
from polyad.custom.gamma_ratios import log_rising
from polyad.custom.incomplete_beta import beta_tail
from polyad.custom.piecewise import Piecewise, slope_of
from polyad.primitives.arithmetic import absolute, sqrt
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import Formula, in_precision, number, polynomial
from polyad.primitives.incomplete import igamma, igammac
from polyad.primitives.normal import ndtr
from polyad.primitives.special import ASYMPTOTIC, STIRLING, lgamma, undefined_unless
from polyad.primitives.stirling import deviance
from polyad.primitives.transcendental import exp, log, log1p
from polyad.scipy.special.operands import of_doubles, of_reals


def shares(odds: Value) -> tuple[Value, Value]:
    """1 / (1 + odds), and its complement."""
    return 1 / (1 + odds), select(eq(odds, math.inf), 1, odds / (1 + odds))


@Piecewise
def _upper_f(first: Value, second: Value, x: Value) -> Value:
    return undefined_unless(x >= 0, beta_tail(second / 2, first / 2, *shares(first * x / second)))


def log1p_square(x: Value) -> Value:
    """log(1 + x * x), where the square may overflow."""
    large = absolute(x) > 1e18
    return select(large, number(2, x), 1) * log1p(select(large, absolute(x), x * x))


def _student_peak(df: Value) -> Value:
    """The logarithm of the density at zero. For a large df, two of Stirling's series are subtracted term by term."""
    half = df / 2
    series = polynomial(1 / (half * half), [(2.0 ** (-1 - 2 * k) - 2) * c for k, c in enumerate(STIRLING)]) / half
    direct = lgamma(half + 0.5) - lgamma(half) - 0.5 * log(half)
    return select(half < ASYMPTOTIC, direct, series) - math.log(2 * math.pi) / 2


def _student_log_density(df: Value, t: Value) -> Value:
    fall = select(eq(df, math.inf), t * t, (df + 1) * log1p_square(t / sqrt(df)))
    return in_precision(dtypes.FLOAT64, _student_peak)(df) - 0.5 * fall


def _student_in_df(df: Value, t: Value) -> Value:
    """The terms of the plain slope are of the order of 1 / df, and their sum of its square."""
    s = t / sqrt(df)
    share = select(absolute(s) > 1, 1 / (1 + 1 / s / s), s * s / (1 + s * s))
    near, series = deviance(number(1, t), share)
    variable = share / df - select(near, series, log1p_square(s) - share)
    return in_precision(dtypes.FLOAT64, slope_of(_student_peak, 0))(df) + 0.5 * variable


student_log_density = Piecewise(_student_log_density, {0: _student_in_df})


def log_power_tail(df: Value, t: Value) -> tuple[Value, Value]:
    """Whether Student's tail beyond t falls as a plain power, so far out that t * t may overflow, and its logarithm."""
    constant = log_rising((df + 1) / 2, number(0.5, df)) + math.log(4 * math.pi) / 2
    return absolute(t) > 1e30 * (1 + df), df * (0.5 * log(df) - log(absolute(t))) - constant


def _student(lower_beta: Formula, df: Value, t: Value) -> Value:
    """t squared has the F distribution."""
    far, logarithm = log_power_tail(df, t)
    tail = select(far, exp(logarithm), lower_beta(df / 2, number(0.5, t), *shares(t * t / df)) / 2)
    tail = select(eq(absolute(t), math.inf), 0, select(eq(t * t / df, 0), 0.5, tail))
    return undefined_unless(df > 0, select(eq(df, math.inf), ndtr(t), select(t < 0, tail, 1 - tail)))


# The slopes through the shape and through the variable nearly cancel, so both come from one formula and round alike.
student = Piecewise(
    functools.partial(_student, beta_tail),
    {1: lambda df, t: exp(student_log_density(df, t)), 0: slope_of(functools.partial(_student, beta_tail.formula), 0)},
    name="student",
)


betaincc = of_doubles(
    "betaincc(a, b, x)", lambda a, b, x: beta_tail(b, a, 1 - x, x), "`1 - betainc(a, b, x)`, accurate in the tail."
)
chdtr = of_reals(
    "chdtr(v, x)",
    lambda v, x: igamma(v / 2, x / 2),
    "The distribution function of chi-squared with v degrees of freedom.",
)
chdtrc = of_reals("chdtrc(v, x)", lambda v, x: igammac(v / 2, x / 2), "`1 - chdtr(v, x)`, accurate in the tail.")
fdtrc = of_doubles("fdtrc(dfn, dfd, x)", _upper_f, "The upper tail of the F distribution.")
stdtr = of_doubles("stdtr(df, t)", student, "The distribution function of Student's t.")
