"""Giving tensors buffers, in place wherever a value is at its last use.

A block *owns* the buffers that it makes and those that are handed to it, and may overwrite only those. A loop
owns what it carries, so an update of a carried array touches only the elements that change.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import compress

from polyad.compiler.loop_passes.fuse import fuse
from polyad.compiler.loop_passes.tasks import Opaque, Sweep, Task
from polyad.ir.expressions import Constant, Rewriter, Source, index_variables, read, variables_in
from polyad.ir.loops import (
    Allocate,
    Buffer,
    For,
    Free,
    Move,
    Perform,
    Procedure,
    Repeat,
    Statement,
    Store,
    Switch,
    buffers_in,
    symbols_used,
    walk,
)
from polyad.ir.tensors import Block, Branch, Loop, Node, Step, Tensor, produced_by, read_by, read_inside
from polyad.shapes.polynomial import Shape, symbols_of

# Every step "writes" this, which keeps steps, and so effects, in their order.
_ORDER = "order"


def assign_buffers(block: Block) -> Procedure:
    parameters = [Buffer(tensor.shape, tensor.dtype) for tensor in block.parameters]
    plan = _Plan(block, dict(zip(block.parameters, parameters, strict=True)), owned=[])
    results = plan.owned_results(block.results)
    return Procedure(parameters, plan.finish(keep=results), results)


def _bases(node: Node) -> list[Tensor]:
    """The tensors whose buffers a node would like to take over."""
    if isinstance(node, Tensor):
        return [node.copy_of] if node.updates and node.copy_of else []
    return node.operands if isinstance(node, Loop | Branch) else []


def _readers_first(nodes: list[Node]) -> list[Node]:
    """Put off each update until whatever else reads the old value, and can run without it, has run."""
    nodes, reads = list(nodes), {node: set(read_by(node)) for node in nodes}
    last = {tensor: position for position, node in enumerate(nodes) for tensor in reads[node]}
    for node in [node for position, node in enumerate(nodes) if any(last[base] > position for base in _bases(node))]:
        start = nodes.index(node)
        stop = 1 + max(k for k in range(start, len(nodes)) if not reads[nodes[k]].isdisjoint(_bases(node)))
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
    """The tasks of one block."""

    def __init__(self, block: Block, buffers: dict[Source, Buffer], owned: Sequence[Buffer]) -> None:
        self.buffers = buffers
        self.owned = set(owned)
        self.made: list[Buffer] = []
        self.growing: set[Buffer] = set()
        self.tasks: list[Task] = []
        self.rewrite = Rewriter({}, lambda source, indices, predicate: read(buffers[source], indices, predicate))
        nodes = _readers_first(block.nodes)
        self.last_use: dict[Source, Node | None] = {tensor: node for node in nodes for tensor in read_by(node)}
        self.last_use.update(dict.fromkeys(block.results))
        for node in nodes:
            if isinstance(node, Tensor):
                self.tensor(node)
            else:
                self.step(node)

    def fresh(self, like: Source) -> Buffer:
        self.made.append(buffer := Buffer(like.shape, like.dtype))
        self.owned.add(buffer)
        return buffer

    def dies_at(self, tensor: Source, node: Node) -> bool:
        return self.last_use.get(tensor) is node and self.buffers[tensor] in self.owned

    def copy(self, source: Buffer, target: Buffer, prefix: Shape = ()) -> Buffer:
        indices = index_variables("i", source.shape)
        if 0 not in source.shape:
            self.tasks.append(Sweep(list(variables_in(indices)), Store(target, prefix + indices, source[indices])))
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
            self.tasks.append(Sweep(list(variables_in(tensor.indices)), store))
        for update in tensor.updates:
            store = Store(buffer, update.target, update.value, update.combine, update.predicate, tensor.origins)
            self.tasks.append(Sweep(list(update.variables), store.rewritten(self.rewrite), initial))
            initial = None

    def step(self, step: Step) -> None:
        operands = [self.buffers[tensor] for tensor in step.operands]
        needed = {tensor for block in step.blocks for tensor in read_inside(block)}
        handed = [self.dies_at(t, step) and t not in needed and step.operands.count(t) == 1 for t in step.operands]
        statement: Statement
        if isinstance(step, Loop):
            carried = [b if ours else self.copy(b, self.fresh(b)) for b, ours in zip(operands, handed, strict=True)]
            results = carried + list(map(self.fresh, step.results[len(carried) :]))
            statement, changed = self.loop(step, carried, results[len(carried) :]), results
        elif isinstance(step, Branch):
            results, given = list(map(self.fresh, step.results)), list(compress(operands[1:], handed[1:]))
            cases = [
                self.inner(block, operands[1:], given).returning(block.results, results) for block in step.branches
            ]
            statement, changed = Switch(operands[0], cases), results + given
        else:
            results = changed = list(map(self.fresh, step.results))
            statement = Perform(step, operands, results)
        self.buffers.update(zip(step.results, results, strict=True))
        reads: set[Hashable] = {*buffers_in([statement]), *symbols_used([statement])}
        reads.update(symbols_of(*(size for buffer in results for size in buffer.shape)))
        self.tasks.append(Opaque(statement, reads, {_ORDER, *changed, *step.settles}))

    def inner(self, block: Block, parameters: Sequence[Buffer], owned: Sequence[Buffer]) -> _Plan:
        self.buffers.update(zip(block.parameters, parameters, strict=True))
        return _Plan(block, self.buffers, owned)

    def loop(self, loop: Loop, carried: list[Buffer], stacks: list[Buffer]) -> Repeat:
        body = self.inner(loop.body, carried, carried)
        for tensor, stack in zip(loop.body.results[len(carried) :], stacks, strict=True):
            body.copy(self.buffers[tensor], stack, (loop.counter,))
        repeat = Repeat(loop.counter, body.returning(loop.body.results[: len(carried)], carried), loop.reverse)
        repeat.stacks = stacks
        if loop.condition is not None:
            repeat.flag = self.fresh(loop.condition.results[0])
            repeat.test = self.inner(loop.condition, [], []).returning(loop.condition.results, [repeat.flag])
            self.growing.update(stacks)
        elif loop.independent and not loop.is_ordered:
            repeat.accumulated = dict.fromkeys(carried, "add")
        return repeat

    def owned_results(self, tensors: Sequence[Tensor]) -> list[Buffer]:
        """A buffer of this block's own for each tensor, no two the same."""
        results: dict[Buffer, None] = {}
        for buffer in map(self.buffers.__getitem__, tensors):
            results[
                buffer if buffer in self.owned and buffer not in results else self.copy(buffer, self.fresh(buffer))
            ] = None
        return list(results)

    def returning(self, tensors: Sequence[Tensor], targets: Sequence[Buffer]) -> list[Statement]:
        """The finished block, which ends by moving the tensors into `targets`, all at once."""
        places = self.owned_results(tensors)
        moves = []
        for position, target in enumerate(targets):
            if (source := places[position]) is not target:
                displaced = target in places[position + 1 :]
                moves.append(Move(target, source, swap=displaced))
                if displaced:
                    places[places.index(target, position + 1)] = source
        return self.finish(moves=moves)

    def finish(self, moves: Sequence[Move] = (), keep: Sequence[Buffer] = ()) -> list[Statement]:
        """Fuse the tasks, and allocate each buffer from its first use to its last."""
        statements = [*fuse(self.tasks, set(self.made).difference(keep, buffers_in(moves))), *moves]
        scratch = {buffer for loop in walk(statements) if isinstance(loop, For) for buffer in loop.scratch}
        ours = set(self.made) - scratch
        uses = [[buffer for buffer in buffers_in([statement]) if buffer in ours] for statement in statements]
        last = {buffer: position for position, used in enumerate(uses) for buffer in used}
        # A buffer that nothing touches is empty, and its shape may need any size that the block binds.
        untouched = [Allocate(buffer) for buffer in keep if buffer not in last]
        placed: list[Statement] = []
        for position, (statement, used) in enumerate(zip(statements, uses, strict=True)):
            placed += [Allocate(buffer, buffer in self.growing) for buffer in used if buffer in ours]
            ours.difference_update(used)
            placed += [statement, *(Free(buffer) for buffer in used if last[buffer] == position and buffer not in keep)]
        return placed + list(untouched)
