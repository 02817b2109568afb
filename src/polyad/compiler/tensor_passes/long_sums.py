"""Moving the long sums of narrow floats that are left to a wider type.

Lowering widens a sum where that is surely cheap. It cannot know which matrix products will go to a library, which
adds in blocks, or which scatter-adds will become short gathers. So this pass comes after those.

A scatter-add may reach few elements of a large array, in every trip of a loop. So only those are converted:

    t[p[r]] += v[r]    becomes    w[p[r]] = t[p[r]];    w[p[r]] += v[r];    t[p[r]] = w[p[r]]
"""

from __future__ import annotations

from dataclasses import replace

from polyad.core import dtypes
from polyad.ir.expressions import Apply, Constant, DType, Expr, convert, extents, read
from polyad.ir.tensors import Block, Tensor, Update, read_by, replace_tensors
from polyad.primitives.combiners import MOST_BLOCK_TERMS, MOST_CONVERTED, working_dtype
from polyad.shapes.bounds import nonnegative
from polyad.shapes.polynomial import Dim, product, symbols_of


def widen_sums(block: Block) -> Block:
    return replace_tensors(block, _split_off_sums)


def _meeting(update: Update) -> Dim:
    """The most terms that may meet in one element. A variable that alone moves an index keeps its terms apart."""
    apart = {v for v in update.variables for i in update.target if symbols_of(i - v).isdisjoint(update.variables)}
    return product(variable.extent for variable in update.variables if variable not in apart)


def _is_product(value: Expr) -> bool:
    return isinstance(value, Apply) and value.name == "mul"


def _working_dtype(tensor: Tensor, update: Update) -> DType:
    if update.combine != "add" or not dtypes.is_inexact(tensor.dtype) or (count := _meeting(update)) == 1:
        return tensor.dtype
    is_one_block = _is_product(update.value) and nonnegative(MOST_BLOCK_TERMS - count)
    return working_dtype("add", tensor.dtype, 1 if is_one_block else count)


def _widened(value: Expr, dtype: DType) -> Expr:
    if _is_product(value):  # Each factor is then converted once, and the multiplication still fuses with the sum.
        left, right = value.children
        return convert(left, dtype) * convert(right, dtype)
    return convert(value, dtype)


def _split_off_sums(old: Tensor) -> list[Tensor] | None:
    """New tensors for the long sums, and then the tensor that takes those from them."""
    if all(_working_dtype(old, update) == old.dtype for update in old.updates) or old.body is None:
        return None
    assert old not in read_by(old)
    tensor, made = old.redefined(old.body), []
    for update in old.updates:
        assert tensor.body is not None
        if (working := _working_dtype(tensor, update)) == tensor.dtype:
            tensor.updates.append(update)
            continue
        trips = product(extents(update.variables))
        whole = update.target == tensor.indices or nonnegative(MOST_CONVERTED * trips - product(tensor.shape))
        if tensor.updates or not (whole or tensor.copy_of or isinstance(tensor.body, Constant)):
            made.append(before := Tensor(tensor.shape, tensor.dtype, tensor.body))
            before.updates, tensor.updates, tensor.body = tensor.updates, [], before[tensor.indices]
        made.append(wide := Tensor(tensor.shape, working))
        wide.updates.append(replace(update, value=_widened(update.value, working)))
        if whole:
            wide.body, tensor.body = convert(tensor.body, working), convert(wide[tensor.indices], tensor.dtype)
            continue
        start = read(tensor.copy_of, update.target, update.predicate) if tensor.copy_of else tensor.body
        wide.updates.insert(0, replace(update, value=convert(start, working), combine=None))
        new = convert(read(wide, update.target, update.predicate), tensor.dtype)
        tensor.updates.append(replace(update, value=new, combine=None))
    for part in made:
        part.origins = tensor.origins
    return [*made, tensor]
