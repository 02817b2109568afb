"""Questions about arrays that JAX asks in its own terms. An *aval* is an array's shape and dtype."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad import tree, trees
from polyad.compat.sharding import UNSHARDED
from polyad.core import dtypes
from polyad.core.array import Array, ShapeDtypeStruct, as_value, describe, type_of
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.random.keys import Key, key_dtype

FLOAT0 = np.dtype([("float0", np.void, 0)])


def is_key(x: object) -> bool:
    return isinstance(x, Key)


def value_in(array: Array) -> Value:
    return (array._words if isinstance(array, Key) else array)._value


def operand(x: Any) -> Value:
    return value_in(x) if isinstance(x, Array) else as_value(x)


def array_of(value: Value, of_keys: bool = False) -> Array:
    return Key(Array(value)) if of_keys else Array(value)


def class_of_arrays(name: str, test: Callable[[Value], bool]) -> type:
    """For `isinstance`. In polyad, traced and concrete arrays have the same class."""

    class Asking(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, Array) and test(value_in(instance))

    return Asking(name, (), {})


Tracer = class_of_arrays("Tracer", lambda value: not isinstance(value, Concrete))


def live_arrays(platform: str | None = None) -> list[Array]:
    """Every array with contents that Python still holds."""
    arrays = (x for x in gc.get_objects() if issubclass(type(x), Array))
    return [x for x in arrays if isinstance(value_in(x), Concrete)]


class ShapedArray(ShapeDtypeStruct):
    """What `typeof` gives."""

    __slots__ = ()
    sharding = UNSHARDED

    def __init__(self, shape: Any, dtype: Any, weak_type: bool = False, *, sharding: Any = None) -> None:
        super().__init__(shape, dtype, weak_type=weak_type, sharding=sharding)

    def update(self, **changes: Any) -> ShapedArray:
        return ShapedArray(**{"shape": self.shape, "dtype": self.dtype, "weak_type": self.weak_type} | changes)

    def strip_weak_type(self) -> ShapedArray:
        return self.update(weak_type=False)

    def to_tangent_aval(self) -> ShapedArray:
        return self if self.dtype.names is None and dtypes.is_inexact(self.dtype) else ShapedArray(self.shape, FLOAT0)

    def __repr__(self) -> str:
        return f"ShapedArray({self.dtype.name}[{','.join(map(str, self.shape))}]{', weak_type=True' * self.weak_type})"


def aval_of(type: ArrayType, of_keys: bool = False) -> ShapedArray:
    aval = object.__new__(ShapedArray)  # Libraries ask for many on each call, and a type needs no checking.
    aval._type = type._replace(dtype=key_dtype()) if of_keys else type
    return aval


def typeof(x: Any) -> ShapedArray:
    """The shape, dtype and sharding of an array."""
    if isinstance(x, Key) or getattr(x, "dtype", None) is FLOAT0:
        return ShapedArray(x.shape, x.dtype)
    return aval_of(type_of(x))


def with_key_structs(x: Any) -> Any:
    """Polyad describes an array of keys as a `Key` around the struct of its words, and JAX as a struct of keys."""
    leaves, structure = trees.flatten(x, is_key)
    return structure.unflatten(ShapeDtypeStruct(leaf.shape, leaf.dtype) if is_key(leaf) else leaf for leaf in leaves)


def without_key_structs(x: Any) -> Any:
    def changed(leaf: Any) -> Any:
        if isinstance(leaf, ShapeDtypeStruct) and leaf.dtype == key_dtype():
            return Key(describe(ArrayType(leaf._type.shape, np.dtype(np.uint64))))
        return leaf

    return tree.map(changed, x) if any(changed(leaf) is not leaf for leaf in tree.leaves(x)) else x
