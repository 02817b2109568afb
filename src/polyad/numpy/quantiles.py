"""Medians and quantiles: sort, find a position among the sorted elements, and read there."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import size_value
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.lax.operands import many_axes
from polyad.numpy import reductions
from polyad.numpy.arguments import check_choice, dims, forbid, refuse
from polyad.numpy.creation import asarray, astype, common
from polyad.numpy.cumulative import cumsum
from polyad.numpy.elementwise import ceil, floor
from polyad.numpy.indexing import take_along_axis
from polyad.numpy.logic import isfinite, isnan, where
from polyad.numpy.searching import between
from polyad.numpy.shapes import broadcast_to, expand_dims, moveaxis, reshape, transpose
from polyad.numpy.sorting import argsort, sort
from polyad.numpy.statistics import aligned_weights
from polyad.primitives.support import without
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import product


def _plotting(a: float) -> Callable[[Array, Array], Array]:
    """Hyndman and Fan's family, in which the k-th of n elements is the quantile (k - a) / (n + 1 - 2a)."""
    return lambda q, n: q * (n + 1 - 2 * a) + (a - 1)


# The position of quantile q among n sorted elements. A fraction interpolates between two of them.
_POSITIONS: dict[str, Callable[[Array, Array], Array]] = {
    "linear": lambda q, n: q * (n - 1),
    "lower": lambda q, n: floor(q * (n - 1)),
    "higher": lambda q, n: ceil(q * (n - 1)),
    "midpoint": lambda q, n: (floor(q * (n - 1)) + ceil(q * (n - 1))) / 2,
    "nearest": lambda q, n: ceil(q * (n - 1) - 0.5),
    "inverted_cdf": lambda q, n: ceil(q * n) - 1,
    "averaged_inverted_cdf": lambda q, n: (ceil(q * n) - 1 + floor(q * n)) / 2,
    "interpolated_inverted_cdf": lambda q, n: q * n - 1,
    "hazen": _plotting(1 / 2),
    "weibull": _plotting(0),
    "median_unbiased": _plotting(1 / 3),
    "normal_unbiased": _plotting(3 / 8),
}


def _rows(x: Array, axes: tuple[int, ...]) -> Array:
    """The axes as one, which comes last."""
    shape = dims(x)
    moved = transpose(x, without(range(x.ndim), axes) + axes)
    return reshape(moved, (*without(shape, axes), product([shape[k] for k in axes])))


def _weighted_positions(weights: Array, q: Array) -> Array:
    """The first element with any weight at which the running share of the weight reaches each `q`."""
    totals = cumsum(weights, -1)[..., None, :]
    short = (totals / totals[..., -1:] < q[:, None]) | (totals <= 0)
    return astype(reductions.sum(short, -1), float)


def _quantile(a: Any, q: Any, axis: Any, method: str, keepdims: bool, weights: Any, skip_nan: bool) -> Array:
    check_choice("quantile", "method", method, tuple(_POSITIONS))
    (x,), q = common(a, inexact=True), asarray(q)
    if "c" in (x.dtype.kind, q.dtype.kind):
        raise TypeError(f"quantiles are of real numbers, but got {x.dtype} and {q.dtype}")
    forbid(~((q >= 0) & (q <= 1)), ValueError, "a quantile lies from 0 to 1, and a percentile from 0 to 100")
    axes, levels = many_axes(axis, x.ndim), astype(q, float).ravel()
    rows = _rows(x, axes)
    count = reductions.sum(~isnan(rows), -1, keepdims=True)
    undefined = count < 1
    if not skip_nan:
        undefined |= count < Array(size_value(dims(rows)[-1]))
    if weights is None:
        rows, position = sort(rows), _POSITIONS[method](levels, astype(count, float))
    else:
        if method != "inverted_cdf":
            raise ValueError(f'quantile takes weights only with method="inverted_cdf", not {method!r}')
        given = astype(asarray(weights), float)
        forbid(~(isfinite(given) & (given >= 0)), ValueError, "quantile: weights must be finite and not negative")
        if given.ndim not in (len(axes), x.ndim):
            raise ShapeError(f"quantile: weights of shape {dims(given)} do not fit axes {axes} of shape {dims(x)}")
        given = given if given.ndim == x.ndim else Array(aligned_weights("quantile", given._value, dims(x), axes))
        shares, order = where(isnan(rows), 0, _rows(broadcast_to(given, dims(x)), axes)), argsort(rows)
        undefined |= ~reductions.any(shares > 0, -1, keepdims=True)
        rows, position = take_along_axis(rows, order), _weighted_positions(take_along_axis(shares, order), levels)
    position = where(position < 0, 0, position)
    lower = astype(position, int)
    low, high = (take_along_axis(rows, k.clip(max=count - 1), mode="fill") for k in (lower, lower + 1))
    working = dtypes.promote((x.dtype, False), (dtypes.FLOAT32, False))[0]
    found = between(*(astype(z, working) for z in (low, high, position - lower)))
    found = moveaxis(astype(where(undefined, math.nan, found), x.dtype), -1, 0)
    found = expand_dims(found, [k + 1 for k in axes]) if keepdims else found
    return reshape(found, dims(q) + dims(found)[1:])


def _public(name: str, whole: int, skip_nan: bool, doc: str) -> Callable[..., Array]:
    def function(
        a: Any,
        q: Any,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
        out_sharding: None = None,
    ) -> Array:
        refuse(name, out=out, out_sharding=out_sharding)
        return _quantile(a, q if whole == 1 else asarray(q, float) / whole, axis, method, keepdims, weights, skip_nan)

    return named_boundary(function, name, doc)


quantile = _public("quantile", 1, False, "The value that a share `q` of the elements lie below, or NaN if any is.")
percentile = _public("percentile", 100, False, "`quantile`, with `q` out of 100.")
nanquantile = _public("nanquantile", 1, True, "`quantile` of the elements that are not NaN.")
nanpercentile = _public("nanpercentile", 100, True, "`percentile` of the elements that are not NaN.")


@boundary
def median(a: Any, axis: Any = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two. That of nothing is NaN."""
    return quantile(a, 0.5, axis, out, keepdims=keepdims)


@boundary
def nanmedian(
    a: Any, axis: Any = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """The median of the elements that are not NaN."""
    return nanquantile(a, 0.5, axis, out, keepdims=keepdims)
