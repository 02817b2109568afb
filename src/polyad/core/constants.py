"""An array that is part of a program, for the rare program that cannot take it as an input."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from polyad.core.primitive import Primitive
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value
from polyad.ir.tensors import Routine, Tensor, perform


@dataclass(frozen=True)
class Constant(Primitive):
    type: ArrayType
    raw: bytes = field(repr=False)

    def infer(self) -> ArrayType:
        return self.type

    def evaluate(self) -> NDArray:
        return np.frombuffer(self.raw, self.type.dtype).reshape(cast(Any, self.type.shape))

    def lower(self) -> Tensor:
        return perform(Routine([], [Tensor(self.type.shape, self.type.dtype)], "constant", (self.raw,)))[0]


def embed(value: Concrete) -> Value:
    return Constant(value.type, value.data.tobytes())()
