"""The type of an array: its shape, which may be symbolic, and its elements. And whether two types agree."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.ir.expressions import DType
from polyad.shapes.guards import sizes_agree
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


def same_size(a: Dim, b: Dim) -> bool:
    """Whether two sizes agree, for a rule that fails if they do not. It may leave a check for run time."""
    if a == b or (isinstance(a, int) and isinstance(b, int)):
        return a == b
    if (answer := sizes_agree(a, b)) is None:
        hooks.require_equal_sizes(a, b)
    return answer is not False


def same_shape(a: Shape, b: Shape) -> bool:
    return a == b or (len(a) == len(b) and all(map(same_size, a, b)))
