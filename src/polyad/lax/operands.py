"""From users' arguments to the operands of primitives: promotion, and axes counted from either end."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import as_value
from polyad.core.values import Value
from polyad.primitives.elementwise import convert
from polyad.shapes.errors import ShapeError


def _operand(x: Any) -> Value:
    if type(x) is int and not -(1 << 63) <= x < 1 << 63:
        raise OverflowError(f"the Python integer {x} does not fit in 64 bits; write it as a float")
    return as_value(x)


def promoted(*arrays: Any, inexact: bool = False) -> list[Value]:
    """The values at their common dtype, or with `inexact` at the float type that goes with it."""
    return _promote(list(map(_operand, arrays)), inexact)


def _promote(values: list[Value], inexact: bool) -> list[Value]:
    dtype, weak = dtypes.promote(*[value.type[1:] for value in values])
    if inexact:
        dtype = dtypes.inexact(dtype)
    return [value if value.dtype == dtype else convert(value, dtype, weak) for value in values]


def same_dtype(name: str, *arrays: Any) -> list[Value]:
    """The values for a `lax` function, which promotes only weak operands, and those not to another kind."""
    values = list(map(_operand, arrays))
    strong = {value.dtype for value in values if not value.type.weak}
    if len(strong) > 1 or strong - {dtypes.promote(*[value.type[1:] for value in values])[0]}:
        shown = ", ".join(str(value.type) for value in values)
        raise TypeError(f"lax.{name} takes operands of one dtype, but got {shown}. polyad.numpy promotes them.")
    return _promote(values, inexact=False)


def unsharded(name: str, sharding: object) -> None:
    """JAX's libraries pass their `sharding=None` along, so the parameter exists."""
    if sharding is not None:
        raise NotImplementedError(f"lax.{name}: an array lives on one device, so it cannot have {sharding}")


def one_axis(axis: Any, ndim: int) -> int:
    index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(index, ndim)
    return index % ndim


def many_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """One axis, several, or None for all."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(one_axis(axis, ndim) for axis in (axes if np.iterable(axes) else (axes,)))
    if len(set(found)) < len(found):
        raise ShapeError(f"an axis is repeated in {axes}")
    return found
