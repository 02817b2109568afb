"""Reducing several arrays together with any associative function.

A combiner that turns out to be a sum, a maximum or the like becomes that reduction. Any other is folded over
the elements by loops, which bring the derivatives. Elements are regrouped but never reordered, and the
initial value is used exactly once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from polyad.control.scan import Map, Scan
from polyad.core import dtypes
from polyad.core.dead_code import prune
from polyad.core.primitive import Batched
from polyad.core.program import Program
from polyad.core.staging import Closure, replay, stage
from polyad.core.types import ArrayType, same_shape
from polyad.core.values import Concrete, Value
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable
from polyad.lax.operands import many_axes, unsharded
from polyad.lax.reductions import complex_extreme
from polyad.primitives.combiners import COMBINERS, numpy_identity
from polyad.primitives.elementwise import Scalar, convert
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import slice_axis
from polyad.primitives.support import without
from polyad.primitives.views import broadcast_to, mapped, reshape, transpose
from polyad.shapes.atoms import floordiv, mod
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import scope_of
from polyad.shapes.polynomial import Dim, Shape, product
from polyad.transforms.batch import vmap
from polyad.trees import Structure, from_values, leaf_names, to_values

Body: TypeAlias = Callable[..., Sequence[Value]]

# Elements are folded in blocks, and so are the blocks' results. Ten million float32 terms of 0.3 then drift
# by 6e-6, against 0.1 in one run. Each level is two more copies of the combiner to compile.
_BLOCK, _LEVELS = 256, 2


def _loop(kind: type[Scan], body: Body, carried: Sequence[Value], arrays: Sequence[Value]) -> list[Value]:
    types = [x.type for x in carried] + [x.type.with_shape(x.shape[1:]) for x in arrays]
    program, captured = stage(body, types, "reduce")
    return kind(program, len(captured), len(carried), arrays[0].shape[0]).run(*captured, *carried, *arrays)


def _cut(arrays: Sequence[Value], start: Dim, shape: Shape) -> list[Value]:
    """The slices from `start` on, with their axis given this shape."""
    return [reshape(slice_axis(x, 0, start, product(shape)), shape + x.shape[1:]) for x in arrays]


def _fold(combine: Body, initial: Sequence[Value], arrays: Sequence[Value], levels: int) -> list[Value]:
    """Combine `initial` with each slice along the leading axis."""
    length = arrays[0].shape[0]
    short = length < 2 * _BLOCK if isinstance(length, int) else (scope := scope_of(length)) and scope.for_reading
    if short or not levels:
        return _loop(Scan, combine, initial, arrays)

    def fold_block(*block: Value) -> list[Value]:
        return _loop(Scan, combine, _cut(block, 0, ()), _cut(block, 1, (_BLOCK - 1,)))

    blocks = floordiv(length, _BLOCK)
    partials = _loop(Map, fold_block, [], _cut(arrays, 0, (blocks, _BLOCK)))
    left_over = _cut(arrays, blocks * _BLOCK, (mod(length, _BLOCK),))
    return _loop(Scan, combine, _fold(combine, initial, partials, levels - 1), left_over)


def _by_loops(combiner: Closure, initial: Sequence[Value], arrays: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    """Kept axes after the last reduced one are vectors, and the rest loops, so memory is read in order."""
    shape = arrays[0].shape
    outer, inner = without(range(axes[-1]), axes), range(axes[-1] + 1, len(shape))
    rows, length, width = (product(shape[axis] for axis in group) for group in (outer, axes, inner))
    row_shape = (length, width) if inner else (length,)

    def on_scalars(*values: Value) -> list[Value]:
        return replay(combiner.program, [*combiner.captured, *values])

    def on_vectors(*values: Value) -> list[Value]:
        return [mapped(width, x) for x in vmap(on_scalars, width, [Batched(x, True) for x in values])]

    def fold_row(*row: Value) -> list[Value]:
        starts = [broadcast_to(x, row_shape[1:]) for x in initial]
        return _fold(on_vectors if inner else on_scalars, starts, row, _LEVELS)

    arranged = [transpose(x, (*outer, *axes, *inner)) for x in arrays]
    if outer:
        results = _loop(Map, fold_row, [], [reshape(x, (rows, *row_shape)) for x in arranged])
    else:
        results = fold_row(*(reshape(x, row_shape) for x in arranged))
    return [reshape(x, without(shape, axes)) for x in results]


def known_combiners(program: Program) -> list[str] | None:
    """The built-in combiner of each operand, if that is all that the program does."""
    count, makers = len(program.outputs), {e.results: e for e in program.equations}
    if len(program.equations) != count or len(program.inputs) != 2 * count:
        return None
    names = []
    for position, output in enumerate(program.outputs):
        equation = makers.get((output,))  # type: ignore[arg-type]
        if equation is None or set(equation.operands) != set(program.inputs[position::count]):
            return None
        if not isinstance(equation.primitive, Scalar) or equation.primitive.function not in COMBINERS:
            return None
        names.append(equation.primitive.function)
    return names


def _built_in(combine: str, initial: Value, x: Value, axes: Sequence[int]) -> Value:
    if x.type.kind == "c" and combine in ("max", "min"):
        return Scalar(combine)(initial, complex_extreme(combine, x, axes))
    reduced = reduce_axes(combine, x, axes)
    if isinstance(initial, Concrete) and initial.data == numpy_identity(combine, x.dtype):
        return reduced
    return Scalar(combine)(initial, reduced)


def _as_element(what: str, value: Value, x: Value) -> Value:
    """`value` as one element of the operand `x`. A weak scalar gives way."""
    fits = value.type.weak and dtypes.promote(value.type[1:], (x.dtype, False))[0] == x.dtype
    if value.shape or not (fits or value.dtype == x.dtype):
        raise ShapeError(f"reduce: {what} is {value.type}, but must be a scalar of its operand, {x.type}")
    return convert(value, x.dtype, x.type.weak and value.type.weak)


def _stage_combiner(
    computation: Callable[[Any, Any], Any], structure: Structure, arrays: Sequence[Value]
) -> tuple[Closure, Structure]:
    count, returned = len(arrays), []

    def combine(*values: Value) -> list[Value]:
        result = computation(from_values(structure, values[:count]), from_values(structure, values[count:]))
        results, found = to_values(result, "result")
        if len(results) != count:
            raise TypeError(f"reduce: the operands are {structure}, but the computation returns {found}")
        returned.append(found)
        return list(map(_as_element, leaf_names(found, "the computation's result"), results, arrays))

    program, captured = stage(combine, [ArrayType((), *x.type[1:]) for x in arrays] * 2, "reduce")
    return Closure(prune(program), captured), returned[0]


@boundary
def reduce(
    operands: Any,
    init_values: Any,
    computation: Callable[[Any, Any], Any],
    dimensions: Sequence[int],
    out_sharding: None = None,
) -> Any:
    """Combine the elements of a tree of arrays along `dimensions`, starting from the scalars `init_values`.

    `computation(a, b)` takes two such trees of scalars to one. It must be associative, but need not commute.
    """
    unsharded("reduce", out_sharding)
    check_callable("reduce", computation)
    arrays, structure = to_values(operands, "operands")
    initial, initial_structure = to_values(init_values, "init_values")
    if initial_structure != structure:
        raise ValueError(f"reduce: the operands are {structure}, but init_values is {initial_structure}")
    if not arrays:
        raise ValueError("reduce needs at least one operand")
    if not all(same_shape(x.shape, arrays[0].shape) for x in arrays):
        raise ShapeError(f"reduce takes operands of one shape, but got {[x.type for x in arrays]}")
    axes = sorted(many_axes(tuple(dimensions), arrays[0].ndim))
    initial = list(map(_as_element, leaf_names(structure, "init_values"), initial, arrays))
    combiner, result = _stage_combiner(computation, structure, arrays)
    if not axes:
        return from_values(result, arrays)
    if names := known_combiners(combiner.program):
        return from_values(result, map(_built_in, names, initial, arrays, [axes] * len(names)))
    return from_values(result, _by_loops(combiner, initial, arrays, axes))
