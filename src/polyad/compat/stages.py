"""JAX's three stages on the way to running a function. Polyad's `lower` is the first two at once."""

from __future__ import annotations

from typing import Any

from polyad import tree
from polyad.api import lowered
from polyad.compat.arrays import with_key_structs
from polyad.compat.equations import ClosedJaxpr
from polyad.compat.programs import are_keys, closed_jaxpr
from polyad.core.staging import Closure
from polyad.trees import Structure


class _Stage:
    def __init__(self, ours: lowered.Lowered) -> None:
        self._ours = ours

    @property
    def out_info(self) -> Any:
        return with_key_structs(self._ours.out_info)

    @property
    def out_tree(self) -> Structure:
        return tree.structure(self.out_info)

    def cost_analysis(self) -> dict[str, int]:
        return self._ours.cost_analysis()


class Compiled(_Stage):
    def __init__(self, ours: lowered.Lowered) -> None:
        super().__init__(ours)
        self._compiled = ours.compile()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def as_text(self) -> str:
        return self._compiled.as_text()


class Lowered(_Stage):
    def as_text(self, dialect: str | None = None, *, debug_info: bool = False, after: str | None = None) -> str:
        return self._ours.as_text(dialect or "program", after=after)

    def compile(self, compiler_options: Any = None) -> Compiled:
        """The options are XLA's, and change no result."""
        return Compiled(self._ours)


class Traced(_Stage):
    @property
    def jaxpr(self) -> ClosedJaxpr:
        variant = self._ours._variant
        program = variant.program.with_sizes(self._ours._sizes)
        return closed_jaxpr(Closure(program, variant.captured), are_keys(variant.result))

    def lower(self, *, lowering_platforms: tuple[str, ...] | None = None) -> Lowered:
        if lowering_platforms not in (None, ("cpu",)):
            raise NotImplementedError(f"polyad lowers for the device that it runs on, not for {lowering_platforms}")
        return Lowered(self._ours)
