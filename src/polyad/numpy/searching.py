"""Finding places in a sorted vector, and interpolating between them."""

from __future__ import annotations

from typing import Any

from polyad import lax
from polyad.core.array import Array
from polyad.core.size import size_value
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy import reductions
from polyad.numpy.arguments import check_choice, dims, forbid, require_at_least, require_vector
from polyad.numpy.creation import asarray, astype, common, zeros_like
from polyad.numpy.joining import concatenate
from polyad.numpy.logic import comparable, equal, isfinite, isnan, where
from polyad.numpy.shapes import flip
from polyad.numpy.sorting import argsort
from polyad.shapes.errors import ShapeError


def _sorts_before(x: Array, y: Array) -> Array:
    return (x < y) | (isnan(y) & ~isnan(x))


@boundary
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None, *, method: str = "scan") -> Array:
    """Where each element of `v` would go in the sorted vector `a`: before its equals, or after them.

    Every `method` gives the same result, by one binary search.
    """
    check_choice("searchsorted", "side", side, ("left", "right"))
    check_choice("searchsorted", "method", method, ("scan", "scan_unrolled", "sort", "compare_all"))
    table, wanted = map(lax.stop_gradient, comparable(a, v))
    length = require_vector("searchsorted", table)
    if sorter is not None:
        if not same_shape(dims(sorter := asarray(sorter)), (length,)):
            raise ShapeError(f"searchsorted: a sorter of shape {dims(sorter)} cannot sort {length} elements")
        table = table[sorter]
    count = astype(Array(size_value(length)), int)

    def try_bit(bit: Any, place: Array) -> Array:
        """The place is found a bit at a time, from the highest, so that all searches take the same steps."""
        probe = place + (1 << bit)
        last = table.at[probe - 1].get(mode="fill", wrap_negative_indices=False)
        passed = _sorts_before(last, wanted) if side == "left" else ~_sorts_before(wanted, last)
        further: Array = where(passed & (probe <= count), probe, place)
        return further

    place = zeros_like(wanted, int)
    if isinstance(length, int):
        for bit in reversed(range(length.bit_length())):
            place = try_bit(bit, place)
        return place
    bits = 8 * count.dtype.itemsize - lax.clz(count)
    return asarray(lax.fori_loop(0, bits, lambda k, place: try_bit(bits - 1 - k, place), place))


@boundary
def digitize(x: Any, bins: Any, right: bool = False, *, method: str | None = None) -> Array:
    """The bin of each element, given edges that rise or fall. With `right`, a bin holds its larger edge."""
    edges = asarray(bins)
    length = require_vector("digitize", edges)
    falls = reductions.any(edges[1:] < edges[:-1])
    forbid(falls & reductions.any(edges[1:] > edges[:-1]), ValueError, "digitize: bins must rise or fall throughout")
    place = searchsorted(where(falls, flip(edges), edges), x, "left" if right else "right", method=method or "scan")
    return astype(where(falls, Array(size_value(length)) - place, place), int)


def between(low: Array, high: Array, t: Array) -> Array:
    """`low + t * (high - low)`. It is exact at both ends, even if one of them is infinite."""
    rise = high - low
    usual = where(t < 0.5, low + t * rise, high - (1 - t) * rise)
    extreme = where(equal(t, 0), low, where(equal(t, 1), high, (1 - t) * low + t * high))
    return asarray(where(isfinite(rise), usual, extreme))


@boundary
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Array:
    """The piecewise linear function through the points `(xp, fp)`, where `xp` rises.

    Outside them it is `left` or `right`: a number, "extrapolate", or by default the value at that end.
    """
    (x, xp), (fp,) = common(x, xp, inexact=True), common(fp, inexact=True)
    length = require_vector("interp", xp)
    if not same_shape(dims(fp), (length,)):
        raise ShapeError(f"interp: xp has shape {dims(xp)}, but fp has shape {dims(fp)}")
    if x.dtype.kind == "c":
        raise TypeError(f"interp takes real x and xp, but got {x.dtype}")
    require_at_least(length, 1, "interp cannot interpolate between the points of an empty array")
    if period is not None:
        period = abs(astype(period, x.dtype))
        forbid(equal(period, 0), ValueError, "interp: the period cannot be zero")
        order = argsort(xp := xp % period)
        x, xp, fp, left, right = x % period, xp[order], fp[order], None, None
        xp, fp = concatenate([xp[-1:] - period, xp, xp[:1] + period]), concatenate([fp[-1:], fp, fp[:1]])
    upper = searchsorted(xp, x, "right").clip(1, xp.shape[0] - 1)
    lower = (upper - 1).clip(0)
    width = xp[upper] - xp[lower]
    flat = equal(width, 0)  # This happens only at the ends.
    result = between(fp[lower], fp[upper], where(flat & ~isnan(x), 1, (x - xp[lower]) / where(flat, 1, width)))
    for name, given, end, outside in (("left", left, 0, x < xp[0]), ("right", right, -1, x > xp[-1])):
        if isinstance(given, str):
            check_choice("interp", name, given, ("extrapolate",))
        else:
            result = where(outside, fp[end] if given is None else given, result)
    return result
