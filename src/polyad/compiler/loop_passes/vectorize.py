"""Choosing which loop of each nest runs across vector lanes.

Any loop can: whatever depends on its variable becomes a vector, inner loops stay as they are, and its scratch
gets a copy per lane. With short inner axes the outer loop is much the better choice. Its rows, which lie apart
in memory, are then staged in scratch once and read as plain vectors from there on.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from polyad.compiler import costs
from polyad.compiler.target import Target
from polyad.ir import expressions, loops
from polyad.ir.dependence import shared_writes
from polyad.ir.expressions import TRUE, Apply, Expr, IndexVariable, Read, Rewriter, extents, read
from polyad.ir.loops import Allocate, Body, Buffer, For, Procedure, Statement, Store, buffer_of
from polyad.ir.operations import LIBRARY_CALL
from polyad.shapes.polynomial import Shape, estimate, split_multiples, symbols_of

# A vector loop's set-up and tail, and each total that it must fold across lanes.
_ENTRY_COST, _FOLD_COST = 6, 8
# Narrower vectors seldom pay, and wider ones only take longer to compile.
_LEAST_LANES, _MOST_BYTES = 4, 128

Inner = tuple[IndexVariable, ...]


def vectorize(procedure: Procedure, target: Target) -> Procedure:
    return procedure.rewritten(lambda s: [s if s.cold else vectorized(s, target)] if isinstance(s, For) else None)


def vectorized(loop: For, target: Target) -> Statement:
    chosen: dict[Statement, Body] = {candidate.loop: (candidate.applied(),) for candidate in _best(loop, target)[1]}
    return loops.rewritten((loop,), chosen.get)[0]


def inner_stores(body: Sequence[Statement], inner: Inner = ()) -> Iterator[tuple[Store, Inner]]:
    """Each store, with the variables of the loops around it."""
    for statement in body:
        if isinstance(statement, For):
            yield from inner_stores(statement.body, (*inner, statement.variable))
        elif isinstance(statement, Store):
            yield statement, inner


def _trips(variables: Sequence[IndexVariable]) -> float:
    return estimate(*extents(variables))


class _Candidate:
    """What vectorising one loop would be like."""

    def __init__(self, loop: For, totals: Container[Buffer], target: Target) -> None:
        self.loop, self.variable, self.totals, self.target = loop, loop.variable, totals, target
        register_bytes = target.register_bytes
        self.stores = list(inner_stores(loop.body))
        self.private = set(loop.allocated)
        self.written = {store.buffer for store, _ in self.stores}
        sizes = [buffer.dtype.itemsize for buffer in loop.buffers if buffer.dtype.kind != "b"]
        self.register_lanes = register_bytes // max(4, min(sizes, default=4))
        # Sums in inner loops wait on their own results, and so do long functions, so they want more in flight.
        waits = any(store.combine and inner for store, inner in self.stores)
        is_slow = any(costs.arithmetic(store.value) >= LIBRARY_CALL for store, _ in self.stores)
        # So does a lone sum of products, since a fused multiply-add may take twice as long as an addition.
        (first, _), *others = self.stores
        is_product = isinstance(first.value, Apply) and first.value.name == "mul"
        waits |= not others and first.combine == "add" and is_product
        width = min((4 if waits else 2) * register_bytes, _MOST_BYTES if waits or is_slow else _MOST_BYTES // 2)
        extent, self.lanes = self.variable.extent, self.register_lanes * max(1, width // register_bytes)
        if isinstance(extent, int) and extent <= self.register_lanes * min(4, _MOST_BYTES // register_bytes):
            self.lanes = extent

    def scattered(self, buffer: Buffer, indices: Shape) -> bool:
        """Whether the lanes' elements are neither one and the same nor adjacent."""
        stride, rest = split_multiples(buffer.position(indices), self.variable)
        indirect = (found for atom in expressions.indirect_atoms(rest) for found in atom.value.reads)
        if self.variable in symbols_of(rest) or any(found.source in self.private for found in indirect):
            return True
        return stride not in (0, 1, -1)

    def stageable(self, found: Read, inner: Inner) -> bool:
        """Whether the same scattered elements are read on several trips of the inner loops."""
        steady = found.predicate is TRUE and all(other.source not in self.written for other in found.reads)
        return steady and not found.symbols.issuperset(inner) and self.scattered(buffer_of(found), found.indices)

    def cost(self) -> float:
        gather = 1.5 * self.register_lanes
        per_register, folds = 0.0, 0.0
        for store, inner in self.stores:
            each: float = costs.arithmetic(*store.expressions) + bool(store.combine)
            each += 2 * gather if self.scattered(store.buffer, store.indices) else 1
            for found in store.reads:
                if self.stageable(found, inner):
                    per_register += gather * _trips([v for v in inner if v in found.symbols])
                    each += 1
                else:
                    each += gather if self.scattered(buffer_of(found), found.indices) else 1
            per_register += each * _trips(inner)
            if store.buffer in self.totals:
                folds += _trips([v for v in inner if v in symbols_of(*store.indices)])
        scratch = sum(estimate(buffer.bytes) for buffer in self.private) * self.lanes
        registers = math.ceil(estimate(self.variable.extent) / self.register_lanes)
        spilling = math.sqrt(max(1, 2 * scratch / self.target.second_cache_bytes))
        return registers * per_register * spilling + _ENTRY_COST + _FOLD_COST * folds

    def applied(self) -> For:
        widened = {b: (Buffer(b.shape, b.dtype, self.lanes), range(len(b.shape))) for b in self.loop.allocated}
        return replace(self.loop, body=loops.relocated(self.staged(), widened), lanes=self.lanes)

    def staged(self) -> Body:
        staged: dict[tuple[Expr, Shape], Buffer] = {}
        copies: list[Statement] = []
        changed: dict[Statement, Body] = {}
        for store, inner in self.stores:
            replacements: dict[Expr, Expr] = {}
            for found in store.reads:
                if self.stageable(found, inner):
                    used = [variable for variable in inner if variable in found.symbols]
                    indices = expressions.index_variables("s", shape := extents(used))
                    key = Rewriter(dict(zip(used, indices, strict=True)))(found), shape
                    if key not in staged:
                        staged[key] = Buffer(shape, found.dtype, self.lanes)
                        copies += [Allocate(staged[key]), loops.nest(indices, Store(staged[key], indices, key[0]))]
                    replacements[found] = staged[key][used]
            if replacements:
                changed[store] = (store.rewritten(Rewriter({}, lambda *at, r=replacements: r.get(e := read(*at), e))),)
        return (*copies, *loops.rewritten(self.loop.body, changed.get))


def _too_short(loop: For) -> bool:
    """Whether moving a few numbers in and out of a vector would cost more than it saves."""
    extent = loop.variable.extent
    if extent == 2 and sum(costs.arithmetic(store.value) for store in loop.stores) >= LIBRARY_CALL:
        return False  # A pair is one register, in which two quotients take the time of one.
    return isinstance(extent, int) and extent < _LEAST_LANES and any(buffer.fits_registers for buffer in loop.buffers)


def _best(statement: Statement, target: Target) -> tuple[float, list[_Candidate]]:
    """The least cost of a nest, and the loops to vectorise for it."""
    if isinstance(statement, Store):
        # A lone running total waits four cycles for each addition.
        return costs.arithmetic(*statement.expressions) + len(statement.reads) + (4 if statement.combine else 1), []
    if not isinstance(statement, For):
        return 0, []
    parts = [_best(inner, target) for inner in statement.body]
    cost = estimate(statement.variable.extent) * (1 + sum(cost for cost, _ in parts))
    if statement.variable.extent != 0 and not _too_short(statement):
        shared = shared_writes(statement, statement.variable)
        if all(shared.values()):
            candidate = _Candidate(statement, shared, target)
            if (vector_cost := candidate.cost()) < 0.9 * cost:
                return vector_cost, [candidate]
    return cost, [candidate for _, chosen in parts for candidate in chosen]
