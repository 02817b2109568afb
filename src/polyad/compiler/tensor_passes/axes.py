"""Merging the axes of tensors that have very many, such as the state of a quantum circuit.

Such a tensor is stored flat, and the old one is left as a view. Then neighbouring indices that step through every array
as one become one. So a deep nest of short loops becomes a shallow nest of long ones, which is much less to compile.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

from polyad.compiler.tensor_passes.inline import inline_where, is_view
from polyad.ir.expressions import (
    TRUE,
    Expr,
    IndexValue,
    IndexVariable,
    NonNegative,
    Read,
    Rewriter,
    Source,
    extents,
    index_variable,
    is_zero,
    nodes_of,
    read,
    variables_in,
)
from polyad.ir.layout import flatten
from polyad.ir.tensors import Block, Tensor, Update, replace_tensors
from polyad.shapes.polynomial import Dim, Shape, Symbol, estimate, product, split_multiples, symbols_of

# Below this many loops, keeping the axes helps fusion more than merging them would help the rest.
LEAST_LOOPS = 8
# A sum of up to this many terms is written out, so that each element is stored once.
_MOST_TERMS = 4


def merge_axes(block: Block) -> Block:
    flat: dict[Source, Tensor] = {}

    def from_flat(source: Source, indices: Shape, predicate: Expr) -> Expr:
        place = (flat[source], (flatten(indices, source.shape),)) if source in flat else (source, indices)
        return read(*place, predicate)

    def change(tensor: Tensor) -> list[Tensor] | None:
        own, rewrite = variables_in(tensor.indices), Rewriter({}, from_flat)
        if max([len(own), *(len(update.variables) for update in tensor.updates)]) < LEAST_LOOPS:
            return None
        if tensor.body is None or not all(update.combine for update in tensor.updates):
            return None
        if len(own) < LEAST_LOOPS:
            return [tensor.redefined(tensor.body, [_merged(u.rewritten(rewrite, u.variables)) for u in tensor.updates])]
        stored = Tensor((product(tensor.shape),), tensor.dtype)
        for update in _definition(tensor):
            target = (flatten(update.target, tensor.shape),)
            placed = Update(update.variables, target, update.value, update.combine, update.predicate)
            stored.updates.append(_merged(placed.rewritten(rewrite, update.variables)))
        stored.origins, view = tensor.origins, tensor.redefined(stored[(flatten(tensor.indices, tensor.shape),)])
        flat[view] = stored
        return [stored, view]

    changed = replace_tensors(block, change)
    return block if changed is block else inline_where(changed, lambda _, tensor: is_view(tensor))


def _definition(tensor: Tensor) -> list[Update]:
    assert tensor.body is not None
    own = variables_in(tensor.indices)
    match tensor.updates:
        case [Update(combine="add", target=tensor.indices) as update] if update.predicate is TRUE and is_zero(
            tensor.body
        ):
            summed = [variable for variable in update.variables if variable not in own]
            if not symbols_of(*extents(summed)) and 0 < estimate(*extents(summed)) <= _MOST_TERMS:
                places = itertools.product(*map(range, extents(summed)))  # type: ignore[arg-type]
                terms = (Rewriter(dict(zip(summed, place, strict=True)))(update.value) for place in places)
                return [Update(own, tensor.indices, functools.reduce(operator.add, terms, tensor.body))]
    return [Update(own, tensor.indices, tensor.body), *tensor.updates]


def _merged(update: Update) -> Update:
    indices = list(update.target)
    for node in nodes_of(update.value, update.predicate):
        indices += (
            node.indices
            if isinstance(node, Read)
            else [node.index]
            if isinstance(node, IndexValue | NonNegative)
            else ()
        )
    strides = [
        {variable: split_multiples(index, variable) for variable in update.variables}
        for index in dict.fromkeys(indices)
    ]
    groups: list[Sequence[IndexVariable]] = []
    for inner in update.variables:
        outer = groups[-1][-1] if groups else inner
        if groups and all(_step_as_one(each, outer, inner) for each in strides):
            groups[-1] = (*groups[-1], inner)
        else:
            groups.append((inner,))
    variables = tuple(index_variable(f"m{k}", product(extents(group))) for k, group in enumerate(groups))
    values: dict[Symbol, Dim] = dict.fromkeys(update.variables, 0)
    values |= {group[-1]: variable for group, variable in zip(groups, variables, strict=True)}
    return update.rewritten(Rewriter(values), variables)


def _step_as_one(strides: dict[IndexVariable, tuple[Dim, Dim]], outer: IndexVariable, inner: IndexVariable) -> bool:
    """`strides` has the multiple of each variable in one index, and the rest of that index."""
    (long, other), (short, rest) = strides[outer], strides[inner]
    is_linear = (
        outer not in symbols_of(other)
        and inner not in symbols_of(rest)
        and not symbols_of(short, long) & {outer, inner}
    )
    return is_linear and long == short * inner.extent
