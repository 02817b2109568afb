"""Handing large matrix products to BLAS.

Any sum of a product of two factors is a batch of matrix products, once its indices are sorted by which factors
use them. Small and skinny ones stay as they are: generated code is faster there, and fuses.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polyad.shapes.polynomial import Dim, Shape, estimate, product
from polyad.tensor.expressions import TRUE, Apply, Expr, IndexVariable, Read, Rewriter, index_variables, variables_in
from polyad.tensor.tensors import Block, Node, Routine, Step, Tensor, identity_of

# BLAS takes a product when every side is at least this long and it has at least this many multiplications.
LEAST_SIDE = 24
LEAST_WORK = 48**3
_BLAS_TYPES = (np.dtype(np.float32), np.dtype(np.float64))

Variables = Sequence[IndexVariable]


class MatrixProduct(NamedTuple):
    """The options of the routine "matmul": row-major [batch, rows, inner] times [batch, inner, columns]."""

    batch: Dim
    rows: Dim
    inner: Dim
    columns: Dim
    left_transposed: bool
    right_transposed: bool


def use_blas(block: Block) -> Block:
    nodes: list[Node] = []
    for node in block.nodes:
        if isinstance(node, Step):
            nodes.append(node.with_blocks(list(map(use_blas, node.blocks))))
        else:
            nodes += _as_matrix_product(node) or [node]
    return Block(block.parameters, nodes, block.results)


def _extents(variables: Variables) -> Shape:
    return tuple(variable.extent for variable in variables)


def _as_matrix_product(tensor: Tensor) -> list[Node] | None:
    if (
        len(tensor.updates) != 1
        or tensor.dtype not in _BLAS_TYPES
        or tensor.body is not identity_of("add", tensor.dtype)
    ):
        return None
    (update,) = tensor.updates
    value = update.value
    if not (isinstance(value, Apply) and value.name == "mul" and update.combine == "add"):
        return None
    if update.target != tensor.indices or update.predicate is not TRUE:
        return None
    left, right = value.operands
    kept = variables_in(tensor.indices)
    unshared = [v for v in kept if (v in left.symbols) != (v in right.symbols)]
    if unshared and unshared[0] in right.symbols:
        left, right = right, left
    batch = [v for v in kept if v not in unshared]
    rows, columns = ([v for v in unshared if v in side.symbols] for side in (left, right))
    inner = [v for v in update.variables if v not in kept]
    sides = [estimate(*_extents(group)) for group in (rows, inner, columns)]
    if min(sides) < LEAST_SIDE or sides[0] * sides[1] * sides[2] < LEAST_WORK:
        return None

    nodes: list[Node] = []

    def matrix(factor: Expr, first: Variables, second: Variables) -> tuple[Tensor, bool]:
        """The factor in memory, and whether it lies transposed."""
        orders = [(*batch, *first, *second), (*batch, *second, *first)]
        if isinstance(factor, Read) and factor.predicate is TRUE and isinstance(factor.source, Tensor):
            used = tuple(index for index, size in zip(factor.indices, factor.source.shape, strict=True) if size != 1)
            if used in orders and product(_extents(variables_in(used))) == product(factor.source.shape):
                return factor.source, used != orders[0]
        # Copy in the order in which the factor's largest input lies.
        largest = max(factor.reads, key=lambda found: estimate(*found.source.shape), default=None)
        transposed = largest is not None and variables_in(largest.indices)[-1:] == tuple(first[-1:])
        shape = _extents(orders[transposed])
        renaming = Rewriter(dict(zip(orders[transposed], index_variables("i", shape), strict=True)))
        nodes.append(packed := Tensor(shape, factor.dtype, renaming(factor)))
        return packed, transposed

    (a, a_transposed), (b, b_transposed) = matrix(left, rows, inner), matrix(right, inner, columns)
    count, height, depth, width = (product(_extents(group)) for group in (batch, rows, inner, columns))
    options = MatrixProduct(count, height, depth, width, a_transposed, b_transposed)
    order = (*batch, *rows, *columns)
    result = tensor if order == kept else Tensor(_extents(order), tensor.dtype)
    nodes.append(Routine([a, b], [result], "matmul", options))
    tensor.body, tensor.updates = None if result is tensor else result[order], []
    return nodes if result is tensor else [*nodes, tensor]
