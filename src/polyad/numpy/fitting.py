"""Polynomials from roots and from data, and their roots. These load `linalg` when first called."""

from __future__ import annotations

import math
import operator
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy import reductions
from polyad.numpy.arguments import dims, require_at_least, require_vector
from polyad.numpy.creation import asarray, astype, common, ones_like
from polyad.numpy.editing import trim_zeros
from polyad.numpy.elementwise import conjugate
from polyad.numpy.logic import equal, not_equal, where
from polyad.numpy.matrices import eye
from polyad.numpy.padding import pad, roll
from polyad.numpy.polynomials import coefficients, fold, vander
from polyad.numpy.ranges import arange
from polyad.numpy.shapes import atleast_1d
from polyad.numpy.sorting import argsort
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger


@boundary
def poly(seq_of_zeros: Any) -> Array:
    """The monic polynomial with these roots, or the characteristic polynomial of a square matrix."""
    from polyad.numpy import linalg

    zeros = atleast_1d(*common(seq_of_zeros, inexact=True))
    zeros = linalg.eigvals(zeros) if zeros.ndim == 2 else zeros
    one = astype(equal(arange(as_size(require_vector("poly", zeros) + 1)), 0), zeros.dtype)
    return fold(lambda p, zero: p - zero * pad(p[:-1], (1, 0)), one, zeros)


def _companion_eigenvalues(p: Array) -> Array:
    from polyad.numpy import linalg

    degree = as_size(larger(dims(p)[0] - 1, 0))
    leading = p.at[0].get(mode="fill", fill_value=0)
    top = -p[arange(degree) + 1] / where(equal(leading, 0), 1, leading)
    return linalg.eigvals(where(arange(degree)[:, None] < 1, top, eye(degree, k=-1, dtype=p.dtype)))


@boundary
def roots(p: Any, *, strip_zeros: bool = True) -> Array:
    """The complex roots. A leading zero leaves one root fewer, or without `strip_zeros` a NaN at the end."""
    (p,) = coefficients("roots", p)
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
