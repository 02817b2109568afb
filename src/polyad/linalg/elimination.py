"""Factorisations into triangles: Cholesky's, and LU with partial pivoting."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from polyad.control.derived import Derived
from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.size import size_value
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.linalg import unrolled
from polyad.linalg.base import Lapack, LikeOperand, lapack, stacked, unless
from polyad.linalg.matrices import (
    adjoint,
    as_row,
    columns,
    diagonal,
    height,
    identity,
    on_diagonal,
    padded,
    permuted,
    product,
    rows,
    transposed,
    triangle,
)
from polyad.linalg.rounding import largest, noise, rounding
from polyad.linalg.solves import LuSolve, TriangularSolve
from polyad.primitives.arithmetic import StopGradient, magnitude
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import number
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.support import WithoutSlope
from polyad.primitives.views import iota, tangent_of
from polyad.shapes.atoms import minimum


class Cholesky(LikeOperand, Lapack):
    """The lower triangular L with `L L' = A`, for a Hermitian A. It fails unless A is positive definite."""

    unrolled: ClassVar[int] = 6

    def formula(self, a: Value) -> list[Value]:
        return [unrolled.cholesky(a)]

    def reference(self, a: NDArray) -> list[NDArray] | None:
        factor, info = lapack("potrf", a, lower=True, clean=True)
        return None if info or np.isnan(factor[-1, -1]) else [factor]

    def jvp(self, a: Dual) -> list[Dual]:
        """inv(L) dA inv(L') is the sum of inv(L) dL, which is lower triangular, and its adjoint."""
        factor, divide = self(a.primal), TriangularSolve(False, True)
        both = divide(factor, adjoint(divide(factor, tangent_of(a))))
        lost = on_diagonal(both) & (magnitude(factor * factor) <= rounding(magnitude(a.primal)))
        halves = both * select(lost, math.nan, number(0.5, both))
        return [Dual(factor, product(factor, select(on_diagonal(both), halves, triangle(both, lower=True))))]


def over_upper(b: Value, upper: Value) -> Value:
    """`b @ inv(upper)`"""
    return transposed(TriangularSolve(True, False)(upper, transposed(b)))


class LostPivots(WithoutSlope, Derived):
    """Which pivots are only rounding errors. The operands are U, and Y and A with `U = Y' A`."""

    def infer(self, upper: ArrayType, *_: ArrayType) -> list[ArrayType]:
        return [stacked(upper, upper.shape[-1], dtype=dtypes.BOOL)]

    def formula(self, upper: Value, y: Value, a: Value) -> list[Value]:
        sizes, scale = magnitude(diagonal(upper)), largest(reduce_axes("max", magnitude(a), [a.ndim - 2]))
        doubtful = sizes <= scale * float(np.finfo(a.dtype).eps) ** 0.5
        return [unless(reduce_axes("or", doubtful, range(sizes.ndim)), doubtful, _confirmed, upper, y, a)]


def _confirmed(doubtful: Value, upper: Value, y: Value, a: Value) -> Value:
    """A column of inv(U), times its pivot, makes that pivot from the columns of A."""
    pivots = diagonal(upper)
    x = TriangularSolve(False, False)(upper, select(on_diagonal(upper), upper, 0))
    return doubtful & (magnitude(pivots) <= noise(y, a, x, pivots))


def as_divisor(upper: Value, y: Value, a: Value, last_unused: bool) -> Value:
    """The square triangle `y' a`, with zeros for the pivots that are only rounding errors.

    No row is eliminated with the pivot of the last row of `a`. If it is `last_unused`, it becomes 1, even from 0.
    """
    last = eq(iota(upper.shape[-1:], 0, dtypes.INT64), size_value(a.shape[-2] - last_unused))
    here = on_diagonal(upper)
    return select(here & last, 1, select(here & as_row(LostPivots()(upper, y, a)), 0, upper))


def unpacked(lu: Value) -> tuple[Value, Value]:
    """L and U."""
    k = minimum(*lu.shape[-2:])
    left = columns(lu, k)
    return select(on_diagonal(left), 1, triangle(left, lower=True)), triangle(rows(lu, k), lower=False)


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
        inverse = TriangularSolve(False, True, unit=True)(StopGradient()(square), identity(square))
        leading = columns(permuted(a.primal, order), k)
        divisor = as_divisor(square, adjoint(padded(inverse, k, lu.shape[-2])), leading, last_unused=True)
        both = over_upper(columns(left, k), divisor)
        d_lower = over_upper(columns(change, k), divisor) - product(lower, triangle(both, lower=False))
        d_upper = left - product(triangle(both, lower=True, strict=True), upper)
        tangent = select(height(lu) < 0, padded(d_lower, *lu.shape[-2:]), padded(d_upper, *lu.shape[-2:]))
        return [Dual(lu, tangent), Dual(pivots, None), Dual(order, None)]


def factored(a: Value) -> list[Value]:
    """The results of `Lu` as constants, for a primitive that takes its tangent from A itself."""
    return Lu().bind(StopGradient()(a))


def solve(a: Value, b: Value) -> Value:
    lu, _, order = factored(a)
    return LuSolve(False).broadcasting(a, lu, order, b)
