"""Changing elements by index: `x.at[index]` and `x[index] = value`."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.trace import ROOT, context
from polyad.core.values import Value, owned
from polyad.diagnostics.source import user_line
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.ir.expressions import DType
from polyad.lax.operands import operand
from polyad.lax.windows import Mode, Policy, Windows, policy_of
from polyad.numpy.elementwise import power
from polyad.numpy.index_terms import Terms, array_like, is_mask, is_whole, parse
from polyad.numpy.indexing import read
from polyad.numpy.selection import broadcast_values, check_mask, select_windows
from polyad.primitives.combiners import ON_BOOLEANS
from polyad.primitives.elementwise import Scalar, convert, converted_like, select
from polyad.primitives.views import full, reshape


def _new_values(values: Any, x: Value) -> Value:
    return operand(values, x.dtype) if type(values) is int else array_like(values)


def _common(x: Value, values: Value) -> DType:
    return dtypes.promote((x.dtype, False), values.type[1:])[0]


def _combined(operation: str | None, old: Value, values: Value) -> Value:
    """The new elements. As in NumPy's `x[i] += v`, they are computed at the common dtype and then cast."""
    if operation is None:
        return converted_like(values, old)
    dtype = _common(old, values)
    x, y = convert(old, dtype), convert(values, dtype)
    if operation == "pow":
        return converted_like(convert(as_value(power(Array(x), Array(y))), dtype), old)
    return converted_like(
        Scalar(ON_BOOLEANS.get(operation, operation) if dtype == dtypes.BOOL else operation)(x, y), old
    )


def _masked(x: Value, index: Terms, values: Value, operation: str | None) -> Value | None:
    """With one mask and values that are the same all along it, an update is a choice per element."""
    chosen = [(axis, term) for axis, term in enumerate(index.terms) if not is_whole(term)]
    if len(chosen) != 1 or not is_mask(chosen[0][1]):
        return None
    axis, mask = chosen[0]
    assert isinstance(mask, Value)
    rest = x.shape[axis + mask.ndim :]
    if values.ndim > len(rest) or 0 in mask.shape:
        return None
    check_mask(mask, x.shape, axis)
    new = _combined(operation, x, broadcast_values(values, rest))
    return select(reshape(mask, mask.shape + (1,) * len(rest)), new, x)


def _scattered(x: Value, windows: Windows, values: Value, operation: str | None) -> Value:
    dtype = _common(x, values)
    if operation is None or (operation == "add" and dtype == x.dtype):
        return windows.write(x, values, operation)
    if windows.distinct:  # This way the derivative too costs no more than the windows.
        return windows.write(x, _combined(operation, windows.read(x), values))
    wide = convert(x, dtype, x.type.weak)
    if operation in ("div", "pow"):
        result = _combined(operation, wide, windows.write(full(wide.type, 1), values, "mul"))
    else:
        result = windows.write(wide, values, operation)
        if dtype == x.dtype:
            return converted_like(result, x)
    return windows.write(x, windows.read(result))  # The other elements must stay exactly as they are.


def _warn_of_loss(x: Value, values: Value) -> None:
    order = {"b": 0, "u": 0, "i": 0, "f": 1, "c": 2}
    if order[values.type.kind] > order[x.type.kind]:
        message = (
            f"{values.dtype} values lose their {'imaginary' if values.type.kind == 'c' else 'fractional'} "
            f"part in an array of {x.dtype}. Convert the one or the other with astype."
        )
        warnings.warn_explicit(message, FutureWarning, *user_line()[:2])


def update(x: Value, index: Any, values: Value, operation: str | None, policy: Policy, wrap: bool) -> Value:
    if operation == "div":
        x = convert(x, dtypes.inexact(x.dtype), x.type.weak)
    _warn_of_loss(x, values)
    parsed = parse(index, x.shape)
    if (result := _masked(x, parsed, values, operation)) is not None:
        return result
    if operation is None or _common(x, values) == x.dtype:
        values = converted_like(values, x)
    selection = select_windows(x.shape, parsed, policy, wrap)
    result = _scattered(reshape(x, selection.source), selection.windows, selection.spread(values), operation)
    return reshape(result, x.shape)


def _update_method(name: str, operation: str | None, meaning: str) -> Callable[..., Array]:
    def method(
        self: Indexed,
        values: Any,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        wrap_negative_indices: bool = True,
    ) -> Array:
        given, policy = _new_values(values, self._x), policy_of(mode, writing=True)
        if name == "subtract":
            given = -convert(given, _common(self._x, given))
        return Array(update(self._x, self._index, given, operation, policy, wrap_negative_indices))

    method.__name__, method.__qualname__ = name, f"Indexed.{name}"
    method.__doc__ = f"A copy of the array after `{meaning}`."
    return method


@with_boundaries
class Indexed:
    """`x.at[index]`. Where an index repeats, every update counts, and with `set` the last one wins.

    With no `mode`, an index out of range raises `IndexError`. `indices_are_sorted` and `unique_indices` are
    hints that never change a result.
    """

    __slots__ = ("_index", "_x")

    def __init__(self, x: Value, index: Any) -> None:
        self._x, self._index = x, index

    def __repr__(self) -> str:
        return f"{Array(self._x)!r}.at[{self._index!r}]"

    def get(
        self,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        fill_value: Any = None,
        wrap_negative_indices: bool = True,
    ) -> Array:
        """`x[index]`, with a choice of what an index out of range gives."""
        index, policy = parse(self._index, self._x.shape), policy_of(mode, writing=False)
        return Array(read(self._x, index, policy, fill_value, wrap_negative_indices))

    set = _update_method("set", None, "x[index] = values")
    add = _update_method("add", "add", "x[index] += values")
    subtract = _update_method("subtract", "add", "x[index] -= values")
    multiply = mul = _update_method("multiply", "mul", "x[index] *= values")
    divide = _update_method("divide", "div", "x[index] /= values")
    power = _update_method("power", "pow", "x[index] **= values")
    min = _update_method("min", "min", "x[index] = minimum(x[index], values)")
    max = _update_method("max", "max", "x[index] = maximum(x[index], values)")

    def apply(
        self,
        func: Callable[[Any], Any],
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        wrap_negative_indices: bool = True,
    ) -> Array:
        """A copy of the array with a scalar function applied to each element, as often as it is selected."""
        x, policy = self._x, policy_of(mode, writing=True)
        selection = select_windows(x.shape, parse(self._index, x.shape), policy, wrap_negative_indices)
        return Array(reshape(selection.windows.apply(reshape(x, selection.source), func), x.shape))


@with_boundaries
class At:
    """`x.at`: index it, and then call `get`, `set`, `add` or another update."""

    __slots__ = ("_x",)

    def __init__(self, x: Any) -> None:
        self._x = owned(as_value(x))

    def __getitem__(self, index: Any) -> Indexed:
        return Indexed(self._x, index)

    __iter__ = None  # Every index is accepted at first, so iterating would never end.


def _base_of(x: Array) -> Array | None:
    return x._base() if hasattr(x, "_base") else None


def as_view(result: Array, x: Array) -> Array:
    """Note that NumPy's `result` would share memory with `x`. That matters for as long as anything else has `x`."""
    if getattr(x, "_home", ROOT) is None:
        result._home = None
    elif result is not x:
        result._base = weakref.ref(x if (base := _base_of(x)) is None else base)
    return result


def why_not_assignable(x: Array) -> str | None:
    """A message, if a new value for this handle would be lost."""
    home = getattr(x, "_home", ROOT)
    if home is None:
        return (
            "cannot assign to a slice of another array, which would not change that array. Write x[i, j] = v "
            "for x[i][j] = v, or assign to a copy: y = x[i].copy()."
        )
    if _base_of(x) is not None:
        return (
            "cannot assign to a reshaped or transposed view of another array, which would not change that array. "
            "Assign to that array itself, or to a copy: y = x.reshape(shape).copy()."
        )
    if home.home is not context.trace.home:
        return (
            "cannot assign to an array that was made outside the function or branch being traced. "
            "Use y = x.at[index].set(value), or assign to a copy, and return it."
        )
    return None


def setitem(x: Array, index: Any, value: Any) -> None:
    """`x[index] = value`: give this handle a new value. Whatever was made from the old one keeps it."""
    if reason := why_not_assignable(x):
        raise TypeError(reason)
    x._value = owned(update(x._value, index, _new_values(value, x._value), None, policy_of(None, writing=True), True))
