"""A tree of arrays as one vector, which is what most optimisers and samplers work on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.types import ArrayType, same_shape
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.primitives.elementwise import convert
from polyad.primitives.slicing import concatenate, split_axis
from polyad.primitives.views import reshape, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import product
from polyad.trees import PARAMETERS, Structure, from_values, to_values

__all__ = ["ravel_pytree"]


@dataclass(frozen=True)
@with_boundaries
class _Unravel:
    """Compares by value, so that it can be a static argument without causing new traces."""

    structure: Structure
    leaves: tuple[ArrayType, ...]
    vector: ArrayType

    def __call__(self, vector: Any) -> Any:
        x, mixed = as_value(vector), len({leaf.dtype for leaf in self.leaves}) > 1
        if not same_shape(x.shape, self.vector.shape):
            raise ShapeError(f"this tree is made from a vector like {self.vector}, but got {x.type}")
        if mixed and x.dtype != self.vector.dtype:
            raise TypeError(f"a tree of several dtypes is made from a vector like {self.vector}, but got {x.type}")
        types = [leaf if mixed else leaf._replace(dtype=x.dtype) for leaf in self.leaves]
        return from_values(self.structure, unraveled(x, types))


@boundary
def ravel_pytree(pytree: Any) -> tuple[Array, Callable[[Any], Any]]:
    """The leaves end to end at their common dtype, and a function from such a vector back to a tree.

    If the leaves have one dtype, that function takes a vector of any dtype and keeps it.
    """
    return raveled(*to_values(pytree, "pytree", PARAMETERS))


def raveled(leaves: list[Value], structure: Structure) -> tuple[Array, Callable[[Any], Any]]:
    filled = leaves or [zeros(ArrayType((0,), dtypes.FLOAT32))]
    dtype, _ = dtypes.promote(*((x.dtype, False) for x in filled))
    vector = concatenate([reshape(convert(x, dtype), (product(x.shape),)) for x in filled], 0)
    return Array(vector), _Unravel(structure, tuple(x.type for x in leaves), vector.type)


def unraveled(vector: Value, types: Sequence[ArrayType]) -> list[Value]:
    pieces = split_axis(vector, 0, [product(type.shape) for type in types])
    return [convert(reshape(x, type.shape), type.dtype) for x, type in zip(pieces, types, strict=True)]
