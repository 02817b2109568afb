"""Calling LAPACK on each matrix of a batch: layouts, workspaces and failure.

LAPACK takes everything by reference, keeps matrices by columns and overwrites them. So a driver takes a copy of
its operand, calls a routine, and copies out the results. It is written for one example, and sees no batch.

A library's integers may have 32 bits or 64, and the same code serves both. Each gets a 64-bit word, whose first half
has the same value, since machines are little-endian. Only an array of them has two layouts; see `Example.positions`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from polyad.backends.cpu.emit.frame import Frame, Unit
from polyad.backends.cpu.emit.scalars import memory_type
from polyad.backends.cpu.llvm.builder import Variable, function_of
from polyad.backends.cpu.llvm.operands import BOOL, F64, I32, I64, PTR, U8, Like, Operand, Type
from polyad.backends.cpu.runtime import pool
from polyad.ir.loops import Buffer
from polyad.shapes.polynomial import Dim, product

_LETTERS = {("f", 32): "s", ("f", 64): "d", ("c", 64): "c", ("c", 128): "z"}
_LARGEST_COUNT = 2**31 - 1
# OpenBLAS starts no threads for sides up to the first, so ours share the batch. It has buffers for so many callers.
_LONGEST_SHARED, _MOST_CALLERS = 60, 64
# Cubes of sides that take some 20 microseconds.
_CHUNK_WORK = 10_000


def _uncountable(size: int) -> Exception:
    what = "a side of a matrix, or the workspace to factor it,"
    return ValueError(f"{what} has {size} elements, and BLAS and LAPACK take at most {_LARGEST_COUNT}")


@dataclass(frozen=True)
class Matrix:
    """Dense storage, by rows unless it is `by_columns`. A vector is one row."""

    start: Operand
    element: Type
    rows: Operand
    columns: Operand
    by_columns: bool = False

    @property
    def leading(self) -> Operand:
        return self.rows if self.by_columns else self.columns

    def _address(self, i: Like, j: Like) -> Operand:
        return self.start.offset(self.leading * j + i if self.by_columns else self.leading * i + j, self.element)

    def __getitem__(self, index: tuple[Like, Like]) -> Operand:
        return function_of(self.start).load(self.element, self._address(*index))

    def __setitem__(self, index: tuple[Like, Like], value: Operand) -> None:
        function_of(self.start).store(self._address(*index), value)


class Work(NamedTuple):
    """Stands for two arguments, a workspace and its length, which the routine is first asked for."""

    element: Type


class Example:
    """What a driver works with. Its scratch arrays keep their blocks from one example to the next.

    If it `does_without`, the run time's own routine must serve.
    """

    def __init__(self, frame: Frame, element: Type, does_without: bool) -> None:
        self.frame, self.function, self.element, self.does_without = frame, frame.function, element, does_without
        self.is_complex, self.work = element.kind == "c", Work(element)
        self.failed = self.function.variable(BOOL, 0)

    def scratch(self, count: Operand, element: Type) -> Operand:
        slot = self.frame.new_slot()
        self.frame.reserve(slot, count.max(1) * (element.bits // 8))
        return slot.get()

    def matrix(self, rows: Operand, columns: Operand) -> Matrix:
        return Matrix(self.scratch(rows * columns, self.element), self.element, rows, columns, by_columns=True)

    def fill(self, target: Matrix, element: Callable[[Operand, Operand], Operand]) -> None:
        with self.function.loop(0, target.rows) as i, self.function.loop(0, target.columns) as j:
            target[i, j] = element(i, j)

    def copy(self, target: Matrix, source: Matrix) -> Matrix:
        if target.by_columns == source.by_columns:
            self.function.copy(target.start, source.start, target.rows * target.columns * (target.element.bits // 8))
        else:
            self.fill(target, lambda i, j: source[i, j])
        return target

    def by_columns(self, source: Matrix) -> Matrix:
        return self.copy(self.matrix(source.rows, source.columns), source)

    @contextmanager
    def positions(self, target: Matrix) -> Iterator[Operand]:
        """Zeroed room for a routine to write positions in, which are then copied to the target, a row of int32.

        They count from 1, so the second half of the first word is zero just if each has a word to itself.
        """
        function, words = self.function, self.scratch(target.columns, I64)
        with function.loop(0, target.columns) as k:
            function.store(words.offset(k, I64), function.operand(0, I64))
        yield words
        step = function.load(I32, words.offset(1, I32)).eq(0).to(I64) + 1
        self.fill(target, lambda _, j: function.load(I32, words.offset(j * step, I32)))

    def fail_if(self, condition: Operand) -> None:
        self.failed.set(self.failed.get() | condition)

    @contextmanager
    def if_finite(self, a: Matrix) -> Iterator[None]:
        """Skip the body, and fail, if there is an infinity or a NaN. LAPACK may print or never return on one."""
        with self.function.loop(0, a.rows * a.columns) as k:
            x = self.function.load(a.element, a.start.offset(k, a.element))
            self.fail_if(~((abs(x.parts()[0]) + abs(x.parts()[1]) if self.is_complex else abs(x)) < math.inf))
        with self.function.when(~self.failed.get()):
            yield

    def require_countable(self, count: Operand) -> None:
        """BLAS and LAPACK usually count in 32 bits."""
        self.frame.fail_when(count > _LARGEST_COUNT, _uncountable, count)

    def _by_reference(self, argument: Any) -> list[Operand]:
        variable = self.function.variable
        match argument:
            case Matrix():
                return [argument.start, *self._by_reference(argument.leading.max(1))]
            case str():
                return [variable(U8, ord(argument)).address]
            case float():
                return [variable(self.element, argument).address]
            case Operand(type=type):
                return [argument if type == PTR else variable(I64, argument.to(I64)).address]
        return [variable(I64, argument).address]

    def _run(self, library: str, name: str, arguments: Sequence[Any]) -> None:
        routine = f"{library}.{_LETTERS[self.element.kind, self.element.bits]}{name}"
        # Fortran takes the length of each string after the other arguments.
        lengths = [self.function.operand(1, I64) for argument in arguments if isinstance(argument, str)]
        self.function.run(routine, *(word for argument in arguments for word in self._by_reference(argument)), *lengths)

    def blas(self, name: str, *arguments: Any) -> None:
        self._run("blas", name, arguments)

    def lapack(self, name: str, *arguments: Any, may_fail: bool = True) -> None:
        """Call a routine. A matrix stands for its address and leading dimension, and `info` is added."""
        info = self.function.variable(I64, 0)

        def run(workspaces: dict[int, tuple[Operand, Like]]) -> None:
            given = [word for k, argument in enumerate(arguments) for word in workspaces.get(k, (argument,))]
            self._run("lapack", name, [*given, info.address])

        answers = {k: Variable(self.function, x.element) for k, x in enumerate(arguments) if isinstance(x, Work)}
        if answers:  # They hold for every example.
            with self.function.when(~(has_asked := self.function.null_variable(BOOL)).get()):
                for answer in answers.values():
                    answer.set(0)
                run({k: (answer.address, -1) for k, answer in answers.items()})
                has_asked.set(1)
        run({k: self._workspace(answer) for k, answer in answers.items()})
        if may_fail:
            self.fail_if(info.get().ne(0))

    def _workspace(self, answer: Variable) -> tuple[Operand, Operand]:
        """The length comes as a float, which may have been rounded down."""
        length = (self.function.load(answer.type.part, answer.address).to(F64) * (1 + 2.0**-22)).to(I64)
        self.require_countable(length)
        return self.scratch(length, answer.type), length.max(1)

    def stand_in(self, result: Matrix, empty: Operand) -> None:
        """What a result is when nothing could be computed."""
        if result.element.kind == "i":
            self.fill(result, lambda _, j: j.to(I32))
            return
        values: list[Any] = [0, 1, complex(math.nan, math.nan) if result.element.kind == "c" else math.nan]
        zero, one, nan = (self.function.operand(value, result.element) for value in values)
        self.fill(result, lambda i, j: empty.select(i.eq(j).select(one, zero), nan))


def _most_scratch(buffers: Sequence[Buffer], batch_axes: int) -> Dim:
    """In bytes: copies of the arrays, and LAPACK's workspaces, which are a few matrices or some panels of one."""
    rows, columns = buffers[0].shape[-2:]
    copies = sum((product(buffer.shape[batch_axes:]) for buffer in buffers), 0)
    return (2 * copies + 10 * rows * columns + 400 * (rows + columns) + 20_000) * buffers[0].dtype.itemsize


@dataclass(frozen=True)
class Driver:
    """Calls `body(example, *matrices, *options)` for each example that is not empty. The first are `operands`.

    It becomes a function of its own, which all the calls in a program share.
    """

    body: Callable[..., None]
    operands: int = 1
    # The longest side of a real matrix for which the run time has a routine.
    own: int = 0

    def __call__(self, frame: Frame, *arguments: Any) -> None:
        *buffers, options = arguments
        batch, elements = buffers[0].shape[:-2], [memory_type(buffer.dtype) for buffer in buffers]
        is_small = all(isinstance(side, int) and side <= self.own for side in buffers[0].shape[-2:])
        does_without = frame.unit.is_standalone and is_small and elements[0].kind == "f" and self.own > 0
        name = "_".join(map(str, [self.body.__name__, buffers[0].dtype, *options, does_without]))
        if name not in frame.unit.module.functions:
            self._define(frame.unit, name, elements, (does_without, options))
        frame.unit.blocks += [] if does_without else [_most_scratch(buffers, len(batch))]
        words = [frame.status, frame.size(product(batch))]
        for buffer in buffers:
            words += [frame.pointer(buffer), *map(frame.size, (1, *buffer.shape[len(batch) :])[-2:])]
        frame.function.run(name, *words)
        frame.leave_if_failed()

    def _define(self, unit: Unit, name: str, elements: Sequence[Type], options: Sequence[Any]) -> None:
        """name(status, examples, then the address, rows and columns of each array)"""
        function = unit.module.function(name, None, [PTR, I64, *[PTR, I64, I64] * len(elements)])
        status, count, *words = function.parameters
        side = functools.reduce(Operand.max, [*words[1::3], *words[2::3]])
        chunks = (side <= _LONGEST_SHARED).select(count * (side * side * side + 500) / _CHUNK_WORK, 1)
        pool.share(
            count, chunks.min(_MOST_CALLERS), functools.partial(self._run, unit, elements, options), status, words
        )

    def _run(self, unit: Unit, elements: Sequence[Type], options: Sequence[Any], *passed: Any) -> None:
        first, stop, status, words = passed
        function, (does_without, options) = function_of(status), options
        example = Example(Frame(unit, function, status), elements[0], does_without)
        with function.loop(first, stop) as position:
            matrices = [
                Matrix(start.offset(position * rows * columns, element), element, rows, columns)
                for element, start, rows, columns in zip(elements, words[::3], words[1::3], words[2::3], strict=True)
            ]
            empty = function.operand(0, BOOL)
            for given in matrices[: self.operands]:
                example.require_countable(given.rows.max(given.columns))
                empty |= (given.rows * given.columns).eq(0)
            example.failed.set(empty)
            with function.when(~empty):
                self.body(example, *matrices, *options)
            with function.when(example.failed.get()):
                for result in matrices[self.operands :]:
                    example.stand_in(result, empty)
        example.frame.finish()
