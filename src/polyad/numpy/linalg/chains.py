"""Chains of matrix products, and the stricter forms that the Array API gives to some functions of `polyad.numpy`."""

from __future__ import annotations

import functools
from typing import Any

from polyad.core.array import Array, as_value
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import one_axis
from polyad.numpy import matrices, products
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import estimate


@boundary
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of three components."""
    for x in map(as_value, (x1, x2)):
        if not same_size(x.shape[one_axis(axis, x.ndim)], 3):
            raise ShapeError(f"linalg.cross takes vectors of 3 components along axis {axis}, but got {x.type}")
    return products.cross(x1, x2, axis=axis)


@boundary
def outer(x1: Any, x2: Any, /) -> Array:
    """The outer product of two vectors."""
    x, y = as_value(x1), as_value(x2)
    if (x.ndim, y.ndim) != (1, 1):
        raise ShapeError(f"linalg.outer takes two vectors, but got {x.type} and {y.type}")
    return products.outer(x1, x2)


@boundary
def diagonal(x: Any, /, *, offset: Any = 0) -> Array:
    """A diagonal of each matrix in the last two axes."""
    return matrices.diagonal(x, offset, -2, -1)


@boundary
def trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Array:
    """The sum of a diagonal of each matrix in the last two axes."""
    return matrices.trace(x, offset, -2, -1, dtype)


@boundary
def multi_dot(arrays: Any, *, precision: Any = None) -> Array:
    """The product of a chain of matrices, in the cheapest order. The first and the last may be vectors."""
    chain = list(map(as_value, arrays))
    if len(chain) < 2:
        raise ValueError(f"multi_dot needs at least two arrays, but got {len(chain)}")
    if any(x.ndim not in (1, 2) for x in chain) or any(x.ndim != 2 for x in chain[1:-1]):
        raise ShapeError(f"multi_dot takes matrices, or vectors at the ends, but got {[x.type for x in chain]}")
    sides = [estimate(*chain[0].shape[:-1]), *(estimate(x.shape[0]) for x in chain[1:]), estimate(*chain[-1].shape[1:])]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[float, int]:
        """The multiplications for a part of the chain, and where to cut it."""
        ends, cuts = sides[start] * sides[stop], range(start + 1, stop)
        return min(((cheapest(start, k)[0] + cheapest(k, stop)[0] + ends * sides[k], k) for k in cuts), default=(0, 0))

    def multiplied(start: int, stop: int) -> Array:
        cut = cheapest(start, stop)[1]
        return products.matmul(multiplied(start, cut), multiplied(cut, stop)) if cut else Array(chain[start])

    return multiplied(0, len(chain))
