"""The pseudo-inverse, and what else drops small singular values.

The derivative is written in terms of the pseudo-inverse itself and not of the singular vectors, so it holds to
any order where singular values tie or vanish. It is that of the function as computed, at a constant rank.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from polyad.api.custom_rules import custom_jvp
from polyad.control.linalg import matrices as algebra
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.values import Value
from polyad.lax.elementwise import stop_gradient
from polyad.lax.linalg.operands import floats, matrices, squares, with_rows
from polyad.lax.solvers import custom_linear_solve
from polyad.numpy import reductions
from polyad.numpy.arguments import squared_magnitude
from polyad.numpy.creation import asarray
from polyad.numpy.elementwise import conj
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


def _from_factors(a: Array, u: Array, vh: Array, reciprocals: Array, dropped: Array) -> Array:
    """Only `a` has a tangent. Each singular value shows in one of the last two, and is zero in the other."""
    return adjoint(vh) * reciprocals[..., None, :] @ adjoint(u)


def _slope(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The spans of the kept vectors tilt, and if what was dropped is not zero, each tilt feeds the other."""
    (a, u, vh, reciprocals, dropped), change = primals, tangents[0]
    p = _pseudo_inverse(*primals)
    pulled = adjoint(change) @ adjoint(p) @ p
    tilt = p @ adjoint(p) @ (adjoint(change) - adjoint(change) @ a @ p) + pulled - p @ a @ pulled
    rest, coupling = adjoint(a - a @ (p @ a)), reciprocals[..., None] * dropped[..., None, :]
    coupling = coupling + adjoint(coupling)

    def coupled(w: Array) -> Array:
        return cast(Array, w - p @ adjoint(w) @ rest - rest @ adjoint(w) @ p)

    def uncoupled(_: Callable[..., Any], w: Array) -> Array:
        inner = vh @ w @ u
        extra = coupling * (coupling * inner + adjoint(inner)) / (1 - coupling**2)
        return w + adjoint(vh) @ extra @ adjoint(u)

    tilt = custom_linear_solve(coupled, tilt, uncoupled, lambda f, w: conj(uncoupled(f, conj(w))))
    return p, tilt - p @ change @ p


_pseudo_inverse = custom_jvp(_from_factors)
_pseudo_inverse.defjvp(_slope)


def _constants(factors: Any, dropped: Array) -> tuple[Array, ...]:
    u, s, vh = stop_gradient(tuple(factors))
    return u, vh, where(dropped, 0, 1 / s), where(dropped, s, 0)


def pinv(a: Any, rtol: Any = None, hermitian: bool = False, *, rcond: Any = None) -> Array:
    """The pseudo-inverse. Singular values up to `rtol` times the largest are dropped, by default 10 max(m, n) eps."""
    x, tolerance = matrices("pinv", a), _one_of("pinv", rtol, rcond)
    matrix = Array(algebra.hermitian(squares("pinv", x), symmetrize=True) if hermitian else x)
    factors = svd(stop_gradient(matrix), full_matrices=False)
    dropped = _dropped(factors.S, 10 * _noise(x) if tolerance is None else tolerance)
    return cast(Array, _pseudo_inverse(matrix, *_constants(factors, dropped)))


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


def lstsq(a: Any, b: Any, rcond: Any = None, *, numpy_resid: bool = False) -> tuple[Array, Array, Array, Array]:
    """The shortest x that minimises `norm(a @ x - b)`, the squared residuals, the rank and the singular values.

    With `numpy_resid` the residuals are empty unless `a` is tall and of full rank, as in NumPy.
    """
    x, y = floats("lstsq", a, b)
    if x.ndim != 2 or y.ndim not in (1, 2):
        raise ShapeError(f"lstsq takes a matrix and a vector or matrix, but got {x.type} and {y.type}; use vmap")
    matrix, given = Array(x), Array(with_rows("lstsq", algebra.as_column(y) if y.ndim == 1 else y, x.shape[0], x))
    factors = svd(matrix, full_matrices=False)
    dropped = _dropped(factors.S, _noise(x) if rcond is None else where(asarray(rcond) < 0, epsilon(x), rcond))
    dropped |= dtypes.float_limits(x.dtype).tiny > factors.S  # Under a derivative, a zero is a subnormal.
    u, vh, reciprocals, _ = constants = _constants(factors, dropped)
    # Applying the factors in turn leaves a small residual. Their product does not, but has the derivative.
    smooth = _pseudo_inverse(matrix, *constants) @ given
    solution = smooth + stop_gradient(adjoint(vh) @ (reciprocals[:, None] * (adjoint(u) @ given)) - smooth)
    residuals = reductions.sum(Array(squared_magnitude(as_value(given - matrix @ solution))), 0)
    rank = reductions.sum(~dropped)
    if numpy_resid:
        m, n = (Array(size_value(side)) for side in x.shape)
        residuals = residuals[broadcast_to((rank == n) & (m > n), residuals.shape)]
    return solution[:, 0] if y.ndim == 1 else solution, residuals, rank, factors.S
