"""How the trips of a loop depend on each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from polyad.ir.expressions import IndexVariable, Source, indirect_atoms
from polyad.ir.loops import Buffer, Counted, Statement, Store, Vector, buffer_of, walk
from polyad.shapes.bounds import in_range
from polyad.shapes.polynomial import Shape, Symbol, split_multiples, symbols_of


def accesses(stores: Iterable[Store]) -> dict[Buffer, list[Shape]]:
    """The indices at which each buffer is written or read."""
    found: dict[Buffer, list[Shape]] = defaultdict(list)
    for store in stores:
        found[store.buffer].append(store.indices)
        for read in store.reads:
            found[buffer_of(read)].append(read.indices)
    return dict(found)


def are_apart(places: list[Shape], variable: IndexVariable, changing: Collection[Symbol | Source]) -> bool:
    """Whether different values of the variable reach different elements, whatever is `changing` meanwhile.

    That is the inner variables, and the buffers that are written. An index that is read from one of those may differ
    on each trip, and yet not mention the variable.
    """
    for first, *others in zip(*places, strict=True):
        if others.count(first) == len(others):
            stride, rest = (1, 0) if first is variable else split_multiples(first, variable)
            needed = [*symbols_of(rest), *(read.source for atom in indirect_atoms(rest) for read in atom.value.reads)]
            if isinstance(stride, int) and stride != 0 and not any(x is variable or x in changing for x in needed):
                return True
            if (
                stride != 0
                and not any(x is variable or x in changing for x in symbols_of(stride))
                and in_range(rest, stride)
            ):
                return True
    return False


def shared_writes(loop: Statement, variable: IndexVariable) -> dict[Buffer, str | None]:
    """The buffers in which several trips may store to one element, or one may read what another stores.

    Each comes with its combiner if the trips only combine into it, so that their order does not matter.
    """
    places, own = accesses(loop.stores), set(loop.allocated)
    inner = [statement.variable for statement in walk([loop]) if isinstance(statement, Counted | Vector)]
    combiners: dict[Buffer, list[str | None]] = defaultdict(list)
    for store in loop.stores:
        combiners[store.buffer].append(store.combine)
    changing: set[Symbol | Source] = {*inner, *combiners}
    return {
        buffer: found[0] if found.count(found[0]) == len(places[buffer]) else None
        for buffer, found in combiners.items()
        if buffer not in own and not are_apart(places[buffer], variable, changing)
    }
