"""The three functions that a header declares.

The main one checks what it is given, and runs the program. That leaves its results in blocks of its own, which are
copied out only if it succeeded. So a failure writes nothing, and an output may overlap an input.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polyad.backends.cpu.emit.frame import Frame, Unit
from polyad.backends.cpu.emit.overflow import as_float
from polyad.backends.cpu.emit.scalars import memory_type
from polyad.backends.cpu.export import interface, standalone
from polyad.backends.cpu.export.interface import Interface, Problem, parts_of
from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.backends.cpu.llvm.operands import BOOL, F64, I32, I64, PTR, U8, Operand, Type
from polyad.backends.cpu.runtime import status
from polyad.compiler.target import Target
from polyad.core.types import ArrayType
from polyad.limits import MOST_ELEMENTS
from polyad.shapes.polynomial import Dim, product

_MOST_BYTES = 1 << 60


class Form(NamedTuple):
    """A compiled form of the program: its name, the export's status for each of its own, and the blocks it may hold."""

    function: str
    statuses: Sequence[int]
    blocks: Sequence[Dim]


class Entry:
    """The program takes the `constants` and then the inputs, and a size for each symbolic axis among its `types`."""

    def __init__(self, signature: Interface, types: Sequence[ArrayType], constants: Sequence[bytes], target: Target):
        self.signature, self.types, self.unit = signature, types, Unit(target)
        self.module = self.unit.module
        self.constants = [self.module.constant(raw) for raw in constants]

    def define(self, forms: Sequence[Form], problems: Sequence[Problem]) -> Module:
        """A later form runs if the one before has met a NaN."""
        self._define_workspace(forms)
        self._define_main(forms)
        self._define_error(problems)
        return self.module

    def _frame(self, name: str, result: Type, further: Sequence[Type]) -> Frame:
        function = self.module.function(name, result, [*[I64] * len(self.signature.sizes), *further])
        frame = Frame(self.unit, function, function.operand(0, PTR))
        frame.sizes.update(zip(self.signature.sizes, function.parameters, strict=False))
        return frame

    def _unless_sizes_fit(self, frame: Frame, result: int) -> None:
        """Products are taken in floats first, so that nothing that follows can wrap round."""

        def require(conditions: Sequence[Operand]) -> None:
            with frame.function.when(~functools.reduce(operator.and_, conditions, frame.function.operand(1, BOOL))):
                frame.function.give(result)

        shapes = [leaf.type.shape for leaf in (*self.signature.inputs, *self.signature.outputs)]
        one = frame.function.operand(1, F64)
        spans = [math.prod((abs(as_float(frame, size)).max(1) for size in shape), start=one) for shape in shapes]
        require([(size >= 0) & (size <= MOST_ELEMENTS) for size in frame.sizes.values()])
        require([span <= MOST_ELEMENTS for span in spans])
        require([frame.size(size) >= 0 for shape in shapes for size in shape])
        require([frame.holds(guard) for guard in self.signature.guards])

    def _define_workspace(self, forms: Sequence[Form]) -> None:
        frame = self._frame(f"{self.signature.name}_workspace", I64, [])
        self._unless_sizes_fit(frame, 0)
        totals = [sum((size + standalone.OVERHEAD for size in form.blocks), standalone.OVERHEAD) for form in forms]
        sizes = [(as_float(frame, x) < _MOST_BYTES).select(frame.size(x), _MOST_BYTES) for x in totals]
        frame.function.give(functools.reduce(Operand.max, sizes).max(standalone.OVERHEAD))

    def _define_main(self, forms: Sequence[Form]) -> None:
        signature = self.signature
        taken = [
            [PTR] if leaf.type.shape else list(map(memory_type, parts_of(leaf.type.dtype))) for leaf in signature.inputs
        ]
        frame = self._frame(signature.name, I32, [*itertools.chain(*taken), *[PTR] * (len(signature.outputs) + 1)])
        function, remaining = frame.function, iter(frame.function.parameters[len(signature.sizes) :])
        self._unless_sizes_fit(frame, interface.BAD_SIZE)
        inputs = [_in_memory(function, list(itertools.islice(remaining, len(types)))) for types in taken]
        *outputs, workspace = remaining
        for leaf, start in zip((*signature.inputs, *signature.outputs), inputs + outputs, strict=True):
            is_bad = start.eq(0) | (start.to(I64) & parts_of(leaf.type.dtype)[0].itemsize - 1).ne(0)
            with function.when(is_bad & frame.size(product(leaf.type.shape)).ne(0)):
                function.give(interface.BAD_POINTER)

        size = function.call(f"{signature.name}_workspace", I64, *frame.sizes.values())
        report = function.stack(I64, status.WORDS)
        function.store(
            report.offset(status.POLL, I64), function.address(self.module.function("never.stop", None, [PTR]).name)
        )
        given = function.pack([*map(function.address, self.constants), *inputs])
        sizes = function.pack([frame.size(size) for t in self.types for size in t.shape if not isinstance(size, int)])
        results = function.stack(PTR, len(outputs) + 1)
        shapes = function.stack(I64, sum(leaf.type.ndim for leaf in signature.outputs) + 1)
        outcome = function.variable(I32)
        for form in forms:
            function.store(report, function.operand(status.OK, I64))
            function.store(report.offset(status.CONTEXT, I64), arena := standalone.open_arena(workspace, size))
            function.run(form.function, report, given, sizes, results, shapes)
            standalone.release_tables(arena)
            table = function.address(self.module.constant(np.array(form.statuses, "<i4").tobytes()))
            outcome.set(function.load(I32, table.offset(own := function.load(I64, report), I32)))
            function.jump("ran", own.ne(status.MET_NAN))
        function.label("ran")
        with function.when(outcome.get().eq(interface.OK)):
            for position, (leaf, start) in enumerate(zip(signature.outputs, outputs, strict=True)):
                block = function.load(PTR, results.offset(position, PTR))
                with function.when((count := frame.size(product(leaf.type.shape))).ne(0)):
                    function.copy(start, block, count * leaf.type.dtype.itemsize)
                function.run("memory.release", block)
        function.give(outcome.get())

    def _define_error(self, problems: Sequence[Problem]) -> None:
        function = self.module.function(f"{self.signature.name}_error", PTR, [I32])
        texts = [text.encode(errors="replace") + b"\0" for text in (*(p.message for p in problems), "unknown status")]
        starts = np.array(list(itertools.accumulate(map(len, texts), initial=0)), "<i8")
        words, table = (function.address(self.module.constant(raw)) for raw in (b"".join(texts), starts.tobytes()))
        number = function.parameters[0].to(I64)
        number = ((number >= 0) & (number < len(problems))).select(number, len(problems))
        function.give(words.offset(function.load(I64, table.offset(number, I64)), U8))


def _in_memory(function: Function, passed: Sequence[Operand]) -> Operand:
    """The address of an argument. A scalar, which comes by value, is put on the stack."""
    if passed[0].type == PTR:
        return passed[0]
    place = function.stack(passed[0].type, len(passed), 16)
    for position, part in enumerate(passed):
        function.store(place.offset(position, part.type), part)
    return place
