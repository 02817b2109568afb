"""Running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import named_boundary
from polyad.numpy.arguments import along, refuse, strong
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import convert, ne, select
from polyad.primitives.slicing import concatenate
from polyad.primitives.support import replaced
from polyad.primitives.views import full, reshape
from polyad.shapes.errors import ShapeError

_IDENTITIES = {"add": 0, "mul": 1}


def _running(combine: str, x: Value, axis: Any, dtype: Any) -> Value:
    x, axis = along(x if x.ndim else reshape(x, (1,)), axis)
    if dtype is not None:
        x = convert(x, dtypes.canonical(dtype))
        if x.dtype == dtypes.BOOL:
            return Cumulative("or" if combine == "add" else "and", axis)(x)
    elif x.dtype == dtypes.BOOL:
        x = convert(x, dtypes.default("i"))
    return Cumulative(combine, axis)(strong(x))


def _classic(name: str, combine: str, doc: str, skip_nan: bool = False) -> Callable[..., Array]:
    def function(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
        refuse(name, out=out)
        x = as_value(a)
        if skip_nan and dtypes.is_inexact(x.dtype):
            x = select(ne(x, x), _IDENTITIES[combine], x)
        return Array(_running(combine, x, axis, dtype))

    return named_boundary(function, name, doc)


def _standard(name: str, combine: str, doc: str) -> Callable[..., Array]:
    def function(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Array:
        terms = as_value(x)
        if not terms.ndim or (axis is None and terms.ndim > 1):
            raise ShapeError(f"{name} needs a vector, or an array and an axis, but got shape {terms.shape}")
        terms, axis = along(terms, axis)
        if dtype is None and terms.type.kind in "iu":
            dtype = dtypes.default(terms.type.kind)
        result = _running(combine, terms, axis, dtype)
        if include_initial:
            initial = full(result.type.with_shape(replaced(terms.shape, axis, 1)), _IDENTITIES[combine])
            result = concatenate([initial, result], axis)
        return Array(result)

    return named_boundary(function, name, doc)


cumsum = _classic("cumsum", "add", "The running sum along an axis, or over the flattened array.")
cumprod = _classic("cumprod", "mul", "The running product along an axis, or over the flattened array.")
nancumsum = _classic("nancumsum", "add", "`cumsum`, with NaN counted as 0.", skip_nan=True)
nancumprod = _classic("nancumprod", "mul", "`cumprod`, with NaN counted as 1.", skip_nan=True)
cumulative_sum = _standard("cumulative_sum", "add", "The array API's running sum, which can start with the empty sum.")
cumulative_prod = _standard(
    "cumulative_prod", "mul", "The array API's running product, which can start with the empty product."
)
