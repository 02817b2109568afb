"""Inlining, with common subexpressions merged and dead tensors dropped.

Views, which only rename indices, are always inlined. Computation is inlined only where that conserves work:
each element is then still computed about once. What is left shared is the business of fusion.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from polyad.compiler import costs
from polyad.ir import expressions, tensors
from polyad.ir.expressions import FALSE, TRUE, Apply, Expr, IndexVariable, Read, Rewriter, Source, read
from polyad.ir.tensors import Block, Branch, Fail, Invoke, Loop, Node, Step, Tensor, all_nodes, produced_by
from polyad.shapes.polynomial import Shape, estimate, symbols_of

# Deeper expressions are cut into statements, so that no pass recurses far.
MOST_DEPTH = 24
# Up to this cost, computing a value again is cheaper than a trip to memory.
MOST_REPEATED_COST = 6


def simplify(block: Block) -> Block:
    block = inline_where(block, lambda _, tensor: is_view(tensor))
    sites = _sites(block)
    return inline_where(block, lambda old, tensor: is_view(tensor) or _pays(tensor, sites[old]))


def inline_where(block: Block, wanted: Callable[[Tensor, Tensor], bool]) -> Block:
    """Rebuild a block, inlining each pointwise tensor for which `wanted(old, new)` holds."""
    return _Inliner(block, wanted).result


def is_view(tensor: Tensor) -> bool:
    return not isinstance(tensor.body, Apply)


class _Site(NamedTuple):
    """One use of a tensor. `conserves` if it needs each element about once."""

    conserves: bool
    in_order: bool = False


def _sites(top: Block) -> dict[Source, list[_Site]]:
    sites: dict[Source, list[_Site]] = defaultdict(list)
    home: dict[Source, Block] = {tensor: block for block, node in all_nodes(top) for tensor in produced_by(node)}
    whole = list(top.results)
    for block, node in all_nodes(top):
        if isinstance(node, Step):
            whole += [*node.operands, *(tensor for inner in node.blocks for tensor in inner.results)]
            continue
        parts = [(expressions.variables_in(node.indices), [node.body])] if node.body else []
        for variables, roots in parts + [(update.variables, update.expressions) for update in node.updates]:
            reads = {found for root in roots for found in root.reads}
            in_order = any(found.source is node for found in reads)
            for found in reads:
                conserves = home.get(found.source) is block and _once_each(found, variables)
                sites[found.source].append(_Site(conserves, in_order))
    for tensor in whole:
        sites[tensor].append(_Site(False))
    return sites


def _once_each(found: Read, variables: tuple[IndexVariable, ...]) -> bool:
    if variables and any(costs.divides(index) or any(expressions.indirect_atoms(index)) for index in found.indices):
        return False
    trips = estimate(*expressions.extents(variables))
    return symbols_of(*found.indices).issuperset(variables) and trips <= 2 * estimate(*found.source.shape)


def _pays(tensor: Tensor, sites: list[_Site]) -> bool:
    assert tensor.body is not None
    if tensor.body.depth > MOST_DEPTH or not all(site.conserves for site in sites):
        return False
    if len(sites) == 1 and not sites[0].in_order:  # A recurrence cannot be vectorised, so it takes only trifles.
        return True
    read_instead = sum(estimate(*found.source.shape) for found in tensor.body.reads)
    return costs.arithmetic(tensor.body) <= MOST_REPEATED_COST and read_instead <= 1.5 * estimate(*tensor.shape)


def bases(node: Node) -> list[Tensor]:
    """The tensors whose buffers a node would like to take over."""
    if isinstance(node, Tensor):
        return [node.copy_of] if node.updates and node.copy_of else []
    if isinstance(node, Invoke):
        return list(compress(node.operands, node.donations))
    return node.operands if isinstance(node, Loop | Branch) else []


def overwritten(top: Block) -> set[Source]:
    """The tensors whose buffer something would like to update in place."""
    found: set[Source] = set()
    for _, node in reversed(list(all_nodes(top))):
        wanted: Iterable[Tensor | None] = bases(node)
        if isinstance(node, Branch):
            wanted = [
                x
                for case in node.branches
                for x, own in zip(node.operands[1:], case.parameters, strict=True)
                if own in found
            ]
        for base in wanted:
            while base is not None:
                found.add(base)
                base = None if base.updates else base.copy_of
    return found


class _Inliner:
    def __init__(self, top: Block, wanted: Callable[[Tensor, Tensor], bool]) -> None:
        self.wanted = wanted
        self.overwritten = overwritten(top).difference(x for x in top.parameters if not x.is_donated)
        self.renamed: dict[Source, Tensor] = {}
        self.inlined: set[Tensor] = set()
        self.rewrite = Rewriter({}, self.read)
        self.result = _without_dead(self.block(top, {}), set())
        del self.rewrite, self.wanted  # The cycle would leave the collector all that was inlined.

    def new(self, tensor: Source) -> Tensor:
        assert isinstance(tensor, Tensor)
        return self.renamed.get(tensor, tensor)

    def read(self, source: Source, indices: Shape, predicate: Expr) -> Expr:
        tensor = self.new(source)
        if tensor not in self.inlined:
            return read(tensor, indices, predicate)
        assert tensor.body is not None
        values = {v: index for v, index in zip(tensor.indices, indices, strict=True) if isinstance(v, IndexVariable)}
        guarded = None if predicate is TRUE else lambda s, i, p: read(s, i, p & predicate)
        return Rewriter(values, guarded)(tensor.body)  # type: ignore[arg-type]

    def block(self, block: Block, outer: dict[Hashable, Tensor]) -> Block:
        known = dict(outer)
        nodes = [self.tensor(x, known) if isinstance(x, Tensor) else self.step(x, known) for x in block.nodes]
        return Block(block.parameters, [node for node in nodes if node], list(map(self.new, block.results)))

    def step(self, step: Step, known: dict[Hashable, Tensor]) -> Step | None:
        operands = list(map(self.new, step.operands))
        if isinstance(step, Fail):
            key = Fail, operands[0], step.settles
            if key in known or (operands[0].body is FALSE and not operands[0].updates):
                return None
            known[key] = operands[0]
        step = replace(step, operands=operands).with_blocks([self.block(inner, known) for inner in step.blocks])
        return self.stacking_once(step) if isinstance(step, Loop) else step

    def stacking_once(self, loop: Loop) -> Loop:
        """The loop with one stack for slices that have turned out to be the same."""
        count, stacks = len(loop.operands), dict[Tensor, Tensor]()
        for piece, stack in zip(loop.body.results[count:], loop.results[count:], strict=True):
            self.renamed[stack] = stacks.setdefault(piece, stack)
        body = replace(loop.body, results=[*loop.body.results[:count], *stacks])
        return replace(loop, body=body, results=[*loop.results[:count], *stacks.values()])

    def tensor(self, old: Tensor, known: dict[Hashable, Tensor]) -> Tensor | None:
        new = self.renamed[old] = old.redefined(old.body and self.rewrite(old.body))
        for update in old.updates:
            update = update.rewritten(self.rewrite, update.variables)
            neutral = update.combine and update.value is tensors.identity_of(update.combine, old.dtype)
            if update.predicate is not FALSE and not neutral:
                new.updates.append(update)
        if old.origins:
            absorbed = (t for t in map(self.new, tensors.read_by(old)) if t in self.inlined and not is_view(t))
            new.origins = old.origins.union(*(tensor.origins for tensor in absorbed))
        same = None if new.updates else new.copy_of
        same = same or known.setdefault((new.shape, new.dtype, new.body, *new.updates), new)
        self.renamed[old] = same
        if old in self.overwritten:
            self.overwritten.add(same)
        if same is not new:
            # Its uses were counted apart from these, so from here on it is shared.
            if not is_view(same):
                self.inlined.discard(same)
            return None
        if new.body is not None and not new.updates and not self.keeps_alive(new) and self.wanted(old, new):
            self.inlined.add(new)
        return new

    def keeps_alive(self, tensor: Tensor) -> bool:
        """Whether this takes a few elements of an array that is updated later, which it must do beforehand."""
        assert tensor.body is not None
        reads = [found for found in tensor.body.reads if found.source in self.overwritten]
        is_few = any(4 * estimate(*tensor.shape) < estimate(*found.source.shape) for found in reads)
        return is_few or any(any(expressions.indirect_atoms(index)) for found in reads for index in found.indices)


def _without_dead(block: Block, live: set[Source]) -> Block:
    live.update(block.results)
    kept: list[Node] = []
    for node in reversed(block.nodes):
        if isinstance(node, Step):
            if not (node.has_effect or node.binds or live.intersection(node.results)):
                continue
            node = node.with_blocks([_without_dead(inner, live) for inner in node.blocks])
            live.update(node.operands)
        elif node in live:
            live.update(tensors.read_by(node))
        else:
            continue
        kept.append(node)
    return Block(block.parameters, kept[::-1], block.results)
