"""Sums of products: one primitive for dot products, matrix products and their batches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.types import ArrayType, same_size
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import Expr, convert
from polyad.ir.tensors import Tensor, compute, reduce
from polyad.primitives.combiners import MOST_BLOCK_TERMS, working_dtype
from polyad.primitives.elementwise import add, as_primal, by_even, is_square
from polyad.primitives.markers import Marker
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.support import check_same_dtype
from polyad.primitives.views import ints
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Shape, product

Labels = tuple[int, ...]


def _numpy_product(a: NDArray, b: NDArray) -> NDArray:
    """Of two batches of matrices. BLAS may add one term at a time, so a long narrow sum is taken in blocks."""
    (batch, rows, length), columns = a.shape, b.shape[2]
    # With many rows and columns BLAS has blocks of its own, and the partial results would take much memory.
    block = max(MOST_BLOCK_TERMS, 16 * min(rows, columns))
    if length <= block or (working := working_dtype("add", a.dtype, length)) == a.dtype:
        return a @ b
    blocks, first = divmod(length, block)
    left = a[:, :, first:].reshape(batch, rows, blocks, block).swapaxes(1, 2)
    right = b[:, first:].reshape(batch, blocks, block, columns)
    total: NDArray = (left @ right).sum(1, working) + a[:, :, :first] @ b[:, :first]
    return total


@dataclass(frozen=True)
class Contract(Primitive):
    """A two-operand einsum. Each axis has a label, and each label is on two or three of the arrays.

    Naming axes makes the rules symmetric: a transpose swaps the result with an operand.
    """

    left: Labels
    right: Labels
    result: Labels
    constant: int | None = None  # In a derivative, the operand whose zeros are structural. See `Zero.CONSTANT`.

    def _sizes(self, x: Shape, y: Shape) -> dict[int, Dim]:
        return dict(zip(self.right + self.left, y + x, strict=True))

    @property
    def _summed(self) -> Labels:
        return tuple(label for label in self.left if label not in self.result)

    @property
    def _kept(self) -> tuple[list[int], list[int], list[int]]:
        """The labels of the batch, the rows and the columns."""
        batch = [label for label in self.result if label in self.left and label in self.right]
        rows = [label for label in self.left if label not in self.right]
        return batch, rows, [label for label in self.right if label not in self.left]

    def sides(self, x: Shape, y: Shape) -> list[Dim]:
        """As a batch of matrix products: how many, and their rows, columns and inner axis."""
        sizes = self._sizes(x, y)
        return [product(sizes[label] for label in group) for group in (*self._kept, self._summed)]

    def infer(self, x: ArrayType, y: ArrayType) -> ArrayType:
        check_same_dtype("a matrix product", x, y)
        sizes = self._sizes(x.shape, y.shape)
        for axis, (label, size) in enumerate(zip(self.right, y.shape, strict=True)):
            if not same_size(size, sizes[label]):
                raise ShapeError(
                    f"cannot multiply shapes {x.shape} and {y.shape}: axis {self.left.index(label)} of the first "
                    f"has size {sizes[label]}, but axis {axis} of the second has size {size}"
                )
        return ArrayType(tuple(sizes[label] for label in self.result), x.dtype, x.weak and y.weak)

    def evaluate(self, x: NDArray, y: NDArray) -> Any:
        return self.on_numpy(ArrayType(x.shape, x.dtype), ArrayType(y.shape, y.dtype))(x, y)

    def on_numpy(self, *operands: ArrayType) -> Callable[..., Any]:
        (x, dtype, _), (y, *_) = operands
        (batch, rows, columns), inner, sizes = self._kept, list(self._summed), self._sizes(x, y)
        left, right = (
            list(map(self.left.index, batch + rows + inner)),
            list(map(self.right.index, batch + inner + columns)),
        )
        order, working = batch + rows + columns, working_dtype("add", dtype, 1)
        count, height, width, length = ints(tuple(self.sides(x, y)))
        shape, back = ints(tuple(sizes[label] for label in order)), list(map(order.index, self.result))

        def multiply(x: NDArray, y: NDArray) -> NDArray:
            a = x.transpose(left).reshape(count, height, length).astype(working, copy=False)
            b = y.transpose(right).reshape(count, length, width).astype(working, copy=False)
            return _numpy_product(a, b).astype(dtype, copy=False).reshape(shape).transpose(back)

        return multiply

    def jvp(self, x: Dual, y: Dual) -> Dual:
        is_in_order = self.left == self.right and self.result == tuple(k for k in self.left if k in self.result)
        if is_square(x, y) and y.tangent and is_in_order:
            result = as_primal(self, x.primal, as_primal(Marker(), x.primal))
            squares = by_even(y.tangent, slope := x.primal + x.primal, slope)
            return Dual(result, reduce_sum(squares, list(map(self.left.index, self._summed))))
        result = self(x.primal, y.primal)
        terms = [
            replace(self, constant=k if factor.tangent is None or k == self.constant else None)(a, b)
            for k, factor, a, b in [(1, y, x.tangent, y.primal), (0, x, x.primal, y.tangent)]
            if a is not None and b is not None
        ]
        return Dual(result, functools.reduce(add, terms))

    def transpose(self, cotangent: Value, x: Value | Accumulator, y: Value | Accumulator) -> None:
        if isinstance(x, Accumulator) and isinstance(y, Value):
            x.add(Contract(self.result, self.right, self.left, self.constant)(cotangent, y))
        elif isinstance(y, Accumulator) and isinstance(x, Value):
            y.add(Contract(self.left, self.result, self.right, self.constant)(x, cotangent))
        else:
            super().transpose()

    def batch(self, size: Dim, x: Batched, y: Batched) -> Value:
        new = (max(self.left + self.right, default=0) + 1,)
        labels = new * x.mapped + self.left, new * y.mapped + self.right, new + self.result
        return Contract(*labels, self.constant)(x.value, y.value)

    def lower(self, x: Tensor, y: Tensor, drifts: bool = True) -> Tensor:
        sizes = self._sizes(x.shape, y.shape)
        shape, extents = (tuple(sizes[label] for label in labels) for labels in (self.result, self._summed))
        combine = "or" if x.dtype == dtypes.BOOL else "add"
        # With a vector for a factor, memory sets the pace, and a long sum can be as exact as `sum` for little.
        has_vector = set(self.left) <= set(self.right) or set(self.right) <= set(self.left)
        working = working_dtype(combine, x.dtype, product(extents) if has_vector and drifts else 1)

        def term(i: Shape, r: Shape) -> Expr:
            index = dict(zip(self.result + self._summed, i + r, strict=True))
            a, b = x[[index[label] for label in self.left]], y[[index[label] for label in self.right]]
            return a & b if combine == "or" else convert(a, working) * convert(b, working)

        total = reduce(combine, shape, extents, term)
        return compute(shape, lambda i: convert(total[i], x.dtype))
