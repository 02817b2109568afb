"""The direct solve as users call it."""

from __future__ import annotations

from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.primitives.combiners import at_least_single
from polyad.primitives.elementwise import convert
from polyad.shapes.errors import ShapeError
from polyad.sparse.matrices import as_matrix, issparse
from polyad.sparse.parts import numbers
from polyad.sparse.solves import solved


@boundary
def solve(a: Any, b: Any) -> Array:
    """The dense `x` with `a @ x == b`, by SuperLU. `b` is a vector, or has a right-hand side in each column.

    Derivatives use the same factorisation, and a compiled loop that solves with one matrix factors it once. If the
    matrix is singular, the result is NaN.
    """
    (layout, data), transposed = as_matrix(a)._oriented()
    sides = numbers(as_matrix(b).toarray() if issparse(b) else b)
    if not same_size(*layout.shape):
        raise ShapeError(f"solve takes a square matrix, but got shape {layout.shape[:: -1 if transposed else 1]}")
    if sides.ndim not in (1, 2) or not same_size(sides.shape[0], layout.height):
        raise ShapeError(f"solve: the matrix has shape {layout.shape}, but the right-hand side is {sides.type}")
    dtype = dtypes.inexact(dtypes.promote(data.type[1:], sides.type[1:])[0])
    working = at_least_single(dtype)
    return Array(convert(solved(layout, convert(data, working), convert(sides, working), transposed), dtype))
