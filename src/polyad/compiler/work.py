"""How much work statements do, so that compile time is spent only where the run time is."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from polyad.compiler import costs
from polyad.ir.loops import For, Perform, Repeat, Statement, Store, bodies_of, buffers_in, walk
from polyad.ir.tensors import Routine
from polyad.shapes.atoms import floordiv
from polyad.shapes.polynomial import Dim, Symbol, substitute, symbols_of

# What the trips of a `while` and the work of a routine are taken to be.
UNKNOWN_TRIPS, _ROUTINE_WORK, _WORK_PER_ROUTINE_ELEMENT = 100, 1000, 100
# Plain loops may do this share of the scalar work. Beside vector code that is some ten times as much of the time.
_COLD_SHARE = 0.004
# Code that is generated in haste is taken to be some three times slower, so it may do this share of the work.
_GLUE_SHARE = 0.02
# The rest of the work may lie in a branch that is not taken, so neither does more than some 100 microseconds.
_MOST_COLD_WORK, _MOST_GLUE_WORK = 150_000, 300_000
# A merge reads what other cores wrote, which takes longer than its instructions suggest.
_MERGE_WEIGHT = 4


def store_cost(store: Store) -> int:
    return costs.arithmetic(*store.expressions) + len(store.reads) + 1


def work_of(statement: Statement, register_bytes: int) -> Dim:
    """The instructions that a statement runs, roughly, in terms of the sizes."""
    if isinstance(statement, Store):
        return store_cost(statement)
    if isinstance(statement, Perform):
        return _ROUTINE_WORK
    if not isinstance(statement, For | Repeat):
        return sum((work_of(inner, register_bytes) for body in bodies_of(statement) for inner in body), 0)
    trip: Dim = sum((work_of(inner, register_bytes) for inner in statement.body), 0)
    lanes = min(statement.lanes, register_bytes // 8, 4) if isinstance(statement, For) else 1
    return floordiv(statement.variable.extent * trip, lanes)


def work_of_trip(loop: For | Repeat, register_bytes: int, known: Container[Symbol]) -> Dim:
    """In terms of the `known` sizes, and on the high side for routines, whose work may grow faster than their data."""
    body = loop.body + (loop.test if isinstance(loop, Repeat) else [])
    work: Dim = sum((work_of(inner, register_bytes) for inner in body), 1)
    calls = [inner for inner in walk(body) if isinstance(inner, Perform) and isinstance(inner.step, Routine)]
    work += sum((buffer.size for call in calls for buffer in call.operands), 0) * _WORK_PER_ROUTINE_ELEMENT
    return substitute(work, {symbol: UNKNOWN_TRIPS for symbol in symbols_of(work) if symbol not in known})


def _modest(work: Dim) -> int:
    """The work if unknown sizes are not large."""
    value = substitute(work, dict.fromkeys(symbols_of(work), UNKNOWN_TRIPS))
    return value if isinstance(value, int) else 0


def _nests(statements: Sequence[Statement], runs: Dim = 1) -> Iterator[tuple[For, Dim]]:
    """Each nest, and how often it runs."""
    for statement in statements:
        if isinstance(statement, For):
            yield statement, runs
            continue
        trips: Dim = 1
        if isinstance(statement, Repeat):
            trips = UNKNOWN_TRIPS if statement.flag else statement.variable.extent
        for body in bodies_of(statement):
            yield from _nests(body, runs * trips)


def cold_nests(statements: Sequence[Statement]) -> set[For]:
    """The nests that together do next to none of the work."""
    nests = dict(_nests(statements))
    work = {loop: work_of(loop, 8) * runs for loop, runs in nests.items()}
    budget, cold = _COLD_SHARE * _modest(sum(work.values(), 0)), set()
    for cost, loop in sorted(((c, loop) for loop, c in work.items() if isinstance(c, int)), key=lambda pair: pair[0]):
        if (budget := budget - cost) >= 0 and cost <= _MOST_COLD_WORK:
            cold.add(loop)
    # What a hot loop carries can stay in registers only if every access to it has a constant index.
    repeated = buffers_in([loop for loop, runs in nests.items() if runs != 1 and loop not in cold])
    carried = {buffer for buffer in repeated if buffer.fits_registers}
    return {loop for loop in cold if carried.isdisjoint(buffers_in([loop]))}


def is_glue(statements: Sequence[Statement], register_bytes: int) -> bool:
    """Whether scheduled statements leave nearly all their work to parallel loops, which are functions apart."""
    shared = [s for s in statements if isinstance(s, For | Repeat) and s.parallel]
    if not shared:
        return False
    own: Dim = sum((work_of(s, register_bytes) for s in statements if s not in shared), 0)
    for parallel in filter(None, (loop.parallel for loop in shared)):
        merges = (merge for private in parallel.privates for merge in private.merge)
        own += sum((work_of(merge, register_bytes) for merge in merges), 0) * (_MERGE_WEIGHT * _modest(parallel.chunks))
    total = _modest(sum((work_of(loop, register_bytes) for loop in shared), 0))
    return isinstance(own, int) and own <= min(_GLUE_SHARE * total, _MOST_GLUE_WORK)
