"""Ways to lower a primitive other than its own: as a program in others, or as a routine that XLA runs whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyad.control.scan import Scan
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.ir.tensors import Routine, Tensor, perform
from polyad.primitives.combiners import working_dtype
from polyad.primitives.cumulative import Recurrence
from polyad.primitives.elementwise import convert, select
from polyad.primitives.views import move_axis, zeros
from polyad.transforms.lower import lower_program


def lowered(function: Callable[..., Sequence[Value]], operands: Sequence[Tensor]) -> list[Tensor]:
    return lower_program(stage_closed(function, [ArrayType(x.shape, x.dtype) for x in operands]), operands)


def as_routine(primitive: Any, *operands: Tensor) -> Tensor:
    shape, dtype, _ = primitive.infer(*(ArrayType(x.shape, x.dtype) for x in operands))
    return perform(Routine(list(operands), [Tensor(shape, dtype)], primitive.name, (primitive,)))[0]


def recurrence(primitive: Recurrence, *operands: Tensor) -> Tensor:
    def run(*arrays: Value) -> list[Value]:
        linked, factors, terms = (move_axis(x, primitive.axis, 0) for x in arrays)
        working = working_dtype("add", terms.dtype, terms.shape[0])
        slices = linked, convert(factors, working), convert(terms, working)
        rows = [x.type.with_shape(x.shape[1:]) for x in slices]
        step = stage_closed(lambda y, link, factor, term: [select(link, y * factor, 0) + term] * 2, rows[-1:] + rows)
        _, stacked = Scan(step, 0, 1, terms.shape[0], primitive.reverse).bind(zeros(rows[-1]), *slices)
        return [move_axis(convert(stacked, terms.dtype), 0, primitive.axis)]

    return lowered(run, operands)[0]
