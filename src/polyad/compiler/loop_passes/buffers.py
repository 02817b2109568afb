"""Giving tensors buffers, in place wherever a value is at its last use.

A block *owns* the buffers that it makes and those that are handed to it, and may overwrite only those. A loop
owns what it carries, so an update of a carried array touches only the elements that change.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import compress

from polyad.compiler.tensor_passes.inline import bases
from polyad.ir.expressions import Constant, Rewriter, Source, index_variables, read, variables_in
from polyad.ir.loops import Allocate, Body, Buffer, Move, Perform, Procedure, Repeat, Statement, Store, Sweep, Switch
from polyad.ir.tensors import Block, Branch, Invoke, Loop, Node, Step, Tensor, produced_by, read_by, read_inside
from polyad.shapes.polynomial import Shape


def assign_buffers(block: Block) -> Procedure:
    parameters = tuple(Buffer(tensor.shape, tensor.dtype) for tensor in block.parameters)
    donated = tuple(compress(parameters, (tensor.is_donated for tensor in block.parameters)))
    plan = _Plan(block, dict(zip(block.parameters, parameters, strict=True)), owned=donated)
    results = plan.owned_results(block.results)
    return Procedure(parameters, tuple(plan.body), tuple(results), donated=donated)


def _readers_first(nodes: list[Node]) -> list[Node]:
    """Put off each update until whatever else reads the old value, and can run without it, has run."""
    nodes, reads = list(nodes), {node: set(read_by(node)) for node in nodes}
    last = {tensor: position for position, node in enumerate(nodes) for tensor in reads[node]}
    for node in [node for position, node in enumerate(nodes) if any(last[base] > position for base in bases(node))]:
        start = nodes.index(node)
        stop = 1 + max(k for k in range(start, len(nodes)) if not reads[nodes[k]].isdisjoint(bases(node)))
        early: list[Node] = []
        late: list[Node] = []
        waiting: set[Source] = set()
        for other in nodes[start:stop]:
            steps = [step for step in late if isinstance(step, Step)]
            in_order = any(step.settles or (isinstance(other, Step) and step.has_effect) for step in steps)
            if other is node or in_order or not waiting.isdisjoint(reads[other]):
                late.append(other)
                waiting.update(produced_by(other))
            else:
                early.append(other)
        nodes[start:stop] = early + late
    return nodes


class _Plan:
    """The statements of one block."""

    def __init__(self, block: Block, buffers: dict[Source, Buffer], owned: Sequence[Buffer]) -> None:
        self.buffers = buffers
        self.owned = set(owned)
        self.body: list[Statement] = []
        self.rewrite = Rewriter({}, lambda source, indices, predicate: read(buffers[source], indices, predicate))
        nodes = _readers_first(block.nodes)
        self.last_use: dict[Source, Node | None] = {tensor: node for node in nodes for tensor in read_by(node)}
        self.last_use.update(dict.fromkeys(block.results))
        for node in nodes:
            if isinstance(node, Tensor):
                self.tensor(node)
            else:
                self.step(node)

    def fresh(self, like: Source, growing: bool = False, for_result: bool = False) -> Buffer:
        self.body.append(Allocate(buffer := Buffer(like.shape, like.dtype), growing, for_result))
        self.owned.add(buffer)
        return buffer

    def dies_at(self, tensor: Source, node: Node) -> bool:
        return self.last_use.get(tensor) is node and self.buffers[tensor] in self.owned

    def copy(self, source: Buffer, target: Buffer, prefix: Shape = ()) -> Buffer:
        indices = index_variables("i", source.shape)
        if 0 not in source.shape:
            self.body.append(Sweep(variables_in(indices), Store(target, prefix + indices, source[indices])))
        return target

    def tensor(self, tensor: Tensor) -> None:
        base, body = tensor.copy_of, tensor.body
        in_place = base and self.dies_at(base, tensor) and read_by(tensor).count(base) == 1
        buffer = self.buffers[tensor] = self.buffers[base] if base and in_place else self.fresh(tensor)
        if 0 in tensor.shape:
            return
        initial = body if tensor.updates and isinstance(body, Constant) else None
        if body is not None and initial is None and not in_place:
            store = Store(buffer, tensor.indices, self.rewrite(body), origins=tensor.origins)
            self.body.append(Sweep(variables_in(tensor.indices), store))
        for update in tensor.updates:
            store = Store(buffer, update.target, update.value, update.combine, update.predicate, tensor.origins)
            self.body.append(Sweep(update.variables, store.rewritten(self.rewrite), initial))
            initial = None

    def step(self, step: Step) -> None:
        operands = [self.buffers[tensor] for tensor in step.operands]
        needed = {tensor for block in step.blocks for tensor in read_inside(block)}
        counts = Counter(step.operands)
        handed = [self.dies_at(t, step) and t not in needed and counts[t] == 1 for t in step.operands]
        statement: Statement
        if isinstance(step, Loop):
            carried = [b if ours else self.copy(b, self.fresh(b)) for b, ours in zip(operands, handed, strict=True)]
            stacks = [self.fresh(stack, growing=bool(step.condition)) for stack in step.results[len(carried) :]]
            statement, results = self.loop(step, carried, stacks), carried + stacks
        elif isinstance(step, Branch):
            results, given = list(map(self.fresh, step.results)), list(compress(operands[1:], handed[1:]))
            cases = (self.inner(case, operands[1:], given).returning(case.results, results) for case in step.branches)
            statement = Switch(operands[0], tuple(cases))
        else:
            for k in compress(range(len(operands)), step.donations) if isinstance(step, Invoke) else ():
                operands[k] = operands[k] if handed[k] else self.copy(operands[k], self.fresh(operands[k]))
            results = [self.fresh(result, for_result=isinstance(step, Invoke)) for result in step.results]
            statement = Perform(step, tuple(operands), tuple(results))
        self.buffers.update(zip(step.results, results, strict=True))
        self.body.append(statement)

    def inner(self, block: Block, parameters: Sequence[Buffer], owned: Sequence[Buffer]) -> _Plan:
        self.buffers.update(zip(block.parameters, parameters, strict=True))
        return _Plan(block, self.buffers, owned)

    def loop(self, loop: Loop, carried: list[Buffer], stacks: list[Buffer]) -> Repeat:
        body = self.inner(loop.body, carried, carried)
        for tensor, stack in zip(loop.body.results[len(carried) :], stacks, strict=True):
            body.copy(self.buffers[tensor], stack, (loop.counter,))
        trip = body.returning(loop.body.results[: len(carried)], carried)
        if loop.condition is not None:
            flag = self.fresh(loop.condition.results[0])
            test = self.inner(loop.condition, [], []).returning(loop.condition.results, [flag])
            return Repeat(loop.counter, trip, stacks=tuple(stacks), test=test, flag=flag)
        totals = tuple(carried) if loop.independent and not loop.is_ordered else None
        return Repeat(loop.counter, trip, loop.reverse, tuple(stacks), totals=totals)

    def owned_results(self, tensors: Sequence[Tensor]) -> list[Buffer]:
        """A buffer of this block's own for each tensor, no two the same."""
        results: dict[Buffer, None] = {}
        for buffer in map(self.buffers.__getitem__, tensors):
            is_free = buffer in self.owned and buffer not in results
            results[buffer if is_free else self.copy(buffer, self.fresh(buffer))] = None
        return list(results)

    def returning(self, tensors: Sequence[Tensor], targets: Sequence[Buffer]) -> Body:
        """The finished block, which ends by moving the tensors into `targets`, all at once."""
        places = self.owned_results(tensors)
        for position, target in enumerate(targets):
            if (source := places[position]) is not target:
                displaced = target in places[position + 1 :]
                self.body.append(Move(target, source, swap=displaced))
                if displaced:
                    places[places.index(target, position + 1)] = source
        return tuple(self.body)
