"""A tensor's updates as reductions, matrix products, slices written in place, and scatters."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from polyad.backends.xla.builder import FULL_PRECISION, Builder, Op, Sizes, Type, integers
from polyad.backends.xla.fields import Field, Fields, Line
from polyad.backends.xla.scalars import operate
from polyad.core import dtypes
from polyad.ir.expressions import INT64, TRUE, Apply, DType, IndexVariable, variables_in
from polyad.ir.layout import flatten
from polyad.ir.tensors import Tensor, Update, identity_of
from polyad.primitives.support import replaced, without

# A write costs about as much to sort as so many elements do to fill.
_SORTING_COST = 64


def combiner(b: Builder, combine: str | None, dtype: DType) -> str:
    return b.region([Type((), dtype)] * 2, lambda old, new: [operate(b, combine, dtype, old, new) if combine else new])


def compute(fields: Fields, tensor: Tensor) -> Op:
    b, shape, own = fields.b, fields.padded(tensor.shape), variables_in(tensor.indices)
    if (joined := _joined(fields, tensor, shape)) is not None:
        return joined
    if tensor.body is None or 0 in shape:
        total = b.constant(0, tensor.dtype, shape)
    else:
        total = b.reshape(fields.over(fields.value(tensor.body), own), shape)
    for update in tensor.updates:
        if 0 in shape or 0 in fields.extents(update.variables):
            continue
        value, conditions = _reduced(fields, update)
        if update.combine and update.target == tensor.indices:
            terms = fields.masked(conditions, value, _identity(fields, update))
            first = update is tensor.updates[0] and tensor.body is identity_of(update.combine, tensor.dtype)
            summed = first and update.variables != own
            terms_op = b.reshape(fields.over(terms, own), shape)
            total = terms_op if summed else operate(b, update.combine, tensor.dtype, total, terms_op)
            continue
        points = [v for v in update.variables if v in fields.variables(*update.target) or not update.combine]
        conditions += fields.real(points)
        lines = fields.lines(update.target)
        if lines is None or not {line.variable for line in lines}.issuperset(points):
            total = _scattered(fields, total, update, points, value, conditions)
        elif all(line.step == 1 for line in lines) and not fields.is_roaming(lines, shape):
            total = _into_box(fields, total, lines, update.combine, value, conditions)
        else:
            total = _scatter(fields, total, update, points, value, conditions)
    return total


def _joined(fields: Fields, tensor: Tensor, shape: Sizes) -> Op | None:
    """The tensor as one operation, if its updates fill it in order, with pieces of fixed lengths along one axis."""
    if tensor.body is not None or 0 in shape or len(tensor.updates) < 2:
        return None
    boxes = [fields.lines(update.target) for update in tensor.updates]
    if not boxes[-1]:
        return None
    axis = next((k for k, line in enumerate(boxes[-1]) if line.start != 0), 0)
    end, pieces = 0, []
    for update, box in zip(tensor.updates, boxes, strict=True):
        if not box or update.combine or update.predicate is not TRUE or any(line.step != 1 for line in box):
            return None
        axes, lengths = [line.variable for line in box if line.variable], [line.extent for line in box]
        is_next = tuple(line.start for line in box) == replaced([0] * len(box), axis, end)
        is_whole = without(lengths, [axis]) == without(tensor.shape, [axis]) and {*axes} == {*update.variables}
        if not (is_next and is_whole and isinstance(length := lengths[axis], int)):
            return None
        end += length
        pieces += [(update.value, axes, replaced(shape, axis, length))] * bool(length)
    if end != tensor.shape[axis]:
        return None
    return fields.b.concatenate([fields.b.reshape(fields.over(fields.value(x), v), own) for x, v, own in pieces], axis)


def _identity(fields: Fields, update: Update) -> Field:
    assert update.combine is not None
    return fields.value(identity_of(update.combine, update.value.dtype))


def _reduced(fields: Fields, update: Update) -> tuple[Field, list[Field]]:
    """The value, combined over the variables that the target lacks, and the conditions that are left."""
    conditions = [fields.value(update.predicate)] if update.predicate is not TRUE else []
    summed = [variable for variable in update.variables if variable not in fields.variables(*update.target)]
    if not summed or update.combine is None:
        return fields.value(update.value), conditions
    value, identity = update.value, _identity(fields, update)
    is_product = update.combine == "add" and isinstance(value, Apply) and value.name == "mul" and not conditions
    if is_product and all(factor.symbols.issuperset(summed) for factor in value.children):
        left, right = map(fields.value, value.children)
        rows, columns = (math.prod(fields.extents([*{*x.axes} - {*y.axes}])) for x, y in [(left, right), (right, left)])
        # XLA adds a reduction's terms in a tree, but those of a product with a vector or a tiny result one by one.
        drifts = min(rows, columns) == 1 or rows * columns < 16
        if not (drifts and dtypes.is_inexact(value.dtype) and dtypes.real_part(value.dtype).itemsize < 8):
            left, right = (fields.masked(fields.real(summed), factor, identity) for factor in (left, right))
            return _product(fields, left, right, summed), []
    terms = fields.masked(conditions + fields.real(summed), fields.value(value), identity)
    kept = tuple(axis for axis in terms.axes if axis not in summed)
    axes = terms.axes + tuple(axis for axis in summed if axis not in terms.axes)
    along = sorted(map(axes.index, summed))
    return Field(_reduce(fields.b, update.combine, fields.over(terms, axes), identity.op, along), kept), []


def _reduce(b: Builder, combine: str, x: Op, identity: Op, along: Sequence[int]) -> Op:
    type = Type(without(x.shape, along), x.dtype)
    return b.emit("reduce", [x, identity], [type], [combiner(b, combine, x.dtype)], dimensions=integers(along))[0]


def _product(fields: Fields, left: Field, right: Field, summed: Sequence[IndexVariable]) -> Field:
    sides = [x.axes + tuple(axis for axis in summed if axis not in x.axes) for x in (left, right)]
    batch = [axis for axis in sides[0] if axis in sides[1] and axis not in summed]
    axes = (*batch, *(axis for side in sides for axis in side if axis not in batch and axis not in summed))
    numbers = ", ".join(
        f"{name}_{role}_dimensions = {list(map(side.index, group))}"
        for role, group in (("batching", batch), ("contracting", summed))
        for name, side in zip(("lhs", "rhs"), sides, strict=True)
    )
    product = fields.b.op(
        "dot_general",
        *map(fields.over, (left, right), sides),
        shape=fields.extents(axes),
        dot_dimension_numbers=f"#stablehlo.dot<{numbers}>",
        precision_config=FULL_PRECISION,
    )
    return Field(product, axes)


def _into_box(
    fields: Fields, total: Op, lines: Sequence[Line], combine: str | None, value: Field, conditions: Sequence[Field]
) -> Op:
    b, axes = fields.b, tuple(line.variable for line in lines if line.variable)
    spans = fields.counts(lines)
    # Only a window that may stick out needs margins, and those cost a copy.
    rows = zip(lines, spans, total.shape, strict=True)
    inside = [isinstance(line.start, int) and 0 <= line.start <= size - span for line, span, size in rows]
    margins = tuple(0 if fits or span == 1 else span for fits, span in zip(inside, spans, strict=True))
    wider = b.with_margins(total, margins)
    starts = [fields.index(line.start + margin).op for line, margin in zip(lines, margins, strict=True)]
    if combine or conditions:
        window = b.op("dynamic_slice", wider, *starts, shape=spans, dtype=total.dtype, slice_sizes=integers(spans))
        old = Field(b.reshape(window, fields.extents(axes)), axes)
        value = fields.masked(conditions, fields.apply(combine, old, value) if combine else value, old)
    new = b.reshape(fields.over(value, axes), spans)
    wider = b.op("dynamic_update_slice", wider, new, *starts, shape=wider.shape, dtype=total.dtype)
    return b.window(wider, margins, total.shape)


def _scattered(
    fields: Fields, total: Op, update: Update, axes: Sequence[IndexVariable], value: Field, conditions: list[Field]
) -> Op:
    if update.combine is None:  # XLA lets any write win.
        conditions = [*conditions, *_is_last(fields, total.shape, update, axes, conditions)]
    return _scatter(fields, total, update, axes, value, conditions)


def _is_last(
    fields: Fields, shape: Sizes, update: Update, axes: Sequence[IndexVariable], conditions: Sequence[Field]
) -> list[Field]:
    """Whether a write is the last to its place. Rows that are written whole count as one."""
    b, mixed = fields.b, {axis for condition in conditions if len(condition.axes) > 1 for axis in condition.axes}
    whole = [k for k in fields.whole_axes(update.target, shape) if update.target[k] not in mixed]
    points = tuple(axis for axis in axes if axis not in [update.target[k] for k in whole])
    if (count := math.prod(counts := fields.extents(points))) == 1:
        return []
    tests = [condition for condition in conditions if {*condition.axes} <= {*points}]
    place, size = flatten(without(update.target, whole), rows := without(shape, whole)), math.prod(rows)
    if count * _SORTING_COST > size:  # Each place gets the number of the last write to it.
        turn, marks = fields.index(flatten(points, counts)), replace(update, target=(place,), combine="max")
        last = _scatter(fields, b.constant(-1, INT64, (size,)), marks, points, turn, tests)
        return [fields.apply("eq", fields.read(last, (place,)), turn)]
    places = fields.over(fields.masked(tests, fields.index(place), fields.number(size)), points)
    ordered, turns = b.sort(b.reshape(places, (count,)), b.iota((count,), 0))
    following = b.concatenate([b.window(ordered, (1,), (count - 1,)), b.constant(size, INT64, (1,))], 0)
    return [Field(b.reshape(b.sort(turns, b.compare("NE", ordered, following))[1], counts), points)]


def _scatter(
    fields: Fields, total: Op, update: Update, axes: Sequence[IndexVariable], value: Field, conditions: Sequence[Field]
) -> Op:
    """A write whose condition fails goes out of range, where XLA drops it."""
    target, tested = update.target, {axis for condition in conditions for axis in condition.axes}
    whole = [k for k in fields.whole_axes(target, total.shape) if target[k] not in tested][: len(target) - 1]
    chosen, along = [k for k in range(len(target)) if k not in whole], variables_in([target[k] for k in whole])
    points = tuple(axis for axis in axes if axis not in along)
    first, *others = (fields.index(target[k]) for k in chosen)
    starts = fields.coordinates([fields.masked(conditions, first, fields.number(-1)), *others], points)
    numbers = f"update_window_dims = {list(range(len(points), len(axes)))}, inserted_window_dims = {chosen}, "
    numbers += f"scatter_dims_to_operand_dims = {chosen}, index_vector_dim = {len(points)}"
    scatter = functools.partial(fields.b.emit, "scatter", scatter_dimension_numbers=f"#stablehlo.scatter<{numbers}>")
    operands = [total, starts, fields.over(value, points + along)]
    return scatter(operands, [total.type], [combiner(fields.b, update.combine, total.dtype)])[0]
