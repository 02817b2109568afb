"""Reading a NumPy index: what each of its entries is, and what a slice comes to along an axis."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import Size, as_dim, size_value
from polyad.core.trace import context
from polyad.core.values import Concrete, Value
from polyad.lax.data_sizes import is_traced
from polyad.lax.slicing import slice_length
from polyad.lax.windows import LARGEST_INDEX, as_indices, unwrapped, widened
from polyad.numpy.creation import asarray
from polyad.primitives.arithmetic import absolute, maximum, minimum
from polyad.primitives.checks import bind_size, check
from polyad.primitives.elementwise import convert, eq, select
from polyad.shapes.guards import at_least, larger, smaller
from polyad.shapes.polynomial import Dim, Shape

# A new axis, a slice, an integer, or an array of int64 or booleans.
Term: TypeAlias = "slice | Dim | Value | None"

WHOLE = slice(None)


class Terms(NamedTuple):
    """An index whose terms cover every axis. If `adjacent`, nothing came between its integers and arrays."""

    terms: list[Term]
    adjacent: bool


class Cut(NamedTuple):
    """The indices `start + step*i` for `i < size`. They are all in range."""

    start: Dim | Value
    size: Dim
    step: int | Value


def is_whole(term: Term) -> bool:
    return isinstance(term, slice) and term.start is term.stop is term.step is None


def is_mask(term: Term) -> bool:
    return isinstance(term, Value) and term.dtype == dtypes.BOOL


def axes_taken(term: Term) -> int:
    return term.ndim if isinstance(term, Value) and is_mask(term) else int(term is not None)


def array_like(x: Any) -> Value:
    """The value of an array, or of nested lists, which may hold traced scalars."""
    return as_value(asarray(x) if isinstance(x, list | tuple | range) else x)


def integers_like(x: Any) -> Value:
    """`array_like`, where an empty list holds integers."""
    value = unwrapped(x) if isinstance(x, np.ndarray | np.integer) else array_like(x)
    return convert(value, dtypes.INT64) if isinstance(x, list | tuple) and 0 in value.shape else value


def _term(entry: Any) -> Term:
    if entry is None or isinstance(entry, slice):
        return entry
    if isinstance(entry, int | np.integer | Size) and not isinstance(entry, bool):
        return as_dim(entry)
    if not isinstance(entry, list | tuple | range | bool) and not hasattr(entry, "__array__"):
        if hasattr(entry, "__index__"):
            return as_dim(entry)
        if not hasattr(entry, "__dlpack__"):
            raise IndexError(_not_an_index(f"the {type(entry).__name__} {entry!r}"))
    value = integers_like(entry)
    if value.type.kind not in "biu":
        raise IndexError(_not_an_index(f"a {value.type} array"))
    return value if is_mask(value) else widened(value)


def _not_an_index(what: str) -> str:
    return f"an index is made of integers, slices, ..., None and integer or boolean arrays, but got {what}"


def parse(index: Any, shape: Shape) -> Terms:
    entries = index if isinstance(index, tuple) else (index,)
    dots = [k for k, entry in enumerate(entries) if entry is Ellipsis]
    if len(dots) > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    terms = [None if entry is Ellipsis else _term(entry) for entry in entries]
    taken = sum(map(axes_taken, terms))
    if taken > len(shape):
        raise IndexError(f"too many indices: {taken} for an array of shape {shape}")
    arrays = [k for k, term in enumerate(terms) if term is not None and not isinstance(term, slice)]
    gap = dots[0] if dots else len(terms)
    terms[gap : gap + 1] = [WHOLE] * (len(shape) - taken)
    return Terms(terms, not arrays or arrays[-1] - arrays[0] < len(arrays))


def cut(entry: slice, size: Dim) -> Cut:
    """Python's rules for a slice. A declared size is taken to be large enough for it."""
    parts = entry.start, entry.stop, entry.step
    if any(map(is_traced, parts)):
        return _traced_cut(parts, size)
    start, stop, given_step = (None if part is None else as_dim(part) for part in parts)
    step = 1 if given_step is None else given_step
    if step == 0:
        raise ValueError(_ZERO_STEP)
    if not (rises := at_least(step, 1)) and not at_least(-step, 1):
        return _traced_cut(parts, size)
    low, high = (0, size) if rises else (-1, size - 1)

    def clamped(bound: Dim | None, default: Dim) -> Dim | None:
        if bound is None:
            return default
        if (forwards := at_least(bound, 0)) is None:
            return None
        return smaller(bound, high) if forwards else larger(bound + size, low)

    first, last = clamped(start, low if rises else high), clamped(stop, high if rises else low)
    if first is None or last is None:
        return _traced_cut(parts, size)
    span = larger(last - first if rises else first - last, 0)
    count = slice_length(span, step if rises else -step)
    if count in (0, 1):
        return Cut(first if count else 0, count, 1)
    return Cut(first, count, step if isinstance(step, int) else size_value(step))


_ZERO_STEP = "the step of a slice cannot be zero"


def _slice_part(part: Any) -> Dim | Value | None:
    if is_traced(part):
        if part.ndim:
            raise TypeError(f"the bounds of a slice must be scalars, but got shape {part.shape}")
        return as_value(part)
    dim = None if part is None else as_dim(part)
    return max(-LARGEST_INDEX, min(dim, LARGEST_INDEX)) if isinstance(dim, int) else dim


def scalar_of(number: Dim | Value) -> Value:
    return as_indices("slice", Array(number)) if isinstance(number, Value) else size_value(number)


def _traced_cut(parts: tuple[Any, ...], size: Dim) -> Cut:
    """The same rules on scalars, for a slice whose length is known only when it runs."""
    start, stop, given_step = map(_slice_part, parts)
    if given_step == 0:
        raise ValueError(_ZERO_STEP)

    def compute() -> Cut:
        step, n = scalar_of(1 if given_step is None else given_step), size_value(size)
        if not isinstance(step, Concrete):
            check(eq(step, 0), step, ValueError, _ZERO_STEP)
        backwards = step < 0
        low, high = select(backwards, size_value(-1), 0), select(backwards, n - 1, n)

        def clamped(bound: Dim | Value | None, default: Value) -> Value:
            if bound is None:
                return default
            value = scalar_of(bound)
            return minimum(maximum(select(value < 0, value + n, value), low), high)

        first = clamped(start, select(backwards, high, low))
        last = clamped(stop, select(backwards, low, high))
        span = select(backwards, first - last, last - first)
        count = select(span > 0, absolute((span - 1) / step) + 1, 0)
        unit = given_step is None or given_step == 1
        return Cut(0 if unit and start is None else first, bind_size(count, "length"), 1 if unit else step)

    return context.trace.remembered(("cut", start, stop, given_step, size), compute)
