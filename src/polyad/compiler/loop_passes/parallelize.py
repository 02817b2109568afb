"""Cutting long loops into chunks for threads. The cuts depend on sizes alone, so no result depends on the threads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from polyad.compiler.costs import from_outside, work_of
from polyad.compiler.loop_passes.partials import partials_of
from polyad.compiler.loop_passes.vectorize import vectorized
from polyad.compiler.target import Target
from polyad.ir import loops
from polyad.ir.dependence import shared_writes
from polyad.ir.expressions import index_variables
from polyad.ir.loops import Body, Buffer, For, Kernel, Parallel, Private, Procedure, Repeat, Statement, Store
from polyad.ir.tensors import neutral_of
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, Symbol, estimate

# About 20 microseconds of instructions. A second thread pays from two or three such chunks.
CHUNK_WORK = 150_000
MOST_CHUNKS = 32
# A chunk clears its own copy of a total and merges it, which should stay a small part of the work.
_WORK_PER_PRIVATE_ELEMENT = 40


def parallelize(procedure: Procedure, target: Target) -> Procedure:
    def change(statement: Statement) -> list[Statement] | None:
        match statement:
            case Kernel(body=[For(cold=False) as loop]):
                return [_kernel(loop, target) or statement]
            case Kernel():
                return [statement]
            case Repeat(totals=tuple(totals)):
                # A loop with plenty of independent trips keeps the threads busy by itself.
                if estimate(statement.variable.extent) < MOST_CHUNKS:
                    statement = replace(statement, body=loops.rewritten(statement.body, change))
                work = from_outside(work_of([statement], target.gain_of_lanes), statement)
                return [_in_chunks(statement, work, dict.fromkeys(totals, "add"), target) or statement]
        return None

    return procedure.rewritten(change)


def _kernel(loop: For, target: Target) -> Parallel | None:
    work = work_of([loop], target.gain_of_lanes)
    if isinstance(work, int) and work < 2 * CHUNK_WORK:
        return None
    shared = shared_writes(loop, loop.variable)
    totals = {buffer: combine for buffer, combine in shared.items() if combine}
    return _in_chunks(loop, work, totals, target) if totals == shared else None


def _in_chunks(loop: For | Repeat, work: Dim, totals: Mapping[Buffer, str], target: Target) -> Parallel | None:
    partials = [partial.buffer for partial in partials_of(loop, target)] if isinstance(loop, For) else []
    private: Dim = sum((buffer.size * buffer.lanes for buffer in (*totals, *partials)), 0)
    chunks = minimum(floordiv(work, maximum(CHUNK_WORK, private * _WORK_PER_PRIVATE_ELEMENT)), MOST_CHUNKS)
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
