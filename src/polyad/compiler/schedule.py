"""Deciding how each loop runs: across lanes, unrolled, or in parallel chunks."""

from __future__ import annotations

from collections.abc import Sequence

from polyad.compiler import costs
from polyad.compiler.partials import add_partials
from polyad.compiler.vectorize import vectorize
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, Symbol, substitute
from polyad.tensor.expressions import DType, Expr, constant, index_variables
from polyad.tensor.loops import Buffer, For, Parallel, Perform, Private, Repeat, Statement, Store, bodies_of, nest, walk
from polyad.tensor.tensors import identity_of

# About 20 microseconds of instructions. A second thread pays from two or three such chunks.
CHUNK_WORK = 150_000
MOST_CHUNKS = 32
# A chunk's own copy of a total is cleared and merged, which should stay a small part of the work.
_WORK_PER_PRIVATE_ELEMENT = 40
# A loop is unrolled if it then costs no more than this.
_MOST_UNROLLED_COST = 64
# What the trips of an inner `while` and the work of a routine are taken to be.
_UNKNOWN_TRIPS, _ROUTINE_WORK = 100, 1000


def schedule(statements: Sequence[Statement], register_bytes: int, parallel: bool = True) -> None:
    for statement in statements:
        if isinstance(statement, For):
            vectorize(statement, register_bytes)
            add_partials(statement, register_bytes)
            _unroll(statement)
            if parallel and not statement.serial:
                _share_out(statement, statement.accumulated, register_bytes)
            continue
        for body in bodies_of(statement):
            schedule(body, register_bytes, parallel)
        if parallel and isinstance(statement, Repeat) and statement.accumulated is not None:
            _share_out(statement, statement.accumulated, register_bytes)


def _store_cost(store: Store) -> int:
    return costs.arithmetic(*store.expressions) + len(store.reads) + 1


def _unroll(statement: Statement) -> int:
    """Unroll short loops, so that their scratch can live in registers. Gives the size of the code."""
    if isinstance(statement, Store):
        return _store_cost(statement)
    assert isinstance(statement, For)
    size, extent = sum(map(_unroll, statement.body)), statement.variable.extent
    if statement.lanes == 1 and isinstance(extent, int) and extent * size <= _MOST_UNROLLED_COST:
        statement.unrolled = True
        size *= extent
    return size + sum(map(_unroll, statement.before + statement.after))


def _work(statement: Statement, register_bytes: int) -> Dim:
    """The instructions that a statement runs, roughly, in terms of the sizes."""
    if isinstance(statement, Store):
        return _store_cost(statement)
    if isinstance(statement, Perform):
        return _ROUTINE_WORK
    if not isinstance(statement, For | Repeat):
        return sum((_work(inner, register_bytes) for body in bodies_of(statement) for inner in body), 0)
    trip: Dim = sum((_work(inner, register_bytes) for inner in statement.body), 0)
    lanes = min(statement.lanes, register_bytes // 8) if isinstance(statement, For) else 1
    return floordiv(statement.variable.extent * trip, lanes)


def _neutral(combine: str, dtype: DType) -> Expr:
    """An identity that changes no bit. Adding 0.0 would turn -0.0 into 0.0."""
    return constant(-0j if dtype.kind == "c" else -0.0, dtype) if combine == "add" else identity_of(combine, dtype)


def _share_out(loop: For | Repeat, accumulated: dict[Buffer, str], register_bytes: int) -> None:
    steps = [inner.step.binds for inner in walk([loop]) if isinstance(inner, Perform)]
    trips = [inner.variable.extent for inner in walk([loop]) if isinstance(inner, Repeat) and inner.flag]
    inside: dict[Symbol, Dim] = {size: _UNKNOWN_TRIPS for size in (*steps, *trips) if isinstance(size, Symbol)}
    work = substitute(_work(loop, register_bytes), inside)
    private: Dim = sum((buffer.size for buffer in accumulated), 0)
    grain = maximum(CHUNK_WORK, private * _WORK_PER_PRIVATE_ELEMENT)
    chunks = minimum(floordiv(work, grain), MOST_CHUNKS)
    if isinstance(chunks, int) and chunks < 2:
        return
    privates = []
    for buffer, combine in accumulated.items():
        indices, copy = index_variables("p", buffer.shape), Buffer(buffer.shape, buffer.dtype)
        clear = nest(indices, Store(buffer, indices, _neutral(combine, buffer.dtype)))
        merge = nest(indices, Store(buffer, indices, copy[indices], combine))
        schedule(clear + merge, register_bytes, parallel=False)
        privates.append(Private(buffer, copy, clear, merge))
    loop.parallel = Parallel(chunks, privates)
    if isinstance(loop, For):
        loop.unrolled = False
