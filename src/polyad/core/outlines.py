"""An object as its data and an *outline*, which is all the rest: classes, field names, other values and ties.

Outlines compare by value, so they can key a cache. One is any of

| Outline | Stands for |
| --- | --- |
| an `int` | the array or float at that position among the data; a tied array has one position |
| `Fixed` | a value that rides along |
| `Instance`, `Container` | an object, or bare lists, tuples, dicts and registered classes, with the outlines inside |
| `Again` | an instance that was met before |
"""

from __future__ import annotations

import pickle
import types
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import optree

from polyad.core.array import Array
from polyad.core.instances import Kind, fields_of, is_instance, kind_of, with_fields
from polyad.limits import MOST_NESTED_OBJECTS

Outline: TypeAlias = "int | Fixed | Instance | Container | Again"

# Two views of a tree. Compiled code takes all of its `ARRAYS`. Derivatives and `polyad.tree` see its
# `PARAMETERS`, and keep arrays that only describe a layout, such as a `Ragged`'s lengths, in the structure.
ARRAYS, PARAMETERS = "polyad.arrays", "polyad"

_PLAIN = frozenset([int, bool, str, bytes, type(None)])
_NO_NUMBERS = "OSUTMm"


class CannotOpen(TypeError, ValueError):
    """`path` leads to the trouble, and grows as the error makes its way out."""

    def __init__(self, reason: str) -> None:
        self.path, self.reason = "", reason

    def __str__(self) -> str:
        return f"{self.path} {self.reason}"


class Fixed:
    __slots__ = ("key", "value")

    def __init__(self, value: Any, by_value: bool = True) -> None:
        self.value = value
        self.key = type(value), value if type(value) in _PLAIN else _by_value(value) if by_value else id(value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Fixed and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class Instance(NamedTuple):
    cls: type
    names: tuple[str, ...]
    children: tuple[Outline, ...]


class Container(NamedTuple):
    structure: optree.PyTreeSpec
    children: tuple[Outline, ...]


class Again(NamedTuple):
    number: int


def _by_value(value: Any) -> Hashable:
    """What the value is now, even if it is changed later."""
    if kind_of(type(value)) is Kind.INSTANCE:  # It has no fields.
        return None
    if isinstance(value, list | tuple | dict):  # Of a subclass, or it would have been opened.
        contents: Any = list(value.values() if isinstance(value, dict) else value)
        if any(kind_of(type(leaf)) is not Kind.OTHER for leaf in optree.tree_leaves(contents)):
            name = type(value).__name__
            raise CannotOpen(f"is a {name} with data in it, which cannot be opened. Use a plain list or dict.")
    try:
        hash(value)
    except TypeError:
        try:
            return frozenset(value) if isinstance(value, set) else pickle.dumps(value)
        except Exception as error:
            raise CannotOpen(f"is a {type(value).__name__}, which can be neither opened nor compared") from error
    return value  # type: ignore[no-any-return]


class Opener:
    """Collects the `data` of one object. If `tied`, an array or an instance that is met twice counts once.

    `watched` has the identities of the objects whose states are being taken.
    """

    def __init__(self, view: str, tied: bool, watched: tuple[int, ...] = ()) -> None:
        self.view, self.tied, self.watched = view, tied, watched
        self.data: list[Any] = []
        self._known: dict[int, Outline] = {}
        self._instances: list[Any] = []
        self._inside: set[int] = set()

    def outline(self, x: Any) -> Outline:
        cls = type(x)
        if cls in _PLAIN:
            return Fixed(x)
        if cls is Array or (cls is np.ndarray and x.dtype.kind not in _NO_NUMBERS):
            return self._array(x)
        if cls is types.MethodType:  # It is not opened, so what it reads of its owner is as good as a constant.
            method = Fixed(x)
            method.key = cls, (x, state_of(x.__self__, self.watched))
            return method
        kind = kind_of(cls)
        if kind is Kind.NUMBER:
            self.data.append(x)
            return len(self.data) - 1
        if kind is Kind.OTHER or not optree.tree_is_leaf(x, namespace=self.view):
            return self._container(x)
        if is_instance(x):
            return self._known.get(id(x)) or self._instance(x)
        if isinstance(x, np.ndarray) and x.dtype.kind in _NO_NUMBERS:
            return Fixed(x)
        # A random key is data, but no parameter.
        return self._array(x) if optree.tree_is_leaf(x, namespace=ARRAYS) else Fixed(x, by_value=False)

    def _array(self, x: Any) -> Outline:
        position = len(self.data)
        if self.tied and (known := self._known.setdefault(id(x), position)) != position:
            return known
        self.data.append(x)
        return position

    def _children(self, values: Sequence[Any], steps: Any) -> tuple[Outline, ...]:
        children: list[Outline] = []
        try:
            for value in values:
                children.append(self.outline(value))
        except CannotOpen as error:
            error.path = steps()[len(children)] + error.path
            raise
        return tuple(children)

    def _container(self, x: Any) -> Outline:
        try:
            leaves, structure = optree.tree_flatten(x, namespace=self.view)
        except RecursionError:
            raise CannotOpen("contains itself") from None
        if structure.is_leaf():
            return Fixed(x)
        return Container(structure, self._children(leaves, lambda: _steps(structure)))

    def _instance(self, x: Any) -> Outline:
        if id(x) in self._inside:
            raise CannotOpen(f"is the {type(x).__name__} that holds it. Such a cycle cannot be opened.")
        if not (fields := fields_of(x)):
            return Fixed(x)
        if len(self._inside) == MOST_NESTED_OBJECTS:
            raise CannotOpen(f"is nested more than {MOST_NESTED_OBJECTS} deep. Keep a long chain of objects in a list.")
        self._inside.add(id(x))
        children = self._children(list(fields.values()), lambda: [f".{name}" for name in fields])
        self._inside.remove(id(x))
        if self.tied:
            self._known[id(x)] = Again(len(self._instances))
            self._instances.append(x)
        return Instance(type(x), tuple(fields), children)


class _Itself:
    """Compares by identity, and keeps the identity from being used again."""

    def __init__(self, thing: Any) -> None:
        self.thing = getattr(thing, "_value", thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and self.thing is other.thing

    def __hash__(self) -> int:
        return id(self.thing)


def state_of(x: Any, watched: tuple[int, ...] = ()) -> Hashable:
    """What changes when a field of an object that is not an argument does. One that cannot be opened has none."""
    if not is_instance(x) or id(x) in watched:
        return None
    opener = Opener(ARRAYS, True, (*watched, id(x)))
    try:
        outline = opener.outline(x)
    except CannotOpen:
        return None
    return outline, *(repr(a) if kind_of(type(a)) is Kind.NUMBER else _Itself(a) for a in opener.data)


def _steps(structure: optree.PyTreeSpec) -> list[str]:
    return [accessor.codify("") for accessor in structure.accessors()]


def filled(outline: Outline, data: Sequence[Any]) -> Any:
    """A new object with this outline and these data."""
    instances: list[Any] = []

    def build(part: Outline) -> Any:
        if type(part) is int:
            return data[part]
        if isinstance(part, Instance):
            instances.append(with_fields(part.cls, zip(part.names, map(build, part.children), strict=True)))
            return instances[-1]
        if isinstance(part, Container):
            return part.structure.unflatten(map(build, part.children))
        return instances[part.number] if isinstance(part, Again) else part.value  # type: ignore[union-attr]

    return build(outline)


def places(outline: Outline, path: str = "") -> Iterator[tuple[str, int | Fixed]]:
    """Each datum and each fixed value, with the way to it."""
    if isinstance(outline, Instance | Container):
        steps = [f".{name}" for name in outline.names] if isinstance(outline, Instance) else _steps(outline.structure)
        for step, child in zip(steps, outline.children, strict=True):
            yield from places(child, path + step)
    elif not isinstance(outline, Again):
        yield path, outline
