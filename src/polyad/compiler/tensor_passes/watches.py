"""Looking for a NaN in the result of a derivative. See `polyad.absence`.

`watch` is the identity, but leaves the program at a NaN. As an expression it fuses with what computes the result, and
goes if nothing uses that.
"""

from __future__ import annotations

from polyad.ir.expressions import Apply, apply
from polyad.ir.tensors import Block, Node, Routine, Tensor, compute, replace_tensors
from polyad.primitives.markers import Watched
from polyad.shapes.polynomial import estimate

# Up to this many elements, a result may be in registers, and is watched there.
_MOST_COPIED = 16


def watched(_: Watched, x: Tensor) -> Tensor:
    return compute(x.shape, lambda i: apply("watch", x[i]))


def search_stored_results(block: Block) -> Block:
    """A result that is in memory already, as that of a matrix product is, must not be copied just to be watched."""
    return replace_tensors(block, _searched, among=set(block.results))


def _searched(result: Tensor) -> list[Node] | None:
    body = result.body
    if not isinstance(body, Apply) or body.name != "watch" or result.updates:
        return None
    plain = result.redefined(body.operands[0])
    if plain.copy_of is None or result.dtype.itemsize < 4 or estimate(*result.shape) <= _MOST_COPIED:
        return None
    return [Routine([plain.copy_of], [], "find_nan"), plain]
