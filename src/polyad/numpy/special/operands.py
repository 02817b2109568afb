"""What the special functions share in reading their arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.lax.operands import promoted
from polyad.primitives.elementwise import Scalar
from polyad.primitives.formulas import in_precision
from polyad.primitives.support import check_kind

# A product that is zero if either factor is. Here that defines a value, so `strong_zeros` has no say.
times_or_zero = Scalar("scale")


def reals(name: str, *arrays: Any) -> list[Value]:
    """The arguments at their common float type. Complex numbers raise."""
    values = promoted(*arrays, inexact=True)
    check_kind(name, values[0].type, "f")
    return values


def apply(name: str, function: Callable[..., Value], *arrays: Any) -> Array:
    return Array(function(*reals(name, *arrays)))


def in_float64(name: str, formula: Callable[..., Value], *arrays: Any) -> Array:
    """For a formula whose series and thresholds are made for float64, or whose terms cancel."""
    return apply(name, in_precision(dtypes.FLOAT64, formula), *arrays)
