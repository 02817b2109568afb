"""Branches. They compile to native ones, and differentiate in both modes to any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from polyad.api.ragged import Ragged
from polyad.control.cond import Cond
from polyad.control.higher_order import merge, sharing_constants
from polyad.control.open_sizes import last_pieces
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.program import Program, Term
from polyad.core.staging import one_of, replay, stage
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Literal, Value
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable
from polyad.lax.bodies import as_arrays, common_type, first_converted, with_output_dtypes
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.elementwise import convert
from polyad.settings import config
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import Guard, decide_for_large, depends_on_data
from polyad.shapes.polynomial import Shape
from polyad.trees import FlatFunction, Structure, changed_field, from_values, leaf_names, order_in, sketch, to_values


def _branch(who: str, index: Value, branches: Sequence[Callable[..., Any]], names: Sequence[str], operands: Any) -> Any:
    for branch in branches:
        check_callable(who, branch)
    if context.interpreting and context.trace.concrete:
        return as_arrays(branches[int(Array(index))](*as_arrays(operands)))
    values, structure = to_values(operands, "operands", tied=True)
    functions = [FlatFunction(branch, structure, tied=False) for branch in branches]
    programs, constants = sharing_constants([stage(f, [x.type for x in values], who) for f in functions])
    result = _structure(who, index, functions)
    for k, (function, program, name) in enumerate(zip(functions, programs, names, strict=True)):
        if (order := order_in(function.result, result)) is None:
            if changed := changed_field(result, function.result, "result"):
                raise TypeError(f"{who}: from one branch to the next, {changed}")
            raise TypeError(
                f"{who}: {names[0]} returns {sketch(result)} but {name} returns {sketch(function.result)}. "
                "They must agree."
            )
        if function.result != result:
            programs[k] = program.with_outputs(program.outputs[position] for position in order)
    common, open_axes = [], []
    of_rows = [any(entry.type is Ragged for entry in path) for path in result.accessors()]
    for position, types in enumerate(zip(*(program.output_types for program in programs), strict=True)):
        open_axes.append(flags := _open_axes(types, of_rows[position]))
        fixed = [_without(flags, type) for type in types] if any(flags) else types
        if (type := common_type(fixed)) is None:
            listing = " and ".join(f"{type} from {name}" for type, name in zip(types, names, strict=True))
            raise ShapeError(f"{who}: {leaf_names(result, 'result')[position]} is {listing}. They must agree.")
        common.append(type)
    cases, given = [with_output_dtypes(program, common) for program in programs], [*constants, *values]
    if any(map(any, open_axes)) or any(case.data_sized_output for case in cases):
        if isinstance(index, Concrete):
            return from_values(result, first_converted(replay(cases[int(index.data)], given), common))
        cases, given = last_pieces(cases, index, given, open_axes)
    return from_values(result, _bound(cases, index, given))


def _open_axes(types: Sequence[ArrayType], of_rows: bool) -> list[bool]:
    """Where the branches need not agree on a result: in sizes that data decide, and in how much a `Ragged` holds."""

    def is_open(axis: int, sizes: Shape) -> bool:
        if len(set(sizes)) == 1:
            return False
        if any(map(depends_on_data, sizes)):
            return True
        return of_rows and not axis and not all(decide_for_large(Guard(size - sizes[0], "==")) for size in sizes)

    if len({type.ndim for type in types}) > 1:
        return []
    return [is_open(*column) for column in enumerate(zip(*(type.shape for type in types), strict=True))]


def _without(axes: Sequence[bool], type: ArrayType) -> ArrayType:
    return type.with_shape(tuple(0 if flag else size for flag, size in zip(axes, type.shape, strict=True)))


def _structure(who: str, index: Value, functions: Sequence[FlatFunction]) -> Structure:
    """That of the result, whose dicts have the order of the branch that is taken."""
    if all(function.result == functions[0].result for function in functions):
        if isinstance(index, Concrete):
            return functions[int(index.data)].result
        if not config.follows_jax:
            return one_of(who, {order: result for f in functions for order, result in f.results.items()})
    return functions[0].result


def _bound(cases: Sequence[Program], index: Value, operands: Sequence[Value]) -> list[Value]:
    """A value that every branch only passes on goes round the branches, so it does not depend on the index."""

    def known_outputs(case: Program) -> list[Value | None]:
        given = dict[Term, Value](zip(case.inputs, operands, strict=True))
        return [term if type(term) is Literal else given.get(term) for term in case.outputs]

    def is_same(x: Value | None, y: Value | None) -> bool:
        if type(x) is Literal and type(y) is Literal:
            return x.type == y.type and x.data.tobytes() == y.data.tobytes()
        return x is y

    columns = zip(*map(known_outputs, cases), strict=True)
    passed = [first if all(is_same(first, x) for x in others) else None for first, *others in columns]
    made = [x is None for x in passed]
    results = Cond(tuple(case.with_outputs(compress(case.outputs, made)) for case in cases)).bind(index, *operands)
    return merge(made, (x for x in passed if x is not None), results)


def _operands(who: str, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    if named and (positional or list(named) != ["operand"]):
        raise TypeError(f"{who} takes its operands by position, or a single one as operand=")
    return positional or tuple(named.values())


@boundary
def cond(pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any, **operand: Any) -> Any:
    """`true_fun(*operands)` if `pred`, else `false_fun(*operands)`. Only the one that is taken runs."""
    operands = _operands("cond", operands, operand)
    flag = as_value(pred)
    if flag.shape:
        raise ShapeError(
            f"cond: the predicate must be a scalar, but is {flag.type}. For a choice per element, use pnp.where."
        )
    index = convert(convert(flag, dtypes.BOOL), dtypes.INT64)
    return _branch("cond", index, [false_fun, true_fun], ["false_fun", "true_fun"], operands)


@boundary
def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any, **operand: Any) -> Any:
    """`branches[index](*operands)`, with the index clamped into range."""
    operands = _operands("switch", operands, operand)
    number, branches = as_value(index), list(branches)
    if number.shape or number.type.kind not in "iu":
        raise TypeError(f"switch: the index must be an integer scalar, but is {number.type}")
    if not branches:
        raise ValueError("switch needs at least one branch")
    if number.dtype == np.uint64:
        number = minimum(number, len(branches))
    number = minimum(maximum(convert(number, dtypes.INT64), 0), len(branches) - 1)
    return _branch("switch", number, branches, [f"branches[{k}]" for k in range(len(branches))], operands)
