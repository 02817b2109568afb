"""From users' arguments to the operands of primitives: promotion, and axes counted from either end."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.values import Value, literal
from polyad.ir.expressions import DType
from polyad.primitives.elementwise import convert
from polyad.shapes.errors import ShapeError


def fits(number: int, dtype: DType) -> bool:
    """Whether an integer type can hold a number."""
    bits = 8 * dtype.itemsize
    return 0 <= number < 1 << bits if dtype.kind == "u" else -(1 << bits - 1) <= number < 1 << bits - 1


def is_oversized(x: Any) -> bool:
    """Whether this is a Python integer that the default integer type cannot hold."""
    return type(x) is int and not -(1 << 31) <= x < 1 << 31 and not fits(x, dtypes.default("i"))


def operand(x: Any, beside: DType) -> Value:
    """The value of `x`. A Python integer that is too large for the default type takes that of its fellow operands."""
    if not is_oversized(x):
        return as_value(x)
    if fits(x, beside) if beside.kind == "u" else dtypes.is_inexact(beside) and fits(x, dtypes.INT64):
        return convert(literal(x, np.asarray(x).dtype), beside, weak=beside.kind != "u")
    bits = 8 * dtypes.default("i").itemsize if fits(x, dtypes.INT64) else 64
    raise OverflowError(f"the Python integer {x} does not fit in {bits} bits; write it as a float")


def _operands(arrays: Sequence[Any]) -> list[Value]:
    for x in arrays:
        if type(x) is int and is_oversized(x):
            beside, _ = dtypes.promote(*[type_of(0 if is_oversized(y) else y)[1:] for y in arrays])
            return [operand(y, beside) for y in arrays]
    return list(map(as_value, arrays))


@functools.lru_cache(64)
def _number(value: float, _sign: float, dtype: DType, weak: bool) -> Value:
    return literal(value, dtype, weak)


def promoted(*arrays: Any, inexact: bool = False) -> list[Value]:
    """The values at their common dtype, or with `inexact` at the float type that goes with it."""
    if len(arrays) <= 2:  # Most calls have a float array, and its like or a Python number. Those skip the general rule.
        first, last = arrays[0], arrays[-1]
        array, other = (first, last) if type(first) is Array else (last, first)
        if type(array) is Array and (dtype := array._value.type.dtype).kind == "f":
            if type(other) is Array:
                if other._value.type.dtype == dtype:
                    return [first._value, last._value][: len(arrays)]
            elif type(other) in (float, int) and abs(other) < 1 << 24 and dtype.itemsize > 2:
                is_weak, is_default = array._value.type.weak, dtype == dtypes.default("f")
                if is_weak and not is_default:
                    return promoted_values(_operands(arrays), inexact)
                number = _number(
                    other, math.copysign(1, other), dtype, is_default and (is_weak or type(other) is float)
                )
                return [array._value, number] if array is first else [number, array._value]
    return promoted_values(_operands(arrays), inexact)


def promoted_values(values: list[Value], inexact: bool = False) -> list[Value]:
    dtype, weak = dtypes.promote(*[value.type[1:] for value in values])
    if inexact:
        dtype = dtypes.inexact(dtype)
    return [value if value.dtype == dtype else convert(value, dtype, weak) for value in values]


def same_dtype(name: str, *arrays: Any) -> list[Value]:
    """The values for a `lax` function, which promotes only weak operands, and those not to another kind."""
    values = _operands(arrays)
    strong = {value.dtype for value in values if not value.type.weak}
    if len(strong) > 1 or strong - {dtypes.promote(*[value.type[1:] for value in values])[0]}:
        shown = ", ".join(str(value.type) for value in values)
        raise TypeError(f"lax.{name} takes operands of one dtype, but got {shown}. polyad.numpy promotes them.")
    return promoted_values(values)


def numeric(x: Value) -> Value:
    """Booleans as 0 and 1."""
    return convert(x, dtypes.INT32) if x.dtype == dtypes.BOOL else x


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
