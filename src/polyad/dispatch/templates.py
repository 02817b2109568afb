"""One program for many traces that differ only in their sizes, literals and callbacks.

`x.sum() / len(x)` has to be traced for each length, but the traces have one *skeleton*. Two of them show which
sizes and literals vary. A template has a symbol for each varying size and an input for each varying
literal, and stands for every trace that is an instance of it, so its code is right for each by construction.
A callback's function counts as a literal, its ticket.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polyad.core.fingerprint import fingerprint
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import Concrete, Literal, literal
from polyad.dispatch.tickets import by_ticket, ticket
from polyad.primitives.callbacks import Callback
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Dim, Symbol


def _refill(program: Program, size: Callable[[int], Dim], constant: Callable[[Literal], Term]) -> Program:
    """The program with each int size and each literal replaced, always in the same order.

    A literal may become an input of the whole. Then each program on the way to it takes that as an input too.
    """
    renamed: dict[Var, Var] = {}

    def sizes(part: Any) -> Any:
        return tuple(map(sizes, part)) if type(part) is tuple else size(part) if type(part) is int else part

    def rebuilt(part: Any, needed: dict[Var, None]) -> Any:
        match part:
            case Var():
                if part not in renamed:
                    renamed[part] = Var(rebuilt(part.type, needed))
                return renamed[part]
            case Literal():
                if isinstance(term := constant(part), Var):
                    needed[term] = None
                return term
            case ArrayType():
                return part.with_shape(sizes(part.shape))
            case Equation():
                inside: dict[Var, None] = {}
                primitive, (operands, results) = rebuilt(part.primitive, inside), rebuilt(part[1:3], needed)
                if isinstance(part.primitive, Callback):
                    own = ticket(part.primitive, program)
                    if (term := rebuilt(own, needed)) is not own:
                        primitive, operands = by_ticket(primitive), (term, *operands)
                if inside:
                    needed.update(inside)
                    primitive, operands = primitive.with_constants(tuple(inside), operands)
                return Equation(primitive, operands, results, part.line)
            case Program():
                return Program(*rebuilt((part.inputs, part.equations, part.outputs), needed))
            case Primitive() if part.parameters:
                sized, given = part.size_parameters, part.parameters.items()
                return replace(part, **{k: sizes(v) if k in sized else rebuilt(v, needed) for k, v in given})
        return tuple(rebuilt(x, needed) for x in part) if type(part) is tuple else part

    return rebuilt(program, {})  # type: ignore[no-any-return]


class Instance(NamedTuple):
    """A program, taken apart into its skeleton and what fills that."""

    program: Program
    guards: Sequence[Guard]
    skeleton: Hashable
    sizes: list[int]
    literals: list[Literal]

    @staticmethod
    def of(program: Program, guards: Sequence[Guard]) -> Instance:
        sizes: list[int] = []
        literals: list[Literal] = []

        def size(found: int) -> int:
            sizes.append(found)
            return max(-2, min(found, 2))  # Sizes of 0 and 1 are structure: they are empty, or broadcast.

        def constant(found: Literal) -> Literal:
            literals.append(found)
            return literal(0, found.dtype)

        return Instance(program, guards, fingerprint((_refill(program, size, constant), *guards)), sizes, literals)


class Template:
    """What all the given traces have in common. The program's first inputs are a trace's `arguments`."""

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.instances = instances
        # A slot's history is its value in each instance. Slots with the same history share a symbol or an input.
        self._sizes = _groups([instance.sizes for instance in instances])
        self._literals = _groups([[(x.dtype, x.data.tobytes()) for x in instance.literals] for instance in instances])
        first = instances[0]
        symbols = {slot: Symbol("size") for slot in self._sizes if slot is not None}
        parameters = {slot: Var(first.literals[slot].type) for slot in self._literals if slot is not None}
        self._symbols, self._parameters = list(symbols), list(parameters)
        sizes, literals = iter(self._sizes), iter(self._literals)

        def size(found: int) -> Dim:
            slot = next(sizes)
            return found if slot is None else symbols[slot] * (1 if found > 0 else -1)

        def constant(found: Literal) -> Term:
            slot = next(literals)
            return found if slot is None else parameters[slot]

        general = _refill(first.program, size, constant) if symbols or parameters else first.program
        witnesses = [Var(witness_type(symbol)) for symbol in symbols.values()]
        self.program = general.with_inputs([*witnesses, *parameters.values(), *general.inputs])

    def covers(self, instance: Instance) -> bool:
        first = self.instances[0]
        literals, firsts = ([x.data.tobytes() for x in t.literals] for t in (instance, first))
        return _agrees(self._sizes, first.sizes, instance.sizes) and _agrees(self._literals, firsts, literals)

    def arguments(self, instance: Instance) -> list[Concrete]:
        witnesses = [Concrete(np.empty((abs(instance.sizes[slot]), 0), np.bool_), False) for slot in self._symbols]
        return [*witnesses, *(instance.literals[slot] for slot in self._parameters)]


def _groups(rows: Sequence[Sequence[Hashable]]) -> list[int | None]:
    """For each slot, the first one with the same history; None if it never varied."""
    firsts: dict[Hashable, int] = {}
    histories = enumerate(zip(*rows, strict=True))
    return [None if len(set(history)) == 1 else firsts.setdefault(history, slot) for slot, history in histories]


def _agrees(groups: Sequence[int | None], fixed: Sequence[Any], found: Sequence[Any]) -> bool:
    return all(found[slot] == (fixed[slot] if group is None else found[group]) for slot, group in enumerate(groups))
