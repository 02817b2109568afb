"""An object as its data and an *outline*, which is all the rest: classes, field names, other values and ties.

Outlines compare by value, so they can key a cache. One is any of

| Outline | Stands for |
| --- | --- |
| an `int` | the array or float at that position among the data; a tied array has one position |
| `Fixed` | a value that rides along |
| `Instance`, `Container` | an object, or bare lists, tuples, dicts and registered classes, with the outlines inside |
| `Wrapper` | a method, a partial or the like, or a function that refers to the object, with the outlines inside |
| `Again` | an instance that was met before |
"""

from __future__ import annotations

import collections
import pickle
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import optree

from polyad.core.array import Array
from polyad.core.ledger import ledgers
from polyad.limits import MOST_NESTED_OBJECTS
from polyad.trees.annotations import float_fields
from polyad.trees.arrangement import exactly
from polyad.trees.instances import PLAIN, Kind, blank, fields_of, is_instance, kind_of, set_fields
from polyad.trees.paths import GetAttrKey, leaf_names, paths_of
from polyad.trees.reach import Belongings, NoRoute, Route, is_self_contained
from polyad.trees.stand_ins import Detached, NoSlope, StandIn
from polyad.trees.wrappers import Shell, Unwrapped, as_holder, as_reference, contents_of

Outline: TypeAlias = "int | Fixed | Instance | Container | Wrapper | Again"
# By identity, each function in an object with its route, or with why it has none.
Routes: TypeAlias = "Mapping[int, tuple[Any, Route | str | None]]"

# Two views of a tree. Compiled code takes all of its `ARRAYS`. Derivatives and `polyad.tree` see its
# `PARAMETERS`, and keep arrays that only describe a layout, such as a `Ragged`'s lengths, in the structure.
ARRAYS, PARAMETERS = "polyad.arrays", "polyad"

_BARE = frozenset([list, tuple, dict, type(None)])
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
        self.key = type(value), value if type(value) in PLAIN else _by_value(value) if by_value else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def original(self) -> Fixed:
        return Fixed(self.value._original).original() if issubclass(type(self.value), StandIn) else self


class Enclosed(Fixed):
    """A part of a function that does not lead to the object."""

    __slots__ = ()

    def __init__(self, value: Any) -> None:
        seen = contents_of(value) if type(value) is types.CellType else value
        super().__init__(seen, by_value=kind_of(type(seen)) is Kind.NUMBER)
        self.value = value


class Instance(NamedTuple):
    cls: type
    names: tuple[str, ...]
    children: tuple[Outline, ...]


class Container(NamedTuple):
    structure: optree.PyTreeSpec
    children: tuple[Outline, ...]


class Wrapper(NamedTuple):
    shell: Shell
    steps: tuple[str, ...]
    children: tuple[Outline, ...]


class Again(NamedTuple):
    number: int


def _by_value(value: Any) -> Hashable:
    """What the value is now, even if it is changed later."""
    cls = type(value)
    if (kind := kind_of(cls)) is Kind.INSTANCE:  # It has no fields.
        return None
    if kind is Kind.NUMBER:  # This tells 0.0 from -0.0, and a NaN equals itself.
        return repr(value)
    if issubclass(cls, StandIn):
        return Fixed(value._original)
    if cls in weakref.ProxyTypes:
        return id(value)
    if issubclass(cls, list | tuple | dict | collections.deque):  # Of a subclass, or it would have been opened.
        contents: Any = list(value.values() if isinstance(value, dict) else value)
        if any(kind_of(type(leaf)) is not Kind.OTHER for leaf in optree.tree_leaves(contents)):
            name = type(value).__name__
            raise CannotOpen(f"is a {name} with data in it, which cannot be opened. Use a plain list or dict.")
    if issubclass(cls, set | frozenset):
        return exactly(value)
    try:
        hash(value)
    except TypeError:
        try:
            return pickle.dumps(value)
        except Exception as error:
            raise CannotOpen(f"is a {type(value).__name__}, which can be neither opened nor compared") from error
    return value  # type: ignore[no-any-return]


def _not_bare(x: Any) -> bool:
    return type(x) not in _BARE


def _as_floats(x: Any) -> Any:
    """The value of a field that is declared to hold floats."""
    if type(x) in _BARE:
        return optree.tree_map(_as_floats, x, is_leaf=_not_bare)
    return float(x) if type(x) is int or issubclass(type(x), np.integer) else x


def _as_settings(x: Any) -> Any:
    """An argument of a partial. Its floats, such as an `eps`, are no parameters."""
    if type(x) in _BARE:
        return optree.tree_map(_as_settings, x, is_leaf=_not_bare)
    return Fixed(x) if kind_of(type(x)) is Kind.NUMBER else x


class Opener:
    """Collects the `data` of one object. If `tied`, an array or an instance that is met twice counts once.

    A method or a function always refers to the instance itself. `earlier` has routes that need not be sought again.
    """

    def __init__(self, view: str, tied: bool, earlier: Routes | None = None) -> None:
        self.view, self.tied = view, tied
        self.data: list[Any] = []
        self.routes: dict[int, tuple[Any, Route | str | None]] = {}
        self._earlier = earlier or self.routes
        self._known: dict[int, int] = {}
        self._instances: list[Any] = []
        self._referred: set[int] = set()
        # Each instance that is being opened, with the number of wrappers around it.
        self._inside: dict[int, int] = {}
        self._wrappers = 0
        self._belongings: Belongings | None = None

    def outline(self, x: Any) -> Outline:
        cls = type(x)
        if cls in PLAIN:
            return Fixed(x)
        if cls is Array or (cls is np.ndarray and x.dtype.kind not in _NO_NUMBERS):
            return self._array(x)
        kind = kind_of(cls)
        if kind is Kind.NUMBER:
            self.data.append(x)
            return len(self.data) - 1
        if kind is Kind.OTHER:
            return self._container(x) if cls in _BARE else self._other(x)
        if not optree.tree_is_leaf(x, namespace=self.view):
            return self._container(x)
        if is_instance(x):
            return self._instance(x)
        if isinstance(x, np.ndarray) and x.dtype.kind in _NO_NUMBERS:
            return self._other(x)
        # A random key is data, but no parameter.
        return self._array(x) if optree.tree_is_leaf(x, namespace=ARRAYS) else Fixed(x, by_value=False)

    def _array(self, x: Any) -> Outline:
        position = len(self.data)
        if self.tied and (known := self._known.setdefault(id(x), position)) != position:
            return known
        self.data.append(x)
        return position

    def _children(self, values: Sequence[Any], steps: Any, outline: Any = None) -> tuple[Outline, ...]:
        children: list[Outline] = []
        try:
            for value in values:
                children.append((outline or self.outline)(value))
        except CannotOpen as error:
            error.path = steps()[len(children)] + error.path
            raise
        return tuple(children)

    def _container(self, x: Any) -> Outline:
        try:
            leaves, structure = optree.tree_flatten(x, namespace=self.view)
        except RecursionError:
            raise CannotOpen("contains itself") from None
        if structure.num_nodes > len(leaves) + 1:  # A class within has its own annotations, or is a partial.
            leaves, structure = optree.tree_flatten(x, lambda y: y is not x and _not_bare(y), namespace=self.view)
        cls: Any = type(x)
        if cls not in _BARE and (declared := set(map(GetAttrKey, float_fields(cls)))):
            fields = (path[0] for path in paths_of(structure))
            leaves = [_as_floats(y) if field in declared else y for field, y in zip(fields, leaves, strict=True)]
        return Container(structure, self._children(leaves, lambda: leaf_names(structure, "")))

    def _check_depth(self) -> None:
        if max(len(self._inside), self._wrappers) == MOST_NESTED_OBJECTS:
            raise CannotOpen(f"is nested more than {MOST_NESTED_OBJECTS} deep. Keep a long chain of objects in a list.")

    def _instance(self, x: Any) -> Outline:
        identity = id(x)
        if identity in self._known:
            if self._inside.get(identity) == self._wrappers:
                raise CannotOpen(f"is the {type(x).__name__} that holds it. Such a cycle cannot be opened.")
            if self.tied or identity in self._referred or identity in self._inside:
                return Again(self._known[identity])
        if not (fields := fields_of(x)):
            return Fixed(x)
        self._check_depth()
        for ledger in ledgers.open:
            ledger.opened.add(type(x))
        self._known[identity], self._inside[identity] = len(self._instances), self._wrappers
        self._instances.append(x)
        values = list(fields.values())
        cls: Any = type(x)
        if declared := float_fields(cls):
            values = [_as_floats(y) if type(y) is not float and name in declared else y for name, y in fields.items()]
        children = self._children(values, lambda: [f".{name}" for name in fields])
        del self._inside[identity]
        return Instance(cls, tuple(fields), children)

    def _referred_to(self, x: Any) -> Outline:
        if id(x) not in self._known:
            self._referred.add(id(x))
        return Again(self._known[id(x)]) if is_instance(x) and id(x) in self._known else self.outline(x)

    def _wrapper(self, unwrapped: Unwrapped, outline: Callable[[str, Any], Outline]) -> Outline:
        shell, parts = unwrapped
        self._check_depth()
        self._wrappers += 1
        children = self._children(list(parts.items()), lambda: list(parts), lambda pair: outline(*pair))
        self._wrappers -= 1
        return Wrapper(shell, tuple(parts), children)

    def _other(self, x: Any) -> Outline:
        cls = type(x)
        if cls is types.FunctionType:
            return self._function(x)
        if cls is Fixed:
            return x  # type: ignore[no-any-return]
        if holder := as_holder(x):
            return self._holder(x, holder)
        if not optree.tree_is_leaf(x, namespace=self.view):
            return self._container(x)
        if cls is Detached and self.view == PARAMETERS:
            raise CannotOpen(x._reason)
        return self._function(x) if (callable(x) and cls is not NoSlope) or cls in weakref.ProxyTypes else Fixed(x)

    def _holder(self, x: Any, holder: Unwrapped) -> Outline:
        if not callable(x):
            return self._wrapper(holder, lambda _, part: self.outline(part))
        if any(map(self._is_own_container_of_floats, holder[1].values())):
            return self._function(x)  # Floats do not tie, so it is as bad as a closure over them.
        # A partial that is registered has said that its floats are data.
        given = _as_settings if optree.tree_is_leaf(x, namespace=self.view) else lambda part: part
        return self._wrapper(holder, lambda _, y: self._referred_to(y) if is_instance(y) else self.outline(given(y)))

    def _is_own_container_of_floats(self, x: Any) -> bool:
        leaves = optree.tree_leaves(x, namespace=self.view)
        return any(leaf is not x and kind_of(type(leaf)) is Kind.NUMBER for leaf in leaves) and x in self._own()

    def _own(self) -> Belongings:
        self._belongings = self._belongings or Belongings(self._instances[0] if self._instances else None, self.view)
        return self._belongings

    def _function(self, x: Any) -> Outline:
        if id(x) not in self._earlier:
            try:
                self.routes[id(x)] = x, None if is_self_contained(x) else self._own().route_from(x)
            except NoRoute as error:
                self.routes[id(x)] = x, _why_refused(x, str(error))
        route = (self._earlier.get(id(x)) or self.routes[id(x)])[1]
        if route is None:
            return Fixed(x)
        if not isinstance(route, str):
            return self._along(route, x)
        if self.view == PARAMETERS:
            raise CannotOpen(route)
        return Fixed(Detached(x, route))

    def _along(self, route: Route | None, x: Any) -> Outline:
        if route is None:
            return Enclosed(x)
        if route and (unwrapped := as_reference(x)):
            return self._wrapper(unwrapped, lambda step, part: self._along(route.get(step), part))
        return self._referred_to(x)


def _why_refused(function: Any, met: str) -> str:
    code = getattr(function, "__code__", None)
    what = f"function ({code.co_filename}:{code.co_firstlineno})" if code else type(function).__name__
    return (
        f"is a {what} that refers to this object's own {met}, and would go on reading the old numbers in a copy of "
        "the object. Make it a method that reads them from self, or if they are constants, give it a copy of them."
    )


def filled(outline: Outline, data: Sequence[Any], instead: Mapping[int, Any] | None = None) -> Any:
    """A new object with this outline and these data. `instead` has other values for some `Fixed`, by identity."""
    instances: list[Any] = []

    def build(part: Any) -> Any:
        cls = type(part)
        if cls is int:
            return data[part]
        if cls is Fixed or cls is Enclosed:
            return instead.get(id(part), part.value) if instead else part.value
        if cls is Instance:
            instances.append(instance := blank(part.cls))  # Its own methods need it before it is complete.
            set_fields(instance, zip(part.names, map(build, part.children), strict=True))
            return instance
        if cls is Container:
            return part.structure.unflatten(map(build, part.children))
        return instances[part.number] if cls is Again else part.shell.around(list(map(build, part.children)))

    return build(outline)


def places(outline: Outline, path: str = "") -> Iterator[tuple[str, int | Fixed]]:
    """Each datum and each fixed value, with the way to it."""
    match outline:
        case Instance():
            steps = [f".{name}" for name in outline.names]
        case Container():
            steps = leaf_names(outline.structure, "")
        case Wrapper():
            steps = list(outline.steps)
        case Again():
            return
        case _:
            yield path, outline
            return
    for step, child in zip(steps, outline.children, strict=True):
        yield from places(child, path + step)
