"""Lowering: a program as tensors in index notation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from polyad.core.program import Parameter, Program, Term, Var
from polyad.diagnostics.lines import at_line
from polyad.diagnostics.source import NOWHERE, Line
from polyad.ir.expressions import constant
from polyad.ir.tensors import Block, Tensor, all_nodes, building, compute, current_block, declare
from polyad.shapes.polynomial import Shape

_instead: ContextVar[Mapping[type, Callable[..., Any]]] = ContextVar("instead", default=MappingProxyType({}))
_noting = ContextVar("noting", default=False)


@contextmanager
def lowering_by(rules: Mapping[type, Callable[..., Any]]) -> Iterator[None]:
    """Inside, primitives of these classes lower by these rules and not by their own."""
    outer = _instead.set(rules)
    try:
        yield
    finally:
        _instead.reset(outer)


@contextmanager
def noting_origins() -> Iterator[None]:
    """Inside, each tensor and step gets the user's line, and the compiler passes those on."""
    outer = _noting.set(True)
    try:
        yield
    finally:
        _noting.reset(outer)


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

    for var, given in tensors.items():
        if isinstance(var, Parameter):
            var.tensor = given

    def tensor(term: Term) -> Tensor:
        if isinstance(term, Var):
            return term.tensor if isinstance(term, Parameter) else tensors[term]
        return declare((), term.dtype, constant(term.data, term.dtype))

    instead, noting = _instead.get(), _noting.get()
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
