"""Which Python objects can be opened, and how to read and set their fields without running their code."""

from __future__ import annotations

import argparse
import enum
import functools
import sys
import types
from collections import ChainMap, UserDict, UserList
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from polyad.core.array import Array, ShapeDtypeStruct
from polyad.core.hooks import hooks
from polyad.core.size import Size
from polyad.settings import config
from polyad.trees.annotations import float_fields

T = TypeVar("T")

# The objects of these packages are not models, whatever they hold. Loggers, for one, form cycles.
LIBRARIES = sys.stdlib_module_names | {"numpy", "polyad", "scipy"}
_CONTAINERS = types.SimpleNamespace, argparse.Namespace, ChainMap, UserDict, UserList

# Our own classes whose fields may be assigned to.
_WATCHED: set[type] = set()

PLAIN = frozenset([int, bool, str, bytes, type(None)])


class Kind(enum.Enum):
    NUMBER = enum.auto()
    ARRAY = enum.auto()
    INSTANCE = enum.auto()
    OTHER = enum.auto()


class Slot:
    """Stands for the leaf at a position, and counts as an array."""

    __slots__ = ("position",)

    def __init__(self, position: int) -> None:
        self.position = position


def _by_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return functools.lru_cache(1 << 10)(function)


def is_array_like(x: Any) -> bool:
    """Of an object, or of its class."""
    return hasattr(x, "__array__") or hasattr(x, "__dlpack__")


@_by_class
def kind_of(cls: type) -> Kind:
    if issubclass(cls, enum.Enum | Size | np.integer | np.bool_ | np.flexible):
        return Kind.OTHER
    if issubclass(cls, float | complex | np.inexact):
        return Kind.NUMBER
    if cls in (Array, ShapeDtypeStruct, Slot) or is_array_like(cls):
        return Kind.ARRAY
    # A class that is written in C has state that no field shows.
    native = [base for base in cls.__mro__ if isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)]
    own = cls in _CONTAINERS or cls in _WATCHED or cls.__module__.partition(".")[0] not in LIBRARIES
    return Kind.INSTANCE if own and native[0] in (object, types.SimpleNamespace) else Kind.OTHER


def watch_fields(cls: type) -> None:
    """Treat a registered class of ours as one of the user's, so that `jit` sees a change in one that it closed over."""
    _WATCHED.add(cls)


@_by_class
def _is_scipy_matrix(cls: type) -> bool:
    return any(base.__module__.startswith("scipy.sparse._") and "tocsr" in vars(base) for base in cls.__mro__)


def is_scipy_matrix(x: Any) -> bool:
    """It does not import SciPy."""
    return _is_scipy_matrix(type(x)) and x.ndim == 2


def adopted(x: Any, view: str) -> Any:
    """A sparse matrix of SciPy's is opened as one of ours. JAX's programs count on its being a leaf."""
    return hooks.adopt_matrix(x, view) if is_scipy_matrix(x) and not config.follows_jax else x


def is_instance(x: Any) -> bool:
    """A wrapper may pass for an array through attributes that its class does not have."""
    return kind_of(type(x)) is Kind.INSTANCE and not is_array_like(x)


@_by_class
def _special(cls: type) -> tuple[dict[str, Any], frozenset[str], list[str]]:
    """A class's slots, its cached properties, and the float fields whose values it holds for its instances.

    Cached properties are left out, or they would go stale and get no slope.
    """
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    slots = {name: m for name, m in members.items() if isinstance(m, types.MemberDescriptorType) and name != "__dict__"}
    cached = functools.cached_property  # noqa: TID251 (it is the user's)
    # Other defaults of a dataclass are in each instance already.
    given = {name for name, field in getattr(cls, "__dataclass_fields__", {}).items() if field.init}
    numbers = (name for name, m in members.items() if type(m) is int or kind_of(type(m)) is Kind.NUMBER)
    defaults = [name for name in numbers if name in float_fields(cls) - given and cls.__dictoffset__]
    return slots, frozenset(name for name, m in members.items() if isinstance(m, cached)), defaults


def fields_of(instance: Any) -> dict[str, Any]:
    slots, cached, defaults = _special(type(instance))
    fields: dict[str, Any] = object.__getattribute__(instance, "__dict__") if type(instance).__dictoffset__ else {}
    if not (slots or cached or defaults):
        return fields
    fields = {name: value for name, value in fields.items() if name not in cached}
    for name in defaults:
        fields.setdefault(name, getattr(type(instance), name))
    for name, slot in slots.items():
        try:
            fields[name] = slot.__get__(instance)
        except AttributeError:
            continue
    return fields


def blank(cls: Any) -> Any:
    return (types.SimpleNamespace if issubclass(cls, types.SimpleNamespace) else object).__new__(cls)


def set_fields(instance: Any, fields: Iterable[tuple[str, Any]]) -> None:
    if not (slots := _special(type(instance))[0]):
        object.__getattribute__(instance, "__dict__").update(fields)
    for name, value in fields if slots else ():
        if name in slots:
            slots[name].__set__(instance, value)
        else:
            object.__getattribute__(instance, "__dict__")[name] = value
