"""What the special functions share in reading their arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.lax.operands import promoted
from polyad.primitives.complex import imag, real
from polyad.primitives.elementwise import Scalar, convert, eq, select
from polyad.primitives.formulas import in_precision
from polyad.primitives.support import check_kind

# Here it defines a value and not a derivative, so `strong_zeros` has no say.
_scale = Scalar("scale")


def times_or_zero(x: Value, y: Value) -> Value:
    """x * y, which is zero wherever x is, and keeps its slope y there."""
    return select(eq(x, 0), _scale(x, y), x * y)


def reals(name: str, *arrays: Any) -> list[Value]:
    """The arguments at their common float type. Complex numbers raise."""
    values = promoted(*arrays, inexact=True)
    check_kind(name, values[0].type, "f")
    return values


def apply(name: str, function: Callable[..., Value], *arrays: Any) -> Array:
    """Half precision is widened, since the steps of a formula leave its range."""
    return Array(in_precision(dtypes.FLOAT32, function)(*reals(name, *arrays)))


def in_float64(name: str, formula: Callable[..., Value], *arrays: Any) -> Array:
    """For a formula whose series and thresholds are made for float64, or whose terms cancel."""
    return apply(name, in_precision(dtypes.FLOAT64, formula), *arrays)


def parts_in_float64(name: str, formula: Callable[[Value], Value], x: Any) -> tuple[Array, Array]:
    """For a pair of integrals of a sine and a cosine, which are the imaginary and real parts of one formula."""
    (value,) = reals(name, x)
    both = formula(convert(value, dtypes.FLOAT64))
    return Array(convert(imag(both), value.dtype)), Array(convert(real(both), value.dtype))
