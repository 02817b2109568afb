"""Changing an array's element type, by value or by bits."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.types import same_size
from polyad.core.values import Value, literal
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.primitives.bits import ReducePrecision, bitcast, shift_left, shift_right_logical, unsigned
from polyad.primitives.elementwise import convert
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.views import iota, reshape
from polyad.shapes.errors import ShapeError


def given_dtype(name: str, dtype: Any) -> DType:
    """NumPy would read None as float64."""
    if dtype is None:
        raise ValueError(f"lax.{name} needs a dtype, but got None")
    return dtypes.canonical(dtype)


def converted(x: Any, dtype: DType, weak: bool = False) -> Value:
    """A Python number goes straight to `dtype`, since it may not fit the default type of its kind."""
    if type(x) is int and not -(1 << 31) <= x < 1 << 31:
        with np.errstate(over="ignore"):
            return literal(float(x) if dtypes.is_inexact(dtype) else np.asarray(x).astype(dtype), dtype, weak)
    return convert(as_value(x), dtype, weak)


@boundary
def convert_element_type(operand: Any, new_dtype: Any) -> Array:
    """Convert by value. On the way to integers, integers wrap, floats saturate and NaN gives 0."""
    return Array(converted(operand, given_dtype("convert_element_type", new_dtype)))


@boundary
def bitcast_convert_type(operand: Any, new_dtype: Any) -> Array:
    """The same bits as another type. A narrower type adds a last axis and a wider one consumes it.

    The least significant part comes first.
    """
    x, dtype = as_value(operand), given_dtype("bitcast_convert_type", new_dtype)
    if x.dtype.kind in "bc" or dtype.kind in "bc":
        if x.dtype != dtype:
            raise TypeError(f"cannot bitcast {x.type} to {dtype}: only integers and real floats can change type")
        return Array(convert(x, dtype))
    if x.dtype.itemsize == dtype.itemsize:
        return Array(bitcast(x, dtype))
    narrow, wide = sorted((unsigned(x.dtype), unsigned(dtype)), key=lambda dtype: dtype.itemsize)
    count, bits = wide.itemsize // narrow.itemsize, bitcast(x, unsigned(x.dtype))
    offsets = iota((count,), 0, wide) * (8 * narrow.itemsize)
    if bits.dtype == wide:
        return Array(bitcast(convert(shift_right_logical(reshape(bits, (*x.shape, 1)), offsets), narrow), dtype))
    if not x.ndim or not same_size(x.shape[-1], count):
        raise ShapeError(f"cannot bitcast {x.type} to {dtype}: the last axis must have size {count}")
    return Array(bitcast(reduce_axes("or", shift_left(convert(bits, wide), offsets), [x.ndim - 1]), dtype))


@boundary
def reduce_precision(operand: Any, exponent_bits: int, mantissa_bits: int) -> Array:
    """Round as if to a float format with so many bits, keeping the dtype. Tangents are rounded too."""
    exponent_bits, mantissa_bits = operator.index(exponent_bits), operator.index(mantissa_bits)
    if exponent_bits < 1 or mantissa_bits < 0:
        raise ValueError(
            "reduce_precision needs exponent_bits >= 1 and mantissa_bits >= 0, "
            f"but got {exponent_bits} and {mantissa_bits}"
        )
    return Array(ReducePrecision(exponent_bits, mantissa_bits)(as_value(operand)))
