"""Tails of the gamma and beta distributions, on which most others rest, and logarithms of tails."""

from __future__ import annotations

from polyad.core.values import Value
from polyad.custom.incomplete_beta import beta_tail, betainc, log_far_beta_tail
from polyad.primitives.elementwise import eq, select
from polyad.primitives.incomplete import igamma, igammac, log_far_gamma_tail
from polyad.primitives.transcendental import log, log1p

# A float64 tail below this is about to underflow, or its slopes are.
_FAR = 1e-200


def log_tail(tail: Value, complement: Value, far: Value | None = None) -> Value:
    """The logarithm of a tail. `far` is that too, and need hold only where the tail all but underflows."""
    result = select(tail > 0.5, log1p(-complement), log(tail))
    return result if far is None else select((tail < _FAR) & eq(far, far), far, result)


def gamma_mass(a: Value, x: Value, *, upper: bool, logarithm: bool) -> Value:
    """The mass below x or above it, or the logarithm of that."""
    if not logarithm:
        return igammac(a, x) if upper else igamma(a, x)
    tails = [igamma(a, x), igammac(a, x)]
    return log_tail(tails[upper], tails[not upper], log_far_gamma_tail(a, x, upper=upper))


def beta_mass(a: Value, b: Value, x: Value, *, upper: bool, logarithm: bool) -> Value:
    if not logarithm:
        return beta_tail(b, a, 1 - x, x) if upper else betainc(a, b, x)
    tails = [betainc(a, b, x), beta_tail(b, a, 1 - x, x)]
    far = log_far_beta_tail(b, a, 1 - x, x) if upper else log_far_beta_tail(a, b, x, 1 - x)
    return log_tail(tails[upper], tails[not upper], far)
