"""`inverse`, `invertible` and `custom_inverse`. Each is about a function's first argument; the rest are known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad import trees
from polyad.api.pickling import picklable
from polyad.control.call import call
from polyad.control.higher_order import sharing_constants
from polyad.core.array import type_of
from polyad.core.dead_code import prune
from polyad.core.program import Program
from polyad.core.staging import Closure, replay, stage
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.dispatch.arguments import check_callable, matching, of_chosen, wraps
from polyad.inverses.inversion import inverse_program
from polyad.inverses.paired import Paired
from polyad.inverses.reversible import Reversible
from polyad.shapes.errors import ShapeError
from polyad.trees import FlatFunction, Structure, from_values, to_values

Function = Callable[..., Any]


def _traced(
    who: str, f: Function, structure: Structure, types: list[ArrayType], rest: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Closure, Structure]:
    function = FlatFunction(lambda x: of_chosen(f, [0], (None, *rest), kwargs)(x), structure, tied=False)
    program, captured = stage(function, types, who)
    if program.data_sized_output:
        raise ShapeError(f"{who}: the function returns {program.output_types}, with a size that depends on data")
    return Closure(prune(program), captured), function.result


def _inverse_of(program: Program, known: int) -> Program:
    flags = [position < known for position in range(len(program.inputs))]
    return inverse_program(program, flags, [True] * len(program.outputs))


@picklable
def inverse(f: Function, like: Any = None) -> Function:
    """The function from `y, *rest` to the `x` with `f(x, *rest) == y`.

    `x` has the structure and types of `like`, or else of `y`. A step of `f` that cannot be undone raises.
    """
    check_callable("inverse", f)

    @wraps(f)
    def backwards(y: Any, /, *rest: Any, **kwargs: Any) -> Any:
        types, structure = trees.convert_leaves((y if like is None else like,), "like", type_of)
        (program, captured), result = _traced("inverse", f, structure, types, rest, kwargs)
        try:
            given = matching(y, result, program.output_types, "y", "f(x)")
        except TypeError as error:
            raise type(error)(f"inverse: {error}. Say what x is like with like=.") from None
        run = replay if context.interpreting else call
        return from_values(structure, run(_inverse_of(program, len(captured)), [*captured, *given], {}))[0]

    return backwards


@picklable
def invertible(f: Function, tolerance: float | None = None) -> Function:
    """`f`, but a gradient saves only its first argument and its result, and rebuilds every state in between.

    Its memory then grows with neither depth nor steps. Rounding makes the rebuilt states drift, so if the argument
    comes back with a relative error above `tolerance`, by default 3e-8 or 1e-2 in float32, the gradient is taken again
    in the usual way, within `gradient_memory`.
    """
    check_callable("invertible", f)
    if tolerance is not None and not (tolerance := float(tolerance)) >= 0:
        raise ValueError(f"invertible: tolerance cannot be negative, but is {tolerance}")

    @wraps(f)
    def rebuilding(x: Any, /, *rest: Any, **kwargs: Any) -> Any:
        values, structure = to_values((x,), "x")
        (program, captured), result = _traced("invertible", f, structure, [v.type for v in values], rest, kwargs)
        _inverse_of(program, len(captured))  # Raise now, and not only under a gradient.
        return from_values(result, Reversible(program, (), len(values), tolerance).bind(*captured, *values))

    return rebuilding


@picklable
def custom_inverse(f: Function, f_inverse: Function) -> Function:
    """`f`, which `inverse` and `invertible` undo with `f_inverse(y, *rest)` and do not look into."""
    check_callable("custom_inverse", f)
    check_callable("custom_inverse", f_inverse)

    @wraps(f)
    def paired(x: Any, /, *rest: Any, **kwargs: Any) -> Any:
        if context.trace.concrete:  # Nothing is being traced that could be inverted.
            return f(x, *rest, **kwargs)
        values, structure = to_values((x,), "x")
        types = [value.type for value in values]
        forwards, result = _traced("custom_inverse", f, structure, types, rest, kwargs)

        def undo(*ys: Value) -> list[Value]:
            found = of_chosen(f_inverse, [0], (None, *rest), kwargs)(from_values(result, ys))
            return matching(found, structure.child(0), types, "the result of f_inverse", "x")

        backwards = stage(undo, forwards.program.output_types, "custom_inverse")
        (program, inverse), constants = sharing_constants([forwards, backwards])
        return from_values(result, Paired(program, (), inverse).bind(*constants, *values))

    return paired
