"""Carrying the structural zeros of a Jacobian through a program.

A Jacobian starts as `Seeds`, the identity, which is zeros with a few terms added. A tensor that is linear in
such tensors is again zeros with terms added: reading `t[e]` of a term `t[target] += value` gives the value where
`e == target`, and solving that equation removes a loop. So only the entries that can be non-zero are ever
computed. A tensor that has filled up is left in memory, and read like any other.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container
from dataclasses import replace

from polyad.compiler.tensor_passes.inline import MOST_DEPTH, simplify
from polyad.ir import expressions
from polyad.ir.conditions import conjunction, negation
from polyad.ir.equations import renamed, solve
from polyad.ir.expressions import FALSE, TRUE, Apply, Expr, Read, Rewriter, Source, apply, read
from polyad.ir.tensors import Block, Seeds, Tensor, Update, read_by, replace_tensors
from polyad.shapes.polynomial import estimate, symbols_of

# Each layer of a stencil multiplies the terms, so beyond this many it is shorter to store them.
MOST_TERMS = 32

# For each condition and read of a sparse tensor, the part of a value that is linear in that read.
Parts = dict[tuple[Expr, Read | None], Expr]


class _NotLinear(Exception):
    pass


def follow_seeds(block: Block, simplify: Callable[[Block], Block] = simplify) -> Block:
    sparse: set[Source] = set()

    def change(tensor: Tensor) -> list[Tensor] | None:
        if isinstance(tensor, Seeds):
            sparse.add(tensor)
        if not sparse or sparse.isdisjoint(read_by(tensor)):
            return None
        try:
            terms = _terms(tensor, sparse)
        except _NotLinear:
            return None
        new = tensor.redefined(expressions.constant(0, tensor.dtype), terms)
        work = sum(estimate(*expressions.extents(term.variables)) for term in terms)
        if isinstance(new, Seeds) or (work <= estimate(*new.shape) and all(t.value.depth <= MOST_DEPTH for t in terms)):
            sparse.add(new)
        return [new]

    block = replace_tensors(block, change)
    return simplify(block) if sparse else block


def _as_sums(tensor: Tensor) -> list[Update]:
    """The tensor as updates of zeros. Without a body, it is pieces side by side, or a recurrence."""
    recurs = any(found.source is tensor for expression in tensor.expressions for found in expression.reads)
    if recurs or any(update.combine != ("add" if tensor.body else None) for update in tensor.updates):
        raise _NotLinear
    whole = [Update(expressions.variables_in(tensor.indices), tensor.indices, tensor.body)] if tensor.body else []
    return [replace(update, combine="add") for update in whole + tensor.updates]


def _terms(tensor: Tensor, sparse: Container[Source]) -> list[Update]:
    parts = _splitter(sparse)
    merged: dict[Update, Expr] = {}
    for update in _as_sums(tensor):
        for (condition, found), value in parts(update.value).items():
            outer = replace(update, value=value).restricted(condition)
            for term in [outer] if found is None else _composed(outer, found):
                place = replace(term, value=TRUE)
                merged[place] = merged[place] + term.value if place in merged else term.value
    if len(merged) > MOST_TERMS:
        raise _NotLinear
    return [replace(place, value=value) for place, value in merged.items()]


def _composed(outer: Update, found: Read) -> list[Update]:
    """The update with each term of the tensor that it reads in place of that read."""
    assert isinstance(found.source, Tensor)
    terms = []
    for inner in (renamed(term, term.variables, "inner") for term in found.source.updates):
        instead = Rewriter({}, lambda *place, inner=inner: inner.value if place[0] is found.source else read(*place))
        both = replace(outer, variables=inner.variables + outer.variables, value=instead(outer.value))
        equations = [a - b for a, b in zip(inner.target, found.indices, strict=True)]
        longest_first = sorted(both.variables, key=lambda variable: -estimate(variable.extent))
        if (term := solve(both.restricted(inner.predicate), equations, longest_first)) is None:
            raise _NotLinear
        if term.predicate is not FALSE:
            in_order = sorted(term.variables, key=lambda v: [v not in symbols_of(index) for index in term.target])
            terms.append(renamed(term, in_order, "r"))
    return terms


def _splitter(sparse: Container[Source]) -> Callable[[Expr], Parts]:
    def involved(node: Expr) -> bool:
        return any(found.source in sparse for found in node.reads)

    @functools.cache
    def parts(node: Expr) -> Parts:
        if not involved(node):
            return {} if expressions.is_zero(node) else {(TRUE, None): node}
        if isinstance(node, Read) and not any(map(involved, node.children)):
            return {(node.predicate, node): node}
        if not isinstance(node, Apply):
            raise _NotLinear
        name, operands, total = node.name, node.operands, Parts()

        def add(operand: Expr, change: Callable[[Expr], Expr] = lambda x: x, where: Expr = TRUE) -> None:
            for (condition, found), value in parts(operand).items():
                key = conjunction([where, condition]), found
                total[key] = total[key] + change(value) if key in total else change(value)

        first, last = operands[0], operands[-1]
        if name in ("add", "sub"):
            add(first)
            add(last, lambda x: -x if name == "sub" else x)
        elif name == "select" and not involved(first):
            add(operands[1], where=first)
            add(last, where=negation(first))
        elif name in ("neg", "watch") or (name == "convert" and node.dtype.kind not in "biu"):
            add(first, lambda x: apply(name, x, dtype=node.dtype))
        elif name in ("mul", "div") and not involved(last):
            add(first, lambda x: apply(name, x, last))
        elif name == "mul" and not involved(first):
            add(last, lambda x: apply(name, first, x))
        else:
            raise _NotLinear
        if len(total) > MOST_TERMS:
            raise _NotLinear
        return total

    return parts
