"""The associative operations that reductions, running totals and scatters are made of."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.primitives.elementwise import BITS, NUMBER, ORDERED
from polyad.shapes.polynomial import Dim, estimate
from polyad.tensor.expressions import DType
from polyad.tensor.tensors import identity_of

COMBINERS: dict[str, tuple[np.ufunc, str]] = {
    "add": (np.add, NUMBER),
    "mul": (np.multiply, NUMBER),
    "max": (np.maximum, ORDERED),
    "min": (np.minimum, ORDERED),
    "and": (np.bitwise_and, BITS),
    "or": (np.bitwise_or, BITS),
    "xor": (np.bitwise_xor, BITS),
}

# A float32 sum of more terms than this runs in float64. A million terms of 0.3 drift by 5e-4 otherwise.
_MOST_SINGLE_TERMS = 256


def working_dtype(combine: str, dtype: DType, count: Dim) -> DType:
    """The type in which `count` terms are combined."""
    if combine not in ("add", "mul") or not dtypes.is_inexact(dtype):
        return dtype
    long = combine == "add" and estimate(count) > _MOST_SINGLE_TERMS
    return np.promote_types(dtype, np.float64 if long else np.float32)


def numpy_identity(combine: str, dtype: DType) -> Any:
    return np.array(identity_of(combine, dtype).value, dtype)
