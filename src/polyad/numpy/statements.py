"""What a function's bytecode says of its statements `a += b` and `a.sort()`: whether anything reads their results."""

from __future__ import annotations

import bisect
import dis
import functools
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from types import CodeType
from typing import NamedTuple

from polyad.threads import cached_property

_ENDS = "RETURN", "RAISE", "RERAISE"
_ALWAYS_JUMPS = "JUMP_FORWARD", "JUMP_BACKWARD"
_ACCESS = re.compile("LOAD_FAST_AND_CLEAR|(?:LOAD|STORE)_(?:FAST_BORROW|FAST|NAME|GLOBAL|DEREF|CLOSURE)")

Place = tuple[int, int]  # A line and a column.


class Statement(NamedTuple):
    """Whether its result is never read, and what kind of variable it updates."""

    is_unread: bool = False
    is_of_parameter: bool = False
    is_of_loop_variable: bool = False
    is_borrowed: bool = False  # From Python 3.14, loading a variable need not count as a reference to its value.


class _Step(NamedTuple):
    """An instruction, which loads or stores at most one variable."""

    offset: int
    operation: str
    name: str | None
    jump: int | None
    start: Place
    end: Place

    def covers(self, other: _Step) -> bool:
        return self.start <= other.start <= other.end <= self.end

    def does(self, access: str, name: str | None) -> bool:
        return name is not None and self.name == name and self.operation.startswith(access)


def _span(instruction: dis.Instruction) -> tuple[Place, Place]:
    line, last_line, column, last_column = instruction.positions or dis.Positions()
    return (line or 0, column or 0), (last_line or 0, last_column or sys.maxsize)


def _split(code: CodeType) -> Iterator[_Step]:
    """Newer Pythons join two loads or stores in one instruction, which has the position of the first."""
    found = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    for x, following in zip(found, found[1:] + found[-1:], strict=True):
        if accesses := _ACCESS.findall(x.opname):
            names = x.argval if isinstance(x.argval, tuple) else [x.argval]
            for access, name, source in zip(accesses, names, (x, following), strict=False):
                yield _Step(x.offset, access, name, None, *_span(source))
        else:
            operation = "UPDATE" if x.opname == "BINARY_OP" and x.argrepr.endswith("=") else x.opname
            yield _Step(x.offset, operation, None, x.argval if x.opcode in dis.hasjrel else None, *_span(x))


class _Flow:
    def __init__(self, code: CodeType) -> None:
        self.steps = steps = list(_split(code))
        # A comprehension that is inlined sets a variable aside, and has another of that name.
        for first, aside in [(k, step) for k, step in enumerate(steps) if step.operation == "LOAD_FAST_AND_CLEAR"]:
            for k in range(first, len(steps)):
                if steps[k].name == aside.name and aside.covers(steps[k]):
                    steps[k] = steps[k]._replace(name=None)
        self.offsets = [step.offset for step in steps]
        self._handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        self.loop_variables = set(_loop_variables(steps))

    def _after(self, k: int) -> Iterator[int]:
        step = self.steps[k]
        targets = [step.jump, *(entry.target for entry in self._handlers if entry.start <= step.offset < entry.end)]
        yield from (bisect.bisect_left(self.offsets, target) for target in targets if target is not None)
        if not step.operation.startswith(_ENDS + _ALWAYS_JUMPS):
            yield k + 1

    def _is_read(self, store: int, ignored: Collection[int]) -> bool:
        """Whether some path reads the variable before it is bound again, outside the ignored statements."""
        name = self.steps[store].name
        outlives = self.steps[store].operation != "STORE_FAST" and name not in self.loop_variables
        remaining, seen = [store + 1], set[int]()
        while remaining:
            if (k := remaining.pop()) in seen or (step := self.steps[k]).does("STORE", name):
                continue
            seen.add(k)
            is_read = step.does("LOAD", name) and not any(self.steps[other].covers(step) for other in ignored)
            if is_read or (outlives and step.operation.startswith(_ENDS)):
                return True
            remaining += self._after(k)
        return False

    @cached_property
    def unread(self) -> set[int]:
        """The updates of variables whose results are read by nothing but other such updates."""
        found = {k for k, step in enumerate(self.steps) if step.operation == "UPDATE" and self.steps[k + 1].name}
        while read := {k for k in found if self._is_read(k + 1, found)}:
            found -= read
        return found


def _loop_variables(steps: Sequence[_Step]) -> Iterator[str]:
    in_target = False
    for step in steps:
        in_target = step.operation == "FOR_ITER" or (in_target and step.operation.startswith(("UNPACK", "STORE")))
        if in_target and step.name:
            yield step.name


_flow = functools.lru_cache(16)(_Flow)


@functools.lru_cache(1 << 10)
def statement_at(code: CodeType, offset: int) -> Statement:
    flow = _flow(code)
    # While a call runs, its frame may point at the instruction that prepares it, or just beyond it.
    here = bisect.bisect_right(flow.offsets, offset) - 1
    here += flow.steps[here].operation == "PRECALL"
    step, after = flow.steps[here : here + 2]
    if step.operation != "UPDATE":
        return Statement(is_unread=step.operation.startswith("CALL") and after.operation == "POP_TOP")
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    load = next((x.operation for x in flow.steps if x.does("LOAD", after.name) and step.covers(x)), "")
    kinds = after.name in parameters, after.name in flow.loop_variables
    return Statement(here in flow.unread, *kinds, is_borrowed=load.endswith("BORROW"))
