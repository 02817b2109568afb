"""Dot products, matrix products and their relatives."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.types import same_size
from polyad.core.values import Value, literal
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import many_axes, one_axis, promoted
from polyad.numpy.arguments import refuse, strong, times
from polyad.primitives.complex import conjugate
from polyad.primitives.elementwise import convert
from polyad.primitives.products import Contract, Labels
from polyad.primitives.slicing import stack, unstack
from polyad.primitives.support import broadcast_shapes, interleaved, without
from polyad.primitives.views import flat, move_axis, reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import Shape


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


def _labelled(x: Value, batch: Shape, *last: int) -> tuple[Value, Labels]:
    """Label the leading axes by their place in `batch`. One that broadcasts is dropped, not repeated."""
    leading = x.ndim - len(last)
    labels = (*range(len(batch) - leading, len(batch)), *last)
    ones = [k for k in range(leading) if x.shape[k] == 1 and batch[labels[k]] != 1]
    return reshape(x, without(x.shape, ones)), without(labels, ones)


@boundary
def dot(
    a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None, out_sharding: None = None
) -> Array:
    """Sum over the last axis of `a` and the last but one, or only, axis of `b`. Precision is always full."""
    refuse("dot", out_sharding=out_sharding)
    x, y = factors(a, b, preferred_element_type=preferred_element_type)
    if not x.ndim or not y.ndim:
        return Array(times(x, y))
    return Array(_contract(x, y, (x.ndim - 1,), (max(y.ndim - 2, 0),)))


@boundary
def matmul(
    a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None, out_sharding: None = None
) -> Array:
    """The matrix product over the last two axes, while the others broadcast. Precision is always full."""
    refuse("matmul", out_sharding=out_sharding)
    x, y = factors(a, b, preferred_element_type=preferred_element_type)
    if not x.ndim or not y.ndim:
        raise ShapeError(f"matmul takes no scalars, but got shapes {x.shape} and {y.shape}; use *")
    summed = max(y.ndim - 2, 0)
    if y.ndim <= 2 or x.ndim == 1:
        return Array(_contract(x, y, (x.ndim - 1,), (summed,)))
    if not same_size(x.shape[-1], y.shape[summed]):
        raise ShapeError(f"matmul: the inner sizes of shapes {x.shape} and {y.shape} differ")
    batch = broadcast_shapes(f"matmul of shapes {x.shape} and {y.shape}", x.shape[:-2], y.shape[:-2])
    row, middle, column = range(len(batch), len(batch) + 3)
    (x, left), (y, right) = _labelled(x, batch, row, middle), _labelled(y, batch, middle, column)
    return Array(Contract(left, right, (*range(len(batch)), row, column))(x, y))


@boundary
def outer(a: Any, b: Any, out: None = None) -> Array:
    """Each element of `a` times each of `b`, as a matrix."""
    refuse("outer", out=out)
    x, y = map(flat, promoted(a, b))
    return Array(times(reshape(x, (*x.shape, 1)), y))


@boundary
def inner(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """Sum over the last axis of each."""
    x, y = factors(a, b, preferred_element_type=preferred_element_type)
    return Array(_contract(x, y, (x.ndim - 1,), (y.ndim - 1,)) if x.ndim and y.ndim else times(x, y))


@boundary
def vdot(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """The dot product of the flattened arrays, the first of them conjugated."""
    x, y = map(flat, factors(a, b, preferred_element_type=preferred_element_type))
    return Array(_contract(conjugate(x), y, (0,), (0,)))


@boundary
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """Dot products along one axis, the first operand conjugated, while the other axes broadcast."""
    values = factors(x1, x2, preferred_element_type=preferred_element_type)
    x, y = (move_axis(z, one_axis(axis, z.ndim), z.ndim - 1) for z in values)
    if not same_size(x.shape[-1], y.shape[-1]):
        raise ShapeError(f"vecdot: shapes {values[0].shape} and {values[1].shape} differ on axis {axis}")
    batch = broadcast_shapes("vecdot", x.shape[:-1], y.shape[:-1])
    (x, left), (y, right) = (_labelled(z, batch, len(batch)) for z in (conjugate(x), y))
    return Array(Contract(left, right, tuple(range(len(batch))))(x, y))


def _at_least(function: str, x: Any, rank: int) -> Value:
    if (value := as_value(x)).ndim < rank:
        raise ShapeError(f"{function} needs an operand with {rank} or more axes, but got shape {value.shape}")
    return value


@boundary
def matvec(x1: Any, x2: Any, /) -> Array:
    """Each matrix times its vector, while the leading axes broadcast."""
    matrices, vectors = _at_least("matvec", x1, 2), _at_least("matvec", x2, 1)
    columns = matmul(Array(matrices), Array(reshape(vectors, (*vectors.shape, 1))))._value
    return Array(reshape(columns, columns.shape[:-1]))


@boundary
def vecmat(x1: Any, x2: Any, /) -> Array:
    """Each vector, conjugated, times its matrix, while the leading axes broadcast."""
    vectors, matrices = _at_least("vecmat", x1, 1), _at_least("vecmat", x2, 2)
    return matvec(Array(move_axis(matrices, matrices.ndim - 2, matrices.ndim - 1)), Array(conjugate(vectors)))


@boundary
def tensordot(
    a: Any,
    b: Any,
    axes: Any = 2,
    *,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Array:
    """Sum over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    refuse("tensordot", out_sharding=out_sharding)
    x, y = factors(a, b, preferred_element_type=preferred_element_type)
    if not np.iterable(axes):
        if not 0 <= operator.index(axes) <= min(x.ndim, y.ndim):
            raise ShapeError(f"tensordot cannot sum over {axes} axes of shapes {x.shape} and {y.shape}")
        axes = range(x.ndim - axes, x.ndim), range(axes)
    first, second = axes
    x_axes, y_axes = many_axes(first, x.ndim), many_axes(second, y.ndim)
    if len(x_axes) != len(y_axes):
        raise ShapeError(f"tensordot sums over as many axes of each operand, but got {first} and {second}")
    return Array(_contract(x, y, x_axes, y_axes))


@boundary
def kron(a: Any, b: Any) -> Array:
    """The Kronecker product: a block `b` for each element of `a`, scaled by it."""
    x, y = promoted(a, b)
    rank = max(x.ndim, y.ndim)
    blocks, sizes = ((1,) * (rank - z.ndim) + z.shape for z in (x, y))
    ones, odd = (1,) * rank, range(1, 2 * rank, 2)
    spread = times(reshape(x, interleaved(blocks, odd, ones)), reshape(y, interleaved(ones, odd, sizes)))
    return Array(reshape(spread, tuple(map(operator.mul, blocks, sizes))))


def _components(x: Value, axis: int) -> list[Value]:
    axis = one_axis(axis, x.ndim)
    if (count := pin(x.shape[axis])) not in (2, 3):
        raise ShapeError(f"cross takes vectors of 2 or 3 components, but axis {axis} of {x.type} has {count}")
    return unstack(x, axis)


@boundary
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    """The cross product. A 2-vector has a third component of 0, and two of them give the third alone."""
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = map(_components, map(strong, promoted(a, b)), (axisa, axisb))
    if len(u) == len(v) == 2:
        return Array(u[0] * v[1] - u[1] * v[0])
    u, v = ([*w, literal(0, w[0].dtype, weak=True)] for w in (u, v))
    parts = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return Array(stack(parts, one_axis(axisc, parts[0].ndim + 1)))
