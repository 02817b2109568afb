"""SuperLU's factorisations, and how long each lives.

A program holds only arrays, so a *ticket*, a random integer, stands for the factorisation of a matrix. Every solve has
the matrix too, and factors it if nothing is found under the ticket. So a ticket stays valid however it is copied,
stacked or made again, and letting go too early costs only time.

Outside `jit`, a factorisation lives as long as its ticket's array. Compiled code frees its arrays without a word, so
there it lives until the next one is made, with two exceptions:

- A derivative takes a *claim*, a second ticket, which holds the factorisation until it has been used.
- Matrices that take turns have a *lease*, a number of other factorisations that each may outlive while unused.

Both give way where the factorisations that are held would pass `gradient_memory`.
"""

from __future__ import annotations

import collections
import math
import os
import weakref
from typing import Any

import numpy as np
from scipy import sparse

from polyad.core.values import NDArray
from polyad.settings import config
from polyad.threads import process_lock

# Ordering by the graph of `A + A.T` halves the fill of a mesh. It is undone by pivoting, so it is used only if each
# diagonal entry is at least the first of these shares of its column's largest, and kept as a pivot down to the second.
_STRONG_DIAGONAL, _PIVOT_THRESHOLD = 0.25, 0.1
# That ordering takes quadratic time over a column with more than this many entries for the root of the size.
_DENSE_COLUMN = 10
# Tickets that are issued together, as before a loop, are taken to be used in turns, up to so many.
_MOST_IN_TURNS = 4
_MOST_REMEMBERED = 1 << 12
_BYTES_BESIDE = 4096


def _suits_symmetric_ordering(a: Any) -> bool:
    lengths, mirrored = np.diff(a.indptr), a.tocsr()
    if lengths.max() > _DENSE_COLUMN * math.sqrt(len(lengths)):
        return False
    is_symmetric = np.array_equal(a.indptr, mirrored.indptr) and np.array_equal(a.indices, mirrored.indices)
    largest = np.maximum.reduceat(abs(a.data), a.indptr[:-1])
    return is_symmetric and bool((abs(a.diagonal()) >= _STRONG_DIAGONAL * largest).all())


def _factored(indices: NDArray, indptr: NDArray, data: NDArray) -> Any:
    """None if the matrix is singular or not finite."""
    from scipy.sparse import csgraph, linalg  # They are slow to import.

    size = len(indptr) - 1
    a = sparse.csr_array((data, indices, indptr), (size, size)).tocsc()
    a.sum_duplicates()
    # SuperLU may read outside its arrays when it runs out of pivots.
    if not np.isfinite(a.data).all() or not (a.diagonal().all() or csgraph.structural_rank(a) == size):
        return None
    symmetric = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": _PIVOT_THRESHOLD}
    options = symmetric | {"options": {"SymmetricMode": True}} if _suits_symmetric_ordering(a) else {}
    try:
        return linalg.splu(a, **options)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
    return None


class _Factorisation:
    """It is empty until the first solve. `ticket` is the first that it had."""

    def __init__(self, ticket: int) -> None:
        self.ticket, self.is_done, self.is_owned, self.bytes = ticket, False, False, _BYTES_BESIDE
        self.holders = 0  # Within the keeper.
        self.lu: Any = None


def _new_ticket() -> int:
    """It is never 0, which is what the residuals of a branch hold if another was taken."""
    return int.from_bytes(os.urandom(8), "little", signed=True) | 1


class Keeper:
    """Time is counted in factorisations made."""

    def __init__(self) -> None:
        self._lock, self._now, self._bytes = process_lock(), 0, 0
        self._by_ticket = weakref.WeakValueDictionary[int, _Factorisation]()
        self._recent, self._claimed = (collections.OrderedDict[int, _Factorisation]() for _ in range(2))
        # When each was last used, if it was, and its lease. That is remembered after the factorisation is gone.
        self._uses = collections.OrderedDict[int, tuple[int | None, int]]()
        self._unused = collections.deque[int](maxlen=_MOST_IN_TURNS)

    def _find(self, ticket: int) -> _Factorisation:
        return self._by_ticket.setdefault(ticket, _Factorisation(ticket)) if ticket else _Factorisation(0)

    def _hold(self, among: dict[int, _Factorisation], ticket: int, found: _Factorisation) -> None:
        self._let_go(among, ticket)
        among[ticket], found.holders = found, found.holders + 1
        self._bytes += found.bytes * (found.holders == 1)

    def _let_go(self, among: dict[int, _Factorisation], ticket: int) -> None:
        if (found := among.pop(ticket, None)) is not None:
            found.holders -= 1
            self._bytes -= found.bytes * (not found.holders)

    def issue(self) -> int:
        """A ticket for compiled code."""
        with self._lock:
            self._unused.append(ticket := _new_ticket())
        return ticket

    def claim(self, ticket: int) -> int:
        with self._lock:
            claim = _new_ticket()
            found = self._by_ticket[claim] = self._find(ticket)
            self._hold(self._claimed, claim, found)
            self._fit()
        return claim

    def give_up(self, claim: int) -> None:
        with self._lock:
            self._let_go(self._claimed, claim)

    def owned(self, ticket: int | None = None) -> NDArray:
        """A ticket that holds its factorisation: a new one, or that of another ticket."""
        with self._lock:
            array = np.array(own := _new_ticket(), np.int64)
            found = self._by_ticket[own] = _Factorisation(own) if ticket is None else self._find(ticket)
        found.is_owned = True
        weakref.finalize(array, list.clear, [found])
        return array

    def _fit(self) -> None:
        """A backward pass starts with the newest, so the oldest make room."""
        for among in self._claimed, self._recent:
            while self._bytes > config.gradient_memory and len(among) > 1:
                self._let_go(among, next(iter(among)))

    def _is_overdue(self, ticket: int) -> bool:
        last, lease = self._uses.get(ticket, (None, 0))
        return last is None or self._now - last > lease

    def _use(self, ticket: int) -> _Factorisation:
        """Whatever is overdue goes before the next is made, so that the two are not alive at once."""
        found = self._find(ticket)
        self._uses.update((new, (None, len(self._unused) - 1)) for new in self._unused)
        self._unused.clear()
        last, lease = self._uses.pop(found.ticket, (None, 0))
        if not found.is_done:
            lease = lease if last is None else max(lease, self._now - last)  # It should have lived this long.
            self._now += 1
            for other in list(filter(self._is_overdue, self._recent)):
                self._let_go(self._recent, other)
        self._uses[found.ticket] = self._now, lease
        while len(self._uses) > _MOST_REMEMBERED:
            self._uses.popitem(last=False)
        if ticket and not found.is_owned:
            self._hold(self._recent, found.ticket, found)
        self._let_go(self._claimed, ticket)
        return found

    def solve(self, ticket: int, matrix: tuple[NDArray, NDArray, NDArray], b: NDArray, transposed: bool) -> NDArray:
        with self._lock:
            found = self._use(ticket)
        if not found.is_done:
            lu = _factored(*matrix)
            size = _BYTES_BESIDE + (0 if lu is None else lu.nnz + 4 * len(b)) * (b.itemsize + matrix[0].itemsize)
            with self._lock:
                self._bytes += (size - found.bytes) * bool(found.holders)
                found.lu, found.bytes, found.is_done = lu, size, True
                self._fit()
        if found.lu is None:
            return np.full_like(b, np.nan)
        return np.ascontiguousarray(found.lu.solve(b, "T" if transposed else "N"))


keeper = Keeper()
