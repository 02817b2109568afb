"""The unitary factor `U V'` of the polar decomposition, which is smooth where singular values tie."""

from __future__ import annotations

from polyad.control.derived import Derived
from polyad.core.primitive import Batched, Dual
from polyad.core.values import Value
from polyad.linalg.base import LikeOperand
from polyad.linalg.elimination import solve
from polyad.linalg.matrices import adjoint, as_column, as_row, like, product, transposed
from polyad.linalg.rounding import cleared
from polyad.linalg.solves import Solver
from polyad.linalg.spectral import Eigh, Svd, eigenvalue_errors
from polyad.primitives.checks import require
from polyad.primitives.views import tangent_of
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim


class AnticommutatorSolve(Solver):
    """The X with `H X + X H = B`, for a Hermitian H. In the basis of its eigenvectors, that is a division."""

    def apply(self, h: Value, x: Value) -> Value:
        h = transposed(h) if self.transposed else h
        return product(h, x) + product(x, h)

    def formula(self, h: Value, b: Value) -> list[Value]:
        h = transposed(h) if self.transposed else h
        w, v = Eigh(True).bind(h)
        w = cleared(w, eigenvalue_errors(h, w, v))
        return [product(v, product(adjoint(v), b, v) / like(as_row(w) + as_column(w), b), adjoint(v))]

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        return Derived.batch(self, size, *operands)  # The columns of X are not independent.


class UnitaryFactor(LikeOperand, Derived):
    """The Q of `A = Q H`. Its derivative is NaN unless A has full rank."""

    def formula(self, a: Value) -> list[Value]:
        return [product(*Svd(True).bind(a)[1:])]

    def jvp(self, a: Dual) -> list[Dual]:
        """The skew-Hermitian part of Q' dA turns Q within its span, and the rest of dA tilts that span."""
        m, n = a.primal.shape[-2:]
        if at_least(m, n) is False:
            (flipped,) = self.jvp(Dual(adjoint(a.primal), adjoint(tangent_of(a))))
            return [Dual(adjoint(flipped.primal), adjoint(tangent_of(flipped)))]
        require((n, m), ShapeError, "the polar derivative of a matrix whose size depends on data needs it to be tall")
        q, change = self(a.primal), tangent_of(a)
        h, within = product(adjoint(q), a.primal), product(adjoint(q), change)
        tangent = product(q, AnticommutatorSolve(False)(h, within - adjoint(within)))
        if m != n:
            tangent = tangent + adjoint(solve(h, adjoint(change - product(q, within))))
        return [Dual(q, tangent)]
