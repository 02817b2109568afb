"""Tensors in index notation, and the steps that cannot be written in it.

A tensor is a pointwise expression, optionally followed by updates:

    t[i, j] = expression
    t[target...] += value     for every value of the update's variables

That one form is a reduction, a scatter-add, a concatenation and a running sum. The indices of every tensor
are named `i0, i1, ...`, so equal computations are equal expressions.

A `Block` lists tensors and steps in an order in which they could run. Steps are loops, branches, calls and
checks; the tensors that they produce have no expression. Whoever makes a node may add to it, and then it never changes.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from polyad.ir import expressions
from polyad.ir.expressions import TRUE, Constant, DType, Expr, IndexVariable, Read, Rewriter, Source, index_value
from polyad.shapes.polynomial import Dim, Polynomial, Shape, Symbol, symbols_of
from polyad.threads import cached_property

# The user's lines behind some work. Only a profile asks for them.
Origins: TypeAlias = frozenset[Any]


@dataclass(frozen=True)
class Update:
    """`tensor[target] = combine(tensor[target], value)` where `predicate` holds; None overwrites.

    Updates with a combiner may happen in any order. Those without one run in the order of `variables`,
    and their value may read what earlier ones wrote.
    """

    variables: tuple[IndexVariable, ...]
    target: Shape
    value: Expr
    combine: str | None = None
    predicate: Expr = TRUE

    @property
    def expressions(self) -> list[Expr]:
        return [self.value, self.predicate, *(index_value(d) for d in self.target if not isinstance(d, int))]

    def rewritten(self, rewrite: Rewriter, variables: tuple[IndexVariable, ...]) -> Update:
        target = tuple(map(rewrite.index, self.target))
        return Update(variables, target, rewrite(self.value), self.combine, rewrite(self.predicate))

    def restricted(self, condition: Expr) -> Update:
        return replace(self, predicate=self.predicate & condition)


class Tensor(Source):
    """With no `body`, the elements start undefined or come from outside."""

    origins: Origins = frozenset()
    # Said of a function's parameter whose buffer the caller gives up, so that it can be updated in place.
    is_donated = False

    def __init__(self, shape: Shape, dtype: DType, body: Expr | None = None) -> None:
        super().__init__(shape, dtype)
        self.indices = expressions.index_variables("i", shape)
        self.body = body
        self.updates: list[Update] = []

    def redefined(self, body: Expr | None, updates: Iterable[Update] = ()) -> Tensor:
        """Another tensor to take this one's place."""
        tensor = type(self)(self.shape, self.dtype, body)
        tensor.updates, tensor.origins = list(updates), self.origins
        return tensor

    @property
    def expressions(self) -> list[Expr]:
        return ([self.body] if self.body else []) + [e for update in self.updates for e in update.expressions]

    @property
    def copy_of(self) -> Tensor | None:
        """The tensor that this one starts as a plain copy of."""
        body = self.body
        if isinstance(body, Read) and body.indices == self.indices and body.source.shape == self.shape:
            assert isinstance(body.source, Tensor)
            return body.source if body.predicate is TRUE else None
        return None


class Seeds(Tensor):
    """Zeros with a few terms added. Its zeros are structural, so whatever is multiplied by them is zero too."""


class Widened(Tensor):
    """A sum in a wider type than its terms, in case there are many. With few, it may use theirs."""


@dataclass(eq=False)
class Block:
    parameters: list[Tensor]
    nodes: list[Node] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)


@dataclass(eq=False)
class Step:
    """Reads `operands`, whole and from memory, and produces `results`."""

    operands: list[Tensor]
    results: list[Tensor]
    origins: Origins = field(default=frozenset(), kw_only=True)

    @property
    def blocks(self) -> list[Block]:
        return []

    @property
    def settles(self) -> frozenset[Symbol]:
        """The sizes that later work must not use until this step is done."""
        return frozenset([self.binds] if self.binds else [])

    def with_blocks(self, blocks: list[Block]) -> Step:
        return self

    @property
    def sizes(self) -> list[Dim]:
        """The sizes that the step needs beyond the shapes of its tensors."""
        return []

    @property
    def binds(self) -> Symbol | None:
        return None

    @property
    def has_effect(self) -> bool:
        return any(isinstance(node, Step) and node.has_effect for block in self.blocks for node in block.nodes)


@dataclass(eq=False)
class Loop(Step):
    """Runs `body` on the carried values, which start as the operands and end as the first results.

    The body's further results are stacked along a new leading axis, and make up the further results.
    With a `condition` on the carried values, the loop runs while that holds and binds the counter's extent.
    If `independent`, the body only adds to what it carries, so trips may run in parallel.
    """

    counter: IndexVariable
    body: Block
    condition: Block | None = None
    reverse: bool = False
    independent: bool = False

    @property
    def blocks(self) -> list[Block]:
        return [self.condition, self.body] if self.condition else [self.body]

    def with_blocks(self, blocks: list[Block]) -> Loop:
        return replace(self, condition=blocks[0] if self.condition else None, body=blocks[-1])

    @property
    def sizes(self) -> list[Dim]:
        return [self.counter.extent]

    @property
    def is_ordered(self) -> bool:
        """Whether the body calls Python, which happens in order and on the caller's thread."""
        blocks = self.body, *functions_of(self.body)
        return any(isinstance(node, HostCall) for block in blocks for _, node in all_nodes(block))

    @property
    def binds(self) -> Symbol | None:
        extent = self.counter.extent
        return extent if self.condition and isinstance(extent, Symbol) else None


@dataclass(eq=False)
class Branch(Step):
    """Runs the block that the first operand numbers, on the other operands."""

    branches: list[Block]

    @property
    def blocks(self) -> list[Block]:
        return self.branches

    def with_blocks(self, blocks: list[Block]) -> Branch:
        return replace(self, branches=blocks)


@dataclass(eq=False)
class BindSize(Step):
    """Gives `symbol` the value of a scalar."""

    symbol: Symbol

    @property
    def binds(self) -> Symbol:
        return self.symbol


@dataclass(eq=False)
class Fail(Step):
    """If the first operand is true, stops with `error(second operand, *details)`."""

    error: Callable[..., Exception]
    details: Shape
    protects: bool = False  # Whether all that mentions the details' symbols must wait for it.

    @property
    def sizes(self) -> list[Dim]:
        return list(self.details)

    @property
    def settles(self) -> frozenset[Symbol]:
        return symbols_of(*self.details) if self.protects else frozenset()

    @property
    def has_effect(self) -> bool:
        return True


@dataclass(eq=False)
class Routine(Step):
    """A call of library code that the back end knows by name."""

    name: str
    options: tuple[Any, ...] = ()

    @property
    def sizes(self) -> list[Dim]:
        return _sizes_in(self.options)


def _sizes_in(option: Any) -> list[Dim]:
    if isinstance(option, tuple):
        return [size for part in option for size in _sizes_in(part)]
    return [option] if isinstance(option, Polynomial) else []


@dataclass(eq=False)
class HostCall(Step):
    """A call of Python: `function(operands, shapes of the results)` gives the results, as NumPy arrays."""

    function: Callable[..., Sequence[Any]]
    ordered: bool

    @property
    def has_effect(self) -> bool:
        return self.ordered


@dataclass(eq=False)
class Invoke(Step):
    """A call of a block that other steps call too, which is compiled once. It does about this much `work`.

    The function reads nothing from outside. Its sizes are the caller's, and each is in the shape of a parameter.
    """

    function: Block
    work: int
    is_effectful: bool

    @property
    def has_effect(self) -> bool:
        return self.is_effectful

    @cached_property
    def settles(self) -> frozenset[Symbol]:
        return frozenset[Symbol]().union(*(node.settles for node in self.function.nodes if isinstance(node, Step)))

    @property
    def donations(self) -> list[bool]:
        return [parameter.is_donated for parameter in self.function.parameters]


Node: TypeAlias = Tensor | Step


def produced_by(node: Node) -> list[Tensor]:
    return [node] if isinstance(node, Tensor) else node.results


def read_by(node: Node) -> list[Source]:
    """The tensors that a node needs, those that its blocks read from outside included."""
    if isinstance(node, Tensor):
        return [found.source for e in node.expressions for found in e.reads if found.source is not node]
    return [*node.operands, *(tensor for block in node.blocks for tensor in read_inside(block))]


def read_inside(block: Block) -> list[Source]:
    return [*(tensor for node in block.nodes for tensor in read_by(node)), *block.results]


def all_nodes(block: Block) -> Iterator[tuple[Block, Node]]:
    for node in block.nodes:
        yield block, node
        for inner in node.blocks if isinstance(node, Step) else ():
            yield from all_nodes(inner)


def functions_of(block: Block) -> list[Block]:
    """Each function that the block invokes, directly or not."""
    found = {block: None}
    for caller in (waiting := [block]):
        called = dict.fromkeys(node.function for _, node in all_nodes(caller) if type(node) is Invoke)
        waiting += [function for function in called if function not in found]
        found |= called
    return waiting[1:]


def replace_tensors(
    block: Block, change: Callable[[Tensor], Sequence[Node] | None], among: Container[Tensor] | None = None
) -> Block:
    """The block with other nodes in place of some tensors, or the same block if `change` always gives None.

    The last tensor that the nodes produce stands for the old one. `change` sees each tensor, or each one `among`
    some, with its reads already brought up to date.
    """
    new: dict[Source, Tensor] = {}
    rewrite = Rewriter({}, lambda source, *place: expressions.read(new.get(source, source), *place), only=new)

    def replaced(old: Tensor) -> Sequence[Node]:
        tensor = old
        if new and not new.keys().isdisjoint(read_by(old)):
            tensor = new[old] = old.redefined(old.body and rewrite(old.body))
            tensor.updates += [update.rewritten(rewrite, update.variables) for update in old.updates]
        if (among is not None and old not in among) or (nodes := change(tensor)) is None:
            return [tensor]
        new[old] = produced_by(nodes[-1])[-1]
        return nodes

    def rebuilt(block: Block) -> Block:
        nodes: list[Node] = []
        for node in block.nodes:
            if isinstance(node, Tensor):
                nodes += replaced(node)
                continue
            blocks = list(map(rebuilt, node.blocks))
            operands = [new.get(x, x) for x in node.operands]
            nodes.append(replace(node, operands=operands).with_blocks(blocks) if new else node)
        return Block(block.parameters, nodes, [new.get(x, x) for x in block.results]) if new else block

    return rebuilt(block)


class _Building(threading.local):
    def __init__(self) -> None:
        self.blocks: list[Block] = []


_building = _Building()


@contextmanager
def building(parameters: list[Tensor]) -> Iterator[Block]:
    """Collect the tensors and steps that are made inside into a new block."""
    _building.blocks.append(Block(parameters))
    try:
        yield current_block()
    finally:
        _building.blocks.pop()


def current_block() -> Block:
    return _building.blocks[-1]


def loop_counter(length: Dim) -> IndexVariable:
    """An index for a loop in the current block, distinct from those of the loops around it."""
    return expressions.index_variable(f"t{len(_building.blocks) - 1}", length)


def perform(step: Step) -> list[Tensor]:
    current_block().nodes.append(step)
    return step.results


def add_tensor(tensor: Tensor) -> Tensor:
    current_block().nodes.append(tensor)
    return tensor


def declare(shape: Shape, dtype: DType, body: Expr | None = None) -> Tensor:
    """A new tensor in the current block, to which the caller may add updates."""
    return add_tensor(Tensor(shape, dtype, body))


def compute(shape: Shape, element: Callable[[Shape], Expr]) -> Tensor:
    """`t[i] = element(i)`"""
    body = element(expressions.index_variables("i", shape))
    return declare(shape, body.dtype, body)


def identity_of(combine: str, dtype: DType) -> Constant:
    if combine in ("min", "max"):
        if dtype.kind == "b":
            return expressions.constant(combine == "min", dtype)
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
        return expressions.constant(high if combine == "min" else low, dtype)
    return expressions.constant({"add": 0, "or": 0, "xor": 0, "mul": 1, "and": -1}[combine], dtype)


def neutral_of(combine: str, dtype: DType) -> Constant:
    """An identity that changes no bit. Adding 0.0 would turn -0.0 into 0.0."""
    zero = -0j if dtype.kind == "c" else -0.0
    return expressions.constant(zero, dtype) if combine == "add" else identity_of(combine, dtype)


def reduce(combine: str, shape: Shape, extents: Shape, element: Callable[[Shape, Shape], Expr]) -> Tensor:
    """`t[i] = combine over r of element(i, r)`"""
    indices, reduced = expressions.index_variables("i", shape), expressions.index_variables("r", extents)
    value = element(indices, reduced)
    if not expressions.variables_in(reduced):
        return declare(shape, value.dtype, value)
    tensor = declare(shape, value.dtype, identity_of(combine, value.dtype))
    tensor.updates.append(Update(expressions.variables_in(indices + reduced), indices, value, combine))
    return tensor
