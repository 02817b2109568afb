"""Dot products, matrix products and general contractions."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from polyad.core import dtypes
from polyad.core.array import Array, type_of
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import promoted, unsharded
from polyad.primitives.elementwise import convert
from polyad.primitives.products import Contract
from polyad.primitives.support import check_axes, without
from polyad.shapes.errors import ShapeError

_AxisPairs: TypeAlias = tuple[Sequence[int], Sequence[int]]
_DimensionNumbers: TypeAlias = tuple[_AxisPairs, _AxisPairs]

_PRECISION_NAMES: dict[object, int] = {
    **dict.fromkeys([None, "default", "bfloat16", "fastest"], 0),
    **dict.fromkeys(["high", "bfloat16_3x", "tensorfloat32"], 1),
    **dict.fromkeys(["highest", "float32"], 2),
}


class Precision(enum.Enum):
    """The least precision that a product may use. Every product here has that of `HIGHEST`."""

    DEFAULT = 0
    HIGH = 1
    HIGHEST = 2

    @classmethod
    def _missing_(cls, value: object) -> Precision | None:
        known = isinstance(value, str | None) and value in _PRECISION_NAMES
        return cls(_PRECISION_NAMES[value]) if known else None


def check_precision(precision: Any) -> None:
    """One `Precision` or its name, or one for each operand."""
    for one in precision if isinstance(precision, list | tuple) and len(precision) == 2 else [precision]:
        Precision(one)


def _contraction(left_rank: int, right_rank: int, dimension_numbers: _DimensionNumbers) -> Contract:
    (left_summed, right_summed), (left_batch, right_batch) = (
        [tuple(map(operator.index, axes)) for axes in pair] for pair in dimension_numbers
    )
    if len(left_summed) != len(right_summed) or len(left_batch) != len(right_batch):
        raise ShapeError(f"dot_general pairs each axis with one of the other operand, but got {dimension_numbers}")
    left_paired, right_paired = left_batch + left_summed, right_batch + right_summed
    check_axes("dot_general", left_paired, left_rank)
    check_axes("dot_general", right_paired, right_rank)
    partners = dict(zip(right_paired, left_paired, strict=True))
    left = tuple(range(left_rank))
    right = tuple(partners.get(axis, left_rank + axis) for axis in range(right_rank))
    return Contract(left, right, left_batch + without(left, left_paired) + without(right, right_paired))


@boundary
def dot_general(
    lhs: Any,
    rhs: Any,
    dimension_numbers: _DimensionNumbers,
    precision: Any = None,
    preferred_element_type: Any = None,
    *,
    out_sharding: None = None,
) -> Array:
    """Contract with `((lhs_summed, rhs_summed), (lhs_batch, rhs_batch))`.

    The result has the batch axes, then the other axes of `lhs`, then those of `rhs`. With
    `preferred_element_type` it has that dtype, and is computed in one that holds it and the operands.
    """
    unsharded("dot_general", out_sharding)
    check_precision(precision)
    x, y = promoted(lhs, rhs)
    contract = _contraction(x.ndim, y.ndim, dimension_numbers)
    if preferred_element_type is None:
        return Array(contract(x, y))
    dtype = dtypes.canonical(preferred_element_type)
    working, _ = dtypes.promote((x.dtype, False), (dtype, False))
    if not dtypes.is_inexact(x.dtype) and not dtypes.is_inexact(dtype):
        if dtype.itemsize < x.dtype.itemsize:
            raise TypeError(f"preferred_element_type {dtype} is narrower than the operands' {x.dtype}")
        working = working if dtype == dtypes.BOOL else dtype  # Wrapping commutes with sums of products.
    elif not dtypes.is_inexact(x.dtype):
        working, _ = dtypes.promote((dtypes.FLOAT32, False), (dtype, False))
    return Array(convert(contract(convert(x, working), convert(y, working)), dtype))


@boundary
def dot(
    lhs: Any,
    rhs: Any,
    *,
    dimension_numbers: _DimensionNumbers | None = None,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Array:
    """The product of vectors or matrices, or with `dimension_numbers` the same as `dot_general`."""
    unsharded("dot", out_sharding)
    if dimension_numbers is None:
        x, y = type_of(lhs), type_of(rhs)
        if not {x.ndim, y.ndim} <= {1, 2}:
            raise ShapeError(f"dot takes vectors and matrices, but got {x} and {y}; give dimension_numbers")
        dimension_numbers = ((x.ndim - 1,), (0,)), ((), ())
    return dot_general(lhs, rhs, dimension_numbers, precision, preferred_element_type)


@boundary
def batch_matmul(lhs: Any, rhs: Any, precision: Any = None) -> Array:
    """Matrix products over the last two axes. The others are batch axes, and do not broadcast."""
    x, y = type_of(lhs), type_of(rhs)
    if x.ndim < 2 or x.ndim != y.ndim:
        raise ShapeError(f"batch_matmul takes arrays of one rank, at least 2, but got {x} and {y}")
    batch = range(x.ndim - 2)
    return dot_general(lhs, rhs, (((x.ndim - 1,), (x.ndim - 2,)), (batch, batch)), precision)
