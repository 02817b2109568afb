"""The checker of tensors. It fails an assertion if a block breaks a rule that passes rely on.

Each tensor is defined once, and before it is read. Each size and index is bound where it is used. Ranks and dtypes
agree.
"""

from __future__ import annotations

from polyad.ir.check_expressions import check_alike, check_bound, check_types, check_write
from polyad.ir.expressions import BOOL, TRUE, Expr, Source, extents, variables_in
from polyad.ir.tensors import Block, Branch, Invoke, Loop, Step, Tensor
from polyad.shapes.polynomial import Symbol, symbols_of


def check_block(block: Block) -> None:
    _Checker().block(block, symbols_of(*(size for tensor in block.parameters for size in tensor.shape)))


class _Checker:
    def __init__(self) -> None:
        self.ever: set[Source] = set()
        self.visible: dict[Source, None] = {}

    def define(self, tensor: Tensor, sizes: frozenset[Symbol]) -> None:
        assert tensor not in self.ever, "a tensor is defined twice"
        check_bound(symbols_of(*tensor.shape), sizes)
        self.ever.add(tensor)
        self.visible[tensor] = None

    def use(self, *tensors: Source) -> None:
        assert all(tensor in self.visible for tensor in tensors), "a tensor is read where it is not defined"

    def expression(self, node: Expr, sizes: frozenset[Symbol]) -> None:
        check_types(node)
        check_bound(node.symbols, sizes)
        self.use(*(read.source for read in node.reads))

    def block(self, block: Block, sizes: frozenset[Symbol], first: Block | None = None) -> None:
        """A `first` block sees this one's parameters, as the condition of a loop does."""
        outer = len(self.visible)
        for parameter in block.parameters:
            self.define(parameter, sizes)
        if first:
            self.block(first, sizes)
        for node in block.nodes:
            if isinstance(node, Tensor):
                self.tensor(node, sizes)
            else:
                sizes = self.step(node, sizes)
        self.use(*block.results)
        while len(self.visible) > outer:
            self.visible.popitem()

    def tensor(self, tensor: Tensor, sizes: frozenset[Symbol]) -> None:
        if tensor.body is not None:
            check_write(tensor, tensor.indices, tensor.body, None, TRUE)
            self.expression(tensor.body, sizes.union(variables_in(tensor.indices)))
        self.define(tensor, sizes)
        for update in tensor.updates:
            check_write(tensor, update.target, update.value, update.combine, update.predicate)
            check_bound(symbols_of(*extents(update.variables)), sizes)
            for expression in update.expressions:
                self.expression(expression, sizes.union(update.variables))

    def step(self, step: Step, sizes: frozenset[Symbol]) -> frozenset[Symbol]:
        """Gives the sizes that are bound after it."""
        self.use(*step.operands)
        assert step.binds not in sizes, f"{step.binds} is bound twice"
        after = sizes | {step.binds} if step.binds else sizes
        check_bound(symbols_of(*step.sizes), after)
        if isinstance(step, Loop):
            self.block(step.body, sizes | {step.counter}, step.condition)
            count = len(step.operands)
            stacks = [Source((step.counter.extent, *x.shape), x.dtype) for x in step.body.results[count:]]
            check_alike(step.body.parameters, step.operands, "the parameters of a loop")
            check_alike(step.body.results[:count], step.operands, "the carried results of a loop")
            check_alike(step.results, [*step.operands, *stacks], "the results of a loop")
            if step.condition:
                check_alike(step.condition.results, [Source((), BOOL)], "the results of a condition")
        elif isinstance(step, Branch):
            for branch in step.branches:
                self.block(branch, sizes)
                check_alike(branch.parameters, step.operands[1:], "the parameters of a branch")
                check_alike(branch.results, step.results, "the results of a branch")
        elif isinstance(step, Invoke):
            check_alike(step.function.parameters, step.operands, "the parameters of a function")
            check_alike(step.function.results, step.results, "the results of a function")
        for result in step.results:
            assert not result.expressions, "the result of a step has an expression"
            self.define(result, after)
        return after
