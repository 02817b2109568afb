"""Questions about arrays that JAX asks in its own terms."""

from __future__ import annotations

from typing import Any

from polyad import trees
from polyad.compat.sharding import UNSHARDED
from polyad.core.array import Array, ShapeDtypeStruct, type_of
from polyad.core.values import Concrete
from polyad.ir.expressions import DType
from polyad.random.keys import Key


class _IsTraced(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Array) and not isinstance(trees.flatten(instance)[0][0]._value, Concrete)


class Tracer(metaclass=_IsTraced):
    """For `isinstance`. In polyad, traced and concrete arrays have the same class."""


class ShapedArray(ShapeDtypeStruct):
    """What `typeof` gives."""

    __slots__ = ()
    sharding = UNSHARDED


class _ShapedKeys(Key):
    __slots__ = ()
    sharding = UNSHARDED


def typeof(x: Any) -> Any:
    """The shape, dtype and sharding of an array."""
    if isinstance(x, Key):
        return _ShapedKeys(typeof(trees.flatten(x)[0][0]))
    shape, dtype, weak = type_of(x)
    return ShapedArray(shape, dtype, weak_type=weak)


def dtype(x: Any) -> DType:
    """The dtype of an array or a number."""
    return type_of(x).dtype
