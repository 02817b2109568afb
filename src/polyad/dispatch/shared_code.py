"""Code that is found by a program's structure, for functions that are traced again and again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from polyad.backends.protocol import Backend, Executable
from polyad.core.program import Program
from polyad.core.values import Concrete
from polyad.dispatch.recent import Recent
from polyad.dispatch.templates import Instance, Template
from polyad.shapes.guards import Guard

# Each live executable holds two memory mappings, of which a process has some 65,000.
MOST_VARIANTS = 256


class Code(NamedTuple):
    """An executable, and the first arguments, which make it one particular trace."""

    executable: Executable
    arguments: Sequence[Concrete]
    is_new: bool


class SharedCode:
    def __init__(self) -> None:
        self._skeletons: Recent[list[tuple[Template, Executable]]] = Recent(MOST_VARIANTS)
        # Most functions only ever have one program, so the first is not taken apart until a second comes.
        self._first: list[tuple[Backend, Program, Sequence[Guard], Executable]] | None = None

    def _latest(self, backend: Backend, instance: Instance) -> list[tuple[Template, Executable]]:
        types = *instance.program.input_types, *instance.program.output_types
        weakness = tuple(type.weak for type in types)  # An entry checks it.
        return self._skeletons.get((id(backend), instance.skeleton, weakness), list)

    def find(self, backend: Backend, program: Program, guards: Sequence[Guard] = ()) -> Code:
        """Code for the program. If an earlier one had its skeleton, this compiles what the two have in common."""
        if self._first is None:
            self._first = [(backend, program, guards, executable := backend.compile(program, guards))]
            return Code(executable, [], True)
        waiting, self._first = self._first, []
        for first_backend, first, first_guards, executable in waiting:
            instance = Instance.of(first, first_guards)
            self._latest(first_backend, instance)[:] = [(Template([instance]), executable)]
        latest = self._latest(backend, instance := Instance.of(program, guards))
        known = latest[-1:]
        for template, executable in known:
            if template.covers(instance):
                return Code(executable, template.arguments(instance), False)
        template = Template([*(known[0][0].instances if known else ()), instance])
        latest[:] = [(template, executable := backend.compile(template.program, template.instances[0].guards))]
        return Code(executable, template.arguments(instance), True)
