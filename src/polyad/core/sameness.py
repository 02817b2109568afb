"""Whether two traces of a function compute the same, whatever the order of their equations and of their sums.

Each value gets a number that stands for how it is computed, and so the two are the same if their results' numbers are.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import random
from collections.abc import Hashable, Sequence
from typing import Any

from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Equation, Program, Term
from polyad.core.values import Concrete, Literal, Value
from polyad.shapes.polynomial import Dim, Polynomial, Symbol, substitute

_IN_ANY_ORDER = frozenset(["add", "mul", "max", "min", "and", "or"])


class _Numbering:
    def __init__(self) -> None:
        # Numbers are random and long, so that the total of several tells which they are.
        self.numbers = collections.defaultdict[Hashable, int](functools.partial(random.Random(0).getrandbits, 128))
        self.totals: dict[tuple[Primitive, int], int] = {}
        self.symbols = collections.defaultdict[int, Symbol](lambda: Symbol("size"))
        self.bound: dict[Symbol, Dim] = {}

    def of_value(self, x: Value) -> int:
        return self.numbers[(x.type, x.data.tobytes()) if isinstance(x, Concrete) else x]

    def of_program(self, program: Program, given: Sequence[int], depth: int = 0) -> int:
        """`given` are the numbers of its first inputs. The others go by position."""
        others = [self.numbers["input", depth, k] for k in range(len(program.inputs) - len(given))]
        known = dict[Term, int](zip(program.inputs, [*given, *others], strict=False))

        def use(terms: Sequence[Term]) -> list[int]:
            return [self.of_value(term) if type(term) is Literal else known[term] for term in terms]

        history, checks = 0, set[int]()
        for equation in program.equations:
            number = self.of_equation(equation, use(equation.operands), depth)
            if equation.primitive.effect > Effect.RAISES:
                number = history = self.numbers["after", history, number]
            elif equation.primitive.effect:
                checks.add(number)
            if (symbol := equation.primitive.binds) is not None:
                self.bound[symbol] = self.symbols[number]
            results = [number, *(self.numbers["result", k, number] for k in range(1, len(equation.results)))]
            known.update(zip(equation.results, results, strict=False))
        return self.numbers[history, frozenset(checks), *use(program.outputs)]

    def of_equation(self, equation: Equation, operands: list[int], depth: int) -> int:
        primitive = equation.primitive
        if isinstance(name := getattr(primitive, "function", None), str) and name in _IN_ANY_ORDER:
            total = sum(self.totals.get((primitive, number), number) for number in operands)
            self.totals[primitive, number := self.numbers[primitive, total]] = total
            return number
        given = operands[primitive.handed_on]
        del operands[primitive.handed_on]

        def key(part: Any) -> Hashable:
            match part:
                case Polynomial():
                    return None if part is primitive.binds else substitute(part, self.bound)
                case tuple():
                    return tuple(map(key, part))
                case Program():
                    return self.of_program(part, given, depth + 1)
                case Primitive():
                    return type(part), *(key(getattr(part, f.name)) for f in dataclasses.fields(part) if f.compare)
            # Each trace makes its own callbacks, so all that can be compared is how their arguments are arranged.
            return getattr(part, "arrangement", None) if callable(part) else part

        return self.numbers[key(primitive), *operands]


def same_computation(*closures: tuple[Program, Sequence[Value]]) -> bool:
    """Of programs whose first inputs are the values that come with them."""
    numbering = _Numbering()
    return len({numbering.of_program(program, [*map(numbering.of_value, given)]) for program, given in closures}) == 1
