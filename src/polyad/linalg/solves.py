"""Solving `A X = B`. From that equation follows `A dX = dB - dA X`, so each solve is its own derivative."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from polyad.control.derived import Derived
from polyad.core.primitive import Accumulator, Batched, Dual
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.linalg import unrolled
from polyad.linalg.base import Lapack, is_small, lapack, scipy_linalg
from polyad.linalg.matrices import permuted, product, rows, transposed, triangle
from polyad.primitives.slicing import pad_axis
from polyad.primitives.support import broadcast_shapes, without
from polyad.primitives.views import broadcast_to, inverse, reshape, transpose
from polyad.shapes import polynomial
from polyad.shapes.polynomial import Dim


@dataclass(frozen=True)
class Solver(Derived):
    """The last operand is B. The others describe A, and only the first of them carries its tangent."""

    transposed: bool

    def apply(self, a: Value, x: Value) -> Value:
        """The product that this undoes."""
        return product(transposed(a) if self.transposed else a, x)

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return [operands[-1]._replace(weak=False)]

    def jvp(self, *operands: Dual) -> list[Dual]:
        *fixed, b = (operand.primal for operand in operands)
        x, da, db = self(*fixed, b), operands[0].tangent, operands[-1].tangent
        if da is not None:
            db = -self.apply(da, x) if db is None else db - self.apply(da, x)
        return [Dual(x, db and self(*fixed, db))]

    def transpose(self, cotangents: Sequence[Value], *operands: Any) -> None:
        *fixed, b = operands
        if any(isinstance(operand, Accumulator) for operand in fixed):
            super().transpose()
        b.add(replace(self, transposed=not self.transposed)(*fixed, *cotangents))

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        if any(operand.mapped for operand in operands[:-1]):
            return super().batch(size, *operands)
        return [Batched(self.broadcasting(*(operand.value for operand in operands)), True)]

    def broadcasting(self, *operands: Value) -> Value:
        """Solve with batches that broadcast. Right-hand sides that share a large matrix become its columns."""
        *fixed, b = operands
        own, n = fixed[0].shape[:-2], fixed[0].shape[-1]
        batch = broadcast_shapes("a linear solve", own, b.shape[:-2])
        rank, b = len(batch), broadcast_to(b, (*batch, n, b.shape[-1]))
        aligned = (1,) * (rank - len(own)) + own
        shared = [axis for axis in range(rank) if aligned[axis] == 1 != batch[axis]]
        if not shared or is_small(fixed[0].shape, TriangularSolve.unrolled):
            return self(*(broadcast_to(x, batch + x.shape[len(own) :]) for x in fixed), b)
        kept, order = without(batch, shared), (*without(range(rank), shared), rank, *shared, rank + 1)
        moved = transpose(b, order)
        wide = reshape(moved, (*kept, n, polynomial.product(moved.shape[len(kept) + 1 :])))
        x = self(*(reshape(x, kept + x.shape[len(own) :]) for x in fixed), wide)
        return transpose(reshape(x, moved.shape), inverse(order))


@dataclass(frozen=True)
class TriangularSolve(Solver, Lapack):
    """It reads one triangle of A, and takes the diagonal to be ones if `unit`."""

    unrolled: ClassVar[int] = 6
    by_columns: ClassVar[bool] = True

    lower_triangle: bool
    unit: bool = False

    def apply(self, a: Value, x: Value) -> Value:
        return super().apply(triangle(a, self.lower_triangle, strict=self.unit), x)

    def formula(self, a: Value, b: Value) -> list[Value]:
        matrix = transposed(a) if self.transposed else a
        return [unrolled.substitute(matrix, b, self.lower_triangle != self.transposed, self.unit)]

    def reference(self, a: NDArray, b: NDArray) -> list[NDArray]:
        trsm = scipy_linalg().get_blas_funcs("trsm", dtype=a.dtype)
        return [trsm(1, a, b, lower=self.lower_triangle, trans_a=self.transposed, diag=self.unit)]


class LuSolve(Solver):
    """The operands are A, its LU factors, their permutation, and B."""

    by_columns: ClassVar[bool] = True

    def formula(self, _: Value, lu: Value, order: Value, b: Value) -> list[Value]:
        return [solve_factored(lu, order, b, self.transposed)]


def solve_factored(lu: Value, order: Value, b: Value, flip: bool) -> Value:
    """Solve with the matrix that has these factors, or with its transpose."""
    lower, upper = TriangularSolve(flip, True, unit=True), TriangularSolve(flip, False)
    return permuted(lower(lu, upper(lu, b)), order, back=True) if flip else upper(lu, lower(lu, permuted(b, order)))


def _shifted(x: Value, down: int) -> Value:
    return pad_axis(x, x.ndim - 2, down, -down)


class TridiagonalSolve(Solver, Lapack):
    """A is given as three rows, which hold `A[i + 1, i]`, `A[i, i]` and `A[i, i + 1]`. Any last entry is spare."""

    by_columns: ClassVar[bool] = True

    def apply(self, a: Value, x: Value) -> Value:
        below, middle, above = (transposed(rows(a, 1, k)) for k in range(3)[:: -1 if self.transposed else 1])
        return _shifted(below * x, 1) + middle * x + above * _shifted(x, -1)

    def reference(self, a: NDArray, b: NDArray) -> list[NDArray] | None:
        below, middle, above = a[::-1] if self.transposed else a
        if len(b) == 1:  # SciPy's wrapper takes no empty bands.
            return [b / middle] if middle[0] else None
        *_, x, info = lapack("gtsv", below[:-1], middle, above[:-1], b)
        return None if info else [x]
