"""One operator in index notation, as a call whose insides are never stored.

Its program has arrays with an axis for every index, summed ones included. They vanish when compiled, so the
call runs compiled even outside `jit`, and a derivative computes them again rather than saving them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from polyad.control.call import Call
from polyad.control.deferred import evaluate
from polyad.core.dead_code import prune
from polyad.core.program import Term
from polyad.core.staging import replay, stage
from polyad.core.trace import context
from polyad.core.values import NDArray, Value
from polyad.shapes.polynomial import estimate
from polyad.transforms.linearize import Halves, recompute, split_program

# NumPy takes about a millisecond per operation on arrays of this size, where compiling takes some twenty.
MOST_INTERPRETED = 1 << 16


def _largest(terms: Iterable[Term]) -> float:
    return max((estimate(*term.type.shape) for term in terms), default=0)


@dataclass(frozen=True)
class Compute(Call):
    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        made = (var for equation in self.program.equations for var in equation.results)
        if context.interpreting or _largest(made) <= MOST_INTERPRETED:
            return evaluate(lambda *values: replay(self.program, values), operands)
        return super().evaluate(*operands)

    def halves(self, unknown: Sequence[bool]) -> tuple[Halves, Call]:
        limit = _largest([*self.program.inputs, *self.program.outputs])
        halves = recompute(split_program(self.program, unknown), lambda equation: _largest(equation.results) > limit)
        return halves, self.on(halves.second)


def as_one_operator(function: Callable[[], Sequence[Value]], name: str) -> list[Value]:
    program, captured = stage(function, [], name)
    return Compute(prune(program)).bind(*captured)
