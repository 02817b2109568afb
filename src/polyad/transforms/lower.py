"""Lowering: a program as tensors in index notation."""

from __future__ import annotations

from collections.abc import Sequence

from polyad.core.program import Program, Term, Var
from polyad.tensor.expressions import constant
from polyad.tensor.tensors import Block, Tensor, building, declare


def lower_program(program: Program, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Add the program's tensors to the block being built, and give those of its outputs."""
    tensors: dict[Var, Tensor] = dict(zip(program.inputs, inputs, strict=True))

    def tensor(term: Term) -> Tensor:
        return (
            tensors[term]
            if isinstance(term, Var)
            else declare((), term.dtype, constant(term.data, term.dtype))
        )

    for primitive, operands, results, _ in program.equations:
        tensors.update(zip(results, primitive.listed(primitive.lower(*map(tensor, operands))), strict=True))
    return list(map(tensor, program.outputs))


def placeholders(variables: Sequence[Term]) -> list[Tensor]:
    return [Tensor(var.type.shape, var.type.dtype) for var in variables]


def lower_block(program: Program, outer: Sequence[Tensor] = ()) -> Block:
    """The program as a block of its own. It reads its first inputs straight from the `outer` tensors."""
    with building(placeholders(program.inputs[len(outer) :])) as block:
        block.results = lower_program(program, [*outer, *block.parameters])
    return block
