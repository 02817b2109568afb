"""Primitives that show the same elements under other indices. They compile to no code at all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.types import ArrayType, same_size, witness_type
from polyad.core.values import NDArray, Value, literal
from polyad.ir.expressions import DType, convert, index_value
from polyad.ir.layout import reshaped
from polyad.ir.tensors import Tensor, compute
from polyad.primitives.support import Linear, check_axes, shifted
from polyad.shapes.capacity import check_possible
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import Dim, Shape, product


def ints(shape: Shape) -> tuple[int, ...]:
    return shape if {int}.issuperset(map(type, shape)) else tuple(map(pin, shape))  # type: ignore[return-value]


@dataclass(frozen=True)
class Broadcast(Linear):
    """Repeat an array. Its axis k becomes `axes[k]` of the result, where it has the same size or size 1."""

    shape: Shape
    axes: tuple[int, ...]
    size_parameters = ("shape",)

    def infer(self, x: ArrayType) -> ArrayType:
        check_axes("broadcast", self.axes, len(self.shape))
        placed = len(self.axes) == x.ndim and list(self.axes) == sorted(self.axes)
        fits = (n == 1 or same_size(n, self.shape[axis]) for n, axis in zip(x.shape, self.axes, strict=True))
        if not placed or not all(fits):
            raise ShapeError(f"cannot broadcast shape {x.shape} to {self.shape} along axes {self.axes}")
        return x.with_shape(self.shape)

    def evaluate(self, x: NDArray) -> NDArray:
        shape, strides = ints(self.shape), [0] * len(self.shape)
        if not x.flags.c_contiguous or x.dtype.kind == "V":
            sizes = dict(zip(self.axes, x.shape, strict=True))
            return np.broadcast_to(x.reshape([sizes.get(k, 1) for k in range(len(shape))]), shape)
        for axis, size, stride in zip(self.axes, x.shape, x.strides, strict=True):
            strides[axis] = stride * (size != 1)
        return np.ndarray(shape, x.dtype, x, 0, strides)  # A quarter of the time.

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        sizes = dict(zip(self.axes, x.type.shape, strict=True))
        x.add(cotangent, tuple(sizes.get(k, 1) for k in range(len(self.shape))))

    def batch(self, size: Dim, x: Batched) -> Value:
        return Broadcast((size, *self.shape), (0, *shifted(self.axes)))(x.value)

    def lower(self, x: Tensor) -> Tensor:
        return compute(self.shape, lambda i: x[[i[axis] for axis in self.axes]])


@dataclass(frozen=True)
class Reshape(Linear):
    shape: Shape
    size_parameters = ("shape",)

    def infer(self, x: ArrayType) -> ArrayType:
        if not same_size(product(x.shape), product(self.shape)):
            raise ShapeError(f"cannot reshape an array of shape {x.shape} to {self.shape}")
        return x.with_shape(self.shape)

    def evaluate(self, x: NDArray) -> NDArray:
        return x.reshape(ints(self.shape))

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(reshape(cotangent, x.type.shape))

    def batch(self, size: Dim, x: Batched) -> Value:
        return reshape(x.value, (size, *self.shape))

    def lower(self, x: Tensor) -> Tensor:
        return compute(self.shape, lambda i: x[reshaped(i, self.shape, x.shape)])


@dataclass(frozen=True)
class Transpose(Linear):
    permutation: tuple[int, ...]

    def infer(self, x: ArrayType) -> ArrayType:
        if sorted(self.permutation) != list(range(x.ndim)):
            raise ShapeError(f"transpose: {self.permutation} is not a permutation of the axes of {x}")
        return x.with_shape(tuple(x.shape[axis] for axis in self.permutation))

    def evaluate(self, x: NDArray) -> NDArray:
        return x.transpose(self.permutation)

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(transpose(cotangent, inverse(self.permutation)))

    def batch(self, size: Dim, x: Batched) -> Value:
        return transpose(x.value, (0, *shifted(self.permutation)))

    def lower(self, x: Tensor) -> Tensor:
        shape = tuple(x.shape[axis] for axis in self.permutation)
        return compute(shape, lambda i: x[[i[axis] for axis in inverse(self.permutation)]])


@dataclass(frozen=True)
class Flip(Linear):
    """Reverse some axes. It is its own transpose."""

    axes: tuple[int, ...]

    def infer(self, x: ArrayType) -> ArrayType:
        check_axes("rev", self.axes, x.ndim)
        return x

    def evaluate(self, x: NDArray) -> NDArray:
        return np.flip(x, self.axes)

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(self(cotangent))

    def batch(self, size: Dim, x: Batched) -> Value:
        return Flip(shifted(self.axes))(x.value)

    def lower(self, x: Tensor) -> Tensor:
        return compute(x.shape, lambda i: x[[n - 1 - i[k] if k in self.axes else i[k] for k, n in enumerate(x.shape)]])


@dataclass(frozen=True)
class Iota(Primitive):
    """0, 1, ..., size - 1."""

    size: Dim
    dtype: DType
    size_parameters = ("size",)

    def infer(self) -> ArrayType:
        return ArrayType((self.size,), self.dtype)

    def evaluate(self) -> NDArray:
        check_possible((pin(self.size),))  # Near 2**63, NumPy gives an empty range.
        return np.arange(pin(self.size)).astype(self.dtype, copy=False)

    def lower(self) -> Tensor:
        return compute((self.size,), lambda i: convert(index_value(i[0]), self.dtype))


def inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def reshape(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else Reshape(shape)(x)


def flat(x: Value) -> Value:
    return reshape(x, (product(x.shape),))


def transpose(x: Value, permutation: Sequence[int]) -> Value:
    return x if list(permutation) == list(range(x.ndim)) else Transpose(tuple(permutation))(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return transpose(x, order)


def broadcast_to(x: Value, shape: Shape) -> Value:
    if x.shape == shape:
        return x
    if x.ndim > len(shape):
        raise ShapeError(f"cannot broadcast shape {x.shape} to {shape}")
    return Broadcast(shape, tuple(range(len(shape) - x.ndim, len(shape))))(x)


def iota(shape: Shape, axis: int, dtype: DType) -> Value:
    """Each element's index along one axis."""
    line = Iota(shape[axis], dtype)()
    return line if len(shape) == 1 else Broadcast(shape, (axis,))(line)


def full(type: ArrayType, number: Any) -> Value:
    return broadcast_to(literal(number, type.dtype, type.weak), type.shape)


def zeros(type: ArrayType) -> Value:
    return full(type, 0)


def witness(size: Dim) -> Value:
    return zeros(witness_type(size))


def tangent_of(x: Dual) -> Value:
    """The tangent as an array, even if it is zero."""
    return zeros(x.primal.type) if x.tangent is None else x.tangent


def mapped(size: Dim, x: Batched) -> Value:
    """The value with a batch axis, whether or not it had one."""
    return x.value if x.mapped else broadcast_to(x.value, (size, *x.value.shape))
