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

    def find(self, backend: Backend, program: Program, guards: Sequence[Guard] = ()) -> Code:
        """Code for the program. If an earlier one had its skeleton, this compiles what the two have in common."""
        instance = Instance.of(program, guards)
        weakness = tuple(type.weak for type in (*program.input_types, *program.output_types))  # An entry checks it.
        latest = self._skeletons.get((id(backend), instance.skeleton, weakness), list)
        known = latest[-1:]
        for template, executable in known:
            if template.covers(instance):
                return Code(executable, template.arguments(instance), False)
        template = Template([*(known[0][0].instances if known else ()), instance])
        latest[:] = [(template, executable := backend.compile(template.program, template.instances[0].guards))]
        return Code(executable, template.arguments(instance), True)
