"""The trace behind `checkify`. It computes as its parent does, and keeps the first failure in place of raising it.

What it keeps is a flag for each site, of which at most one is true, and the values for each site's message. A program
inside a call, a branch or a loop is traced in the same way, and gives those as further results. A loop carries them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias, TypeVar

from polyad.checkify.failures import (
    Assert,
    CheckError,
    DivisionByZeroError,
    Failure,
    NaNError,
    OOBError,
    Site,
    anywhere,
)
from polyad.control.call import Call, Checkpoint, Placed, Shared
from polyad.control.cond import Cond
from polyad.control.higher_order import HigherOrder, keeping_outputs
from polyad.control.scan import Scan
from polyad.control.while_loop import While
from polyad.core import dtypes
from polyad.core.constants import Constant
from polyad.core.lists import chop
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Program
from polyad.core.size import size_value
from polyad.core.staging import replay, stage_closed
from polyad.core.trace import CustomJvpCall, Trace, under
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.custom.compute import Compute
from polyad.custom.linear_solve import LinearSolve
from polyad.custom.rules import Custom, WithRules
from polyad.diagnostics.lines import current_line
from polyad.primitives.arithmetic import StopGradient
from polyad.primitives.checks import BoundsCheck, Trusted
from polyad.primitives.elementwise import Convert, Scalar, Select, eq, ne, select
from polyad.primitives.gather import Scatter
from polyad.primitives.markers import Marker
from polyad.primitives.slicing import Concatenate
from polyad.primitives.support import Linear
from polyad.primitives.views import broadcast_to, zeros
from polyad.shapes.errors import ShapeError
from polyad.transforms.partial_eval import silenced_program
from polyad.trees import containers

T = TypeVar("T")
Categories: TypeAlias = frozenset[type[CheckError]]

# These only move numbers, so a NaN is laid to what made it or to what next computes with it.
_MOVES = Concatenate, Constant, Convert, Linear, Marker, Scatter, Select, StopGradient
_DIVISIONS = "div", "floor_divide", "rem", "remainder"
_FLAG = ArrayType((), dtypes.BOOL)


class Slot(NamedTuple):
    """Room for a failure: the types of its flag, and of what it shows."""

    site: Site
    types: tuple[ArrayType, ...]


class Failures:
    def __init__(self) -> None:
        self.kept: dict[Slot, list[Value]] = {}
        self.so_far: Value | None = None

    def add(self, failure: Failure) -> None:
        """It counts only if nothing has failed before."""
        site, failed, shown = failure.first()
        slot = Slot(site, (_FLAG, *(x.type._replace(weak=False) for x in shown)))
        if self.so_far is not None:
            failed, self.so_far = failed & ~self.so_far, failed | self.so_far
        else:
            self.so_far = failed
        if (earlier := self.kept.get(slot)) is None:
            self.kept[slot] = [failed, *shown]
        else:
            self.kept[slot] = [failed | earlier[0], *(select(failed, *x) for x in zip(shown, earlier[1:], strict=True))]

    def add_flat(self, slots: Sequence[Slot], values: Sequence[Value]) -> None:
        for slot, (failed, *shown) in zip(slots, chop(values, *(len(slot.types) for slot in slots)), strict=False):
            self.add(Failure(slot.site, failed, shown))

    def flat(self, slots: Iterable[Slot]) -> list[Value]:
        return [x for slot in slots for x in self.kept.get(slot) or map(zeros, slot.types)]


class Checked(NamedTuple):
    """A program that gives its own `results`, and then the arrays of its `slots`."""

    program: Program
    results: int
    slots: list[Slot]

    def run(self, operands: Sequence[Value], failures: Failures) -> list[Value]:
        results, found = chop(replay(self.program, operands), self.results)
        failures.add_flat(self.slots, found)
        return results

    @property
    def unchecked(self) -> Program:
        return keeping_outputs(self.program, [k < self.results for k in range(len(self.program.outputs))])


def with_failures(function: Callable[[], T], categories: Categories) -> tuple[T, Failures]:
    trace = CheckTrace(categories)
    with under(trace):
        return function(), trace.failures


def checked_program(program: Program, categories: Categories) -> Checked:
    def derive() -> Checked:
        def run(*values: Value) -> list[Value]:
            results, failures = with_failures(lambda: replay(program, values), categories)
            slots.extend(failures.kept)
            return results + failures.flat(slots)

        slots: list[Slot] = []
        checked = stage_closed(run, program.input_types)
        for site, types in slots:
            if any(checked.bound_symbols & getattr(size, "symbols", set()) for type in types for size in type.shape):
                raise ShapeError(
                    f"checkify: the check at {site.line} shows an array whose size depends on data, which cannot leave "
                    "its loop or branch. Show a reduction of it."
                )
        return Checked(checked, len(program.outputs), slots)

    return program.derived(("checkify", categories), derive)


def _types(slots: Iterable[Slot]) -> list[ArrayType]:
    return [type for slot in slots for type in slot.types]


class CheckTrace(Trace):
    name = "checkify"
    transparent = True

    def __init__(self, categories: Categories) -> None:
        super().__init__()
        self.categories, self.failures = categories, Failures()

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return call.staged(*operands)

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        with under(self.parent):
            match primitive:
                case HigherOrder():
                    return self._higher_order(primitive, operands)
                case Assert(site):
                    if site.category in self.categories:
                        self.failures.add(Failure(site, operands[0], list(map(StopGradient(), operands[1:]))))
                    return []
                case BoundsCheck() if OOBError in self.categories:
                    self._out_of_bounds(primitive, *operands[:2])
                    return []
                case Trusted(_, (size, window)) if OOBError in self.categories:
                    (index,) = operands
                    self._out_of_bounds(primitive, (index < 0) | (index > size_value(size - window)), index)
                case Scalar(function) if function in _DIVISIONS and DivisionByZeroError in self.categories:
                    self._note(DivisionByZeroError, "division by zero", anywhere(eq(operands[1], 0)))
            results = primitive.bind(*operands)
            if NaNError in self.categories and not isinstance(primitive, _MOVES):
                for x in (x for x in results if dtypes.is_inexact(x.dtype)):
                    self._note(NaNError, f"nan generated by primitive: {primitive.name}", anywhere(ne(x, x)))
            return results

    def _note(self, category: type[CheckError], message: str, failed: Value, *shown: Value) -> None:
        site = Site(category, message, containers(((0,) * len(shown), {}))[1], current_line())
        self.failures.add(Failure(site, failed, shown))

    def _out_of_bounds(self, check: BoundsCheck | Trusted, failed: Value, index: Value) -> None:
        sizes = [broadcast_to(size_value(size), failed.shape) for size in check.sizes]
        self._note(OOBError, f"out-of-bounds indexing: {check.message}", failed, index, *sizes)

    def _checked(self, program: Program) -> Checked:
        return checked_program(program, self.categories)

    def _higher_order(self, primitive: HigherOrder, operands: Sequence[Value]) -> list[Value]:
        if not any(self._checked(program).slots for program in primitive.programs):
            return self._unchecked(primitive).bind(*operands)
        match primitive:
            case Cond(branches):
                return self._cond(list(map(self._checked, branches)), operands)
            case Scan():
                return self._scan(primitive, operands)
            case While():
                return self._while(primitive, operands)
            case Call() if type(primitive) in (Call, Checkpoint, Compute, Placed, Shared):
                return self._call(primitive, operands)
        return self._with_rules(primitive, operands)

    def _unchecked(self, primitive: HigherOrder) -> HigherOrder:
        """Without the checks that this trace keeps from raising. A rule usually calls its function, and so has them."""

        def unchecked(program: Program, categories: Categories = self.categories) -> Program:
            return checked_program(program, categories).unchecked if program.effect else program

        if isinstance(primitive, Custom) and primitive.effect:
            primitive = replace(primitive, rule=primitive.rule.map(unchecked))
        return primitive.map_programs(unchecked)

    def _call(self, call: Call, operands: Sequence[Value]) -> list[Value]:
        checked = self._checked(call.program)
        results, found = chop(call.on(checked.program).bind(*operands), checked.results)
        self.failures.add_flat(checked.slots, found)
        return results

    def _with_rules(self, primitive: HigherOrder, operands: Sequence[Value]) -> list[Value]:
        """Its rules know of no further results. So its program runs once more, where no derivative reaches it."""
        if primitive.effect is Effect.READS:
            raise NotImplementedError("checkify cannot look inside a function that has a custom rule and takes input")
        fixed = list(map(StopGradient(), operands))
        if isinstance(primitive, Call):
            self._call(Call(silenced_program(primitive.program), primitive.sizes), fixed)
        else:
            assert isinstance(primitive, WithRules | LinearSolve)
            program = primitive.program if isinstance(primitive, WithRules) else primitive.solve
            self._checked(silenced_program(program)).run(fixed, self.failures)
        return self._unchecked(primitive).bind(*operands)

    def _cond(self, branches: Sequence[Checked], operands: Sequence[Value]) -> list[Value]:
        slots = list(dict.fromkeys(slot for branch in branches for slot in branch.slots))

        def with_every_slot(branch: Checked) -> Program:
            def run(*values: Value) -> list[Value]:
                return branch.run(values, failures := Failures()) + failures.flat(slots)

            return stage_closed(run, branch.program.input_types)

        results, found = chop(Cond(tuple(map(with_every_slot, branches))).bind(*operands), branches[0].results)
        self.failures.add_flat(slots, found)
        return results

    def _scan(self, scan: Scan, operands: Sequence[Value]) -> list[Value]:
        body = self._checked(scan.program)
        slots, types = body.slots, _types(body.slots)

        def step(*values: Value) -> list[Value]:
            constants, carried, before, slices = chop(values, scan.constants, scan.carried, len(types))
            (failures := Failures()).add_flat(slots, before)
            carried, emitted = scan.body.outputs(body.run([*constants, *carried, *slices], failures))
            return [*carried, *failures.flat(slots), *emitted]

        leading, slices = chop(scan.program.input_types, place := scan.constants + scan.carried)
        program = stage_closed(step, [*leading, *types, *slices])
        loop = Scan(program, scan.constants, scan.carried + len(types), scan.length, scan.reverse)
        results = loop.bind(*operands[:place], *map(zeros, types), *operands[place:])
        carried, found, stacked = chop(results, scan.carried, len(types))
        self.failures.add_flat(slots, found)
        return carried + stacked

    def _while(self, loop: While, operands: Sequence[Value]) -> list[Value]:
        """The condition moves to the end of the body, from where its failures can be carried."""
        body, condition = self._checked(loop.program), self._checked(loop.condition)
        slots = list(dict.fromkeys(body.slots + condition.slots))
        types = [_FLAG, *_types(slots)]

        def step(*values: Value) -> list[Value]:
            constants, carried, (_, *before) = chop(values, loop.constants, loop.carried)
            (failures := Failures()).add_flat(slots, before)
            carried, emitted = loop.body.outputs(body.run([*constants, *carried], failures))
            return [*carried, *condition.run([*constants, *carried], failures), *failures.flat(slots), *emitted]

        inputs = [*loop.program.input_types, *types]
        goes_on = stage_closed(lambda *values: [values[len(operands)]], inputs)
        checked = While(stage_closed(step, inputs), loop.constants, loop.carried + len(types), goes_on, loop.trips)
        results = checked.bind(*operands, *condition.run(operands, self.failures), *map(zeros, types[1:]))
        carried, (_, *found), stacked = chop(results, 1 + loop.carried, len(types))
        self.failures.add_flat(slots, found)
        return carried + stacked
