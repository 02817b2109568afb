"""A program that stores its tapes, and raises `OverBudget` in time if they would not fit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import compress

from polyad.compiler.tapes.sizes import at_once, possible_tapes, tapes_inside, tapes_of, with_products
from polyad.control.scan import LoopPrimitive
from polyad.control.tapes import GROWTH, OverBudget
from polyad.control.while_loop import While
from polyad.core.program import Equation, Program
from polyad.core.size import size_value
from polyad.core.staging import Environment, restaged, stage_closed
from polyad.core.values import Value
from polyad.primitives.checks import check
from polyad.shapes.atoms import floordiv, maximum
from polyad.shapes.polynomial import Dim, Symbol, symbols_of


def split_by_data(program: Program) -> tuple[Dim, int]:
    """The bytes of the tapes whose size the arguments' shapes give, and how many others there are."""
    known = [size for size in tapes_of(program) if symbols_of(size) <= program.symbols]
    return sum(known, 0), len(tapes_of(program)) - len(known)


def guarded(program: Program, budget: int) -> Program:
    """Tapes whose size depends on data get equal shares of what the others leave, or else of half the budget."""
    known, others = split_by_data(program)
    if isinstance(known, int) and not others:
        return program
    allowed = known if isinstance(known, int) else budget // 2 if others else budget
    limited = _limited(program, (), program.symbols, (budget - allowed) // others) if others else program
    if isinstance(known, int):
        return limited
    first = stage_closed(lambda: _require(known, allowed), [])
    return Program(limited.inputs, first.equations + limited.equations, limited.outputs)


def _require(size: Dim, most: int) -> list[Value]:
    check(size_value(size) > most, size_value(size), OverBudget, "")
    return []


def _limited(program: Program, leaving: Sequence[bool], known: frozenset[Symbol], share: int) -> Program:
    if all(symbols_of(size) <= known for size in tapes_of(program, leaving)):
        return program
    found = {id(equation): (holder, taped) for equation, holder, taped in possible_tapes(program, leaving)}

    def limited(environment: Environment, equation: Equation) -> Sequence[Value] | None:
        primitive, taped = found.get(id(equation), (None, []))
        if primitive is None:
            return None
        if tapes_inside(primitive, taped):
            inner = () if isinstance(primitive, LoopPrimitive) else taped
            limit = functools.partial(_limited, leaving=inner, known=known, share=share // at_once(primitive))
            equation = equation._replace(primitive=primitive.map_bodies(limit))
        holder, operands = environment.primitive(equation), environment.operands(equation)
        stacks = [var.type for var in compress(equation.results, taped)]
        if isinstance(primitive, LoopPrimitive) and not symbols_of(with_products(primitive, stacks)) <= known:
            stacks = [type.with_sizes(environment.sizes) for type in stacks]
            if isinstance(holder, While):
                row = with_products(holder, [type.with_shape(type.shape[1:]) for type in stacks])
                return holder.at_most(floordiv(share // GROWTH, maximum(row, 1)), operands)
            _require(with_products(primitive, stacks), share)
        return holder.bind(*operands)

    return restaged(program, limited)
