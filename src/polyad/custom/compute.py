"""One operator in index notation, as a call whose insides are never stored.

Its program has arrays with an axis for every index, summed ones included. They vanish when compiled, so the
call runs compiled even outside `jit`, and a derivative computes them again rather than saving them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from polyad.control.call import Call
from polyad.control.cond import Cond
from polyad.control.deferred import evaluate
from polyad.control.higher_order import HigherOrder, all_equations
from polyad.control.scan import LoopPrimitive
from polyad.core.dead_code import prune
from polyad.core.primitive import Primitive
from polyad.core.program import Program, Term
from polyad.core.staging import replay, stage, stage_closed
from polyad.core.trace import context, under
from polyad.core.values import NDArray, Value
from polyad.custom.rules import Custom
from polyad.primitives.checks import WrapCheck
from polyad.shapes.polynomial import estimate
from polyad.transforms.grid import GridTrace
from polyad.transforms.partial_eval import Flags, PartialEval, partial_eval_program, recompute

# NumPy takes about a millisecond per operation on arrays of this size, where compiling takes some twenty.
MOST_INTERPRETED = 1 << 16


def _largest(terms: Iterable[Term]) -> float:
    return max((estimate(*term.type.shape) for term in terms), default=0)


class Compute(Call):
    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        made = (var for equation in self.program.equations for var in equation.results)
        if context.interpreting or _largest(made) <= MOST_INTERPRETED:
            return evaluate(lambda *values: replay(self.program, values), operands)
        return super().evaluate(*operands)

    def stages(self, unknown: Flags, invariant: Flags) -> tuple[PartialEval, Call]:
        limit = _largest([*self.program.inputs, *self.program.outputs])
        stages = partial_eval_program(self.program, unknown, invariant=invariant)
        stages = recompute(stages, lambda equation: _largest(equation.results) > limit)
        return stages, self.on(stages.second)


class BodyTrace(GridTrace):
    """Holds the reads in a body's branches and loops to the body's rules, although they were recorded without it."""

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if isinstance(primitive, HigherOrder) and self.owns_any(operands) and any(map(_may_wrap, primitive.programs)):
            primitive = _with_strict_reads(primitive, [self.own(x) is not None for x in operands])
        return super().process(primitive, operands)


def _may_wrap(program: Program) -> bool:
    return any(isinstance(equation.primitive, WrapCheck) for equation in all_equations(program))


def _strict(program: Program, indexed: Sequence[bool]) -> tuple[Program, list[bool]]:
    """The program as a body with no axes of its own, and which outputs come from the `indexed` inputs."""
    reached: list[bool] = []
    # A read that was moved out of a loop has left its check behind, which no `where` in here can discard.
    others = (e.operands for e in program.equations if not isinstance(e.primitive, WrapCheck))
    unread = set[Term](program.inputs).difference(*others)
    left = [e.operands[2] for e in program.equations if isinstance(e.primitive, WrapCheck) and e.operands[2] in unread]
    checked, count = program.with_outputs([*program.outputs, *left]), len(program.outputs)

    def run(*values: Value) -> list[Value]:
        trace = BodyTrace()
        with under(trace):
            outputs = replay(checked, [trace.lifted(x) if f else x for x, f in zip(values, indexed, strict=True)])
            reached.extend(trace.own(x) is not None for x in outputs[:count])
            return trace.finish(outputs)[:count]

    return stage_closed(run, program.input_types), reached


def _with_strict_reads(primitive: HigherOrder, indexed: list[bool]) -> HigherOrder:
    if isinstance(primitive, LoopPrimitive):
        indexed, _ = primitive.body.settle(indexed, lambda flags: _strict(primitive.body.program, flags)[1])
    elif isinstance(primitive, Cond):
        indexed = indexed[1:]
    elif not isinstance(primitive, Call | Custom):
        return primitive
    return primitive.map_programs(lambda program: _strict(program, indexed[: len(program.inputs)])[0])


def as_one_operator(function: Callable[[], Sequence[Value]], name: str) -> list[Value]:
    program, captured = stage(function, [], name)
    return Compute(prune(program)).bind(*captured)
