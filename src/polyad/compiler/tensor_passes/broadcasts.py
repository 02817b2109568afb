"""Computing once a sum that is the same along some of its axes, as a product with the cotangent of a total is."""

from __future__ import annotations

from dataclasses import replace

from polyad.compiler.tensor_passes.inline import simplify
from polyad.ir.expressions import Constant, Rewriter, extents, index_variables, variables_in
from polyad.ir.tensors import Block, Tensor, replace_tensors


def sum_before_broadcasting(block: Block) -> Block:
    changed = replace_tensors(block, _smaller)
    return block if changed is block else simplify(changed)


def _smaller(tensor: Tensor) -> list[Tensor] | None:
    if len(tensor.updates) != 1 or not isinstance(tensor.body, Constant) or type(tensor) is not Tensor:
        return None
    (update,), own = tensor.updates, variables_in(tensor.indices)
    used = tuple(variable for variable in own if variable in update.value.symbols | update.predicate.symbols)
    if used == own or update.target != tensor.indices or not update.combine or not {*own} < {*update.variables}:
        return None
    if 0 in tensor.shape or any(found.source is tensor for found in update.value.reads):
        return None
    part = Tensor(extents(used), tensor.dtype, tensor.body)
    rename = Rewriter(dict(zip(used, index_variables("i", part.shape), strict=True)))
    variables = (*variables_in(part.indices), *(variable for variable in update.variables if variable not in own))
    part.updates.append(replace(update, target=used).rewritten(rename, variables))
    part.origins = tensor.origins
    return [part, tensor.redefined(part[used])]
