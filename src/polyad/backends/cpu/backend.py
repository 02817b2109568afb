"""This machine's processors as a `Backend`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polyad.backends.cpu.emit.codegen import Source, generate
from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.python.executable import NativeExecutable
from polyad.backends.devices import CPU, Device
from polyad.compiler import pipeline
from polyad.core.program import Program
from polyad.core.values import Concrete, Resident
from polyad.ir.printing import show_block, show_procedure
from polyad.ir.tensors import functions_of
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
    target, source = machine.host(), Source.of(program, guards)
    if form == "tensor":
        _, *functions = blocks = source.block, *functions_of(source.block)
        done = [x if after == "lower" else pipeline.run(pipeline.TENSOR_PASSES, x, target, after) for x in blocks]
        return show_block(done[0], dict(zip(functions, done[1:], strict=True)))
    if form == "loops":
        return show_procedure(pipeline.to_loops(source.block, target, after))
    llvm = str(generate(source, target).module)
    return llvm if form == "llvm" else machine.assembly(llvm, target)
