"""What fusion knows of each statement while it works."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from polyad.ir.dependence import accesses
from polyad.ir.expressions import Expr, IndexVariable, Rewriter, extents
from polyad.ir.loops import Buffer, Perform, Statement, Store
from polyad.shapes.polynomial import Dim, Shape, estimate, symbols_of
from polyad.threads import cached_property

# All but sweeps "write" this, which keeps them, and so effects, in their order.
_ORDER = "order"


@dataclass(eq=False)
class Sweeping:
    """A `Sweep` whose variables are getting loops one at a time, and moving to `bound`."""

    variables: list[IndexVariable]
    store: Store
    initial: Expr | None = None
    bound: dict[IndexVariable, Dim] = field(default_factory=dict)

    @cached_property
    def accesses(self) -> dict[Buffer, list[Shape]]:
        return accesses([self.store])

    @cached_property
    def reads(self) -> set[Hashable]:
        return {*self.accesses, *symbols_of(*extents(self.variables)), *self.store.symbols}

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether it writes each element once, and reads none that it writes."""
        return len(self.accesses[self.store.buffer]) == 1 and all(map(self.owns, self.variables))

    @property
    def writes(self) -> set[Hashable]:
        return {self.store.buffer}

    @property
    def trips(self) -> float:
        return estimate(*extents(self.variables))

    def owns(self, variable: IndexVariable) -> bool:
        """Whether each value of the variable writes a slab of its own, and together they cover the buffer."""
        axes = zip(self.store.indices, self.store.buffer.shape, strict=True)
        return [size for index, size in axes if index is variable] == [variable.extent]

    def spills(self, variable: IndexVariable) -> bool:
        return self.store.combine is not None and not self.owns(variable) and any(map(self.owns, self.variables))

    def finished(self) -> Store:
        return self.store.rewritten(Rewriter(dict(self.bound.items())))


class Opaque:
    """Any other statement, with the buffers and sizes that it needs and gives."""

    def __init__(self, statement: Statement) -> None:
        settled = statement.step.settles if isinstance(statement, Perform) else statement.binds
        self.statement = statement
        self.reads: set[Hashable] = {*statement.buffers, *statement.symbols}
        self.writes: set[Hashable] = {_ORDER, *settled, *statement.written}


Task: TypeAlias = Sweeping | Opaque
