"""Dropping the equations that neither the outputs nor an effect need."""

from __future__ import annotations

from itertools import compress

from polyad.core.program import Equation, Program, Term, symbols_in


def prune(program: Program) -> Program:
    """The same inputs and outputs, without dead equations."""
    live: set[Term] = set(program.outputs)
    sizes = set(symbols_in(program.outputs))
    kept = []
    for equation in reversed(program.equations):
        primitive, operands, results, line = equation
        used = [var in live for var in results]
        if primitive.binds in sizes:
            used[0] = True
        if not any(used) and not primitive.effect:
            continue
        if smaller := primitive.pruned(used, len(operands)):
            primitive, needed, made = smaller
            equation = Equation(primitive, tuple(compress(operands, needed)), tuple(compress(results, made)), line)
        live.update(equation.operands)
        sizes |= primitive.symbols
        kept.append(equation)
    return Program(program.inputs, tuple(reversed(kept)), program.outputs)


def used_inputs(program: Program) -> list[bool]:
    used = {term for equation in program.equations for term in equation.operands}.union(program.outputs)
    return [var in used for var in program.inputs]
