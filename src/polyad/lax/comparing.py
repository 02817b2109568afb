"""Comparing integers by their values, where promoting them to one type would wrap or round them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import as_value, type_of
from polyad.core.values import Literal, Value, literal
from polyad.ir.expressions import DType
from polyad.lax.operands import fits, is_oversized, promoted_values
from polyad.primitives.elementwise import convert, select
from polyad.primitives.randomness import UINT64


def may_wrap(x: Value, dtype: DType) -> bool:
    return not (np.can_cast(x.dtype, dtype) or (type(x) is Literal and fits(int(x.data), dtype)))


def comparand(x: Any, other: Any) -> Value:
    """The value of `x`. Beside integers, a Python integer of any size becomes one that they compare with alike."""
    if not is_oversized(x):
        return as_value(x)
    if not is_oversized(other) and (beside := type_of(other)).kind not in "biu":
        return convert(literal(x, dtypes.FLOAT64), beside.dtype, weak=True)
    if fits(x, dtypes.INT64) or fits(x, UINT64):
        return literal(x, UINT64 if x > 0 else dtypes.INT64)
    return literal(math.inf if x > 0 else -math.inf, dtypes.FLOAT32)


def compared(relation: Callable[[Value, Value], Value], a: Any, b: Any) -> Value:
    """Promote and compare. Integers compare exactly, although no type holds both an int64 and a uint64."""
    if type(a) is type(b) is int:
        a, b = (a > b) - (a < b), 0
    x, y = comparand(a, b), comparand(b, a)
    if x.dtype == y.dtype:
        return relation(x, y)
    if not (x.dtype.kind in "biu" and y.dtype.kind in "biu"):
        return relation(*promoted_values([x, y]))
    for dtype in (y.dtype, x.dtype, dtypes.INT64) if type(x) is Literal else (x.dtype, y.dtype, dtypes.INT64):
        if dtype != dtypes.BOOL and not (may_wrap(x, dtype) or may_wrap(y, dtype)):
            return relation(convert(x, dtype), convert(y, dtype))
    # One is a uint64, and the other is signed. Where that is negative, 0 and 1 stand in for the two.
    negative = (y if x.dtype == UINT64 else x) < 0
    return relation(*(select(negative, int(z.dtype == UINT64), convert(z, UINT64)) for z in (x, y)))
