"""Making public elementwise functions, which promote their operands, from functions of values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Literal, Value
from polyad.lax.operands import promoted
from polyad.primitives.elementwise import convert

F = TypeVar("F", bound=Callable[..., Array])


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
    if not x.type.weak or x.dtype == dtype:
        return False
    limits = np.iinfo(dtype)
    return not (type(x) is Literal and limits.min <= int(x.data) <= limits.max)


def without_wrapping(operation: Callable[..., Value], *operands: Any) -> Value:
    """Promote and apply, where wrapping a Python integer to a narrow type first would change the answer.

    So `x > -1` holds for every uint8, and `clip(x, -1, 300)` is `x`.
    """
    values = promoted(*operands)
    dtype = values[0].dtype
    if dtype.kind not in "iu" or dtype == dtypes.INT64:
        return operation(*values)
    given = list(map(as_value, operands))
    if not (doubtful := [x for x in given if _may_wrap(x, dtype)]):
        return operation(*values)
    if dtype.itemsize == 8:
        if any(type(x) is Literal for x in doubtful):
            raise OverflowError("a negative Python integer does not fit uint64; convert the array first")
        return operation(*values)
    result = operation(*(convert(x, dtypes.INT64) for x in given))
    return result if result.dtype == dtypes.BOOL else convert(result, dtype)


def ordered(name: str, operation: Callable[[Value, Value], Value], doc: str) -> Binary:
    """A function that depends on how large its integer operands are, and not only on their low bits."""
    return _named(lambda x, y, /: Array(without_wrapping(operation, x, y)), name, doc)


def numeric(x: Value) -> Value:
    """Booleans as 0 and 1."""
    return convert(x, dtypes.INT32) if x.dtype == dtypes.BOOL else x


def on_numbers(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *operands: operation(*map(numeric, operands))
