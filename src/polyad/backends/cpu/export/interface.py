"""What an exported function takes and gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polyad.core import dtypes
from polyad.core.types import ArrayType
from polyad.ir.expressions import DType
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Symbol

# The statuses that every export has. Each check that can fail gets one after these.
OK, BAD_SIZE, NO_MEMORY, BAD_POINTER = range(4)


class Problem(NamedTuple):
    """What a status means, and the name of what Python raises for it."""

    error: str
    message: str


COMMON = [
    Problem("", "success"),
    Problem("ShapeError", "bad size: it is negative, too large, or not one that the function was exported for"),
    Problem("MemoryError", "no memory: an allocation failed, or an array would be too large"),
    Problem("ValueError", "bad pointer: it is null, or not aligned for its type"),
]


class Leaf(NamedTuple):
    """An array, named as Python would reach it."""

    name: str
    type: ArrayType


class Interface(NamedTuple):
    """The C function takes `sizes` that meet the guards, then the inputs, the outputs and a workspace."""

    name: str
    sizes: Sequence[Symbol]
    guards: Sequence[Guard]
    inputs: Sequence[Leaf]
    outputs: Sequence[Leaf]


def parts_of(dtype: DType) -> list[DType]:
    """The C numbers that make one element: two for a complex number, and the bits of a 16-bit float."""
    if dtype.kind == "c":
        return [dtypes.real_part(dtype)] * 2
    return [np.dtype(np.uint16) if dtype.itemsize == 2 and dtypes.is_inexact(dtype) else dtype]
