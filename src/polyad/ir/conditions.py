"""Conditions on indices: taking them apart, and bounding the indices that they speak of."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterable

from polyad.ir.expressions import FALSE, TRUE, Apply, Expr, NonNegative, holds
from polyad.shapes.atoms import floordiv, maximum
from polyad.shapes.bounds import nonnegative
from polyad.shapes.polynomial import Dim, Symbol, atoms_of, estimate, split_multiples, symbols_of


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Apply) and condition.name == "and":
        return [part for operand in condition.operands for part in conjuncts(operand)]
    return [] if condition is TRUE else [condition]


def conjunction(conditions: Iterable[Expr]) -> Expr:
    """All of the conditions, without those that another implies. It is `FALSE` if two contradict each other."""
    kept: list[Expr] = []
    for part in dict.fromkeys(part for condition in conditions for part in conjuncts(condition)):
        if any(excludes(other, part) for other in kept):
            return FALSE
        if not any(implies(other, part) for other in kept):
            kept = [*(other for other in kept if not implies(part, other)), part]
    return functools.reduce(operator.and_, kept, TRUE)


def implies(a: Expr, b: Expr) -> bool:
    return a is b or (isinstance(a, NonNegative) and isinstance(b, NonNegative) and nonnegative(b.index - a.index))


def excludes(a: Expr, b: Expr) -> bool:
    return isinstance(a, NonNegative) and isinstance(b, NonNegative) and nonnegative(-1 - a.index - b.index)


def negation(condition: Expr) -> Expr:
    return holds(-1 - condition.index) if isinstance(condition, NonNegative) else ~condition


def vanishes(index: Dim) -> Expr:
    return holds(index) & holds(-index)


def upper_bound(index: Dim, variables: Collection[Symbol]) -> Dim | None:
    """A bound that holds for all values of the variables and mentions none of them, if one can be found."""
    moving = [atom for atom in atoms_of(index) if not atom.symbols.isdisjoint(variables)]
    if not moving:
        return index
    atom = max(moving, key=lambda atom: (atom.rank, atom.key))
    slope, rest = split_multiples(index, atom)
    if atom in atoms_of(slope):
        return None
    bounds = atom.upper_bounds() if nonnegative(slope) else atom.lower_bounds() if nonnegative(-slope) else []
    found = [
        floordiv(bound, denominator)
        for numerator, denominator in bounds
        if (bound := upper_bound(slope * numerator + rest * denominator, variables)) is not None
    ]
    if found:
        return min(found, key=lambda bound: (estimate(bound), len(symbols_of(bound))))
    cases = [upper_bound(slope * case + rest, variables) for case in atom.cases()]
    return None if not cases or None in cases else functools.reduce(maximum, cases)  # type: ignore[arg-type]


def lower_bound(index: Dim, variables: Collection[Symbol]) -> Dim | None:
    bound = upper_bound(-index, variables)
    return None if bound is None else -bound
