"""Reading and updating windows at positions that are data.

Both primitives take an index array for each of `axes`. The arrays have one shape, `batch + positions`, where
`batch` is the first `batched` axes of the operand. A window has a size on every other axis of the operand,
and starts at the given indices on `axes` and at 0 elsewhere:

    windows[b, p, w] corresponds to x[b, start(b, p) + w]

A window that does not fit reads as zeros and is not written, so neither primitive can leave its operand, and
each is the exact transpose of the other. Negative indices, clamping and `IndexError` are the caller's job.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir import expressions
from polyad.ir.expressions import TRUE, DType, Expr, as_index, index_variables, read, variables_in, within
from polyad.ir.tensors import Tensor, Update, Widened, add_tensor, compute
from polyad.primitives.combiners import COMBINERS, MOST_CONVERTED, working_dtype
from polyad.primitives.elementwise import convert, converted_like, eq, ne, select
from polyad.primitives.support import Linear, check_kind, check_same_dtype, shifted
from polyad.primitives.views import Iota, broadcast_to, full, ints, mapped, reshape, tangent_of, zeros
from polyad.shapes.polynomial import Dim, Shape, estimate, product


def _numpy_windows(
    x: NDArray, window: Sequence[int], axes: Sequence[int], starts: Sequence[NDArray]
) -> tuple[NDArray, tuple[Any, ...], Any]:
    """A view of every possible window, a NumPy index into it for those that fit, and their positions.

    Positions are counted in row-major order, and a window's axes of size 1 are left out.
    """
    batched = x.ndim - len(window)
    limits = [max(x.shape[axis] - window[axis - batched] + 1, 0) for axis in axes]
    index = [start.reshape(-1) for start in starts]
    # As an unsigned number, a negative start is too large.
    fits = functools.reduce(np.logical_and, (i.view(np.uint64) < n for i, n in zip(index, limits, strict=True)))
    if batched:
        index[:0] = np.indices(starts[0].shape)[:batched].reshape(batched, -1)
    chosen = slice(None) if fits.all() else fits
    wide = [axis for axis, size in enumerate(window, batched) if size != 1]
    shape = (*x.shape[:batched], *limits, *(window[axis - batched] for axis in wide))
    strides = tuple(x.strides[axis] for axis in (*range(batched), *axes, *wide))
    view = x if (shape, strides) == (x.shape, x.strides) else as_strided(x, shape, strides)
    return view, tuple(i[chosen] for i in index), chosen


def _numpy_window(
    shape: Sequence[int], window: Sequence[int], axes: Sequence[int], starts: Sequence[NDArray]
) -> tuple[slice, ...] | None:
    """The slices for a lone window, if it fits."""
    cuts = [slice(size) for size in window]
    for axis, start in zip(axes, map(int, starts), strict=True):
        if not 0 <= start <= shape[axis] - window[axis]:
            return None
        cuts[axis] = slice(start, start + window[axis])
    return tuple(cuts)


def _window_element(
    shape: Shape, window: Shape, axes: Sequence[int], starts: Sequence[Tensor], i: Shape
) -> tuple[Shape, Expr]:
    """The operand's indices for `windows[i]`, and whether that window fits."""
    rank, batched = len(starts[0].shape), len(shape) - len(window)
    indices = [*i[:batched], *i[rank:]]
    fits: Expr = TRUE
    for axis, start in zip(axes, starts, strict=True):
        origin = as_index(start[i[:rank]])
        fits &= within(origin, shape[axis] - window[axis - batched] + 1)
        indices[axis] += origin
    return tuple(indices), fits


def is_chosen(x: Value, extreme: Value) -> Value:
    """Where `x` is what a maximum or minimum came from. If that is NaN, the NaNs are."""
    return eq(x, extreme) | ne(x, x)


@dataclass(frozen=True)
class Gather(Linear):
    """Operands: the array, then the starts."""

    axes: tuple[int, ...]
    window: Shape
    size_parameters = ("window",)

    def infer(self, x: ArrayType, *starts: ArrayType) -> ArrayType:
        assert all(start.matches(ArrayType(starts[0].shape, dtypes.INT64)) for start in starts)
        return x.with_shape(starts[0].shape + self.window)

    def evaluate(self, x: NDArray, *starts: NDArray) -> NDArray:
        window = ints(self.window)
        if not starts[0].ndim:
            cuts = _numpy_window(x.shape, window, self.axes, starts)
            return np.zeros(window, x.dtype) if cuts is None else x[cuts]
        view, index, chosen = _numpy_windows(x, window, self.axes, starts)
        found: NDArray = view[index]
        result = found
        if len(found) < starts[0].size:
            result = np.zeros((starts[0].size, *found.shape[1:]), x.dtype)
            result[chosen] = found
        return result.reshape(starts[0].shape + window)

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
            return expressions.select(fits, read(x, indices, fits), 0)

        return compute(starts[0].shape + self.window, element)


@dataclass(frozen=True)
class Scatter(Primitive):
    """Operands: the array, the windows, then the starts. With no combiner it overwrites, and the last wins.

    If `distinct`, the caller knows that no two windows overlap. To multiply, use `ScatterProduct`.
    """

    combine: str | None
    axes: tuple[int, ...]
    batched: int = 0
    distinct: bool = False

    def infer(self, x: ArrayType, windows: ArrayType, *starts: ArrayType) -> ArrayType:
        check_same_dtype("scatter", x, windows)
        if self.combine:
            check_kind(f"scatter with {self.combine}", x, COMBINERS[self.combine][1])
        assert windows.ndim - starts[0].ndim == x.ndim - self.batched
        return ArrayType(x.shape, x.dtype, x.weak and windows.weak)

    def _working_dtype(self, dtype: DType, positions: Shape) -> DType:
        """Many terms may meet in one element, as in a histogram, and then a narrow float would drift."""
        if self.combine != "add" or self.distinct or (count := product(positions[self.batched :])) == 1:
            return dtype
        return working_dtype("add", dtype, count)

    def evaluate(self, x: NDArray, windows: NDArray, *starts: NDArray) -> NDArray:
        working = self._working_dtype(x.dtype, starts[0].shape)
        if working != x.dtype and x.size <= MOST_CONVERTED * windows.size:
            return self.evaluate(x.astype(working), windows.astype(working), *starts).astype(x.dtype)
        result, combine = x.copy(), COMBINERS[self.combine][0] if self.combine else None
        if not starts[0].ndim:
            if (cuts := _numpy_window(x.shape, windows.shape, self.axes, starts)) is not None:
                result[cuts] = combine(result[cuts], windows) if combine else windows
            return result
        window = windows.shape[starts[0].ndim :]
        view, index, chosen = _numpy_windows(result, window, self.axes, starts)
        values = windows.reshape(starts[0].size, *view.shape[len(index) :])[chosen]
        if working != x.dtype:  # Here the starts are known, and often few of them are the same.
            overlapping = math.prod(window[axis - self.batched] for axis in self.axes)
            working = working_dtype("add", x.dtype, int(np.bincount(index[-1]).max(initial=0)) * overlapping)
        if working != x.dtype:  # Only the elements that are reached are converted.
            wide = _numpy_windows(np.empty(x.shape, working), window, self.axes, starts)[0]
            wide[index] = view[index]
            np.add.at(wide, index, values.astype(working))
            view[index] = wide[index]
        elif combine:
            combine.at(view, index, values)
        else:
            view[index] = values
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
        assert self.combine != "mul", "that is a ScatterProduct"
        # Ties share equally.
        kept = is_chosen(x.primal, result)
        chosen = is_chosen(windows.primal, self._gather(result, windows.primal, starts))
        total = add(select(kept, tangent_of(x), 0), select(chosen, tangent_of(windows), 0), *starts)
        return Dual(
            result, total / add(converted_like(kept, x.primal), converted_like(chosen, windows.primal), *starts)
        )

    def transpose(self, cotangent: Value, x: Value | Accumulator, windows: Value | Accumulator, *starts: Value) -> None:
        if self.combine not in ("add", None):
            super().transpose()
        if isinstance(windows, Accumulator):
            gathered = self._gather(cotangent, windows, starts)
            if self.combine is None and not self.distinct and product(starts[0].shape[self.batched :]) != 1:
                gathered = select(self._survivors(x.type, windows, starts), gathered, 0)
            windows.add(gathered)
        if isinstance(x, Accumulator):
            x.add(cotangent if self.combine else self(cotangent, zeros(windows.type), *starts))

    def _survivors(self, x: ArrayType, windows: Accumulator, starts: Sequence[Value]) -> Value:
        """The elements of the windows that no later window overwrites."""
        positions = starts[0].shape
        numbers = reshape(Iota(product(positions), dtypes.INT64)(), positions + (1,) * (x.ndim - self.batched))
        numbers = broadcast_to(numbers, windows.type.shape)
        written = self(zeros(ArrayType(x.shape, dtypes.INT64)), numbers, *starts)
        return eq(self._gather(written, windows, starts), numbers)

    def batch(self, size: Dim, *operands: Batched) -> Value:
        scatter = replace(self, axes=shifted(self.axes), batched=self.batched + 1)
        return scatter(*(mapped(size, x) for x in operands))

    def lower(self, x: Tensor, windows: Tensor, *starts: Tensor, most_converted: float = 1) -> Tensor:
        """The array is widened if it has under `most_converted` elements for each term. See `long_sums`."""
        pays = estimate(*x.shape) < most_converted * estimate(*windows.shape)
        working = self._working_dtype(x.dtype, starts[0].shape) if pays else x.dtype
        i = index_variables("r", windows.shape)
        target, fits = _window_element(x.shape, windows.shape[len(starts[0].shape) :], self.axes, starts, i)
        first, term = (expressions.convert(element, working) for element in (x[x.indices], windows[i]))
        result = add_tensor((Tensor if working == x.dtype else Widened)(x.shape, working, first))
        result.updates.append(Update(variables_in(i), target, term, self.combine, fits))
        return result if working == x.dtype else compute(x.shape, lambda i: expressions.convert(result[i], x.dtype))


def taken(x: Value, places: Value) -> Value:
    """`x[places]`, with zeros for those that are out of range."""
    found = Gather((0,), (1, *x.shape[1:]))(x, convert(places, dtypes.INT64))
    return reshape(found, (*places.shape, *x.shape[1:]))


def summed(terms: Value, places: Value, size: Dim) -> Value:
    """The sum of the terms that go to each place. Those that are out of range are dropped."""
    total, windows = zeros(terms.type.with_shape((size, *terms.shape[1:]))), (*places.shape, 1, *terms.shape[1:])
    add = Scatter("or" if terms.dtype == dtypes.BOOL else "add", (0,))
    return add(total, reshape(terms, windows), convert(places, dtypes.INT64))


def tallied(places: Value, size: Dim, dtype: DType = dtypes.INT64) -> Value:
    """How often each place occurs. As booleans, whether it does."""
    return summed(full(ArrayType(places.shape, dtype), 1), places, size)
