"""What is known of an array while a pattern is being found.

It is the array's contents, if they follow from constants and integer arguments. For a tangent it is a `Pattern`,
with a row per element and a column per input that the element may depend on. Otherwise it is `Unknown`.
"""

from __future__ import annotations

import enum
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

from polyad.core.types import ArrayType
from polyad.core.values import NDArray
from polyad.ir.expressions import Source
from polyad.primitives.views import ints

Pattern: TypeAlias = sparse.csr_array


class Unknown(enum.Enum):
    DATA = "It depends on floats."
    WITHHELD = "It is known on each trip of a loop, whose trips are being looked at all at once."


class NeedsEachTrip(Exception):
    """A withheld value is an index or a condition, so the pattern may differ from trip to trip."""


Knowledge: TypeAlias = "NDArray | Pattern | Unknown"
Known: TypeAlias = "list[Knowledge]"

# A row with more entries than this is worth a column of its own.
_LONGEST_ROW = 64


def size_of(array: ArrayType | Source) -> int:
    return math.prod(ints(array.shape))


def is_pattern(x: Knowledge) -> TypeGuard[Pattern]:
    return isinstance(x, sparse.csr_array)


def unknown_from(sources: Iterable[Knowledge]) -> Unknown:
    """What is known of a function of these, if they are not all known."""
    withheld = all(x is Unknown.WITHHELD or isinstance(x, np.ndarray) for x in sources)
    return Unknown.WITHHELD if withheld else Unknown.DATA


def columns_of(known: Iterable[Knowledge]) -> int:
    return next(int(x.shape[1]) for x in known if is_pattern(x))


def as_pattern(x: Knowledge, type: ArrayType, columns: int) -> Pattern:
    """What is no tangent depends on nothing."""
    return x if is_pattern(x) else empty(size_of(type), columns)


def widened(pattern: Pattern, columns: int) -> Pattern:
    return Pattern((pattern.data, pattern.indices, pattern.indptr), (pattern.shape[0], columns))


def cut(pattern: Pattern, sizes: Iterable[int]) -> list[Pattern]:
    return [pattern[start:end] for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def empty(rows: int, columns: int) -> Pattern:
    return Pattern((rows, columns), dtype=bool)


def identity(size: int, columns: int | None = None, start: int = 0) -> Pattern:
    return sparse.eye_array(size, size if columns is None else columns, k=start, dtype=bool, format="csr")


def from_pairs(rows: Any, columns: Any, shape: tuple[int, int]) -> Pattern:
    rows, columns = (x.ravel() for x in np.broadcast_arrays(rows, columns))
    return Pattern((np.ones(len(rows), bool), (rows, columns)), shape)


def union(patterns: Iterable[Pattern]) -> Pattern:
    return functools.reduce(operator.add, patterns)


def stacked(patterns: Sequence[Pattern]) -> Pattern:
    return patterns[0] if len(patterns) == 1 else sparse.vstack(patterns, format="csr", dtype=bool)


def membership(groups: NDArray, count: int) -> Pattern:
    """A row for each element, with an entry in the column of its group."""
    return from_pairs(np.arange(groups.size), groups.ravel(), (groups.size, count))


def either(a: Knowledge, b: Knowledge) -> Knowledge:
    """What is known of an array that is one of these."""
    if is_pattern(a) or is_pattern(b):
        return union(filter(is_pattern, (a, b)))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.array_equal(a, b):
        return a
    return Unknown.DATA


def same(a: Knowledge, b: Knowledge) -> bool:
    if is_pattern(a) and is_pattern(b):
        return bool(a.nnz == b.nnz and not (a != b).nnz)
    return a is b


class Bundles:
    """Spare columns, each of which stands for one long row.

    A sum that is broadcast, as in `x - x.mean()`, then has one entry in each row. It is written out only where it
    reaches a result.
    """

    def __init__(self, width: int) -> None:
        self.width, self.columns = width, width + width // _LONGEST_ROW
        self._rows, self._next = list[Pattern](), width

    def shortened(self, x: Knowledge) -> Knowledge:
        if not is_pattern(x):
            return x
        is_long = np.diff(x.indptr) > _LONGEST_ROW
        long, short = np.flatnonzero(is_long), np.flatnonzero(~is_long)
        if not 0 < len(long) <= self.columns - self._next:
            return x
        names, self._next = self._next + np.arange(len(long)), self._next + len(long)
        self._rows.append(x[long])
        return from_pairs(short, short, (len(is_long),) * 2) @ x + from_pairs(long, names, x.shape)

    def written_out(self, pattern: Pattern) -> Pattern:
        rows, found = stacked([*self._rows, empty(self.columns - self._next, self.columns)]), pattern[:, : self.width]
        while (bundled := pattern[:, self.width :]).nnz:
            pattern = bundled @ rows
            found = found + pattern[:, : self.width]
        return found
