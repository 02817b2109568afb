"""A whole program as a module: `program(status, inputs, their symbolic sizes, outputs, their sizes)`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from polyad.backends.cpu.emit import probes
from polyad.backends.cpu.emit.frame import Frame, Unit
from polyad.backends.cpu.emit.overflow import check_sizes, shapes_at_risk
from polyad.backends.cpu.emit.statements import emit
from polyad.backends.cpu.llvm.builder import Module, Variable
from polyad.backends.cpu.llvm.operands import BOOL, I64, PTR, Operand
from polyad.backends.cpu.runtime import status
from polyad.compiler.pipeline import lower, to_loops
from polyad.compiler.target import Target
from polyad.core.program import Program
from polyad.ir.tensors import Block
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Polynomial, Shape, Symbol
from polyad.shapes.spec import solve
from polyad.transforms.lower import Rules


class Source(NamedTuple):
    """All that the code of a program is made from, besides the target."""

    block: Block
    inputs: list[Shape]
    outputs: list[Shape]
    guards: Sequence[Guard]
    at_risk: list[tuple[Symbol, list[Shape]]]

    @staticmethod
    def of(program: Program, guards: Sequence[Guard], origins: bool = False, rules: Rules | None = None) -> Source:
        inputs, outputs = ([type.shape for type in types] for types in (program.input_types, program.output_types))
        at_risk = sorted(shapes_at_risk(program).items(), key=lambda pair: pair[0].key)
        return Source(lower(program, rules, origins, whole=False), inputs, outputs, guards, at_risk)


def generate(
    source: Source, target: Target, probed: bool = False, module: Module | None = None, is_standalone: bool = False
) -> Unit:
    """If `probed`, the code measures each of its kernels."""
    procedure = to_loops(source.block, target)
    unit = Unit(target, procedure.functions, module=module or Module(), shapes_at_risk=dict(source.at_risk))
    unit.is_standalone = is_standalone
    if probed:
        bodies = (part.body for part in (procedure, *procedure.functions.values()))
        unit.probed = {kernel: k for k, kernel in enumerate(itertools.chain(*map(probes.kernels_in, bodies)))}
        unit.module.reserve(probes.TABLE, 8 * len(probes.Row._fields) * max(len(unit.probed), 1))
    function = unit.module.function("program", None, [PTR] * 5)
    function.optimize = not procedure.is_glue
    report, inputs, input_sizes, outputs, output_sizes = function.parameters
    frame = Frame(unit, function, report)
    _bind_sizes(frame, source.inputs, input_sizes, source.guards)
    check_sizes(frame, list(frame.sizes))
    for position, buffer in enumerate(procedure.parameters):
        frame.places[buffer] = function.load(PTR, inputs.offset(position, PTR))
    emit(frame, procedure.body)

    slots = []
    for buffer in procedure.results:
        if not isinstance(slot := frame.places[buffer], Variable):
            unit.blocks.append(buffer.bytes)
            frame.reserve(slot := frame.new_slot(), buffer)
            function.copy(slot.get(), frame.pointer(buffer), frame.bytes(buffer))
        slots.append(slot)
    for position, slot in enumerate(slots):
        function.store(outputs.offset(position, PTR), slot.get())
        slot.set(0)
    for position, size in enumerate(itertools.chain(*source.outputs)):
        function.store(output_sizes.offset(position, I64), frame.size(size))
    frame.finish()
    return unit


def _bind_sizes(frame: Frame, inputs: Iterable[Shape], given: Operand, guards: Iterable[Guard]) -> None:
    """Solve the program's symbols from the sizes that arrived, and leave unless everything fits."""
    patterns = [size for shape in inputs for size in shape if isinstance(size, Polynomial)]
    arrived = [Symbol("arrived") for _ in patterns]
    for position, symbol in enumerate(arrived):
        frame.sizes[symbol] = frame.function.load(I64, given.offset(position, I64))
    solution = solve(patterns, arrived)
    frame.sizes.update({symbol: frame.size(value) for symbol, value in solution.items()})
    agreement = [Guard(pattern - size, "==") for pattern, size in zip(patterns, arrived, strict=True)]
    fits = frame.function.operand(1, BOOL)
    for guard in (*(Guard(value, ">=") for value in solution.values()), *agreement, *guards):
        if not guard.at(solution).proved():
            fits &= frame.holds(guard)
    if not fits.known:
        with frame.function.when(~fits):
            frame.fail(status.MISMATCH)
