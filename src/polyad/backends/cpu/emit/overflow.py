"""Refusing sizes whose products would wrap round, as soon as they are known.

Checking allocations is not enough. An array that is fused away has none, and yet its sizes bound loops and make up
indices. So the shapes are taken from the program, and multiplied out in floats.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from polyad.backends.cpu.emit.frame import Frame, filled_in, symbolic_sizes, with_blanks
from polyad.backends.cpu.llvm.operands import F64, Operand
from polyad.backends.cpu.runtime import status
from polyad.control.higher_order import all_equations
from polyad.core.program import Program
from polyad.core.types import witness_type
from polyad.limits import MOST_AXES, MOST_ELEMENTS
from polyad.shapes.capacity import check_possible, span, too_many_elements
from polyad.shapes.polynomial import Dim, Shape, Symbol, symbols_of, terms_of


def shapes_at_risk(program: Program) -> dict[Symbol, list[Shape]]:
    """For each symbol, the shapes that have it and may be larger than the arguments. A fixed one raises at once."""
    given = {frozenset(type.shape) for type in program.input_types}
    types = dict.fromkeys(var.type for equation in all_equations(program) for var in equation.results)
    made = dict.fromkeys(t.shape for t in types if t.shape and t != witness_type(t.shape[0]))
    found = defaultdict(list)
    for shape in made:
        check_possible(shape)
        sizes = {size for size in shape if size != 1}
        if len(sizes) + shape.count(1) < len(shape) or not any(sizes <= theirs for theirs in given):
            for symbol in symbols_of(*shape):
                found[symbol].append(shape)
    return found


def check_sizes(frame: Frame, bound: Iterable[Symbol]) -> None:
    """Leave with a `MemoryError` if a shape that these symbols complete has too many elements."""
    shapes = dict.fromkeys(shape for symbol in bound for shape in frame.unit.shapes_at_risk.get(symbol, ()))
    group: list[Shape] = []
    sizes: set[Dim] = set()
    for shape in (shape for shape in shapes if symbols_of(*shape) <= frame.sizes.keys()):
        if len(sizes) > status.MOST_DETAILS - MOST_AXES:  # A group shares one way out, which reports all its sizes.
            _check_group(frame, group)
            group, sizes = [], set()
        group.append(shape)
        sizes.update(symbolic_sizes(shape))
    if group:
        _check_group(frame, group)


def _check_group(frame: Frame, shapes: Sequence[Shape]) -> None:
    sizes = symbolic_sizes(size for shape in shapes for size in shape)
    rough = {size: as_float(frame, size) for size in sizes}

    def is_too_large(shape: Shape) -> Operand:
        factors = ((rough[size] > 1).select(rough[size], 1) for size in shape if size in rough)
        return functools.reduce(Operand.__mul__, factors) > MOST_ELEMENTS / span(shape)

    error = functools.partial(_too_large, [with_blanks(shape, sizes) for shape in shapes])
    frame.fail_when(functools.reduce(operator.or_, map(is_too_large, shapes)), error, *rough.values())


def _too_large(shapes: Sequence[Sequence[int]], *words: int) -> Exception:
    values = list(map(int, np.array(words, np.int64).view(np.float64).clip(0, 1e300)))
    return too_many_elements(max((filled_in(shape, values) for shape in shapes), key=span))


def as_float(frame: Frame, size: Dim) -> Operand:
    terms = (
        math.prod((frame.size(atom).to(F64) for atom in monomial), start=frame.function.operand(float(factor), F64))
        for monomial, factor in terms_of(size)
    )
    return functools.reduce(Operand.__add__, terms) if size != 0 else frame.function.operand(0, F64)
