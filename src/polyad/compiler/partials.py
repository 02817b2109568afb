"""Keeping running totals out of memory, and the lanes' totals apart until their loop ends."""

from __future__ import annotations

from polyad.compiler.vectorize import inner_stores
from polyad.shapes.polynomial import estimate, symbols_of
from polyad.tensor.expressions import TRUE, Rewriter, index_variables, indirect_atoms
from polyad.tensor.loops import Buffer, For, Store, nest, scratch_in
from polyad.tensor.tensors import identity_of

# A total with more elements than this is folded across lanes each time, rather than kept per lane.
_MOST_ELEMENTS = 4096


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
        if loop.lanes == 1 and (used or (store.buffer.size == 1 and store.buffer.lanes == lanes)):
            continue
        if estimate(*shape) >= _MOST_ELEMENTS:
            continue
        partial = Buffer(shape, store.buffer.dtype)
        partial.lanes = max(lanes, loop.lanes)
        if used:  # It lives in memory, so make it no wider than one register.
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
