"""Solving equations of indices, so that no loop is left searching for where one holds.

An update that happens only where `index == 0` has a variable too many. Each rule here writes one variable in
terms of the rest, and may trade another for a shorter one. That a value lies in its variable's range becomes a
condition of the update. Every rule is a bijection on the points where the equation holds.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from polyad.ir.conditions import conjunction, lower_bound, vanishes
from polyad.ir.expressions import Expr, IndexVariable, Rewriter, Source, holds, index_variable, read, within
from polyad.ir.layout import rejoined
from polyad.ir.tensors import Update
from polyad.shapes import polynomial
from polyad.shapes.atoms import Binary, FloorDiv, Mod, floordiv, mod
from polyad.shapes.bounds import in_range, nonnegative
from polyad.shapes.polynomial import Atom, Dim, Shape, Symbol, map_atoms, split_multiples, symbols_of

Variables = Sequence[IndexVariable]
NewVariable = Callable[[Dim], Dim]


class _Step(NamedTuple):
    """Values for some variables, and the equation that is left. It is valid if `divisor` is positive."""

    values: dict[IndexVariable, Dim]
    left: Dim = 0
    divisor: Dim = 1


def _linear(equation: Dim, variable: IndexVariable, unknowns: Variables) -> tuple[Dim, Dim] | None:
    """`a >= 0` and `rest` such that the equation says `a*variable + rest == 0`, with no unknown in `a`."""
    a, rest = split_multiples(equation, variable)
    if variable in symbols_of(rest) or not symbols_of(a).isdisjoint(unknowns):
        return None
    return (a, rest) if nonnegative(a) else (-a, -rest) if nonnegative(-a) else None


def _ceiling(size: Dim, divisor: Dim) -> Dim:
    quotient, rest = split_multiples(size, divisor)
    return quotient if rest == 0 else floordiv(size + divisor - 1, divisor)


def _leading_digit(equation: Dim, v: IndexVariable, unknowns: Variables, _: NewVariable) -> _Step | None:
    """a*v + w == p with 0 <= w < a gives v == p // a and w == p % a. Undoes a flatten, or a stride."""
    if (form := _linear(equation, v, unknowns)) is None:
        return None
    a, rest = form
    moving = (term for term in polynomial.terms_of(rest) if not symbols_of(*term[0]).isdisjoint(unknowns))
    w = polynomial.from_terms(moving)
    if (least := lower_bound(w, unknowns)) is None or not in_range(w - least, a):
        return None
    p = w - rest - least
    return _Step({v: floordiv(p, a)}, w - least - mod(p, a), a)


def _isolate(equation: Dim, v: IndexVariable, unknowns: Variables, new: NewVariable) -> _Step | None:
    """a*v + b*u == p fixes u modulo a/gcd(a, b), so u takes steps of that length, and v follows."""
    if (form := _linear(equation, v, unknowns)) is None or not isinstance(a := form[0], int):
        return None
    rest = form[1]
    if a == 1:
        return _Step({v: -rest})
    for u in unknowns:
        b, others = split_multiples(rest, u)
        if isinstance(b, int) and b and u not in symbols_of(others):
            common = math.gcd(a, b)
            period = a // common
            first = mod(floordiv(-others, common) * pow(b // common, -1, period), period)
            count = new(_ceiling(u.extent, period))
            start = floordiv(-others if in_range(b * first, a) else -others - b * first, a)
            return _Step({u: first + period * count, v: start - b // common * count}, mod(-others, common))
    return None


def _divisions(index: Dim) -> Iterator[FloorDiv | Mod]:
    for atom in sorted(polynomial.atoms_of(index), key=lambda atom: atom.key):
        if isinstance(atom, Binary):
            yield from _divisions(atom.left)
        if isinstance(atom, FloorDiv | Mod):
            yield atom


def _replaced(index: Dim, old: Atom, new: Dim) -> Dim:
    return map_atoms(index, lambda atom: new if atom is old else atom.rebuild(lambda x: _replaced(x, old, new)))


def _undivide(equation: Dim, v: IndexVariable, unknowns: Variables, new: NewVariable) -> _Step | None:
    """Where v + c is divided by d, write it as d*q + r. If it goes round at most once, r alone will do."""
    for atom in _divisions(equation):
        c, d = atom.left - v, atom.right
        if not symbols_of(c, d).isdisjoint(unknowns) or not nonnegative(d):
            continue
        if isinstance(atom, Mod) and nonnegative(d - v.extent) and v not in symbols_of(_replaced(equation, atom, 0)):
            r = new(d)
            return _Step({v: mod(r - c, d)}, _replaced(equation, atom, r), d)
        if isinstance(c, int) and c >= 0:
            return _Step({v: d * new(_ceiling(v.extent + c, d)) + new(d) - c}, equation, d)
    return None


def _step(equation: Dim, unknowns: Variables, new: NewVariable) -> _Step | None:
    """Digits first, since they leave no slack. Otherwise the longest loop goes, or the first of unknown length."""
    present = [variable for variable in unknowns if variable in symbols_of(equation)]
    present.sort(key=lambda variable: -variable.extent if isinstance(variable.extent, int) else -math.inf)
    attempts = [(_leading_digit, v) for v in present] + [(rule, v) for v in present for rule in (_isolate, _undivide)]
    return next(filter(None, (rule(equation, variable, present, new) for rule, variable in attempts)), None)


def guarded(source: Source, indices: Shape, predicate: Expr) -> Expr:
    """A read that keeps itself in range. A value is computed even where its update's condition fails."""
    indices = tuple(map(rejoined, indices))
    return read(source, indices, conjunction([predicate, *map(within, indices, source.shape)]))


def renamed(update: Update, variables: Variables, prefix: str) -> Update:
    """The update with these of its variables numbered afresh, and last."""
    names = {variable: index_variable(f"{prefix}{k}", variable.extent) for k, variable in enumerate(variables)}
    kept = [variable for variable in update.variables if variable not in names]
    return update.rewritten(Rewriter(dict(names.items())), (*kept, *names.values()))


def solve(update: Update, equations: Sequence[Dim], unknowns: Variables) -> Update | None:
    """The update, but only where the equations are zero. None if one of them cannot be solved.

    Only `unknowns` may be eliminated. Those that are left, and any new ones, are named `r0, r1, ...`.
    """
    kept = [variable for variable in update.variables if variable not in unknowns]
    unknowns, waiting, serial = list(unknowns), list(equations), itertools.count()
    divisors: list[Expr] = []

    def new(extent: Dim) -> Dim:
        if extent == 1:
            return 0
        unknowns.append(index_variable(f"new{next(serial)}", extent))
        return unknowns[-1]

    while waiting:
        waiting.sort(key=lambda equation: -len(symbols_of(equation).intersection(unknowns)))
        equation = waiting.pop()
        if symbols_of(equation).isdisjoint(unknowns):
            update = update.restricted(vanishes(equation))
            continue
        if (step := _step(equation, list(unknowns), new)) is None:
            return None
        values: dict[Symbol, Dim] = dict(step.values.items())
        rewrite = Rewriter(values)
        unknowns[:] = [variable for variable in unknowns if variable not in values]
        waiting = [rewrite.index(equation) for equation in (*waiting, step.left)]
        divisors.append(holds(step.divisor - 1))
        ranges = [within(value, variable.extent) for variable, value in step.values.items()]
        update = update.rewritten(rewrite, (*kept, *unknowns)).restricted(conjunction(ranges))

    # A divisor that is the length of one of the loops is positive inside them.
    vacuous = [holds(variable.extent - 1) for variable in update.variables]
    divisors = [condition for condition in divisors if condition not in vacuous]
    safely = Rewriter({}, lambda source, indices, where: guarded(source, indices, conjunction([where, *divisors])))
    update = renamed(update.rewritten(safely, update.variables), unknowns, "r")
    return replace(update, predicate=conjunction([*divisors, update.predicate]))
