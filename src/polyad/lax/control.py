"""Loops and branches. They compile to native ones, and differentiate in both modes to any order."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from polyad.api.arguments import check_callable
from polyad.api.rows import Rows, holds_ragged, is_ragged
from polyad.control.cond import Cond
from polyad.control.holder import merge, sharing_constants
from polyad.control.scan import Map, Scan
from polyad.control.while_loop import While
from polyad.core import dtypes
from polyad.core.array import Array, as_value, borrow
from polyad.core.program import Program
from polyad.core.size import as_dim
from polyad.core.staging import Closure, replay, stage, stage_closed
from polyad.core.trace import context
from polyad.core.trees import (
    FlatFunction,
    Structure,
    changed_field,
    convert_leaves,
    flatten,
    from_values,
    leaf_names,
    order_in,
    sketch,
    to_values,
)
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value, owned
from polyad.lax.operands import promoted
from polyad.primitives.arithmetic import maximum, minimum
from polyad.primitives.elementwise import convert
from polyad.primitives.slicing import concatenate, slice_axis
from polyad.primitives.views import Iota, reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least, larger, same_size
from polyad.shapes.polynomial import Dim, Symbol, symbols_of
from polyad.transforms.linearize import opposite


def _with_output_dtypes(program: Program, types: Sequence[ArrayType]) -> Program:
    """Convert the first outputs, which are weak wherever they differ, to the dtypes of `types`."""
    if all(found.dtype == type.dtype for found, type in zip(program.output_types, types, strict=False)):
        return program

    def converted(*values: Value) -> list[Value]:
        outputs = replay(program, values)
        return [convert(x, t.dtype, t.weak) for x, t in zip(outputs, types, strict=False)] + outputs[len(types) :]

    return stage_closed(converted, program.input_types)


def _common_type(types: Sequence[ArrayType]) -> ArrayType | None:
    """The type that these all have once the weak ones give way, if there is one."""
    common = ArrayType(types[0].shape, *dtypes.promote(*(type[1:] for type in types)))
    return common if all(common.matches(t._replace(dtype=common.dtype) if t.weak else t) for t in types) else None


def _check_sizes_stay_inside(who: str, program: Program) -> None:
    for type in program.output_types:
        if not program.bound_symbols.isdisjoint(symbols_of(*type.shape)):
            raise ShapeError(
                f"{who}: a result of type {type} has a size that depends on data, and cannot leave the body"
            )


def _carry_advice(who: str, before: ArrayType, after: ArrayType) -> str:
    if before.shape == after.shape:
        return f'Start it as {after.dtype}, or convert what the body returns with .astype("{before.dtype}").'
    if before.ndim != after.ndim:
        return f"Start it with shape {after.shape}, by pnp.zeros or pnp.broadcast_to, or reduce what the body returns."
    if who == "scan":
        return "To collect a value per step, return it as the second result of scan."
    return "To collect a value per step, start with the whole array and write to it with x.at[i].set, or use scan."


def _stage_body(
    who: str, function: Callable[..., tuple[Any, Any]], initial: Any, slices: Sequence[ArrayType], hidden: bool = False
) -> tuple[Closure, list[Value], Structure, Structure]:
    """Trace `function(carry, slices) -> (carry, extra)` at the types that the carry settles on.

    Gives the body, the first carry, and the structures of the carry and of the extra result. If `hidden`, the
    carry is a pair of our own counter and the user's carry.
    """
    carried, structure = to_values(initial, "carry")
    extra: list[Structure] = []

    def shown(whole: Structure) -> Structure:
        return whole.child(1) if hidden else whole

    def body(*values: Value) -> list[Value]:
        carry, rest = function(from_values(structure, values[: len(carried)]), values[len(carried) :])
        (returned, found), (emitted, emitted_structure) = to_values(carry, "carry"), to_values(rest, "result")
        if (order := order_in(found, structure)) is None:
            if changed := changed_field(shown(structure), shown(found), "carry"):
                raise TypeError(f"{who}: {changed}")
            advice = "Return the same tuples, lists and keys that it starts with."
            raise TypeError(
                f"{who}: the carry enters the body as {sketch(shown(structure))} and leaves as {sketch(shown(found))}. "
                f"It must keep its structure. {advice if returned[hidden:] else 'Does the body lack a return?'}"
            )
        extra.append(emitted_structure)
        return [returned[k] for k in order] + emitted

    while True:  # Each round makes some weak type stronger, so this ends.
        before = [value.type for value in carried]
        program, captured = stage(body, [*before, *slices], who)
        _check_sizes_stay_inside(who, program)
        common = [_common_type(pair) for pair in zip(before, program.output_types, strict=False)]
        if None in common:
            k = common.index(None)
            name = leaf_names(shown(structure), "carry")[k - hidden]
            made = "".join(f" (made at {e.line})" for e in program.equations if program.outputs[k] in e.results)
            raise ShapeError(
                f"{who}: {name} enters the body as {before[k]} and leaves as {program.output_types[k]}{made}. "
                f"A carry keeps its shape and dtype. {_carry_advice(who, before[k], program.output_types[k])}"
            )
        if common == before:
            return Closure(_with_output_dtypes(program, before), captured), carried, structure, extra[-1]
        carried = [convert(value, type.dtype, type.weak) for value, type in zip(carried, common, strict=True) if type]


def _length(who: str, arrays: Sequence[Value], length: Any) -> Dim:
    if any(not x.ndim for x in arrays):
        raise ShapeError(f"{who} runs along the leading axis of its arrays, but got {[x.type for x in arrays]}")
    lengths = [x.shape[0] for x in arrays] + ([] if length is None else [as_dim(length)])
    if not lengths:
        raise ValueError(f"{who} needs arrays to run along, or a length")
    if not all(same_size(size, lengths[0]) for size in lengths) or at_least(lengths[0], 0) is False:
        raise ShapeError(f"{who} needs one non-negative length, but got {lengths}")
    return lengths[0]


def _scan(
    kind: type[Scan], who: str, f: Callable[..., Any], init: Any, xs: Any, length: Any, reverse: bool
) -> tuple[Any, Any]:
    leaves, sliced = convert_leaves(
        xs, "xs", lambda x: x if is_ragged(x) else owned(borrow(x)), is_leaf=is_ragged, tied=True
    )
    ragged = list(builtins.map(is_ragged, leaves))
    regular, rows = list(compress(leaves, opposite(ragged))), Rows(list(compress(leaves, ragged)))
    arrays = regular + rows.arrays
    trips = _length(who, arrays, length)

    def step(carry: Any, slices: Sequence[Value]) -> tuple[Any, Any]:
        result = f(carry, from_values(sliced, merge(ragged, slices, rows.current(slices[len(regular) :]))))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"{who}: the body must return a pair (carry, y), not {result!r}. Use None for no y.")
        if holds_ragged(flatten(result[1])[1]):
            raise ShapeError(f"{who}: the body returns a Ragged, and those cannot be stacked. Return its values.")
        return result[0], result[1]

    if context.interpreting and isinstance(trips, int) and trips:
        return _scan_in_python(step, init, arrays, trips, reverse)
    types = [x.type.with_shape(x.shape[1:]) for x in arrays]
    (program, captured), carried, structure, emitted = _stage_body(who, step, init, types)
    results = kind(program, len(captured), len(carried), trips, reverse).run(*captured, *carried, *arrays)
    return from_values(structure, results[: len(carried)]), from_values(emitted, results[len(carried) :])


def _as_arrays(tree: Any) -> Any:
    values, structure = to_values(tree, "operand")
    return from_values(structure, values)


def _scan_in_python(
    step: Callable[..., Any], carry: Any, arrays: list[Value], length: int, reverse: bool
) -> tuple[Any, Any]:
    order, rows = slice(None, None, -1 if reverse else 1), []
    for trip in range(length)[order]:
        carry, y = step(_as_arrays(carry), [reshape(slice_axis(x, 0, trip, 1), x.shape[1:]) for x in arrays])
        row, structure = to_values(y, "result")
        rows.append([Array(reshape(x, (1, *x.shape))) for x in row])
    return _as_arrays(carry), from_values(
        structure, [concatenate(promoted(*c), 0) for c in zip(*rows[order], strict=True)]
    )


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` along the leading axis of `xs`, and give the last carry and the stacked `y`s.

    `unroll` is a hint for compilers with costly loops. It never changes a result, and is not needed here.
    """
    check_callable("scan", f)
    return _scan(Scan, "scan", f, init, xs, length, reverse)


def map(f: Callable[[Any], Any], xs: Any, *, batch_size: int | None = None) -> Any:
    """`f` of each slice along the leading axis, as a parallel loop. It needs memory for one slice per thread.

    `batch_size` never changes a result, and is not needed here.
    """
    check_callable("map", f)
    return _scan(Map, "map", lambda _, x: (None, f(x)), None, xs, None, False)[1]


def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Repeat `value = body_fun(value)` while `cond_fun(value)`. Reverse mode works too, to any order."""
    check_callable("while_loop", cond_fun)
    check_callable("while_loop", body_fun)
    return _while("while_loop", cond_fun, body_fun, init_val)


def _while(
    who: str, cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any, hidden: bool = False
) -> Any:
    if context.interpreting and context.trace.concrete:
        value = _as_arrays(init_val)
        while cond_fun(value):
            value = _as_arrays(body_fun(value))
        return value
    body, carried, structure, _ = _stage_body(who, lambda carry, _: (body_fun(carry), None), init_val, [], hidden)

    def condition(*values: Value) -> list[Value]:
        results, found = to_values(cond_fun(from_values(structure, values)), "result")
        if not found.is_leaf() or not results[0].type.matches(ArrayType((), dtypes.BOOL)):
            raise ShapeError(
                f"while_loop: the condition must be a boolean scalar, but is {found.unflatten(x.type for x in results)}"
            )
        return results

    (program, test), constants = sharing_constants([body, stage(condition, [x.type for x in carried], who)])
    loop = While(program, len(constants), len(carried), test, Symbol("trips"))
    return from_values(structure, loop.run(*constants, *carried)[1:])


def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: int | bool | None = None
) -> Any:
    """Repeat `value = body_fun(i, value)` for `lower <= i < upper`. The bounds may be traced."""
    check_callable("fori_loop", body_fun)
    first, last = (owned(bound) for bound in promoted(lower, upper))
    if first.shape or last.shape or first.type.kind not in "iu":
        raise TypeError(
            f"fori_loop: the bounds must be integer scalars, but are {as_value(lower).type} and {as_value(upper).type}"
        )
    first = convert(first, first.dtype, first.type.weak and last.type.weak)
    start, stop = _known(lower), _known(upper)
    if start is None or stop is None:
        step = lambda state: (state[0] + 1, body_fun(*state))
        return _while("fori_loop", lambda state: state[0] < Array(last), step, (Array(first), init_val), hidden=True)[1]
    # The index comes from the loop's own counter, so that the compiler can prove reads in range.
    steps = Array(Iota(larger(stop - start, 0), dtypes.INT64)())

    def counted(value: Any, trip: Array) -> tuple[Any, None]:
        return body_fun(Array(convert(trip._value, first.dtype, first.type.weak) + first), value), None

    return _scan(Scan, "fori_loop", counted, init_val, steps, None, False)[0]


def _known(bound: Any) -> Dim | None:
    if isinstance(bound, Array):
        return int(bound) if isinstance(bound._value, Concrete) else None
    return as_dim(bound)


def _branch(who: str, index: Value, branches: Sequence[Callable[..., Any]], names: Sequence[str], operands: Any) -> Any:
    for branch in branches:
        check_callable(who, branch)
    if context.interpreting and context.trace.concrete:
        return _as_arrays(branches[int(Array(index))](*_as_arrays(operands)))
    values, structure = to_values(operands, "operands", tied=True)
    functions = [FlatFunction(branch, structure, tied=False) for branch in branches]
    programs, constants = sharing_constants([stage(f, [x.type for x in values], who) for f in functions])
    result = functions[0].result
    for k, (function, program, name) in enumerate(zip(functions, programs, names, strict=True)):
        _check_sizes_stay_inside(who, program)
        if (order := order_in(function.result, result)) is None:
            if changed := changed_field(result, function.result, "result"):
                raise TypeError(f"{who}: from one branch to the next, {changed}")
            raise TypeError(
                f"{who}: {names[0]} returns {sketch(result)} but {name} returns {sketch(function.result)}. "
                "They must agree."
            )
        if function.result != result:
            programs[k] = program.with_outputs(program.outputs[position] for position in order)
    common = []
    for position, types in enumerate(zip(*(program.output_types for program in programs), strict=True)):
        if (type := _common_type(types)) is None:
            listing = " and ".join(f"{type} from {name}" for type, name in zip(types, names, strict=True))
            raise ShapeError(f"{who}: {leaf_names(result, 'result')[position]} is {listing}. They must agree.")
        common.append(type)
    cases = tuple(_with_output_dtypes(program, common) for program in programs)
    return from_values(result, Cond(cases).bind(index, *constants, *values))


def _operands(who: str, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    if named and (positional or list(named) != ["operand"]):
        raise TypeError(f"{who} takes its operands by position, or a single one as operand=")
    return positional or tuple(named.values())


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
