"""Covariance and correlation matrices."""

from __future__ import annotations

import math
from typing import Any

from polyad import lax
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy.arguments import dims, forbid
from polyad.numpy.creation import asarray, astype, common, ones, ones_like
from polyad.numpy.elementwise import clip, conjugate, imag, real
from polyad.numpy.floats import frexp, ldexp
from polyad.numpy.joining import concatenate
from polyad.numpy.logic import not_equal, where
from polyad.numpy.maths import sqrt
from polyad.numpy.matrices import diagonal
from polyad.numpy.shapes import atleast_2d, squeeze
from polyad.shapes.errors import ShapeError


def _variables(x: Array, rowvar: bool) -> Array:
    """A row for each variable."""
    if x.ndim > 2:
        raise ShapeError(f"cov takes vectors and matrices, but got shape {dims(x)}")
    return asarray(x.T if x.ndim == 2 and not rowvar else atleast_2d(x))


def _weights(name: str, given: Any, data: Array) -> Array:
    dtype = dtypes.real_part(data.dtype)
    if given is None:
        return ones(dims(data)[1], dtype)
    weights = asarray(given)
    if not same_shape(dims(weights), dims(data)[1:]):
        raise ShapeError(f"cov: {name} of shape {dims(weights)} do not fit {dims(data)[1]} observations")
    forbid(weights < 0, ValueError, f"cov: {name} cannot be negative")
    if name == "fweights":
        forbid(not_equal(weights % 1, 0), ValueError, "cov: fweights are counts, so they must be whole numbers")
    return astype(weights, dtype)


@boundary
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    dtype: Any = None,
) -> Array:
    """The covariance matrix of the rows of `m` and `y`, or of the columns. That of one variable is a scalar.

    `fweights` counts repeats of each observation, and `aweights` says how much each matters.
    """
    data = concatenate([_variables(x, rowvar) for x in common(m, *([] if y is None else [y]), inexact=True)])
    dtype = data.dtype if dtype is None else dtypes.canonical(dtype)
    if not dtypes.is_inexact(dtype):
        raise TypeError(f"a covariance has a floating or complex dtype, not {dtype}")
    data = astype(data, dtypes.promote((dtype, False), (dtypes.FLOAT32, False))[0])
    importance = _weights("aweights", aweights, data)
    weights = _weights("fweights", fweights, data) * importance
    total = weights.sum()
    freedom = total - (int(not bias) if ddof is None else ddof) * ((weights * importance).sum() / total)
    deviations = data - (data * weights).sum(1, keepdims=True) / total
    products = deviations @ conjugate(deviations * weights).T
    return astype(squeeze(products / where(freedom > 0, freedom, math.nan)), dtype)


def _near_one(rows: Array) -> Array:
    """Each row over a constant power of two, which is exact, so that its squares stay in range."""
    largest = lax.stop_gradient(abs(rows)).max(1, keepdims=True, initial=0)
    return asarray(rows / ldexp(ones_like(largest), frexp(largest)[1] - 1))


@boundary
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Array:
    """Pearson's correlation between each pair of variables."""
    given = common(x, *([] if y is None else [y]), inexact=True)
    c = cov(concatenate([_near_one(_variables(z, rowvar)) for z in given]), dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = sqrt(real(diagonal(c)))
    c = c / deviations[:, None] / deviations
    # Only rounding takes a part beyond 1, and there the slope is zero.
    return lax.complex(clip(real(c), -1, 1), clip(imag(c), -1, 1)) if c.dtype.kind == "c" else clip(c, -1, 1)
