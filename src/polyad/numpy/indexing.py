"""Reading elements by index: `x[index]`, `take` and `take_along_axis`."""

from __future__ import annotations

import functools
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.primitive import Primitive
from polyad.core.size import size_value
from polyad.core.trace import ROOT, context
from polyad.core.values import Borrowed, Concrete, Resident, Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.windows import Mode, Policy, Windows, as_indices, bounded, filler, policy_of
from polyad.numpy.arguments import along, refuse
from polyad.numpy.index_terms import WHOLE, Term, Terms, integers_like, is_mask, parse
from polyad.numpy.selection import select_windows, steps_of_view, view
from polyad.primitives.arithmetic import rem
from polyad.primitives.elementwise import convert
from polyad.primitives.support import broadcast_shapes, replaced
from polyad.primitives.views import Iota, reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Shape

_PLAIN = frozenset([int, NoneType, EllipsisType])
_BASIC = _PLAIN | {slice}


def _numpy_view(x: Value, index: Any) -> Value | None:
    """A short cut for eager code. Whatever NumPy objects to takes the long way, to get our own error."""
    if context.trace is not ROOT or not isinstance(x, Concrete) or isinstance(x, Resident):
        return None
    if type(index) not in _BASIC and not (type(index) is tuple and _BASIC.issuperset(map(type, index))):
        return None
    try:
        return (Borrowed if type(x) is Borrowed else Concrete)(np.asarray(x.data[index]), x.weak)
    except (IndexError, OverflowError, TypeError, ValueError):
        return None


@functools.lru_cache(1 << 10)
def _steps(shape: Shape, *entries: Any) -> list[Primitive] | None:
    index = tuple(slice(*entry) if type(entry) is tuple else entry for entry in entries)
    return steps_of_view(shape, parse(index, shape), wrap=True)


def _remembered_view(x: Value, index: Any) -> Value | None:
    """The same for traced code. With plain ints throughout, working out the primitives once is enough."""
    entries, numbers = [], list(x.type.shape)
    for entry in index if type(index) is tuple else (index,):
        entries.append(parts := (entry.start, entry.stop, entry.step) if type(entry) is slice else entry)
        numbers += parts if type(entry) is slice else (entry,)
    if not _PLAIN.issuperset(map(type, numbers)) or (steps := _steps(x.type.shape, *entries)) is None:
        return None
    for step in steps:
        x = step(x)
    return x


def read(x: Value, index: Terms, policy: Policy, fill_value: Any = None, wrap: bool = True) -> Value:
    if (result := view(x, index, wrap)) is not None:
        return result
    fill = filler(fill_value, x.dtype) if policy == "drop" else None
    return select_windows(x.shape, index, policy, wrap).read(x, fill)


def getitem(x: Any, index: Any) -> Array:
    """`x[index]`, with NumPy's meaning."""
    value, copied = as_value(x), False
    if (found := _numpy_view(value, index) or _remembered_view(value, index)) is None:
        parsed = parse(index, value.shape)
        found = read(value, parsed, policy_of(None, writing=False))
        copied = any(isinstance(term, Value) and (term.ndim or is_mask(term)) for term in parsed.terms)
    result = Array(found)
    if not copied:  # In NumPy, assigning to this would change `x`.
        result._home = None
    return result


@boundary
def take(
    a: Any,
    indices: Any,
    axis: int | None = None,
    out: None = None,
    mode: str | None = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    fill_value: Any = None,
) -> Array:
    """The slices at `indices` along an axis. `mode` is "raise", "clip", "wrap" or "fill"."""
    refuse("take", out=out)
    x, axis = along(as_value(a), axis)
    index = integers_like(indices)
    index = as_indices("take", Array(convert(index, dtypes.INT64) if is_mask(index) else index))
    if mode == "wrap":
        index = rem(index, size_value(x.shape[axis]))  # Now a negative one counts from the end.
    policy = "raise" if mode in ("raise", "wrap") else policy_of(mode, writing=False, unchecked="fill")
    terms: list[Term] = [index if k == axis else WHOLE for k in range(x.ndim)]
    return Array(read(x, Terms(terms, True), policy, fill_value, wrap=mode != "clip"))


def windows_along(who: str, x: Value, indices: Any, axis: int, policy: Policy, wrap: bool) -> Windows:
    """The elements at `indices` along one axis, and at their own places along the rest."""
    index = as_indices(who, indices)
    if index.ndim != x.ndim:
        raise ShapeError(
            f"{who}: indices of shape {index.shape} need as many dimensions as the array of shape {x.shape}"
        )
    positions = broadcast_shapes(who, replaced(x.shape, axis, 1), index.shape)
    starts = [
        bounded(index, axis, size, policy, wrap=wrap)
        if k == axis
        else reshape(Iota(size, dtypes.INT64)(), (size,) + (1,) * (x.ndim - 1 - k))
        for k, size in enumerate(x.shape)
    ]
    return Windows(tuple(range(x.ndim)), tuple(starts), positions, (1,) * x.ndim)


@boundary
def take_along_axis(
    arr: Any,
    indices: Any,
    axis: int | None = -1,
    mode: Mode = None,
    fill_value: Any = None,
    *,
    wrap_negative_indices: bool | None = None,
) -> Array:
    """For each line along an axis, the elements at the matching line of `indices`."""
    x, axis = along(as_value(arr), axis)
    policy = policy_of(mode, writing=False, unchecked="fill")
    windows = windows_along("take_along_axis", x, indices, axis, policy, wrap_negative_indices is not False)
    fill = filler(fill_value, x.dtype) if policy == "drop" else None
    return Array(reshape(windows.read(x, fill), windows.positions))
