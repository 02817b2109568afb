"""Loops. They compile to native ones, and differentiate in both modes to any order."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from polyad import trees
from polyad.api.rows import Rows, holds_ragged, is_ragged
from polyad.control.higher_order import merge, sharing_constants
from polyad.control.scan import Map, Scan
from polyad.control.while_loop import While
from polyad.core import dtypes
from polyad.core.array import Array, as_value, borrow
from polyad.core.choices import Orders
from polyad.core.lists import opposite
from polyad.core.sameness import same_computation
from polyad.core.size import as_dim
from polyad.core.staging import Closure, one_of, stage
from polyad.core.trace import context
from polyad.core.types import ArrayType, same_size
from polyad.core.values import Concrete, Value, owned
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable
from polyad.lax.bodies import as_arrays, check_sizes_stay_inside, common_type, with_output_dtypes
from polyad.lax.drafts import Draft, drafted, enclosing_draft, has_settled, roughly_at
from polyad.lax.operands import promoted
from polyad.primitives.elementwise import convert
from polyad.primitives.slicing import concatenate, slice_axis
from polyad.primitives.views import Iota, reshape
from polyad.settings import config
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least, larger
from polyad.shapes.polynomial import Dim, Symbol
from polyad.trees import ARRAYS, Structure, changed_field, from_values, leaf_names, order_in, sketch, to_values
from polyad.trees.arrangement import orders


def _carry_advice(who: str, before: ArrayType, after: ArrayType) -> str:
    if before.shape == after.shape:
        return f'Start it as {after.dtype}, or convert what the body returns with .astype("{before.dtype}").'
    if before.ndim != after.ndim:
        return f"Start it with shape {after.shape}, by pnp.zeros or pnp.broadcast_to, or reduce what the body returns."
    if who == "scan":
        return "To collect a value per step, return it as the second result of scan."
    return "To collect a value per step, start with the whole array and write to it with x.at[i].set, or use scan."


class _Carry:
    """The structure of a carry, for each order that its dicts have: the body may return them in another."""

    def __init__(self, who: str, initial: Any, structure: Structure) -> None:
        self.who, self.structure, self.order = who, structure, orders(initial, ARRAYS)
        self.returned: dict[Orders, Structure] = {}

    def note(self, carry: Any, found: Structure) -> None:
        if self.order and found == self.structure and not config.follows_jax:
            self.returned[orders(carry, ARRAYS)] = found

    def check(self, part: str, first: Closure, trace: Callable[[Structure], Closure]) -> None:
        """`first` serves every trip, so `trace` must give the same for each order in which the carry comes back."""
        done = {self.order}
        while remaining := [order for order in self.returned if order not in done]:
            done.add(remaining[0])
            if not same_computation(first, trace(self.returned[remaining[0]])):
                raise TypeError(
                    f"{self.who}: the {part} depends on the order of the keys in the carry, and the body changes that "
                    f"order. Return them as they came, {list(self.order)}."
                )

    def after(self, trips: Dim | None) -> Structure:
        if self.returned.keys() <= {self.order} or (has_run := None if trips is None else at_least(trips, 1)) is False:
            return self.structure
        return one_of(self.who, self.returned if has_run else self.returned | {self.order: self.structure})


def _stage_body(
    who: str, function: Callable[..., tuple[Any, Any]], initial: Any, slices: Sequence[ArrayType], hidden: bool = False
) -> tuple[Closure, list[Value], _Carry, Structure]:
    """Trace `function(carry, slices) -> (carry, extra)` at the types that the carry settles on.

    Gives the body, the first carry, and the structures of the carry and of the extra result. If `hidden`, the
    carry is a pair of our own counter and the user's carry.
    """
    carried, structure = to_values(initial, "carry")
    extra: list[Structure] = []
    state = _Carry(who, initial, structure)

    def shown(whole: Structure) -> Structure:
        return whole.child(1) if hidden else whole

    def body(given: Structure, *values: Value) -> list[Value]:
        carry, rest = function(from_values(given, values[: len(carried)]), values[len(carried) :])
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
        state.note(carry, found)
        return [returned[k] for k in order] + emitted

    def trace(given: Structure, draft: Draft | None = None) -> Closure:
        return stage(functools.partial(drafted, draft, body, given), [*(value.type for value in carried), *slices], who)

    is_first_round = True
    while True:  # Each round makes some weak type stronger, so this ends.
        before = [value.type for value in carried]
        around = enclosing_draft()
        draft = Draft() if around is None and is_first_round and any(type.weak for type in before) else None
        program, captured = first = trace(structure, draft)
        check_sizes_stay_inside(who, program)
        common = [common_type(pair) for pair in zip(before, program.output_types, strict=False)]
        if None in common:
            k = common.index(None)
            name = leaf_names(shown(structure), "carry")[k - hidden]
            made = "".join(f" (made at {e.line})" for e in program.equations if program.outputs[k] in e.results)
            raise ShapeError(
                f"{who}: {name} enters the body as {before[k]} and leaves as {program.output_types[k]}{made}. "
                f"A carry keeps its shape and dtype. {_carry_advice(who, before[k], program.output_types[k])}"
            )
        if common == before and not (draft and draft.is_rough):
            state.check("body", first, trace)
            return Closure(with_output_dtypes(program, before), captured), carried, state, extra[-1]
        carried = [convert(value, type.dtype, type.weak) for value, type in zip(carried, common, strict=True) if type]
        is_first_round, after = False, [value.type for value in carried]
        if around and has_settled(program, len(captured), after, hidden):
            around.is_rough = True
            return Closure(roughly_at(program, len(captured), after), captured), carried, state, extra[-1]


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
    held = lambda x: x if is_ragged(x) else owned(borrow(x))
    leaves, sliced = trees.convert_leaves(xs, "xs", held, is_leaf=is_ragged, tied=True)
    ragged = list(builtins.map(is_ragged, leaves))
    regular, rows = list(compress(leaves, opposite(ragged))), Rows(list(compress(leaves, ragged)))
    arrays = regular + rows.arrays
    trips = _length(who, arrays, length)

    def step(carry: Any, slices: Sequence[Value]) -> tuple[Any, Any]:
        result = f(carry, from_values(sliced, merge(ragged, slices, rows.current(slices[len(regular) :]))))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"{who}: the body must return a pair (carry, y), not {result!r}. Use None for no y.")
        if holds_ragged(trees.flatten(result[1])[1]):
            raise ShapeError(f"{who}: the body returns a Ragged, and those cannot be stacked. Return its values.")
        return result[0], result[1]

    if context.interpreting and isinstance(trips, int) and trips:
        return _scan_in_python(step, init, arrays, trips, reverse)
    types = [x.type.with_shape(x.shape[1:]) for x in arrays]
    (program, captured), carried, state, emitted = _stage_body(who, step, init, types)
    results = kind(program, len(captured), len(carried), trips, reverse).run(*captured, *carried, *arrays)
    return from_values(state.after(trips), results[: len(carried)]), from_values(emitted, results[len(carried) :])


def _scan_in_python(
    step: Callable[..., Any], carry: Any, arrays: list[Value], length: int, reverse: bool
) -> tuple[Any, Any]:
    order, rows = slice(None, None, -1 if reverse else 1), []
    for trip in range(length)[order]:
        carry, y = step(as_arrays(carry), [reshape(slice_axis(x, 0, trip, 1), x.shape[1:]) for x in arrays])
        row, structure = to_values(y, "result")
        rows.append([Array(reshape(x, (1, *x.shape))) for x in row])
    stacked = [concatenate(promoted(*column), 0) for column in zip(*rows[order], strict=True)]
    return as_arrays(carry), from_values(structure, stacked)


@boundary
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


@boundary
def map(f: Callable[[Any], Any], xs: Any, *, batch_size: int | None = None) -> Any:
    """`f` of each slice along the leading axis, as a parallel loop. It needs memory for one slice per thread.

    `batch_size` never changes a result, and is not needed here.
    """
    check_callable("map", f)
    return _scan(Map, "map", lambda _, x: (None, f(x)), None, xs, None, False)[1]


@boundary
def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Repeat `value = body_fun(value)` while `cond_fun(value)`. Reverse mode works too, to any order."""
    check_callable("while_loop", cond_fun)
    check_callable("while_loop", body_fun)
    return _while("while_loop", cond_fun, body_fun, init_val)


def _while(
    who: str, cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any, hidden: bool = False
) -> Any:
    if context.interpreting and context.trace.concrete:
        value = as_arrays(init_val)
        while cond_fun(value):
            value = as_arrays(body_fun(value))
        return value
    body, carried, state, _ = _stage_body(who, lambda carry, _: (body_fun(carry), None), init_val, [], hidden)

    def condition(structure: Structure, *values: Value) -> list[Value]:
        results, found = to_values(cond_fun(from_values(structure, values)), "result")
        if not found.is_leaf() or not results[0].type.matches(ArrayType((), dtypes.BOOL)):
            shown = found.unflatten(x.type for x in results)
            raise ShapeError(f"while_loop: the condition must be a boolean scalar, but is {shown}")
        return results

    def trace(structure: Structure) -> Closure:
        return stage(functools.partial(condition, structure), [x.type for x in carried], who)

    state.check("condition", first := trace(state.structure), trace)
    (program, test), constants = sharing_constants([body, first])
    witness, *results = While(program, len(constants), len(carried), test, Symbol("trips")).run(*constants, *carried)
    return from_values(state.after(witness.shape[0] if isinstance(witness, Concrete) else None), results)


@boundary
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
