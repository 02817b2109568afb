"""Whether what a function reads besides its arguments has changed since it was traced.

Each link on the way to an array is watched, and so are the array's contents and the state of the objects in reach.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from polyad.core.ledger import Ledger, Loan, ledgers
from polyad.core.values import Borrowed, NDArray, Value
from polyad.diagnostics.source import user_line
from polyad.dispatch.reachable import Link, Reachable, Test
from polyad.dispatch.recent import Recent
from polyad.settings import config

# Up to this many bytes, comparing an array on each call takes a microsecond or two. A larger one is read in place.
_SMALL = 1 << 16
# Beyond this, a checksum stands for the copy, and the user is told of the cost.
_LARGE = 1 << 24
# The evenly spaced elements that are compared where the trace seems to have taken nothing from an array.
_PLACES = 64
# The states of a function's objects that keep their traces, such as those of a flag for training.
_MOST_STATES = 8
# The user is told of a cost that has been paid this often, and this many things to check are one.
_OFTEN, _MANY = 100, 10_000
_COSTLY = (
    "each call compares {} MiB and {} things that this function closes over, to see whether they have changed. Pass "
    "large NumPy arrays as arguments, make them read-only, or convert them with pnp.asarray. Stack many small ones."
)
_CHANGING = "this function keeps being traced, since what it closes over keeps changing. Make that an argument."

# With these, a number goes from an array to a trace with no sign of NumPy on it.
_TO_PYTHON = frozenset(["float", "int", "complex", "item", "tolist", "math"])


def _bytes(array: NDArray) -> NDArray:
    return array.ravel(order="K").view(np.uint8)


def _same_contents(array: NDArray, in_full: bool) -> Test:
    shape, places = array.shape, None if in_full else np.linspace(0, array.size - 1, _PLACES, dtype=int)

    def read() -> Any:
        if array.dtype.hasobject:
            return repr(array.tolist())
        if places is not None:
            return array.flat[places].tobytes()
        return zlib.crc32(_bytes(array).data) if array.nbytes > _LARGE else array.tobytes()

    then = read()
    if in_full and array.flags.c_contiguous and type(then) is bytes and array.dtype.kind not in "mMV":
        return lambda: array.shape == shape and then.startswith(array)  # type: ignore[arg-type]
    return lambda: array.shape == shape and read() == then


def _can_change(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return True
        array = array.base
    return isinstance(array, memoryview) and not memoryview(array.obj).readonly


def _hold(tests: Sequence[Test]) -> bool:
    try:
        for holds in tests:
            if not holds():
                return False
    except (AttributeError, LookupError, RuntimeError, ValueError):  # It is gone, or another thread is changing it.
        return False
    return True


class Surroundings:
    """One state of them. Traces are kept under it, and it tells whether they still hold."""

    def __init__(self) -> None:
        self._to_arrays: Sequence[Test] = ()
        self._fields: Sequence[Test] = ()
        self._all: list[Test] = []
        # What all its traces took, without the copies.
        self._taken = Ledger()
        # By identity: the arrays that traces have copied, and of the large ones, whether all read them in place.
        self._lent: dict[int, NDArray] = {}
        self._in_place: dict[int, bool] = {}

    @property
    def is_empty(self) -> bool:
        return not self._all

    def has_its_arrays(self) -> bool:
        return _hold(self._to_arrays)

    def has_its_fields(self) -> bool:
        return _hold(self._fields)

    def is_current(self) -> bool:
        return _hold(self._all)

    def pass_on(self) -> None:
        """A trace that calls this function takes what that took."""
        for ledger in ledgers.open:
            _merge(self._taken, ledger)

    def note(self, own: Iterable[Any], others: Iterable[Any], ledger: Ledger, constants: list[Value]) -> Test:
        """Take stock after a trace, which may itself have changed something. Large `constants` become borrowed.

        Gives a stricter test, which also watches the numbers and functions in globals and closures. It never holds if
        the trace may have read what cannot be watched.
        """
        _merge(ledger, taken := self._taken)
        found = Reachable([*(Link(x, True) for x in own), *map(Link, others)], taken.opened)
        later = Reachable(map(Link, taken.callbacks))
        self._to_arrays, self._fields = _tests(found, later)
        lenders = [loan.lender for loan in ledger.loans]
        self._lent |= {id(x): x for x in lenders if x is not None}
        arrays = {id(x): x for x in found.arrays if id(x) not in later.into} | self._lent
        taken.has_numpy_results |= any(x is None for x in lenders) or not found.users_names.isdisjoint(_TO_PYTHON)
        contents, compared, is_sampled = [], 0, False
        for key, array in arrays.items():
            if array.size and _can_change(array):
                if array.nbytes > _SMALL and self._in_place.get(key, True):
                    self._in_place[key] = _borrow_again(array, ledger.loans, constants)
                contents.append(_same_contents(array, in_full := self._needs_comparing(array)))
                compared, is_sampled = compared + array.nbytes * in_full, is_sampled or not in_full
        self._all = [*self._to_arrays, *self._fields, *contents]
        if compared > _LARGE or len(self._all) > _MANY:
            self._all.append(_warning(_COSTLY.format(compared >> 20, len(self._all))))
        if found.has_input or is_sampled:
            return lambda: False
        tests = [link.holds for links in found.into.values() for link, _ in links if link.holds]
        return functools.partial(_hold, tests + found.of_code)

    def _needs_comparing(self, array: NDArray) -> bool:
        if array.nbytes <= _SMALL:
            return True
        return not config.follows_jax and (self._taken.has_numpy_results or not self._in_place[id(array)])


def _warning(message: str) -> Test:
    """A test that always holds, and warns once it has run often enough for a cost to matter."""
    calls = itertools.count(1)

    def count() -> bool:
        if next(calls) == _OFTEN:
            warnings.warn_explicit(message, UserWarning, *user_line()[:2])
        return True

    return count


def _merge(ledger: Ledger, into: Ledger) -> None:
    known = set(map(id, into.callbacks))
    into.callbacks += [callback for callback in ledger.callbacks if id(callback) not in known]
    into.opened |= ledger.opened
    into.has_numpy_results |= ledger.has_numpy_results


def _tests(found: Reachable, later: Reachable) -> tuple[list[Test], list[Test]]:
    """Of the links that lead to arrays, and of other state. What callbacks update `later` is none of a trace's."""
    leading, assigned = found.leading_to_arrays(), later.assigned
    to_arrays, fields = dict[Any, Test](), dict[Any, Test]()
    for key, links in found.into.items():
        for link, holder in links:
            is_updated = link.name in assigned or (link.name is None and holder in later.into)
            if link.holds and not is_updated and (key in leading or link.state):
                (to_arrays if key in leading else fields)[holder, link.name, key] = link.holds
    return list(to_arrays.values()), list(fields.values())


def _borrow_again(array: NDArray, loans: Sequence[Loan], constants: list[Value]) -> bool:
    """Put the array itself in the place of its copies, if the trace copied nothing else of it."""
    related = [loan for loan in loans if loan.lender is array]
    copies = [loan.copy for loan in related if loan.source() is array and loan.copy.dtype == array.dtype]
    if len(copies) < len(related) or (copies and not (array.flags.c_contiguous and array.flags.aligned)):
        return False
    if not all(np.array_equal(_bytes(copy.data), _bytes(array)) for copy in copies):
        return False
    places = [k for k, x in enumerate(constants) if any(x is copy for copy in copies)]
    for k in places:
        constants[k] = Borrowed(array)
    return len(places) == len(copies)


class Watcher:
    """The states of one function's surroundings that have traces. `forget` is told of each that never will again."""

    def __init__(self, most: int, forget: Callable[[Surroundings], None]) -> None:
        self._states, self._forget, self._count_change = Recent[list[Surroundings]](most), forget, _warning(_CHANGING)

    def current(self, key: Hashable) -> Surroundings:
        states = self._states.get(key, list)
        for state in list(states):
            if state.is_current():
                state.pass_on()
                return state
        if states:
            self._count_change()
        for known in self._states.values():  # Old arrays must not stay alive for the sake of their traces.
            for count, state in enumerate(list(known), 1):
                is_spoilt = known is states and (state.has_its_fields() or count == _MOST_STATES)
                if is_spoilt or not state.has_its_arrays():
                    with contextlib.suppress(ValueError):  # Another thread was first.
                        known.remove(state)
                    self._forget(state)
        states.insert(0, state := Surroundings())
        return state
