"""Cutting long loops into chunks for threads. The cuts depend on sizes alone, so no result depends on the threads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from polyad.compiler.costs import from_outside, work_of
from polyad.compiler.loop_passes.partials import partials_of
from polyad.compiler.loop_passes.vectorize import vectorized
from polyad.compiler.target import Target
from polyad.ir import loops
from polyad.ir.dependence import shared_writes
from polyad.ir.expressions import index_variables
from polyad.ir.loops import (
    Allocate,
    Body,
    Buffer,
    For,
    Free,
    Kernel,
    Parallel,
    Private,
    Procedure,
    Repeat,
    Statement,
    Store,
)
from polyad.ir.tensors import neutral_of
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, Symbol, estimate

# About 20 microseconds of instructions. A second thread pays from two or three such chunks.
CHUNK_WORK = 150_000
# In one of the user's loops the threads are still awake from the last trip, so smaller chunks pay.
_FINER_IN_LOOPS = 4
# Beyond this many, chunks get longer, so that claiming them stays cheap on hundreds of cores.
MOST_CHUNKS = 1024
# A chunk clears its own copy of a total and merges it, which should stay a small part of the work. Beyond the first
# few chunks, which every machine gains from, it should be a tenth of that.
_WORK_PER_PRIVATE_ELEMENT, _FEW_CHUNKS = 40, 32
# A loop of up to this many trips leaves the threads to those inside it, if their length is not known.
_FEW_TRIPS = 4


def parallelize(procedure: Procedure, target: Target) -> Procedure:
    def change(grain: int, statement: Statement) -> list[Statement] | None:
        match statement:
            case Kernel(body=[For(cold=False) as loop]):
                return [_shared(loop, grain, target) or statement]
            case Kernel():
                return [statement]
            case Repeat(totals=tuple(totals)):
                # A loop with plenty of independent trips keeps the threads busy by itself.
                if estimate(statement.variable.extent) < _FEW_CHUNKS:
                    statement = replace(statement, body=loops.rewritten(statement.body, partial(change, grain)))
                work = from_outside(work_of([statement], target.gain_of_lanes), statement)
                added = {total: "add" for total in totals if total in statement.buffers}
                return [_in_chunks(statement, work, added, grain, target) or statement]
            case Repeat():
                in_loop = partial(change, max(CHUNK_WORK // _FINER_IN_LOOPS, 1))
                return [loops.inside(statement, lambda body: loops.rewritten(body, in_loop))]
        return None

    return procedure.rewritten(partial(change, CHUNK_WORK))


def _shared(loop: For, grain: int, target: Target) -> Parallel | Repeat | None:
    """The loop in chunks of at least the `grain`, or those inside it if they give more."""
    work, trips = work_of([loop], target.gain_of_lanes), loop.variable.extent
    if isinstance(work, int) and work < 2 * grain:
        return None
    whole = _kernel(loop, work, grain, target)
    if loop.lanes > 1 or not isinstance(trips, int) or (whole and trips >= 2 * _FEW_CHUNKS):
        return whole
    each = {inner: work_of([inner], target.gain_of_lanes) for inner in loop.body if isinstance(inner, For)}
    least = CHUNK_WORK * 2 * (trips if whole else 2)
    heavy = [inner for inner, w in each.items() if (w >= least if isinstance(w, int) else trips <= _FEW_TRIPS)]
    inside = {inner: found for inner in heavy if (found := _shared(inner, grain, target))}
    left = sum(estimate(w) for inner, w in each.items() if inner not in inside)
    if not inside or (whole and left * _FEW_CHUNKS > sum(map(estimate, each.values()))):
        return whole
    body = [inside.get(s) or Kernel((s,)) if isinstance(s, For) else s for s in loop.body]
    return Repeat(loop.variable, (*body, *(Free(s.buffer) for s in loop.body if isinstance(s, Allocate))))


def _kernel(loop: For, work: Dim, grain: int, target: Target) -> Parallel | None:
    shared = shared_writes(loop, loop.variable)
    totals = {buffer: combine for buffer, combine in shared.items() if combine}
    return _in_chunks(loop, work, totals, grain, target) if totals == shared else None


def _in_chunks(
    loop: For | Repeat, work: Dim, totals: Mapping[Buffer, str], grain: int, target: Target
) -> Parallel | None:
    partials = [found.buffer for found in partials_of(loop, target)] if isinstance(loop, For) else []
    private: Dim = sum((buffer.size * buffer.lanes for buffer in (*totals, *partials)), 0)
    few = floordiv(work, maximum(grain, private * _WORK_PER_PRIVATE_ELEMENT))
    many = floordiv(work, maximum(CHUNK_WORK, private * _WORK_PER_PRIVATE_ELEMENT * 10))
    chunks = minimum(many if many == few else maximum(minimum(few, _FEW_CHUNKS), many), MOST_CHUNKS)
    if isinstance(chunks, int) and chunks < 2:
        return None
    first, stop, step = Symbol("first"), Symbol("stop"), loop.lanes if isinstance(loop, For) else 1
    part = replace(loop, bounds=(step * first, stop))
    privates = tuple(_private(buffer, combine, target) for buffer, combine in totals.items())
    body = (Kernel((part,)) if isinstance(loop, For) else part,)
    return Parallel(loop.variable, body, chunks, step, first, stop, privates)


def _private(total: Buffer, combine: str, target: Target) -> Private:
    indices, copy = index_variables("p", total.shape), Buffer(total.shape, total.dtype)

    def everywhere(store: Store) -> Body:
        plain = loops.nest(indices, store, cold=True)
        return (Kernel((vectorized(plain, target) if isinstance(plain, For) and not total.fits_registers else plain,)),)

    clear = everywhere(Store(total, indices, neutral_of(combine, total.dtype)))
    return Private(total, copy, clear, everywhere(Store(total, indices, copy[indices], combine)))
