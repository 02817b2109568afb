"""Keeping running totals out of memory, and the lanes' totals apart until their loop ends."""

from __future__ import annotations

import itertools

from polyad.compiler.loop_passes.vectorize import inner_stores
from polyad.ir.expressions import TRUE, Rewriter, index_variables, indirect_atoms
from polyad.ir.loops import Buffer, For, Statement, Store, buffer_of, nest, scratch_in, stores_in
from polyad.ir.tensors import identity_of
from polyad.shapes.polynomial import Shape, estimate, symbols_of

# A total with more elements than this is folded across lanes each time, rather than kept per lane.
_MOST_ELEMENTS = 4096
# Unless it has at most this many for each trip of the loop, as the forces between pairs of points do.
_MOST_PER_TRIP = 4
# In a scalar loop, a row up to this long gains from a partial if outer lanes must reach it one by one.
_SHORT_ROW = 64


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


def add_partials(loop: For, register_bytes: int, lanes: int = 1) -> None:
    """Give each total that the loop's variable does not move a partial of its own. `lanes` come from outside."""
    private = scratch_in(loop)
    for store, inner in list(inner_stores(loop.body)):
        position = store.buffer.position(store.indices)
        if store.combine is None or store.predicate is not TRUE or store.buffer in private:
            continue
        if loop.variable in symbols_of(position) or any(indirect_atoms(position)):
            continue
        used = [variable for variable in inner if variable in symbols_of(position)]
        shape = tuple(variable.extent for variable in used)
        if not _pays(loop, store.buffer, shape, lanes):
            continue
        partial = Buffer(shape, store.buffer.dtype)
        partial.lanes = max(lanes, loop.lanes)
        if used and loop.lanes > 1:  # It lives in memory, so make it no wider than one register.
            partial.lanes = min(partial.lanes, max(2, register_bytes // partial.dtype.itemsize))
        indices = index_variables("p", shape)
        target = tuple(map(Rewriter(dict(zip(used, indices, strict=True))).index, store.indices))
        loop.partials.append(partial)
        loop.before += nest(indices, Store(partial, indices, identity_of(store.combine, partial.dtype)))
        loop.after += nest(indices, Store(store.buffer, target, partial[indices], store.combine))
        store.buffer, store.indices = partial, tuple(used)
    for statement in loop.body:
        if isinstance(statement, For):
            add_partials(statement, register_bytes, max(lanes, loop.lanes))
    _drop_first_terms(loop.body)


def _drop_first_terms(body: list[Statement]) -> None:
    """In `total = 0; loop; total += partial`, the partial can just be stored, if it has the total's lanes."""
    for first, loop in list(itertools.pairwise(body)):
        if not isinstance(first, Store) or not isinstance(loop, For) or first.combine or first.predicate is not TRUE:
            continue
        merges = [store for store in stores_in([loop]) if store.buffer is first.buffer]
        if len(merges) != 1 or (merge := merges[0]) not in loop.after or merge.indices != first.indices:
            continue
        assert merge.combine is not None
        same_lanes = buffer_of(merge.reads[-1]).lanes == first.buffer.lanes
        if (
            same_lanes
            and merge.value is merge.reads[0]
            and first.value is identity_of(merge.combine, first.value.dtype)
        ):
            merge.combine = None
            body.remove(first)
