"""Making public elementwise functions, which promote their operands, from functions of values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.values import Literal, Value, literal
from polyad.diagnostics.tracebacks import named_boundary
from polyad.lax.comparing import compared, may_wrap
from polyad.lax.operands import numeric, operand, promoted
from polyad.lax.over_rows import on_elements
from polyad.numpy.arguments import truth
from polyad.primitives.elementwise import convert

F = TypeVar("F", bound=Callable[..., Array])
Unary = Callable[[Any], Array]
Binary = Callable[[Any, Any], Array]


def _named(function: F, name: str, doc: str) -> F:
    return on_elements(named_boundary(function, name, doc, "polyad.numpy"))


def unary(name: str, operation: Callable[[Value], Value], doc: str, inexact: bool = False) -> Unary:
    """With `inexact`, integers become floats first."""
    return _named(lambda x, /: Array(operation(*promoted(x, inexact=inexact))), name, doc)


def binary(name: str, operation: Callable[[Value, Value], Value], doc: str, inexact: bool = False) -> Binary:
    return _named(lambda x, y, /: Array(operation(*promoted(x, y, inexact=inexact))), name, doc)


def without_wrapping(operation: Callable[..., Value], *operands: Any) -> Value:
    """Promote and apply, where wrapping an integer to the common type first would change the answer.

    So `x // 300` is 0 for every uint8. With 32-bit types, the common type of int32 and uint32 is int32.
    """
    values = promoted(*operands)
    dtype = values[0].dtype
    if dtype.kind not in "iu" or dtype == dtypes.INT64:
        return operation(*values)
    given = [operand(x, dtype) for x in operands]
    if not (doubtful := [x for x in given if may_wrap(x, dtype)]):
        return operation(*values)
    if dtype.itemsize == 8:
        if any(type(x) is Literal for x in doubtful):
            raise OverflowError("a negative Python integer does not fit uint64; convert the array first")
        return operation(*values)
    return convert(operation(*(convert(x, dtypes.INT64) for x in given)), dtype)


def comparison(name: str, relation: Callable[[Value, Value], Value], doc: str) -> Binary:
    return _named(lambda x, y, /: Array(compared(relation, x, y)), name, doc)


def logical(name: str, operation: Callable[[Value, Value], Value], doc: str) -> Binary:
    return _named(lambda x, y, /: Array(operation(truth(x), truth(y))), name, doc)


def extreme(choose: Callable[[Value, Value], Value], end: str, a: Any, b: Any) -> Value:
    """A maximum or minimum. An integer past the other's `end`, "min" or "max", is never chosen, so need not fit."""

    def limited(x: Any, other: Any) -> Any:
        if type(other) is int or not (type(x) is int or (type(x) is Array and x.weak_type and x.dtype.kind == "i")):
            return x
        if (dtype := type_of(other).dtype).kind not in "iu":
            return x
        if type(x) is int:
            return max(x, np.iinfo(dtype).min) if end == "min" else min(x, np.iinfo(dtype).max)
        is_wider = dtype == np.uint64 and end == "min"  # No type holds both, so the negatives must go first.
        return Array(choose(as_value(x), literal(0, dtypes.INT64, weak=True))) if is_wider else x

    return without_wrapping(choose, limited(a, b), limited(b, a))


def choosing(name: str, choose: Callable[[Value, Value], Value], end: str, doc: str) -> Binary:
    return _named(lambda x, y, /: Array(extreme(choose, end, x, y)), name, doc)


def ordered(name: str, operation: Callable[[Value, Value], Value], doc: str) -> Binary:
    """A function that depends on how large its integer operands are, and not only on their low bits."""
    return _named(lambda x, y, /: Array(without_wrapping(operation, x, y)), name, doc)


def on_numbers(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *operands: operation(*map(numeric, operands))
