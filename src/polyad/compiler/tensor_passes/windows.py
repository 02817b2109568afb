"""Making the sums that come from scatter-adds as quick as those that they are the adjoints of.

A scatter-add cannot tell how many terms will meet, so it adds narrow floats in a wide type. Its gather can.
And the gather of a strided read divides its index by the stride, where vector loads need it to step evenly.
So each phase of the stride gets a sum of its own:

    t[p] += v[p//2 - r, p%2 + 2*r]    becomes    t[p] += u[p%2, p//2]    with    u[b, a] += v[a - r, b + 2*r]
"""

from __future__ import annotations

from dataclasses import replace

from polyad.compiler.tensor_passes.inline import simplify
from polyad.ir import expressions
from polyad.ir.equations import guarded
from polyad.ir.expressions import TRUE, Apply, Expr, IndexVariable, Rewriter, constant, convert, is_zero
from polyad.ir.tensors import Block, Tensor, Update, Widened, replace_tensors
from polyad.primitives.combiners import working_dtype
from polyad.shapes.atoms import FloorDiv, Mod, floordiv, mod
from polyad.shapes.polynomial import atoms_of, product

# Each phase is a copy of the loop's body.
MOST_PHASES = 8


def tune_windows(block: Block) -> Block:
    def change(tensor: Tensor) -> list[Tensor] | None:
        if not tensor.updates or tensor.body is None or (found := _part(tensor, tensor.updates[0])) is None:
            return None
        part, total = found[0], convert(found[1], tensor.dtype)
        part.origins = tensor.origins
        return [part, tensor.redefined(total if is_zero(tensor.body) else tensor.body + total, tensor.updates[1:])]

    changed = replace_tensors(block, change)
    return block if changed is block else simplify(changed)


def _narrowed(value: Expr) -> Expr | None:
    """The value before it was widened."""
    if not isinstance(value, Apply):
        return None
    if value.name == "select" and is_zero(value.operands[2]):
        inner = _narrowed(value.operands[1])
        return inner and expressions.select(value.operands[0], inner, 0)
    return value.operands[0] if value.name == "convert" else None


def _stride(value: Expr, variable: IndexVariable) -> int:
    atoms = (atom for found in value.reads for index in found.indices for atom in atoms_of(index))
    divisors = {atom.right for atom in atoms if isinstance(atom, FloorDiv | Mod) and atom.symbols == {variable}}
    return max((d for d in divisors if isinstance(d, int) and d <= MOST_PHASES), default=1)


def _part(tensor: Tensor, update: Update) -> tuple[Tensor, Expr] | None:
    """A better tensor for the update's sum, and its element for the old tensor's indices."""
    summed = tuple(variable for variable in update.variables if variable not in tensor.indices)
    if update.combine != "add" or update.target != tensor.indices or update.predicate is not TRUE or not summed:
        return None
    value, count = update.value, product(expressions.extents(summed))
    narrow = _narrowed(value) if isinstance(tensor, Widened) else None
    if narrow and working_dtype("add", narrow.dtype, count) == narrow.dtype:
        value = narrow
    *leading, last = tensor.indices or (0,)
    stride = _stride(value, last) if isinstance(last, IndexVariable) else 1
    if stride == 1 and value is update.value:
        return None
    if stride == 1:
        part = Tensor(tensor.shape, value.dtype, constant(0, value.dtype))
        part.updates.append(replace(update, value=value))
        return part, part[tensor.indices]
    assert isinstance(last, IndexVariable)
    shape = (*tensor.shape[:-1], stride, floordiv(last.extent + stride - 1, stride))
    part, i = Tensor(shape, value.dtype, constant(0, value.dtype)), expressions.index_variables("i", shape)
    # The last phases may lie beyond the end, where the reads were not proved to be safe.
    value = Rewriter({last: stride * i[-1] + i[-2]}, guarded)(value)
    part.updates.append(Update(expressions.variables_in(i) + summed, i, value, "add"))
    return part, part[(*leading, mod(last, stride), floordiv(last, stride))]
