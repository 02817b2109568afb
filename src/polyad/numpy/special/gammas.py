"""The gamma function and its kin."""

from __future__ import annotations

from typing import Any

from polyad.core.array import Array
from polyad.numpy.special.operands import apply
from polyad.primitives import incomplete, special


def gammaln(x: Any) -> Array:
    """The logarithm of the absolute value of the gamma function."""
    return apply("gammaln", special.lgamma, x)


def digamma(x: Any) -> Array:
    """The derivative of `gammaln`."""
    return apply("digamma", special.digamma, x)


psi = digamma


def gammainc(a: Any, x: Any) -> Array:
    """The regularised lower incomplete gamma function."""
    return apply("gammainc", incomplete.igamma, a, x)


def gammaincc(a: Any, x: Any) -> Array:
    """`1 - gammainc(a, x)`, accurate in the tail."""
    return apply("gammaincc", incomplete.igammac, a, x)


def betainc(a: Any, b: Any, x: Any) -> Array:
    """The regularised incomplete beta function. Differentiable in x."""
    return apply("betainc", incomplete.betainc, a, b, x)
