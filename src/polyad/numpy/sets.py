"""Arrays as sets. A result's size depends on the data, unless `size` cuts it off or pads it."""

from __future__ import annotations

from typing import Any

from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy import reductions
from polyad.numpy.arguments import check_choice, dims
from polyad.numpy.creation import common, ones_like
from polyad.numpy.filters import compress
from polyad.numpy.joining import concatenate
from polyad.numpy.logic import comparable, equal, not_equal
from polyad.numpy.searching import searchsorted
from polyad.numpy.sorting import argsort, sort
from polyad.numpy.unique import unique

# A set no larger than this is compared with each element, which takes no sort and no gathers.
_MOST_COMPARED = 16


def _look_up(ordered: Array, x: Array) -> tuple[Array, Array]:
    """Whether each element is in a sorted vector, and where."""
    place = searchsorted(ordered, x)
    return equal(ordered.at[place].get(mode="fill"), x) & (place < ordered.shape[0]), place


@boundary
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, method: str = "auto"
) -> Array:
    """Whether each element is among `test_elements`. `assume_unique` and `method` never change the result."""
    check_choice("isin", "method", method, ("auto", "compare_all", "binary_search", "sort"))
    x, members = comparable(element, test_elements)
    (count,) = dims(members := members.ravel())
    if method == "compare_all" or (method == "auto" and isinstance(count, int) and count <= _MOST_COMPARED):
        found = reductions.any(equal(x[..., None], members), -1)
    else:
        found = _look_up(sort(members), x)[0]
    return not_equal(found, bool(invert))


def _chosen(mask: Array, values: Array, size: Any, fill_value: Any) -> Array:
    """By default, the padding is the first that is chosen, or zero if none is."""
    if size is not None and fill_value is None:
        fill_value = compress(mask, values, size=1)[0]
    return compress(mask, values, size=size, fill_value=fill_value)


@boundary
def union1d(ar1: Any, ar2: Any, *, size: Any = None, fill_value: Any = None) -> Array:
    """The distinct elements that are in either array, sorted."""
    values = unique(concatenate(common(ar1, ar2), None))
    return values if size is None else _chosen(ones_like(values, bool), values, size, fill_value)


@boundary
def intersect1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: Any = None,
    fill_value: Any = None,
) -> Any:
    """The distinct elements that are in both arrays, sorted; with `return_indices`, their first places too.

    Places are padded with the size of their array.
    """
    x, y = comparable(ar1, ar2)
    (values, in_x), (others, in_y) = unique(x, True), unique(y, True)
    shared, place = _look_up(others, values)
    result = _chosen(shared, common(values, y)[0], size, fill_value)
    if not return_indices:
        return result
    return result, _chosen(shared, in_x, size, x.size), _chosen(shared, in_y.at[place].get(mode="fill"), size, y.size)


@boundary
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False, *, size: Any = None, fill_value: Any = None) -> Array:
    """The distinct elements of `ar1` that are not in `ar2`: sorted, or with `assume_unique` in their order."""
    x = common(ar1)[0].ravel()
    values = x if assume_unique else unique(x)
    if fill_value is None:  # As in JAX, the padding may be an element that was taken out.
        fill_value = values.at[0].get(mode="fill", fill_value=0)
    return _chosen(isin(values, ar2, invert=True), values, size, fill_value)


@boundary
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False, *, size: Any = None, fill_value: Any = None) -> Array:
    """The distinct elements that are in exactly one of the arrays, sorted."""
    x, y = map(unique, comparable(ar1, ar2))
    both, alone = concatenate([x, y]), concatenate([~_look_up(y, x)[0], ~_look_up(x, y)[0]])
    order = argsort(both)
    return _chosen(alone[order], both[order], size, fill_value)
