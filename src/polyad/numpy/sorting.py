"""Sorting along an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.lax import sorting
from polyad.lax.operands import one_axis
from polyad.numpy.arguments import flat, refuse, require_at_least
from polyad.primitives.views import Flip, iota


def _keys(a: Any, axis: int | None) -> tuple[Value, int]:
    x = as_value(a)
    return (flat(x), 0) if axis is None else (x, one_axis(axis, x.ndim))


def _last_in_order(operands: list[Value], axis: int, descending: bool) -> Value:
    """The last operand, sorted by the first. Reversing before and after keeps ties in their order."""
    turned = Flip((axis,)) if descending else lambda x: x
    return turned(sorting.sort([Array(turned(x)) for x in operands], axis)[-1]._value)


def sort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
) -> Array:
    """A sorted copy. The sort is always stable, and NaN counts as the largest."""
    refuse("sort", kind=kind, order=order)
    x, axis = _keys(a, axis)
    return Array(_last_in_order([x], axis, descending))


def argsort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    dtype: Any = None,
) -> Array:
    """The indices that sort `a`. The sort is always stable, and NaN counts as the largest."""
    refuse("argsort", kind=kind, order=order)
    x, axis = _keys(a, axis)
    dtype = dtypes.canonical(int if dtype is None else dtype)
    if dtype.kind not in "iu":
        raise TypeError(f"argsort gives integers, not {dtype}")
    if dtype.itemsize < 8:
        limit = int(np.iinfo(dtype).max) + 1
        require_at_least(limit, x.shape[axis], f"argsort: {dtype} cannot index an axis of size {x.shape[axis]}")
    return Array(_last_in_order([x, iota(x.shape, axis, dtype)], axis, descending))
