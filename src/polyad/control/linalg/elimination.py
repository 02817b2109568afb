"""Factorisations into triangles: Cholesky's, and LU with partial pivoting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polyad.control.linalg import unrolled
from polyad.control.linalg.base import Lapack, lapack, stacked
from polyad.control.linalg.matrices import (
    adjoint,
    columns,
    height,
    on_diagonal,
    padded,
    permuted,
    product,
    rows,
    transposed,
    triangle,
)
from polyad.control.linalg.solves import LuSolve, TriangularSolve
from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.primitives.arithmetic import StopGradient
from polyad.primitives.elementwise import select
from polyad.primitives.views import tangent_of
from polyad.shapes.atoms import minimum


@dataclass(frozen=True)
class Cholesky(Lapack):
    """The lower triangular L with `L L' = A`, for a Hermitian A. It fails unless A is positive definite."""

    unrolled: ClassVar[int] = 6

    def infer(self, a: ArrayType) -> list[ArrayType]:
        return [stacked(a, *a.shape[-2:])]

    def formula(self, a: Value) -> list[Value]:
        return [unrolled.cholesky(a)]

    def reference(self, a: NDArray) -> list[NDArray] | None:
        factor, info = lapack("potrf", a, lower=True, clean=True)
        return None if info or np.isnan(factor[-1, -1]) else [factor]

    def jvp(self, a: Dual) -> list[Dual]:
        """inv(L) dA inv(L') is the sum of inv(L) dL, which is lower triangular, and its adjoint."""
        factor, divide = self(a.primal), TriangularSolve(False, True)
        both = divide(factor, adjoint(divide(factor, tangent_of(a))))
        return [Dual(factor, product(factor, select(on_diagonal(both), both * 0.5, triangle(both, lower=True))))]


def over_upper(b: Value, upper: Value) -> Value:
    """`b @ inv(upper)`"""
    return transposed(TriangularSolve(True, False)(upper, transposed(b)))


def unpacked(lu: Value) -> tuple[Value, Value]:
    """L and U."""
    k = minimum(*lu.shape[-2:])
    left = columns(lu, k)
    return select(on_diagonal(left), 1, triangle(left, lower=True)), triangle(rows(lu, k), lower=False)


@dataclass(frozen=True)
class Lu(Lapack):
    """L and U in one matrix, the row that each was swapped with in turn, and the order with `A[order] = L U`."""

    unrolled: ClassVar[int] = 4

    def infer(self, a: ArrayType) -> list[ArrayType]:
        m, n = a.shape[-2:]
        return [stacked(a, m, n), *(stacked(a, size, dtype=dtypes.INT32) for size in (minimum(m, n), m))]

    def formula(self, a: Value) -> list[Value]:
        return unrolled.lu(a)

    def reference(self, a: NDArray) -> list[object]:
        lu, pivots, _ = lapack("getrf", a)
        order = list(range(len(a)))
        for i, j in enumerate(pivots.tolist()):
            order[i], order[j] = order[j], order[i]
        return [lu, pivots, order]

    def jvp(self, a: Dual) -> list[Dual]:
        """In the leading square, inv(L) dA inv(U) is inv(L) dL below the diagonal, and dU inv(U) elsewhere."""
        lu, pivots, order = self.bind(a.primal)
        (lower, upper), change, k = unpacked(lu), permuted(tangent_of(a), order), pivots.shape[-1]
        square = rows(columns(lu, k), k)
        left = TriangularSolve(False, True, unit=True)(square, rows(change, k))
        both = over_upper(columns(left, k), square)
        d_lower = over_upper(columns(change, k), square) - product(lower, triangle(both, lower=False))
        d_upper = left - product(triangle(both, lower=True, strict=True), upper)
        tangent = select(height(lu) < 0, padded(d_lower, *lu.shape[-2:]), padded(d_upper, *lu.shape[-2:]))
        return [Dual(lu, tangent), Dual(pivots, None), Dual(order, None)]


def factored(a: Value) -> list[Value]:
    """The results of `Lu` as constants, for a primitive that takes its tangent from A itself."""
    return Lu().bind(StopGradient()(a))


def solve(a: Value, b: Value) -> Value:
    lu, _, order = factored(a)
    return LuSolve(False).broadcasting(a, lu, order, b)
