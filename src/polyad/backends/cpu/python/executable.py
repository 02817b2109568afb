"""A program compiled for this machine, and the Python side of calling it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from polyad.backends.cpu.emit import probes
from polyad.backends.cpu.emit.codegen import Source, generate
from polyad.backends.cpu.emit.frame import Failure, Unit
from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.python import host, libraries, linker
from polyad.backends.cpu.python.entry import make_entry
from polyad.backends.cpu.runtime import status
from polyad.backends.devices import Device
from polyad.backends.protocol import Executable
from polyad.compiler import pipeline
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.program import Program
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray
from polyad.ir.digest import digest
from polyad.ir.loops import Statement
from polyad.ir.tensors import HostCall
from polyad.primitives.markers import MetNan
from polyad.shapes.guards import Guard
from polyad.threads import cached_property, without_collections


def _clean(value: Concrete, wanted: ArrayType) -> Array:
    """The array as native code takes it: contiguous and aligned."""
    data = value.data
    if not (data.flags.c_contiguous and data.flags.aligned):
        data = data.copy()
        if type(value) is Concrete:  # A view, such as `ones` gives, is copied just once.
            value.data = data
    return Array(Concrete(data.view(dtypes.SUPPORTED[data.dtype]), wanted.weak))


def _notes(unit: Unit, functions: Sequence[Callable[..., Any]]) -> tuple[Any, Any]:
    """The unit's failures and callbacks, with the program's own `functions` by number."""
    numbers = {id(function): k for k, function in enumerate(functions)}
    failures = [(numbers.get(id(error), error), details) for error, details in unit.failures]
    calls = [
        (
            numbers[id(step.function)],
            [(len(x.shape), x.dtype) for x in call.operands + call.results],
            len(call.operands),
        )
        for call in unit.host_calls
        if isinstance(step := call.step, HostCall)
    ]
    return failures, calls


class NativeExecutable(Executable):
    """Its code is found by a digest of the lowered program, so a hit runs none of the passes after lowering."""

    def __init__(self, program: Program, guards: Sequence[Guard] = (), probed: bool = False) -> None:
        # Compiling makes many objects and few cycles, and each full collection would walk the user's whole heap.
        with without_collections():
            source = Source.of(program, guards, origins=probed)
            key, functions = digest(source, [name for name, *_ in pipeline.TENSOR_PASSES + pipeline.LOOP_PASSES])
            unit = generate(source, machine.host(), probed) if probed or pipeline.checking else None
            if unit:  # The passes have had to run, and may not be the usual ones.
                key, self._probed = key + str(unit.module), unit.probed

            def code() -> linker.Code:
                with linker.compiling(module := unit.module if unit else Module()) as finish:
                    return finish(_notes(unit or generate(source, machine.host(), False, module), functions))

            self.library, self.generated = linker.load(key, code, libraries.address)
        self.input_types, self.output_types = program.input_types, program.output_types
        failures, calls = self.library.notes
        self.failures = [Failure(functions[e] if isinstance(e, int) else e, details) for e, details in failures]
        calls = [host.HostFunction(functions[number], *rest) for number, *rest in calls]
        self.host_function = functools.partial(host.serve, calls)

    def entry(self, constants: Sequence[Concrete], bare: bool, patience: NDArray | None = None) -> Callable[..., Any]:
        return make_entry(
            self.library["program"],
            id(self.host_function),
            self.input_types,
            self.output_types,
            tuple(map(_clean, constants, self.input_types)),
            bare,
            patience,
            functools.partial(_raise, self.failures, (self.library, self.host_function)),
        )

    @cached_property
    def _plain(self) -> Callable[..., Any]:
        return self.entry((), bare=False)

    def run(self, device: Device, values: Sequence[Concrete]) -> list[Concrete]:
        results = self._plain(*map(_clean, values, self.input_types))
        assert results is not None, "compiled code declined the arguments that it was traced for"
        return [result._value for result in results]

    def take_measurements(self) -> dict[Statement, probes.Row]:
        """What the probes have found since this was last called."""
        rows = (ctypes.c_int64 * len(probes.Row._fields) * len(self._probed)).from_address(self.library[probes.TABLE])
        found = {kernel: probes.Row(*row) for kernel, row in zip(self._probed, rows, strict=True)}
        ctypes.memset(rows, 0, ctypes.sizeof(rows))
        return found


def _raise(failures: Sequence[Failure], kept_alive: object, report: bytes) -> NoReturn:
    words = np.frombuffer(report, np.int64).tolist()
    outcome, details = words[0], words[status.DETAILS :]
    if outcome == status.NO_MEMORY:
        raise MemoryError(f"cannot allocate {details[0] / 2**30:,.1f} GiB of working space")
    if outcome == status.MET_NAN:
        raise MetNan
    error, count = failures[outcome - status.FIRST_FAILURE]
    raise error(*details[:count])
