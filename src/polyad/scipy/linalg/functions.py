"""Functions of matrices and Sylvester's equation, through the complex Schur form.

Each has a derivative rule in which eigenvalues may repeat, as they may not for the vectors of `eig` and `eigh`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import polyad.numpy as pnp
from polyad.api.custom_rules import custom_jvp
from polyad.api.derivatives import jvp
from polyad.core.array import Array, as_value
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.elementwise import stop_gradient
from polyad.lax.linalg import triangular_solve
from polyad.lax.linalg.operands import arrays, floats, in_one_batch, squares, with_rows
from polyad.lax.loops import fori_loop
from polyad.lax.solvers import custom_linear_solve
from polyad.linalg import matrices as algebra
from polyad.linalg.rounding import noise
from polyad.linalg.spectral import eigenpair_slopes
from polyad.numpy.arguments import check_choice
from polyad.numpy.linalg.least_squares import adjoint, epsilon
from polyad.scipy.linalg.factors import schur
from polyad.shapes.errors import ShapeError

Form = tuple[Array, Array]


def _on_diagonal(t: Array) -> Array:
    return pnp.eye(t.shape[-1], dtype=bool)


def _errors(a: Array, t: Array, z: Array) -> Array:
    """What rounding may have put in each entry of T."""
    size = pnp.linalg.matrix_norm(t, keepdims=True)
    matrix, form, basis, most = map(as_value, (pnp.astype(a, t.dtype), t, z, size))
    return Array(noise(basis, matrix, basis, form, most, lambda x, y: algebra.product(algebra.adjoint(x), y)))


def _triangular_form(a: Array) -> tuple[Form, Array]:
    """T and Z, without the noise that would hide a normal matrix or scatter eigenvalues across a branch cut.

    The errors of the eigenvalues follow.
    """
    t, z = schur(stop_gradient(a), "complex")
    errors = _errors(a, t, z)
    values = pnp.where(abs(pnp.imag(t)) <= 8 * epsilon(t) * abs(t), pnp.real(t), t)
    return (pnp.where(_on_diagonal(t), values, pnp.where(abs(t) <= errors, 0, t)), z), pnp.linalg.diagonal(errors)


def _nan_if(condition: Array, x: Array) -> Array:
    """A product, so that tangents are NaN too."""
    return x * pnp.where(condition[..., None, None], math.nan, 1.0)


def _substituted(left: Form, right: Form, c: Array) -> Array:
    """Solve `A X + X B = C`. With both triangular, each column of X follows from those before it."""
    (t, u), (s, v) = left, right
    given = adjoint(u) @ c @ v

    def column(j: Array, x: Array) -> Array:
        shifted = t + pnp.where(_on_diagonal(t), s[..., j, j, None, None], 0)
        rest = given[..., j, None] - x @ s[..., j, None]
        return cast(Array, x.at[..., j].set(triangular_solve(shifted, rest, left_side=True)[..., 0]))

    x = u @ fori_loop(0, s.shape[-1], column, pnp.zeros_like(given)) @ adjoint(v)
    return x if pnp.iscomplexobj(c) else pnp.real(x)


@boundary
def solve_sylvester(A: Any, B: Any, C: Any, *, method: str = "schur", tol: float = 1e-8) -> Array:
    """The X with `A @ X + X @ B == C`. Either `method` goes through the Schur form.

    It is NaN if an eigenvalue of A and one of B sum to less than `tol`, both outright and relative to their size, or
    to no more than their rounding errors.
    """
    who = "solve_sylvester"
    check_choice(who, "method", method, ("schur", "eigen"))
    x, y, z = floats(who, A, B, C)
    x, y = squares(who, x), squares(who, y)
    z = with_rows(who, z, x.shape[-1], x)
    if not same_size(z.shape[-1], y.shape[-1]):
        raise ShapeError(f"{who}: C has shape {z.shape}, but needs as many columns as B, of shape {y.shape}")
    a, b, c = arrays(in_one_batch(who, x, y, z))
    (left, left_errors), (right, right_errors) = _triangular_form(a), _triangular_form(b)
    p, q = pnp.linalg.diagonal(left[0])[..., None], pnp.linalg.diagonal(right[0])[..., None, :]
    errors = left_errors[..., None] + right_errors[..., None, :]
    singular = (abs(p + q) < tol * pnp.minimum(abs(p) + abs(q), 1)) | (abs(p + q) <= errors)
    solution = custom_linear_solve(
        lambda x: a @ x + x @ b,
        c,
        lambda _, c: _substituted(left, right, c),
        lambda _, c: _substituted(right, left, c.mT).mT,
    )
    return _nan_if(pnp.any(singular, (-2, -1)), solution)


@custom_jvp
def _root(a: Array) -> Array:
    """From `U U = T`, column j of U solves a triangular system in the columns before it."""
    (t, z), _ = _triangular_form(a)
    diagonal, positions = _on_diagonal(t), pnp.arange(t.shape[-1])

    def column(j: Array, u: Array) -> Array:
        shifted = u + pnp.where(diagonal, u[..., j, j, None, None], 0)
        vanishes = diagonal & pnp.equal(shifted, 0)
        given = pnp.where(positions < j, t[..., j], 0)
        x = triangular_solve(pnp.where(vanishes, 1, shifted), given, left_side=True)
        # Between two zero eigenvalues the equation reads 0 x = something, and has a solution only if that is zero.
        return cast(Array, u.at[..., j].add(pnp.where(pnp.any(vanishes, -1) & pnp.not_equal(x, 0), math.nan, x)))

    root: Array = fori_loop(0, t.shape[-1], column, pnp.where(diagonal, pnp.sqrt(t), 0))
    return z @ root @ adjoint(z)


@_root.defjvp
def _root_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The root of a rounding error is too large to be known for one, so the matrix itself tells if it is singular."""
    root, ((t, _), errors) = _root(*primals), _triangular_form(*primals)
    singular = pnp.any(abs(pnp.linalg.diagonal(t)) <= errors, -1)
    return root, _nan_if(singular, solve_sylvester(root, root, *tangents, tol=0))


@boundary
def sqrtm(A: Any, blocksize: int = 1) -> Array:
    """The principal square root, which is complex. It is NaN if there is none. `blocksize` changes nothing."""
    root: Array = _root(Array(squares("sqrtm", A)))
    return root


@custom_jvp
def _eigenpairs(a: Array) -> Form:
    """Unlike those of `eig`, the vectors of a normal matrix are orthogonal even where its eigenvalues repeat."""
    (t, z), _ = _triangular_form(a)
    w, v = pnp.linalg.eig(t)
    return w, z @ v


@_eigenpairs.defjvp
def _eigenpairs_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Form, Form]:
    w, v = _eigenpairs(*primals)
    a, change = (as_value(pnp.astype(x, w.dtype)) for x in (*primals, *tangents))
    dw, dv = arrays(eigenpair_slopes(a, as_value(w), as_value(v), change))
    return (w, v), (dw, dv)


def _divided_differences(func: Callable[[Array], Any], w: Array) -> Array:
    """`(f(x) - f(y)) / (x - y)` for each pair, or the mean of the two slopes where that is at least as accurate.

    The two can agree by chance, as for `cos` at x and -x, while their derivatives do not. So f must also bend little.
    """

    def with_slope(z: Array) -> Any:
        return jvp(func, (z,), (pnp.ones_like(z),))

    ((values, slopes), (_, bends)), eps = jvp(with_slope, (w,), (pnp.ones_like(w),)), epsilon(w)
    (x, y), (fx, fy), (dx, dy), (bx, by) = ((z[..., None], z[..., None, :]) for z in (w, values, slopes, abs(bends)))
    mean, gap = (dx + dy) / 2, abs(x - y)
    size = abs(fx) + abs(fy) + abs(x * mean)
    agrees = (abs(fx - fy - mean * (x - y)) <= 4 * eps * size) & ((bx + by) * gap * gap <= 4 * math.sqrt(eps) * size)
    close = agrees | (gap <= math.sqrt(eps) * pnp.minimum(abs(x), 1))
    return pnp.where(close, mean, (fx - fy) / pnp.where(close, 1, x - y))


def _with_inverse(v: Array) -> tuple[Array, Array]:
    """The inverse, which is NaN if it has lost half its digits, and the relative error to expect."""
    inverse = pnp.linalg.inv(v)
    error = epsilon(v) * pnp.max(abs(stop_gradient(inverse)), (-2, -1), initial=1)
    return _nan_if(~(error <= math.sqrt(epsilon(v))), inverse), error


@boundary
def funm(A: Any, func: Callable[[Array], Any], disp: bool = True) -> Any:
    """Apply an elementwise analytic function to the eigenvalues. With `disp=False`, an estimate of the error follows.

    The result is complex, and NaN if the eigenvectors are nearly dependent. Its first derivative is right where
    eigenvalues repeat.
    """

    @custom_jvp
    def applied(a: Array) -> tuple[Array, Array]:
        w, v = _eigenpairs(a)
        inverse, error = _with_inverse(v)
        return v * func(w)[..., None, :] @ inverse, error

    @applied.defjvp
    def slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Form, Form]:
        """The formula of Daleckii and Krein."""
        (w, v), found = _eigenpairs(*primals), applied(*primals)
        inverse, error = _with_inverse(v)
        change = v @ (_divided_differences(func, w) * (inverse @ tangents[0] @ v)) @ inverse
        return found, (change, pnp.zeros_like(error))

    found = applied(Array(squares("funm", A)))
    return found[0] if disp else found
