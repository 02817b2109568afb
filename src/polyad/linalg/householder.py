"""Unitary reductions: to a triangle (QR), and by similarity to Hessenberg, tridiagonal and Schur form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from polyad.control.derived import Derived
from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.size import size_value
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.linalg.base import Lapack, LikeOperand, lapack, scipy_linalg, stacked
from polyad.linalg.elimination import as_divisor, factored, over_upper, solve
from polyad.linalg.matrices import (
    adjoint,
    as_matrix,
    columns,
    diagonal,
    identity,
    on_diagonal,
    padded,
    permuted,
    product,
    rows,
    transposed,
    triangle,
)
from polyad.linalg.solves import TriangularSolve
from polyad.primitives.arithmetic import magnitude
from polyad.primitives.complex import conjugate
from polyad.primitives.elementwise import select
from polyad.primitives.formulas import is_complex
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import concatenate
from polyad.primitives.views import broadcast_to, tangent_of
from polyad.shapes.atoms import maximum, minimum

# Room for this many columns lets LAPACK work in blocks.
_BLOCK = 128


@dataclass(frozen=True)
class Reflectors(Lapack):
    """QR as LAPACK packs it: R with the reflectors below it, their scalars, and the order of the columns."""

    finite_only: ClassVar[bool] = True

    pivoting: bool

    def infer(self, a: ArrayType) -> list[ArrayType]:
        m, n = a.shape[-2:]
        return [stacked(a, m, n), stacked(a, minimum(m, n)), stacked(a, n, dtype=dtypes.INT32)]

    def reference(self, a: NDArray) -> list[Any]:
        packed, _, *order = scipy_linalg().qr(a, mode="raw", pivoting=self.pivoting, check_finite=False)
        return [*packed, order[0] if order else np.arange(a.shape[1])]


class HouseholderProduct(LikeOperand, Lapack):
    """The first columns of a product of reflectors. The matrix is not wide, nor narrower than they are many."""

    def reference(self, a: NDArray, scalars: NDArray) -> list[NDArray]:
        return [lapack("orgqr", a, scalars, lwork=_BLOCK * a.shape[1])[0]]


def reflect(packed: Value, scalars: Value, x: Value, back: bool) -> Value:
    """`Q x`, or with `back` `Q' x`, for the product Q of the reflectors in `packed`, whose scalars are a column.

    Q is not formed. It is `I - V T V'`, where the inverse of T is the upper triangle of `V' V` with the reciprocals
    of the scalars on its diagonal (Puglisi, 1992).
    """
    v = columns(packed, scalars.shape[-2])
    v, scalars = select(on_diagonal(v), 1, triangle(v, lower=True)), conjugate(scalars) if back else scalars
    solver = TriangularSolve(transposed=False, lower_triangle=back, unit=True)
    return x - product(v, solver(scalars * product(adjoint(v), v), scalars * product(adjoint(v), x)))


def leaving_span(basis: Value, x: Value, within: Value) -> Value | None:
    """The part of `x` that is orthogonal to `basis`, given `within = basis' x`. A square has none."""
    length, k = basis.shape[-2:]
    if length == k:
        return None
    outside = x - product(basis, within)
    return outside if isinstance(length - k, int) else select(size_value(length - k) > 0, outside, 0)


def _spin_of_rest(basis: Value, tangent: Value) -> Value:
    """How the later columns of a product of k reflectors turn among themselves, given the tangent of the first k.

    `Q - I` has rank k, so its later columns are its first ones times some N. That fails only if a reflector was left
    out because its column was finished already. Q jumps there, and the columns are taken not to turn.
    """
    k, width = tangent.shape[-1], basis.shape[-1]
    first, rest = columns(basis, k), columns(basis, width - k, k)
    corner, top = rows(first, k), rows(rest, k)
    pivots = magnitude(diagonal(factored(identity(corner) - corner)[0]))
    jumps = as_matrix(reduce_axes("or", pivots < float(np.finfo(basis.dtype).eps) ** 0.5, [pivots.ndim - 1]))
    corner = identity(corner) - select(jumps, 0, corner)
    n, leaving = -solve(corner, top), product(adjoint(rest), tangent)
    dn = -solve(adjoint(corner), adjoint(leaving) + product(adjoint(first), tangent, n))
    return select(jumps, 0, product(product(rest, leaving), n) - product(product(rest, adjoint(top)), dn))


def completed(basis: Value, tangent: Value, reflected: bool = False) -> Value:
    """The tangent of orthonormal columns, from that of the first few.

    The rest turn no more than they must, unless they are `reflected`: of a product of that few reflectors.
    """
    k, width = tangent.shape[-1], basis.shape[-1]
    if k == width:
        return tangent
    rest = product(columns(basis, k), product(adjoint(tangent), columns(basis, width - k, k)))
    rest = _spin_of_rest(basis, tangent) - rest if reflected else -rest
    return broadcast_to(concatenate([tangent, rest], basis.ndim - 1), basis.shape)


@dataclass(frozen=True)
class Qr(Derived):
    """Q, R, and the order with `A[:, order] = Q R`. If `full`, Q is square."""

    full: bool
    pivoting: bool = False

    def infer(self, a: ArrayType) -> list[ArrayType]:
        m, n = a.shape[-2:]
        width = m if self.full else minimum(m, n)
        return [stacked(a, m, width), stacked(a, width, n), stacked(a, n, dtype=dtypes.INT32)]

    def formula(self, a: Value) -> list[Value]:
        packed, scalars, order = Reflectors(self.pivoting).bind(a)
        m, k = a.shape[-2], scalars.shape[-1]
        width = m if self.full else k
        q = HouseholderProduct()(padded(columns(packed, k), m, width), scalars)
        return [q, triangle(rows(packed, width), lower=False), order]

    def jvp(self, a: Dual) -> list[Dual]:
        """Q' dA inv(R) is the skew-Hermitian Q' dQ, plus dR inv(R), which is upper with a real diagonal."""
        whole_q, whole_r, order = self.bind(a.primal)
        (m, n), matrix, change = a.primal.shape[-2:], a.primal, tangent_of(a)
        k = minimum(m, n)
        q, r = columns(whole_q, k), rows(whole_r, k)
        if self.pivoting:
            matrix, change = (transposed(permuted(transposed(x), order)) for x in (matrix, change))
        # The last column of a real, square Q follows from the others.
        divisor = as_divisor(columns(r, k), q, columns(matrix, k), last_unused=not is_complex(q))
        divided = over_upper(columns(change, k), divisor)
        both = product(adjoint(q), divided)
        half = triangle(both, lower=True, strict=True)
        half = select(on_diagonal(both), both * 0.5, half) if is_complex(q) else half
        turn = half - adjoint(half)
        dq = product(q, turn)
        if (outside := leaving_span(q, divided, both)) is not None:
            dq = dq + outside
        dr = triangle(product(adjoint(q), change) - product(turn, r), lower=False)
        dq, dr = completed(whole_q, dq, reflected=True), padded(dr, *whole_r.shape[-2:])
        return [Dual(whole_q, dq), Dual(whole_r, dr), Dual(order, None)]


class Hessenberg(Lapack):
    """The upper Hessenberg form with the reflectors below it, and their scalars."""

    def infer(self, a: ArrayType) -> list[ArrayType]:
        n = a.shape[-1]
        return [stacked(a, n, n), stacked(a, maximum(n - 1, 0))]

    def reference(self, a: NDArray) -> Any:
        return lapack("gehrd", a, lwork=_BLOCK * len(a))[:2] if len(a) > 1 else [a, []]


@dataclass(frozen=True)
class Tridiagonal(Lapack):
    """Of one triangle of a Hermitian matrix: the packed form, its two real diagonals and the reflectors' scalars."""

    lower_triangle: bool

    def infer(self, a: ArrayType) -> list[ArrayType]:
        n, part = a.shape[-1], dtypes.real_part(a.dtype)
        inner = maximum(n - 1, 0)
        return [stacked(a, n, n), stacked(a, n, dtype=part), stacked(a, inner, dtype=part), stacked(a, inner)]

    def reference(self, a: NDArray) -> Any:
        if len(a) == 1:
            return [a.real, a.real[0], [], []]
        name = "hetrd" if a.dtype.kind == "c" else "sytrd"
        return lapack(name, a, lower=self.lower_triangle, lwork=_BLOCK * len(a))[:4]


class Schur(Lapack):
    """T and a unitary Z with `A = Z T Z'`. T is upper triangular, but for 2 by 2 blocks if it is real."""

    finite_only: ClassVar[bool] = True

    def infer(self, a: ArrayType) -> list[ArrayType]:
        return [stacked(a, *a.shape[-2:])] * 2

    def reference(self, a: NDArray) -> Any:
        return scipy_linalg().schur(a, check_finite=False)
