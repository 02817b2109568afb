"""The type of an array: its shape, which may be symbolic, and its elements."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from polyad.core import dtypes
from polyad.ir.expressions import DType
from polyad.shapes.guards import same_shape
from polyad.shapes.polynomial import Dim, Shape, Symbol, substitute


class ArrayType(NamedTuple):
    """A `weak` array stands for Python numbers, and takes the precision of whatever it meets."""

    shape: Shape
    dtype: DType
    weak: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def kind(self) -> str:
        return dtypes.kind(self.dtype)

    def with_shape(self, shape: Shape) -> ArrayType:
        return ArrayType(shape, self.dtype, self.weak)

    def with_sizes(self, sizes: Mapping[Symbol, Dim]) -> ArrayType:
        return self.with_shape(tuple(substitute(dim, sizes) for dim in self.shape)) if sizes else self

    def matches(self, other: ArrayType) -> bool:
        """Equal but for weakness, which matters only to promotion."""
        return self.dtype == other.dtype and same_shape(self.shape, other.shape)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


def witness_type(size: Dim) -> ArrayType:
    """An array with no elements, which carries a size where only arrays can go."""
    return ArrayType((size, 0), dtypes.BOOL)
