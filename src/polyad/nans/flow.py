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
from polyad.core.values import Concrete, Literal, NDArray
from polyad.nans.marks import BLANK, FLAT, PLAIN, marks_of
from polyad.primitives.cumulative import Cumulative, Recurrence
from polyad.primitives.elementwise import Convert, Elementwise, Scalar, Select
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.products import Contract, Labels
from polyad.primitives.reductions import Reduce
from polyad.primitives.slicing import Concatenate, Embed, Slice
from polyad.primitives.views import Broadcast, Flip, Reshape, Transpose


def inherited(primitive: Primitive, operands: Sequence[Concrete], result: NDArray, derivative: bool) -> NDArray:
    """Marks that broadcast to the result. Padding reads as zero, and so is `BLANK`."""

    def moved(x: Concrete) -> NDArray:
        if not dtypes.is_inexact(x.dtype):
            return x.data  # An index, or a condition.
        is_filling = derivative and type(x) is Literal and x.data == 0
        return np.asarray(np.int64(BLANK)) if is_filling else marks_of(x)

    def computed(x: Concrete) -> NDArray:
        """If a derivative makes zero out of numbers that are not, that zero is `FLAT`."""
        marks = marks_of(x)
        return np.where(x.data != 0, np.maximum(marks, FLAT), marks) if derivative else marks

    match primitive:
        case Broadcast() | Concatenate() | Embed() | Flip() | Gather() | Reshape() | Select() | Slice() | Transpose():
            return np.asarray(primitive.evaluate(*map(moved, operands)))
        case Scatter(combine):
            x, windows = map(computed if combine else moved, operands[:2])
            return replace(primitive, combine=combine and "max").evaluate(x, windows, *(i.data for i in operands[2:]))
        case Reduce() | Cumulative():
            return np.asarray(replace(primitive, combine="max").evaluate(computed(operands[0])))
        case Recurrence(axis, reverse):
            return Cumulative("max", axis, reverse).evaluate(np.maximum(*map(marks_of, operands)))
        case Contract():
            return _through_product(primitive, *map(computed, operands))
        case Convert() if operands[0].dtype == dtypes.BOOL:
            return np.asarray(np.int64(BLANK))  # A mask, or a unit vector.
        case Scalar("mul" | "div" | "scale" | "unscale"):
            marks = np.maximum(*map(computed, operands))
            absent = _absent(primitive, *operands) & (result == 0)
            return np.where(absent, BLANK, marks)
        case Elementwise():
            return functools.reduce(np.maximum, map(computed, operands))
    return _through_anything(operands, result, max(operands[0].ndim - 2, 0) if isinstance(primitive, Derived) else 0)


def _absent(product: Scalar, x: Concrete, y: Concrete) -> NDArray:
    """Where a factor is a zero that stands for no dependence.

    The first operand of `scale` is a tangent. Unless it is `FLAT`, a zero there is one that the user gave.
    """
    absent: NDArray = (x.data == 0) & (marks_of(x) <= (PLAIN if "scale" in product.function else BLANK))
    return absent | (marks_of(y) == BLANK) if product.function in ("mul", "scale") else absent


def is_strong_product(primitive: Primitive) -> bool:
    return isinstance(primitive, Scalar) and primitive.function in ("scale", "unscale")


def cancellations(product: Primitive, x: Concrete, y: Concrete, result: NDArray) -> NDArray:
    """Where a strong product is zero only by convention."""
    assert isinstance(product, Scalar)
    plain = x.data * y.data if product.function == "scale" else x.data / y.data
    return np.asarray(np.isnan(plain) & ~np.isnan(result) & ~_absent(product, x, y))


def _through_product(product: Contract, x: NDArray, y: NDArray) -> NDArray:
    def aligned(marks: NDArray, labels: Labels) -> NDArray:
        kept = [label for label in labels if label in product.result]
        greatest = marks.max(tuple(k for k, label in enumerate(labels) if label not in kept), initial=BLANK)
        ordered = np.transpose(greatest, [kept.index(label) for label in product.result if label in kept])
        return np.expand_dims(ordered, [k for k, label in enumerate(product.result) if label not in kept])

    marks = np.maximum(aligned(x, product.left), aligned(y, product.right))
    terms = product.evaluate((x != BLANK).astype(np.float32), (y != BLANK).astype(np.float32))
    return np.where((terms == 0) & (marks <= FLAT), BLANK, marks)


def _through_anything(operands: Sequence[Concrete], result: NDArray, batch: int) -> NDArray:
    """Each element may come from any other that has the same `batch` leading indices."""
    greatest = (marks_of(x).max(tuple(range(batch, x.ndim)), initial=PLAIN) for x in operands)
    marks = functools.reduce(np.maximum, greatest, np.asarray(np.int64(PLAIN)))
    return np.where(marks > FLAT, marks, PLAIN).reshape(marks.shape + (1,) * (result.ndim - marks.ndim))
