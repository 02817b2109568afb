"""Sorting and selection. A derivative follows each element to its new place."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, size_value
from polyad.core.types import same_shape
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import one_axis
from polyad.primitives.checks import check
from polyad.primitives.complex import components
from polyad.primitives.elementwise import FLOAT, ORDERED, convert
from polyad.primitives.sorting import Argsort, lexicographic_order, permute
from polyad.primitives.support import check_kind
from polyad.primitives.views import move_axis
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim

_LONGEST_INDEXED = 2**31


def _sort(operands: Sequence[Any], dimension: int, num_keys: int) -> tuple[Array, ...]:
    values = list(map(as_value, operands))
    if not values:
        raise TypeError("sort needs at least one operand")
    if not 1 <= operator.index(num_keys) <= len(values):
        raise ValueError(f"sort: num_keys is {num_keys}, but must be from 1 to {len(values)}")
    if not all(same_shape(x.shape, values[0].shape) for x in values):
        raise ShapeError(f"sort takes operands of one shape, but got {[x.type for x in values]}")
    axis, last = one_axis(dimension, values[0].ndim), values[0].ndim - 1
    rows = [move_axis(x, axis, last) for x in values]
    keys = [part for x in rows[:num_keys] for part in components(x)]
    order = lexicographic_order(keys)
    return tuple(Array(move_axis(permute(x, order), last, axis)) for x in rows)


@boundary
def sort(operand: Any, dimension: int = -1, is_stable: bool = True, num_keys: int = 1) -> Any:
    """Sort an array, or a sequence of arrays together by the first `num_keys` of them.

    The sort is always stable. NaN of either sign goes last, -0.0 equals 0.0, and complex numbers are ordered
    by their real and then their imaginary part.
    """
    if isinstance(operand, Sequence):
        return _sort(operand, dimension, num_keys)
    return _sort([operand], dimension, num_keys)[0]


@boundary
def sort_key_val(keys: Any, values: Any, dimension: int = -1, is_stable: bool = True) -> tuple[Array, Array]:
    """Sort `keys`, and permute `values` in the same way."""
    sorted_keys, sorted_values = _sort([keys, values], dimension, 1)
    return sorted_keys, sorted_values


def _check_count(k: Dim, length: Dim, x: Value) -> None:
    answers = at_least(k, 0), at_least(length, k)
    if False in answers:
        raise ShapeError(f"top_k: k is {k}, but must be from 0 to {length} for {x.type}")
    if None in answers:
        count, message = size_value(k), "top_k: k is {}, but must be from 0 to {}"
        check((count < 0) | (count > size_value(length)), count, ShapeError, message, length)
    if not isinstance(length, int) or length > _LONGEST_INDEXED:
        size, message = size_value(length), "top_k gives int32 indices, too few for {} elements; use sort"
        check(size > _LONGEST_INDEXED, size, ShapeError, message)


@boundary
def top_k(operand: Any, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` largest elements along `axis`, largest first, and their int32 indices.

    Of equal elements the earliest comes first. As in `sort`, NaN is the largest and -0.0 equals 0.0.
    """
    x, count = as_value(operand), as_dim(k)
    check_kind("top_k", x.type, ORDERED)
    axis, last = one_axis(axis, x.ndim), x.ndim - 1
    _check_count(count, x.shape[axis], x)
    rows = move_axis(x, axis, last)
    order = Argsort(count, descending=True)(rows)
    largest, indices = permute(rows, order), convert(order, dtypes.INT32)
    return Array(move_axis(largest, last, axis)), Array(move_axis(indices, last, axis))


@boundary
def approx_max_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> tuple[Array, Array]:
    """`top_k` of floats. Being exact, it meets any `recall_target`, and it always gives just `k` elements."""
    check_kind("approx_max_k", as_value(operand).type, FLOAT)
    return top_k(operand, k, axis=reduction_dimension)


@boundary
def approx_min_k(
    operand: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> tuple[Array, Array]:
    """As `approx_max_k`, for the smallest elements."""
    check_kind("approx_min_k", as_value(operand).type, FLOAT)
    negated, indices = top_k(Array(-as_value(operand)), k, axis=reduction_dimension)
    return Array(-as_value(negated)), indices
