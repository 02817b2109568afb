"""What a function can read besides its arguments.

A trace has used the arrays that the function closes over, perhaps only through NumPy, where nothing could see it. So
they are sought from the function itself: through closures, globals, containers, and the fields that its code names.
"""

from __future__ import annotations

import array
import collections
import contextlib
import copy
import dis
import functools
import gc
import inspect
import itertools
import operator
import sys
import sysconfig
import types
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import optree

from polyad.core.array import Array
from polyad.core.values import Concrete, NDArray
from polyad.diagnostics.source import is_ours
from polyad.settings import config
from polyad.trees import ARRAYS
from polyad.trees.arrangement import exactly
from polyad.trees.instances import PLAIN, Kind, fields_of, kind_of
from polyad.trees.reach import global_names, is_library

# The objects that are searched inside one of another library, such as a data frame.
_MOST_INSIDE = 500

_INSTALLED = tuple({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})
_ARITHMETIC = "add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or"
_PROTOCOLS = "call", "getitem", "getattr", "iter", "len", "contains", "bool", "float", "array", "neg", "enter"
# Methods that run although no code names them.
_IMPLICIT = frozenset(f"__{name}__" for name in (*_PROTOCOLS, *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)))
_ANY_NAME = frozenset(["getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple"])
_CONTAINERS = list, tuple, dict, collections.deque, types.MappingProxyType
_CODE = type, types.ModuleType, types.FunctionType, types.MethodType
# Code that keeps to these libraries gives the same on each run, unless it uses one of those names or modules.
_PURE = {"polyad", "jax", "numpy", "scipy", "math", "cmath", "functools", "itertools", "operator", "collections"}
_INPUT = frozenset(["open", "input", "load", "loadtxt", "genfromtxt", "fromfile", "memmap", "io", "rvs", "__import__"])
_STATEFUL = "numpy.random", "random", "os", "pathlib", "_io"
_IN_STATEFUL = tuple(f"{module}." for module in _STATEFUL)

Test = Callable[[], bool]


class Link(NamedTuple):
    """From a holder to a value. `holds` tells whether it is still there, and is None if it must be.

    What is in an object is `state`. Unlike a mere variable, it is watched whether or not it leads to an array.
    """

    value: Any
    state: bool = False
    holds: Test | None = None
    name: str | None = None


@functools.lru_cache(1 << 10)
def _names_in(code: types.CodeType) -> frozenset[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    texts = (constant for constant in code.co_consts if type(constant) is str and constant.isidentifier())
    return frozenset(code.co_names).union(texts, *inner)


@functools.lru_cache(1 << 10)
def _assigned_in(code: types.CodeType) -> frozenset[str]:
    return frozenset(i.argval for i in dis.get_instructions(code) if i.opname in ("STORE_ATTR", "STORE_GLOBAL"))


def _is_installed(namespace: Mapping[str, Any]) -> bool:
    file = namespace.get("__file__")
    return is_library(namespace.get("__name__")) or (isinstance(file, str) and file.startswith(_INSTALLED))


@functools.lru_cache(1 << 10)
def _is_users(cls: Any) -> bool:
    return not _is_installed(getattr(sys.modules.get(cls.__module__), "__dict__", {"__name__": cls.__module__}))


def _is_node(cls: type) -> bool:
    return optree.register_pytree_node.get(cls, namespace=ARRAYS) is not None


def _is_private(cls: type) -> bool:
    """Of an installed class. JAX's libraries count on nobody's watching their objects, which change on each call."""
    return config.follows_jax and not _is_node(cls) and not is_library(cls.__module__)


def _is_same(now: Any, then: Any) -> bool:
    if now is then:
        return True
    is_number = type(then) in PLAIN or kind_of(type(then)) is Kind.NUMBER
    return is_number and type(now) is type(then) and exactly(now) == exactly(then)


def _link(get: Callable[[Any, Any], Any], holder: Any, name: str, value: Any, state: bool = False) -> Link:
    return Link(value, state, lambda: (now := get(holder, name)) is value or _is_same(now, value), name)


def _entries(x: Any) -> Iterable[Any]:
    if issubclass(type(x), dict):
        return itertools.chain(x, dict.values(x))
    if type(x) is types.MappingProxyType:
        return itertools.chain(x, x.values())
    return x.flat if type(x) is np.ndarray else x


def _has_entries(x: Any, count: int, then: tuple[Any, ...]) -> bool:
    return len(x) == count and (all(map(operator.is_, _entries(x), then)) or all(map(_is_same, _entries(x), then)))


def _arrays_inside(x: Any) -> Iterator[Link]:
    remaining, seen = [x], {id(x)}
    for holder in itertools.islice(remaining, _MOST_INSIDE):
        for part in gc.get_referents(holder):
            if issubclass(type(part), np.ndarray):
                yield Link(part)
            elif gc.is_tracked(part) or type(part) in (tuple, dict):
                remaining += [part] * (id(part) not in seen and not issubclass(type(part), _CODE))
                seen.add(id(part))


class Reachable:
    """Every field counts in the classes that were `opened`, since a trace may have passed it on without a name."""

    def __init__(self, roots: Iterable[Link], opened: Collection[type] = ()) -> None:
        self.names, self.users_names, self._opened = set(_IMPLICIT), set[str](), opened
        self.arrays: list[NDArray] = []
        # What only tracing anew would notice: tests of the code itself, and whether it may read the outside world.
        self.of_code: list[Test] = []
        self.has_input = False
        self._codes: list[types.CodeType] = []
        # For each value by identity, the links to it and their holders.
        self.into: dict[int, list[tuple[Link, int | None]]] = collections.defaultdict(list)
        self._ends: list[int] = []
        self._seen: set[tuple[int, bool]] = set()
        self._namespaces: list[tuple[Any, bool, set[str]]] = []
        remaining: list[tuple[Link, int | None]] = [(link, None) for link in roots]
        while remaining:
            for link, holder in remaining:
                self.into[key := id(link.value)].append((link, holder))
                if type(link.value) not in PLAIN and (key, link.state) not in self._seen:
                    self._seen.add((key, link.state))
                    remaining += [(part, key) for part in self._parts(link.value, link.state)]
            remaining = [(part, id(entry[0])) for entry in self._namespaces for part in self._named(*entry)]

    @property
    def assigned(self) -> set[str]:
        """The fields and globals that the user's code in reach assigns to."""
        return set[str]().union(*map(_assigned_in, self._codes))

    def leading_to_arrays(self) -> set[int]:
        leading, found = list(self._ends), set(self._ends)
        for key in leading:
            holders = {holder for _, holder in self.into[key] if holder is not None} - found
            found |= holders
            leading += holders
        return found

    def _parts(self, x: Any, state: bool) -> Iterator[Link]:
        """No code of the user's runs here, so each test is of the class."""
        cls = type(x)
        self.has_input |= issubclass(cls, Iterator) or f"{cls.__module__}.".startswith(_IN_STATEFUL)
        if cls is types.ModuleType and _is_installed(vars(x)):
            self.has_input |= x.__name__.partition(".")[0] not in _PURE or x.__name__ in _STATEFUL
        if cls is types.FunctionType:
            yield from self._of_function(x, state)
        elif cls in (types.MethodType, types.BuiltinMethodType):
            yield from (Link(getattr(x, name, None), state) for name in ("__self__", "__func__"))
        elif issubclass(cls, functools.partial):
            yield from (Link(part, state) for part in (x.func, x.args, x.keywords))
        elif cls in (staticmethod, classmethod, property):
            yield Link(x.fget if cls is property else x.__func__)
        elif cls is weakref.ref:
            yield Link(x(), state)
        elif cls is Array:
            yield _link(getattr, x, "_value", x._value)
        elif issubclass(cls, Concrete):
            self._ends.append(id(x))
        elif issubclass(cls, np.ndarray) and not (cls is np.ndarray and x.dtype == object):
            self._ends.append(id(x))
            self.arrays.append(np.asarray(x))
            yield from () if cls is np.ndarray else _arrays_inside(x)
        elif cls in (set, bytearray, array.array):
            yield Link(x, state or cls is array.array, functools.partial(operator.eq, x, copy.copy(x)))
        elif issubclass(cls, type) or (cls is types.ModuleType and not _is_installed(vars(x))):
            self._namespaces.append((x, False, set()))
        else:
            yield from self._of_object(x, state)

    def _of_object(self, x: Any, state: bool) -> Iterator[Link]:
        cls: Any = type(x)
        if issubclass(cls, _CONTAINERS) or cls is np.ndarray:
            then = tuple(_entries(x))
            yield from (Link(part, state) for part in then if type(part) not in PLAIN and type(part) is not float)
            if not issubclass(cls, tuple):
                yield Link(x, state, functools.partial(_has_entries, x, len(x), then))
        if (kind_of(cls) is Kind.INSTANCE and not _is_private(cls)) or _is_users(cls):
            # JAX's users count on a closure's being read once.
            self._namespaces.append((x, state or not config.follows_jax, set()))
            yield Link(cls)
        elif kind_of(cls) is Kind.ARRAY or cls.__module__.startswith(("numpy.poly", "scipy.")):
            yield from _arrays_inside(x)
        elif callable(x) and cls.__dictoffset__:  # A transformed function of ours, or a cached one.
            members = object.__getattribute__(x, "__dict__")
            yield from (Link(members.get(name), name == "__wrapped__") for name in ("__wrapped__", "_jvp", "_vjp"))
            self._note_code(x, *members.keys() & {"_jvp", "_vjp"})

    def _note_code(self, holder: Any, *names: str) -> None:
        if names:
            get = operator.attrgetter(*names, "__class__")
            then = get(holder)
            self.of_code.append(lambda: all(map(operator.is_, get(holder), then)))

    def _of_function(self, function: types.FunctionType, state: bool) -> Iterator[Link]:
        code, known = function.__code__, function.__globals__
        yield Link(vars(function).get("__wrapped__"), state)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                if not is_ours(code):
                    yield _link(getattr, cell, "cell_contents", cell.cell_contents)
                elif callable(cell.cell_contents):  # What one of our transformations was given.
                    yield Link(cell.cell_contents, True)
        if is_ours(code):
            return
        self.names |= (names := _names_in(code))
        yield from map(Link, (function.__defaults__, function.__kwdefaults__))
        if _is_installed(known):
            return
        self.users_names |= names
        self._codes.append(code)
        self._note_code(function, "__code__", "__defaults__", "__kwdefaults__")
        uses_numpy = any(known.get(name) is np for name in names) or "numpy" in names
        self.has_input |= not names.isdisjoint(_INPUT) or (uses_numpy and "random" in names)
        self._namespaces += [(function, False, set())] * bool(vars(function))
        yield from (Link(sys.modules[name]) for name in names if name in sys.modules and name not in known)
        for name in names & known.keys():
            # Telling a global from an attribute of its name is slow, and only data needs it.
            if type(known[name]) in (types.ModuleType, types.FunctionType) or name in global_names(code):
                yield _link(dict.get, known, name, known[name])

    def _named(self, x: Any, state: bool, asked: set[str]) -> Iterator[Link]:
        """The members of an object, a class or a module whose names have come up since it was last `asked`."""
        cls, is_all = type(x), False
        if is_class := issubclass(cls, type):
            members = _class_members(x)
        elif cls in (types.ModuleType, types.FunctionType):
            members = dict(vars(x))
        else:
            shared = {name: member for name, member in _class_members(cls).items() if not _is_code(member)}
            own = (object.__getattribute__(x, "__dict__") if cls.__dictoffset__ else {}) | fields_of(x)
            members = shared | own
            is_all = self._is_read_whole(cls)
        if not asked and not is_class and cls.__dictoffset__:  # A name that was missing may appear.
            own_names = object.__getattribute__(x, "__dict__")
            most = len(own_names) + (cls is types.FunctionType)  # `jit` adds one to a function.
            self.of_code.append(lambda: len(own_names) <= most)
            asked.add("")
        get = getattr if is_class else object.__getattribute__
        for name in ((members.keys() & self.names) | (own.keys() if is_all else set())) - asked:
            asked.add(name)
            member = members[name]
            if is_class and _is_code(member):
                self.of_code.append(lambda name=name, member=member: inspect.getattr_static(x, name) is member)  # type: ignore[misc]
            yield Link(member) if is_class and _is_code(member) else _link(get, x, name, member, state)

    def _is_read_whole(self, cls: type) -> bool:
        is_container = issubclass(cls, Collection) and any(is_library(c.__module__) for c in cls.__mro__[:-1])
        return _is_node(cls) or is_container or cls in self._opened or not self.users_names.isdisjoint(_ANY_NAME)


def _class_members(cls: type) -> dict[str, Any]:
    bases = [base for base in reversed(cls.__mro__) if not is_library(base.__module__)]
    return {name: member for base in bases for name, member in vars(base).items()}


def _is_code(member: Any) -> bool:
    return hasattr(type(member), "__get__")
