"""Handing matrix products to library code.

Any sum of a product of two factors is a batch of matrix products, once its indices are sorted by which factors
use them. Small and skinny ones stay as they are: generated code is faster there, and fuses.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from polyad.ir import expressions
from polyad.ir.expressions import TRUE, Apply, Expr, IndexVariable, Read, Rewriter, extents
from polyad.ir.layout import flatten
from polyad.ir.tensors import Block, Node, Routine, Tensor, all_nodes, identity_of, replace_tensors
from polyad.shapes.polynomial import Dim, Shape, estimate, product, split_multiples, symbols_of

# The library takes a product when every side is at least this long and a matrix has this many multiplications. One side
# may be a third of that if the others are nearly three times as long.
LEAST_SIDE, LEAST_WORK = 24, 28**3
_TYPES = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.complex64), np.dtype(np.complex128))

Variables = Sequence[IndexVariable]


class Layout(NamedTuple):
    """Where a batch of matrices lies in an array, in elements."""

    start: Dim
    outer: Dim
    batch: Dim
    down: Dim
    across: Dim


class MatrixProduct(NamedTuple):
    """The options of the routine "matmul"."""

    left: Layout
    right: Layout
    result: Layout
    sizes: Shape  # Of the two batch axes, the rows, the inner axis and the columns.
    # If it can run on a range of the result's leading axis: which of the sizes that axis leads, and for each factor
    # whether it is the leading axis there too. If not, the factor does not depend on it.
    leading: tuple[int, bool, bool] | None


def suits_the_library(sides: Sequence[float]) -> bool:
    short, middle, long = sorted(sides)
    is_wide = short >= LEAST_SIDE or (3 * short >= LEAST_SIDE and 3 * middle >= 8 * LEAST_SIDE)
    return is_wide and short * middle * long >= LEAST_WORK


def use_library(block: Block) -> Block:
    # Products share a packed copy of a factor, if they are in one block.
    packed: dict[Block, dict[Hashable, Tensor]] = defaultdict(dict)
    homes = iter([packed[home] for home, node in all_nodes(block) if isinstance(node, Tensor)])
    return replace_tensors(block, lambda tensor: _as_matrix_product(tensor, next(homes)))


def _layout(element: Expr, groups: Sequence[Variables]) -> Layout | None:
    """The strides, if this reads an array in which each group of variables runs as one."""
    if not isinstance(element, Read) or element.predicate is not TRUE:
        return None
    rest, strides, variables = flatten(element.indices, element.source.shape), [], {v for g in groups for v in g}
    if any(expressions.indirect_atoms(rest)):
        return None
    for group in groups:
        stride = split_multiples(rest, group[-1])[0] if group else 0
        rest -= stride * flatten(tuple(group), extents(group))
        strides.append(stride)
    return Layout(rest, *strides) if variables.isdisjoint(symbols_of(rest, *strides)) else None


def _leading(index: Dim, groups: Sequence[Variables], left: Read, right: Read) -> tuple[int, bool, bool] | None:
    def follows(factor: Read) -> bool:
        first, *others = factor.indices
        return (
            first is index
            and extents(groups[found[0]])[0] == factor.source.shape[0]
            and first not in symbols_of(*others)
        )

    found = [k for k, group in enumerate(groups) if group and group[0] is index]
    if found and all(index not in factor.symbols or follows(factor) for factor in (left, right)):
        return found[0], index in left.symbols, index in right.symbols
    return None


def _as_matrix_product(tensor: Tensor, packed: dict[Hashable, Tensor]) -> list[Node] | None:
    if len(tensor.updates) != 1 or tensor.dtype not in _TYPES or tensor.body is not identity_of("add", tensor.dtype):
        return None
    (update,) = tensor.updates
    value = update.value
    if not (isinstance(value, Apply) and value.name == "mul" and update.combine == "add"):
        return None
    if update.target != tensor.indices or update.predicate is not TRUE:
        return None
    left, right = value.operands
    kept = expressions.variables_in(tensor.indices)
    unshared = [v for v in kept if (v in left.symbols) != (v in right.symbols)]
    if unshared and unshared[-1] in left.symbols:  # The result is written along the columns.
        left, right = right, left
    shared = [v for v in kept if v not in unshared]
    rows, columns = ([v for v in unshared if v in side.symbols] for side in (left, right))
    inner = [v for v in update.variables if v not in kept]
    sides = [estimate(*extents(group)) for group in (rows, inner, columns)]
    if not suits_the_library(sides):
        return None
    batch, nodes = [shared[:-1], shared[-1:]], list[Node]()

    def usable(element: Expr, first: Variables, second: Variables) -> Layout | None:
        return _layout(element, [*batch, first, second])

    def in_memory(factor: Expr, first: Variables, second: Variables) -> tuple[Read, Layout]:
        if not usable(factor, first, second):
            # Copy in the order in which the factor's largest input lies, which another product may share.
            largest = max(factor.reads, key=lambda found: estimate(*found.source.shape), default=None)
            flipped = largest is not None and expressions.variables_in(largest.indices)[-1:] == tuple(first[-1:])
            order = (*shared, *second, *first) if flipped else (*shared, *first, *second)
            shape = extents(order)
            body = Rewriter(dict(zip(order, expressions.index_variables("i", shape), strict=True)))(factor)
            if (shape, body) not in packed:
                nodes.append(packed.setdefault((shape, body), Tensor(shape, factor.dtype, body)))
            factor = packed[shape, body][order]
        layout = usable(factor, first, second)
        assert isinstance(factor, Read) and layout
        return factor, layout

    (a, a_layout), (b, b_layout) = in_memory(left, rows, inner), in_memory(right, inner, columns)
    result = direct = tensor.redefined(None)
    order = (*shared, *rows, *columns)
    layout = usable(tensor[tensor.indices], rows, columns)
    if not layout:
        result = Tensor(extents(order), tensor.dtype)
        layout = usable(result[order], rows, columns)
        assert layout
    sizes = tuple(product(extents(group)) for group in (*batch, rows, inner, columns))
    leading = _leading((tensor.indices if result is direct else order)[0], [*batch, rows], a, b) if kept else None
    assert isinstance(a.source, Tensor) and isinstance(b.source, Tensor)
    options = MatrixProduct(a_layout, b_layout, layout, sizes, leading)
    nodes.append(Routine([a.source, b.source], [result], "matmul", options))
    for node in nodes:
        node.origins = tensor.origins
    return nodes if result is direct else [*nodes, tensor.redefined(result[order])]
