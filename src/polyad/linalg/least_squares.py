"""Applying a pseudo-inverse, by the factors of a singular value decomposition in turn.

The product of those factors is never formed, since it does not leave a small residual, and nor is a projector. The
derivatives are written in the same two operations, and not in the singular vectors. So they are as stable as the
solution, need no square of the longer side, and hold to any order where singular values tie or vanish.

They are those of the function as computed, which drops the small singular values and so keeps its rank.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from polyad.control.derived import Derived
from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Dual
from polyad.core.size import size_value
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.linalg.base import stacked
from polyad.linalg.matrices import adjoint, as_column, as_matrix, as_row, like, product, transposed
from polyad.primitives.complex import conjugate
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.reductions import reduce_axes, reduce_sum
from polyad.primitives.views import move_axis, reshape, tangent_of
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim
from polyad.transforms.jvp import jvp


class Factored(NamedTuple):
    """`a == u * s @ v'`, and which values are `dropped`. Only `a` has a tangent. Its norm should be near 1."""

    a: Value
    u: Value
    v: Value
    s: Value
    dropped: Value

    @property
    def flipped(self) -> Factored:
        """Of the adjoint."""
        return self._replace(a=adjoint(self.a), u=self.v, v=self.u)

    @property
    def conjugated(self) -> Factored:
        return self._replace(a=conjugate(self.a), u=conjugate(self.u), v=conjugate(self.v))

    @property
    def reciprocals(self) -> Value:
        return select(self.dropped, 0, 1 / self.s)

    def solve(self, b: Value) -> Value:
        return PseudoSolve()(*self, b)

    def remainder(self, b: Value) -> Value:
        return Remainder()(*self, b)


class OnFactored(Derived):
    """The operands are those of `Factored`, and then B, in which it is linear."""

    by_matrices: ClassVar[bool] = True

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return [operands[-1]._replace(weak=False)]

    def computed(self, f: Factored, b: Value) -> Value:
        raise NotImplementedError

    def slope(self, f: Factored, b: Value, result: Value, da: Value, db: Value | None) -> Value:
        raise NotImplementedError

    def pulled(self, f: Factored, cotangent: Value) -> Value:
        """The transpose, unless this is overridden, of an operation that is its own adjoint."""
        return self(*f.conjugated, cotangent)

    def formula(self, *operands: Value) -> list[Value]:
        return [self.computed(Factored(*operands[:-1]), operands[-1])]

    def jvp(self, *operands: Dual) -> list[Dual]:
        *fixed, b = (operand.primal for operand in operands)
        result, da, db = self(*fixed, b), operands[0].tangent, operands[-1].tangent
        if da is None:
            return [Dual(result, db and self(*fixed, db))]
        return [Dual(result, self.slope(Factored(*fixed), b, result, da, db))]

    def transpose(self, cotangents: Sequence[Value], *operands: Any) -> None:
        *fixed, b = operands
        if any(isinstance(operand, Accumulator) for operand in fixed):
            super().transpose()
        b.add(self.pulled(Factored(*fixed), *cotangents))

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        if not self.by_columns or any(operand.mapped for operand in operands[:-1]):
            return super().batch(size, *operands)
        *fixed, b = (operand.value for operand in operands)
        moved, width = move_axis(b, 0, b.ndim - 2), b.shape[-1]
        x = self(*fixed, reshape(moved, (*moved.shape[:-2], size * width)))
        return [Batched(move_axis(reshape(x, (*x.shape[:-1], size, width)), b.ndim - 2, 0), True)]


def _less(db: Value | None, x: Value) -> Value:
    return -x if db is None else db - x


class PseudoSolve(OnFactored):
    """The shortest X that minimises `A X - B`."""

    by_columns: ClassVar[bool] = True

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return [stacked(operands[0], operands[0].shape[-1], operands[-1].shape[-1])]

    def computed(self, f: Factored, b: Value) -> Value:
        return product(f.v, product(adjoint(f.u), b) * as_column(like(f.reciprocals, b)))

    def slope(self, f: Factored, b: Value, result: Value, da: Value, db: Value | None) -> Value:
        """As in a square solve, but the range tilts towards the residual, and the null space towards X."""
        change = Truncation()(*f, da)
        tilt = f.flipped.solve(product(adjoint(change), f.remainder(b)))
        leaving = f.flipped.remainder(product(adjoint(change), f.flipped.solve(result)))
        return f.solve(_less(db, product(change, result)) + tilt) + leaving

    def pulled(self, f: Factored, cotangent: Value) -> Value:
        return f.flipped.conjugated.solve(cotangent)


class Remainder(OnFactored):
    """The part of B outside the range of A. If there is none it is exactly zero, since its noise would be amplified."""

    by_columns: ClassVar[bool] = True

    def computed(self, f: Factored, b: Value) -> Value:
        rank = reduce_sum(convert(~f.dropped, dtypes.INT64), [f.s.ndim - 1])
        inside = product(f.u, select(as_column(f.dropped), 0, product(adjoint(f.u), b)))
        return select(as_matrix(eq(rank, size_value(b.shape[-2]))), 0, b - inside)

    def slope(self, f: Factored, b: Value, result: Value, da: Value, db: Value | None) -> Value:
        change = Truncation()(*f, da)
        return f.remainder(_less(db, product(change, f.solve(b)))) - f.flipped.solve(product(adjoint(change), result))


class Truncation(OnFactored):
    """The change E of what is kept of A, when A changes by B. It is B if what is dropped is zero.

    Otherwise the tilts of the left and right spans feed each other: `E - _feedback(E) == B`. Between a kept and a
    dropped vector that is a pair of equations, coupled by the ratio of their values.
    """

    def computed(self, f: Factored, b: Value) -> Value:
        ratios = as_column(f.reciprocals) * as_row(select(f.dropped, f.s, 0))
        ratios, inner = like(ratios + transposed(ratios), b), product(adjoint(f.u), b, f.v)
        return b + product(f.u, ratios * (ratios * inner + adjoint(inner)) / (1 - ratios * ratios), adjoint(f.v))

    def slope(self, f: Factored, b: Value, result: Value, da: Value, db: Value | None) -> Value:
        moved = tangent_of(jvp(lambda a: [_feedback(f._replace(a=a), result)], [Dual(f.a, da)])[0])
        return self(*f, moved if db is None else db + moved)


def _feedback(f: Factored, e: Value) -> Value:
    """`P' E' D + D E' P'`, where P is the pseudo-inverse and D is what is dropped."""
    if at_least(*f.a.shape[-2:]) is False:
        return adjoint(_feedback(f.flipped, adjoint(e)))
    rest = select(as_matrix(reduce_axes("or", f.dropped, [f.s.ndim - 1])), f.remainder(f.a), 0)
    return f.flipped.solve(product(adjoint(e), rest)) + product(rest, adjoint(f.solve(e)))


def _of_wide(f: Factored) -> Value:
    return product(f.solve(f.u), adjoint(f.u))


def pseudo_inverse(f: Factored) -> Value:
    """The vectors on the shorter side are a whole basis, so they serve as right-hand sides in place of the identity."""
    m, n = f.a.shape[-2:]
    if isinstance(excess := m - n, int):
        return adjoint(_of_wide(f.flipped)) if excess > 0 else _of_wide(f)
    return select(size_value(excess) > 0, adjoint(_of_wide(f.flipped)), _of_wide(f))
