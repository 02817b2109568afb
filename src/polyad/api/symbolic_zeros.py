"""What a custom rule is given in place of arrays, if it asks to be told which derivatives are zero."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from polyad.core.array import Array
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.trees import Structure, flatten


class SymbolicZero:
    """A tangent or cotangent that is known to be zero. `aval` has its shape and dtype."""

    __slots__ = ("aval",)

    def __init__(self, aval: Any) -> None:
        self.aval = aval

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "dtype", "ndim", "size", "weak_type"):
            raise AttributeError(f"a {type(self).__name__} has no {name}")
        return getattr(self.aval, name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.aval})"


@dataclass(slots=True)
class CustomVJPPrimal:
    """An argument of a forward pass, and whether it is being differentiated."""

    value: Any
    perturbed: bool


def each_array(structure: Structure, values: Iterable[Value], change: Callable[[int, Any], Any]) -> Any:
    """The tree of these values, with `change(position, array)` for each. An array of keys counts as one."""
    arrays, outer = flatten(structure.unflatten(map(Array, values)), lambda x: isinstance(x, Array))
    return outer.unflatten([change(position, array) for position, array in enumerate(arrays)])


class Unknown(Value):
    """Holds the place of an array in a tree."""

    __slots__ = ()

    def __init__(self, type: ArrayType) -> None:
        self.type = type


def with_zeros(structure: Structure, types: Sequence[ArrayType], values: Sequence[Value | None]) -> Any:
    """The tree of these derivatives, with a `SymbolicZero` for each that is None."""
    filled = (Unknown(type) if value is None else value for type, value in zip(types, values, strict=True))
    return each_array(structure, filled, lambda k, array: SymbolicZero(array.aval) if values[k] is None else array)
