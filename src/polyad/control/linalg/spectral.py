"""Eigenvalues and singular values, and their vectors.

Vectors i and j turn into each other at a rate that divides by the gap between their values. At a tie that rate
is infinite, and it divides through `unscale`. So whatever uses no tied vector has its right derivative, and what
does gets NaN. Putting zero there would give a finite, wrong derivative to `V f(w) V'`, whose true one needs the
slope of f, which no rule for V can know.

Where f is zero at the tie, as `log` is at the identity, the vectors would pass for unused. So while they are
differentiated, tied values are moved a rounding apart, and f is then zero at no more than one of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from polyad.control.linalg.base import Lapack, scipy_linalg, stacked
from polyad.control.linalg.elimination import solve
from polyad.control.linalg.householder import completed
from polyad.control.linalg.matrices import (
    adjoint,
    as_column,
    as_matrix,
    as_row,
    columns,
    conjugate,
    diagonal,
    height,
    like,
    magnitude,
    on_diagonal,
    product,
    real_part,
)
from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.size import size_value
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.primitives.arithmetic import absolute
from polyad.primitives.complex import complex_, complex_abs, imag, real
from polyad.primitives.elementwise import convert, eq, scale, select, unscale
from polyad.primitives.formulas import is_complex
from polyad.primitives.reductions import ArgReduce, reduce_axes, reduce_sum
from polyad.primitives.views import iota, tangent_of
from polyad.shapes.atoms import minimum
from polyad.shapes.polynomial import Dim

# Values that are this many roundings of the largest apart are tied: a quotient by their gap would be noise.
_TIED_ROUNDINGS = 8


def _over_real(x: Value, divisor: Value) -> Value:
    return complex_(unscale(real(x), divisor), unscale(imag(x), divisor)) if is_complex(x) else unscale(x, divisor)


def _gaps(values: Value) -> Value:
    """`values[j] - values[i]`, and zero where they are tied."""
    gaps, largest = as_row(values) - as_column(values), reduce_axes("max", magnitude(values), [values.ndim - 1])
    noise = as_matrix(largest) * (_TIED_ROUNDINGS * float(np.finfo(values.dtype).eps))
    return select(magnitude(gaps) <= noise, 0, gaps)


def _parted(values: Value, singular: bool = False) -> Value:
    """Each value goes down a rounding for each one that it ties with and is sorted below.

    A zero moves so little that its reciprocal stays infinite. As a singular value it goes up, tied or not, since
    the rule divides by it.
    """
    limits, gaps = np.finfo(values.dtype), _gaps(values)
    above = eq(gaps, 0) & (height(gaps) < 0 if singular else height(gaps) > 0)
    size, least = absolute(values), float(limits.tiny) / 8
    count = reduce_sum(like(above, size), [values.ndim])
    from_zero = -least if singular else like(count > 0, size) * least
    return values - select(eq(size, 0), from_zero, scale(count * float(limits.eps), size))


def over_gaps(x: Value, values: Value) -> Value:
    """`x[i, j] / (values[j] - values[i])`, and zero on the diagonal.

    Complex values go with vectors that users invert. In `V f(w) inv(V)` the cotangents of tied vectors cancel
    exactly, so there a zero is no sign that they are unused, and it gives NaN too.
    """
    gaps, rest = select(on_diagonal(x), 1, _gaps(values)), select(on_diagonal(x), 0, x)
    return rest / gaps if is_complex(values) else _over_real(rest, gaps)


def _dots(x: Value, y: Value) -> Value:
    """The diagonal of `x' y`."""
    return reduce_sum(scale(y, conjugate(x)), [x.ndim - 2])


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
        values = Dual(_parted(w) if self.vectors else w, real_part(_dots(v, moved)))
        return [values, Dual(v, product(v, over_gaps(product(adjoint(v), moved), w)))] if self.vectors else [values]


def _keeping_form(v: Value, change: Value) -> Value:
    """Rescale a change of eigenvectors so that each keeps its length, and its largest entry stays real."""
    axis = v.ndim - 2
    largest = eq(as_column(iota(v.shape[-1:], 0, dtypes.INT64)), as_row(ArgReduce("max", axis)(complex_abs(v))))
    entry, moved = (reduce_sum(select(largest, x, 0), [axis]) for x in (real(v), imag(change)))
    return change - scale(as_row(complex_(real(_dots(v, change)), moved / entry)), v)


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
        change = like(tangent_of(a), w)
        inner = solve(v, product(change, v))
        sides = [(u, solve(u, product(adjoint(change), u)), conjugate(w)) for u in left] + [(v, inner, w)] * self.right
        if w.shape[-1] == 0:
            return [Dual(x, None) for x in (w, *(side[0] for side in sides))]
        vectors = [Dual(x, _keeping_form(x, product(x, over_gaps(within, values)))) for x, within, values in sides]
        return [Dual(w, diagonal(inner)), *vectors]


def _leaving_span(basis: Value, moved: Value, within: Value, s: Value) -> Value | None:
    """The part of `moved / s` that is orthogonal to `basis`, given `within = basis' moved`. A square has none."""
    length, k = basis.shape[-2:]
    if length == k:
        return None
    outside = _over_real(moved - product(basis, within), as_row(s))
    return outside if isinstance(length - k, int) else select(_exceeds(length, k), outside, 0)


def _exceeds(a: Dim, b: Dim) -> Value:
    return convert(size_value(a - b), dtypes.BOOL)


@dataclass(frozen=True)
class Svd(Lapack):
    """The singular values, in descending order, and then with `vectors` U and V'. If `full`, those are square."""

    finite_only: ClassVar[bool] = True

    vectors: bool
    full: bool = False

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
        s, whole_u, whole_vh = Svd(True, self.full and self.vectors).bind(a.primal)
        change, whole_v = tangent_of(a), adjoint(whole_vh)
        u, v = columns(whole_u, s.shape[-1]), columns(whole_v, s.shape[-1])
        moved = product(change, v)
        slopes = real_part(_dots(u, moved))
        if not self.vectors:
            return [Dual(s, slopes)]
        inner = product(adjoint(u), moved)
        together = over_gaps((inner + adjoint(inner)) * 0.5, s)
        apart = _skew_over_sums(inner, s)
        du, dv = product(u, together + apart), product(v, together - apart)
        if (outside := _leaving_span(u, moved, inner, s)) is not None:
            du = du + outside
        if (outside := _leaving_span(v, product(adjoint(change), u), adjoint(inner), s)) is not None:
            dv = dv + outside
        sides = Dual(whole_u, completed(whole_u, du)), Dual(whole_vh, adjoint(completed(whole_v, dv)))
        return [Dual(_parted(s, singular=True), slopes), *sides]


def _skew_over_sums(x: Value, s: Value) -> Value:
    """The skew-Hermitian part of `x`, over `s[i] + s[j]`."""
    skew, sums = (x - adjoint(x)) * 0.5, as_row(s) + as_column(s)
    # A real diagonal is zero, also where a singular value is.
    return _over_real(skew, sums) if is_complex(x) else select(on_diagonal(x), 0, unscale(skew, sums))
