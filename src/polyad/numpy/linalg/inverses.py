"""Solves, inverses and determinants of square matrices, by LU with partial pivoting."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from polyad.core.array import Array, as_value
from polyad.core.types import same_shape, same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.linalg.operands import arrays, floats, matrices, squares, with_rows
from polyad.lax.operands import many_axes
from polyad.linalg import determinants, elimination
from polyad.linalg.matrices import as_column, identity, product
from polyad.numpy import reductions
from polyad.numpy.arguments import check_choice
from polyad.numpy.linalg.factors import svdvals
from polyad.numpy.linalg.norms import matrix_norm
from polyad.numpy.logic import isnan, where
from polyad.primitives.support import without
from polyad.primitives.views import flat, reshape, transpose
from polyad.shapes import polynomial
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import Guard, decide_for_large
from polyad.shapes.polynomial import Dim


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _is_vector_for_each(b: Value, a: Value) -> bool:
    """With one axis fewer, `b` is still a matrix for all of them to share if only that fits."""

    def may_equal(x: Dim, y: Dim) -> bool:
        return decide_for_large(Guard(x - y, "==")) is not False

    if b.ndim != a.ndim - 1 or not may_equal(b.shape[-1], a.shape[-1]):
        return False
    pairs = zip(b.shape[:-1], a.shape[:-2], strict=True)
    return not may_equal(b.shape[-2], a.shape[-1]) or all(1 in (x, y) or may_equal(x, y) for x, y in pairs)


def solving(who: str, a: Any, b: Any, solver: Callable[[Value, Value], Value], stacked: bool = False) -> Array:
    """Apply `solver` to square `a` and matrices `b`. That may be a vector, or if `stacked`, one for each of `a`."""
    matrix, given = floats(who, a, b)
    matrix = squares(who, matrix)
    vectors = given.ndim == 1 or (stacked and _is_vector_for_each(given, matrix))
    x = solver(matrix, with_rows(who, as_column(given) if vectors else given, matrix.shape[-1], matrix))
    return Array(reshape(x, x.shape[:-1]) if vectors else x)


@boundary
def solve(a: Any, b: Any) -> Array:
    """The x with `a @ x == b`. `b` is one vector, or matrices. A singular `a` gives infinities or NaN."""
    return solving("solve", a, b, elimination.solve)


@boundary
def inv(a: Any) -> Array:
    """The inverse. A singular matrix gives infinities or NaN."""
    x = squares("inv", a)
    return Array(elimination.solve(x, identity(x)))


@boundary
def det(a: Any) -> Array:
    """The determinant. It has first and second derivatives at singular matrices too."""
    return Array(determinants.det(squares("det", a)))


@boundary
def slogdet(a: Any, *, method: str | None = None) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude. Either `method` is computed by LU."""
    check_choice("slogdet", "method", method, (None, "lu", "qr"))
    return SlogdetResult(*arrays(determinants.slogdet(squares("slogdet", a))))


@boundary
def cond(x: Any, p: Any = None) -> Array:
    """The norm of a matrix times that of its inverse. By default, the ratio of its extreme singular values."""
    a = Array(matrices("cond", x))
    if 0 in as_value(a).shape[-2:]:
        raise ShapeError(f"an empty matrix has no condition number, but got {as_value(a).type}")
    if p in (None, 2, -2):
        values = svdvals(a)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        ratio = matrix_norm(a, ord=p) * matrix_norm(inv(a), ord=p)
    return where(isnan(ratio) & ~reductions.any(isnan(a), (-2, -1)), math.inf, ratio)


@boundary
def matrix_power(a: Any, n: int) -> Array:
    """A constant power, by repeated squaring. A negative one is a power of the inverse."""
    x, exponent = as_value(a), operator.index(n)
    if x.ndim < 2 or not same_size(*x.shape[-2:]):
        raise ShapeError(f"matrix_power takes square matrices, but got {x.type}")
    if exponent == 0:
        return Array(identity(x))
    result = x = as_value(inv(a)) if exponent < 0 else x
    for bit in f"{abs(exponent):b}"[1:]:
        result = product(result, result, x) if bit == "1" else product(result, result)
    return Array(result)


def _unfolded(who: str, x: Value, split: int) -> Array:
    sides = polynomial.product(x.shape[:split]), polynomial.product(x.shape[split:])
    if not same_size(*sides):
        raise ShapeError(f"{who}: axes of sizes {x.shape[:split]} and {x.shape[split:]} do not make a square matrix")
    return Array(reshape(x, sides))


@boundary
def tensorinv(a: Any, ind: int = 2) -> Array:
    """The inverse under `tensordot` over `ind` axes."""
    x = as_value(a)
    if operator.index(ind) <= 0:
        raise ValueError(f"tensorinv: ind must be positive, but is {ind}")
    return Array(reshape(as_value(inv(_unfolded("tensorinv", x, ind))), x.shape[ind:] + x.shape[:ind]))


@boundary
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Array:
    """The x with `tensordot(a, x, x.ndim) == b`, once any `axes` of `a` have been moved to its end."""
    x, y = as_value(a), as_value(b)
    if axes is not None:
        moved = many_axes(axes, x.ndim)
        x = transpose(x, without(range(x.ndim), moved) + moved)
    if not same_shape(x.shape[: y.ndim], y.shape):
        raise ShapeError(f"tensorsolve: the shape {x.shape} does not start with that of b, {y.shape}")
    return Array(reshape(as_value(solve(_unfolded("tensorsolve", x, y.ndim), Array(flat(y)))), x.shape[y.ndim :]))
