"""Reading and updating windows at positions that are data.

Both primitives take an index array for each of `axes`. The arrays have one shape, `batch + positions`, where
`batch` is the first `batched` axes of the operand. A window has a size on every other axis of the operand,
and starts at the given indices on `axes` and at 0 elsewhere:

    windows[b, p, w] corresponds to x[b, start(b, p) + w]

A window that does not fit reads as zeros and is not written, so neither primitive can leave its operand, and
each is the exact transpose of the other. Negative indices, clamping and `IndexError` are the caller's job.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.primitives.combiners import COMBINERS
from polyad.primitives.elementwise import convert, eq, scale, select, unscale
from polyad.primitives.support import Linear, check_kind, check_same_dtype, shifted
from polyad.primitives.views import Iota, broadcast_to, full, ints, mapped, reshape, tangent_of, zeros
from polyad.shapes.polynomial import Dim, Shape, product
from polyad.tensor.expressions import TRUE, Expr, as_index, index_variables, read, variables_in, within
from polyad.tensor.expressions import select as select_element
from polyad.tensor.tensors import Tensor, Update, compute, declare


def _numpy_windows(
    shape: Sequence[int], window: Sequence[int], axes: Sequence[int], starts: Sequence[NDArray]
) -> tuple[NDArray, tuple[NDArray, ...]]:
    """Which windows fit, and a NumPy index for those."""
    batched = len(shape) - len(window)
    fits = np.ones(starts[0].shape, bool)
    for axis, start in zip(axes, starts, strict=True):
        fits &= (start >= 0) & (start <= shape[axis] - window[axis - batched])
    origins = dict(enumerate(np.nonzero(fits)[:batched])) if batched else {}
    origins.update((axis, start[fits]) for axis, start in zip(axes, starts, strict=True))
    offsets = np.indices((1, *window), sparse=True)[1:]
    columns = [origins[k].reshape(-1, *[1] * len(window)) if k in origins else 0 for k in range(len(shape))]
    return fits, tuple(map(np.add, columns, [0] * batched + list(offsets)))


def _window_element(
    shape: Shape, window: Shape, axes: Sequence[int], starts: Sequence[Tensor], i: Shape
) -> tuple[Shape, Expr]:
    """The operand's indices for `windows[i]`, and whether that window fits."""
    rank, batched = len(starts[0].shape), len(shape) - len(window)
    indices, fits = [*i[:batched], *i[rank:]], TRUE
    for axis, start in zip(axes, starts, strict=True):
        origin = as_index(start[i[:rank]])
        fits &= within(origin, shape[axis] - window[axis - batched] + 1)
        indices[axis] += origin
    return tuple(indices), fits


@dataclass(frozen=True)
class Gather(Linear):
    """Operands: the array, then the starts."""

    axes: tuple[int, ...]
    window: Shape

    def infer(self, x: ArrayType, *starts: ArrayType) -> ArrayType:
        assert all(start.matches(ArrayType(starts[0].shape, dtypes.INT64)) for start in starts)
        return x.with_shape(starts[0].shape + self.window)

    def evaluate(self, x: NDArray, *starts: NDArray) -> NDArray:
        fits, index = _numpy_windows(x.shape, ints(self.window), self.axes, starts)
        result = np.zeros(fits.shape + ints(self.window), x.dtype)
        result[fits] = x[index]
        return result

    def transpose(self, cotangent: Value, x: Accumulator, *starts: Value) -> None:
        scatter = Scatter("add", self.axes, x.type.ndim - len(self.window))
        x.add_at(lambda total: scatter(total, cotangent, *starts))

    def batch(self, size: Dim, x: Batched, *starts: Batched) -> Value:
        rank = x.value.ndim - x.mapped
        if not x.mapped and rank == len(self.window):  # The examples are just more positions.
            return self(x.value, *(mapped(size, start) for start in starts))
        return Gather(shifted(self.axes), self.window)(*(mapped(size, operand) for operand in (x, *starts)))

    def lower(self, x: Tensor, *starts: Tensor) -> Tensor:
        def element(i: Shape) -> Expr:
            indices, fits = _window_element(x.shape, self.window, self.axes, starts, i)
            return select_element(fits, read(x, indices, fits), 0)

        return compute(starts[0].shape + self.window, element)


@dataclass(frozen=True)
class Scatter(Primitive):
    """Operands: the array, the windows, then the starts. With no combiner it overwrites, and the last wins."""

    combine: str | None
    axes: tuple[int, ...]
    batched: int = 0

    def infer(self, x: ArrayType, windows: ArrayType, *starts: ArrayType) -> ArrayType:
        check_same_dtype("scatter", x, windows)
        if self.combine:
            check_kind(f"scatter with {self.combine}", x, COMBINERS[self.combine][1])
        assert windows.ndim - starts[0].ndim == x.ndim - self.batched
        return ArrayType(x.shape, x.dtype, x.weak and windows.weak)

    def evaluate(self, x: NDArray, windows: NDArray, *starts: NDArray) -> NDArray:
        fits, index = _numpy_windows(x.shape, windows.shape[starts[0].ndim :], self.axes, starts)
        result = x.copy()
        if self.combine:
            COMBINERS[self.combine][0].at(result, index, windows[fits])
        else:
            result[index] = windows[fits]
        return result

    def _gather(self, x: Value, windows: Any, starts: Sequence[Value]) -> Value:
        return Gather(self.axes, windows.type.shape[starts[0].ndim :])(x, *starts)

    def jvp(self, x: Dual, windows: Dual, *indices: Dual) -> Dual:
        starts = [index.primal for index in indices]
        result, add = self(x.primal, windows.primal, *starts), replace(self, combine="add")
        if self.combine == "add" and windows.tangent is None:
            return Dual(result, x.tangent)
        if self.combine in ("add", None):
            return Dual(result, self(tangent_of(x), tangent_of(windows), *starts))
        if self.combine == "mul":
            return Dual(result, self._product_tangent(x, windows, starts))
        # Ties share equally.
        kept = convert(eq(x.primal, result), result.dtype)
        chosen = convert(eq(windows.primal, self._gather(result, windows.primal, starts)), result.dtype)
        total = add(scale(tangent_of(x), kept), scale(tangent_of(windows), chosen), *starts)
        return Dual(result, unscale(total, add(kept, chosen, *starts)))

    def _product_tangent(self, x: Dual, windows: Dual, starts: Sequence[Value]) -> Value:
        """The slope for one factor is the product of the others. Zeros are set apart, so as not to divide."""
        factors, ones = windows.primal, full(x.primal.type, 1)
        tangent = scale(tangent_of(x), self(ones, factors, *starts))
        if windows.tangent is None:
            return tangent
        is_zero = eq(factors, 0)
        safe, zero_part = select(is_zero, 1, factors), select(is_zero, factors, 0)
        add, nothing = replace(self, combine="add"), zeros(x.primal.type)

        def over_others(values: Value) -> Value:
            return self._gather(add(nothing, values, *starts), factors, starts) - values

        others = self._gather(self(x.primal, safe, *starts), factors, starts) / safe
        # With one zero among the others, their sum is that zero, which still has its own derivative.
        count = over_others(convert(is_zero, factors.dtype))
        slope = others * select(eq(count, 0), 1, select(eq(count, 1), over_others(zero_part), 0))
        return add(tangent, scale(windows.tangent, slope), *starts)

    def transpose(
        self, cotangent: Value, x: Value | Accumulator, windows: Value | Accumulator, *starts: Value
    ) -> None:
        if self.combine not in ("add", None):
            super().transpose()
        if isinstance(windows, Accumulator):
            gathered = self._gather(cotangent, windows, starts)
            if self.combine is None and product(starts[0].shape[self.batched :]) != 1:
                gathered = select(self._survivors(x.type, windows, starts), gathered, 0)
            windows.add(gathered)
        if isinstance(x, Accumulator):
            x.add(cotangent if self.combine else self(cotangent, zeros(windows.type), *starts))

    def _survivors(self, x: ArrayType, windows: Accumulator, starts: Sequence[Value]) -> Value:
        """The elements of the windows that no later window overwrites."""
        positions = starts[0].shape
        numbers = reshape(
            Iota(product(positions), dtypes.INT64)(), positions + (1,) * (x.ndim - self.batched)
        )
        numbers = broadcast_to(numbers, windows.type.shape)
        written = self(zeros(ArrayType(x.shape, dtypes.INT64)), numbers, *starts)
        return eq(self._gather(written, windows, starts), numbers)

    def batch(self, size: Dim, *operands: Batched) -> Value:
        return Scatter(self.combine, shifted(self.axes), self.batched + 1)(
            *(mapped(size, x) for x in operands)
        )

    def lower(self, x: Tensor, windows: Tensor, *starts: Tensor) -> Tensor:
        i = index_variables("r", windows.shape)
        target, fits = _window_element(x.shape, windows.shape[len(starts[0].shape) :], self.axes, starts, i)
        result = declare(x.shape, x.dtype, x[x.indices])
        result.updates.append(Update(variables_in(i), target, windows[i], self.combine, fits))
        return result
