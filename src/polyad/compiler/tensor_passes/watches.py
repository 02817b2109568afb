"""Looking for a NaN in the result of a derivative. See `polyad.absence`.

`watch` is the identity, but leaves the program at a NaN. As an expression it fuses with what computes the result, and
goes if nothing uses that.
"""

from __future__ import annotations

from polyad.ir.expressions import Apply, apply
from polyad.ir.tensors import Block, Routine, Tensor, compute
from polyad.primitives.markers import Watched
from polyad.shapes.polynomial import estimate

# Up to this many elements, a result may be in registers, and is watched there.
_MOST_COPIED = 16


def watched(_: Watched, x: Tensor) -> Tensor:
    return compute(x.shape, lambda i: apply("watch", x[i]))


def search_stored_results(block: Block) -> Block:
    """A result that is in memory already, as that of a matrix product is, must not be copied just to be watched."""
    for result in dict.fromkeys(block.results):
        body = result.body
        if isinstance(body, Apply) and body.name == "watch" and not result.updates:
            stored = Tensor(result.shape, result.dtype, body.operands[0]).copy_of
            if stored is not None and result.dtype.itemsize >= 4 and estimate(*result.shape) > _MOST_COPIED:
                result.body = body.operands[0]
                block.nodes.insert(block.nodes.index(result), Routine([stored], [], "find_nan"))
    return block
