"""What a function reads besides its arguments, and whether that has changed since it was traced.

A trace has used the arrays that the function closes over, perhaps only through NumPy, where nothing could see it. So
they are sought from the function itself: through closures, globals, fields and containers, by the names that its code
mentions. Each link on the way to an array is watched, and so are the array's contents. Of the function's *own* objects,
such as the `self` of a method, every field is watched, whatever it holds.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import sysconfig
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyad.api.recent import Recent
from polyad.core.arrangement import exactly
from polyad.core.array import Array
from polyad.core.instances import PLAIN, Kind, fields_of, is_instance, kind_of
from polyad.core.reach import global_names, is_library
from polyad.core.source import is_ours
from polyad.core.values import Borrowed, Loan, NDArray, Value

# Up to this many bytes, comparing an array on each call takes a microsecond or two. A larger one is read in place.
_SMALL = 1 << 16
# One that cannot be read in place is compared in full up to this size, and beyond it only at some evenly spaced places.
_LARGE, _PLACES = 1 << 26, 64
# The entries that are searched in a container that the function only closes over, which may be a whole data set.
_MOST_ENTRIES = 1000
# The states of a function's own objects that keep their traces, such as those of a flag for training.
_MOST_STATES = 8

_INSTALLED = tuple({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})
_IMPLICIT = frozenset(f"__{name}__" for name in ("call", "getitem", "getattr", "iter", "matmul", "mul", "add"))
_ANY_NAME = frozenset(["getattr", "vars", "__dict__", "asdict", "astuple"])

Read = Callable[[], Any]


class _Link(NamedTuple):
    """`read` gives `value` for as long as it is unchanged. One that cannot change has no `read`."""

    read: Read | None
    value: Any
    own: bool


@functools.lru_cache(1 << 10)
def _names_in(code: types.CodeType) -> frozenset[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return frozenset(code.co_names).union(*inner)


def _is_installed(namespace: Mapping[str, Any]) -> bool:
    file = namespace.get("__file__")
    return is_library(namespace.get("__name__")) or (isinstance(file, str) and file.startswith(_INSTALLED))


def _is_array(x: Any) -> bool:
    return kind_of(type(x)) is Kind.ARRAY or issubclass(type(x), Value)


class _Search:
    def __init__(self, roots: Iterable[_Link]) -> None:
        self.names = set(_IMPLICIT)
        self.arrays: list[NDArray] = []
        # What is equal to itself, but not the same object, for as long as it is unchanged.
        self.outlines: list[tuple[Read, Any]] = []
        self._into: dict[int, list[tuple[_Link, int | None]]] = collections.defaultdict(list)
        self._seen: set[tuple[int, bool]] = set()
        self._namespaces: list[tuple[Any, bool, set[str]]] = []
        remaining: list[tuple[_Link, int | None]] = [(link, None) for link in roots]
        while remaining:
            for link, holder in remaining:
                self._into[id(link.value)].append((link, holder))
                if type(link.value) not in PLAIN and (id(link.value), link.own) not in self._seen:
                    self._seen.add((id(link.value), link.own))
                    remaining += [(part, id(link.value)) for part in self._parts(link.value, link.own)]
            remaining = [(part, id(x)) for x, own, asked in self._namespaces for part in self._named(x, own, asked)]

    def links(self) -> tuple[list[_Link], list[_Link]]:
        """Those that lead to arrays, and the other links of the function's own objects."""
        leading = [key for key, links in self._into.items() if _is_array(links[0][0].value)]
        found = set(leading)
        for key in leading:
            holders = {holder for _, holder in self._into[key] if holder is not None} - found
            found |= holders
            leading += holders
        watched = [(key in found, link) for key, links in self._into.items() for link, _ in links if link.read]
        return [link for leads, link in watched if leads], [link for leads, link in watched if link.own and not leads]

    def _parts(self, x: Any, own: bool) -> Iterable[_Link]:
        cls = type(x)
        if cls is types.FunctionType:
            return self._of_function(x, own)
        if cls is types.MethodType:
            return _Link(None, x.__self__, own), _Link(None, x.__func__, own)
        if issubclass(cls, functools.partial):
            return [_Link(None, part, own) for part in (x.func, x.args, x.keywords)]
        if cls in (staticmethod, classmethod, property):
            return [_Link(None, x.fget if cls is property else x.__func__, False)]
        if issubclass(cls, np.ndarray) and x.dtype.kind != "O":
            self.arrays.append(np.asarray(x))
        elif cls is Array:
            return [_Link(functools.partial(getattr, x, "_value"), x._value, False)]
        elif issubclass(cls, list | tuple | dict | collections.deque):
            return self._entries(x, own)
        elif is_instance(x) or issubclass(cls, type) or (cls is types.ModuleType and not _is_installed(vars(x))):
            self._namespaces.append((x, own, set()))
            if own and is_instance(x):
                self._note(lambda: tuple(fields_of(x)))
            return [_Link(None, cls, own)] * is_instance(x)
        elif callable(x):  # A transformed function of ours, or a cached one.
            members = getattr(x, "__dict__", {})
            return [_Link(None, members.get(name), name == "__wrapped__") for name in ("__wrapped__", "_jvp", "_vjp")]
        elif own and issubclass(cls, set | bytearray):
            self._note(functools.partial(frozenset if issubclass(cls, set) else bytes, x))
        return ()

    def _note(self, read: Read) -> None:
        self.outlines.append((read, read()))

    def _of_function(self, function: types.FunctionType, own: bool) -> Iterator[_Link]:
        code, known = function.__code__, function.__globals__
        yield _Link(None, vars(function).get("__wrapped__"), own)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                if not is_ours(code):
                    yield _Link(functools.partial(getattr, cell, "cell_contents"), cell.cell_contents, False)
                elif callable(cell.cell_contents):  # What one of our transformations was given.
                    yield _Link(None, cell.cell_contents, True)
        if is_ours(code):
            return
        self.names |= _names_in(code)
        yield from (_Link(None, defaults, False) for defaults in (function.__defaults__, function.__kwdefaults__))
        for name in () if _is_installed(known) else _names_in(code) & known.keys():
            # Telling a global from an attribute of its name is slow, and only data needs it.
            if type(known[name]) in (types.ModuleType, types.FunctionType) or name in global_names(code):
                yield _Link(functools.partial(known.get, name), known[name], False)

    def _entries(self, x: Any, own: bool) -> Iterator[_Link]:
        is_fixed, pairs = isinstance(x, tuple), dict.items(x) if isinstance(x, dict) else enumerate(x)
        if own and not is_fixed:
            self._note(functools.partial(tuple if isinstance(x, dict) else len, x))
        for count, (key, part) in enumerate(pairs):
            if count == _MOST_ENTRIES and not own:
                return
            read = functools.partial(dict.get if isinstance(x, dict) else operator.getitem, x, key)
            yield _Link(None if is_fixed else read, part, own)

    def _named(self, x: Any, own: bool, asked: set[str]) -> Iterator[_Link]:
        """The members of an object, a class or a module whose names have come up since it was last `asked`."""
        if isinstance(x, type):
            bases = [base for base in reversed(x.__mro__) if not is_library(base.__module__)]
            members = {name: member for base in bases for name, member in vars(base).items()}
        else:
            members = fields_of(x) if is_instance(x) else vars(x)
        is_all = is_instance(x) and (own or not self.names.isdisjoint(_ANY_NAME))
        get = object.__getattribute__ if is_instance(x) else getattr
        for name in (members.keys() if is_all else members.keys() & self.names) - asked:
            asked.add(name)
            is_code = isinstance(x, type) and hasattr(type(members[name]), "__get__")
            yield _Link(None if is_code else functools.partial(get, x, name), members[name], own and not is_code)


def _contents(array: NDArray, in_full: bool) -> Callable[[], bool]:
    """A test that the array still has the bytes that it has now."""
    if not in_full:
        places = np.linspace(0, array.size - 1, _PLACES, dtype=int)
        return functools.partial(lambda then: array.flat[places].tobytes() == then, array.flat[places].tobytes())
    if array.flags.forc:
        raw = array.reshape(-1, order="A").view(np.uint8)
        return functools.partial(raw.tobytes().startswith, raw.data)
    return functools.partial(lambda then: array.tobytes() == then, array.tobytes())


def _can_change(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return True
        array = array.base
    return False


def _hold(links: Sequence[_Link]) -> bool:
    try:
        for read, value, _ in links:
            if (now := read()) is not value:  # type: ignore[misc]
                is_number = type(value) in PLAIN or kind_of(type(value)) is Kind.NUMBER
                if not is_number or type(now) is not type(value) or exactly(now) != exactly(value):
                    return False
    except (AttributeError, LookupError, ValueError):  # It is gone.
        return False
    return True


class Surroundings:
    """One state of them. Traces are kept under it, and it tells whether they still hold."""

    def __init__(self) -> None:
        self._to_arrays: Sequence[_Link] = ()
        self._fields: Sequence[_Link] = ()
        self._outlines: Sequence[tuple[Read, Any]] = ()
        self._contents: Sequence[Callable[[], bool]] = ()
        # By identity: the arrays that traces have copied, and of the large ones, whether all read them in place.
        self._lent: dict[int, NDArray] = {}
        self._in_place: dict[int, bool] = {}

    @property
    def is_empty(self) -> bool:
        return not (self._to_arrays or self._fields or self._outlines or self._contents)

    def has_its_arrays(self) -> bool:
        return _hold(self._to_arrays)

    def has_its_fields(self) -> bool:
        for read, value in self._outlines:
            if read() != value:
                return False
        return _hold(self._fields)

    def is_current(self) -> bool:
        for is_unchanged in self._contents:
            if not is_unchanged():
                return False
        return _hold(self._to_arrays) and (not (self._outlines or self._fields) or self.has_its_fields())

    def note(self, own: Iterable[Any], others: Iterable[Any], loans: Sequence[Loan], constants: list[Value]) -> None:
        """Take stock after a trace, which may itself have changed something. Large `constants` become borrowed."""
        search = _Search([*(_Link(None, x, True) for x in own), *(_Link(None, x, False) for x in others)])
        (self._to_arrays, self._fields), self._outlines = search.links(), search.outlines
        self._lent |= {id(whole): whole for loan in loans if (whole := loan.whole()) is not None}
        arrays = {id(x): x for x in (*search.arrays, *self._lent.values()) if x.size and _can_change(x)}
        for key, array in arrays.items():
            if array.nbytes > _SMALL:
                self._in_place[key] = self._in_place.get(key, True) and _borrow_again(array, loans, constants)
        self._contents = [
            _contents(array, array.nbytes <= (_SMALL if self._in_place.get(key) else _LARGE))
            for key, array in arrays.items()
        ]


def _borrow_again(array: NDArray, loans: Sequence[Loan], constants: list[Value]) -> bool:
    """Put the array itself in the place of its copies, if the trace took nothing else from it."""
    related = [loan for loan in loans if loan.source() is array or loan.whole() is array]
    copies = [loan.copy for loan in related if loan.source() is array]
    is_clean = array.flags.c_contiguous and array.flags.aligned
    if not (is_clean and copies and len(copies) == len(related)):
        return False
    raw = array.reshape(-1).view(np.uint8)
    if not all(np.array_equal(copy.data.reshape(-1).view(np.uint8), raw) for copy in copies):
        return False
    places = [k for k, x in enumerate(constants) if any(x is copy for copy in copies)]
    for k in places:
        constants[k] = Borrowed(array)
    return len(places) == len(copies)


class Watcher:
    """The states of one function's surroundings that have traces. `forget` is told of each that never will again."""

    def __init__(self, most: int, forget: Callable[[Surroundings], None]) -> None:
        self._states, self._forget = Recent[list[Surroundings]](most), forget

    def current(self, key: Hashable) -> Surroundings:
        states = self._states.get(key, list)
        for state in list(states):
            if state.is_current():
                return state
        for known in self._states.values():  # Old arrays must not stay alive for the sake of their traces.
            for count, state in enumerate(list(known), 1):
                is_spoilt = known is states and (state.has_its_fields() or count == _MOST_STATES)
                if is_spoilt or not state.has_its_arrays():
                    with contextlib.suppress(ValueError):  # Another thread was first.
                        known.remove(state)
                    self._forget(state)
        states.insert(0, state := Surroundings())
        return state
