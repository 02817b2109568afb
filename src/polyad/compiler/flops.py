"""Counting the arithmetic on floats that a program does as it is written, leaving out what is dead."""

from __future__ import annotations

from polyad.core import dtypes
from polyad.ir.expressions import Apply, Expr, nodes_of
from polyad.ir.tensors import Block, Branch, Loop, Routine, Step, Tensor
from polyad.shapes.polynomial import Dim, product

_MOVES = frozenset(["bitcast", "complex", "convert", "imag", "real", "select", "watch"])


def _operations(value: Expr | None) -> int:
    applied = [node for node in nodes_of(value) if isinstance(node, Apply)] if value else []
    return sum(node.name not in _MOVES and dtypes.is_inexact(node.dtype) for node in applied)


def _of_tensor(tensor: Tensor) -> Dim:
    total = product(tensor.shape) * _operations(tensor.body)
    for update in tensor.updates:
        each = _operations(update.value) + (update.combine is not None and dtypes.is_inexact(tensor.dtype))
        total += product(variable.extent for variable in update.variables) * each
    return total


def _of_step(step: Step) -> Dim:
    if isinstance(step, Routine):
        raise NotImplementedError(f"cannot count the arithmetic inside {step.name}, which is library code")
    inside = sum(map(flops, step.blocks), 0)
    if isinstance(step, Branch) and len(step.branches) > 1 and inside != 0:
        raise NotImplementedError("cannot count the arithmetic of a branch, which depends on the data")
    return step.counter.extent * inside if isinstance(step, Loop) else inside


def flops(block: Block) -> Dim:
    """A function of the maths library counts as one. The result has symbols for any sizes that the data decide."""
    return sum((_of_tensor(node) if isinstance(node, Tensor) else _of_step(node) for node in block.nodes), 0)
