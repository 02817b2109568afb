"""Numbers that are equal for primitives and programs that lower alike."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from polyad.control.higher_order import HigherOrder
from polyad.core.primitive import Primitive
from polyad.core.program import Program, Term, Var
from polyad.core.values import Literal
from polyad.shapes.polynomial import Dim, Symbol


def exactly(literal: Literal) -> Hashable:
    return literal.data.dtype, literal.data.tobytes()


class Structures:
    def __init__(self) -> None:
        self._numbers = defaultdict[Hashable, int](itertools.count().__next__)
        self._programs: dict[Program, int] = {}
        self._symbols = defaultdict[Hashable, Symbol](lambda: Symbol("size"))

    def of_primitive(self, primitive: Primitive) -> int:
        if isinstance(primitive, HigherOrder):
            return self._numbers[primitive.name, self._of_parameter(tuple(primitive.parameters.values()))]
        return self._numbers[primitive]

    def _of_parameter(self, part: Any) -> Hashable:
        if type(part) is Program:
            if part not in self._programs:
                self._programs[part] = self.of_program(part, exactly, part.depth)
            return self._programs[part]
        # A function here is a rule or a policy, and what lowers is the programs.
        return tuple(map(self._of_parameter, part)) if type(part) is tuple else None if callable(part) else part

    def of_program(self, program: Program, of_literal: Callable[[Literal], Hashable], level: int) -> int:
        """The sizes that it binds may have any names. No program inside it has the same `level`."""
        places = dict[Term, int](zip(program.inputs, itertools.count()))
        bound: dict[Symbol, Dim] = {}

        def use(terms: tuple[Term, ...]) -> list[Hashable]:
            return [places[term] if type(term) is Var else of_literal(term) for term in terms]  # type: ignore[arg-type]

        parts: list[Hashable] = [*program.input_types]
        for primitive, operands, results, _ in program.equations:
            if (symbol := primitive.binds) is not None:
                bound[symbol] = self._symbols[level, len(bound)]
            parts.append((self.of_primitive(primitive.with_sizes(bound) if bound else primitive), *use(operands)))
            for var in results:
                places[var] = len(places)
        return self._numbers[*parts, *use(program.outputs)]
