"""Shapes that no array can have."""

from __future__ import annotations

import math

from polyad.limits import MOST_AXES, MOST_ELEMENTS
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Shape


def span(shape: Shape) -> int:
    """The product of the fixed sizes. An empty axis counts as 1, since the others still need strides."""
    return math.prod(size or 1 for size in shape if isinstance(size, int))


def check_rank(rank: int) -> None:
    if rank > MOST_AXES:
        raise ShapeError(f"an array has at most {MOST_AXES} axes, and this one would have {rank}")


def too_many_elements(shape: Shape) -> MemoryError:
    power = MOST_ELEMENTS.bit_length() - 1
    return MemoryError(f"an array of shape {shape} is too large: the limit is 2**{power} elements")


def check_possible(shape: Shape) -> None:
    check_rank(len(shape))
    if span(shape) > MOST_ELEMENTS:
        raise too_many_elements(shape) from None
