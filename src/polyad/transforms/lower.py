"""Lowering: a program as tensors in index notation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, TypeAlias

from polyad.core.program import Program, Term, Var
from polyad.diagnostics.lines import at_line
from polyad.diagnostics.source import NOWHERE, Line
from polyad.ir.expressions import constant
from polyad.ir.tensors import Block, Tensor, all_nodes, building, compute, current_block, declare
from polyad.shapes.polynomial import Shape

Rules: TypeAlias = Mapping[type, Callable[..., Any]]

# The options of the `lower` that is under way, since each primitive's rule lowers the programs inside it.
_options: ContextVar[tuple[Rules, bool]] = ContextVar("options", default=(MappingProxyType({}), False))


def lower(program: Program, rules: Rules, origins: bool = False) -> Block:
    """Primitives of the classes in `rules` lower by those. With `origins`, each node gets the user's line."""
    outer = _options.set((rules, origins))
    try:
        return lower_block(program)
    finally:
        _options.reset(outer)


@contextmanager
def _from_line(line: Line) -> Iterator[None]:
    start = len(nodes := current_block().nodes)
    with at_line(line):
        yield
    for _, node in all_nodes(Block([], nodes[start:])) if line.file != NOWHERE.file else ():
        node.origins = node.origins or frozenset([line])


def lower_program(program: Program, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Add the program's tensors to the block being built, and give those of its outputs."""
    tensors: dict[Var, Tensor] = {v: with_shape(x, v.type.shape) for v, x in zip(program.inputs, inputs, strict=True)}

    def tensor(term: Term) -> Tensor:
        return tensors[term] if isinstance(term, Var) else declare((), term.dtype, constant(term.data, term.dtype))

    instead, noting = _options.get()
    for primitive, operands, results, line in program.equations:
        rule = next((rule for cls, rule in instead.items() if isinstance(primitive, cls)), type(primitive).lower)
        with _from_line(line) if noting else nullcontext():
            lowered = rule(primitive, *map(tensor, operands))
        for var, result in zip(results, primitive.listed(lowered), strict=True):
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
