"""Calling Python from a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from polyad.core import dtypes
from polyad.core.primitive import Batched, Dual, Effect, Primitive
from polyad.core.trace import ROOT, under
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, unmasked
from polyad.ir.tensors import HostCall, Tensor, perform
from polyad.primitives.views import ints, mapped
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim


@dataclass(frozen=True)
class Callback(Primitive):
    """Call `function` with NumPy arrays of its own. It gives a list of arrays of the stated `types`.

    `vmap` loops over it, unless `vmap_method` says how the function takes a batch.
    """

    multiple_results: ClassVar[bool] = True

    function: Callable[..., Sequence[Any]]
    types: tuple[ArrayType, ...]
    kind: Effect = Effect.NONE
    vmap_method: str | None = None

    @property
    def effect(self) -> Effect:
        return self.kind

    @property
    def subject(self) -> str:
        """What errors call this."""
        return getattr(self.function, "subject", "a callback")

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return list(self.types)

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        return self._call(operands, [ints(type.shape) for type in self.types])

    def _call(self, operands: Sequence[NDArray], shapes: Sequence[tuple[int, ...]]) -> list[NDArray]:
        with under(ROOT):
            results = [unmasked(result) for result in self.function(*(x.copy() for x in operands))]
        if len(results) != len(self.types):
            raise TypeError(f"{self.subject} was declared to give {len(self.types)} arrays, but gave {len(results)}")
        for result, shape, type in zip(results, shapes, self.types, strict=True):
            if result.shape != shape or dtypes.canonical(result.dtype) != type.dtype:
                found = ArrayType(result.shape, result.dtype)
                raise ShapeError(f"{self.subject} was declared to give {type.with_shape(shape)}, but gave {found}")
        return [result.astype(type.dtype) for result, type in zip(results, self.types, strict=True)]

    def jvp(self, *operands: Dual) -> list[Dual]:
        if any(dtypes.is_inexact(type.dtype) for type in self.types):
            raise TypeError("a callback has no derivative; give it one with custom_jvp or custom_vjp")
        return [Dual(result, None) for result in self.bind(*(operand.primal for operand in operands))]

    def batch(self, size: Dim, *operands: Batched) -> Any:
        if self.vmap_method == "legacy_vectorized":
            values = [operand.value for operand in operands]
        elif self.vmap_method in ("expand_dims", "broadcast_all"):
            values = [mapped(size if self.vmap_method == "broadcast_all" else 1, x) for x in operands]
        else:
            return NotImplemented
        batched = replace(self, types=tuple(type.with_shape((size, *type.shape)) for type in self.types))
        return [Batched(result, True) for result in batched.bind(*values)]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        results = [Tensor(type.shape, type.dtype) for type in self.types]
        return perform(HostCall(list(operands), results, self._call, ordered=self.kind is not Effect.NONE))
