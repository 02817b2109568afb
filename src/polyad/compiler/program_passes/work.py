"""Roughly how many simple instructions a program runs, in terms of its sizes."""

from __future__ import annotations

from collections.abc import Iterable

from polyad.compiler.costs import UNKNOWN_TRIPS
from polyad.compiler.program_passes.schedule import VIEWS
from polyad.control.derived import Derived
from polyad.control.higher_order import HigherOrder
from polyad.control.scan import LoopPrimitive, Scan
from polyad.core.program import Equation, Program, Term
from polyad.ir.operations import LIBRARY_CALL, OPERATIONS
from polyad.primitives.elementwise import Scalar
from polyad.primitives.fourier import Fft
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.products import Contract
from polyad.primitives.sorting import Argsort
from polyad.shapes.polynomial import Dim, estimate, product


def _most_elements(terms: Iterable[Term]) -> Dim:
    return max((product(term.type.shape) for term in terms), key=estimate, default=1)


def _of_equation(equation: Equation) -> Dim:
    primitive, operands, results, _ = equation
    match primitive:
        case Scalar(name):
            return product(results[0].type.shape) * (OPERATIONS[name].cost if name in OPERATIONS else 1)
        case HigherOrder():
            trips = primitive.length if isinstance(primitive, Scan) else UNKNOWN_TRIPS
            return sum(map(work_of, primitive.programs), 0) * (trips if isinstance(primitive, LoopPrimitive) else 1)
        case Contract():
            return product(primitive.sides(*(term.type.shape for term in operands)))
        case Gather() | Scatter():
            return _most_elements(results if isinstance(primitive, Gather) else operands[1:])
    each = 0 if type(primitive) in VIEWS else LIBRARY_CALL if isinstance(primitive, Derived | Fft | Argsort) else 1
    return each and each * _most_elements(operands + results)


def work_of(program: Program) -> Dim:
    return program.derived("work", lambda: sum(map(_of_equation, program.equations), 0))
