"""The error function and the normal distribution function."""

from __future__ import annotations

from typing import Any

from polyad.core.array import Array
from polyad.numpy.special.operands import apply
from polyad.primitives import normal, special


def erf(x: Any) -> Array:
    """The error function."""
    return apply("erf", special.erf, x)


def erfc(x: Any) -> Array:
    """`1 - erf(x)`, accurate in the tail."""
    return apply("erfc", special.erfc, x)


def erfcx(x: Any) -> Array:
    """`exp(x**2) * erfc(x)`, which does not underflow."""
    return apply("erfcx", normal.erfcx, x)


def erfinv(x: Any) -> Array:
    """The inverse of `erf`."""
    return apply("erfinv", special.erf_inv, x)


def ndtr(x: Any) -> Array:
    """The distribution function of the standard normal distribution."""
    return apply("ndtr", normal.ndtr, x)


def log_ndtr(x: Any, series_order: int = 3) -> Array:
    """The logarithm of `ndtr`. It has full precision in both tails, whatever `series_order` is."""
    return apply("log_ndtr", normal.log_ndtr, x)


def ndtri(p: Any) -> Array:
    """The inverse of `ndtr`."""
    return apply("ndtri", normal.ndtri, p)
