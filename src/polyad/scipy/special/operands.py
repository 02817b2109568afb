"""What the special functions share in reading their arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.lax.operands import promoted
from polyad.lax.over_rows import on_elements
from polyad.lax.wrapping import spelled
from polyad.primitives.elementwise import convert
from polyad.primitives.formulas import Formula, in_precision
from polyad.primitives.support import check_kind


def reals(name: str, *arrays: Any) -> list[Value]:
    """The arguments at their common float type. Complex numbers raise."""
    values = promoted(*arrays, inexact=True)
    check_kind(name, values[0].type, "f")
    return values


def apply(name: str, function: Callable[..., Value], *arrays: Any) -> Array:
    """Half precision is widened, since the steps of a formula leave its range."""
    return Array(in_precision(dtypes.FLOAT32, function)(*reals(name, *arrays)))


def in_float64(name: str, formula: Callable[..., Value], *arrays: Any) -> Array:
    return apply(name, in_precision(dtypes.FLOAT64, formula), *arrays)


def pair_in_float64(name: str, formula: Callable[[Value], tuple[Value, Value]], x: Any) -> tuple[Array, Array]:
    """For the integrals of a sine and of a cosine, which share their work."""
    (value,) = reals(name, x)
    sine, cosine = (Array(convert(part, value.dtype)) for part in formula(convert(value, dtypes.FLOAT64)))
    return sine, cosine


def of_reals(call: str, formula: Formula, doc: str) -> Callable[..., Array]:
    """The public function that `call` spells, such as "beta(a, b)"."""
    return on_elements(spelled(call, lambda name, *arrays: apply(name, formula, *arrays), doc, "polyad.scipy.special"))


def of_doubles(call: str, formula: Formula, doc: str) -> Callable[..., Array]:
    """For a formula whose series and thresholds are made for float64, or whose terms cancel."""
    return of_reals(call, in_precision(dtypes.FLOAT64, formula), doc)
