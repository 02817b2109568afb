"""Polynomials, as vectors of coefficients with the highest power first.

Roots and fits load `linalg` when first called.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from polyad import lax
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.shapes import broadcast_shapes
from polyad.numpy import reductions
from polyad.numpy.arguments import dims, requested_shape, require_at_least, require_vector
from polyad.numpy.convolution import convolve
from polyad.numpy.creation import asarray, astype, common, ones_like, zeros
from polyad.numpy.cumulative import cumprod
from polyad.numpy.editing import trim_zeros
from polyad.numpy.elementwise import conjugate
from polyad.numpy.joining import concatenate
from polyad.numpy.logic import equal, not_equal, where
from polyad.numpy.matrices import eye
from polyad.numpy.padding import pad, roll
from polyad.numpy.ranges import arange
from polyad.numpy.shapes import atleast_1d, broadcast_to, flip
from polyad.numpy.sorting import argsort
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger


def _coefficients(function: str, *polynomials: Any) -> list[Array]:
    found = [atleast_1d(astype(p, p.dtype)) for p in common(*polynomials, inexact=True)]
    for p in found:
        require_vector(function, p)
    return found


def _fold(step: Callable[[Array, Array], Array], start: Array, items: Array, unroll: int = 16) -> Array:
    """Few steps are written out, so that they fuse with their neighbours and need no compiling outside `jit`."""
    if isinstance(count := dims(items)[0], int) and count <= unroll:
        for item in items:
            start = step(start, item)
        return start
    return asarray(lax.scan(lambda total, item: (step(total, item), None), start, items)[0])


@boundary
def polyval(p: Any, x: Any, *, unroll: int = 16) -> Array:
    """The polynomial at `x`, by Horner's rule. With more than `unroll` coefficients, that is a loop."""
    p, x = common(p, x)
    if not p.ndim:
        raise ShapeError("polyval takes coefficients along a first axis, but got a scalar")
    start = zeros(broadcast_shapes(dims(p)[1:], dims(x)), x.dtype)
    return _fold(lambda total, coefficient: total * x + coefficient, start, p, unroll)


@boundary
def polyadd(a1: Any, a2: Any) -> Array:
    """The sum of two polynomials."""
    p, q = map(atleast_1d, common(a1, a2))
    length = larger(dims(p)[0], dims(q)[0])
    p, q = (pad(z, {0: (length - dims(z)[0], 0)}) for z in (p, q))
    return asarray(p + q)


@boundary
def polysub(a1: Any, a2: Any) -> Array:
    """The difference of two polynomials."""
    p, q = common(a1, a2)
    return polyadd(p, -q)


@boundary
def polymul(a1: Any, a2: Any, *, trim_leading_zeros: bool = False) -> Array:
    """The product of two polynomials."""
    product = convolve(a1, a2)
    return _trimmed(product) if trim_leading_zeros else product


def _order(function: str, m: int) -> range:
    if operator.index(m) < 0:
        raise ValueError(f"{function} takes no negative order, but got {m}")
    return range(m)


def _powers(p: Array) -> Array:
    """One more than the power of each term."""
    return astype(arange(p.shape[0], 0, -1), p.dtype)


@boundary
def polyder(p: Any, m: int = 1) -> Array:
    """The `m`-th derivative."""
    (result,) = _coefficients("polyder", p)
    for _ in _order("polyder", m):
        result = result[:-1] * _powers(result[:-1])
    return result


@boundary
def polyint(p: Any, m: int = 1, k: Any = None) -> Array:
    """The `m`-th antiderivative. `k` is the constant of every integration, or one for each."""
    result, constants = _coefficients("polyint", p, 0 if k is None else k)
    for step in _order("polyint", m):
        result = concatenate([result / _powers(result), broadcast_to(constants, m)[step : step + 1]])
    return result


@boundary
def polydiv(u: Any, v: Any, *, trim_leading_zeros: bool = False) -> tuple[Array, Array]:
    """The quotient and the remainder. That is as long as `u`, unless its leading zeros are trimmed."""
    u, v = _coefficients("polydiv", u, v)
    (m,), (n,) = dims(u), dims(v)
    require_at_least(n, 1, "polydiv cannot divide by an empty polynomial")
    steps, room = larger(m - n + 1, 0), pad(u, (0, n))

    def eliminate(row: Array, k: Array) -> Array:
        """Synthetic division: a term of the quotient takes the place of the term that it cancels."""
        window = lax.dynamic_slice_in_dim(row, k, as_size(n))
        term = window[0] / v[0]
        return lax.dynamic_update_slice_in_dim(row, (window - term * v).at[0].set(term), k, 0)

    row = lax.slice_in_dim(_fold(eliminate, room, arange(as_size(steps))), 0, as_size(m))
    in_quotient = arange(as_size(m)) < as_size(steps)
    quotient = lax.slice_in_dim(pad(where(in_quotient, row, 0), (0, 1)), 0, as_size(larger(steps, 1)))
    remainder = where(in_quotient, 0, row)
    return quotient, _trimmed(remainder) if trim_leading_zeros else remainder


def _trimmed(p: Array) -> Array:
    """Without leading zeros. The zero polynomial keeps one."""
    return concatenate([trim_zeros(p[:-1], "f"), p[-1:]])


@boundary
def vander(x: Any, N: Any = None, increasing: bool = False) -> Array:
    """A row of powers of each element, from `N - 1` down to 0, or upward."""
    x = asarray(x)
    length = require_vector("vander", x)
    exponents = arange(as_size(*requested_shape([length if N is None else N])))
    powers = cumprod(where(exponents > 0, x[:, None], ones_like(x[:, None])), 1)
    return powers if increasing else flip(powers, 1)


@boundary
def poly(seq_of_zeros: Any) -> Array:
    """The monic polynomial with these roots, or the characteristic polynomial of a square matrix."""
    from polyad.numpy import linalg

    given = atleast_1d(*common(seq_of_zeros, inexact=True))
    given = linalg.eigvals(given) if given.ndim == 2 else given
    one = astype(equal(arange(as_size(require_vector("poly", given) + 1)), 0), given.dtype)
    return _fold(lambda p, root: p - root * pad(p[:-1], (1, 0)), one, given)


def _companion_eigenvalues(p: Array) -> Array:
    from polyad.numpy import linalg

    degree = as_size(larger(dims(p)[0] - 1, 0))
    leading = p.at[0].get(mode="fill", fill_value=0)
    top = -p[arange(degree) + 1] / where(equal(leading, 0), 1, leading)
    return linalg.eigvals(where(arange(degree)[:, None] < 1, top, eye(degree, k=-1, dtype=p.dtype)))


@boundary
def roots(p: Any, *, strip_zeros: bool = True) -> Array:
    """The complex roots. A leading zero leaves one root fewer, or without `strip_zeros` a NaN at the end."""
    (p,) = _coefficients("roots", p)
    if strip_zeros:
        return _companion_eigenvalues(trim_zeros(p, "f"))
    # Each leading zero moves to the end, where it adds a root of exactly zero.
    missing = reductions.sum(not_equal(p, 0).cumsum() < 1)
    found = _companion_eigenvalues(roll(p, -missing))
    real = arange(found.shape[0]) < found.shape[0] - missing
    return asarray(where(real, found[argsort(equal(found, 0))], complex(math.nan, math.nan)))


@boundary
def polyfit(x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False) -> Any:
    """The polynomial of degree `deg` that fits `y`, or each of its columns, by least squares.

    `w` scales each residual. `full` adds the squared residuals, rank, singular values and `rcond`. Otherwise
    `cov` adds the coefficients' covariance, which is scaled by the residuals unless it is "unscaled".
    """
    from polyad.numpy import linalg

    x, y, weights = common(x, y, True if w is None else w, inexact=True)
    count, terms = require_vector("polyfit", x), operator.index(deg) + 1
    weights = ones_like(x) if w is None else weights
    if terms < 1:
        raise ValueError(f"polyfit takes no negative degree, but got {deg}")
    if y.ndim > 2 or not all(same_shape(shape, (count,)) for shape in (dims(y)[:1], dims(weights))):
        raise ShapeError(f"polyfit: y and w of shapes {dims(y)} and {dims(weights)} do not fit {count} points")
    require_at_least(count, 1, "polyfit cannot fit an empty array of points")
    if rcond is None:
        rcond = asarray(as_size(count), dtypes.real_part(x.dtype)) * dtypes.float_limits(x.dtype).eps
    design = vander(x, terms) * weights[:, None]
    scale = linalg.norm(design, axis=0)  # Columns of one length condition the problem far better.
    scale = where(equal(scale, 0), 1, scale)
    solution, residuals, rank, singular_values = linalg.lstsq(design / scale, (y.T * weights).T, rcond)
    fitted = (solution.T / scale).T
    if full:
        return fitted, residuals, rank, singular_values, asarray(rcond)
    if not cov:
        return fitted
    inverse = linalg.pinv(design / scale, rcond) / scale[:, None]  # Normal equations would square the condition.
    unscaled = inverse @ conjugate(inverse).T * where(rank < terms, math.nan, 1.0)
    if cov == "unscaled":
        return fitted, unscaled if y.ndim == 1 else unscaled[..., None]
    require_at_least(count, terms + 1, f"polyfit needs more than {terms} points to scale the covariance")
    variance = residuals / as_size(count - terms)
    return fitted, unscaled * variance.reshape(()) if y.ndim == 1 else unscaled[..., None] * variance
