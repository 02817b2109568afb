"""Determinants, whose derivatives exist at singular matrices too.

The gradient is the matrix of cofactors. That is `det(A) inv(A).T` where A has an inverse, and otherwise comes
from `A = Q D inv(W)`, where D is diagonal and the others are well conditioned. Products of D leave an entry out where
the formula would divide by it. The second derivative leaves two out. It always takes that road, since the other one
cancels near a singular matrix.

Small matrices have polynomials instead, which never divide. Minors of A cancel, each in its own way, so that they are
not those of any one matrix near it. The cofactors are therefore polynomials in its LU factors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from polyad.control.derived import Derived
from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Dual
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.linalg import unrolled
from polyad.linalg.base import LikeOperand, is_small, stacked, unless
from polyad.linalg.elimination import Lu, factored, solve
from polyad.linalg.exponents import Split, branching_product, product_of, product_of_others
from polyad.linalg.householder import Qr
from polyad.linalg.matrices import (
    adjoint,
    as_column,
    as_matrix,
    as_row,
    diagonal,
    identity,
    on_diagonal,
    permuted,
    product,
    total,
    transposed,
)
from polyad.linalg.solves import LuSolve, TriangularSolve
from polyad.primitives.arithmetic import is_finite, magnitude, sign
from polyad.primitives.complex import complex_, conjugate, imag, real_part
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import is_complex, number
from polyad.primitives.reductions import reduce_axes, reduce_sum
from polyad.primitives.sorting import Argsort
from polyad.primitives.transcendental import log
from polyad.primitives.views import broadcast_to, iota, tangent_of
from polyad.transforms.jvp import jvp

# Up to this side, the cofactors are entries of the matrix.
_MOST_EXPANDED = 2


def _swaps(pivots: Value) -> Value:
    return ~eq(pivots, iota(pivots.shape[-1:], 0, pivots.dtype))


def _signed_pivots(lu: Value, pivots: Value) -> Value:
    """Numbers whose product is the determinant."""
    entries = diagonal(lu)
    return select(_swaps(pivots), -entries, entries)


def _product(x: Value) -> Value:
    return reduce_axes("mul", x, [x.ndim - 1])


def _inverse_transpose(a: Value, lu: Value, order: Value) -> Value:
    return LuSolve(True)(a, lu, order, identity(a))


def det(a: Value) -> Value:
    return Det()(a, *factored(a))


def slogdet(a: Value) -> list[Value]:
    return Slogdet().bind(a, *factored(a))


class Det(Derived):
    """The operands are A and the results of `Lu`, as for the next two."""

    def infer(self, a: ArrayType, *_: ArrayType) -> list[ArrayType]:
        return [stacked(a)]

    def formula(self, a: Value, lu: Value, pivots: Value, _: Value) -> list[Value]:
        entries = _signed_pivots(lu, pivots)
        fuses = is_small(a.shape, Lu.unrolled) and not isinstance(entries, Concrete)  # A branch would prevent that.
        value = product_of(entries).joined() if fuses else branching_product(entries)
        return [value + 0]  # Adding drops a sign of 0.

    def jvp(self, *operands: Dual) -> list[Dual]:
        a, *factors = (operand.primal for operand in operands)
        slopes = unrolled.cofactors(a) if is_small(a.shape, _MOST_EXPANDED) else Cofactors()(a, *factors)
        return [Dual(self(a, *factors), total(tangent_of(operands[0]) * slopes))]


class Slogdet(Derived):
    """The sign of the determinant, and the logarithm of its magnitude."""

    def infer(self, a: ArrayType, *_: ArrayType) -> list[ArrayType]:
        return [stacked(a), stacked(a, dtype=dtypes.real_part(a.dtype))]

    def formula(self, a: Value, lu: Value, pivots: Value, _: Value) -> list[Value]:
        entries = _signed_pivots(lu, pivots)
        return [_product(sign(entries)) + 0, reduce_sum(log(magnitude(entries)), [entries.ndim - 1])]

    def jvp(self, *operands: Dual) -> list[Dual]:
        a, lu, pivots, order = (operand.primal for operand in operands)
        unit, size = self.bind(a, lu, pivots, order)
        growth = total(tangent_of(operands[0]) * _inverse_transpose(a, lu, order))
        turn = complex_(0, imag(growth)) * unit if is_complex(a) else None
        return [Dual(unit, turn), Dual(size, real_part(growth))]


def _diagonalised(a: Value) -> tuple[Value, Value, Value, Value]:
    """D, Q and W, and `det(Q) / det(W)`.

    They come from QR with the largest rows first and pivoting of the columns. Unlike singular values, that keeps the
    digits of rows and columns that are far smaller than the rest.
    """
    down = Argsort(a.shape[-1], descending=True)(reduce_axes("max", magnitude(a), [a.ndim - 1]))
    q, r, across = Qr(False, pivoting=True).bind(permuted(a, down))
    d = diagonal(r)
    w = TriangularSolve(False, False, unit=True)(r / as_column(select(eq(d, 0), 1, d)), identity(a))
    q, w = permuted(q, down, back=True), permuted(w, across, back=True)
    return d, q, w, as_matrix(sign(det(q) * det(permuted(identity(a), across))))


def _mended(usual: Value, sound: Value, a: Value) -> Value:
    d, q, w, unit = _diagonalised(a)
    return select(sound, usual, unit * product(conjugate(q) * as_row(product_of_others(d)), transposed(w)))


class Cofactors(LikeOperand, Derived):
    def formula(self, a: Value, lu: Value, pivots: Value, order: Value) -> list[Value]:
        if is_small(a.shape, Lu.unrolled):
            unit = as_matrix(_product(select(_swaps(pivots), number(-1, a), 1)))
            return [unit * permuted(transposed(unrolled.adjugate(lu)), order, back=True)]
        mantissa, exponent = map(as_matrix, product_of(_signed_pivots(lu, pivots)))
        scaled = mantissa * _inverse_transpose(a, lu, order)
        sound = as_matrix(reduce_axes("and", is_finite(magnitude(scaled)), [a.ndim - 2, a.ndim - 1]))
        return [unless(reduce_axes("or", ~sound, range(a.ndim)), Split(scaled, exponent).joined(), _mended, sound, a)]

    def jvp(self, a: Dual, *factors: Dual) -> list[Dual]:
        if is_small(a.primal.shape, Lu.unrolled):
            tangent = jvp(lambda x: [unrolled.cofactors(x)], [a])[0].tangent
        else:
            tangent = DetCurvature()(a.primal, tangent_of(a))
        return [Dual(self(a.primal, *(x.primal for x in factors)), tangent)]


class DetCurvature(LikeOperand, Derived):
    """The Hessian of the determinant at A, applied to E. It is symmetric, and so its own transpose."""

    def formula(self, a: Value, e: Value) -> list[Value]:
        d, q, w, unit = _diagonalised(a)
        x = product(adjoint(q), e, w)
        all_but_one = select(on_diagonal(a), number(1, d), broadcast_to(as_row(d), a.shape))
        all_but_two = select(on_diagonal(a), 0, product_of_others(all_but_one))
        stretch = reduce_sum(all_but_two * as_row(diagonal(x)), [a.ndim - 1])
        inner = select(on_diagonal(a), as_column(stretch), -all_but_two * transposed(x))
        return [unit * product(conjugate(q), inner, transposed(w))]

    def jvp(self, a: Dual, e: Dual) -> list[Dual]:
        tangent = e.tangent and self(a.primal, e.tangent)
        if a.tangent is not None:
            third = _third_derivative(a.primal, e.primal, a.tangent)
            tangent = third if tangent is None else tangent + third
        return [Dual(self(a.primal, e.primal), tangent)]

    def transpose(self, cotangents: Sequence[Value], a: Value | Accumulator, e: Accumulator) -> None:
        if isinstance(a, Accumulator):
            super().transpose()
        else:
            e.add(self(a, *cotangents))


def _third_derivative(a: Value, e: Value, f: Value) -> Value:
    """This one divides by A, and its terms cancel by the square of the condition. It is NaN if few digits are left."""
    inverse = solve(a, identity(a))
    size, inverse_size = (reduce_axes("max", magnitude(x), [a.ndim - 2, a.ndim - 1]) for x in (a, inverse))
    lost = size * inverse_size > float(np.finfo(a.dtype).eps) ** (-3 / 8)
    x, y = product(inverse, e), product(inverse, f)
    both = product(x, y) + product(y, x)
    tx, ty, t_both = (as_matrix(total(select(on_diagonal(a), z, 0))) for z in (x, y, both))
    inner = select(on_diagonal(a), tx * ty - t_both * 0.5, 0) - tx * y - ty * x + both
    return as_matrix(select(lost, math.nan, det(a))) * transposed(product(inner, inverse))
