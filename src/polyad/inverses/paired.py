"""A call that comes with its inverse, so that running a program backwards never looks inside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from polyad.control.call import Call
from polyad.core.primitive import Batched
from polyad.core.program import Program
from polyad.core.staging import replay
from polyad.core.values import Value
from polyad.primitives.views import mapped
from polyad.shapes.polynomial import Dim, Symbol
from polyad.threads import cached_property
from polyad.transforms.batch import batching_all_but


@dataclass(frozen=True)
class Paired(Call):
    """A call with an `inverse`, which takes all but the last operands, and then the results, to those last."""

    inverse: Program | None = None

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*(program.symbols for program in self.programs))

    @property
    def passed(self) -> Sequence[int | None]:
        """The inverse takes all of the results, so each must stay in use."""
        return ()

    def on(self, program: Program) -> Call:
        return Call(program)

    def invert(self, results: Sequence[Value], *operands: Value | None) -> Sequence[Value | None] | None:
        assert self.inverse is not None
        others = [x for x in operands[: len(operands) - len(self.inverse.outputs)] if x is not None]
        if len(others) + len(results) < len(self.inverse.inputs):
            return [None] * len(operands)
        return [*others, *replay(self.inverse, [*others, *results])]

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        assert self.inverse is not None
        count = len(operands) - len(self.inverse.outputs)
        values = [x.value if k < count else mapped(size, x) for k, x in enumerate(operands)]
        return [Batched(y, True) for y in self.map_programs(batching_all_but(operands[:count], size)).bind(*values)]

    def pruned(self, used: Sequence[bool], operands: int) -> None:  # type: ignore[override]
        """The inverse takes all of the results."""
