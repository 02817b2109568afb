"""Means and variances."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.types import same_shape
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.lax.operands import many_axes, promoted
from polyad.lax.over_rows import on_axes
from polyad.numpy.arguments import refuse, squared_magnitude
from polyad.numpy.reductions import mask_for, reduced
from polyad.primitives.arithmetic import sqrt
from polyad.primitives.combiners import at_least_single
from polyad.primitives.elementwise import convert, select
from polyad.primitives.support import interleaved
from polyad.primitives.views import broadcast_to, inverse, reshape, transpose
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import Guard, decide
from polyad.shapes.polynomial import Shape, product


def _count(x: Value, axis: Any, keepdims: bool, where: Any) -> Value:
    if where is None:
        return size_value(product([x.shape[k] for k in many_axes(axis, x.ndim)]))
    return reduced("add", convert(mask_for(x, where), dtypes.INT64), axis, keepdims)


def _mean(x: Value, axis: Any, keepdims: bool, where: Any) -> Value:
    total = reduced("add", x, axis, keepdims, where=where)
    return total / convert(_count(x, axis, keepdims, where), x.dtype)


@on_axes
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Array:
    """The mean over some axes, by default all. That of nothing is NaN."""
    refuse("mean", out=out)
    x = as_value(a)
    result = dtypes.inexact(x.dtype) if dtype is None else dtypes.canonical(dtype)
    working = at_least_single(result if dtypes.is_inexact(result) else dtypes.default("f"))
    return Array(convert(_mean(convert(x, working), axis, keepdims, where), result))


def aligned_weights(function: str, w: Value, shape: Shape, axes: tuple[int, ...]) -> Value:
    if w.ndim == len(shape):
        # If `axes` are all the axes in another order, there are two readings, and only the sizes tell which.
        ambiguous = len(axes) == len(shape) and list(axes) != sorted(axes)
        if not ambiguous or all(decide(Guard(m - n, "==")) for m, n in zip(w.shape, shape, strict=True)):
            axes = tuple(range(len(shape)))
    if not same_shape(w.shape, tuple(shape[k] for k in axes)):
        raise ShapeError(f"{function}: weights of shape {w.shape} do not fit axes {axes} of shape {shape}")
    w = transpose(w, inverse(axes))
    return reshape(w, interleaved([1] * (len(shape) - len(axes)), sorted(axes), w.shape))


@boundary
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False) -> Any:
    """The weighted mean; with `returned`, the total weight too. `weights` fits `a` or just its `axis`."""
    x, w = promoted(a, True if weights is None else weights, inexact=True)
    axes = many_axes(axis, x.ndim)
    if weights is not None:
        w = aligned_weights("average", w, x.shape, axes)
    dtype, working = x.dtype, at_least_single(x.dtype)
    x, w = convert(x, working), broadcast_to(convert(w, working), x.shape)
    total = reduced("add", w, axes, keepdims)
    result = Array(convert(reduced("add", x * w, axes, keepdims) / total, dtype))
    return (result, Array(convert(total, dtype))) if returned else result


def _spread(a: Any, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, centre: Any, root: bool) -> Array:
    x = as_value(a)
    result = dtypes.real_part(dtypes.inexact(x.dtype)) if dtype is None else dtypes.canonical(dtype)
    if dtypes.kind(result) != "f":
        raise TypeError(f"a variance or standard deviation has a real floating dtype, not {result}")
    x = convert(x, at_least_single(dtypes.promote((dtypes.inexact(x.dtype), False), (result, False))[0]))
    middle = _mean(x, axis, True, where) if centre is None else convert(as_value(centre), x.dtype)
    deviations = x - broadcast_to(middle, x.shape)
    if where is not None:  # Before squaring, so that what is left out has no part in any derivative.
        deviations = select(mask_for(x, where), deviations, 0)
    total = reduced("add", squared_magnitude(deviations), axis, keepdims)
    freedom = convert(_count(x, axis, keepdims, where), total.dtype) - convert(as_value(ddof), total.dtype)
    variance = total / select(freedom > 0, freedom, math.nan)
    return Array(convert(sqrt(variance) if root else variance, result))


def _public(name: str, doc: str, root: bool) -> Callable[..., Array]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = None,
        mean: Any = None,
        correction: Any = None,
    ) -> Array:
        refuse(name, out=out)
        if correction is not None and not (type(ddof) is int and ddof == 0):
            raise ValueError("ddof and correction are the same argument; give one")
        return _spread(a, axis, dtype, ddof if correction is None else correction, keepdims, where, mean, root)

    return on_axes(named_boundary(function, name, doc))


var = _public(
    "var",
    "The sum of squared deviations from the mean over `count - ddof`, or NaN if that is not positive.",
    root=False,
)
std = _public("std", "The square root of `var`.", root=True)
