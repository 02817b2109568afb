"""Eigenvalues and singular values, and their vectors.

Vectors i and j turn into each other at a rate that divides by the gap between their values. At a tie the rule divides
by zero. So whatever uses no tied vector has its right derivative, and what does gets NaN. Putting zero there would give
a finite, wrong derivative to `V f(w) V'`, whose true one needs the slope of f, which no rule for V can know.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.linalg import matrices
from polyad.linalg.base import Lapack, scipy_linalg, stacked
from polyad.linalg.elimination import solve
from polyad.linalg.householder import completed, leaving_span
from polyad.linalg.matrices import adjoint, as_column, as_row, dots, like, on_diagonal, product
from polyad.linalg.rounding import cleared, gaps, largest, noise
from polyad.primitives.arithmetic import StopGradient, magnitude
from polyad.primitives.complex import by_parts, complex_, complex_abs, conjugate, imag, real, real_part
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import is_complex, number
from polyad.primitives.reductions import ArgReduce, reduce_axes, reduce_sum
from polyad.primitives.views import iota, tangent_of
from polyad.shapes.atoms import minimum


def _over_real(x: Value, divisor: Value) -> Value:
    return by_parts(lambda part: part / divisor, x)


def _over_gaps(x: Value, differences: Value) -> Value:
    """The quotient, and zero on the diagonal."""
    divisor, rest = select(on_diagonal(x), 1, differences), select(on_diagonal(x), 0, x)
    return rest / divisor if is_complex(divisor) else _over_real(rest, divisor)


def eigenvalue_errors(a: Value, w: Value, v: Value) -> Value:
    """Of a Hermitian matrix."""
    return noise(v, a, v, like(w, a), largest(w))


@dataclass(frozen=True)
class Eigh(Lapack):
    """The eigenvalues of a Hermitian matrix, in ascending order, and then with `vectors` their columns."""

    finite_only: ClassVar[bool] = True

    vectors: bool

    def infer(self, a: ArrayType) -> list[ArrayType]:
        n = a.shape[-1]
        return [stacked(a, n, dtype=dtypes.real_part(a.dtype)), stacked(a, n, n)][: 1 + self.vectors]

    def reference(self, a: NDArray) -> Any:
        found = scipy_linalg().eigh(a, eigvals_only=not self.vectors, driver="evd", check_finite=False)
        return found if self.vectors else [found]

    def jvp(self, a: Dual) -> list[Dual]:
        w, v = Eigh(True).bind(a.primal)
        moved = product(tangent_of(a), v)
        values = Dual(w, real_part(dots(v, moved)))
        if not self.vectors:
            return [values]
        turn = _over_gaps(product(adjoint(v), moved), gaps(w, eigenvalue_errors(a.primal, w, v)))
        # It is skew already, but for rounding. Transposed, this drops what would cancel before a small gap enlarges it.
        return [values, Dual(v, product(v, (turn - adjoint(turn)) * 0.5))]


def _row_sums(x: Value) -> Value:
    return reduce_sum(magnitude(x), [x.ndim - 1])


def eigenpair_slopes(a: Value, w: Value, v: Value, change: Value) -> tuple[Value, Value]:
    """The tangents of the values of a complex matrix, and of its vectors if none moves along itself.

    The rows of inv(V) are left vectors. Tied values whose vectors are nearly parallel belong to a Jordan block, and
    have no slopes. The inverse then has little accuracy to spare for the other rows, so those are put to the test.
    """
    inverse, eps = solve(v, matrices.identity(v)), float(np.finfo(a.dtype).eps)
    differences = gaps(w, noise(adjoint(inverse), a, v, w))
    y, fixed, values = map(StopGradient(), (inverse, a, w))
    tied, lengths = reduce_axes("or", eq(differences, 0) & ~on_diagonal(a), [a.ndim - 1]), _row_sums(y)
    parallel = tied & (reduce_axes("max", magnitude(y), [a.ndim - 1]) > eps**-0.25)
    is_left = _row_sums(product(y, fixed) - as_column(values) * y) <= lengths * largest(_row_sums(fixed)) * eps**0.5
    inner = product(inverse, product(change, v)) * as_column(select(is_left & ~parallel, number(1, a), math.nan))
    return matrices.diagonal(inner), product(v, _over_gaps(inner, differences))


def _keeping_form(v: Value, change: Value) -> Value:
    """Rescale a change of eigenvectors so that each keeps its length, and its largest entry stays real."""
    axis = v.ndim - 2
    largest = eq(as_column(iota(v.shape[-1:], 0, dtypes.INT64)), as_row(ArgReduce("max", axis)(complex_abs(v))))
    entry, moved = (reduce_sum(select(largest, x, 0), [axis]) for x in (real(v), imag(change)))
    return change - as_row(complex_(real(dots(v, change)), moved / entry)) * v


@dataclass(frozen=True)
class Eig(Lapack):
    """Complex eigenvalues, and then as asked the left and the right eigenvectors, of length 1."""

    finite_only: ClassVar[bool] = True

    left: bool
    right: bool

    def infer(self, a: ArrayType) -> list[ArrayType]:
        n, dtype = a.shape[-1], np.promote_types(a.dtype, np.complex64)
        return [stacked(a, n, dtype=dtype)] + [stacked(a, n, n, dtype=dtype)] * (self.left + self.right)

    def reference(self, a: NDArray) -> Any:
        found = scipy_linalg().eig(a, left=self.left, right=self.right, check_finite=False)
        return found if self.left or self.right else [found]

    def jvp(self, a: Dual) -> list[Dual]:
        """The left eigenvectors of A are the right ones of its adjoint."""
        w, *left, v = replace(self, right=True).bind(a.primal)
        if w.shape[-1] == 0:
            return [Dual(x, None) for x in (w, *left, *[v] * self.right)]
        matrix, change = like(a.primal, w), like(tangent_of(a), w)
        slopes, turned = eigenpair_slopes(matrix, w, v, change)
        sides = [(u, eigenpair_slopes(adjoint(matrix), conjugate(w), u, adjoint(change))[1]) for u in left]
        return [Dual(w, slopes), *(Dual(x, _keeping_form(x, dx)) for x, dx in sides + [(v, turned)] * self.right)]


@dataclass(frozen=True)
class Svd(Lapack):
    """The singular values, in descending order, and then with `vectors` U and V'. If `full`, those are square.

    With `any_signs`, each pair of vectors may be LAPACK's negated, which the slopes of the values do not notice.
    """

    finite_only: ClassVar[bool] = True

    vectors: bool
    full: bool = False
    any_signs: bool = False

    def infer(self, a: ArrayType) -> list[ArrayType]:
        m, n = a.shape[-2:]
        k = minimum(m, n)
        sides = [stacked(a, m, m if self.full else k), stacked(a, n if self.full else k, n)]
        return [stacked(a, k, dtype=dtypes.real_part(a.dtype)), *sides * self.vectors]

    def reference(self, a: NDArray) -> Any:
        found = scipy_linalg().svd(a, full_matrices=self.full, compute_uv=self.vectors, check_finite=False)
        return [found[1], found[0], found[2]] if self.vectors else [found]

    def jvp(self, a: Dual) -> list[Dual]:
        """The Hermitian part of U' dA V turns U and V together, and the rest turns them apart."""
        s, whole_u, whole_vh = Svd(True, self.full and self.vectors, self.any_signs or not self.vectors).bind(a.primal)
        change, whole_v = tangent_of(a), adjoint(whole_vh)
        u, v = matrices.columns(whole_u, s.shape[-1]), matrices.columns(whole_v, s.shape[-1])
        moved = product(change, v)
        slopes = real_part(dots(u, moved))
        if not self.vectors:
            return [Dual(s, slopes)]
        inner = product(adjoint(u), moved)
        errors = noise(u, a.primal, v, like(s, u), largest(s))
        together, sizes = _over_gaps((inner + adjoint(inner)) * 0.5, gaps(s, errors)), cleared(s, errors)
        apart = _skew_over_sums(inner, sizes)
        du, dv = product(u, together + apart), product(v, together - apart)
        if (outside := leaving_span(u, moved, inner)) is not None:
            du = du + _over_real(outside, as_row(sizes))
        if (outside := leaving_span(v, product(adjoint(change), u), adjoint(inner))) is not None:
            dv = dv + _over_real(outside, as_row(sizes))
        sides = Dual(whole_u, completed(whole_u, du)), Dual(whole_vh, adjoint(completed(whole_v, dv)))
        return [Dual(s, slopes), *sides]


def _skew_over_sums(x: Value, s: Value) -> Value:
    """The skew-Hermitian part of `x`, over `s[i] + s[j]`."""
    skew, sums = (x - adjoint(x)) * 0.5, as_row(s) + as_column(s)
    # A real diagonal is zero, also where a singular value is.
    return _over_real(skew, sums) if is_complex(x) else select(on_diagonal(x), 0, skew / sums)
