"""Norms of vectors and matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from polyad.api.custom_rules import custom_jvp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.linalg import svd
from polyad.lax.operands import many_axes
from polyad.numpy import reductions
from polyad.numpy.arguments import squared_magnitude
from polyad.numpy.creation import ones_like
from polyad.numpy.elementwise import absolute, power
from polyad.numpy.logic import equal, isfinite, not_equal, where
from polyad.numpy.reductions import reduced
from polyad.numpy.shapes import moveaxis, squeeze
from polyad.primitives.arithmetic import StopGradient, sqrt
from polyad.primitives.complex import by_parts, components
from polyad.primitives.elementwise import add, convert, mul, select
from polyad.primitives.formulas import number
from polyad.shapes.errors import ShapeError

Axes = tuple[int, ...]


def _dominant(magnitudes: Array, ord: float, axes: Axes) -> Array:
    if ord > 0:
        return reductions.max(magnitudes, axes, keepdims=True, initial=0)
    return reductions.min(magnitudes, axes, keepdims=True, initial=None if math.isinf(ord) else math.inf)


def _in_units(x: Value, ord: float, axes: Axes) -> tuple[Value, Value]:
    """`x / unit` and a constant unit, in which the powers that count are within the range of floats."""
    fixed = StopGradient()(x)
    if ord != 2:
        dominant = _dominant(Array(fixed), ord, axes)
        unit = where(isfinite(dominant) & (dominant > 0), dominant, 1)._value
        return x / unit, unit
    # Usually 1, and otherwise a power of two, so that nothing is rounded.
    limits = dtypes.float_limits(x.dtype)
    plain = reduced("add", squared_magnitude(fixed), axes, keepdims=True)
    large, small = plain > float(limits.max), plain < float(limits.tiny / limits.eps)
    boost = 2.0 ** (3 * limits.maxexp // 4)
    factor, unit = (select(large, number(1 / k, plain), select(small, number(k, plain), 1)) for k in (boost, 1 / boost))
    return by_parts(lambda part: part * factor, x), unit


def _by_formula(x: Array, ord: float, axes: Axes) -> Array:
    if ord == 2:
        return Array(sqrt(reduced("add", squared_magnitude(x._value), axes, keepdims=True)))
    return power(reductions.sum(power(x, ord), axes, keepdims=True), 1 / ord)


def _share_slope(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    share, (change, growth) = _share(*primals), tangents
    return share, (change - growth * share) / primals[1]


# `part / length`. At the origin, the 0 is a choice among the slopes of a cone, whose curvature there is unbounded.
_share = custom_jvp(lambda part, length: where(equal(part, 0), 0, part / length))
_share.defjvp(_share_slope)

# 1, and a function of a norm that has no derivative at the origin.
_one_but_for_apex = custom_jvp(lambda length: ones_like(length))
_one_but_for_apex.defjvps(lambda change, _, length: where(equal(length, 0), change * math.nan, 0))
# The identity on a norm with flat faces. At the origin it has the slope of one face, or their mean, and no curvature.
_pointed = custom_jvp(lambda length: length)
_pointed.defjvps(lambda change, _, length: change * _one_but_for_apex(length))


def _plain_slope(ord: float, axes: Axes, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    length = _plain_norm(*primals, ord, axes)
    shares = [_share(Array(part), length)._value for part in components(primals[0]._value)]
    slopes = shares if ord == 2 else [power(Array(shares[0]), ord - 1)._value]
    terms = functools.reduce(add, map(mul, components(tangents[0]._value), slopes))
    return length, Array(reduced("add", terms, axes, keepdims=True))


def _rescaled(x: Array, ord: float, axes: Axes) -> Array:
    scaled, unit = _in_units(x._value, ord, axes)
    return _by_formula(Array(scaled), ord, axes) * Array(unit)


def _rescaled_slope(ord: float, axes: Axes, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The slope does not depend on the unit, so the tangent is never rescaled."""
    scaled, unit = _in_units(primals[0]._value, ord, axes)
    length, tangent = _plain_slope(ord, axes, (Array(scaled),), tangents)
    return length * Array(unit), tangent


# Both take magnitudes, unless the order is 2.
_plain_norm, _rescaled_norm = (custom_jvp(norm, nondiff_argnums=(1, 2)) for norm in (_by_formula, _rescaled))
_plain_norm.defjvp(_plain_slope)
_rescaled_norm.defjvp(_rescaled_slope)


def _of_vectors(x: Array, ord: Any, axes: Axes) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"the order of a vector norm is a number, such as 2 or pnp.inf, not {ord!r}")
    if ord is None or ord == 2:
        return cast(Array, _rescaled_norm(x, 2, axes))
    magnitudes = absolute(x)
    if ord == 0:
        return reductions.sum(not_equal(x, 0), axes, magnitudes.dtype, keepdims=True)
    if ord == 1:
        return cast(Array, _pointed(reductions.sum(magnitudes, axes, keepdims=True)))
    if math.isinf(ord):
        return cast(Array, _pointed(_dominant(magnitudes, ord, axes)))
    if abs(ord) < 1:  # Such powers stay in range by themselves, and give weight to what rescaling would lose.
        return _by_formula(magnitudes, ord, axes)
    return cast(Array, _rescaled_norm(magnitudes, ord, axes))


def _of_matrices(x: Array, ord: Any, axes: Axes) -> Array:
    if ord in (None, "fro", "f"):
        return _of_vectors(x, 2, axes)
    if ord in (2, -2, "nuc"):
        values = svd(moveaxis(x, axes, (-2, -1)), compute_uv=False)
        measured = _of_vectors(values, 1 if ord == "nuc" else ord * math.inf, (values.ndim - 1,))
        return moveaxis(measured[..., None], (-2, -1), axes)
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"there is no matrix norm of order {ord!r}")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    return _of_vectors(_of_vectors(x, 1, (summed,)), math.copysign(math.inf, ord), (compared,))


def _measure(rule: Callable[[Array, Any, Axes], Array], a: Any, ord: Any, axis: Any, keepdims: bool) -> Array:
    """Half precision is widened, since its squares overflow at 256."""
    x = as_value(a)
    dtype, axes = dtypes.inexact(x.dtype), many_axes(axis, x.ndim)
    result = rule(Array(convert(x, dtypes.FLOAT32 if dtype.itemsize == 2 else dtype)), ord, axes)
    return Array(convert((result if keepdims else squeeze(result, axes))._value, dtypes.real_part(dtype)))


@boundary
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The norm of the elements along some axes, by default all, taken as one vector."""
    return _measure(_of_vectors, x, ord, axis, keepdims)


@boundary
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of the matrices in the last two axes. The orders are "fro", "nuc", 1, 2, inf and their negatives."""
    return _measure(_of_matrices, x, ord, (-2, -1), keepdims)


@boundary
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """`vector_norm` over one axis or `matrix_norm` over two. By default, the 2-norm of all the elements."""
    count = len(many_axes(axis, as_value(x).ndim))
    if count == 1 or (axis is None and ord is None):
        return _measure(_of_vectors, x, ord, axis, keepdims)
    if count != 2:
        raise ShapeError(f"norm takes one axis or two, but got axis={axis} for {as_value(x).type}")
    return _measure(_of_matrices, x, ord, axis, keepdims)
