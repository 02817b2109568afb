"""Primitives that are a library call on the CPU, written as loops over whole arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyad.control.scan import Scan
from polyad.core.dtypes import INT32
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.ir.tensors import Tensor
from polyad.linalg.base import is_small
from polyad.linalg.elimination import Lu
from polyad.linalg.matrices import as_column, as_row
from polyad.linalg.unrolled import pivot_size
from polyad.primitives.combiners import working_dtype
from polyad.primitives.cumulative import Recurrence
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.reductions import ArgReduce, keep_axes, reduce_sum
from polyad.primitives.views import broadcast_to, iota, move_axis, reshape, zeros
from polyad.shapes.atoms import minimum
from polyad.transforms.lower import lower_program


def _lowered(function: Callable[..., Sequence[Value]], operands: Sequence[Tensor]) -> list[Tensor]:
    return lower_program(stage_closed(function, [ArrayType(x.shape, x.dtype) for x in operands]), operands)


def recurrence(primitive: Recurrence, *operands: Tensor) -> Tensor:
    def run(*arrays: Value) -> list[Value]:
        linked, factors, terms = (move_axis(x, primitive.axis, 0) for x in arrays)
        working = working_dtype("add", terms.dtype, terms.shape[0])
        slices = linked, convert(factors, working), convert(terms, working)
        rows = [x.type.with_shape(x.shape[1:]) for x in slices]
        step = stage_closed(lambda y, link, factor, term: [select(link, y * factor, 0) + term] * 2, rows[-1:] + rows)
        _, stacked = Scan(step, 0, 1, terms.shape[0], primitive.reverse).bind(zeros(rows[-1]), *slices)
        return [move_axis(convert(stacked, terms.dtype), 0, primitive.axis)]

    return _lowered(run, operands)[0]


def _eliminate(a: Value, order: Value, k: Value) -> list[Value]:
    """One column of Gaussian elimination, and the row that was its pivot."""
    down, across = a.ndim - 2, a.ndim - 1
    i, j = as_column(iota(a.shape[-2:-1], 0, INT32)), as_row(iota(a.shape[-1:], 0, INT32))
    pick: Any = lambda x, chosen, axis: keep_axes(reduce_sum(select(chosen, x, 0), [axis]), [axis])
    sizes = select(i >= k, pivot_size(pick(a, eq(j, k), across)), -1)
    pivot = keep_axes(convert(ArgReduce("max", down)(sizes), INT32), [down])
    a, order = (
        select(eq(i, k), pick(x, eq(i, pivot), down), select(eq(i, pivot), pick(x, eq(i, k), down), x))
        for x in (a, order)
    )
    row = pick(a, eq(i, k), down)
    corner = pick(row, eq(j, k), across)
    factors = pick(a, eq(j, k), across) / select(eq(corner, 0), 1, corner)
    below = select(eq(j, k), factors, a - factors * row)
    return [select((i > k) & (j >= k), below, a), order, reshape(pivot, a.shape[:-2])]


def lu(primitive: Lu, matrices: Tensor) -> list[Tensor]:
    def run(a: Value) -> list[Value]:
        order, steps = as_column(iota(a.shape[-2:-1], 0, INT32)), iota((minimum(*a.shape[-2:]),), 0, INT32)
        order = broadcast_to(order, (*a.shape[:-1], 1))
        step = stage_closed(_eliminate, [a.type, order.type, ArrayType((), INT32)])
        a, order, pivots = Scan(step, 0, 2, steps.shape[0], False).bind(a, order, steps)
        return [a, move_axis(pivots, 0, pivots.ndim - 1), reshape(order, a.shape[:-1])]

    return primitive.lower(matrices) if is_small(matrices.shape, primitive.unrolled) else _lowered(run, [matrices])
