"""Questions about element types, the type of a random key among them."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.numpy import bfloat16, finfo, iinfo, issubdtype, result_type

__all__ = [
    "bfloat16", "canonicalize_dtype", "extended", "finfo", "iinfo", "issubdtype", "itemsize_bits", "prng_key",
    "result_type", "scalar_type_of",
]  # fmt: skip


class extended(np.void):  # type: ignore[misc]
    """The kind of every dtype that is not a number's, for `issubdtype`."""


class prng_key(extended):  # type: ignore[misc]
    """The kind of the dtype of `polyad.random.key(seed)`, for `issubdtype`."""


@boundary
def canonicalize_dtype(dtype: Any, allow_extended_dtype: bool = False) -> DType:
    """The dtype that an array asked to have `dtype` gets, which is narrower if 64-bit types are off."""
    given = dtypes.parse(dtype)
    return given if allow_extended_dtype and issubdtype(given, extended) else dtypes.canonical(given)


@boundary
def itemsize_bits(dtype: Any) -> int:
    """The number of bits that an element occupies."""
    return 8 * dtypes.parse(dtype).itemsize


@boundary
def scalar_type_of(x: Any) -> type:
    """Python's `bool`, `int`, `float` or `complex`, whichever holds the elements of `x`."""
    return {"b": bool, "i": int, "u": int, "f": float, "c": complex}[dtypes.kind(result_type(x))]
