"""Machine code that is found by a program's structure, for functions that are traced again and again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from polyad.absence.programs import attempt
from polyad.backends.cpu.python.executable import Executable
from polyad.core.hooks import hooks
from polyad.core.program import Program
from polyad.core.values import NDArray
from polyad.dispatch.recent import Recent
from polyad.dispatch.templates import Template, Trace
from polyad.shapes.guards import Guard

# Each live executable holds two memory mappings, of which a process has some 65,000.
MOST_VARIANTS = 256


class Code(NamedTuple):
    """An executable, and the arguments that make it one particular trace."""

    executable: Any
    arguments: list[NDArray]
    new: bool


class SharedCode:
    def __init__(self, compile: Callable[[Program, Sequence[Guard]], Any] = Executable) -> None:
        self._compile = compile
        self._outlines: Recent[list[tuple[Template, Any]]] = Recent(MOST_VARIANTS)

    def find(self, program: Program, guards: Sequence[Guard] = ()) -> Code:
        """Code for the program. If an earlier one had its outline, this compiles what the two have in common."""
        trace = Trace.of(program, guards)
        weakness = tuple(type.weak for type in (*program.input_types, *program.output_types))  # The entry checks it.
        latest = self._outlines.get((trace.outline, weakness), list)
        known = latest[-1:]
        for template, executable in known:
            if template.covers(trace):
                return Code(executable, template.arguments(trace), False)
        template = Template([*(known[0][0].traces if known else ()), trace])
        latest[:] = [(template, executable := self._compile(template.program, template.traces[0].guards))]
        return Code(executable, template.arguments(trace), True)


_outside_jit = SharedCode()


def _run(program: Program, arrays: Sequence[NDArray]) -> list[NDArray]:
    def run(program: Program) -> list[NDArray]:
        executable, arguments, _ = program.derived("code", lambda: _outside_jit.find(program))
        return executable.run([*arguments, *arrays])  # type: ignore[no-any-return]

    return attempt(program, run)


hooks.run_program = _run
