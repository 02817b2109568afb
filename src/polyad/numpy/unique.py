"""`unique` and its relatives: sort, and keep the first of each run of equal elements."""

from __future__ import annotations

from typing import Any, NamedTuple

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.data_sizes import true_positions
from polyad.lax.loops import scan
from polyad.lax.slicing import take_axis
from polyad.lax.windows import Windows
from polyad.numpy.arguments import along
from polyad.numpy.filters import as_index_array, is_found, requested_size
from polyad.numpy.index_terms import array_like
from polyad.primitives.arithmetic import StopGradient
from polyad.primitives.checks import require
from polyad.primitives.complex import imag, real
from polyad.primitives.cumulative import Cumulative, previous
from polyad.primitives.elementwise import convert, eq, ne, select
from polyad.primitives.gather import tallied
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import concatenate, unstack
from polyad.primitives.sorting import Argsort, lexicographic_order, permute
from polyad.primitives.views import Iota, broadcast_to, move_axis, reshape, zeros
from polyad.shapes.polynomial import product

# With more keys than this, one loop over them compiles faster than a sort for each.
_MOST_UNROLLED_KEYS = 4


def _keys(rows: Value) -> Value:
    """A real matrix whose columns sort, by their first entry and then the next, as the rows should."""
    count, width = rows.shape[0], product(rows.shape[1:])
    keys = move_axis(reshape(StopGradient()(rows), (count, width)), 0, 1)
    if keys.type.kind != "c":
        return keys
    keys = reshape(keys, (width, 1, count))
    parts = concatenate([real(keys), imag(keys)], 1)
    return reshape(select(ne(keys, keys), float("nan"), parts), (2 * width, count))


def _order(keys: Value) -> Value:
    width, count = keys.shape
    if isinstance(width, int) and 0 < width <= _MOST_UNROLLED_KEYS:
        return lexicographic_order(unstack(keys, 0))

    def refine(order: Array, key: Array) -> tuple[Array, None]:
        so_far = as_value(order)
        return Array(permute(so_far, Argsort(count)(permute(as_value(key), so_far)))), None

    return as_value(scan(refine, Array(Iota(count, dtypes.INT64)()), Array(keys), reverse=True)[0])


def _run_starts(ordered: Value, equal_nan: bool) -> Value:
    before = previous(ordered, 1, reverse=False)
    differs = ne(ordered, before)
    if equal_nan and dtypes.is_inexact(ordered.dtype):
        differs &= eq(ordered, ordered) | eq(before, before)
    return reduce_axes("or", differs, [0]) | (Iota(ordered.shape[1], dtypes.INT64)() < 1)


@boundary
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: Any = None,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis, sorted. A derivative goes to the first of each.

    Given `size`, the result is cut off there, or padded with `fill_value` or else the smallest element.
    """
    given = as_value(ar)
    x, position = along(given, axis)
    rows, room = move_axis(x, position, 0), requested_size(size)
    count, keys = rows.shape[0], _keys(rows)
    order = _order(keys)
    starts = _run_starts(take_axis(keys, order, 1), equal_nan)
    firsts = permute(order, true_positions(starts, room))
    values = take_axis(rows, firsts, 0)
    if room is not None and fill_value is not None:
        fill = broadcast_to(convert(array_like(fill_value), x.dtype, weak=True), rows.shape[1:])
        values = select(reshape(is_found(starts, room), (room,) + (1,) * (x.ndim - 1)), values, fill)
    elif room is not None and room != 0:
        require([1, count], ValueError, "unique: an empty array has no element to pad with; give fill_value")
    results = [Array(move_axis(values, 0, position))]
    if return_index:
        results.append(as_index_array("unique", firsts, count))
    if return_inverse or return_counts:
        runs = Cumulative("add", 0)(convert(starts, dtypes.INT64)) - 1
    if return_inverse:
        places = Windows((0,), (order,), (count,), (1,), distinct=True)
        inverse = places.write(zeros(runs.type), reshape(runs, places.shape))
        results.append(as_index_array("unique", reshape(inverse, given.shape) if axis is None else inverse, count))
    if return_counts:
        results.append(as_index_array("unique", tallied(runs, firsts.shape[0]), count + 1))
    return tuple(results) if len(results) > 1 else results[0]


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


@boundary
def unique_all(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> UniqueAll:
    """The array API's `unique` with all its results. Each NaN is distinct."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False, size=size, fill_value=fill_value))


@boundary
def unique_counts(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> UniqueCounts:
    """The distinct elements and how often each occurs. Each NaN is distinct."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False, size=size, fill_value=fill_value))


@boundary
def unique_inverse(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> UniqueInverse:
    """The distinct elements, and the indices into them that rebuild `x`. Each NaN is distinct."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False, size=size, fill_value=fill_value))


@boundary
def unique_values(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> Array:
    """The distinct elements. Each NaN is distinct."""
    values: Array = unique(x, equal_nan=False, size=size, fill_value=fill_value)
    return values
