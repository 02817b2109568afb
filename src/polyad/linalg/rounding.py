"""Telling a small number from the rounding errors that it was computed with.

Derivatives of factorisations divide by pivots, by singular values and by the gaps between eigenvalues. Where one of
those is zero in truth, LAPACK returns some rounding errors, and the quotient would be finite and meaningless. So a
rule puts an exact zero in its place.

A bound relative to the largest value would also take the small values of a graded matrix, which are often accurate. But
each value is `y' A x` for known vectors. Rounding the entries of A moves it by `eps |y|' |A| |x|`, whatever the scales
of the rows and columns, and computing it again from the vectors shows what else the routine has lost.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from polyad.core.values import Value
from polyad.linalg.matrices import as_column, as_row, dots, product
from polyad.primitives.arithmetic import StopGradient, magnitude, minimum
from polyad.primitives.elementwise import select
from polyad.primitives.reductions import reduce_axes

# How many roundings an entry is taken to have had, from being computed and then factored.
_ROUNDINGS = 4


def rounding(size: Value) -> Value:
    """The error to expect in a sum of terms whose magnitudes add up to `size`."""
    return size * (_ROUNDINGS * float(np.finfo(size.dtype).eps))


def noise(
    y: Value, a: Value, x: Value, found: Value, most: Value | None = None, pair: Callable[[Value, Value], Value] = dots
) -> Value:
    """The error to expect in `found`, which is `pair(y, a @ x)`. Rounding acts on a size of no more than `most`."""
    y, a, x, found = map(StopGradient(), (y, a, x, found))
    size = pair(magnitude(y), product(magnitude(a), magnitude(x)))
    size = size if most is None else minimum(size, StopGradient()(most))
    return rounding(size) + 2 * magnitude(pair(y, product(a, x)) - found)


def largest(values: Value) -> Value:
    """The greatest magnitude along the last axis, which stays."""
    return as_column(reduce_axes("max", magnitude(StopGradient()(values)), [values.ndim - 1]))


def cleared(x: Value, errors: Value) -> Value:
    """With zeros for what is no larger than its error."""
    return select(magnitude(x) <= errors, 0, x)


def gaps(values: Value, errors: Value) -> Value:
    """`values[j] - values[i]`, and zero where they are tied."""
    return cleared(as_row(values) - as_column(values), as_row(errors) + as_column(errors))
