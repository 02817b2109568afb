"""Reductions with a fixed combiner, and the positions of extremes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.lax.conversion import given_dtype
from polyad.lax.operands import many_axes, one_axis, unsharded
from polyad.primitives.checks import narrowed, require
from polyad.primitives.combiners import COMBINERS
from polyad.primitives.complex import complex_, imag, real
from polyad.primitives.elementwise import eq, ne, select
from polyad.primitives.reductions import ArgReduce, keep_axes, reduce_axes
from polyad.primitives.support import check_kind
from polyad.shapes.errors import ShapeError


def complex_extreme(combine: str, z: Value, axes: Sequence[int]) -> Value:
    """By real part and then imaginary part. Only full ties share the slope."""
    x, y = real(z), imag(z)
    worst = -np.inf if combine == "max" else np.inf
    best_x = reduce_axes(combine, x, axes)
    leading = eq(x, keep_axes(best_x, axes)) | ne(z, z)
    best_y = reduce_axes(combine, select(leading, y, worst), axes)
    chosen = leading & eq(y, keep_axes(best_y, axes)) | ne(z, z)
    return complex_(reduce_axes(combine, select(chosen, x, worst), axes), best_y)


def _reduce(name: str, combine: str, operand: Any, axes: Sequence[int]) -> Array:
    x = as_value(operand)
    axes = sorted(many_axes(tuple(axes), x.ndim))
    if combine in ("max", "min") and x.dtype.kind == "c":
        return Array(complex_extreme(combine, x, axes))
    check_kind(name, x.type, COMBINERS[combine][1])
    return Array(reduce_axes(combine, x, axes))


@boundary
def reduce_sum(operand: Any, axes: Sequence[int], *, out_sharding: None = None) -> Array:
    """The sum over `axes`, in the operand's dtype."""
    unsharded("reduce_sum", out_sharding)
    return _reduce("reduce_sum", "add", operand, axes)


def _reduction(name: str, combine: str, doc: str) -> Callable[..., Array]:
    def function(operand: Any, axes: Sequence[int]) -> Array:
        return _reduce(name, combine, operand, axes)

    return named_boundary(function, name, doc)


reduce_prod = _reduction("reduce_prod", "mul", "The product over `axes`, in the operand's dtype.")
reduce_max = _reduction(
    "reduce_max",
    "max",
    "The maximum over `axes`, or the lowest value of the dtype if they are empty. Ties share the slope.",
)
reduce_min = _reduction(
    "reduce_min",
    "min",
    "The minimum over `axes`, or the highest value of the dtype if they are empty. Ties share the slope.",
)
reduce_and = _reduction("reduce_and", "and", "The bitwise and over `axes`.")
reduce_or = _reduction("reduce_or", "or", "The bitwise or over `axes`.")
reduce_xor = _reduction("reduce_xor", "xor", "The bitwise exclusive or over `axes`.")


def _position(name: str, combine: str, doc: str) -> Callable[..., Array]:
    def function(operand: Any, axis: int, index_dtype: Any) -> Array:
        x = as_value(operand)
        axis, dtype = one_axis(axis, x.ndim), given_dtype(name, index_dtype)
        if dtype.kind not in "iu":
            raise TypeError(f"{name}: index_dtype must be an integer type, but got {dtype}")
        require([1, x.shape[axis]], ShapeError, f"{name} needs a non-empty axis, but axis {axis} of {x.type} is empty")
        return Array(narrowed(name, ArgReduce(combine, axis)(x), x.shape[axis], dtype, "use a wider index_dtype"))

    return named_boundary(function, name, doc)


argmax = _position("argmax", "max", "The first position of the maximum along `axis`, or of the first NaN.")
argmin = _position("argmin", "min", "The first position of the minimum along `axis`, or of the first NaN.")
