"""How absence passes through the primitives that hold no program.

Most find the mask of their result by running on the masks of their operands. Whatever has no rule here loses the
mask, which is safe: that can only give a NaN. To call an element absent that is not would give a wrong number.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polyad.control.cond import Cond
from polyad.control.derived import Derived
from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.staging import stage_closed
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value, contents
from polyad.primitives.arithmetic import is_ordinary
from polyad.primitives.cumulative import Cumulative, Recurrence, previous
from polyad.primitives.elementwise import Elementwise, Scalar, Select, Weigh, Zero, convert, ne, select
from polyad.primitives.fourier import Fft
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.markers import Relay, Seed, Settle
from polyad.primitives.products import Contract, Labels
from polyad.primitives.reductions import Reduce, keep_axes, reduce_axes
from polyad.primitives.slicing import Concatenate, Embed, Slice
from polyad.primitives.views import Broadcast, Flip, Reshape, Transpose, broadcast_to, full, transpose


class Flow(NamedTuple):
    """A value, and what is known of it as a tangent.

    `depth` counts the derivatives that it is part of, and is 0 for a primal. It is exactly zero wherever `present` is
    false. With no such mask, nothing is absent.
    """

    value: Value
    depth: int = 0
    present: Value | None = None

    @property
    def mask(self) -> Value:
        """A primal that stands among tangents is a filling, such as the zeros that a sum starts from."""
        if not self.depth:
            return ne(self.value, 0)
        return full(ArrayType(self.value.shape, dtypes.BOOL), True) if self.present is None else self.present


def through(primitive: Primitive, operands: Sequence[Flow]) -> list[Flow]:
    if isinstance(primitive, Seed | Settle | Relay):
        return [_marked(primitive, operands[0])]
    depth = min((operand.depth for operand in operands if operand.depth), default=0)
    if depth and (found := _masked(primitive, operands)):
        value, present = found
        return [Flow(value, depth, broadcast_to(present, value.shape))]
    return [Flow(y, depth * dtypes.is_inexact(y.dtype)) for y in primitive.bind(*(x.value for x in operands))]


def _marked(marker: Seed | Settle | Relay, x: Flow) -> Flow:
    """A rule may take a derivative of its own, and the tangent that it seeds that with keeps its mask."""
    if isinstance(marker, Seed):
        return Flow(x.value, x.depth + 1, x.present if x.depth else x.mask)
    if isinstance(marker, Settle):
        return x._replace(depth=x.depth - 1) if x.depth > 1 else Flow(x.value)
    return x._replace(depth=max(x.depth, 1))


def _masked(primitive: Primitive, operands: Sequence[Flow]) -> tuple[Value, Value] | None:
    """The result and its mask, unless nothing in it is absent."""
    values = [operand.value for operand in operands]
    numbers = [x for x in operands if dtypes.is_inexact(x.value.dtype)]
    tangents = [x for x in operands if x.depth]
    masks = [x.present for x in tangents if x.present is not None]

    def moved(primitive: Primitive) -> Value:
        return primitive(*(x.mask if dtypes.is_inexact(x.value.dtype) else x.value for x in operands))

    match primitive:
        case Weigh():
            return _weighed(primitive, masks, *operands)
        case Contract():
            return _contracted(primitive, *operands)
        case Embed() | Gather():
            return primitive(*values), moved(primitive)
        case Select() | Concatenate() | Scatter(None) if len(numbers) > len(tangents) or masks:
            return primitive(*values), moved(primitive)
        case Scatter("add") if operands[0].present is not None or not operands[0].depth:
            return primitive(*values), moved(replace(primitive, combine="or"))
        case _ if not masks:
            return None
        case Broadcast() | Flip() | Reshape() | Slice() | Transpose():
            return primitive(*values), moved(primitive)
        case Reduce("add") | Cumulative("add"):
            return primitive(*values), moved(replace(primitive, combine="or"))
        case Scalar("mul"):
            return _only(_all(masks), primitive(*values))
        case Scalar("div") if operands[0].present is not None:
            return _only(operands[0].present, primitive(*values))
        case Elementwise() if len(masks) == len(tangents):
            result = primitive(*values)
            if dtypes.is_inexact(result.dtype):
                return result, functools.reduce(Value.__or__, masks) | ne(result, 0)
        case Recurrence(axis, reverse) if operands[2].present is not None:
            linked, factor, term = values
            counts = convert(operands[2].present, dtypes.FLOAT32)
            present = primitive(linked, full(counts.type, 1), counts) > 0
            return primitive(linked & previous(present, axis, reverse), factor, term), present
        case Fft(lengths) if len(tangents) == 1:
            return _only(_any(masks[0], range(masks[0].ndim - len(lengths), masks[0].ndim)), primitive(*values))
        case Derived(by_columns=True) if len(tangents) == 1 and operands[-1].depth:
            return _only(_any(masks[0], [masks[0].ndim - 2]), primitive(*values))
        case Derived(by_matrices=True) if len(tangents) == 1 and operands[-1].depth:
            return _only(_any(masks[0], [masks[0].ndim - 2, masks[0].ndim - 1]), primitive(*values))
    return None


def _all(masks: Sequence[Value]) -> Value:
    return functools.reduce(Value.__and__, masks)


def _any(mask: Value, axes: Sequence[int]) -> Value:
    return keep_axes(reduce_axes("or", mask, axes), axes)


def _only(present: Value, x: Value) -> tuple[Value, Value]:
    is_sound = type(x) is Concrete and not np.isnan(x.data).any()  # Outside jit, that is quicker to test than to mend.
    return x if is_sound else select(present, x, 0), present


def _weighed(weigh: Weigh, masks: list[Value], tangent: Flow, slope: Flow, cause: Flow) -> tuple[Value, Value] | None:
    product, counts = tangent.value * slope.value, ne(cause.value, 0)
    if weigh.zero is Zero.CONSTANT:
        return _only(_all([*masks, counts]), product)
    if weigh.zero is Zero.EVEN:
        return _only(_all([*masks, counts | ~is_ordinary(tangent.value)]), product)
    # Backwards, the infinite slope that came after is cancelled, and leaves a number for any that comes before.
    return _only(_all([*masks, full(counts.type, True)]), select(counts, product, 0))


def _contracted(product: Contract, *operands: Flow) -> tuple[Value, Value] | None:
    x, y = (operand.value for operand in operands)
    masks = [operand.present for operand in operands]
    if product.constant is not None:
        nonzero, own = ne(operands[product.constant].value, 0), masks[product.constant]
        masks[product.constant] = nonzero if own is None else own & nonzero
    left, right = masks
    if left is None and right is None:
        return None
    plain = product(x, y)
    if left is not None and right is not None:
        present = _meets(product, left, right)
    else:
        present = _spread(left or right, product.left if left else product.right, product, plain)  # type: ignore[arg-type]

    def mended(plain: Value, x: Value, y: Value, left: Value, right: Value) -> list[Value]:
        """The sums in which each infinity and NaN meets an absent factor are taken again without those."""
        finite = is_ordinary(x), is_ordinary(y)
        spoilt = _meets(product, ~finite[0], right) | _meets(product, left, ~finite[1])
        return [select(spoilt, plain, product(select(finite[0], x, 0), select(finite[1], y, 0)))]

    return if_spoilt([plain], mended, [plain, x, y, Flow(x, 1, left).mask, Flow(y, 1, right).mask])[0], present


def if_spoilt(plain: list[Value], mended: Callable[..., list[Value]], arguments: Sequence[Value]) -> list[Value]:
    """`mended(*arguments)` if the `plain` results hold a NaN, or else those."""
    has_nan = functools.reduce(Value.__or__, (reduce_axes("or", ne(x, x), range(x.ndim)) for x in plain))
    if not context.trace.compiling:
        return mended(*arguments) if contents(has_nan) else plain
    count, operands = len(plain), [*plain, *arguments]
    functions = (lambda *values: list(values[:count])), (lambda *values: mended(*values[count:]))
    branches = tuple(stage_closed(function, [x.type for x in operands]) for function in functions)
    return Cond(branches).bind(convert(has_nan, dtypes.INT64), *operands)


def _meets(product: Contract, left: Value, right: Value) -> Value:
    """Where a sum has a term with both factors true. Floats get the fast kernels."""
    return product(convert(left, dtypes.FLOAT32), convert(right, dtypes.FLOAT32)) > 0


def _spread(mask: Value, labels: Labels, product: Contract, result: Value) -> Value:
    """`_meets`, where the other factor is true throughout."""
    kept = [product.result.index(label) for label in labels if label in product.result]
    rows = reduce_axes("or", mask, [k for k, label in enumerate(labels) if label not in product.result])
    return Broadcast(result.shape, tuple(sorted(kept)))(transpose(rows, sorted(range(len(kept)), key=kept.__getitem__)))
