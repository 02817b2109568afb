"""Shifts, bit counts, and the functions that look at the bits of a float."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Accumulator
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import DType, Expr, apply
from polyad.primitives.elementwise import INTEGER, REAL, Elementwise, Rule, bitwise_and, ne, scalar, select
from polyad.primitives.formulas import Composite
from polyad.primitives.support import WithoutSlope, check_kind


def unsigned(dtype: DType) -> DType:
    """The unsigned integers of the same width."""
    return np.dtype(f"u{dtype.itemsize}")


def signed(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def fraction_bits(dtype: DType) -> int:
    """How many of a float's bits lie below its exponent."""
    return int(dtypes.float_limits(dtype).nmant)


def _numpy_shift(shift: np.ufunc, kind: str) -> Callable[[NDArray, NDArray], Any]:
    """A count that is negative, or the width or more, shifts every bit out. NumPy defines that too."""

    def evaluate(x: NDArray, count: NDArray) -> Any:
        working = np.dtype(f"{kind}{x.dtype.itemsize}")
        return shift(x.view(working), count.view(working)).view(x.dtype)

    return evaluate


def _numpy_population_count(x: NDArray) -> Any:
    return np.bitwise_count(x.view(unsigned(x.dtype))).astype(x.dtype)


def _numpy_clz(x: NDArray) -> Any:
    smeared = x.view(unsigned(x.dtype))
    for distance in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> distance
    return np.bitwise_count(~smeared).astype(x.dtype)


shift_left = scalar("shift_left", INTEGER, _numpy_shift(np.left_shift, "u"))
shift_right_logical = scalar("shift_right_logical", INTEGER, _numpy_shift(np.right_shift, "u"))
shift_right_arithmetic = scalar("shift_right_arithmetic", INTEGER, _numpy_shift(np.right_shift, "i"))
population_count = scalar("population_count", INTEGER, _numpy_population_count)
clz = scalar("clz", INTEGER, _numpy_clz)


@dataclass(frozen=True)
class Bitcast(WithoutSlope, Elementwise):
    """The same bits as another type of the same width."""

    dtype: DType

    def element_type(self, x: ArrayType) -> tuple[DType, bool]:
        check_kind("bitcast_convert_type", x, REAL)
        assert x.dtype.itemsize == self.dtype.itemsize
        return self.dtype, False

    def evaluate(self, x: NDArray) -> NDArray:
        return x.view(self.dtype)

    def element(self, x: Expr) -> Expr:
        # A 16-bit float sits in a register as a float32, so the operation must say which it was.
        if x.dtype.itemsize == 2 and dtypes.is_inexact(x.dtype):
            x = apply(f"{x.dtype.name}_bits", x, dtype=unsigned(x.dtype))
        return x if x.dtype == self.dtype else apply("bitcast", x, dtype=self.dtype)


def bitcast(x: Value, dtype: DType) -> Value:
    return Bitcast(dtype)(x)


@dataclass(frozen=True)
class ReducePrecision(Composite):
    """Round to a narrower format, ties to even. That format has no subnormals unless its range is ours."""

    exponent_bits: int
    mantissa_bits: int

    def element_type(self, x: ArrayType) -> tuple[DType, bool]:
        check_kind("reduce_precision", x, "f")
        return x.dtype, x.weak

    def formula(self, x: Value) -> Value:
        fraction, width = fraction_bits(x.dtype), 8 * x.dtype.itemsize
        own_exponent_bits, bits = width - 1 - fraction, bitcast(x, unsigned(x.dtype))
        if (dropped := fraction - self.mantissa_bits) > 0:
            odd = bitwise_and(shift_right_logical(bits, dropped), 1)
            bits = bitwise_and(bits + odd + ((1 << dropped - 1) - 1), (1 << width) - (1 << dropped))
        if self.exponent_bits < own_exponent_bits:
            bias, reach = (1 << own_exponent_bits - 1) - 1, (1 << self.exponent_bits - 1) - 1
            infinity = (2 * bias + 1) << fraction
            exponent, sign = bitwise_and(bits, infinity), bitwise_and(bits, 1 << width - 1)
            bits = select(exponent > (bias + reach) << fraction, sign + infinity, bits)
            bits = select(exponent <= (bias - reach) << fraction, sign, bits)
        return select(ne(x, x), x, bitcast(bits, x.dtype))

    def rules(self) -> Sequence[Rule]:
        return [lambda t, r, x: self(t)]

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(self(cotangent))
