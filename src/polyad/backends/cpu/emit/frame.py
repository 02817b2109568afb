"""One native function's sizes and storage, and its way out on failure.

A small buffer of fixed size is on the stack, where it often becomes registers. Any other has a *slot*, a
variable that owns a heap block. Inside a loop a slot keeps its block from trip to trip, so a step allocates
nothing, and handing a buffer over swaps two pointers. Every exit passes the one block that frees all slots.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from polyad.backends.cpu.emit.scalars import floor_divide, memory_type
from polyad.backends.cpu.llvm.builder import Function, Module, Variable
from polyad.backends.cpu.llvm.operands import F64, I64, PTR, U8, Operand
from polyad.backends.cpu.runtime import status
from polyad.compiler.target import Target
from polyad.ir.expressions import DType
from polyad.ir.loops import REGISTER_SIZED, Body, Buffer, Perform, Procedure, Statement
from polyad.ir.tensors import Block
from polyad.shapes.atoms import Binary, FloorDiv, Max, Min
from polyad.shapes.bounds import nonnegative
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Atom, Dim, Polynomial, Shape, Symbol, estimate, terms_of
from polyad.threads import cached_property

_MOST_STACK_BUFFER, _MOST_STACK = 4 << 10, 96 << 10
CHUNK_TABLE_BYTES = 8 << 10
_IMPOSSIBLE_BYTES = 1 << 60
# Each exit hands over every slot that is in a register, so with many the code would grow quadratically.
_MOST_SLOTS_IN_REGISTERS = 16

Emit: TypeAlias = Callable[["Frame", Body], None]


class Failure(NamedTuple):
    """It raises `error` of this many of the status's details. If that is not the program's own, pickle can store it."""

    error: Callable[..., Exception]
    details: int


@dataclass
class Unit:
    """A module under construction, and the Python objects that its code refers to by number."""

    target: Target
    procedures: Mapping[Block, Procedure] = field(default_factory=dict)
    names: dict[Procedure, str] = field(default_factory=dict)  # Of those that are defined so far.
    module: Module = field(default_factory=Module)
    failures: list[Failure] = field(default_factory=list)
    allocations: dict[Hashable, int] = field(default_factory=dict)  # Like ones share a failure, and so may their code.
    host_calls: list[Perform] = field(default_factory=list)
    shapes_at_risk: dict[Symbol, list[Shape]] = field(default_factory=dict)  # See `overflow`.
    probed: dict[Statement, int] = field(default_factory=dict)
    is_standalone: bool = False  # Whether it will run where a library is not to be had for the asking.
    blocks: list[Dim] = field(default_factory=list)  # A bound on the bytes of each block that it may hold at once.


def symbolic_sizes(sizes: Iterable[Dim]) -> list[Dim]:
    return [size for size in dict.fromkeys(sizes) if not isinstance(size, int)]


def with_blanks(shape: Shape, sizes: Sequence[Dim]) -> tuple[int, ...]:
    """The shape with `~k` for the symbolic size number k."""
    return tuple(size if isinstance(size, int) else ~sizes.index(size) for size in shape)


def filled_in(shape: Sequence[int], values: Sequence[int]) -> Shape:
    return tuple(size if size >= 0 else values[~size] for size in shape)


def _no_memory(blanks: Sequence[int], dtype: DType, *values: int) -> MemoryError:
    shape = filled_in(blanks, values)
    amount = estimate(*shape, dtype.itemsize) / 2**30
    return MemoryError(f"cannot allocate {amount:,.1f} GiB for an array of shape {shape} and dtype {dtype}")


def is_small(buffer: Buffer) -> bool:
    """Whether it may be on the stack."""
    return isinstance(buffer.bytes, int) and buffer.bytes <= max(_MOST_STACK_BUFFER, REGISTER_SIZED)


class Frame:
    def __init__(self, unit: Unit, function: Function, status: Operand) -> None:
        self.unit, self.function, self.status = unit, function, status
        self.sizes: dict[Symbol, Operand] = {}
        self.places: dict[Buffer, Operand | Variable] = {}
        self._slots: list[Variable] = []
        self._idle: dict[tuple[Dim, DType], list[Operand | Variable]] = defaultdict(list)
        self._kept: dict[Variable, None] = {}  # Freed inside a loop, and still holding their blocks.
        self._stack_bytes = self._loop_depth = 0

    # Sizes and indices.

    def size(self, dim: Dim, other: Callable[[Atom], Operand] | None = None) -> Operand:
        """Evaluate a polynomial. `other` gives the atoms that are neither bound symbols nor arithmetic."""
        if not isinstance(dim, Polynomial):
            return self.function.operand(dim, I64)
        if isinstance(dim, Atom):
            return self._atom(dim, other)
        # Terms are added outermost first, so that the sums of those that an inner loop leaves alone are hoisted.
        terms = [
            math.prod((self._atom(atom, other) for atom in monomial), start=self.function.operand(coefficient, I64))
            for monomial, coefficient in terms_of(dim)
        ]
        terms.sort(key=lambda term: (term.known is not None, term.depth))
        return sum(terms, self.function.operand(0, I64))

    def holds(self, guard: Guard) -> Operand:
        value = self.size(guard.dim)
        return value >= 0 if guard.relation == ">=" else value.eq(0) if guard.relation == "==" else value.ne(0)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Sizes that are bound inside are forgotten afterwards."""
        outer = dict(self.sizes)
        yield
        self.sizes = outer

    def _atom(self, atom: Atom, other: Callable[[Atom], Operand] | None) -> Operand:
        if isinstance(atom, Symbol) and atom in self.sizes:
            return self.sizes[atom]
        if not isinstance(atom, Binary):
            assert other is not None, f"{atom} is not bound"
            return other(atom)
        left, right = self.size(atom.left, other), self.size(atom.right, other)
        if isinstance(atom, Min | Max):
            return left.min(right) if isinstance(atom, Min) else left.max(right)
        if left.known is not None and right.known:
            quotient = self.function.operand(left.known // right.known, I64)
        elif isinstance(atom.right, int) and atom.right > 0 and atom.right.bit_count() == 1 and left.type.lanes == 1:
            quotient = left >> atom.right.bit_length() - 1
        elif nonnegative(atom.left) and nonnegative(atom.right):
            quotient = (left.view("u") / right.max(1).view("u")).view("i")
        else:
            quotient = floor_divide(left, right)
        return quotient if isinstance(atom, FloorDiv) else left - quotient * right

    def bytes(self, buffer: Buffer) -> Operand:
        """The size of a buffer, or one that no allocator will grant if it overflows."""
        exact = buffer.bytes
        if isinstance(exact, int):
            return self.function.operand(min(exact, _IMPOSSIBLE_BYTES), I64)
        rough = math.prod(self.size(size).to(F64) for size in buffer.shape)
        assert isinstance(rough, Operand)
        return (rough < _IMPOSSIBLE_BYTES >> 12).select(self.size(exact), _IMPOSSIBLE_BYTES)

    # Storage.

    def pointer(self, buffer: Buffer) -> Operand:
        place = self.places[buffer]
        return place.get() if isinstance(place, Variable) else place

    @cached_property
    def nowhere(self) -> Operand:
        """A harmless place for lanes that are switched off. It is defined, for checkers such as valgrind."""
        return self.function.null_variable(I64.times(2)).address

    @cached_property
    def chunk_table(self) -> Operand:
        """For one parallel loop after another."""
        return self.function.stack(U8, CHUNK_TABLE_BYTES, 8)

    def new_slot(self) -> Variable:
        self._slots.append(self.function.null_variable())
        return self._slots[-1]

    def _place(self, size: Dim, dtype: DType) -> Operand | Variable:
        # Sharing would keep a small one out of registers, where those of glue cannot be anyway.
        if not isinstance(size, int) or size > REGISTER_SIZED or not self.function.optimize:
            if idle := self._idle[size, dtype]:
                return idle.pop()
            if not isinstance(size, int) or size > min(_MOST_STACK_BUFFER, _MOST_STACK - self._stack_bytes):
                self.unit.blocks.append(size)
                return self.new_slot()
            self._stack_bytes += size
        return self.function.stack(memory_type(dtype), max(1, size // dtype.itemsize), align=64 if size >= 64 else 0)

    def place(self, buffer: Buffer) -> Operand | Variable:
        if buffer not in self.places:
            self.places[buffer] = self._place(buffer.bytes, buffer.dtype)
        return self.places[buffer]

    def allocate(self, buffer: Buffer, growing: bool = False, for_result: bool = False) -> None:
        if isinstance(place := self.place(buffer), Variable) and (not for_result or is_small(buffer)):
            self.reserve(place, self.function.operand(0, I64) if growing else buffer)

    def reserve(self, slot: Variable, wanted: Buffer | Operand, routine: str = "reserve") -> None:
        """Give the slot room for a buffer, or for a number of bytes."""
        if isinstance(wanted, Buffer):
            size, failure = self.bytes(wanted), self._failure(wanted.shape, wanted.dtype)
        else:
            size, failure = wanted, self.function.operand(0, PTR)
        block = self.function.call(f"memory.{routine}", PTR, slot.get(), size, self.status, failure)
        slot.set(block)
        self.function.jump("leave", block.eq(0))

    @cached_property
    def _failure_words(self) -> Operand:
        return self.function.stack(I64, status.WORDS)

    def _failure(self, shape: Shape, dtype: DType) -> Operand:
        """What the allocator is to report if it fails. A few stores ahead of it compile faster than a branch after."""
        function, words, sizes = self.function, self._failure_words, symbolic_sizes(shape)
        key = with_blanks(shape, sizes), dtype
        if (number := self.unit.allocations.setdefault(key, len(self.unit.failures))) == len(self.unit.failures):
            self.unit.failures.append(Failure(functools.partial(_no_memory, *key), len(sizes)))
        function.store(words, function.operand(status.FIRST_FAILURE + number, I64))
        for position, size in enumerate(sizes):
            function.store(words.offset(status.DETAILS + position, I64), self.size(size))
        return words

    def free(self, buffer: Buffer) -> None:
        place = self.places.pop(buffer)
        self._idle[buffer.bytes, buffer.dtype].append(place)
        if isinstance(place, Variable):
            if self._loop_depth:
                self._kept[place] = None
            else:
                self.release(place)

    def release(self, slot: Variable) -> None:
        self.function.run("memory.release", slot.get())
        slot.set(0)

    def move(self, target: Buffer, source: Buffer, swap: bool) -> None:
        a, b, function = self.places[target], self.places[source], self.function
        if isinstance(a, Variable) and isinstance(b, Variable):
            first, second = a.get(), b.get()
            a.set(second)
            b.set(first)
            return
        # One is on the stack, so its size is a constant. The other's is equal, perhaps under another name.
        size = self.bytes(target if isinstance(target.bytes, int) else source)
        a, b = self.pointer(target), self.pointer(source)
        assert isinstance(size.known, int)
        spare = function.stack(U8, max(1, size.known), 8)
        for to, origin in [(spare, a), (a, b), (b, spare)] if swap else [(a, b)]:
            function.copy(to, origin, size)

    @contextmanager
    def looping(self) -> Iterator[None]:
        self._loop_depth += 1
        yield
        self._loop_depth -= 1
        if not self._loop_depth:
            in_use = set(self.places.values())
            for slot in self._kept:
                if slot not in in_use:
                    self.release(slot)
            self._kept.clear()

    # Failure.

    @cached_property
    def burnt(self) -> Variable:
        """The work done since the last poll for an interrupt."""
        return self.function.null_variable(I64)

    def fail(self, code: int, details: Sequence[Operand] = ()) -> None:
        """Leave with a status. If several threads fail, the first is reported."""
        with self.function.when(self.function.compare_and_swap(self.status, status.OK, code)):
            for position, detail in enumerate(details):
                self.function.store(self.status.offset(status.DETAILS + position, I64), detail)
        self.function.jump("leave")

    def fail_when(self, condition: Operand, error: Callable[..., Exception], *details: Operand) -> None:
        """Leave with `error(*details)` if the condition holds."""
        with self.function.when(condition):
            self.fail(status.FIRST_FAILURE + len(self.unit.failures), details)
        self.unit.failures.append(Failure(error, len(details)))

    @cached_property
    def exit_at_nan(self) -> str:
        """The label of a block that leaves with `MET_NAN`, which all the function's tests share."""
        return self.function.fresh("nan")

    def leave_if_failed(self) -> None:
        self.function.jump("leave", self.function.atomic_load(self.status).ne(status.OK))

    def finish(self) -> None:
        if "exit_at_nan" in vars(self):
            self.function.jump("leave")
            self.function.label(self.exit_at_nan)
            self.fail(status.MET_NAN)
        self.function.label("leave")
        get = Variable.get if len(self._slots) <= _MOST_SLOTS_IN_REGISTERS else Variable.get_from_memory
        for slot in self._slots:
            self.function.run("memory.release", get(slot))
