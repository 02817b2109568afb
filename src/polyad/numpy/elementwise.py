"""Elementwise functions, which promote and broadcast their operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.lax.operands import promoted
from polyad.primitives import arithmetic, transcendental
from polyad.primitives import elementwise as basic


def _ufunc(name: str, operation: Callable[..., Value], inexact: bool = False) -> Callable[..., Array]:
    def function(*operands: Any) -> Array:
        return Array(operation(*promoted(*operands, inexact=inexact)))

    function.__name__ = function.__qualname__ = name
    return function


add = _ufunc("add", basic.add)
subtract = _ufunc("subtract", basic.sub)
multiply = _ufunc("multiply", basic.mul)
divide = _ufunc("divide", basic.div, inexact=True)
negative = _ufunc("negative", basic.neg)
less = _ufunc("less", basic.lt)
greater = _ufunc("greater", basic.gt)
exp = _ufunc("exp", transcendental.exp, inexact=True)
log = _ufunc("log", transcendental.log, inexact=True)
tanh = _ufunc("tanh", transcendental.tanh, inexact=True)
sin = _ufunc("sin", transcendental.sin, inexact=True)
maximum = _ufunc("maximum", arithmetic.maximum)


def where(condition: Any, x: Any, y: Any) -> Array:
    return Array(basic.select(basic.convert(as_value(condition), dtypes.BOOL), *promoted(x, y)))
