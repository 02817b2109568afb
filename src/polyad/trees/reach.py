"""What can be reached from a value that is not opened, such as a function in a field.

A transformation works on a copy of an object, so a function that still read the original would miss the copy's data.
"""

from __future__ import annotations

import array
import collections
import dis
import enum
import functools
import gc
import itertools
import logging
import numbers
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import optree

from polyad.core.array import Array, ShapeDtypeStruct, type_of
from polyad.core.dtypes import is_inexact
from polyad.core.size import Size
from polyad.shapes.guards import pin, scope_of
from polyad.trees.instances import LIBRARIES, PLAIN, Kind, fields_of, is_instance, kind_of
from polyad.trees.wrappers import as_reference, recipe_of

# The nearest objects only, since a function may see a whole data set. This many take a few milliseconds.
_MOST_SEARCHED = 2000

_ENDS = type, types.ModuleType, types.FrameType, types.CodeType, enum.Enum, logging.Logger
_CHANGEABLE = list, dict, collections.deque, np.ndarray, Array
_HOLDERS = *_CHANGEABLE, tuple, types.MappingProxyType, types.MethodType

# The way from a function to instances of the object: a route for each part that leads to one. An instance's is empty.
Route: TypeAlias = "dict[str, Route]"


class NoRoute(Exception):
    """A function reaches data of the object in a way that cannot be made to lead to a copy's."""


@functools.lru_cache(1 << 10)
def global_names(code: types.CodeType) -> frozenset[str]:
    inner = (global_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return frozenset(i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL").union(*inner)


def is_library(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in LIBRARIES


def _globals_of(x: Any) -> list[Any]:
    if type(x) is not types.FunctionType or is_library(x.__globals__.get("__name__")):
        return []
    return [x.__globals__[name] for name in global_names(x.__code__) if name in x.__globals__]


def _within(x: Any) -> Iterable[Any]:
    cls = type(x)
    if cls is types.FunctionType:
        if is_library(x.__module__) and "<locals>" not in x.__qualname__:
            return ()
        return *(x.__closure__ or ()), x.__defaults__, x.__kwdefaults__, *_globals_of(x)
    if cls is types.MethodType:
        return (x.__self__,)
    if cls in weakref.ProxyTypes or issubclass(cls, weakref.ref):
        try:
            return (x() if issubclass(cls, weakref.ref) else x.__repr__.__self__,)
        except ReferenceError:
            return ()
    if cls in (list, tuple):
        return x  # type: ignore[no-any-return]
    if cls is np.ndarray and x.dtype.kind == "O":
        return x.flat  # type: ignore[no-any-return]
    if issubclass(cls, _ENDS) or kind_of(cls) in (Kind.ARRAY, Kind.NUMBER):
        return ()
    if is_instance(x):
        return fields_of(x).values()
    return gc.get_referents(x) if (recipe := recipe_of(x)) is None else (recipe,)


def _reached(start: Any, enters: Callable[[Any], bool], most: int | None = _MOST_SEARCHED) -> Iterator[Any]:
    """`start` and what it leads to, nearest first."""
    found, seen = [start], {id(start)}
    for x in itertools.islice(found, most):
        yield x
        for part in itertools.islice(_within(x), most) if enters(x) and len(found) < (most or np.inf) else ():
            if type(part) not in PLAIN and id(part) not in seen:
                seen.add(id(part))
                found.append(part)


def _is_float_data(x: Any) -> bool:
    cls = type(x)
    if cls is Array:
        return is_inexact(x.dtype)
    if issubclass(cls, np.ndarray):
        return x.dtype.kind in "fcV"
    if cls is array.array:
        return x.typecode in "fd"
    return issubclass(cls, numbers.Number) and not issubclass(cls, numbers.Integral | enum.Enum)


def _is_function(x: Any) -> bool:
    return type(x) is types.FunctionType or (callable(x) and type(x).__module__.startswith("polyad."))


def is_self_contained(x: Any) -> bool:
    """A quick way to tell that most functions lead nowhere."""
    return type(x) is types.FunctionType and all(y is None or type(y) is types.ModuleType for y in _within(x))


def holds_floats(x: Any) -> bool:
    """Whether there are any in it, other than in its functions."""
    return any(map(_is_float_data, _reached(x, lambda part: not _is_function(part))))


def pin_sizes(x: Any, every: bool = False) -> None:
    """For something that outlives the trace, as a callback does. A size in it would stay that of this call.

    One that has no value to pin raises when it is used, or with `every`, at once.
    """
    for part in _reached(x, lambda _: True):
        is_size = issubclass(type(part), Size)
        for size in (part.dim,) if is_size else type_of(part).shape if type(part) in (Array, ShapeDtypeStruct) else ():
            if (every and is_size) or ((scope := scope_of(size)) and scope.open and scope.observed):
                pin(size)


class Belongings:
    """What one object is made of, by identity. That is listed only if some function may lead to a part of it."""

    def __init__(self, root: Any, view: str) -> None:
        self._root, self._view, self._listed = root, view, dict[int, Any]()

    def __contains__(self, x: Any) -> bool:
        if not (issubclass(type(x), _CHANGEABLE) or is_instance(x)):
            return False
        if not self._listed:
            parts = _reached(self._root, lambda part: issubclass(type(part), _HOLDERS) or is_instance(part), None)
            self._listed = {id(part): part for part in parts}
        return id(x) in self._listed

    def _met_from(self, x: Any) -> Iterator[Any]:
        return filter(self.__contains__, _reached(x, lambda part: part not in self))

    def refuse_data_behind(self, x: Any) -> None:
        for met in filter(holds_floats, self._met_from(x)):
            raise NoRoute("array" if kind_of(type(met)) is Kind.ARRAY else type(met).__name__)

    def route_from(self, x: Any, before: tuple[int, ...] = ()) -> Route | None:
        """None if `x` can stay as it is. Only instances are followed: an array may be meant as a constant."""
        if is_instance(x) and x in self and optree.tree_is_leaf(x, namespace=self._view):
            return {}
        if next(self._met_from(x), None) is None:
            return None
        if id(x) in before or x in self or not (unwrapped := as_reference(x)):
            self.refuse_data_behind(x)
            return None
        self.refuse_data_behind(_globals_of(x))
        routes = {step: self.route_from(part, (*before, id(x))) for step, part in unwrapped[1].items()}
        return {step: route for step, route in routes.items() if route is not None} or None
