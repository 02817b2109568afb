"""`linear_transpose`, and the checks that a user's function is linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyad.absence.eager import derivative
from polyad.control.higher_order import HigherOrder
from polyad.core import dtypes
from polyad.core.array import type_of
from polyad.core.dead_code import prune
from polyad.core.program import Equation, Program, Term
from polyad.core.staging import replay
from polyad.core.trace import under
from polyad.core.values import Literal, Value, literal
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable, matching
from polyad.primitives.checks import check
from polyad.primitives.elementwise import eq, ne
from polyad.primitives.views import zeros
from polyad.settings import config
from polyad.transforms.partial_eval import PartialEvalTrace, silenced_program
from polyad.transforms.transpose import transpose_program
from polyad.trees import PARAMETERS, FlatFunction, convert_leaves, from_values
from polyad.trees.slopes import only_slopes

_PRODUCTS = {"mul", "div", "weigh", "contract"}
_ADDS_A_CONSTANT = "linear_transpose: the function is not linear, since it is not zero at zero"


def _may_add_a_constant(equation: Equation, linear: set[Term]) -> bool:
    if equation.primitive.name in _PRODUCTS:
        return False
    kinds = {var.type.kind for var in equation.results}
    return isinstance(equation.primitive, HigherOrder) or any(
        term not in linear and term.type.kind in kinds and not (type(term) is Literal and term.data == 0)
        for term in equation.operands
    )


def _check_linear(program: Program, fixed: Sequence[Value]) -> None:
    """Catch what transposing would let through: comparing or rounding an argument, and adding a constant."""
    linear: set[Term] = set(program.inputs[len(fixed) :])
    doubtful = False
    for equation in program.equations:
        kinds = {term.type.kind for term in equation.operands if term in linear}
        if not kinds:
            continue
        made = {var.type.kind for var in equation.results}
        reports = isinstance(equation.primitive, HigherOrder) and not made.isdisjoint("fc")  # As a solver's status.
        if not reports and ("b" in made or (kinds <= {"f", "c"} and not made <= {"f", "c"})):
            raise TypeError(
                f"linear_transpose: the function is not linear, since it applies {equation.primitive.name} "
                f"to its argument (at {equation.line})"
            )
        doubtful = doubtful or _may_add_a_constant(equation, linear)
        linear.update(equation.results)
    if not config.follows_jax and (doubtful or not linear.issuperset(program.outputs)):  # It would run a solver twice.
        quiet = silenced_program(program)
        origin = map(zeros, program.input_types[len(fixed) :])
        for output in replay(quiet, [*fixed, *origin]):
            # An infinite coefficient gives NaN here, and is linear all the same.
            check(ne(output, 0) & eq(output, output), literal(0, dtypes.INT64), TypeError, _ADDS_A_CONSTANT)


@boundary
def linear_transpose(fun: Callable[..., Any], *primals: Any) -> Callable[[Any], tuple[Any, ...]]:
    """The transpose of a linear function: from a tree like its result to a tuple like its arguments.

    Only the shapes and dtypes of `primals` are used. A function that is not linear raises `TypeError`.
    """
    check_callable("linear_transpose", fun)
    types, arguments = convert_leaves(primals, "primals", type_of, PARAMETERS)
    function, trace = FlatFunction(fun, arguments), PartialEvalTrace("linear_transpose")
    with under(trace):
        outputs = function(*map(trace.new_input, types))
    program, fixed = trace.finish(outputs)
    program = prune(program)
    _check_linear(program, fixed)
    linear = [False] * len(fixed) + [True] * len(types)
    backward = transpose_program(program, linear, [False] * len(linear), [True] * len(outputs))

    def transposed(cotangent: Any) -> tuple[Any, ...]:
        values = matching(cotangent, function.result, program.output_types, "cotangent", "result")
        pulled = derivative(lambda given: replay(backward, [*fixed, *given]), values)
        return tuple(only_slopes(from_values(arguments, pulled)))

    return transposed
