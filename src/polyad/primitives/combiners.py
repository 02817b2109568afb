"""The associative operations that reductions, running totals and scatters are made of."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.ir.expressions import DType
from polyad.ir.tensors import identity_of
from polyad.primitives.elementwise import BITS, NUMBER, ORDERED
from polyad.shapes.bounds import nonnegative
from polyad.shapes.polynomial import Dim

COMBINERS: dict[str, tuple[np.ufunc, str]] = {
    "add": (np.add, NUMBER),
    "mul": (np.multiply, NUMBER),
    "max": (np.maximum, ORDERED),
    "min": (np.minimum, ORDERED),
    "and": (np.bitwise_and, BITS),
    "or": (np.bitwise_or, BITS),
    "xor": (np.bitwise_xor, BITS),
}

ON_BOOLEANS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
# A float32 sum of more terms than this runs in float64. A million terms of 0.3 drift by 5e-4 otherwise.
_MOST_SINGLE_TERMS = 256
# A matrix product would take twice as long in float64, so it may add this many, which drift by 1e-5 at worst.
MOST_BLOCK_TERMS = 1024
# A scatter-add converts its whole array if that has up to this many elements for each term, or else those it reaches.
MOST_CONVERTED = 4


def working_dtype(combine: str, dtype: DType, count: Dim) -> DType:
    """The type in which `count` terms are combined. A symbolic count may be any that its bounds allow."""
    if combine not in ("add", "mul") or not dtypes.is_inexact(dtype):
        return dtype
    long = combine == "add" and not nonnegative(_MOST_SINGLE_TERMS - count)
    return np.promote_types(dtype, np.float64 if long else np.float32)


def at_least_single(dtype: DType) -> DType:
    """The type for the steps towards a result of `dtype`. Half precision can hold a mean whose sum it cannot."""
    return dtypes.FLOAT32 if dtype.itemsize == 2 and dtypes.is_inexact(dtype) else dtype


def numpy_identity(combine: str, dtype: DType) -> Any:
    return np.array(identity_of(combine, dtype).value, dtype)
