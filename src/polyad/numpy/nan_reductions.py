"""The reductions that skip NaN. Each leaves those elements out with the `where` of its plain form."""

from __future__ import annotations

import math
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy import reductions
from polyad.numpy.arguments import refuse
from polyad.numpy.reductions import mask_for, reduced
from polyad.numpy.statistics import mean, std, var
from polyad.primitives.elementwise import eq, select


def _present(a: Any, where: Any) -> Array:
    """Which elements are selected and are not NaN."""
    x = as_value(a)
    return Array(eq(x, x) if where is None else eq(x, x) & mask_for(x, where))


@boundary
def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """The sum of the elements that are not NaN."""
    return reductions.sum(a, axis, dtype, out, keepdims, initial, _present(a, where))


@boundary
def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """The product of the elements that are not NaN."""
    return reductions.prod(a, axis, dtype, out, keepdims, initial, _present(a, where))


@boundary
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False, where: Any = None
) -> Array:
    """The mean of the elements that are not NaN."""
    return mean(a, axis, dtype, out, keepdims, where=_present(a, where))


@boundary
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = None,
    mean: Any = None,
) -> Array:
    """The variance of the elements that are not NaN."""
    return var(a, axis, dtype, out, ddof, keepdims, where=_present(a, where), mean=mean)


@boundary
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = None,
    mean: Any = None,
) -> Array:
    """The standard deviation of the elements that are not NaN."""
    return std(a, axis, dtype, out, ddof, keepdims, where=_present(a, where), mean=mean)


def _nan_extreme(combine: str, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Array:
    x, present = as_value(a), _present(a, where)
    reductions.require_candidates(combine, x, axis, initial, where)
    result = reduced(combine, x, axis, keepdims, initial, present)
    if initial is None and dtypes.is_inexact(x.dtype):
        result = select(reduced("or", present._value, axis, keepdims), result, math.nan)
    return Array(result)


@boundary
def nanmax(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = None
) -> Array:
    """The largest element that is not NaN, or NaN if there is none."""
    refuse("nanmax", out=out)
    return _nan_extreme("max", a, axis, keepdims, initial, where)


@boundary
def nanmin(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = None
) -> Array:
    """The smallest element that is not NaN, or NaN if there is none."""
    refuse("nanmin", out=out)
    return _nan_extreme("min", a, axis, keepdims, initial, where)


def _nan_position(combine: str, a: Any, axis: int | None, keepdims: bool | None) -> Array:
    x = as_value(a)
    is_best = Array(eq(x, _nan_extreme(combine, a, axis, True, None, None)._value))
    found = reductions.any(is_best, axis, keepdims=bool(keepdims))._value
    return Array(select(found, reductions.argmax(is_best, axis, keepdims=keepdims)._value, -1))


@boundary
def nanargmax(a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None) -> Array:
    """The first position of the largest element that is not NaN, or -1 if there is none."""
    refuse("nanargmax", out=out)
    return _nan_position("max", a, axis, keepdims)


@boundary
def nanargmin(a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None) -> Array:
    """The first position of the smallest element that is not NaN, or -1 if there is none."""
    refuse("nanargmin", out=out)
    return _nan_position("min", a, axis, keepdims)
