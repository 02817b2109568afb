"""The order in which a program's work will run once it is inlined and fused, where repeats are easiest to see.

A view is no work, and is made again wherever it is used. An elementwise operation waits until something needs it. So a
slope moves from the forward pass to the backward one, and several `tree.map`s become one pass over the leaves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from polyad.compiler.program_passes.structure import Structures, exactly
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.size import SizeValue
from polyad.primitives.elementwise import Elementwise
from polyad.primitives.grids import IndexGrid
from polyad.primitives.markers import Watched
from polyad.primitives.slicing import Slice
from polyad.primitives.views import Broadcast, Flip, Iota, Reshape, Transpose
from polyad.shapes.polynomial import Symbol

VIEWS = frozenset([Broadcast, Flip, IndexGrid, Iota, Reshape, SizeValue, Slice, Transpose])


def without_duplicates(program: Program, structures: Structures) -> Program:
    """What each trip computes alike, such as a mask, is computed once. Later passes cannot see that across calls."""
    first: dict[Hashable, Equation] = {}
    same: dict[Term, Term] = {}
    kept = []
    for equation in program.equations:
        primitive, operands, results, line = equation
        if not same.keys().isdisjoint(operands):
            equation = Equation(primitive, operands := tuple([same.get(x, x) for x in operands]), results, line)
        if not primitive.effect and primitive.binds is None:
            key = structures.of_primitive(primitive), *[x if type(x) is Var else exactly(x) for x in operands]  # type: ignore[arg-type]
            if (earlier := first.setdefault(key, equation)) is not equation:
                same.update(zip(results, earlier.results, strict=True))
                continue
        kept.append(equation)
    return Program(program.inputs, tuple(kept), tuple([same.get(x, x) for x in program.outputs]))


def needed_first(terms: Iterable[Term], waiting: dict[Term, Equation]) -> list[Equation]:
    """Take the equations behind these terms out of those that are `waiting`, each after those that it needs."""
    found: list[Equation] = []
    stack: list[Term | Equation] = [*reversed([term for term in terms if term in waiting])]
    while stack:
        if type(top := stack.pop()) is Equation:
            found.append(top)
        elif equation := waiting.pop(top, None):  # type: ignore[arg-type]
            stack += [equation, *equation.operands[::-1]]
    return found


def in_order_of_work(program: Program) -> list[Equation]:
    """The program's equations. Its views are among them, each just before its first use."""
    used = {term for equation in program.equations for term in equation.operands}
    waiting: dict[Term, Equation] = {}
    places: dict[Term, int] = {}
    binders: dict[Symbol, int] = {}
    fixed: dict[int, list[Equation]] = defaultdict(list)
    for place, equation in enumerate(program.equations):
        primitive, operands, results, _ = equation
        # All the parts of a gradient are watched at its end, but each belongs with what made it.
        if isinstance(primitive, Watched) or (type(primitive) in VIEWS and operands):
            place = max([places.get(operands[0], place), *(binders.get(symbol, 0) for symbol in equation.symbols)])
        if primitive.binds is not None:
            binders[primitive.binds] = place
        places.update(dict.fromkeys(results, place))
        if type(primitive) in VIEWS or (isinstance(primitive, Elementwise) and results[0] in used):
            waiting[results[0]] = equation
        else:
            fixed[place].append(equation)
    order: list[Equation] = []
    for equation in (equation for place in sorted(fixed) for equation in fixed[place]):
        order += [*needed_first(equation.operands, waiting), equation]
    return order + needed_first(program.outputs, waiting)
