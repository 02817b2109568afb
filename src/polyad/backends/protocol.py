"""What the rest of polyad asks of a back end: to compile programs, to place arrays, and to run the one on the other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from polyad.backends.devices import Device
from polyad.core.program import Program
from polyad.core.values import Concrete, NDArray
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Dim, Symbol

# Beyond this, a size costs little for being symbolic.
MOST_SMALL = 16


class Executable(Protocol):
    """Code for a program, at every size. `generated` counts the times that it has had to generate some."""

    generated: int

    def run(self, device: Device, values: Sequence[Concrete]) -> Sequence[Concrete]:
        """The program's outputs, as weak as their types say. The values fit its inputs, but may lie anywhere."""

    def entry(
        self, constants: Sequence[Concrete], bare: bool, patience: NDArray | None = None
    ) -> Callable[..., Any] | None:
        """If there is one, a quicker way in for warm calls, which checks what the user passes by itself.

        It takes the inputs after `constants`, and gives a tuple of `Array`s, or the only one if `bare`. It gives None
        if they do not fit the program and its guards. Each call with a small symbolic size takes one from `patience`,
        an int64, and gives None if that is zero.
        """
        return None


class Backend(Protocol):
    """A module with these members, which `registry` names."""

    FORMS: Sequence[str]

    def devices(self) -> list[Device]:
        """The first is the default. Each has this back end's name as its `backend`."""

    def compile(self, program: Program, guards: Sequence[Guard]) -> Executable:
        """The guards hold on each `run`."""

    def place(self, value: Concrete, device: Device) -> Concrete:
        """The value in the device's memory. That is a `Resident`, unless it is the host's."""

    def text(
        self, form: str, program: Program, guards: Sequence[Guard], sizes: Mapping[Symbol, Dim], after: str | None
    ) -> str:
        """The program in one of `FORMS`, for `as_text`."""
