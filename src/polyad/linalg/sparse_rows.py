"""Loops over the rows of a sparse matrix, in index notation. Each trip binds the length of its row as a size.

They trust `indptr` and `indices`. So each stands in a branch, which is taken only if those were found to be sound.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.program import Program
from polyad.core.runner import as_program
from polyad.core.types import ArrayType, witness_type
from polyad.ir.expressions import (
    DType,
    Expr,
    as_index,
    constant,
    convert,
    holds,
    index_value,
    index_variables,
    select,
    variables_in,
)
from polyad.ir.tensors import BindSize, Branch, Loop, Tensor, Update, building, compute, loop_counter, perform
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, Shape, Symbol

# Half the bytes of int64, on which a product's speed depends, and what SuperLU takes.
INDEX = np.dtype(np.int32)


class _Length(Symbol):
    def estimate(self) -> float:
        """Most rows are too short to pay for a vector's set-up and tail."""
        return 1


def scalar(value: Expr) -> Tensor:
    return compute((), lambda _: value)


def filled(shape: Shape, dtype: DType, number: int = 0) -> Tensor:
    return compute(shape, lambda _: constant(number, dtype))


def _bound(symbol: Symbol, size: Expr) -> Symbol:
    perform(BindSize([scalar(size)], [], symbol))
    return symbol


def row_of(indptr: Tensor, row: Dim) -> tuple[Dim, Dim]:
    """Where a row starts, and its length."""
    start, stop = (convert(indptr[k,], dtypes.INT64) for k in (row, row + 1))
    return as_index(start), _bound(_Length("length"), stop - start)


def held(place: Dim) -> Dim:
    """A place that is read from memory just once. A kernel sees to that by itself, but a `loop` does not."""
    return _bound(Symbol("place"), index_value(place))


def updated(x: Tensor, extents: Shape, change: Callable[..., tuple[Shape, Expr]], combine: str | None) -> Tensor:
    """`x` with the value that `change` gives for each point put in its place, or combined with what is there."""
    point, result = index_variables("r", extents), compute(x.shape, x.__getitem__)
    result.updates.append(Update(variables_in(point), *change(*point), combine))
    return result


def loop(
    trips: Dim, initial: Sequence[Tensor], trip: Callable[..., Sequence[Tensor]], parallel: bool = False
) -> list[Tensor]:
    """`trip(counter, *carried)` gives what to carry, and then what to stack."""
    counter = loop_counter(trips)
    with building([Tensor(x.shape, x.dtype) for x in initial]) as block:
        block.results = list(trip(counter, *block.parameters))
    results = [Tensor((trips,) * (k >= len(initial)) + x.shape, x.dtype) for k, x in enumerate(block.results)]
    return perform(Loop(list(initial), results, counter, block, independent=parallel))


def block_count(worthwhile: Dim, most: int) -> Dim:
    """The greatest power of two within both, or 1.

    It is a symbol, since the compiler looks for no further work for threads inside a loop that may be long.
    """
    count: Expr = constant(1, dtypes.INT64)
    for power in (1 << k for k in range(1, most.bit_length())):
        count = select(holds(worthwhile - power), count.like(power), count)
    return _bound(Symbol("blocks"), count)


def rows_in(block: Dim, blocks: Dim, height: Dim) -> tuple[Dim, Dim]:
    """The first row of a block, and how many it has."""
    each = floordiv(height + blocks - 1, blocks)
    first = _bound(Symbol("first"), index_value(minimum(block * each, height)))
    # As far as the compiler can tell, a size that is bound inside is small. So `each` is left in view.
    return first, each - _bound(Symbol("missing"), index_value(maximum(first + each - height, 0)))


def if_sound(sound: Tensor, like: ArrayType, *ways: Callable[[], Tensor], choice: Expr | None = None) -> Tensor:
    """The result of the way that `choice` numbers, or zeros."""
    number, blocks = constant(0, dtypes.INT64) if choice is None else choice, []
    for way in (lambda: filled(like.shape, like.dtype), *ways):
        with building([]) as block:
            block.results = [way()]
        blocks.append(block)
    index = scalar(select(sound[()], number + 1, 0))
    return perform(Branch([index], [Tensor(like.shape, like.dtype)], blocks))[0]


def layout_types(height: Dim, entries: Dim) -> list[ArrayType]:
    """Of `indices` and `indptr`."""
    return [ArrayType((entries,), INDEX), ArrayType((height + 1,), INDEX)]


@functools.cache
def for_every_size(describe: Callable[..., tuple[Primitive, list[ArrayType], Dim]], *options: object) -> Program:
    """The program that runs a primitive outside `jit`. Its last input is a witness of the size that is described."""
    primitive, types, size = describe(*options)
    return as_program(primitive, [*types, witness_type(size)], witnesses=1)
