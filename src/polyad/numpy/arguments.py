"""What the functions of `polyad.numpy` share in reading their arguments."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import as_value
from polyad.core.size import size_value
from polyad.core.values import Value
from polyad.primitives.arithmetic import integer_pow
from polyad.primitives.checks import check
from polyad.primitives.complex import conj, imag, real
from polyad.primitives.elementwise import convert
from polyad.primitives.views import reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, product


def refuse(function: str, **arguments: Any) -> None:
    """Raise for an argument that is in the signature only to match NumPy's."""
    for name, given in arguments.items():
        if given is not None:
            advice = "Use the result instead." if name == "out" else "Leave it out."
            raise NotImplementedError(f"{function} does not support the argument {name}. {advice}")


def truth(x: Any) -> Value:
    """Whether each element is non-zero."""
    return convert(as_value(x), dtypes.BOOL)


def strong(x: Value) -> Value:
    return convert(x, x.dtype)


def flat(x: Value) -> Value:
    return reshape(x, (product(x.shape),))


def times(x: Value, y: Value) -> Value:
    return x & y if x.dtype == dtypes.BOOL else x * y


def conjugated(x: Value) -> Value:
    return conj(x) if x.type.kind == "c" else x


def squared_magnitude(x: Value) -> Value:
    """Smooth at zero, as the square of `abs` is not."""
    return integer_pow(real(x), 2) + integer_pow(imag(x), 2) if x.type.kind == "c" else integer_pow(x, 2)


def several(function: str, arrays: Iterable[Any]) -> list[Any]:
    if not (found := list(arrays)):
        raise ValueError(f"{function} needs at least one array")
    return found


def require_at_least(size: Dim, least: Dim, message: str) -> None:
    """Raise `message` if `size < least`: now if that is known, and at run time if it depends on data."""
    enough = at_least(size, least)
    if enough is None:
        shortfall = size_value(least - size)
        check(shortfall > 0, shortfall, ShapeError, message.replace("{", "{{").replace("}", "}}"))
    elif not enough:
        raise ShapeError(message)
