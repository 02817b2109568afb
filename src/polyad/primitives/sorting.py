"""The permutation that sorts. Applying it is a gather, which brings the derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Batched, Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import Routine, Tensor, perform
from polyad.primitives.elementwise import ORDERED
from polyad.primitives.gather import Gather
from polyad.primitives.support import WithoutSlope, check_kind
from polyad.primitives.views import reshape
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import Dim


@dataclass(frozen=True)
class Argsort(WithoutSlope, Primitive):
    """The positions of the first `count` elements of each row, in sorted order. Rows are the last axis.

    Equal elements keep their order, also when `descending`. NaN is above infinity, and -0.0 equals 0.0.
    """

    count: Dim
    descending: bool = False
    size_parameters = ("count",)

    def infer(self, x: ArrayType) -> ArrayType:
        check_kind("sort", x, ORDERED)
        return ArrayType((*x.shape[:-1], self.count), dtypes.INT64)

    def evaluate(self, x: NDArray) -> Any:
        x = x.astype(np.float32) if dtypes.is_bfloat16(x.dtype) else x
        if self.descending:
            order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(x, kind="stable")
        return order[..., : pin(self.count)]

    def batch(self, size: Dim, x: Batched) -> Value:
        return self(x.value)

    def lower(self, x: Tensor) -> Tensor:
        order = Tensor((*x.shape[:-1], self.count), dtypes.INT64)
        return perform(Routine([x], [order], "argsort", (self.descending,)))[0]


def permute(x: Value, order: Value) -> Value:
    """`result[..., k] = x[..., order[..., k]]`"""
    return reshape(Gather((x.ndim - 1,), (1,))(x, order), order.shape)


def lexicographic_order(keys: Sequence[Value]) -> Value:
    """The stable order of each row by the first key, with ties going to the next."""
    argsort = Argsort(keys[0].shape[-1])
    order = argsort(keys[-1])
    for key in reversed(keys[:-1]):
        order = permute(order, argsort(permute(key, order)))
    return order
