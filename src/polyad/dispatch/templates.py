"""One program for many traces that differ only in their sizes and literals.

`x.sum() / len(x)` has to be traced for each length, but the traces have one *outline*. Two of them show which
sizes and literals vary. A template has a symbol for each varying size and a parameter for each varying
literal, and stands for every trace that is an instance of it, so its code is right for each by construction.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from polyad.core.fingerprint import fingerprint
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Parameter, Program, Term, Var
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import Literal, NDArray, literal
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Dim, Symbol


@functools.cache
def _size_fields(cls: type[Primitive]) -> frozenset[str]:
    """The parameters that hold sizes, as opposed to axes and strides. Their annotations say so."""
    return frozenset(f.name for f in dataclasses.fields(cls) if re.search(r"\b(Dim|Shape)\b", str(f.type)))


def _refill(program: Program, size: Callable[[int], Dim], constant: Callable[[Literal], Term]) -> Program:
    """The program with each int size and each literal replaced, always in the same order."""
    renamed: dict[Var, Var] = {}

    def sizes(part: Any) -> Any:
        return tuple(map(sizes, part)) if type(part) is tuple else size(part) if type(part) is int else part

    def rebuilt(part: Any) -> Any:
        match part:
            case Var():
                if part not in renamed:
                    renamed[part] = Var(rebuilt(part.type))
                return renamed[part]
            case Literal():
                return constant(part)
            case ArrayType():
                return part.with_shape(sizes(part.shape))
            case Equation():
                return Equation(*rebuilt(part[:3]), part.line)  # type: ignore[call-arg]
            case Program():
                return Program(*rebuilt((part.inputs, part.equations, part.outputs)))
            case Primitive() if part.parameters:
                own = _size_fields(cast(Any, type(part)))
                return dataclasses.replace(
                    part, **{k: sizes(v) if k in own else rebuilt(v) for k, v in part.parameters.items()}
                )
        return tuple(map(rebuilt, part)) if type(part) is tuple else part

    return rebuilt(program)  # type: ignore[no-any-return]


class Trace(NamedTuple):
    """A program, taken apart into its outline and what fills that."""

    program: Program
    guards: Sequence[Guard]
    outline: Hashable
    sizes: list[int]
    literals: list[Literal]

    @staticmethod
    def of(program: Program, guards: Sequence[Guard]) -> Trace:
        sizes: list[int] = []
        literals: list[Literal] = []

        def size(found: int) -> int:
            sizes.append(found)
            return max(-2, min(found, 2))  # Sizes of 0 and 1 are structure: they are empty, or broadcast.

        def constant(found: Literal) -> Literal:
            literals.append(found)
            return literal(0, found.dtype)

        return Trace(program, guards, fingerprint((_refill(program, size, constant), *guards)), sizes, literals)


class Template:
    """What all the given traces have in common. The program's first inputs are a trace's `arguments`."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self.traces = traces
        # A slot's history is its value in each trace. Slots with the same history share a symbol or a parameter.
        self._sizes = _groups(zip(*(trace.sizes for trace in traces), strict=True))
        self._literals = _groups(
            zip(*([(x.dtype, x.data.tobytes()) for x in trace.literals] for trace in traces), strict=True)
        )
        first = traces[0]
        symbols = {slot: Symbol("size") for slot in self._sizes if slot is not None}
        parameters = {slot: Parameter(first.literals[slot].type) for slot in self._literals if slot is not None}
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

    def covers(self, trace: Trace) -> bool:
        first = self.traces[0]
        literals, firsts = ([x.data.tobytes() for x in t.literals] for t in (trace, first))
        return _agrees(self._sizes, first.sizes, trace.sizes) and _agrees(self._literals, firsts, literals)

    def arguments(self, trace: Trace) -> list[NDArray]:
        witnesses = [np.empty((abs(trace.sizes[slot]), 0), np.bool_) for slot in self._symbols]
        return [*witnesses, *(trace.literals[slot].data for slot in self._parameters)]


def _groups(histories: Any) -> list[int | None]:
    """For each slot, the first one with the same history; None if it never varied."""
    firsts: dict[Hashable, int] = {}
    return [
        None if len(set(history)) == 1 else firsts.setdefault(history, slot) for slot, history in enumerate(histories)
    ]


def _agrees(groups: Sequence[int | None], fixed: Sequence[Any], found: Sequence[Any]) -> bool:
    return all(found[slot] == (fixed[slot] if group is None else found[group]) for slot, group in enumerate(groups))
