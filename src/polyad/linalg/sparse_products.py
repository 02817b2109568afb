"""Products of a sparse matrix, stored by rows, with dense ones.

There is one sum, of `data[e] * left[row of e, k] * right[column of e, k]` over the entries `e` and all `k`. Given
two of its factors, the slope for the third is `left @ right.T` at the entries of A, `A @ right`, or `A.T @ left`. So
the three products are one primitive, and the transposes of each are the other two.

Its program says the same in gathers and scatters, for whatever looks inside, and for XLA. The CPU loops over rows.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.custom.rules import WithRules
from polyad.ir import expressions
from polyad.ir.expressions import FALSE, Constant, DType, Expr, as_index, holds, index_variables, select, variables_in
from polyad.ir.tensors import Tensor, Update, compute, reduce
from polyad.linalg.sparse_rows import (
    INDEX,
    block_count,
    filled,
    for_every_size,
    if_sound,
    layout_types,
    loop,
    row_of,
    rows_in,
    scalar,
    updated,
)
from polyad.primitives.combiners import working_dtype
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.gather import summed, taken, tallied
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import slice_axis
from polyad.primitives.support import replaced
from polyad.primitives.views import ints, move_axis, reshape
from polyad.shapes.atoms import floordiv, maximum, minimum, mod
from polyad.shapes.polynomial import Dim, Shape, Symbol, product

# Rows with this many entries on average are summed in lanes. Eight lanes are no faster than four, as loads decide.
LONG_ROW, _LANES = 24, 4
# A thread pays from this many terms, which take some 20 microseconds.
TERMS_PER_THREAD = 25_000
# In `A.T @ left` each block of rows clears and merges a result of its own, which costs a third of a term per column.
_ENTRIES_PER_COLUMN, _MOST_BLOCKS = 2, 32
# Outside `jit`, each number of columns up to this gets code of its own.
_MOST_FIXED_COLUMNS = 16


class Factor(enum.IntEnum):
    DATA = 0
    LEFT = 1
    RIGHT = 2


def rows_of(indptr: Value, entries: Dim) -> Value:
    """The row of each entry, which is the number of rows that end before it."""
    ends = slice_axis(indptr, 0, 1, indptr.shape[0] - 1)
    return Cumulative("add", 0)(tallied(ends, entries, INDEX))


def as_columns(stack: Value) -> Value:
    """A stack of vectors or matrices, side by side."""
    return reshape(move_axis(stack, 0, 1), (stack.shape[1], product((stack.shape[0], *stack.shape[2:]))))


def _formula(wanted: Factor, size: Dim, _: Value, indices: Value, indptr: Value, x: Value, y: Value) -> list[Value]:
    rows = rows_of(indptr, indices.shape[0])
    if wanted is Factor.DATA:
        return [reduce_sum(taken(x, rows) * taken(y, indices), range(1, y.ndim))]
    sources, targets = (indices, rows) if wanted is Factor.LEFT else (rows, indices)
    return [summed(reshape(x, x.shape + (1,) * (y.ndim - 1)) * taken(y, sources), targets, size)]


@dataclass(frozen=True)
class SparseProduct(WithRules):
    """The operands are whether the layout is sound, `indices`, `indptr`, and the two factors that are not `wanted`."""

    wanted: Factor

    @property
    def result(self) -> ArrayType:
        return self.program.output_types[0]

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        (size,), columns = ints(self.result.shape[:1]), operands[-1].shape[1:]
        if operands[1].size * math.prod(columns) < 2 * TERMS_PER_THREAD:
            return [self._on_one_thread(size, *operands)]
        fixed = columns if math.prod(columns) <= _MOST_FIXED_COLUMNS else None
        program = for_every_size(_in_general, self.wanted, self.result.dtype, fixed)
        return hooks.run_program(program, [*operands, np.empty((size, 0), bool)])

    def _on_one_thread(self, size: int, sound: NDArray, *operands: NDArray) -> NDArray:
        from scipy import sparse  # It is slow to import.

        indices, indptr, x, y = operands
        if not sound:
            return np.zeros(ints(self.result.shape), y.dtype)
        if self.wanted is Factor.DATA:
            terms = np.repeat(x, np.diff(indptr), 0) * y[indices]
            return terms.sum(tuple(range(1, y.ndim)), y.dtype)  # type: ignore[no-any-return]
        form, working = (sparse.csr_array, sparse.csc_array)[self.wanted - 1], working_dtype("add", y.dtype, len(x))
        return (form((x.astype(working), indices, indptr), (size, len(y))) @ y).astype(y.dtype)  # type: ignore[no-any-return]

    def jvp(self, *operands: Dual) -> list[Dual]:
        primals = [operand.primal for operand in operands]
        first, *second = (self(*replaced(primals, k, t)) for k, (_, t) in enumerate(operands) if t is not None)
        return [Dual(self(*primals), sum(second, first))]

    def transpose(self, cotangents: Sequence[Value], *operands: Any) -> None:
        *layout, x, y = operands
        if isinstance(x, Accumulator) and isinstance(y, Accumulator):
            super().transpose()
        factors = [x, y]
        factors.insert(self.wanted, *cotangents)
        (linear,) = (factor for factor in Factor if isinstance(factors[factor], Accumulator))
        total = factors.pop(linear)
        total.add(sparse_product(linear, total.type.shape[0], *layout, *factors))

    def batch(self, size: Dim, *operands: Batched) -> Any:
        """Examples that share the matrix are further columns."""
        if self.wanted is Factor.DATA or any(operand.mapped for operand in operands[:-1]):
            return NotImplemented
        *shared, y = (operand.value for operand in operands)
        length, *columns = self.result.shape
        found = sparse_product(self.wanted, length, *shared, as_columns(y))
        return [Batched(move_axis(reshape(found, (length, size, *columns)), 1, 0), True)]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        if self.wanted is Factor.DATA:
            return super().lower(*operands)
        return [(_along_rows if self.wanted is Factor.LEFT else _along_columns)(self.result, *operands[-5:])]


@functools.lru_cache(1 << 8)
def _for_types(wanted: Factor, size: Dim, *types: ArrayType) -> SparseProduct:
    return SparseProduct(stage_closed(functools.partial(_formula, wanted, size), types), wanted)


def sparse_product(wanted: Factor, size: Dim, *operands: Value) -> Value:
    """The `wanted` factor, whose leading axis has this size."""
    return _for_types(wanted, size, *(ArrayType(x.shape, x.dtype) for x in operands))(*operands)


def _in_general(wanted: Factor, dtype: DType, fixed: Shape | None) -> tuple[Primitive, list[ArrayType], Dim]:
    entries, height, width, columns = *map(Symbol, ("entries", "m", "n")), (Symbol("k"),) if fixed is None else fixed
    factors = [ArrayType(shape, dtype) for shape in ((entries,), (height, *columns), (width, *columns))]
    size = factors.pop(wanted).shape[0]
    types = [ArrayType((), dtypes.BOOL), *layout_types(height, entries), *factors]
    return _for_types(wanted, size, *types), types, size


def _along_rows(result: ArrayType, sound: Tensor, indices: Tensor, indptr: Tensor, data: Tensor, x: Tensor) -> Tensor:
    height, columns, (entries,) = result.shape[0], result.shape[1:], data.shape
    working = working_dtype("add", result.dtype, entries)  # Left to the compiler, both factors would be converted.

    def term(place: Dim, column: Shape) -> Expr:
        return data[place,] * x[(as_index(indices[place,]), *column)]

    def plainly(row: Dim) -> list[Tensor]:
        start, length = row_of(indptr, row)
        if columns:
            return [reduce("add", columns, (length,), lambda i, r: term(start + r[0], i))]
        total = reduce("add", (), (length,), lambda _, r: expressions.convert(term(start + r[0], ()), working))
        return [scalar(expressions.convert(total[()], result.dtype))]

    def in_lanes(row: Dim) -> list[Tensor]:
        (start, length), only = row_of(indptr, row), (0,) * len(columns)
        whole, (rest,) = floordiv(length, _LANES), index_variables("r", (mod(length, _LANES),))
        lanes = reduce("add", (_LANES,), (whole,), lambda i, r: term(start + _LANES * r[0] + i[0], only))
        total = reduce("add", columns, (_LANES,), lambda _, r: lanes[r])
        total.updates.append(Update(variables_in([rest]), only, term(start + _LANES * whole + rest, only), "add"))
        return [total]

    def alone() -> Tensor:
        (stack,) = loop(block_count(1, 1), [], lambda _: loop(height, [], plainly), parallel=True)
        return compute(result.shape, lambda i: stack[(0, *i)])

    def shared(trip: Callable[[Dim], list[Tensor]]) -> Callable[[], Tensor]:
        return lambda: loop(height, [], trip, parallel=True)[0]

    # The compiler cannot know how much work a row is, so the sizes choose when it runs.
    ways = [alone, shared(plainly), shared(in_lanes)][: 2 + (product(columns) == 1)]
    is_large, is_long = holds(entries * product(columns) - 2 * TERMS_PER_THREAD), holds(entries - LONG_ROW * height)
    one = expressions.constant(1, dtypes.INT64)
    choice = select(is_long if len(ways) > 2 else FALSE, one + one, select(is_large, one, 0))
    if isinstance(choice, Constant):
        return if_sound(sound, result, ways[choice.value])
    return if_sound(sound, result, *ways, choice=choice)


def _along_columns(
    result: ArrayType, sound: Tensor, indices: Tensor, indptr: Tensor, data: Tensor, x: Tensor
) -> Tensor:
    height, columns, (entries,) = x.shape[0], x.shape[1:], data.shape
    costs = _ENTRIES_PER_COLUMN * result.shape[0]
    pays = minimum(floordiv(entries, maximum(costs, 1)) + 1, floordiv(entries * product(columns), TERMS_PER_THREAD))
    blocks = block_count(pays, _MOST_BLOCKS)
    working = working_dtype("add", result.dtype, entries)

    def add_row(row: Dim, total: Tensor) -> list[Tensor]:
        start, length = row_of(indptr, row)

        def term(r: Dim, *column: Dim) -> tuple[Shape, Expr]:
            value = expressions.convert(data[start + r,] * x[(row, *column)], working)
            return (as_index(indices[start + r,]), *column), value

        return [updated(total, (length, *columns), term, "add")]

    def add_block(block: Dim, total: Tensor) -> list[Tensor]:
        first, count = rows_in(block, blocks, height)
        return loop(count, [total], lambda k, total: add_row(first + k, total))

    run = lambda: loop(blocks, [filled(result.shape, working)], add_block, parallel=True)[0]
    total = if_sound(sound, ArrayType(result.shape, working), run)
    return compute(result.shape, lambda i: expressions.convert(total[i], result.dtype))
