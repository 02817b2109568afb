"""An elementwise formula that picks among several forms, as one primitive.

Transposing a `select` sends a zero back through the form that was not picked, where it may meet an infinite slope.
Forward mode just drops that form's tangent. So each partial derivative is taken forwards, through the formula, and
is a function of the same kind. Its product with the tangent is all that is transposed, and a slope that is zero
there is a plain zero, which does not hide an infinite one before it.

Unlike a `composite`, the formula is lowered on whole arrays. It may sum over an axis of its own, and what depends
only on a scalar operand is computed once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from polyad.control.derived import types_of
from polyad.core.dead_code import prune
from polyad.core.primitive import Dual
from polyad.core.staging import stage_closed
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import Tensor
from polyad.primitives.elementwise import Rule
from polyad.primitives.formulas import Composite, Formula
from polyad.primitives.support import broadcast_shapes
from polyad.primitives.views import broadcast_to, full, tangent_of
from polyad.transforms.jvp import jvp
from polyad.transforms.lower import lower_program

_MOST_OPERANDS = 4


def slope_of(formula: Formula, position: int) -> Formula:
    """The partial derivative of an elementwise formula."""

    def slope(*operands: Value) -> Value:
        duals = [Dual(x, full(x.type, 1) if k == position else None) for k, x in enumerate(operands)]
        return tangent_of(jvp(lambda *xs: [formula(*xs)], duals)[0])

    return slope


def slopes_of(formula: Formula, *positions: int) -> dict[int, Formula]:
    return {position: slope_of(formula, position) for position in positions}


class Piecewise:
    """A function of floats of one dtype, which also serves as a decorator.

    `slopes` has, by the operand's position, the partial derivatives that a better formula gives, and None for an
    operand that is not differentiated. A mixed derivative starts from the first of them that it involves. `numpy`
    may give the same values more quickly outside `jit`. A formula that need not see `whole` arrays compiles faster.
    """

    def __init__(
        self,
        formula: Formula,
        slopes: Mapping[int, Formula | None] | None = None,
        *,
        name: str = "",
        whole: bool = True,
        numpy: Callable[..., Any] | None = None,
    ) -> None:
        self.formula, self.slopes, self.whole, self.numpy = formula, slopes or {}, whole, numpy
        self.name = name or formula.__name__.lstrip("_")

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *operands: Value) -> Value:
        return Partial(self, ())(*operands)

    def derivative(self, taken: Sequence[int]) -> Formula:
        formula, rest = self.formula, list(taken)
        for position, slope in self.slopes.items():
            if slope is not None and position in rest:
                formula = slope
                rest.remove(position)
                break
        return functools.reduce(slope_of, rest, formula)


@dataclass(frozen=True)
class Partial(Composite):
    """The derivative of a piecewise function, in each operand as often as its position is in `taken`."""

    function: Piecewise
    taken: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.function.name

    def formula(self, *operands: Value) -> Value:
        shape = broadcast_shapes(self.name, *(x.shape for x in operands))
        return broadcast_to(self.function.derivative(self.taken)(*operands), shape)

    def evaluate(self, *operands: NDArray) -> Any:
        return (self.function.numpy if self.function.numpy and not self.taken else super().evaluate)(*operands)

    def lower(self, *operands: Tensor) -> Tensor:
        if not self.function.whole:
            return super().lower(*operands)
        program = stage_closed(lambda *xs: [self.formula(*xs)], types_of(operands))
        return lower_program(prune(program), operands)[0]

    def rules(self) -> Sequence[Rule | None]:
        return [self._rule(k) if self.function.slopes.get(k, True) else None for k in range(_MOST_OPERANDS)]

    def _rule(self, position: int) -> Rule:
        slope = Partial(self.function, tuple(sorted((*self.taken, position))))
        return lambda t, r, *operands: t * slope(*operands)
