"""Making public elementwise functions, which promote their operands, from functions of values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.values import Literal, Value, literal
from polyad.lax.operands import fits, is_oversized, operand, promoted, promoted_values
from polyad.primitives.elementwise import convert, select

F = TypeVar("F", bound=Callable[..., Array])

_UINT64 = np.dtype(np.uint64)


class Unary(Protocol):
    def __call__(self, x: Any, /) -> Array: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, /) -> Array: ...


def _named(function: F, name: str, doc: str) -> F:
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "polyad.numpy"
    return function


def unary(name: str, operation: Callable[[Value], Value], doc: str, inexact: bool = False) -> Unary:
    """With `inexact`, integers become floats first."""
    return _named(lambda x, /: Array(operation(*promoted(x, inexact=inexact))), name, doc)


def binary(name: str, operation: Callable[[Value, Value], Value], doc: str, inexact: bool = False) -> Binary:
    return _named(lambda x, y, /: Array(operation(*promoted(x, y, inexact=inexact))), name, doc)


def _may_wrap(x: Value, dtype: np.dtype[Any]) -> bool:
    return not (np.can_cast(x.dtype, dtype) or (type(x) is Literal and fits(int(x.data), dtype)))


def without_wrapping(operation: Callable[..., Value], *operands: Any) -> Value:
    """Promote and apply, where wrapping an integer to the common type first would change the answer.

    So `x // 300` is 0 for every uint8. With 32-bit types, the common type of int32 and uint32 is int32.
    """
    values = promoted(*operands)
    dtype = values[0].dtype
    if dtype.kind not in "iu" or dtype == dtypes.INT64:
        return operation(*values)
    given = [operand(x, dtype) for x in operands]
    if not (doubtful := [x for x in given if _may_wrap(x, dtype)]):
        return operation(*values)
    if dtype.itemsize == 8:
        if any(type(x) is Literal for x in doubtful):
            raise OverflowError("a negative Python integer does not fit uint64; convert the array first")
        return operation(*values)
    return convert(operation(*(convert(x, dtypes.INT64) for x in given)), dtype)


def comparand(x: Any, other: Any) -> Value:
    """The value of `x`. Beside integers, a Python integer of any size becomes one that they compare with alike."""
    if not is_oversized(x):
        return as_value(x)
    if not is_oversized(other) and (beside := type_of(other)).kind not in "biu":
        return convert(literal(x, dtypes.FLOAT64), beside.dtype, weak=True)
    if fits(x, dtypes.INT64) or fits(x, _UINT64):
        return literal(x, _UINT64 if x > 0 else dtypes.INT64)
    return literal(math.inf if x > 0 else -math.inf, dtypes.FLOAT32)


def compared(relation: Callable[[Value, Value], Value], a: Any, b: Any) -> Value:
    """Promote and compare. Integers compare exactly, although no type holds both an int64 and a uint64."""
    if type(a) is type(b) is int:
        a, b = (a > b) - (a < b), 0
    x, y = comparand(a, b), comparand(b, a)
    if x.dtype == y.dtype:
        return relation(x, y)
    if not (x.dtype.kind in "biu" and y.dtype.kind in "biu"):
        return relation(*promoted_values([x, y]))
    for dtype in (y.dtype, x.dtype, dtypes.INT64) if type(x) is Literal else (x.dtype, y.dtype, dtypes.INT64):
        if dtype != dtypes.BOOL and not (_may_wrap(x, dtype) or _may_wrap(y, dtype)):
            return relation(convert(x, dtype), convert(y, dtype))
    # One is a uint64, and the other is signed. Where that is negative, 0 and 1 stand in for the two.
    negative = (y if x.dtype == _UINT64 else x) < 0
    return relation(*(select(negative, int(z.dtype == _UINT64), convert(z, _UINT64)) for z in (x, y)))


def comparison(name: str, relation: Callable[[Value, Value], Value], doc: str) -> Binary:
    return _named(lambda x, y, /: Array(compared(relation, x, y)), name, doc)


def extreme(choose: Callable[[Value, Value], Value], end: str, a: Any, b: Any) -> Value:
    """A maximum or minimum. An integer past the other's `end`, "min" or "max", is never chosen, so need not fit."""

    def limited(x: Any, other: Any) -> Any:
        if type(other) is int or not (type(x) is int or (type(x) is Array and x.weak_type and x.dtype.kind == "i")):
            return x
        if (dtype := type_of(other).dtype).kind not in "iu":
            return x
        if type(x) is int:
            return max(x, np.iinfo(dtype).min) if end == "min" else min(x, np.iinfo(dtype).max)
        return (
            Array(choose(as_value(x), literal(0, dtypes.INT64, weak=True))) if dtype == _UINT64 and end == "min" else x
        )

    return without_wrapping(choose, limited(a, b), limited(b, a))


def choosing(name: str, choose: Callable[[Value, Value], Value], end: str, doc: str) -> Binary:
    return _named(lambda x, y, /: Array(extreme(choose, end, x, y)), name, doc)


def ordered(name: str, operation: Callable[[Value, Value], Value], doc: str) -> Binary:
    """A function that depends on how large its integer operands are, and not only on their low bits."""
    return _named(lambda x, y, /: Array(without_wrapping(operation, x, y)), name, doc)


def numeric(x: Value) -> Value:
    """Booleans as 0 and 1."""
    return convert(x, dtypes.INT32) if x.dtype == dtypes.BOOL else x


def on_numbers(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *operands: operation(*map(numeric, operands))
