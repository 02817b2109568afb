"""Statistics of a sample. Ranks and modes both come from the runs of equal values in its sorted order."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad import lax
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.scipy.stats.distribution import floats


class ModeResult(NamedTuple):
    mode: Array
    count: Array  # type: ignore[assignment]


def _omits(nan_policy: str) -> bool:
    if nan_policy not in ("propagate", "omit"):
        raise ValueError(f"nan_policy is 'propagate' or 'omit', not {nan_policy!r}")
    return nan_policy == "omit"


@boundary
def sem(a: Any, axis: int | None = 0, ddof: int = 1, nan_policy: str = "propagate", *, keepdims: bool = False) -> Array:
    """The standard error of the mean."""
    (x,), omits = floats("sem", a), _omits(nan_policy)
    count = pnp.sum(~pnp.isnan(x), axis, x.dtype, keepdims=keepdims)
    return (pnp.nanstd if omits else pnp.std)(x, axis, ddof=ddof, keepdims=keepdims) / pnp.sqrt(count)


def _rows(a: Any, axis: int | None) -> Array:
    return pnp.ravel(a) if axis is None else pnp.moveaxis(a, axis, -1)


def _runs(ordered: Array) -> tuple[Array, Array]:
    """For each element along the last axis, the first and last position of its run. NaNs are one run."""
    length, axis, previous = ordered.shape[-1], ordered.ndim - 1, pnp.roll(ordered, 1, -1)
    position = pnp.arange(length)
    starts = (ordered != previous) & ~(pnp.isnan(ordered) & pnp.isnan(previous)) | (position < 1)
    first = lax.cummax(pnp.where(starts, position, 0), axis)
    return first, lax.cummin(pnp.where(pnp.roll(starts, -1, -1), position, length), axis, reverse=True)


@boundary
def rankdata(a: Any, method: str = "average", *, axis: int | None = None, nan_policy: str = "propagate") -> Array:
    """Ranks from 1, as floats. For ties, `method` is "average", "min", "max", "dense" or "ordinal"."""
    rows = _rows(a, axis)
    order = pnp.argsort(rows, -1)
    ordered = pnp.take_along_axis(rows, order, -1)
    first, last = _runs(ordered)
    ranks = {
        "average": (first + last) / 2,
        "min": first,
        "max": last,
        "dense": pnp.cumsum(first == pnp.arange(rows.shape[-1]), -1) - 1,
        "ordinal": pnp.broadcast_to(pnp.arange(rows.shape[-1]), rows.shape),
    }
    if method not in ranks:
        raise ValueError(f"method is one of {', '.join(ranks)}, not {method!r}")
    result = pnp.take_along_axis(pnp.astype(ranks[method], float) + 1, pnp.argsort(order, -1), -1)
    missing = pnp.isnan(rows) if _omits(nan_policy) else pnp.any(pnp.isnan(rows), -1, keepdims=True)
    return pnp.moveaxis(pnp.where(missing, math.nan, result), -1, axis or 0)


@boundary
def mode(a: Any, axis: int | None = 0, nan_policy: str = "propagate", keepdims: bool = False) -> ModeResult:
    """The least of the commonest values, and how often it occurs."""
    x = pnp.atleast_1d(a)
    ordered = pnp.sort(_rows(x, axis), -1)
    first, last = _runs(ordered)
    counts = pnp.where(pnp.isnan(ordered) & _omits(nan_policy), 0, last - first + 1)
    best = pnp.argmax(counts, -1, keepdims=True)
    kept = (tuple(range(x.ndim)) if axis is None else axis) if keepdims else ()
    return ModeResult(*(pnp.expand_dims(pnp.take_along_axis(z, best, -1)[..., 0], kept) for z in (ordered, counts)))
