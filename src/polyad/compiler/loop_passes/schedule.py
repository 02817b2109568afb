"""Deciding how each loop runs: across lanes, unrolled, or in parallel chunks.

Vectors and unrolling cost compile time, so a nest that does only a sliver of the program's work gets neither.
"""

from __future__ import annotations

from collections.abc import Sequence

from polyad.compiler.loop_passes.partials import add_partials
from polyad.compiler.loop_passes.vectorize import vectorize
from polyad.compiler.work import UNKNOWN_TRIPS, cold_nests, store_cost, work_of
from polyad.ir.expressions import index_variables
from polyad.ir.loops import (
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
from polyad.ir.tensors import neutral_of
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, Symbol, estimate, substitute

# About 20 microseconds of instructions. A second thread pays from two or three such chunks.
CHUNK_WORK = 150_000
MOST_CHUNKS = 32
# A chunk clears its own copy of a total and merges it, which should stay a small part of the work.
_WORK_PER_PRIVATE_ELEMENT = 40
# A loop is unrolled if it then costs no more than the first of these, or with very few trips, the second.
_MOST_UNROLLED_COST, _MOST_TINY_COST, _TINY = 64, 400, 3


def schedule(statements: Sequence[Statement], register_bytes: int) -> None:
    _schedule(statements, register_bytes, cold_nests(statements))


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
        if isinstance(statement, Repeat) and statement.accumulated is not None and threads:
            # A loop with plenty of independent trips keeps the threads busy by itself.
            _schedule(statement.body, register_bytes, cold, estimate(statement.variable.extent) < MOST_CHUNKS)
            _share_out(statement, statement.accumulated, register_bytes)
            continue
        for body in bodies_of(statement):
            _schedule(body, register_bytes, cold, threads)


def _unroll(statement: Statement) -> int:
    """Unroll short loops, so that their scratch can live in registers. Gives the size of the code."""
    if isinstance(statement, Store):
        return store_cost(statement)
    assert isinstance(statement, For)
    size, extent = sum(map(_unroll, statement.body)), statement.variable.extent
    for glue in statement.before + statement.after if statement.lanes == 1 else ():
        _unroll(glue)
    if statement.lanes == 1 and isinstance(extent, int):
        tiny = extent <= _TINY and all(buffer.fits_registers for buffer in buffers_in([statement]))
        statement.unrolled = extent * size <= (_MOST_TINY_COST if tiny else _MOST_UNROLLED_COST)
        size *= extent if statement.unrolled else 1
    return size + len(statement.before + statement.after)


def _share_out(loop: For | Repeat, accumulated: dict[Buffer, str], register_bytes: int) -> None:
    steps = [inner.step.binds for inner in walk([loop]) if isinstance(inner, Perform)]
    trips = [inner.variable.extent for inner in walk([loop]) if isinstance(inner, Repeat) and inner.flag]
    inside: dict[Symbol, Dim] = {size: UNKNOWN_TRIPS for size in (*steps, *trips) if isinstance(size, Symbol)}
    work = substitute(work_of(loop, register_bytes), inside)
    totals = [*accumulated, *(loop.partials if isinstance(loop, For) else ())]
    private: Dim = sum((buffer.size * buffer.lanes for buffer in totals), 0)
    grain = maximum(CHUNK_WORK, private * _WORK_PER_PRIVATE_ELEMENT)
    chunks = minimum(floordiv(work, grain), MOST_CHUNKS)
    if isinstance(chunks, int) and chunks < 2:
        return
    privates = []
    for buffer, combine in accumulated.items():
        indices, copy = index_variables("p", buffer.shape), Buffer(buffer.shape, buffer.dtype)
        clear = nest(indices, Store(buffer, indices, neutral_of(combine, buffer.dtype)))
        merge = nest(indices, Store(buffer, indices, copy[indices], combine))
        for statement in clear + merge:
            if isinstance(statement, For) and not buffer.fits_registers:
                vectorize(statement, register_bytes)
        privates.append(Private(buffer, copy, clear, merge))
    loop.parallel = Parallel(chunks, privates)
    if isinstance(loop, For):
        loop.unrolled = False
