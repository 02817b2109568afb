"""The pseudo-inverse, and what else drops small singular values."""

from __future__ import annotations

from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.elementwise import stop_gradient
from polyad.lax.linalg.operands import floats, matrices, squares, with_rows
from polyad.linalg import matrices as algebra
from polyad.linalg.least_squares import Factored, pseudo_inverse
from polyad.numpy import reductions
from polyad.numpy.arguments import squared_magnitude
from polyad.numpy.creation import asarray
from polyad.numpy.linalg.factors import svd
from polyad.numpy.logic import not_equal, where
from polyad.numpy.shapes import broadcast_to
from polyad.primitives.elementwise import convert
from polyad.shapes.atoms import maximum
from polyad.shapes.errors import ShapeError


def adjoint(x: Array) -> Array:
    return Array(algebra.adjoint(as_value(x)))


def epsilon(a: Value | Array) -> float:
    return float(dtypes.float_limits(a.dtype).eps)


def _noise(a: Value) -> Array:
    """The size of rounding errors in the singular values, relative to the largest."""
    return Array(convert(size_value(maximum(*a.shape[-2:])), dtypes.real_part(a.dtype))) * epsilon(a)


def _dropped(s: Array, tolerance: Any) -> Array:
    """NaN is not dropped, so that it shows in the result."""
    return s <= asarray(tolerance)[..., None] * reductions.max(s, -1, keepdims=True, initial=0)


def _one_of(who: str, rtol: Any, other: Any) -> Any:
    if rtol is not None and other is not None:
        raise ValueError(f"{who} takes rtol or its older name, but not both")
    return other if rtol is None else rtol


def _in_units(a: Array, factors: Any, dropped: Array) -> tuple[Factored, Value]:
    """`a` over a constant unit, and that unit. Derivatives apply the inverse twice, which then stays in range."""
    u, s, vh = stop_gradient(tuple(factors))
    top = reductions.max(s, -1, keepdims=True, initial=0)
    unit, batch = where(top > 0, top, 1), dropped.shape[:-1]  # A batch of tolerances may be the larger one.
    stacks = (broadcast_to(x, batch + x.shape[-2:]) for x in (a / unit[..., None], u, adjoint(vh)))
    parts = *stacks, broadcast_to(s / unit, dropped.shape), dropped | (s <= 0)
    return Factored(*map(as_value, parts)), algebra.like(as_value(unit[..., None]), as_value(a))


@boundary
def pinv(a: Any, rtol: Any = None, hermitian: bool = False, *, rcond: Any = None) -> Array:
    """The pseudo-inverse. Singular values up to `rtol` times the largest are dropped, by default 10 max(m, n) eps."""
    x, tolerance = matrices("pinv", a), _one_of("pinv", rtol, rcond)
    matrix = Array(algebra.hermitian(squares("pinv", x), symmetrize=True) if hermitian else x)
    factors = svd(stop_gradient(matrix), full_matrices=False)
    dropped = _dropped(factors.S, 10 * _noise(x) if tolerance is None else tolerance)
    factored, unit = _in_units(matrix, factors, dropped)
    return Array(pseudo_inverse(factored) / unit)


@boundary
def matrix_rank(M: Any, rtol: Any = None, *, hermitian: bool = False, tol: Any = None) -> Array:
    """How many singular values exceed `rtol` times the largest, by default max(m, n) eps. `tol` is a plain bound."""
    _one_of("matrix_rank", rtol, tol)
    if as_value(M).ndim < 2:
        return reductions.sum(reductions.any(not_equal(M, 0)))
    x = matrices("matrix_rank", M)
    s = svd(stop_gradient(Array(x)), compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return reductions.sum(s > asarray(tol)[..., None], -1)
    return reductions.sum(~_dropped(s, _noise(x) if rtol is None else rtol) & (s > 0), -1)


@boundary
def lstsq(a: Any, b: Any, rcond: Any = None, *, numpy_resid: bool = False) -> tuple[Array, Array, Array, Array]:
    """The shortest x that minimises `norm(a @ x - b)`, the squared residuals, the rank and the singular values.

    With `numpy_resid` the residuals are empty unless `a` is tall and of full rank, as in NumPy.
    """
    x, y = floats("lstsq", a, b)
    if x.ndim != 2 or y.ndim not in (1, 2):
        raise ShapeError(f"lstsq takes a matrix and a vector or matrix, but got {x.type} and {y.type}; use vmap")
    matrix, given = Array(x), with_rows("lstsq", algebra.as_column(y) if y.ndim == 1 else y, x.shape[0], x)
    factors = svd(matrix, full_matrices=False)
    dropped = _dropped(factors.S, _noise(x) if rcond is None else where(asarray(rcond) < 0, epsilon(x), rcond))
    factored, unit = _in_units(matrix, factors, dropped)
    solution = Array(factored.solve(given) / unit)
    residuals = reductions.sum(Array(squared_magnitude(factored.remainder(given))), 0)
    rank = reductions.sum(~Array(factored.dropped))
    if numpy_resid:
        m, n = (Array(size_value(side)) for side in x.shape)
        residuals = residuals[broadcast_to((rank == n) & (m > n), residuals.shape)]
    return solution[:, 0] if y.ndim == 1 else solution, residuals, rank, factors.S
