"""Turning scatter-adds into gathers, and removing sums that run over an equality of indices.

The adjoint of a read is a scatter-add, which does the same work as the read did. Where its index can be
inverted, each element can instead collect its own terms. Then no threads collide, and it fuses like any sum:

    t[2*i + j] += v[i, j]    becomes    t[p] += v[p//2 - r, p%2 + 2*r]    for r < ceil(k/2)
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polyad.compiler import costs
from polyad.compiler.tensor_passes.inline import simplify
from polyad.ir import expressions
from polyad.ir.conditions import conjunction, conjuncts, negation
from polyad.ir.equations import renamed, solve
from polyad.ir.expressions import INT64, TRUE, Apply, Constant, Expr, IndexValue, Rewriter, index_value, is_zero, select
from polyad.ir.tensors import Block, Tensor, Update, neutral_of, replace_tensors
from polyad.shapes.atoms import maximum, minimum
from polyad.shapes.bounds import nonnegative
from polyad.shapes.polynomial import Dim, estimate, product, symbols_of

# A gather may visit this many times as many points as the scatter did. Its points are the cheaper ones.
MOST_EXTRA_WORK = 2
# What it costs to clear an element, which a gather into zeros saves.
_CLEARING_COST = 4
# A window of up to this many points is searched whole, even where few of them fall inside the array.
MOST_WINDOW = 256

# What to do with a scatter-add, given its tensor and its gather: the updates that take its place.
Choice = Callable[[Tensor, Update, Update], list[Update]]


def where_surely_better(tensor: Tensor, scatter: Update, gather: Update) -> list[Update]:
    return [gather] if _is_bounded(tensor, scatter, gather) and _pays(tensor, scatter, gather) else [scatter]


def _where_sizes_suit(tensor: Tensor, scatter: Update, gather: Update) -> list[Update]:
    """Keep both, and let the sizes empty the loops of one.

    A correlation's gather searches the filter for each element. If the filter turns out to be nearly as long
    as the signal, that is far more work than there were terms.
    """
    if _is_bounded(tensor, scatter, gather) or not (scatter.variables and gather.variables):
        return [scatter]
    suits = minimum(maximum(MOST_EXTRA_WORK * _trips(scatter) - _trips(gather), 0), 1)
    return [_repeated(gather, suits), _repeated(scatter, 1 - suits)]


def everywhere(tensor: Tensor, scatter: Update, gather: Update) -> list[Update]:
    return [gather]


def gather_where_better(
    block: Block, choose: Choice = where_surely_better, simplify: Callable[[Block], Block] = simplify
) -> Block:
    # A gather with nothing to sum is inlined, which may show an equality to the sum that reads it.
    while (changed := replace_tensors(block, functools.partial(_with_gathers, choose))) is not block:
        block = simplify(changed)
    return block


def gather_where_sizes_suit(block: Block) -> Block:
    return replace_tensors(block, functools.partial(_with_gathers, _where_sizes_suit))


def _with_gathers(choose: Choice, old: Tensor) -> list[Tensor] | None:
    if not old.updates or any(update.combine != "add" for update in old.updates):
        return None
    tensor = old.redefined(old.body)
    for scatter in map(_without_equalities, old.updates):
        gather = _as_gather(tensor, scatter)
        for update in [scatter] if gather is None else choose(tensor, scatter, gather):
            if update.target != tensor.indices:
                tensor.updates.append(update)
            elif update.variables == expressions.variables_in(tensor.indices) and tensor.body and not tensor.updates:
                tensor.body += select(update.predicate, update.value, neutral_of("add", tensor.dtype))
            else:  # A sum with no condition can stay in a register.
                tensor.updates.append(replace(update, value=select(update.predicate, update.value, 0), predicate=TRUE))
    return None if tensor.updates == old.updates else [tensor]


def _trips(update: Update) -> Dim:
    return product(expressions.extents(update.variables))


def _repeated(update: Update, times: Dim) -> Update:
    """The update done once or not at all, by scaling its last loop."""
    *others, last = update.variables
    scaled = expressions.index_variable(last.name, last.extent * times)
    return update.rewritten(Rewriter({last: scaled}), (*others, scaled))


def _is_bounded(tensor: Tensor, scatter: Update, gather: Update) -> bool:
    """Whether the gather's extra work has a bound, whatever the sizes."""
    searched = product(v.extent for v in gather.variables if v in gather.predicate.symbols and v not in tensor.indices)
    small = isinstance(searched, int) and searched <= MOST_WINDOW
    return small or not symbols_of(_trips(gather), _trips(scatter)) or nonnegative(_trips(scatter) - _trips(gather))


def _pays(tensor: Tensor, scatter: Update, gather: Update) -> bool:
    # A window with a size of its own and a start that is data, such as a row of a `Ragged`, may be a tiny part.
    if symbols_of(_trips(scatter)) - symbols_of(_trips(gather)) and any(index_value(i).reads for i in scatter.target):
        return False
    saved = _CLEARING_COST * estimate(*tensor.shape) if is_zero(tensor.body) and not tensor.updates else 0
    cost = 1 + costs.arithmetic(gather.value) + len(gather.value.reads)
    points = [estimate(*expressions.extents(update.variables)) for update in (gather, scatter)]
    return bool(scatter.variables) and (points[0] - MOST_EXTRA_WORK * points[1]) * cost <= saved


def _as_gather(tensor: Tensor, update: Update) -> Update | None:
    own = expressions.variables_in(tensor.indices)
    if update.target == tensor.indices:
        return None
    update = renamed(update, update.variables, "old")
    equations = [index - own_index for index, own_index in zip(update.target, tensor.indices, strict=True)]
    return solve(replace(update, variables=own + update.variables, target=tensor.indices), equations, update.variables)


def _support(value: Expr) -> tuple[Expr, Expr]:
    """A condition outside which the value is zero, and the value where it holds."""
    if not isinstance(value, Apply):
        return TRUE, value
    name, operands = value.name, value.operands
    if name == "select" and (is_zero(operands[1]) or is_zero(operands[2])):
        taken = is_zero(operands[2])
        condition, inner = _support(operands[1 if taken else 2])
        return (operands[0] if taken else negation(operands[0])) & condition, inner
    if name == "add" and is_zero(operands[0]):
        return _support(operands[1])
    constant_factor = name == "mul" and any(isinstance(x, Constant) and np.isfinite(x.value) for x in operands)
    if name in ("neg", "convert", "watch") or constant_factor:
        conditions, inners = zip(*map(_support, operands), strict=True)
        return conjunction(conditions), expressions.apply(name, *inners, dtype=value.dtype)
    return TRUE, value


def equation_in(condition: Expr) -> Dim | None:
    """The index that is zero where the condition holds, if it is an equality of indices."""
    wanted = "eq"
    if isinstance(condition, Apply) and condition.name == "not":
        (condition,), wanted = condition.operands, "ne"
    if not (isinstance(condition, Apply) and condition.name == wanted and condition.operands[0].dtype == INT64):
        return None
    left, right = condition.operands
    return expressions.as_index(left) - expressions.as_index(right) if IndexValue in (type(left), type(right)) else None


def _without_equalities(update: Update) -> Update:
    support, value = _support(update.value)
    conditions = conjuncts(support & update.predicate)
    for condition in conditions:
        equation = equation_in(condition)
        if equation is not None and not symbols_of(equation).isdisjoint(update.variables):
            rest = conjunction(other for other in conditions if other is not condition)
            if solved := solve(replace(update, value=value, predicate=rest), [equation], update.variables[::-1]):
                return _without_equalities(solved)
    return update
