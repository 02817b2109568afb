"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from polyad import lax
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.shapes import broadcast_shapes
from polyad.numpy.arguments import dims, requested_shape, require_at_least, require_vector
from polyad.numpy.convolution import convolve
from polyad.numpy.creation import asarray, astype, common, ones_like, zeros
from polyad.numpy.cumulative import cumprod
from polyad.numpy.editing import trim_zeros
from polyad.numpy.joining import concatenate
from polyad.numpy.logic import where
from polyad.numpy.padding import pad
from polyad.numpy.ranges import arange
from polyad.numpy.shapes import atleast_1d, broadcast_to, flip
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger


def coefficients(function: str, *polynomials: Any) -> list[Array]:
    found = [atleast_1d(astype(p, p.dtype)) for p in common(*polynomials, inexact=True)]
    for p in found:
        require_vector(function, p)
    return found


def fold(step: Callable[[Array, Array], Array], start: Array, items: Array, unroll: int = 16) -> Array:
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
    return fold(lambda total, coefficient: total * x + coefficient, start, p, unroll)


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
    (result,) = coefficients("polyder", p)
    for _ in _order("polyder", m):
        result = result[:-1] * _powers(result[:-1])
    return result


@boundary
def polyint(p: Any, m: int = 1, k: Any = None) -> Array:
    """The `m`-th antiderivative. `k` is the constant of every integration, or one for each."""
    result, constants = coefficients("polyint", p, 0 if k is None else k)
    for step in _order("polyint", m):
        result = concatenate([result / _powers(result), broadcast_to(constants, m)[step : step + 1]])
    return result


@boundary
def polydiv(u: Any, v: Any, *, trim_leading_zeros: bool = False) -> tuple[Array, Array]:
    """The quotient and the remainder. That is as long as `u`, unless its leading zeros are trimmed."""
    u, v = coefficients("polydiv", u, v)
    (m,), (n,) = dims(u), dims(v)
    require_at_least(n, 1, "polydiv cannot divide by an empty polynomial")
    steps, room = larger(m - n + 1, 0), pad(u, (0, n))

    def eliminate(row: Array, k: Array) -> Array:
        """Synthetic division: a term of the quotient takes the place of the term that it cancels."""
        window = lax.dynamic_slice_in_dim(row, k, as_size(n))
        term = window[0] / v[0]
        return lax.dynamic_update_slice_in_dim(row, (window - term * v).at[0].set(term), k, 0)

    row = lax.slice_in_dim(fold(eliminate, room, arange(as_size(steps))), 0, as_size(m))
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
    factors = where(
        arange(as_size(*requested_shape([length if N is None else N]))) > 0, x[:, None], ones_like(x[:, None])
    )
    powers = cumprod(factors, 1)
    return powers if increasing else flip(powers, 1)
