"""Deciding how each loop runs: across lanes, unrolled, or in parallel chunks.

Vectors and unrolling cost compile time, so a nest that does only a sliver of the program's work gets neither.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from polyad.compiler import costs
from polyad.compiler.partials import add_partials
from polyad.compiler.vectorize import vectorize
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, Symbol, estimate, substitute, symbols_of
from polyad.tensor.expressions import DType, Expr, constant, index_variables
from polyad.tensor.loops import (
    Buffer,
    For,
    Parallel,
    Perform,
    Private,
    Repeat,
    Statement,
    Store,
    bodies_of,
    buffers_in,
    nest,
    walk,
)
from polyad.tensor.tensors import identity_of

# About 20 microseconds of instructions. A second thread pays from two or three such chunks.
CHUNK_WORK = 150_000
MOST_CHUNKS = 32
# A chunk clears its own copy of a total and merges it, which should stay a small part of the work.
_WORK_PER_PRIVATE_ELEMENT = 40
# A loop is unrolled if it then costs no more than the first of these, or with very few trips, the second.
_MOST_UNROLLED_COST, _MOST_TINY_COST, _TINY = 64, 400, 3
# What the trips of an inner `while` and the work of a routine are taken to be.
_UNKNOWN_TRIPS, _ROUTINE_WORK = 100, 1000
# Plain loops may do this share of the scalar work. Beside vector code that is some ten times as much of the time.
_COLD_SHARE = 0.004
# The rest of the work may lie in a branch that is not taken, so no plain loop does more than some 50 microseconds.
_MOST_COLD_WORK = 150_000


def schedule(statements: Sequence[Statement], register_bytes: int) -> None:
    _schedule(statements, register_bytes, _cold(statements))


def _schedule(statements: Sequence[Statement], register_bytes: int, cold: set[For], threads: bool = True) -> None:
    for statement in statements:
        if isinstance(statement, For):
            if statement not in cold:
                vectorize(statement, register_bytes)
                add_partials(statement, register_bytes)
                _unroll(statement)
                if threads and not statement.serial:
                    _share_out(statement, statement.accumulated, register_bytes)
            continue
        independent = isinstance(statement, Repeat) and statement.accumulated is not None
        # A loop with plenty of independent trips keeps the threads busy by itself.
        busy = isinstance(statement, Repeat) and independent and estimate(statement.variable.extent) >= MOST_CHUNKS
        for body in bodies_of(statement):
            _schedule(body, register_bytes, cold, threads and not busy)
        if threads and isinstance(statement, Repeat) and statement.accumulated is not None:
            _share_out(statement, statement.accumulated, register_bytes)


def _nests(statements: Sequence[Statement], runs: Dim = 1) -> Iterator[tuple[For, Dim]]:
    """Each nest, and how often it runs."""
    for statement in statements:
        if isinstance(statement, For):
            yield statement, runs
            continue
        trips = (
            (_UNKNOWN_TRIPS if statement.flag else statement.variable.extent) if isinstance(statement, Repeat) else 1
        )
        for body in bodies_of(statement):
            yield from _nests(body, runs * trips)


def _cold(statements: Sequence[Statement]) -> set[For]:
    """The nests that together do next to none of the work, even if unknown sizes are modest."""
    nests = dict(_nests(statements))
    work = {loop: _work(loop, 8) * runs for loop, runs in nests.items()}
    total = sum(work.values(), 0)
    modest = substitute(total, dict.fromkeys(symbols_of(total), _UNKNOWN_TRIPS))
    budget, cold = _COLD_SHARE * modest if isinstance(modest, int) else 0, set()
    for cost, loop in sorted(((c, loop) for loop, c in work.items() if isinstance(c, int)), key=lambda pair: pair[0]):
        if (budget := budget - cost) >= 0 and cost <= _MOST_COLD_WORK:
            cold.add(loop)
    # What a hot loop carries can stay in registers only if every access to it has a constant index.
    repeated = buffers_in([loop for loop, runs in nests.items() if runs != 1 and loop not in cold])
    carried = {buffer for buffer in repeated if buffer.fits_registers}
    return {loop for loop in cold if carried.isdisjoint(buffers_in([loop]))}


def _store_cost(store: Store) -> int:
    return costs.arithmetic(*store.expressions) + len(store.reads) + 1


def _unroll(statement: Statement) -> int:
    """Unroll short loops, so that their scratch can live in registers. Gives the size of the code."""
    if isinstance(statement, Store):
        return _store_cost(statement)
    assert isinstance(statement, For)
    size, extent = sum(map(_unroll, statement.body)), statement.variable.extent
    if statement.lanes == 1 and isinstance(extent, int):
        tiny = extent <= _TINY and all(buffer.fits_registers for buffer in buffers_in([statement]))
        statement.unrolled = extent * size <= (_MOST_TINY_COST if tiny else _MOST_UNROLLED_COST)
        size *= extent if statement.unrolled else 1
    return size + len(statement.before + statement.after)


def _work(statement: Statement, register_bytes: int) -> Dim:
    """The instructions that a statement runs, roughly, in terms of the sizes."""
    if isinstance(statement, Store):
        return _store_cost(statement)
    if isinstance(statement, Perform):
        return _ROUTINE_WORK
    if not isinstance(statement, For | Repeat):
        return sum((_work(inner, register_bytes) for body in bodies_of(statement) for inner in body), 0)
    trip: Dim = sum((_work(inner, register_bytes) for inner in statement.body), 0)
    lanes = min(statement.lanes, register_bytes // 8, 4) if isinstance(statement, For) else 1
    return floordiv(statement.variable.extent * trip, lanes)


def _neutral(combine: str, dtype: DType) -> Expr:
    """An identity that changes no bit. Adding 0.0 would turn -0.0 into 0.0."""
    return constant(-0j if dtype.kind == "c" else -0.0, dtype) if combine == "add" else identity_of(combine, dtype)


def _share_out(loop: For | Repeat, accumulated: dict[Buffer, str], register_bytes: int) -> None:
    steps = [inner.step.binds for inner in walk([loop]) if isinstance(inner, Perform)]
    trips = [inner.variable.extent for inner in walk([loop]) if isinstance(inner, Repeat) and inner.flag]
    inside: dict[Symbol, Dim] = {size: _UNKNOWN_TRIPS for size in (*steps, *trips) if isinstance(size, Symbol)}
    work = substitute(_work(loop, register_bytes), inside)
    totals = [*accumulated, *(loop.partials if isinstance(loop, For) else ())]
    private: Dim = sum((buffer.size * buffer.lanes for buffer in totals), 0)
    grain = maximum(CHUNK_WORK, private * _WORK_PER_PRIVATE_ELEMENT)
    chunks = minimum(floordiv(work, grain), MOST_CHUNKS)
    if isinstance(chunks, int) and chunks < 2:
        return
    privates = []
    for buffer, combine in accumulated.items():
        indices, copy = index_variables("p", buffer.shape), Buffer(buffer.shape, buffer.dtype)
        clear = nest(indices, Store(buffer, indices, _neutral(combine, buffer.dtype)))
        merge = nest(indices, Store(buffer, indices, copy[indices], combine))
        for statement in clear + merge:
            if isinstance(statement, For) and not buffer.fits_registers:
                vectorize(statement, register_bytes)
        privates.append(Private(buffer, copy, clear, merge))
    loop.parallel = Parallel(chunks, privates)
    if isinstance(loop, For):
        loop.unrolled = False
