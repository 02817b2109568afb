"""What is known of an array while a pattern is being found.

It is the array's contents, if they follow from constants and integer arguments. For a tangent it is a `Pattern`,
with a row per element and a column per input that the element may depend on. Otherwise it is `Unknown`.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

from polyad.core.values import NDArray

Pattern: TypeAlias = sparse.csr_array


class Unknown(enum.Enum):
    DATA = "It depends on floats."
    WITHHELD = "It is known on each trip of a loop, whose trips are being looked at all at once."


class NeedsEachTrip(Exception):
    """A withheld value is an index or a condition, so the pattern may differ from trip to trip."""


Knowledge: TypeAlias = "NDArray | Pattern | Unknown"


def is_pattern(x: Knowledge) -> TypeGuard[Pattern]:
    return isinstance(x, sparse.csr_array)


def unknown_from(sources: Iterable[Knowledge]) -> Unknown:
    """What is known of a function of these, if they are not all known."""
    withheld = all(x is Unknown.WITHHELD or isinstance(x, np.ndarray) for x in sources)
    return Unknown.WITHHELD if withheld else Unknown.DATA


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


def pooled(pattern: Pattern, groups: int, size: int) -> Pattern:
    """`size` rows in equal groups, each row with the union of the like group of the pattern's rows."""

    def member(count: int) -> Pattern:
        return from_pairs(np.arange(count), np.arange(count) * groups // max(count, 1), (count, groups))

    return member(size) @ (member(pattern.shape[0]).T.tocsr() @ pattern)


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
