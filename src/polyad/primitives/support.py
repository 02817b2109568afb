"""What the rules of many primitives share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from polyad.core.primitive import Dual, Primitive
from polyad.core.types import ArrayType, same_size
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import depends_on_data
from polyad.shapes.polynomial import Dim, Shape

T = TypeVar("T")

_KIND_NAMES = {"b": "boolean", "i": "signed integer", "u": "unsigned integer", "f": "floating", "c": "complex"}


class Linear(Primitive):
    """Linear in its first operand. Any others are indices."""

    def jvp(self, x: Dual, *indices: Dual) -> Dual:
        assert x.tangent is not None
        rest = [index.primal for index in indices]
        return Dual(self(x.primal, *rest), self(x.tangent, *rest))


class WithoutSlope:
    """For a primitive whose results do not move when its operands do."""

    def jvp(self: Any, *operands: Dual) -> Any:
        results = [Dual(result, None) for result in self.bind(*(operand.primal for operand in operands))]
        return results if self.multiple_results else results[0]


def check_kind(name: str, x: ArrayType, kinds: str) -> None:
    if x.kind not in kinds:
        raise TypeError(f"{name} takes {' or '.join(map(_KIND_NAMES.__getitem__, kinds))} arrays, but got {x}")


def check_same_dtype(name: str, *operands: ArrayType) -> None:
    for operand in operands[1:]:
        if operand.dtype != operands[0].dtype:
            raise TypeError(f"{name} takes operands of one dtype, but got {', '.join(map(str, operands))}")


def check_axes(name: str, axes: Sequence[int], ndim: int) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < ndim for axis in axes):
        raise ShapeError(f"{name}: {tuple(axes)} are not distinct axes of an array with {ndim} dimensions")


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    """NumPy's rule. A symbolic size broadcasts against 1, and is never itself taken for 1."""
    longest = max(shapes, key=len, default=())
    if all(shape == longest or not shape for shape in shapes):
        return longest
    result: list[Dim] = list(longest)
    for shape in shapes:
        for axis, size in enumerate(shape, len(longest) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size != 1 and not same_size(size, result[axis]):
                raise ShapeError(f"{name}: shapes {' and '.join(map(str, shapes))} do not broadcast together")
            elif size != 1 and depends_on_data(result[axis]) and not depends_on_data(size):
                result[axis] = size  # They are equal, and this one may be known outside a loop too.
    return tuple(result)


def without(items: Sequence[T], positions: Sequence[int]) -> tuple[T, ...]:
    return tuple(item for position, item in enumerate(items) if position not in positions)


def replaced(items: Sequence[T], position: int, item: T) -> tuple[T, ...]:
    return (*items[:position], item, *items[position + 1 :])


def interleaved(items: Sequence[T], positions: Sequence[int], others: Sequence[T]) -> tuple[T, ...]:
    """The inverse of `without`: `others` go at `positions`, and `items` fill the rest."""
    placed, rest = dict(zip(positions, others, strict=True)), iter(items)
    return tuple(placed[k] if k in placed else next(rest) for k in range(len(items) + len(others)))


def shifted(axes: Sequence[int]) -> tuple[int, ...]:
    """The same axes behind a batch axis."""
    return tuple(axis + 1 for axis in axes)
