"""How marks pass through a primitive: each element of a result gets the greatest mark among those that it came from.

Most primitives find those themselves, when they are evaluated on the marks in place of the numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyad.control.derived import Derived
from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.values import Concrete, NDArray
from polyad.nans.marks import PLAIN, marks_of
from polyad.primitives.cumulative import Cumulative, Recurrence
from polyad.primitives.elementwise import Elementwise, Select
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.products import Contract, Labels
from polyad.primitives.reductions import Reduce
from polyad.primitives.slicing import Concatenate, Embed, Slice
from polyad.primitives.views import Broadcast, Flip, Reshape, Transpose


def inherited(primitive: Primitive, operands: Sequence[Concrete], result: NDArray) -> NDArray:
    """Marks that broadcast to the result. Padding reads as zero, which is `PLAIN`."""
    marks = [marks_of(x) if dtypes.is_inexact(x.dtype) else x.data for x in operands]  # The rest are indices.
    match primitive:
        case Broadcast() | Concatenate() | Embed() | Flip() | Gather() | Reshape() | Select() | Slice() | Transpose():
            return np.asarray(primitive.evaluate(*marks))
        case Scatter(combine) | Reduce(combine) | Cumulative(combine):
            return np.asarray(replace(primitive, combine=combine and "max").evaluate(*marks))  # type: ignore[arg-type]
        case Recurrence(axis, reverse):
            return Cumulative("max", axis, reverse).evaluate(np.maximum(*marks[1:]))
        case Contract():
            return _through_product(primitive, *marks)
        case Elementwise():
            return functools.reduce(np.maximum, map(marks_of, operands))
    return _through_anything(operands, result, max(operands[0].ndim - 2, 0) if isinstance(primitive, Derived) else 0)


def _through_product(product: Contract, x: NDArray, y: NDArray) -> NDArray:
    def aligned(marks: NDArray, labels: Labels) -> NDArray:
        kept = [label for label in labels if label in product.result]
        greatest = marks.max(tuple(k for k, label in enumerate(labels) if label not in kept), initial=PLAIN)
        ordered = np.transpose(greatest, [kept.index(label) for label in product.result if label in kept])
        return np.expand_dims(ordered, [k for k, label in enumerate(product.result) if label not in kept])

    return np.asarray(np.maximum(aligned(x, product.left), aligned(y, product.right)))


def _through_anything(operands: Sequence[Concrete], result: NDArray, batch: int) -> NDArray:
    """Each element may come from any other that has the same `batch` leading indices."""
    greatest = (marks_of(x).max(tuple(range(batch, x.ndim)), initial=PLAIN) for x in operands)
    marks = functools.reduce(np.maximum, greatest, np.asarray(np.int64(PLAIN)))
    return marks.reshape(marks.shape + (1,) * (result.ndim - marks.ndim))
