"""What higher-order primitives, those that hold programs, have in common."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from polyad.core.dead_code import prune
from polyad.core.lists import chop, opposite
from polyad.core.primitive import Accumulator, Dual, Effect, Primitive
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.runner import run_compiled
from polyad.core.staging import Closure
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.primitives.markers import Settle
from polyad.threads import cached_property

T = TypeVar("T")
Stage = Callable[[Primitive, Sequence[Value]], list[Value]]


def bind_now(primitive: Primitive, operands: Sequence[Value]) -> list[Value]:
    return primitive.bind(*operands)


class Recording(NamedTuple):
    """A `real` primitive with further results, its `records`, and one that takes those too and can run `again`."""

    real: HigherOrder
    again: HigherOrder
    records: list[ArrayType]


@dataclasses.dataclass(frozen=True)
class HigherOrder(Primitive):
    multiple_results: ClassVar[bool] = True

    @cached_property
    def programs(self) -> list[Program]:
        fields = [value if isinstance(value, tuple) else (value,) for value in self.parameters.values()]
        return [part for field in fields for part in field if isinstance(part, Program)]

    @property
    def bodies(self) -> Sequence[Program]:
        """The programs that it runs, as opposed to those that it holds for transformations."""
        return self.programs

    @property
    def first_stack(self) -> int | None:
        """If it is a loop, where its stacked results begin."""
        return None

    def recording(self) -> Recording | None:
        """None, if all its results must be stored. See `records`."""
        return None

    def repeatable_results(self, count: int) -> Sequence[bool]:
        """Which of its results can be made again, leaving out a loop's carried values."""
        return [self.recording() is not None] * count

    def apart(self, operands: Sequence[Value], taped: Sequence[bool], stage: Stage = bind_now) -> list[Value]:
        """`bind`, but the chosen ones of those come from another primitive, which can run any number of times."""
        recording = self.recording()
        assert recording
        real, again, _ = recording
        results, records = chop(real.bind(*operands), len(taped))
        return merge(taped, compress(results, opposite(taped)), compress(stage(again, [*operands, *records]), taped))

    def map_programs(self, change: Callable[[Program], Program]) -> Self:
        def changed(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(changed, value))
            return change(value) if isinstance(value, Program) else value

        return dataclasses.replace(self, **{name: changed(value) for name, value in self.parameters.items()})

    def map_bodies(self, change: Callable[[Program], Program]) -> Self:
        return self.map_programs(lambda program: change(program) if program in self.bodies else program)

    def with_constants(self, new: tuple[Var, ...], operands: tuple[Term, ...]) -> tuple[Self, tuple[Term, ...]]:
        """This primitive and its operands, with further first inputs for each program. It can only be lowered."""
        place, taking = self.handed_on.start or 0, self.map_programs(lambda p: p.with_inputs(new + p.inputs))
        counts = {name: count + len(new) for name, count in self.parameters.items() if name in ("constants", "closed")}
        return dataclasses.replace(taking, **counts), (*operands[:place], *new, *operands[place:])

    @property
    def effect(self) -> Effect:
        return max(program.effect for program in self.programs)

    @property
    def depth(self) -> int:
        return 1 + max(program.depth for program in self.programs)

    @property
    def weight(self) -> int:
        return 1 + sum(program.weight for program in self.programs)

    @property
    def makes_tangents(self) -> bool:
        return any(program.derived("leaks", functools.partial(_leaks_tangents, program)) for program in self.programs)

    @property
    def passed(self) -> Sequence[int | None]:
        """For each result that is simply an operand, which one."""
        return ()

    def bind(self, *operands: Value) -> list[Value]:
        """What only passes through stays the value that it was, so that a loop around can tell that it is unchanged."""
        results = super().bind(*operands)
        for k, position in enumerate(self.passed if context.trace.compiling else ()):
            if position is not None and operands[position].type.weak == results[k].type.weak:
                results[k] = operands[position]
        return results

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return run_compiled(self, operands)


def passed_inputs(program: Program) -> list[int | None]:
    """For each output that is an input, which one."""

    def find() -> list[int | None]:
        positions: dict[Term, int] = {var: position for position, var in enumerate(program.inputs)}
        return list(map(positions.get, program.outputs))

    return program.derived("passed", find)


def _leaks_tangents(program: Program) -> bool:
    """Whether a derivative begins in here and does not end, as when an outer one saves its tangents as residuals."""
    tangents: set[Term] = set()
    for primitive, operands, results, _ in program.equations:
        if not isinstance(primitive, Settle) and (primitive.makes_tangents or not tangents.isdisjoint(operands)):
            tangents.update(results)
    return not tangents.isdisjoint(program.outputs)


def all_equations(program: Program) -> Iterator[Equation]:
    """Those of the programs inside it too, each program once however often it is called."""
    waiting, seen = [program], {program}
    for holder in waiting:
        for equation in holder.equations:
            yield equation
            for inner in equation.primitive.programs if isinstance(equation.primitive, HigherOrder) else ():
                waiting += [inner] * (inner not in seen)
                seen.add(inner)


def sharing_constants(closures: Sequence[Closure]) -> tuple[list[Program], list[Value]]:
    """Programs that all take everything that any of them closed over."""
    constants = list(dict.fromkeys(value for closure in closures for value in closure.captured))
    programs = []
    for program, captured in closures:
        own = dict(zip(captured, program.inputs, strict=False))
        inputs = [own.get(value) or Var(value.type) for value in constants]
        programs.append(program.with_inputs([*inputs, *program.inputs[len(captured) :]]))
    return programs, constants


def check_operands(expected: Sequence[ArrayType], operands: Sequence[ArrayType]) -> None:
    assert all(a.matches(b) for a, b in zip(expected, operands, strict=True)), (expected, operands)


def either(rows: Iterable[Sequence[bool]]) -> list[bool]:
    return list(map(any, zip(*rows, strict=True)))


def merge(flags: Sequence[bool], if_false: Iterable[T], if_true: Iterable[T]) -> list[T]:
    """Undo a partition by `flags`."""
    sources = iter(if_false), iter(if_true)
    return [next(sources[flag]) for flag in flags]


def perturbed_of(operands: Sequence[Dual]) -> list[bool]:
    return [operand.tangent is not None for operand in operands]


def flatten_duals(operands: Sequence[Dual]) -> list[Value]:
    """The primals, then the tangents that are not zero: what `jvp_program` takes."""
    return [operand.primal for operand in operands] + [t for _, t in operands if t is not None]


def keeping_outputs(program: Program, used: Sequence[bool]) -> Program:
    return program.derived(("keep", tuple(used)), lambda: prune(program.with_outputs(compress(program.outputs, used))))


def keeping_inputs(program: Program, needed: Sequence[bool]) -> Program:
    if all(needed):
        return program
    return program.derived(("take", tuple(needed)), lambda: program.with_inputs(compress(program.inputs, needed)))


def thread_sums(
    operands: Sequence[Value | Accumulator],
    cotangents: Sequence[Value | None],
    run: Callable[[list[bool], list[bool], list[bool], list[Value]], Sequence[Value]],
) -> None:
    """Transpose a call: pass it the sums so far, so that it can add to them in place.

    `run` gets the flags that `transpose_program` takes, and the operands of the program that it gives.
    """
    linear = [isinstance(operand, Accumulator) for operand in operands]
    totals = [operand.take() if isinstance(operand, Accumulator) else None for operand in operands]
    values = [x for x in (*operands, *totals, *cotangents) if isinstance(x, Value)]
    results = run(linear, [t is not None for t in totals], [c is not None for c in cotangents], values)
    for accumulator, result in zip(compress(operands, linear), results, strict=True):
        assert isinstance(accumulator, Accumulator)
        accumulator.add(result)
