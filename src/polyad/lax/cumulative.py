"""Running totals along an axis, with a built-in operation or the user's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core.array import Array, as_value
from polyad.core.dead_code import prune
from polyad.core.lists import chop
from polyad.core.size import size_value
from polyad.core.staging import stage
from polyad.core.trace import context
from polyad.core.types import same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.dispatch.arguments import check_callable
from polyad.lax.general_reduce import known_combiners
from polyad.lax.loops import scan
from polyad.lax.operands import one_axis
from polyad.primitives.arithmetic import StopGradient, is_finite
from polyad.primitives.combiners import working_dtype
from polyad.primitives.cumulative import Cumulative, recurrence
from polyad.primitives.elementwise import FLOAT, convert, select
from polyad.primitives.gather import Gather
from polyad.primitives.slicing import concatenate, slice_axis
from polyad.primitives.support import check_kind, replaced
from polyad.primitives.transcendental import exp, expm1, log1p
from polyad.primitives.views import Flip, move_axis, reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger
from polyad.trees import Structure, from_values, to_values


def _running(name: str, combine: str, doc: str) -> Callable[..., Array]:
    def function(operand: Any, axis: int = 0, reverse: bool = False) -> Array:
        x = as_value(operand)
        return Array(Cumulative(combine, one_axis(axis, x.ndim), bool(reverse))(x))

    return named_boundary(function, name, doc)


cumsum = _running("cumsum", "add", "The running sum.")
cumprod = _running("cumprod", "mul", "The running product. Its derivative never divides, so zeros are no trouble.")
cummax = _running("cummax", "max", "The running maximum. Elements that tie share its derivative equally.")
cummin = _running("cummin", "min", "The running minimum. Elements that tie share its derivative equally.")


@boundary
def cumlogsumexp(operand: Any, axis: int = 0, reverse: bool = False) -> Array:
    """`log(cumsum(exp(operand)))`, without overflow."""
    given = as_value(operand)
    check_kind("cumlogsumexp", given.type, FLOAT)
    axis, reverse = one_axis(axis, given.ndim), bool(reverse)
    x = convert(given, working_dtype("add", given.dtype, given.shape[axis]))
    # The sum is exp(top) * (1 + rest), with `top` the running maximum. At a new maximum, `rest` is rescaled
    # and takes in the old one. The new one's own term is zero, and is there for its derivative.
    fixed = StopGradient()(x)
    top, before = (Cumulative("max", axis, reverse, exclusive)(fixed) for exclusive in (False, True))
    finite = is_finite(top)
    factor, gap = select(finite, exp(before - top), 0), select(finite, x - top, select(top < 0, x, 0))
    rest = recurrence(factor, select(fixed > before, factor + expm1(gap), exp(gap)), axis, reverse)
    return Array(convert(top + log1p(rest), given.dtype, given.type.weak))


def _only_adds(fn: Callable[[Any, Any], Any], structure: Structure, slices: list[Value]) -> bool:
    def combine(*values: Value) -> list[Value]:
        operands = (from_values(structure, part) for part in chop(values, len(slices)))
        results, found = to_values(fn(*operands), "result")
        return results if found == structure else []

    if context.interpreting:  # The function may then need the numbers.
        return False
    program, _ = stage(combine, [x.type for x in slices] * 2, "associative_scan")
    return known_combiners(prune(program)) == ["add"] * len(slices)


@boundary
def associative_scan(fn: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """`[a, fn(a, b), fn(fn(a, b), c), ...]` along an axis of a tree of arrays.

    It is one loop, which serves every length. `fn` gets slices that keep the axis, with size 1. A plain sum
    becomes `cumsum`, which does not drift in narrow floats.
    """
    check_callable("associative_scan", fn)
    arrays, structure = to_values(elems, "elems")
    axes = [one_axis(axis, x.ndim) for x in arrays]
    lengths = [x.shape[k] for x, k in zip(arrays, axes, strict=True)]
    if not all(same_size(length, lengths[0]) for length in lengths):
        raise ShapeError(f"associative_scan needs one length along axis {axis}, but got {lengths}")
    if not arrays or lengths[0] in (0, 1):
        return from_values(structure, arrays)
    trips = larger(lengths[0] - 1, 0)

    def each(function: Callable[..., Value], *columns: list[Value]) -> list[Value]:
        return list(map(function, axes, *columns))

    def oriented(k: int, x: Value) -> Value:
        return Flip((k,))(x) if reverse else x

    def first(k: int, x: Value) -> Value:  # A gather, since a size that depends on data may be 0.
        return Gather((k,), replaced(x.shape, k, 1))(x, size_value(0))

    def others(k: int, x: Value) -> Value:
        return reshape(move_axis(slice_axis(x, k, 1, trips), k, 0), (trips, *replaced(x.shape, k, 1)))

    def joined(k: int, start: Value, stacked: Value) -> Value:
        rest = move_axis(reshape(stacked, (trips, *start.shape[:k], *start.shape[k + 1 :])), 0, k)
        whole = concatenate([convert(start, rest.dtype, rest.type.weak), rest], k)
        return oriented(k, slice_axis(whole, k, 0, lengths[0]))

    ordered = each(oriented, arrays)
    starts = each(first, ordered)
    if _only_adds(fn, structure, starts):
        return from_values(structure, each(lambda k, x: Cumulative("add", k, bool(reverse))(x), arrays))
    step = lambda total, element: (fn(total, element),) * 2
    _, totals = scan(step, from_values(structure, starts), from_values(structure, each(others, ordered)))
    return from_values(structure, each(joined, starts, to_values(totals, "result")[0]))
