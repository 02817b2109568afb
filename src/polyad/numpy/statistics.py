"""Means and variances, and the reductions that skip NaN."""

from __future__ import annotations

from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.values import Value
from polyad.lax.operands import many_axes
from polyad.numpy.arguments import refuse
from polyad.numpy.reductions import mask_for, reduced
from polyad.primitives.elementwise import convert
from polyad.shapes.polynomial import product
from polyad.tensor.expressions import DType

__all__ = ["mean"]


def _working(dtype: DType) -> DType:
    """Half precision can hold a mean whose sum or count it cannot."""
    return dtypes.FLOAT32 if dtype.itemsize == 2 else dtype


def _count(x: Value, axis: Any, keepdims: bool, where: Any) -> Value:
    if where is None:
        return size_value(product([x.shape[k] for k in many_axes(axis, x.ndim)]))
    return reduced("add", convert(mask_for(x, where), dtypes.INT64), axis, keepdims)


def _mean(x: Value, axis: Any, keepdims: bool, where: Any) -> Value:
    total = reduced("add", x, axis, keepdims, where=where)
    return total / convert(_count(x, axis, keepdims, where), x.dtype)


def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = None,
) -> Array:
    """The mean over some axes, by default all. That of nothing is NaN."""
    refuse("mean", out=out)
    x = as_value(a)
    result = dtypes.inexact(x.dtype) if dtype is None else dtypes.canonical(dtype)
    working = _working(result if dtypes.is_inexact(result) else dtypes.default("f"))
    return Array(convert(_mean(convert(x, working), axis, keepdims, where), result))
