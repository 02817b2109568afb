"""Norms of vectors and matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from polyad import lax
from polyad.api.custom_rules import custom_jvp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.lax.operands import many_axes
from polyad.numpy import reductions
from polyad.numpy.arguments import squared_magnitude
from polyad.numpy.elementwise import absolute, power
from polyad.numpy.logic import isfinite, not_equal, where
from polyad.numpy.reductions import reduced
from polyad.numpy.shapes import squeeze
from polyad.primitives.arithmetic import sqrt
from polyad.primitives.complex import imag, real
from polyad.primitives.elementwise import add, convert, scale, select, unscale
from polyad.primitives.formulas import is_complex, number
from polyad.shapes.errors import ShapeError

__all__ = ["matrix_norm", "norm", "vector_norm"]

Axes = tuple[int, ...]


def _length(x: Value, axes: Axes) -> Value:
    """The 2-norm. Where the squares would overflow or underflow, it rescales by a power of two."""
    limits = dtypes.float_limits(x.dtype)
    plain = reduced("add", squared_magnitude(x), axes, keepdims=True)
    large, small = plain > float(limits.max), plain < float(limits.tiny / limits.eps)
    boost = 2.0 ** (3 * limits.maxexp // 4)
    factor, inverse = (
        select(large, number(1 / k, plain), select(small, number(k, plain), 1)) for k in (boost, 1 / boost)
    )
    scaled = [part * factor for part in _parts(x)]
    squares = functools.reduce(add, map(squared_magnitude, scaled))
    return sqrt(reduced("add", squares, axes, keepdims=True)) * inverse


@functools.partial(custom_jvp, nondiff_argnums=(1,))
def _two_norm(x: Array, axes: Axes) -> Array:
    return Array(_length(x._value, axes))


@_two_norm.defjvp
def _two_norm_jvp(axes: Axes, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The slope is the unit vector, which needs no rescaling."""
    length = _two_norm(*primals, axes)
    pairs = zip(_parts(tangents[0]._value), _parts(primals[0]._value), strict=True)
    terms = functools.reduce(add, (scale(tangent, unscale(x, length._value)) for tangent, x in pairs))
    return length, Array(reduced("add", terms, axes, keepdims=True))


def _parts(x: Value) -> tuple[Value, ...]:
    return (real(x), imag(x)) if is_complex(x) else (x,)


def _of_vectors(x: Array, ord: Any, axes: Axes) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"the order of a vector norm is a number, such as 2 or pnp.inf, not {ord!r}")
    if ord is None or ord == 2:
        return cast(Array, _two_norm(x, axes))
    magnitudes = absolute(x)
    if ord == 0:
        return reductions.sum(not_equal(x, 0), axes, magnitudes.dtype, keepdims=True)
    if ord == 1:
        return reductions.sum(magnitudes, axes, keepdims=True)
    if ord > 0:
        dominant = reductions.max(magnitudes, axes, keepdims=True, initial=0)
    else:
        initial = None if math.isinf(ord) else math.inf
        dominant = reductions.min(magnitudes, axes, keepdims=True, initial=initial)
    if math.isinf(ord):
        return dominant
    # In units of the element that counts most, no power is above 1.
    unit: Array = lax.stop_gradient(where(isfinite(dominant) & (dominant > 0), dominant, 1))
    return power(reductions.sum(power(magnitudes / unit, ord), axes, keepdims=True), 1 / ord) * unit


def _of_matrices(x: Array, ord: Any, axes: Axes) -> Array:
    if ord in (None, "fro", "f"):
        return _of_vectors(x, 2, axes)
    if ord in (2, -2, "nuc"):
        raise NotImplementedError(f"the matrix norm of order {ord!r} needs singular values, which polyad lacks")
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


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The norm of the elements along some axes, by default all, taken as one vector."""
    return _measure(_of_vectors, x, ord, axis, keepdims)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of the matrices in the last two axes. The orders are "fro", 1, -1, inf and -inf."""
    return _measure(_of_matrices, x, ord, (-2, -1), keepdims)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """`vector_norm` over one axis or `matrix_norm` over two. By default, the 2-norm of all the elements."""
    count = len(many_axes(axis, as_value(x).ndim))
    if count == 1 or (axis is None and ord is None):
        return _measure(_of_vectors, x, ord, axis, keepdims)
    if count != 2:
        raise ShapeError(f"norm takes one axis or two, but got axis={axis} for {as_value(x).type}")
    return _measure(_of_matrices, x, ord, axis, keepdims)
