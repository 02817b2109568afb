"""Cutting arrays and putting them together, at positions that are known from the shapes."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.size import size_value
from polyad.core.types import ArrayType, same_shape
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import TRUE, Expr, constant, holds, read, select, variables_in, within
from polyad.ir.tensors import Tensor, Update, compute, declare
from polyad.primitives.gather import Scatter
from polyad.primitives.support import Linear, check_axes, check_same_dtype, interleaved, replaced, without
from polyad.primitives.views import ints, mapped, reshape, tangent_of
from polyad.shapes.atoms import floordiv, mod
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import Dim, Shape, estimate

# A piece of a concatenation that is this many times as long as the others together has them for borders.
_LEAST_RATIO = 16


@dataclass(frozen=True)
class Strided(Linear):
    """Between an array and evenly spaced elements of another. `shape` is the result's."""

    starts: Shape
    shape: Shape
    strides: tuple[int, ...]
    size_parameters = ("starts", "shape")

    def infer(self, x: ArrayType) -> ArrayType:
        assert len(self.shape) == x.ndim
        return x.with_shape(self.shape)

    def batch(self, size: Dim, x: Batched) -> Value:
        return type(self)((0, *self.starts), (size, *self.shape), (1, *self.strides))(x.value)


class Slice(Strided):
    """`result[i] = x[starts + strides*i]`. The caller sees to it that this stays inside `x`."""

    def evaluate(self, x: NDArray) -> NDArray:
        return self.on_numpy()(x)

    def on_numpy(self, *operands: ArrayType) -> Callable[..., NDArray]:
        cuts = zip(ints(self.starts), ints(self.shape), self.strides, strict=True)
        return operator.itemgetter(
            (*(slice(start, start + size * stride, stride) for start, size, stride in cuts), ...)
        )

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        # Padded terms fuse into one pass, which suits a stencil. Small pieces must not each cost a pass.
        if max(self.strides) > 1 or 2 * estimate(*self.shape) > estimate(*x.type.shape):
            x.add(Embed(self.starts, x.type.shape, self.strides)(cotangent))
            return
        axes = tuple(k for k, size in enumerate(self.shape) if size != x.type.shape[k])
        x.add_at(lambda total: Scatter("add", axes)(total, cotangent, *(size_value(self.starts[k]) for k in axes)))

    def lower(self, x: Tensor) -> Tensor:
        lines = list(zip(self.starts, self.strides, strict=True))
        return compute(self.shape, lambda i: x[[start + stride * i[k] for k, (start, stride) in enumerate(lines)]])


class Embed(Strided):
    """`result[starts + strides*i] = x[i]`, with zeros elsewhere. What falls outside the result is cut off."""

    def evaluate(self, x: NDArray) -> NDArray:
        return self.on_numpy(ArrayType(x.shape, x.dtype))(x)

    def on_numpy(self, *operands: ArrayType) -> Callable[..., NDArray]:
        shape, source, target = ints(self.shape), [], []
        for start, stride, size, room in zip(
            ints(self.starts), self.strides, ints(operands[0].shape), shape, strict=True
        ):
            first = max(0, -(start // stride))
            count = max(0, min(size, -((start - room) // stride)) - first)
            source.append(slice(first, first + count))
            target.append(slice(start + first * stride, start + (first + count) * stride, stride))

        def embed(x: NDArray) -> NDArray:
            result = np.zeros(shape, x.dtype)
            result[tuple(target)] = x[tuple(source)]
            return result

        return embed

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        # Give the cotangent zeros for whatever was cut off, and the rest is a slice.
        spans = tuple(size * stride for size, stride in zip(x.type.shape, self.strides, strict=True))
        aligned = Embed(tuple(-start for start in self.starts), spans, (1,) * len(spans))(cotangent)
        x.add(aligned if spans == x.type.shape else Slice((0,) * len(spans), x.type.shape, self.strides)(aligned))

    def lower(self, x: Tensor) -> Tensor:
        def element(i: Shape) -> Expr:
            inside, indices = TRUE, []
            for index, start, stride, size in zip(i, self.starts, self.strides, x.shape, strict=True):
                inside &= within(index - start, size * stride) & holds(-mod(index - start, stride))
                indices.append(floordiv(index - start, stride))
            return select(inside, read(x, indices, inside), 0)

        return compute(self.shape, element)


@dataclass(frozen=True)
class Concatenate(Primitive):
    axis: int

    def infer(self, *pieces: ArrayType) -> ArrayType:
        first = pieces[0]
        check_axes("concatenate", [self.axis], first.ndim)
        check_same_dtype("concatenate", *pieces)
        for piece in pieces:
            if piece.ndim != first.ndim or not same_shape(*(without(p.shape, [self.axis]) for p in (piece, first))):
                raise ShapeError(f"cannot concatenate shapes {first.shape} and {piece.shape} along axis {self.axis}")
        return ArrayType(self._shape([p.shape for p in pieces]), first.dtype, all(p.weak for p in pieces))

    def _starts(self, shapes: Sequence[Shape]) -> list[Dim]:
        return list(itertools.accumulate((shape[self.axis] for shape in shapes), operator.add, initial=0))

    def _shape(self, shapes: Sequence[Shape]) -> Shape:
        return replaced(shapes[0], self.axis, self._starts(shapes)[-1])

    def evaluate(self, *pieces: NDArray) -> NDArray:
        return np.concatenate(pieces, self.axis)

    def jvp(self, *pieces: Dual) -> Dual:
        return Dual(self(*(piece.primal for piece in pieces)), self(*map(tangent_of, pieces)))

    def transpose(self, cotangent: Value, *pieces: Value | Accumulator) -> None:
        for piece, start in zip(pieces, self._starts([p.type.shape for p in pieces]), strict=False):
            if isinstance(piece, Accumulator):
                piece.add(slice_axis(cotangent, self.axis, start, piece.type.shape[self.axis]))

    def batch(self, size: Dim, *pieces: Batched) -> Value:
        return Concatenate(self.axis + 1)(*(mapped(size, piece) for piece in pieces))

    def lower(self, *pieces: Tensor) -> Tensor:
        shapes = [piece.shape for piece in pieces]
        sizes = sorted(estimate(shape[self.axis]) for shape in shapes)
        if len(pieces) <= 3 and sizes[-1] >= _LEAST_RATIO * sum(sizes[:-1]):
            return compute(self._shape(shapes), functools.partial(self._bordered, pieces))
        result = declare(self._shape(shapes), pieces[0].dtype)
        for piece, start in zip(pieces, self._starts(shapes), strict=False):
            target = replaced(piece.indices, self.axis, piece.indices[self.axis] + start)
            result.updates.append(Update(variables_in(piece.indices), target, piece[piece.indices]))
        return result

    def _bordered(self, pieces: Sequence[Tensor], i: Shape) -> Expr:
        """One long piece between short ones, as an expression, so that it can be inlined as padding is."""
        starts, index = self._starts([piece.shape for piece in pieces]), i[self.axis]
        main = max(range(len(pieces)), key=lambda k: estimate(pieces[k].shape[self.axis]))
        result: Expr = constant(0, pieces[0].dtype)
        for k in sorted(range(len(pieces)), key=lambda k: k == main):
            inside = within(index - starts[k], pieces[k].shape[self.axis])
            result = select(inside, read(pieces[k], replaced(i, self.axis, index - starts[k]), inside), result)
        return result


def slice_axis(x: Value, axis: int, start: Dim, size: Dim) -> Value:
    if (start, size) == (0, x.shape[axis]):
        return x
    return Slice(replaced((0,) * x.ndim, axis, start), replaced(x.shape, axis, size), (1,) * x.ndim)(x)


def pad_axis(x: Value, axis: int, low: Dim, high: Dim) -> Value:
    """Add zeros at the ends of one axis. A negative amount cuts."""
    shape = replaced(x.shape, axis, x.shape[axis] + low + high)
    return Embed(replaced((0,) * x.ndim, axis, low), shape, (1,) * x.ndim)(x)


def concatenate(pieces: Sequence[Value], axis: int) -> Value:
    return pieces[0] if len(pieces) == 1 and 0 <= axis < pieces[0].ndim else Concatenate(axis)(*pieces)


def stack(pieces: Sequence[Value], axis: int) -> Value:
    return concatenate([reshape(x, interleaved(x.shape, [axis], [1])) for x in pieces], axis)


def unstack(x: Value, axis: int) -> list[Value]:
    shape = without(x.shape, [axis])
    return [reshape(slice_axis(x, axis, k, 1), shape) for k in range(pin(x.shape[axis]))]


def split_axis(x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    """Consecutive pieces of these sizes."""
    starts = itertools.accumulate(sizes, operator.add, initial=0)
    return [slice_axis(x, axis, start, size) for start, size in zip(starts, sizes, strict=False)]
