"""A function that a program invokes, and the call of it.

It takes the status, the sizes in its parameters' shapes, its parameters, and the places for its results. For a large
result, or a large parameter that it may overwrite, it gets the caller's slot, to fill or swap as it does its own.
"""

from __future__ import annotations

from collections.abc import Iterable

from polyad.backends.cpu.emit.frame import Emit, Frame, Unit, is_small
from polyad.backends.cpu.llvm.builder import Function, Variable
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand
from polyad.ir.loops import Buffer, Perform, Procedure
from polyad.ir.tensors import Invoke
from polyad.shapes.polynomial import Symbol, symbols_of


def _sizes(procedure: Procedure) -> list[Symbol]:
    return sorted(symbols_of(*(size for x in procedure.parameters for size in x.shape)), key=lambda symbol: symbol.key)


def _by_slot(procedure: Procedure) -> Iterable[bool]:
    written = [*(x in procedure.donated for x in procedure.parameters), *[True] * len(procedure.results)]
    return (w and not is_small(x) for w, x in zip(written, procedure.parameters + procedure.results, strict=True))


def call(frame: Frame, statement: Perform, emit: Emit) -> None:
    assert isinstance(statement.step, Invoke)
    unit, procedure = frame.unit, frame.unit.procedures[statement.step.function]
    if procedure not in unit.names:
        unit.names[procedure] = _define(unit, procedure, emit)

    def passed(buffer: Buffer, by_slot: bool) -> Operand:
        return frame.places[buffer].address if by_slot else frame.pointer(buffer)  # type: ignore[union-attr]

    places = map(passed, statement.operands + statement.results, _by_slot(procedure))
    frame.function.run(unit.names[procedure], frame.status, *map(frame.size, _sizes(procedure)), *places)
    frame.leave_if_failed()


def _define(unit: Unit, procedure: Procedure, emit: Emit) -> str:
    sizes, count = _sizes(procedure), len(procedure.parameters)
    types = [PTR, *[I64] * len(sizes), *[PTR] * (count + len(procedure.results))]
    function = Function(unit.module, "function", None, types)
    function.optimize = not procedure.is_glue
    frame, given = Frame(unit, function, function.parameters[0]), function.parameters[1 + len(sizes) :]
    frame.sizes.update(zip(sizes, function.parameters[1:], strict=False))
    places = [
        Variable(function, PTR, x) if by_slot else x for x, by_slot in zip(given, _by_slot(procedure), strict=True)
    ]
    frame.places.update(zip(procedure.parameters, places, strict=False))
    moved = {}
    for result, place in zip(procedure.results, places[count:], strict=True):
        if result.fits_registers or result in procedure.donated:
            moved[result] = Buffer(result.shape, result.dtype)
        frame.places[moved.get(result, result)] = place
    emit(frame, procedure.body)
    for result, theirs in moved.items():
        frame.move(theirs, result, swap=False)
    frame.finish()
    return unit.module.add(function)
