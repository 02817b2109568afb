"""Lowering: a program as tensors in index notation."""

from __future__ import annotations

from collections.abc import Sequence

from polyad.core.program import Parameter, Program, Term, Var
from polyad.shapes.polynomial import Shape
from polyad.tensor.expressions import constant
from polyad.tensor.tensors import Block, Tensor, building, compute, declare


def lower_program(program: Program, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Add the program's tensors to the block being built, and give those of its outputs."""
    tensors: dict[Var, Tensor] = {v: with_shape(x, v.type.shape) for v, x in zip(program.inputs, inputs, strict=True)}

    for var, given in tensors.items():
        if isinstance(var, Parameter):
            var.tensor = given

    def tensor(term: Term) -> Tensor:
        if isinstance(term, Var):
            return term.tensor if isinstance(term, Parameter) else tensors[term]
        return declare((), term.dtype, constant(term.data, term.dtype))

    for primitive, operands, results, _ in program.equations:
        for var, result in zip(results, primitive.listed(primitive.lower(*map(tensor, operands))), strict=True):
            tensors[var] = with_shape(result, var.type.shape)
    return list(map(tensor, program.outputs))


def with_shape(tensor: Tensor, shape: Shape) -> Tensor:
    """The tensor under other names for its sizes, which a guard or a check has found to be equal."""
    return tensor if tensor.shape == shape else compute(shape, tensor.__getitem__)


def placeholders(variables: Sequence[Term]) -> list[Tensor]:
    return [Tensor(var.type.shape, var.type.dtype) for var in variables]


def lower_block(program: Program) -> Block:
    """The program as a block of its own."""
    with building(placeholders(program.inputs)) as block:
        block.results = lower_program(program, block.parameters)
    return block
