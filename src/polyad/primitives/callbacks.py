"""Calling Python from a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Dual, Effect, Primitive
from polyad.core.trace import ROOT, under
from polyad.core.types import ArrayType
from polyad.core.values import NDArray
from polyad.primitives.views import ints
from polyad.shapes.errors import ShapeError
from polyad.tensor.tensors import HostCall, Tensor, perform


@dataclass(frozen=True)
class Callback(Primitive):
    """Call `function` with NumPy arrays of its own. It gives a list of arrays of the stated `types`."""

    multiple_results: ClassVar[bool] = True

    function: Callable[..., Sequence[Any]]
    types: tuple[ArrayType, ...]
    kind: Effect = Effect.NONE

    @property
    def effect(self) -> Effect:
        return self.kind

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return list(self.types)

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return self._call(operands, [ints(type.shape) for type in self.types])

    def _call(self, operands: Sequence[NDArray], shapes: Sequence[tuple[int, ...]]) -> list[NDArray]:
        with under(ROOT):
            results = [np.asarray(result) for result in self.function(*(x.copy() for x in operands))]
        if len(results) != len(self.types):
            raise TypeError(
                f"a callback was declared to give {len(self.types)} arrays, but gave {len(results)}"
            )
        for result, shape, type in zip(results, shapes, self.types, strict=True):
            if result.shape != shape or dtypes.canonical(result.dtype) != type.dtype:
                found = ArrayType(result.shape, result.dtype)
                raise ShapeError(
                    f"a callback was declared to give {type.with_shape(shape)}, but gave {found}"
                )
        return [result.astype(type.dtype) for result, type in zip(results, self.types, strict=True)]

    def jvp(self, *operands: Dual) -> list[Dual]:
        if any(dtypes.is_inexact(type.dtype) for type in self.types):
            raise TypeError("a callback has no derivative; give it one with custom_jvp or custom_vjp")
        return [Dual(result, None) for result in self.bind(*(operand.primal for operand in operands))]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        results = [Tensor(type.shape, type.dtype) for type in self.types]
        return perform(HostCall(list(operands), results, self._call, ordered=self.kind is not Effect.NONE))
