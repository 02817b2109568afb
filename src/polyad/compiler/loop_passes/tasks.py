"""Work on buffers that has not yet been given loops: what buffer assignment hands to fusion."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from polyad.ir.expressions import Expr, IndexVariable
from polyad.ir.loops import Buffer, Statement, Store, buffer_of
from polyad.shapes.polynomial import Dim, Shape, estimate, symbols_of
from polyad.threads import cached_property


@dataclass(eq=False)
class Sweep:
    """A store for every value of `variables`. If it has an `initial` value, the buffer is first filled with that.

    Fusion gives the variables loops one at a time, and moves them to `bound`.
    """

    variables: list[IndexVariable]
    store: Store
    initial: Expr | None = None
    bound: dict[IndexVariable, Dim] = field(default_factory=dict)

    @cached_property
    def accesses(self) -> dict[Buffer, list[Shape]]:
        found = {self.store.buffer: [self.store.indices]}
        for read in self.store.reads:
            found.setdefault(buffer_of(read), []).append(read.indices)
        return found

    @cached_property
    def reads(self) -> set[Hashable]:
        sizes = [
            *(size for buffer in self.accesses for size in buffer.shape),
            *(variable.extent for variable in self.variables),
        ]
        return set(self.accesses).union(symbols_of(*sizes), *(e.symbols for e in self.store.expressions))

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether it writes each element once, and reads none that it writes."""
        return len(self.accesses[self.store.buffer]) == 1 and all(map(self.owns, self.variables))

    @property
    def writes(self) -> set[Hashable]:
        return {self.store.buffer}

    @property
    def trips(self) -> float:
        return estimate(*(variable.extent for variable in self.variables))

    def owns(self, variable: IndexVariable) -> bool:
        """Whether each value of the variable writes a slab of its own, and together they cover the buffer."""
        axes = zip(self.store.indices, self.store.buffer.shape, strict=True)
        return [size for index, size in axes if index is variable] == [variable.extent]


@dataclass(eq=False)
class Opaque:
    """A finished statement, with the buffers and sizes that it needs and gives."""

    statement: Statement
    reads: set[Hashable]
    writes: set[Hashable]


Task: TypeAlias = Sweep | Opaque
