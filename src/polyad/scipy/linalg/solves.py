"""Linear solves, with matrices that have structure or have been factored."""

from __future__ import annotations

from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array, as_value
from polyad.core.size import as_size
from polyad.core.types import same_shape
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.linalg import lu_pivots_to_permutation
from polyad.lax.linalg.operands import in_one_batch
from polyad.linalg import elimination
from polyad.linalg.matrices import adjoint, height, hermitian, transposed
from polyad.linalg.solves import TriangularSolve, solve_factored
from polyad.numpy.arguments import check_choice
from polyad.numpy.linalg.inverses import solving
from polyad.primitives.complex import conjugate
from polyad.primitives.elementwise import select
from polyad.primitives.views import broadcast_to
from polyad.shapes.errors import ShapeError


def _operation(who: str, trans: Any, a: Value) -> tuple[Value, bool]:
    """The matrix, conjugated for "C", and whether to transpose it."""
    check_choice(who, "trans", trans, (0, 1, 2, "N", "T", "C"))
    return conjugate(a) if trans in (2, "C") else a, trans not in (0, "N")


def _by_cholesky(lower: Value, b: Value) -> Value:
    forward, back = TriangularSolve(False, True), TriangularSolve(True, True)
    return back.broadcasting(conjugate(lower), forward.broadcasting(lower, b))


@boundary
def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The inverse."""
    return pnp.linalg.inv(a)


@boundary
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Array:
    """The x with `a @ x == b`. If `a` is assumed "sym", "her" or "pos" (definite), one triangle is read."""
    check_choice("solve", "assume_a", assume_a, ("gen", "sym", "her", "pos"))

    def solver(a: Value, b: Value) -> Value:
        if assume_a == "pos":
            return _by_cholesky(elimination.Cholesky()(hermitian(a, lower)), b)
        if assume_a == "sym":
            a = select(height(a) <= 0 if lower else height(a) >= 0, a, transposed(a))
        return elimination.solve(hermitian(a, lower) if assume_a == "her" else a, b)

    return solving("solve", a, b, solver, stacked=True)


@boundary
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Array:
    """Solve with one triangle of `a`, or for `trans` "T" its transpose and for "C" its adjoint."""

    def solver(a: Value, b: Value) -> Value:
        matrix, flip = _operation("solve_triangular", trans, a)
        return TriangularSolve(flip, bool(lower), bool(unit_diagonal)).broadcasting(matrix, b)

    return solving("solve_triangular", a, b, solver, stacked=True)


@boundary
def cho_solve(c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    """Solve with the result of `cho_factor`."""
    factor, lower = c_and_lower
    return solving("cho_solve", factor, b, lambda c, b: _by_cholesky(c if lower else adjoint(c), b), stacked=True)


@boundary
def lu_solve(
    lu_and_piv: tuple[Any, Any], b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """Solve with the result of `lu_factor`, or for `trans` 1 with the transposed matrix and for 2 its adjoint."""
    packed, pivots = lu_and_piv

    def solver(lu: Value, b: Value) -> Value:
        if not same_shape(as_value(pivots).shape, lu.shape[:-1]):
            raise ShapeError(f"lu_solve: the pivots {as_value(pivots).type} are not those of the factors {lu.type}")
        order = as_value(lu_pivots_to_permutation(pivots, as_size(lu.shape[-1])))
        lu, b = in_one_batch("lu_solve", lu, b)
        lu, flip = _operation("lu_solve", trans, lu)
        return solve_factored(lu, broadcast_to(order, lu.shape[:-1]), b, flip)

    return solving("lu_solve", packed, b, solver, stacked=True)
