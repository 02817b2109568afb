"""The discrete Fourier transform. It is linear, and the transpose of each kind is another kind."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched
from polyad.core.size import size_value
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import Routine, Tensor, perform
from polyad.primitives.complex import conj
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.formulas import number
from polyad.primitives.support import Linear
from polyad.primitives.views import ints, iota
from polyad.shapes.atoms import floordiv
from polyad.shapes.polynomial import Dim, Shape, product


def half_spectrum(lengths: Shape) -> Shape:
    """The frequencies that determine the transform of a real signal."""
    return (*lengths[:-1], floordiv(lengths[-1], 2) + 1)


@dataclass(frozen=True)
class Fft(Linear):
    """Over the last axes, along which the signal has these `lengths`, none zero. The inverse divides by them.

    If the signal is `real`, its spectrum is `half_spectrum(lengths)`.
    """

    lengths: Shape
    inverse: bool
    real: bool
    size_parameters = ("lengths",)

    def infer(self, x: ArrayType) -> ArrayType:
        batch = x.shape[: x.ndim - len(self.lengths)]
        if self.real and not self.inverse:
            return ArrayType(batch + half_spectrum(self.lengths), np.promote_types(x.dtype, np.complex64))
        return ArrayType(batch + self.lengths, dtypes.real_part(x.dtype) if self.real else x.dtype)

    def evaluate(self, x: NDArray) -> Any:
        import scipy.fft  # Slow to import.

        transform = getattr(scipy.fft, f"{'i' * self.inverse}{'r' * self.real}fftn")
        return transform(x, ints(self.lengths), range(-len(self.lengths), 0))

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        """The matrix of the full transform is symmetric. In half a spectrum, most frequencies stand for two."""
        if not self.real:
            x.add(self(cotangent))
            return
        doubled = 2 * iota(half_spectrum(self.lengths)[-1:], 0, dtypes.INT64)
        size = convert(size_value(product(self.lengths)), cotangent.dtype)
        alone = eq(doubled, 0) | eq(doubled, convert(size_value(self.lengths[-1]), dtypes.INT64))
        copies, other = select(alone, number(1, size), 2), replace(self, inverse=not self.inverse)
        if self.inverse:
            x.add(conj(other(cotangent)) * convert(copies / size, x.type.dtype))
        else:
            x.add(other(conj(cotangent) * (size / copies)))

    def batch(self, size: Dim, x: Batched) -> Value:
        return self(x.value)

    def lower(self, x: Tensor) -> Tensor:
        shape, dtype, _ = self.infer(ArrayType(x.shape, x.dtype))
        axes = range(len(shape) - len(self.lengths), len(shape))
        for axis in axes if self.inverse else reversed(axes):  # So the real axis is at the end that is real.
            result = Tensor(shape, dtype) if axis == axes[-1] else Tensor(x.shape, x.dtype)
            (x,) = perform(Routine([x], [result], "fourier", (axis, self.inverse)))
        return x
