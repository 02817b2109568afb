"""Counting by bin. Every histogram is one scatter-add, so it differentiates with respect to its weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyad.core.array import Array, as_value
from polyad.core.size import as_dim
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.data_sizes import size_to_hold
from polyad.numpy import reductions
from polyad.numpy.arguments import dims, forbid, is_several, refuse, require_at_least, require_vector
from polyad.numpy.creation import asarray, astype, common, zeros
from polyad.numpy.elementwise import maximum
from polyad.numpy.index_terms import integers_like
from polyad.numpy.joining import stack, unstack
from polyad.numpy.logic import equal, isfinite, where
from polyad.numpy.ranges import linspace
from polyad.numpy.scalar_types import result_type
from polyad.numpy.searching import searchsorted
from polyad.numpy.shapes import broadcast_to, expand_dims
from polyad.primitives.combiners import at_least_single
from polyad.settings import config
from polyad.shapes.errors import ShapeError


def _tally(shape: Sequence[Any], bins: Sequence[Array], weights: Array | None) -> Array:
    """The total weight in each bin. What falls outside them all is dropped."""
    terms = asarray(1, int) if weights is None else astype(weights, int) if weights.dtype == bool else weights
    return asarray(zeros(shape, terms.dtype).at[tuple(bins)].add(terms, mode="drop", wrap_negative_indices=False))


@boundary
def bincount(
    x: Any, weights: Any = None, minlength: Any = 0, *, length: Any = None, out_sharding: None = None
) -> Array:
    """How often each integer from 0 up occurs, or its total weight. Those from `length` on are left out."""
    refuse("bincount", out_sharding=out_sharding)
    bins = Array(integers_like(x))
    require_vector("bincount", bins)
    if bins.dtype.kind not in "biu":
        raise TypeError(f"bincount counts integers, but got {bins.dtype}")
    if weights is not None and not same_shape(dims(weights := asarray(weights)), dims(bins)):
        raise ShapeError(f"bincount: weights of shape {dims(weights)} do not match shape {dims(bins)}")
    if config.settings.check_indices:
        forbid(bins < 0, ValueError, "bincount cannot count the negative number {}", bins)
    bins = maximum(bins, 0)
    if length is None:
        length = size_to_hold(as_value(bins), minlength)
    return _tally([length], [bins], weights)


@boundary
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    """The edges that `histogram` would use: `bins` itself, or those of so many equal bins across `range`."""
    if isinstance(bins, str):
        raise NotImplementedError(f"a histogram has no rule {bins!r} for its bins; give their number or their edges")
    (x,) = common(a, inexact=True)
    if is_several(bins):
        edges = common(x, bins)[1]
        require_at_least(require_vector("histogram", edges), 1, "a histogram needs at least one edge")
        forbid(~(edges[1:] >= edges[:-1]), ValueError, "the edges of a histogram's bins must not fall")
        return edges
    require_at_least(as_dim(bins), 1, f"a histogram needs at least one bin, but got {bins}")
    if range is None:
        anything = asarray(x.size) > 0
        low = where(anything, reductions.min(x, initial=float("inf")), 0)
        high = where(anything, reductions.max(x, initial=-float("inf")), 1)
    else:
        low, high = (asarray(end, x.dtype) for end in range)
    valid = isfinite(low) & isfinite(high) & (low <= high)
    forbid(~valid, ValueError, "the range of a histogram must be finite and must not fall")
    margin = where(equal(low, high), 0.5, 0)
    return asarray(linspace(low - margin, high + margin, bins + 1, dtype=x.dtype))


def _histogram(
    columns: Sequence[Array], bins: Sequence[Any], ranges: Any, weights: Any, density: Any
) -> tuple[Array, list[Array]]:
    ranges = [None] * len(columns) if ranges is None else ranges
    if not len(columns) == len(bins) == len(ranges):
        raise ValueError(f"a histogram in {len(columns)} dimensions got {len(bins)} bins and {len(ranges)} ranges")
    edges = list(map(histogram_bin_edges, columns, bins, ranges))
    places = [
        searchsorted(line, x, "right") - 1 - astype(equal(x, line[-1]), int)  # The last bin holds both its edges.
        for x, line in zip(columns, edges, strict=True)
    ]
    weights = None if weights is None else broadcast_to(asarray(weights), dims(columns[0]))
    if density and weights is not None:
        weights = astype(weights, at_least_single(weights.dtype))
    counts = _tally([dims(line)[0] - 1 for line in edges], places, weights)
    if density:
        counts = astype(counts, at_least_single(result_type(counts, columns[0])))
        counts /= counts.sum()
        for axis, line in enumerate(edges):
            counts /= expand_dims(line[1:] - line[:-1], range(1, len(edges) - axis))
    return counts, edges


@boundary
def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Array, Array]:
    """The count or weight in each bin, as floats, and the bins' edges. With `density`, it integrates to 1."""
    x, like = common(a, True if weights is None else weights, inexact=True)
    real = x if weights is None or asarray(weights).dtype.kind != "c" else common(a, inexact=True)[0]
    counts, (edges,) = _histogram([real], [bins], [range], None if weights is None else like, density)
    return astype(counts, x.dtype), edges


@boundary
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Array, list[Array]]:
    """The histogram of points, and the edges along each axis. `bins` may differ by axis.

    `sample` is a matrix with a point in each row, or a list with a vector for each coordinate.
    """
    sample = asarray(sample).T if isinstance(sample, list | tuple) else asarray(sample)
    sample = sample[:, None] if sample.ndim == 1 else sample
    points, like = common(sample, True if weights is None else weights, inexact=True)
    if points.ndim != 2:
        raise ShapeError(f"histogramdd takes a matrix with a point in each row, but got shape {dims(points)}")
    columns = unstack(points, axis=1)
    each = list(bins) if is_several(bins) else [bins] * len(columns)
    counts, edges = _histogram(columns, each, range, None if weights is None else like, density)
    return counts if weights is None and not density else astype(counts, points.dtype), edges


@boundary
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Array, Array, Array]:
    """`histogramdd` of the points `(x, y)`. `bins` is a number or edges for both axes, or a pair of those."""
    is_pair = len(bins) == 2 if isinstance(bins, Sequence) else is_several(bins) and dims(bins)[0] == 2
    counts, edges = histogramdd(stack(common(x, y), -1), bins if is_pair else [bins, bins], range, weights, density)
    return counts, edges[0], edges[1]
