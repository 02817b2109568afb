"""Loops and branches over trees of values, which unlike arrays stay in float64 when `enable_x64` is off."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from polyad import lax, tree
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.primitives.elementwise import convert, select

T = TypeVar("T")


def _arrays(values: Any) -> Any:
    return tree.map(lambda x: Array(convert(x, x.dtype)), values)


def _values(arrays: Any) -> Any:
    return tree.map(as_value, arrays)


def repeat(condition: Callable[[T], Value], step: Callable[[T], T], state: T) -> T:
    last: T = _values(
        lax.while_loop(lambda s: Array(condition(_values(s))), lambda s: _arrays(step(_values(s))), _arrays(state))
    )
    return last


def scan(step: Callable[[T, Value], tuple[T, Value]], state: T, xs: Value, reverse: bool = False) -> tuple[T, Value]:
    last, stacked = _values(lax.scan(lambda *s: _arrays(step(*_values(s))), _arrays(state), Array(xs), reverse=reverse))
    return last, stacked


def branch(condition: Value, then: Callable[[], T], otherwise: Callable[[], T]) -> T:
    """Only one of the two runs."""
    result: T = _values(lax.cond(Array(condition), lambda: _arrays(then()), lambda: _arrays(otherwise())))
    return result


def either(condition: Value, chosen: T, otherwise: T) -> T:
    result: T = tree.map(lambda a, b: select(condition, a, b), chosen, otherwise)
    return result
