"""A program compiled for this machine, and the Python side of calling it."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from polyad.backends.cpu.emit import probes
from polyad.backends.cpu.emit.codegen import generate
from polyad.backends.cpu.emit.frame import Unit
from polyad.backends.cpu.llvm.machine import Target, host
from polyad.backends.cpu.python.entry import make_entry
from polyad.backends.cpu.runtime import linker, memory, pool, status  # noqa: F401 - they register with the linker.
from polyad.compiler.pipeline import to_loops, to_tensors
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.program import Program
from polyad.core.values import Concrete, NDArray, contents
from polyad.ir.loops import Perform, Statement
from polyad.ir.tensors import HostCall
from polyad.primitives.markers import MetNan
from polyad.shapes.guards import Guard
from polyad.threads import without_collections


def to_unit(program: Program, guards: Sequence[Guard], target: Target, probed: bool = False) -> Unit:
    procedure = to_loops(to_tensors(program), target.register_bytes)
    return generate(program, procedure, guards, target.register_bytes, probed)


def clean(data: NDArray, weak: bool) -> Array:
    """The array as native code takes it: contiguous and aligned."""
    if not (data.flags.c_contiguous and data.flags.aligned):
        data = data.copy()
    return Array(Concrete(data.view(dtypes.SUPPORTED[data.dtype]), weak))


class Executable:
    def __init__(self, program: Program, guards: Sequence[Guard] = (), probed: bool = False) -> None:
        # Compiling makes many objects and few cycles, and each full collection would walk the user's whole heap.
        with without_collections():
            unit = to_unit(program, guards, host(), probed)
        self.library, self.generated = linker.load(unit.module)
        self.input_types, self.output_types = program.input_types, program.output_types
        self.failures, self._probed = unit.failures, unit.probed
        self.host_function = functools.partial(_serve, unit.host_calls)
        self._plain: Callable[..., Any] | None = None

    def entry(self, constants: Sequence[NDArray] = (), bare: bool = False) -> Callable[..., Any]:
        """A function from the inputs after `constants` to `Array`s, or to None if they do not fit."""
        return make_entry(
            self.library["program"],
            id(self.host_function),
            self.input_types,
            self.output_types,
            tuple(clean(data, type.weak) for data, type in zip(constants, self.input_types, strict=False)),
            bare,
            functools.partial(_raise, self.failures, (self.library, self.host_function)),
        )

    def run(self, arrays: Sequence[NDArray]) -> list[NDArray]:
        self._plain = self._plain or self.entry()
        results = self._plain(*(clean(data, type.weak) for data, type in zip(arrays, self.input_types, strict=True)))
        return [contents(result._value) for result in results]

    def take_measurements(self) -> dict[Statement, probes.Row]:
        """What the probes have found since this was last called."""
        rows = (ctypes.c_int64 * len(probes.Row._fields) * len(self._probed)).from_address(self.library[probes.TABLE])
        found = {kernel: probes.Row(*row) for kernel, row in zip(self._probed, rows, strict=True)}
        ctypes.memset(rows, 0, ctypes.sizeof(rows))
        return found


def _raise(failures: Sequence[Callable[..., Exception]], kept_alive: object, report: bytes) -> NoReturn:
    words = np.frombuffer(report, np.int64).tolist()
    outcome, details = words[0], words[status.DETAILS :]
    if outcome == status.NO_MEMORY:
        raise MemoryError(f"cannot allocate {details[0] / 2**30:,.1f} GiB of working space")
    if outcome == status.MET_NAN:
        raise MetNan
    raise failures[outcome - status.FIRST_FAILURE](*details)


def _serve(calls: Sequence[Perform], message: bytes) -> None:
    """Run a callback on views of native buffers."""
    table = memoryview(message).cast("q").tolist()
    call, arrays, position = calls[table[0]], [], 1
    assert isinstance(call.step, HostCall)
    for buffer in call.operands + call.results:
        address, *shape = table[position : position + 1 + len(buffer.shape)]
        position += 1 + len(shape)
        raw = (ctypes.c_char * (math.prod(shape) * buffer.dtype.itemsize)).from_address(address)
        arrays.append(np.ndarray(shape, buffer.dtype, memoryview(raw)))
    operands, places = arrays[: len(call.operands)], arrays[len(call.operands) :]
    for place, result in zip(places, call.step.function(operands, [p.shape for p in places]), strict=True):
        place[...] = result
