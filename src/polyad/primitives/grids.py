"""Arrays that are made from their own indices: a polynomial on a grid, and the identity."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.evaluation import evaluate_index
from polyad.ir.expressions import DType, IndexVariable, constant, index_value, index_variables, variables_in
from polyad.ir.tensors import Seeds, Tensor, Update, add_tensor, compute
from polyad.primitives.views import ints
from polyad.shapes.polynomial import Dim, Shape, Symbol, substitute, symbols_of
from polyad.threads import cached_property

# The symbols that stand for the indices along a grid's axes. NumPy allows no more axes than this.
_POSITIONS = [Symbol(f"i{axis}") for axis in range(64)]


@dataclass(frozen=True)
class IndexGrid(Primitive):
    """`result[i0, i1, ...] = index`. It lowers to index arithmetic, so a read at it has visible strides."""

    shape: Shape
    index: Dim
    size_parameters = ("shape", "index")

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(*self.shape, self.index).difference(_POSITIONS)

    def infer(self) -> ArrayType:
        return ArrayType(self.shape, dtypes.INT64)

    def evaluate(self) -> NDArray:
        lines = np.indices(ints(self.shape), sparse=True)
        values: Mapping[Any, Any] = dict(zip(_POSITIONS, lines, strict=False))
        return np.broadcast_to(evaluate_index(self.index, values.__getitem__), ints(self.shape))

    def lower(self) -> Tensor:
        return compute(
            self.shape, lambda i: index_value(substitute(self.index, dict(zip(_POSITIONS, i, strict=False))))
        )


def index_grid(variables: Sequence[IndexVariable], index: Dim) -> Value:
    """The index for every value of the variables, with an axis for each."""
    positions: dict[Symbol, Dim] = dict(zip(variables, _POSITIONS, strict=False))
    return IndexGrid(tuple(variable.extent for variable in variables), substitute(index, positions))()


@dataclass(frozen=True)
class Identity(Primitive):
    """The Jacobian of an array with respect to itself. Its zeros are structural: they win over infinity and NaN."""

    shape: Shape
    dtype: DType
    size_parameters = ("shape",)

    def infer(self) -> ArrayType:
        return ArrayType(self.shape * 2, self.dtype)

    def evaluate(self) -> NDArray:
        shape = ints(self.shape)
        return np.eye(np.prod(shape, dtype=int), dtype=self.dtype).reshape(shape * 2)

    def lower(self) -> Tensor:
        i, seeds = index_variables("r", self.shape), Seeds(self.shape * 2, self.dtype, constant(0, self.dtype))
        seeds.updates.append(Update(variables_in(i), i * 2, constant(1, self.dtype), "add"))
        return add_tensor(seeds)
