"""Keeping running totals out of memory, and the lanes' totals apart until their loop ends."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from polyad.compiler.loop_passes.vectorize import Inner, inner_stores
from polyad.compiler.target import Target
from polyad.ir.expressions import TRUE, Rewriter, extents, index_variables, indirect_atoms
from polyad.ir.loops import Allocate, Body, Buffer, For, Kernel, Procedure, Statement, Store, nest, rewritten
from polyad.ir.tensors import identity_of
from polyad.shapes.polynomial import Shape, estimate, symbols_of

# A total with more elements than this is folded across lanes each time, rather than kept per lane.
_MOST_ELEMENTS = 4096
# Unless it has at most this many for each trip of the loop, as the forces between pairs of points do.
_MOST_PER_TRIP = 4
# In a scalar loop, a row up to this long gains from a partial if outer lanes must reach it one by one.
_SHORT_ROW = 64


class Partial(NamedTuple):
    """The `buffer` that a store adds to in place of its own, at the variables of some `inner` loops."""

    store: Store
    buffer: Buffer
    inner: Inner


def add_partials(procedure: Procedure, target: Target) -> Procedure:
    return procedure.rewritten(lambda s: [Kernel(_body(s.body, target, 1))] if isinstance(s, Kernel) else None)


def partials_of(loop: For, target: Target, lanes: int = 1) -> Iterator[Partial]:
    """One for each total that the loop's variable does not move. `lanes` come from outside."""
    for store, inner in inner_stores(loop.body):
        if store.combine is None or store.predicate is not TRUE or store.buffer in loop.allocated:
            continue
        position = store.buffer.position(store.indices)
        if loop.variable in symbols_of(position) or any(indirect_atoms(position)):
            continue
        used = tuple(variable for variable in inner if variable in symbols_of(position))
        shape, dtype, width = extents(used), store.buffer.dtype, max(lanes, loop.lanes)
        if used and loop.lanes > 1:  # It lives in memory, so make it no wider than one register.
            width = min(width, max(2, target.register_bytes // dtype.itemsize))
        if _pays(loop, store.buffer, shape, lanes):
            yield Partial(store, Buffer(shape, dtype, width), used)


def _pays(loop: For, total: Buffer, shape: Shape, lanes: int) -> bool:
    """Whether the loop gains from a partial of this shape, inside a loop with that many `lanes`."""
    elements, extent = estimate(*shape), loop.variable.extent
    in_proportion = symbols_of(*shape) == symbols_of(extent) and elements <= _MOST_PER_TRIP * estimate(extent)
    if elements >= _MOST_ELEMENTS and not in_proportion:
        return False
    if loop.lanes > 1:
        return True
    if shape:
        return total.lanes == 1 < lanes and elements <= _SHORT_ROW
    return total.size != 1 or total.lanes != lanes  # Or else it is as good as a register already.


def _body(body: Body, target: Target, lanes: int) -> Body:
    found: list[Statement] = []
    for loop in body:
        if not isinstance(loop, For) or loop.cold or not any(store.combine for store in loop.stores):
            found.append(loop)
            continue
        redirected: dict[Statement, list[Statement]] = {}
        before: list[Statement] = []
        after: list[Statement] = []
        for store, partial, inner in partials_of(loop, target, lanes):
            assert store.combine is not None
            indices, start = index_variables("p", partial.shape), identity_of(store.combine, partial.dtype)
            place = tuple(map(Rewriter(dict(zip(inner, indices, strict=True))).index, store.indices))
            merge = Store(store.buffer, place, partial[indices], store.combine)
            if found and not inner and partial.lanes == store.buffer.lanes and _only_clears(found[-1], store, loop):
                found.pop()
                merge = replace(merge, combine=None)
            redirected[store] = [replace(store, buffer=partial, indices=inner)]
            before += [Allocate(partial), nest(indices, Store(partial, indices, start), cold=loop.lanes > 1)]
            after.append(nest(indices, merge, cold=loop.lanes > 1))
        inside = _body(rewritten(loop.body, redirected.get), target, max(lanes, loop.lanes))
        found += [*before, replace(loop, body=inside), *after]
    return tuple(found)


def _only_clears(first: Statement, store: Store, loop: For) -> bool:
    """In `total = 0; loop; total += partial`, the partial can just be stored."""
    if not isinstance(first, Store) or first.combine or first.predicate is not TRUE or store.combine is None:
        return False
    same_place = first.buffer is store.buffer and first.indices == store.indices
    alone = same_place and [other for other in loop.stores if other.buffer is store.buffer] == [store]
    return alone and first.value is identity_of(store.combine, first.value.dtype)
