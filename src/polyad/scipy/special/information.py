"""Log-odds, power transforms and the terms of entropies, in which 0 * log(0) is 0."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from polyad.api.inverses import custom_inverse
from polyad.core.array import Array
from polyad.core.primitive import Dual
from polyad.core.values import Value
from polyad.custom.piecewise import Partial, Piecewise
from polyad.lax.operands import promoted
from polyad.lax.over_rows import on_elements
from polyad.primitives import logarithms
from polyad.primitives.arithmetic import absolute
from polyad.primitives.elementwise import eq, select, with_factor
from polyad.primitives.formulas import number, polynomial
from polyad.primitives.logarithms import logaddexp
from polyad.primitives.special import undefined_unless
from polyad.primitives.transcendental import atanh, exp, expm1, log, log1p, logistic, power
from polyad.primitives.vanishing import times_or_zero
from polyad.scipy.special.operands import apply, of_reals


@on_elements
def expit(x: Any) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return Array(logistic(*promoted(x, inexact=True)))


def log1mexp(x: Value) -> Value:
    """`log(1 - exp(x))` for x <= 0, accurate at both ends."""
    near = x > -math.log(2)
    return select(near, log(-expm1(x)), log1p(-exp(select(near, -1, x))))


@on_elements
def logit(x: Any) -> Array:
    """The inverse of `expit`, `log(x / (1 - x))`."""
    return custom_inverse(_logit, expit)(*map(Array, promoted(x, inexact=True)))  # type: ignore[no-any-return]


def _logit(x: Any) -> Array:
    return apply("logit", log_odds, x)


@Piecewise
def log_odds(p: Value) -> Value:
    return select(absolute(p - 0.5) < 0.25, 2 * atanh(2 * p - 1), log(p) - log1p(-p))


@on_elements
def xlogy(x: Any, y: Any) -> Array:
    """`x * log(y)`, and 0 where x is 0. The slope in x is `log(y)` there too."""
    return Array(logarithms.xlogy(*promoted(x, y, inexact=True)))


@on_elements
def xlog1py(x: Any, y: Any) -> Array:
    """`x * log1p(y)`, and 0 where x is 0."""
    return Array(logarithms.xlog1py(*promoted(x, y, inexact=True)))


def _rel_entr(p: Value, q: Value) -> Value:
    near, direct = log1p((p - q) / q), log(p / q)
    log_ratio = select(absolute(direct) < 0.5, near, select(absolute(direct) < 80, direct, log(p) - log(q)))
    result = select(eq(p, 0), logarithms.xlogy(p, p) - logarithms.xlogy(p, q), p * log_ratio)
    return undefined_unless(eq(p, p) & eq(q, q), select((p < 0) | (q < 0), math.inf, result))


class _Weighted(Partial):
    """A function of p and q whose slope in q has p for a factor."""

    def terms(self, result: Value, *operands: Dual) -> Iterator[Value]:
        p, q = operands
        yield from super().terms(result, p, Dual(q.primal, None))
        if q.tangent is not None:
            yield with_factor(q.tangent, p, Partial(self.function, (1,))(p.primal, q.primal))


_relative_entropy = _Weighted(Piecewise(_rel_entr), ())


@Piecewise
def _divergence(p: Value, q: Value) -> Value:
    """Where p is close to q the terms cancel, so it is a series in their relative difference."""
    d = (p - q) / q
    series = q * d * d * polynomial(-d, [1 / ((k + 1) * (k + 2)) for k in range(16)])
    return select((absolute(d) < 0.1) & (q > 0), series, _rel_entr(p, q) + (q - p))


def _box_cox(base: Value, logarithm: Value, exponent: Value) -> Value:
    """The series carries the derivatives in the exponent through zero, and `power` those at a base of zero."""
    u = times_or_zero(exponent, logarithm)
    series = logarithm * polynomial(u, [1 / math.factorial(k) for k in range(1, 19)])
    return select(absolute(u) < 0.5, series, select(eq(base, 0), power(base, exponent) - 1, expm1(u)) / exponent)


@Piecewise
def _boxcox(base: Value, exponent: Value) -> Value:
    return _box_cox(base, log(base), exponent)


@Piecewise
def _boxcox1p(step: Value, exponent: Value) -> Value:
    return _box_cox(1 + step, log1p(step), exponent)


@Piecewise
def relative_exp(x: Value) -> Value:
    return select(eq(x, math.inf), x * x, _box_cox(number(math.e, x), number(1, x), x))


log_expit = of_reals(
    "log_expit(x)", lambda z: -logaddexp(0, -z), "The logarithm of `expit`, which stays finite where that underflows."
)
entr = of_reals(
    "entr(x)",
    lambda p: select(p < 0, -math.inf, 0 - logarithms.xlogy(p, p)),
    "`-x * log(x)`, and minus infinity for a negative x.",
)
rel_entr = of_reals(
    "rel_entr(p, q)", _relative_entropy, "`p * log(p / q)`, 0 where p is 0, and infinity where either is negative."
)
kl_div = of_reals("kl_div(p, q)", _divergence, "`rel_entr(p, q) - p + q`")
boxcox = of_reals("boxcox(x, lmbda)", _boxcox, "`(x**lmbda - 1) / lmbda`, and its limit `log(x)` where lmbda is 0.")
boxcox1p = of_reals("boxcox1p(x, lmbda)", _boxcox1p, "`boxcox(1 + x, lmbda)`, accurate for a small x.")
exprel = of_reals("exprel(x)", relative_exp, "`(exp(x) - 1) / x`, and 1 at zero.")
