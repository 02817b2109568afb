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
from polyad.sparse.graphs import reached

Pattern: TypeAlias = sparse.csr_array


class Unknown(enum.Enum):
    DATA = "It depends on floats."
    WITHHELD = "It is known on each trip of a loop, whose trips are being looked at all at once."


class NeedsEachTrip(Exception):
    """A withheld value is an index or a condition, so the pattern may differ from trip to trip."""


Knowledge: TypeAlias = "NDArray | Pattern | Unknown"
Known: TypeAlias = "list[Knowledge]"

# A row with more entries than this is worth a column of its own.
LONGEST_ROW = 64
# A recurrence is written out at once unless that makes it this many times as large.
_MOST_GROWTH = 8


def size_of(array: ArrayType | Source) -> int:
    return math.prod(ints(array.shape))


def is_pattern(x: Knowledge) -> TypeGuard[Pattern]:
    return isinstance(x, sparse.csr_array)


def unknown_from(sources: Iterable[Knowledge]) -> Unknown:
    """What is known of a function of these, if they are not all known."""
    withheld = all(x is Unknown.WITHHELD or isinstance(x, np.ndarray) for x in sources)
    return Unknown.WITHHELD if withheld else Unknown.DATA


def columns_of(known: Iterable[Knowledge]) -> int:
    return max((int(x.shape[1]) for x in known if is_pattern(x)), default=0)


def as_pattern(x: Knowledge, type: ArrayType, columns: int) -> Pattern:
    """What is no tangent depends on nothing."""
    return x if is_pattern(x) else empty(size_of(type), columns)


def widened(pattern: Pattern, columns: int) -> Pattern:
    if pattern.shape[1] == columns:
        return pattern
    return Pattern((pattern.data, pattern.indices, pattern.indptr), (pattern.shape[0], columns))


def _equally_wide(patterns: Sequence[Pattern]) -> list[Pattern]:
    columns = columns_of(patterns)
    return [widened(pattern, columns) for pattern in patterns]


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
    return functools.reduce(lambda a, b: operator.add(*_equally_wide([a, b])), patterns)


def stacked(patterns: Sequence[Pattern]) -> Pattern:
    return patterns[0] if len(patterns) == 1 else sparse.vstack(_equally_wide(patterns), format="csr", dtype=bool)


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
        return bool(a.nnz == b.nnz and not operator.ne(*_equally_wide([a, b])).nnz)
    return a is b


class Bundles:
    """Further columns after the `width` of the inputs, each of which stands for a row that is not written out.

    A sum that is broadcast, as in `x - x.mean()`, then has one entry in each row. An element of a running sum has the
    bundle of the one before it, and so takes no more room than its term. Bundles are written out only where they reach
    a result. Since they are added as they are needed, a pattern may have fewer columns than one that was made later.
    """

    def __init__(self, width: int) -> None:
        self.width = self.columns = width
        self._rows = list[Pattern]()
        # In a dense pattern every row is long, and bundles would gain nothing. So only so many are made unasked.
        self._spare = width // LONGEST_ROW
        self._has_chains = False

    def _named(self, rows: Pattern) -> Pattern:
        first, self.columns = self.columns, self.columns + rows.shape[0]
        self._rows.append(rows)
        return identity(rows.shape[0], self.columns, first)

    def shortened(self, x: Knowledge, chained: bool = False) -> Knowledge:
        """With a bundle for each long row. If `chained`, this is one of many steps that build on each other."""
        if not is_pattern(x) or x.nnz <= LONGEST_ROW:
            return x
        is_long = np.diff(x.indptr) > LONGEST_ROW
        long, short = np.flatnonzero(is_long), np.flatnonzero(~is_long)
        if not len(long) or (len(long) > self._spare and not chained):
            return x
        self._spare, self._has_chains = self._spare - len(long) * (not chained), self._has_chains or chained
        places = from_pairs(long, np.arange(len(long)), (len(is_long), len(long)))
        return union([from_pairs(short, short, (len(is_long),) * 2) @ x, places @ self._named(x[long])])

    def _linked(self, sources: Pattern, edges: Pattern) -> Pattern:
        self._has_chains, shape = True, (edges.shape[0], self.columns + edges.shape[0])
        starts, ends = edges.nonzero()
        return self._named(union([sources, from_pairs(starts, ends.astype(np.int64) + self.columns, shape)]))

    def of_recurrence(self, terms: Pattern, step: Pattern) -> Pattern:
        """Each element has its term, and all that the elements have which are one `step` before it."""
        total, steps, most = terms, step, _MOST_GROWTH * (terms.nnz + step.nnz)
        while steps.nnz:  # It reaches back through any number of steps, so double them.
            if total.nnz + steps.nnz > most:
                return self._linked(terms, step)
            total, steps = total + steps @ total, steps @ steps
        return total

    def of_graph(self, sources: Pattern, edges: Pattern, wanted: NDArray) -> Pattern:
        """For each wanted node, the sources of all that it reaches."""
        found = reached(sources, edges, wanted, _MOST_GROWTH * (sources.nnz + edges.nnz))
        return self._linked(sources, edges)[wanted] if found is None else found

    def written_out(self, pattern: Pattern) -> Pattern:
        """In terms of the inputs alone."""
        if not self._rows:
            return widened(pattern, self.width)
        rows, pattern = widened(stacked(self._rows), self.columns), widened(pattern, self.columns)
        found, bundled = pattern[:, : self.width], pattern[:, self.width :]
        if self._has_chains:
            return found + self._searched(bundled, rows)
        while bundled.nnz:
            pattern = bundled @ rows
            found, bundled = found + pattern[:, : self.width], pattern[:, self.width :]
        return found

    def _searched(self, bundled: Pattern, rows: Pattern) -> Pattern:
        """Search from the rows that have bundles, or from those bundles if they are fewer."""
        readers, wanted = np.flatnonzero(np.diff(bundled.indptr)), np.unique(bundled.indices)
        sources, edges, picks = rows[:, : self.width], rows[:, self.width :], bundled[:, wanted]
        if len(readers) < len(wanted):
            count, wanted = rows.shape[0] + len(readers), rows.shape[0] + np.arange(len(readers))
            sources = stacked([sources, empty(len(readers), self.width)])
            edges = widened(stacked([edges, bundled[readers]]), count)
            picks = from_pairs(readers, np.arange(len(readers)), (bundled.shape[0], len(readers)))
        return picks @ reached(sources, edges, wanted)
