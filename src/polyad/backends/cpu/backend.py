"""This machine's processors as a `Backend`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polyad.backends.cpu.emit.codegen import generate
from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.python.executable import NativeExecutable
from polyad.backends.devices import CPU, Device
from polyad.compiler import pipeline
from polyad.core.program import Program
from polyad.core.values import Concrete, Resident
from polyad.ir.printing import show_block, show_procedure
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Dim, Symbol

FORMS: Sequence[str] = "tensor", "loops", "llvm", "asm"


def devices() -> list[Device]:
    return [CPU]


def compile(program: Program, guards: Sequence[Guard]) -> NativeExecutable:
    return NativeExecutable(program, guards)


def place(value: Concrete, device: Device) -> Concrete:
    return Concrete(value.data, value.weak) if isinstance(value, Resident) else value


def text(form: str, program: Program, guards: Sequence[Guard], sizes: Mapping[Symbol, Dim], after: str | None) -> str:
    target = machine.host()
    if form == "tensor":
        block = pipeline.lower(program)
        return show_block(block if after == "lower" else pipeline.run(pipeline.TENSOR_PASSES, block, target, after))
    if form == "loops":
        return show_procedure(pipeline.to_loops(pipeline.lower(program), target, after))
    llvm = str(generate(program, guards, target).module)
    return llvm if form == "llvm" else machine.assembly(llvm, target)
