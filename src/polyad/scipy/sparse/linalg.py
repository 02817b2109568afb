"""Iterative solves of `A x = b`, where A is a dense or sparse matrix, or a linear function on trees of arrays.

Each solver stops when `norm(b - A x) <= max(tol * norm(b), atol)`, or after `maxiter` steps, by default ten for
each unknown. `M` approximates the inverse of A. The second result is always None, as in JAX.

Derivatives are those of the exact solution, and take another solve. `x0`, `atol` and a small `maxiter` were chosen for
`b`, so that solve has only the relative tolerance. It gives NaN if it does not converge.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.hooks import hooks
from polyad.core.size import size_value
from polyad.core.types import ArrayType, same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.flatten_util import unraveled
from polyad.lax.elementwise import stop_gradient
from polyad.lax.operands import promoted
from polyad.lax.solvers import linear_solve
from polyad.numpy.arguments import check_choice
from polyad.primitives.elementwise import convert
from polyad.primitives.slicing import concatenate
from polyad.primitives.views import flat
from polyad.scipy.sparse import krylov
from polyad.scipy.sparse.krylov import Method, Operator
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import product
from polyad.trees import PARAMETERS, from_values, to_values
from polyad.trees.instances import is_scipy_matrix

__all__ = ["bicgstab", "cg", "gmres"]

_USUAL_TOL = 1e-5


class _Vectors:
    """The trees like `b`, as arrays of one inexact dtype. A lone array may keep its shape, and else they are flat."""

    def __init__(self, b: Any, keeps_shape: bool) -> None:
        values, self.structure = to_values(b, "b")
        if not values:
            raise ValueError("the right-hand side of a solve has no arrays")
        self.dtype = promoted(*map(Array, values), inexact=True)[0].dtype
        self.types = [ArrayType(x.shape, x.dtype if dtypes.is_inexact(x.dtype) else self.dtype) for x in values]
        self._is_shaped = keeps_shape and len(values) == 1 and values[0].ndim > 0

    def vector(self, tree: Any, name: str) -> Array:
        values, structure = to_values(tree, name)
        alike = (same_shape(x.shape, t.shape) for x, t in zip(values, self.types, strict=True))
        if structure != self.structure or not all(alike):
            raise ShapeError(f"{name} must be like b, {self.types}, but is {[x.type for x in values]}, or another tree")
        if self.dtype.kind != "c" and any(x.type.kind == "c" for x in values):
            raise TypeError(f"{name} is complex, but b is real. Make b complex.")
        return Array(concatenate([convert(x if self._is_shaped else flat(x), self.dtype) for x in values], 0))

    def tree(self, vector: Array) -> Any:
        if self._is_shaped:
            return from_values(self.structure, [as_value(vector)])
        return from_values(self.structure, unraveled(as_value(vector), self.types))

    def operator(self, a: Any, name: str) -> Operator:
        if not callable(a) and not hasattr(a, "__matmul__"):
            raise TypeError(f"{name} must be a function, a matrix or an object with @, not {type(a).__name__}")
        matrix = hooks.adopt_matrix(a, PARAMETERS) if is_scipy_matrix(a) else a
        apply = a if callable(a) else functools.partial(operator.matmul, matrix)
        return lambda x: self.vector(apply(self.tree(x)), f"the result of {name}")


def _solve(method: Method, A: Any, b: Any, x0: Any, tol: Any, atol: Any, maxiter: Any, M: Any) -> tuple[Any, None]:
    space = _Vectors(b, keeps_shape=not isinstance(method, functools.partial))
    given, matvec = space.vector(b, "b"), space.operator(A, "A")
    precondition = None if M is None else space.operator(M, "M")
    usual_steps = Array(size_value(10 * product(as_value(given).shape)))
    steps, start = usual_steps if maxiter is None else maxiter, None if x0 is None else space.vector(x0, "x0")

    def forward(apply: Operator, b: Array) -> Array:
        return krylov.solve(method, apply, precondition, b, start, tol, atol, steps)[0]

    # If only `atol` is given, it says how many digits are wanted.
    digits = pnp.where(pnp.greater(tol, 0), tol, pnp.fmin(atol / pnp.linalg.norm(stop_gradient(given)), _USUAL_TOL))

    def solve(apply: Operator, b: Array) -> Array:
        x, residual = krylov.solve(method, apply, precondition, b, None, digits, 0, pnp.maximum(steps, usual_steps))
        # A tolerance may be out of reach in this precision. That alone is no failure.
        return pnp.where(residual <= pnp.maximum(digits, float(pnp.finfo(b.dtype).eps) ** 0.25), x, math.nan)

    if method is krylov.conjugate_gradients:  # The transpose of a Hermitian matrix is its conjugate.
        backward, symmetric = lambda _, y: pnp.conj(solve(matvec, pnp.conj(y))), space.dtype.kind != "c"
    else:
        backward, symmetric = solve, False
    return space.tree(linear_solve(matvec, given, solve, backward, symmetric, first_solve=forward)), None


@boundary
def cg(
    A: Any, b: Any, x0: Any = None, *, tol: Any = 1e-5, atol: Any = 0.0, maxiter: Any = None, M: Any = None
) -> tuple[Any, None]:
    """Solve by conjugate gradients. `A` and `M` must be Hermitian and positive definite."""
    return _solve(krylov.conjugate_gradients, A, b, x0, tol, atol, maxiter, M)


@boundary
def bicgstab(
    A: Any, b: Any, x0: Any = None, *, tol: Any = 1e-5, atol: Any = 0.0, maxiter: Any = None, M: Any = None
) -> tuple[Any, None]:
    """Solve by stabilised biconjugate gradients. If the method breaks down, the result is NaN."""
    return _solve(krylov.stabilised_biconjugate_gradients, A, b, x0, tol, atol, maxiter, M)


@boundary
def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: Any = 1e-5,
    atol: Any = 0.0,
    restart: int = 20,
    maxiter: Any = None,
    M: Any = None,
    solve_method: str = "batched",
) -> tuple[Any, None]:
    """Minimise the residual over `restart` directions at a time, up to `maxiter` times. Both methods stop early."""
    check_choice("gmres", "solve_method", solve_method, ("batched", "incremental"))
    if operator.index(restart) < 1:
        raise ValueError(f"gmres: restart must be positive, but is {restart}")
    return _solve(functools.partial(krylov.minimal_residuals, restart), A, b, x0, tol, atol, maxiter, M)
