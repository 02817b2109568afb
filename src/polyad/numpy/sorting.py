"""Sorting along an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dims, size_value
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax import sorting
from polyad.lax.operands import one_axis
from polyad.numpy.arguments import along, check_choice, refuse, require_at_least, several
from polyad.numpy.creation import asarray
from polyad.primitives.checks import check
from polyad.primitives.elementwise import convert
from polyad.primitives.views import Flip, iota
from polyad.shapes.errors import ShapeError

# A stable sort is a correct one of each kind.
_KINDS = (None, "stable", "mergesort", "quicksort", "heapsort")


def _last_in_order(operands: list[Value], axis: int, descending: bool) -> Value:
    """The last operand, sorted by the first. Reversing before and after keeps ties in their order."""
    turned = Flip((axis,)) if descending else lambda x: x
    return turned(sorting.sort([Array(turned(x)) for x in operands], axis)[-1]._value)


@boundary
def sort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
) -> Array:
    """A sorted copy. The sort is always stable, and NaN counts as the largest."""
    refuse("sort", order=order)
    check_choice("sort", "kind", kind, _KINDS)
    x, axis = along(as_value(a), axis)
    return Array(_last_in_order([x], axis, descending))


@boundary
def argsort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    dtype: Any = None,
) -> Array:
    """The indices that sort `a`. The sort is always stable, and NaN counts as the largest."""
    refuse("argsort", order=order)
    check_choice("argsort", "kind", kind, _KINDS)
    x, axis = along(as_value(a), axis)
    dtype = dtypes.canonical(int if dtype is None else dtype)
    if dtype.kind not in "iu":
        raise TypeError(f"argsort gives integers, not {dtype}")
    if dtype.itemsize < 8:
        length = size_value(x.shape[axis])  # Checked when it runs, since a declared size is taken to be huge.
        message = f"argsort: {dtype} cannot index an axis of size {{}}"
        check(length > int(np.iinfo(dtype).max) + 1, length, ShapeError, message)
    return Array(_last_in_order([x, iota(x.shape, axis, dtype)], axis, descending))


@boundary
def sort_complex(a: Any) -> Array:
    """Sort along the last axis, as complex numbers."""
    x = sort(a)._value
    return Array(convert(x, dtypes.promote((dtypes.inexact(x.dtype), False), (np.dtype(np.complex64), False))[0]))


@boundary
def lexsort(keys: Any, axis: int = -1) -> Array:
    """The indices that sort by the last key, with ties going to the key before it."""
    operands = [as_value(asarray(key)) for key in reversed(several("lexsort", keys))]
    if not operands[0].ndim:
        return asarray(0, int)
    places = iota(operands[0].shape, one_axis(axis, operands[0].ndim), dtypes.default("i"))
    return asarray(sorting.sort(list(map(Array, [*operands, places])), axis, num_keys=len(operands))[-1])


def _check_ranks(function: str, a: Any, kth: Any, axis: int | None) -> None:
    x, axis = along(as_value(a), axis)
    for k in as_dims(kth):
        message = f"{function}: kth is {k}, which is out of bounds for an axis of size {x.shape[axis]}"
        require_at_least(x.shape[axis], k + 1, message)
        require_at_least(x.shape[axis], -k, message)


@boundary
def partition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    """A copy whose `kth` element is where sorting puts it, with none larger before it. It is fully sorted."""
    _check_ranks("partition", a, kth, axis)
    return sort(a, axis)


@boundary
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    """The indices that `partition` takes its elements from."""
    _check_ranks("argpartition", a, kth, axis)
    return argsort(a, axis)
