"""Evenly spaced values. Their number may be a size, or depend on data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import Size, as_dim, size_value
from polyad.core.trace import Tracer, context
from polyad.core.values import Concrete, Literal, Value, contents, literal
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.lax.conversion import converted
from polyad.lax.operands import fits, is_oversized, one_axis, promoted
from polyad.numpy.arguments import placed, refuse, requested_shape
from polyad.primitives import arithmetic, views
from polyad.primitives.checks import bind_size, check
from polyad.primitives.elementwise import convert, eq, select
from polyad.shapes.atoms import floordiv
from polyad.shapes.guards import at_least, larger, scope_of
from polyad.shapes.polynomial import Dim


def _as_whole(bound: Any) -> Dim | None:
    if isinstance(bound, float | np.floating):
        return int(bound) if bound.is_integer() else None
    return as_dim(bound) if isinstance(bound, int | np.integer | Size) else None


def _traced_length(start: Value, stop: Value, step: Value) -> Dim:
    if start.type.kind == "f":
        quotient = arithmetic.ceil((stop - start) / step)
        count, endless = convert(quotient, dtypes.INT64), ~arithmetic.is_finite(quotient)
    elif _is_constant(start, 0) and _is_constant(step, 1):
        return bind_size(arithmetic.maximum(stop, 0), "length")
    else:
        low, high = select(step > 0, start, stop), select(step > 0, stop, start)
        span = select(high > low, high - low, 0)
        check(span < 0, high, OverflowError, "arange: the distance between its bounds does not fit in 64 bits")
        if _is_constant(step, 1):
            return bind_size(arithmetic.maximum(span, 0), "length")
        count, endless = select(span > 0, arithmetic.absolute((span - 1) / step) + 1, 0), eq(step, 0)
    check(endless, count, ValueError, "arange has a zero step or no finite length")
    return bind_size(arithmetic.maximum(count, 0), "length")


def _ordered(given: list[Value], working: DType) -> list[Value]:
    """Bounds of uint64 are moved down by 2**63, which keeps their order and their distance."""
    start, stop, step = (convert(x, working) for x in given)
    shift = working == dtypes.INT64 and any(x.dtype == np.uint64 for x in given[:2])
    return [start + -(1 << 63), stop + -(1 << 63), step] if shift else [start, stop, step]


def _exact(bound: Any) -> Value:
    """A bound as it was given. With 32-bit types, `as_value` would round 0.01 down, and a range would gain a point."""
    if isinstance(bound, int | float | np.generic | np.ndarray) and not np.ndim(bound):
        return literal(bound, np.asarray(bound).dtype, weak=type(bound) in (int, float))
    return as_value(bound.stand_in() if isinstance(bound, Size) else bound)


def _range_length(bounds: list[Any], working: DType) -> Dim:
    first, last, stride = map(_as_whole, bounds)
    if first is not None and last is not None and isinstance(stride, int) and stride:
        return larger(-floordiv(first - last, stride), 0)
    given = list(map(_exact, bounds))
    if any(x.type.kind == "f" and x.dtype.itemsize < 8 for x in given):
        working = dtypes.FLOAT32  # As in NumPy. This rounds 1 / float32(0.01) to 100.
    if any(isinstance(x, Tracer) for x in given):
        key = tuple(x.data.item() if isinstance(x, Concrete) else x for x in given)
        length: Dim = context.trace.remembered(("arange", key), lambda: _traced_length(*_ordered(given, working)))
        return length
    start, stop, step = (contents(x).item() for x in given)
    if step == 0:
        raise ZeroDivisionError("the step of arange is zero")
    if working == dtypes.INT64:
        return len(range(start, stop, step))
    with np.errstate(all="ignore"):
        quotient = (working.type(stop) - working.type(start)) / working.type(step)
    if not math.isfinite(quotient):
        raise ValueError(f"arange from {start} to {stop} in steps of {step} has no finite length")
    return max(math.ceil(quotient), 0)


@boundary
def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, out_sharding: None = None
) -> Array:
    """Evenly spaced values in `[start, stop)`. Under `jit`, the bounds may be sizes or traced scalars."""
    refuse("arange", out_sharding=out_sharding)
    bounds = [*((0, start) if stop is None else (start, stop)), 1 if step is None else step]
    # Given a dtype, a Python integer need not fit the default one.
    values = promoted(*(0 if type(x) is int and dtype is not None and fits(x, dtypes.INT64) else x for x in bounds))
    if any(value.ndim for value in values) or values[0].type.kind == "c":
        raise TypeError(f"arange takes real scalars, but got {', '.join(str(x.type) for x in values)}")
    if dtype is None and values[0].dtype == dtypes.INT32:
        for bound in bounds[:2]:
            if isinstance(bound, Size):
                _require_32_bits(as_dim(bound))
    dtype = values[0].dtype if dtype is None else dtypes.canonical(dtype)
    # Narrow floats cannot count far, and a bound such as 0.1 is not what they hold.
    working = dtypes.FLOAT64 if values[0].type.kind == "f" else dtypes.INT64
    first, stride = (convert(as_value(x) if isinstance(x, Size) else _exact(x), working) for x in bounds[::2])
    length = _range_length(bounds, working)
    if _is_constant(first, 0) and _is_constant(stride, 1):
        return placed("arange", Array(views.iota((length,), 0, dtype)), device)
    return placed("arange", Array(convert(first + views.iota((length,), 0, working) * stride, dtype)), device)


def _require_32_bits(size: Dim) -> None:
    """An automatic size is guarded, which costs compiled code nothing."""
    most, scope = 2**31 - 1, scope_of(size)
    if not (scope and scope.observed and at_least(most, size)):
        value = convert(size_value(size), dtypes.INT64)
        check(value > most, value, OverflowError, "arange: the size {0} does not fit in int32")


def _is_constant(x: Value, number: int) -> bool:
    return type(x) is Literal and bool(x.data == number)


@boundary
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop` on a new axis; with `retstep`, the spacing too."""
    (count,) = requested_shape((num,))
    first, last = promoted(*(float(x) if is_oversized(x) else x for x in (start, stop)), inexact=True)
    dtype = first.dtype if dtype is None else dtypes.canonical(dtype)
    working = dtypes.promote((first.dtype, first.type.weak), (dtype, False), (dtypes.FLOAT32, False))[0]
    working = dtypes.promote((working, False), (dtypes.inexact(dtype), False))[0]
    if dtypes.kind(dtype) in "iu" and working == dtypes.FLOAT32:  # A point just below a whole number would lose 1.
        first, last, working = converted(start, dtypes.FLOAT64), converted(stop, dtypes.FLOAT64), dtypes.FLOAT64
    first, last = convert(first, working), convert(last, working)
    span, gaps = last - first, size_value(count - bool(endpoint))
    step = span / convert(arithmetic.maximum(gaps, 1), working)
    position = views.reshape(views.iota((count,), 0, dtypes.INT64), (count, *[1] * span.ndim))
    points = convert(position, working) * step + first
    if endpoint:
        points = select(eq(position, gaps) & (gaps > 0), last, points)
    if dtypes.kind(dtype) in "iu":
        points = arithmetic.floor(points)
    result = placed("linspace", Array(convert(views.move_axis(points, 0, one_axis(axis, points.ndim)), dtype)), device)
    if not retstep:
        return result
    return result, Array(convert(select(gaps > 0, step, math.nan), dtypes.inexact(dtype)))
