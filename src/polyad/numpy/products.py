"""Dot products, matrix products and their relatives."""

from __future__ import annotations

from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.lax.operands import promoted
from polyad.numpy.arguments import flat, refuse
from polyad.primitives.elementwise import convert
from polyad.primitives.products import Contract, Labels
from polyad.primitives.support import broadcast_shapes, without
from polyad.primitives.views import reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import same_size

__all__ = ["dot", "matmul", "outer"]


def factors(*arrays: Any, preferred_element_type: Any = None) -> list[Value]:
    """The operands at the type in which they are multiplied and summed."""
    values = promoted(*arrays)
    if preferred_element_type is None:
        return values
    dtype = dtypes.canonical(preferred_element_type)
    if dtypes.promote(values[0].type[1:], (dtype, False))[0] != dtype:
        raise TypeError(f"preferred_element_type is {dtype}, which cannot hold {values[0].dtype} operands")
    return [convert(value, dtype) for value in values]


def _contract(x: Value, y: Value, x_axes: Labels, y_axes: Labels) -> Value:
    """Sum over pairs of axes. The other axes of `x` come first in the result."""
    left = tuple(range(x.ndim))
    right = tuple(x_axes[y_axes.index(k)] if k in y_axes else x.ndim + k for k in range(y.ndim))
    return Contract(left, right, without(left, x_axes) + without(right, y_axes))(x, y)


def _times(x: Value, y: Value) -> Value:
    return x & y if x.dtype == dtypes.BOOL else x * y


def dot(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """Sum over the last axis of `a` and the last but one, or only, axis of `b`. Precision is always full."""
    x, y = factors(a, b, preferred_element_type=preferred_element_type)
    if not x.ndim or not y.ndim:
        return Array(_times(x, y))
    return Array(_contract(x, y, (x.ndim - 1,), (max(y.ndim - 2, 0),)))


def matmul(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """The matrix product over the last two axes, while the others broadcast. Precision is always full."""
    x, y = factors(a, b, preferred_element_type=preferred_element_type)
    if not x.ndim or not y.ndim:
        raise ShapeError(f"matmul takes no scalars, but got shapes {x.shape} and {y.shape}; use *")
    summed = max(y.ndim - 2, 0)
    if y.ndim <= 2 or x.ndim == 1:
        return Array(_contract(x, y, (x.ndim - 1,), (summed,)))
    if not same_size(x.shape[-1], y.shape[summed]):
        raise ShapeError(f"matmul: the inner sizes of shapes {x.shape} and {y.shape} differ")
    batch = broadcast_shapes(f"matmul of shapes {x.shape} and {y.shape}", x.shape[:-2], y.shape[:-2])
    row, inner, column = range(len(batch), len(batch) + 3)

    def labelled(z: Value, *last: int) -> tuple[Value, Labels]:
        """An axis that broadcasts is dropped, so that nothing is repeated."""
        labels = (*range(len(batch) + 2 - z.ndim, len(batch)), *last)
        ones = [k for k in range(z.ndim - 2) if z.shape[k] == 1 and batch[labels[k]] != 1]
        return reshape(z, without(z.shape, ones)), without(labels, ones)

    (x, left), (y, right) = labelled(x, row, inner), labelled(y, inner, column)
    return Array(Contract(left, right, (*range(len(batch)), row, column))(x, y))


def outer(a: Any, b: Any, out: None = None) -> Array:
    """Each element of `a` times each of `b`, as a matrix."""
    refuse("outer", out=out)
    x, y = map(flat, promoted(a, b))
    return Array(_times(reshape(x, (*x.shape, 1)), y))
