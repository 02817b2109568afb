"""What some nodes of a graph without cycles can reach, without finding that for the nodes between.

Sets can flow either way: those of the sources up to the wanted nodes, or those of the wanted nodes down to the
sources. A running sum with few terms suits the first, and one with few readers the second. The other way is then
quadratic, and no simple count tells which that is. So both take turns, and the first to finish gives the answer.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from polyad.core.values import NDArray

Matrix: TypeAlias = sparse.csr_array

# Up to this many nodes are searched from one by one, in compiled code.
_MOST_SEARCHED = 64
# The elements of sets that one direction handles before the other has its turn.
_TURN = 100_000


def _from_rows(rows: Sequence[NDArray], columns: int) -> Matrix:
    entries, ends = np.concatenate([np.zeros(0, np.int32), *rows]), np.cumsum([0, *map(len, rows)])
    return Matrix((np.ones(len(entries), bool), entries, ends), (len(rows), columns))


def _flow(labels: Matrix, edges: Matrix, kept: NDArray) -> Iterator[Matrix | None]:
    """For each kept node, the labels of all nodes with a path to it. It gives None after each turn until then."""
    own, own_ends = labels.indices.tolist(), labels.indptr.tolist()
    targets, ends = edges.indices.tolist(), edges.indptr.tolist()
    counts = np.bincount(edges.indices, minlength=edges.shape[0])
    ready, waiting = np.flatnonzero(counts == 0).tolist(), counts.tolist()
    rows, arrived, work = dict.fromkeys(kept.tolist(), kept[:0]), dict[int, set[int]](), 0
    integer = np.int32 if labels.shape[1] < 2**31 else np.int64
    while ready:
        node = ready.pop()
        found = arrived.pop(node, None) or set()
        found.update(own[own_ends[node] : own_ends[node + 1]])
        if node in rows:
            rows[node], work = np.fromiter(found, integer, len(found)), work + len(found)
        for place in range(ends[node], ends[node + 1]):
            theirs = arrived.setdefault(target := targets[place], set())
            # The last edge takes the set itself, so that a running sum is not copied for each term.
            if place + 1 == ends[node + 1] and len(found) > len(theirs):
                arrived[target], theirs, found = found, found, theirs
            theirs |= found
            work, waiting[target] = work + len(found) + 1, waiting[target] - 1
            if not waiting[target]:
                ready.append(target)
        while work >= _TURN:
            work -= _TURN
            yield None
    yield _from_rows([rows[node] for node in kept.tolist()], labels.shape[1])


def _reachable(edges: Matrix, wanted: NDArray) -> NDArray:
    root = edges.shape[0]
    rooted = sparse.vstack([edges, _from_rows([wanted], root)], format="csr")
    rooted.resize(root + 1, root + 1)
    found: NDArray = np.sort(csgraph.breadth_first_order(rooted, root, return_predecessors=False)[1:])
    return found


def reached(sources: Matrix, edges: Matrix, wanted: NDArray, most: float = math.inf) -> Matrix | None:
    """For each wanted node, the sources of all that it reaches. None if that takes more than `most` steps."""
    if not len(wanted):
        return sources[:0]
    if len(wanted) <= _MOST_SEARCHED:
        graph = sparse.csr_array(edges, dtype=float)
        searches = [csgraph.breadth_first_order(graph, node, return_predecessors=False) for node in wanted]
        return _from_rows(searches, edges.shape[0]) @ sources
    live = _reachable(edges, wanted)
    sources, edges, wanted = sources[live], edges[live][:, live], np.searchsorted(live, wanted)
    fed = np.flatnonzero(np.diff(sources.indptr))
    upwards = _flow(sources, edges.T.tocsr(), wanted)
    downwards = _flow(_from_rows(list(wanted[:, None]), len(live)).T.tocsr(), edges, fed)
    spent = 0
    while (found := next(upwards)) is None:
        if (readers := next(downwards)) is not None:
            return readers.T.tocsr() @ sources[fed]
        if (spent := spent + _TURN) > most:
            return None
    return found
