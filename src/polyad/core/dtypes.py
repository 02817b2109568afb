"""Element types and their promotion.

Promotion is the least upper bound in a lattice, the same one as JAX's. Python's int, float and complex are
*weak*: they sit below the sized types of their kind, so `x * 2.0` keeps the precision of `x`.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from polyad.ir.expressions import DType
from polyad.settings import config

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# Each type and those directly above it. A single letter is the weak type of that kind.
_ABOVE = {
    "bool": "i",
    "i": "uint8 int8",
    "uint8": "uint16 int16",
    "uint16": "uint32 int32",
    "uint32": "uint64 int64",
    "uint64": "f",
    "int8": "int16",
    "int16": "int32",
    "int32": "int64",
    "int64": "f",
    "f": "bfloat16 float16 c",
    "bfloat16": "float32",
    "float16": "float32",
    "float32": "float64 complex64",
    "float64": "complex128",
    "c": "complex64",
    "complex64": "complex128",
    "complex128": "",
}
# bfloat16 joins these two when it is first seen, since importing it can take longer than all the rest of polyad.
SUPPORTED: dict[DType, DType] = {d: d for d in map(np.dtype, _ABOVE.keys() - {"i", "f", "c", "bfloat16"})}
_KINDS = {dtype: dtype.kind for dtype in SUPPORTED}
_WIDEST = {"b": BOOL, "i": INT64, "u": np.dtype(np.uint64), "f": FLOAT64, "c": np.dtype(np.complex128)}
_NARROWED = {dtype: np.dtype(f"{dtype.kind}{dtype.itemsize // 2}") for dtype in _WIDEST.values() if dtype != BOOL}
PYTHON_KINDS: dict[type, str] = {bool: "b", int: "i", float: "f", complex: "c"}


@functools.cache
def bfloat16() -> DType:
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    _KINDS[dtype], SUPPORTED[dtype] = "f", dtype
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def parse(dtype: Any) -> DType:
    """As `np.dtype`, but it knows bfloat16 by name."""
    return bfloat16() if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype)


def float_limits(dtype: DType) -> np.finfo[Any]:
    """As `np.finfo`, but it knows bfloat16 too."""
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def kind(dtype: DType) -> str:
    """NumPy's letter (b, i, u, f or c), with bfloat16 among the floats."""
    return _KINDS[dtype]


def is_inexact(dtype: DType) -> bool:
    return _KINDS[dtype] in "fc"


def canonical(dtype: Any) -> DType:
    """The native, supported dtype that the user's `dtype` stands for."""
    given = parse(dtype)
    found = SUPPORTED.get(given if given.isnative else given.newbyteorder("="))
    if found is None:
        if is_bfloat16(given):
            return bfloat16()
        raise TypeError(f"arrays hold booleans and numbers of up to 64 bits a part, not {given}")
    return found if config.settings.enable_x64 else _NARROWED.get(found, found)


_DEFAULTS = {
    wide: {kind: np.dtype(x) if wide else _NARROWED.get(np.dtype(x), np.dtype(x)) for kind, x in _WIDEST.items()}
    for wide in (False, True)
}


def default(of_kind: str) -> DType:
    return _DEFAULTS[config.settings.enable_x64][of_kind]


def real_part(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def inexact(dtype: DType) -> DType:
    """The type of `sin(x)` or `x / x`."""
    return dtype if is_inexact(dtype) else FLOAT64 if dtype.itemsize == 8 else FLOAT32


@functools.cache
def _upper_bounds(node: str) -> frozenset[str]:
    return frozenset([node]).union(*map(_upper_bounds, _ABOVE[node].split()))


@functools.lru_cache(1 << 10)
def _join(types: tuple[tuple[DType, bool], ...]) -> str | DType:
    nodes = [kind(dtype).replace("u", "i") if weak and dtype != BOOL else dtype.name for dtype, weak in types]
    common = frozenset.intersection(*map(_upper_bounds, nodes))
    least = max(common, key=lambda node: len(_upper_bounds(node)))
    return least if len(least) == 1 else np.dtype(least)


def promote(*types: tuple[DType, bool]) -> tuple[DType, bool]:
    """The common type of (dtype, weak) pairs."""
    if types.count(types[0]) == len(types):
        return types[0]
    least = _join(types)
    return (default(least), True) if isinstance(least, str) else (canonical(least), False)
