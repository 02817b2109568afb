"""Running sums and products."""

from __future__ import annotations

from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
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


def _without_nan(combine: str, a: Any) -> Value:
    x = as_value(a)
    return select(ne(x, x), _IDENTITIES[combine], x) if dtypes.is_inexact(x.dtype) else x


def _standard(who: str, combine: str, a: Any, axis: Any, dtype: Any, include_initial: bool) -> Array:
    x = as_value(a)
    if not x.ndim or (axis is None and x.ndim > 1):
        raise ShapeError(f"{who} needs a vector, or an array and an axis, but got shape {x.shape}")
    x, axis = along(x, axis)
    if dtype is None and x.type.kind in "iu":
        dtype = dtypes.default(x.type.kind)
    result = _running(combine, x, axis, dtype)
    if include_initial:
        initial = full(result.type.with_shape(replaced(x.shape, axis, 1)), _IDENTITIES[combine])
        result = concatenate([initial, result], axis)
    return Array(result)


@boundary
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running sum along an axis, or over the flattened array."""
    refuse("cumsum", out=out)
    return Array(_running("add", as_value(a), axis, dtype))


@boundary
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running product along an axis, or over the flattened array."""
    refuse("cumprod", out=out)
    return Array(_running("mul", as_value(a), axis, dtype))


@boundary
def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """`cumsum`, with NaN counted as 0."""
    refuse("nancumsum", out=out)
    return Array(_running("add", _without_nan("add", a), axis, dtype))


@boundary
def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """`cumprod`, with NaN counted as 1."""
    refuse("nancumprod", out=out)
    return Array(_running("mul", _without_nan("mul", a), axis, dtype))


@boundary
def cumulative_sum(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Array:
    """The array API's running sum, which can start with the empty sum."""
    return _standard("cumulative_sum", "add", x, axis, dtype, include_initial)


@boundary
def cumulative_prod(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Array:
    """The array API's running product, which can start with the empty product."""
    return _standard("cumulative_prod", "mul", x, axis, dtype, include_initial)
