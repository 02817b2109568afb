"""The product of two sparse matrices, by Gustavson's method: each row of it is gathered in one dense row of scratch.

The layout takes a pass that counts and one that fills. Given all three layouts there is one sum, of
`a[i, k] * b[k, j] * c[i, j]`. Its slope for `c` is the product, and those for `a` and `b` are the product's transposes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Accumulator, Dual, Primitive
from polyad.core.trace import context
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import DType, Expr, as_index, constant, convert, index_value
from polyad.ir.tensors import Tensor, compute, reduce
from polyad.linalg.sparse_products import TERMS_PER_THREAD
from polyad.linalg.sparse_rows import (
    INDEX,
    block_count,
    filled,
    for_every_size,
    held,
    if_sound,
    layout_types,
    loop,
    row_of,
    rows_in,
    scalar,
    updated,
)
from polyad.primitives.combiners import working_dtype
from polyad.primitives.support import replaced
from polyad.primitives.views import witness
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import Dim, Symbol
from polyad.sparse.layouts import Layout, counted, early

_A, _B, _C = range(3)
_MOST_BLOCKS = 16


def _types(count: int) -> list[ArrayType]:
    """Whether all is sound, and the first so many layouts."""
    m, k = Symbol("m"), Symbol("k")
    return [ArrayType((), dtypes.BOOL), *(t for height in (m, k, m)[:count] for t in layout_types(height, Symbol("e")))]


def _over_rows(
    layouts: Sequence[Tensor], scratch: Callable[[], Tensor], total: Tensor, on_row: Callable[..., Sequence[Tensor]]
) -> Tensor:
    """`on_row(i, scratch, total)` gives those two again, and only adds to the total.

    Each block of rows clears and merges a total of its own, so there are as many as each element has terms.
    """
    (a_entries,), (edges,), (b_entries,), (b_edges,) = (x.shape for x in layouts[:4])
    terms = a_entries * floordiv(b_entries + b_edges, maximum(b_edges, 1))
    blocks = block_count(
        minimum(floordiv(terms, total.shape[0] + 1) + 1, floordiv(terms, TERMS_PER_THREAD)), _MOST_BLOCKS
    )

    def on_block(block: Dim, total: Tensor) -> list[Tensor]:
        first, count = rows_in(block, blocks, edges - 1)
        return loop(count, [scratch(), total], lambda k, *state: on_row(first + k, *state))[1:]

    return loop(blocks, [total], on_block, parallel=True)[0]


@dataclass(frozen=True)
class ProductLayout(Primitive):
    """The length of each row of `a @ b`. Or, given its `indptr` and a witness of its entries too, its `indices`."""

    width: Dim
    size_parameters = ("width",)

    def infer(self, sound: ArrayType, *parts: ArrayType) -> ArrayType:
        return ArrayType((parts[5].shape[0] if parts[4:] else parts[1].shape[0] - 1,), INDEX)

    def evaluate(self, *operands: NDArray) -> NDArray:
        program = for_every_size(_layout_in_general, len(operands) > 5)
        return hooks.run_program(program, [*operands, np.empty((pin(self.width), 0), bool)])[0]

    def lower(self, sound: Tensor, *parts: Tensor) -> Tensor:
        a_indices, a_indptr, b_indices, b_indptr, *known = parts
        result = self.infer(*(ArrayType(x.shape, x.dtype) for x in (sound, *parts)))

        def on_row(i: Dim, seen: Tensor, found: Tensor) -> list[Tensor]:
            """`seen` has the latest row with an entry in each column."""
            (start, length), mark = row_of(a_indptr, i), convert(index_value(i), INDEX)

            def on_entry(e: Dim, *state: Tensor) -> list[Tensor]:
                first, count = row_of(b_indptr, as_index(a_indices[start + e,]))
                first = held(first)
                return loop(count, state, lambda r, *state: on_term(b_indices[first + r,], *state))

            def on_term(column: Expr, seen: Tensor, count: Tensor, *found: Tensor) -> list[Tensor]:
                """One that was seen adds zero to the next free place, so that there is no branch to mispredict."""
                place = (as_index(column),)
                is_new = scalar(convert(seen[place].compare("ne", mark), INDEX))[()]
                found = tuple(updated(x, (), lambda: ((as_index(count[()]),), column * is_new), "add") for x in found)
                return [updated(seen, (), lambda: (place, mark), None), scalar(count[()] + is_new), *found]

            if known:
                return loop(length, [seen, scalar(known[0][i,]), found], on_entry)[::2]
            seen, count = loop(length, [seen, filled((), INDEX)], on_entry)
            return [seen, updated(found, (), lambda: ((i,), count[()]), "add")]

        def run() -> Tensor:
            room = filled((result.shape[0] + 1,), INDEX)
            found = _over_rows(parts, lambda: filled((self.width,), INDEX, -1), room, on_row)
            return compute(result.shape, found.__getitem__)

        return if_sound(sound, result, run)


def _layout_in_general(fills: bool) -> tuple[Primitive, list[ArrayType], Dim]:
    types, width = _types(2), Symbol("n")
    return ProductLayout(width), types + [types[2], witness_type(Symbol("e"))] * fills, width


@dataclass(frozen=True)
class ProductEntries(Primitive):
    """It takes whether all is sound, the layouts of a, b and c, and the data of the two that are not `wanted`."""

    wanted: int
    width: Dim
    size_parameters = ("width",)

    def infer(self, *operands: ArrayType) -> ArrayType:
        return ArrayType(operands[1 + 2 * self.wanted].shape, operands[-1].dtype)

    def evaluate(self, *operands: NDArray) -> NDArray:
        program = for_every_size(_entries_in_general, self.wanted, operands[-1].dtype)
        return hooks.run_program(program, [*operands, np.empty((pin(self.width), 0), bool)])[0]

    def jvp(self, *operands: Dual) -> Dual:
        primals = [operand.primal for operand in operands]
        first, *second = (self(*replaced(primals, k, t)) for k, (_, t) in enumerate(operands) if t is not None)
        return Dual(self(*primals), sum(second, first))

    def transpose(self, cotangent: Value, *operands: Any) -> None:
        *layouts, x, y = operands
        if isinstance(x, Accumulator) and isinstance(y, Accumulator):
            super().transpose()
        factors = [x, y]
        factors.insert(self.wanted, cotangent)
        (linear,) = (k for k, factor in enumerate(factors) if isinstance(factor, Accumulator))
        total = factors.pop(linear)
        total.add(replace(self, wanted=linear)(*layouts, *factors))

    def lower(self, sound: Tensor, *operands: Tensor) -> Tensor:
        indices, indptrs, given = operands[:6:2], operands[1:6:2], operands[6:]
        data = dict(zip((k for k in (_A, _B, _C) if k != self.wanted), given, strict=True))
        shape, dtype = indices[self.wanted].shape, given[0].dtype
        working = working_dtype("add", dtype, indices[_A].shape[0])

        def value(matrix: int, place: Dim) -> Expr:
            return convert(data[matrix][place,], working)

        def column(matrix: int, place: Dim) -> tuple[Dim]:
            return (as_index(indices[matrix][place,]),)

        def on_row(i: Dim, row: Tensor, result: Tensor) -> Sequence[Tensor]:
            (a, length), (c, stored) = row_of(indptrs[_A], i), row_of(indptrs[_C], i)
            start = lambda r: (column(_C, c + r), value(_C, c + r) if _C in data else constant(0, working))
            row = updated(row, (stored,), start, None)

            def on_entry(e: Dim, total: Tensor) -> list[Tensor]:
                b, count = row_of(indptrs[_B], *column(_A, a + e))
                if self.wanted == _A:
                    slope = reduce("add", (), (count,), lambda _, r: value(_B, b + r[0]) * row[column(_B, b + r[0])])
                    return [updated(total, (), lambda: ((a + e,), slope[()]), "add")]
                if self.wanted == _B:
                    term = lambda r: ((b + r,), value(_A, a + e) * row[column(_B, b + r)])
                else:
                    term = lambda r: (column(_B, b + r), value(_A, a + e) * value(_B, b + r))
                return [updated(total, (count,), term, "add")]

            if self.wanted != _C:
                return row, *loop(length, [result], on_entry)
            (sums,) = loop(length, [row], on_entry)
            return sums, updated(result, (stored,), lambda r: ((c + r,), sums[column(_C, c + r)]), "add")

        scratch = functools.partial(filled, (self.width,), working)
        run = lambda: _over_rows(operands, scratch, filled(shape, working), on_row)
        total = if_sound(sound, ArrayType(shape, working), run)
        return compute(shape, lambda i: convert(total[i], dtype))


def _entries_in_general(wanted: int, dtype: DType) -> tuple[Primitive, list[ArrayType], Dim]:
    types, width = _types(3), Symbol("n")
    data = [ArrayType(types[1 + 2 * k].shape, dtype) for k in (_A, _B, _C) if k != wanted]
    return ProductEntries(wanted, width), types + data, width


def multiplied(a: Layout, a_data: Value, b: Layout, b_data: Value) -> tuple[Layout, Value]:
    """As in SciPy, the columns of each row are in the order in which they are met."""

    def find() -> tuple[Layout, list[Value]]:
        (a_sound, *a_parts), (b_sound, *b_parts) = a.operands(), b.operands()
        operands, primitive = [a_sound & b_sound, *a_parts, *b_parts], ProductLayout(b.width)
        indptr, count = counted(primitive(*operands))
        c = Layout(primitive(*operands, indptr, witness(count)), indptr, b.width)
        return c, [operands[0] & c.operands()[0], *operands[1:], c.indices, indptr]

    with early(*a.key, *b.key):
        layout, operands = context.trace.remembered((multiplied, a.key, b.key), find)
    return layout, ProductEntries(_C, b.width)(*operands, a_data, b_data)
