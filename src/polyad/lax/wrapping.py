"""From a scalar primitive to the `lax` function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core.array import Array
from polyad.lax.operands import same_dtype
from polyad.primitives.elementwise import Scalar


def apply(function: Scalar, *arrays: Any) -> Array:
    return Array(function(*same_dtype(function.name, *arrays)))


def _named(function: Any, name: str, doc: str) -> None:
    function.__module__ = "polyad.lax"
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc


def unary(function: Scalar, doc: str, name: str = "") -> Callable[[Any], Array]:
    def wrapper(x: Any) -> Array:
        return apply(function, x)

    _named(wrapper, name or function.name, doc)
    return wrapper


def binary(function: Scalar, doc: str, name: str = "") -> Callable[[Any, Any], Array]:
    def wrapper(x: Any, y: Any) -> Array:
        return apply(function, x, y)

    _named(wrapper, name or function.name, doc)
    return wrapper


def with_accuracy(function: Scalar, doc: str) -> Callable[..., Array]:
    def wrapper(x: Any, *, accuracy: None = None) -> Array:
        if accuracy is not None:
            raise NotImplementedError(f"lax.{function.name} has one implementation; leave out accuracy=")
        return apply(function, x)

    _named(wrapper, function.name, doc)
    return wrapper
