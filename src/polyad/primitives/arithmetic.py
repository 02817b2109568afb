"""Powers, roots, rounding and the functions with a kink."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import DType
from polyad.primitives import elementwise
from polyad.primitives.bits import bitcast, unsigned
from polyad.primitives.complex import complex_abs, direction, imag, real
from polyad.primitives.elementwise import FLOAT, INEXACT, REAL, Rule, Scalar, eq, ne, scalar, select
from polyad.primitives.formulas import Composite, composite, extended, in_precision, is_complex, number
from polyad.primitives.support import WithoutSlope, check_kind


def _share(tangent: Value, result: Value, x: Value, other: Value) -> Value:
    """All of the slope to the operand that was chosen, and half to each at a tie."""
    return select(eq(x, result), tangent * select(eq(other, result), number(0.5, x), 1), 0)


def _precedes(x: Value, y: Value) -> Value:
    """The order of complex numbers: by real part, and then by imaginary part."""
    return (real(x) < real(y)) | (eq(real(x), real(y)) & (imag(x) < imag(y)))


def _extreme(name: str, choose: np.ufunc, tied_bits: np.ufunc, beats: Callable[[Value, Value], Value]) -> Scalar:
    def evaluate(x: NDArray, y: NDArray) -> Any:
        """NumPy leaves a tie of zeros to the CPU. Here -0.0 is the smaller."""
        result = choose(x, y)
        if dtypes.is_inexact(x.dtype) and (tied := x == y).any():
            bits = unsigned(x.dtype)
            return np.where(tied, tied_bits(x.view(bits), y.view(bits)).view(x.dtype), result)
        return result

    def if_complex(x: Value, y: Value) -> Value:
        return select(beats(x, y) | ne(x, x), x, select(ne(y, y) | beats(y, x), y, x))

    return extended(name, elementwise.ANY, evaluate, if_complex, _share, lambda t, r, x, y: _share(t, r, y, x))


maximum = _extreme("max", np.maximum, np.bitwise_and, lambda x, y: _precedes(y, x))
minimum = _extreme("min", np.minimum, np.bitwise_or, _precedes)

# On a bound, the slope goes to the bound.
clamp = composite(
    "clamp",
    elementwise.ORDERED,
    lambda low, x, high: minimum(maximum(x, low), high),
    lambda t, r, low, x, high: select((x <= low) & (low < high), t, 0),
    lambda t, r, low, x, high: select((low < x) & (x < high), t, 0),
    lambda t, r, low, x, high: select((high <= x) | (high <= low), t, 0),
    precision=None,
)


def _numpy_rem(x: NDArray, y: NDArray) -> Any:
    return np.fmod(x, y) if dtypes.is_inexact(x.dtype) else np.where(y == 0, x, np.fmod(x, y))


def _numpy_sign(x: NDArray) -> Any:
    return np.where(x == 0, x, np.sign(x))


def _round_half_away(x: Value) -> Value:
    nearest = round_to_even(x)
    return select(eq(absolute(x - nearest), 0.5), x + 0.5 * sign(x), nearest)


def _nextafter(x: Value, toward: Value) -> Value:
    """Floats of one sign are ordered as their bits are."""
    bits = bitcast(x, unsigned(x.dtype))
    stepped = bitcast(select(eq(x < toward, x > 0), bits + 1, bits - 1), x.dtype)
    smallest = bitcast(number(1, bits), x.dtype)
    stepped = select(eq(x, 0), select(toward < 0, -smallest, smallest), stepped)
    return select(ne(x, x) | ne(toward, toward), math.nan, select(eq(x, toward), toward, stepped))


def _in_divisor(tangent: Value, remainder: Value, x: Value, y: Value) -> Value:
    """A divisor that does not go into x takes no part."""
    slope = round_to_even((remainder - x) / y)
    return elementwise.by_constant(tangent, slope, slope)


absolute = scalar("abs", REAL, np.abs, lambda t, r, x: select(x >= 0, t, -t))
_real_sign = scalar("sign", REAL, _numpy_sign)
floor = scalar("floor", FLOAT, np.floor)
ceil = scalar("ceil", FLOAT, np.ceil)
round_to_even = scalar("roundeven", FLOAT, np.rint)
round_half_away = composite("round", FLOAT, _round_half_away)
rem = scalar("rem", REAL, _numpy_rem, lambda t, r, x, y: t, _in_divisor)
is_finite = scalar("is_finite", FLOAT, np.isfinite, result=elementwise.boolean)
nextafter = composite("nextafter", FLOAT, _nextafter, lambda t, r, x, y: t, precision=None)
sqrt = scalar("sqrt", INEXACT, np.sqrt, lambda t, r, x: t / (2 * r))
rsqrt = composite("rsqrt", INEXACT, lambda x: 1 / sqrt(x), lambda t, r, x: t * (-0.5 * r / x))
cbrt = scalar("cbrt", FLOAT, np.cbrt, lambda t, r, x: t * _cbrt_slope(x, r))
# It takes the root only to save work, so nothing is differentiated through that.
_cbrt_slope: Scalar = composite(
    "cbrt_slope",
    FLOAT,
    lambda x, root: select(eq(x, 0), math.inf, select(eq(absolute(x), math.inf), 0, root / 3 / x)),
    lambda t, s, x, root: t * (-2 / 3 * s / x),
)


def magnitude(x: Value) -> Value:
    return (complex_abs if is_complex(x) else absolute)(x)


def sign(x: Value) -> Value:
    return (direction if is_complex(x) else _real_sign)(x)


class StopGradient(WithoutSlope, elementwise.Unchanged):
    """A constant to every derivative."""


def _repeated_squaring(x: Value, exponent: int) -> Value:
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result


@dataclass(frozen=True)
class IntegerPow(Composite):
    """A constant power, by repeated squaring."""

    exponent: int

    def element_type(self, x: ArrayType) -> tuple[DType, bool]:
        check_kind("integer_pow", x, elementwise.NUMBER)
        if self.exponent < 0 and x.kind in "iu":
            raise TypeError(f"cannot raise {x} to the negative power {self.exponent}; convert it to a float first")
        return x.dtype, x.weak

    def formula(self, x: Value) -> Value:
        return in_precision(dtypes.FLOAT32, self._power)(x) if dtypes.is_inexact(x.dtype) else self._power(x)

    def _power(self, x: Value) -> Value:
        n = self.exponent
        if n >= 0:
            return _repeated_squaring(x, n) if n else number(1, x)
        if is_complex(x) or n == -1:
            return _repeated_squaring(1 / x, -n)
        # Inverting last is the more accurate, but the power overflows where the result is subnormal.
        power = _repeated_squaring(x, -n)
        inverse = 1 / select(is_finite(power), power, x)
        return select(is_finite(power), inverse, _repeated_squaring(inverse, -n))

    def evaluate(self, x: NDArray) -> Any:
        if self.exponent == 0:
            return np.ones_like(x)
        return x * x if self.exponent == 2 else super().evaluate(x)

    def rules(self) -> Sequence[Rule | None]:
        return [(lambda t, r, x: t * self._slope(x)) if self.exponent else None]

    def _slope(self, x: Value) -> Value:
        return self.exponent * integer_pow(x, self.exponent - 1)


class EvenPow(IntegerPow):
    """Whatever is computed from it is even in x."""

    name = "integer_pow"

    def jvp(self, *operands: Dual) -> Dual:
        ((x, tangent),) = operands
        assert tangent is not None
        result, slope = elementwise.as_primal(IntegerPow(self.exponent), x), self._slope(x)
        return Dual(result, elementwise.by_even(tangent, slope, slope if self.exponent == 2 else x))


def is_ordinary(x: Value) -> Value:
    """As `is_finite`, for complex numbers and integers too."""
    return eq(x - x, 0)


@functools.lru_cache(64)
def _integer_pow(exponent: int) -> IntegerPow:
    return (EvenPow if exponent > 0 and exponent % 2 == 0 else IntegerPow)(exponent)


def integer_pow(x: Value, exponent: int) -> Value:
    return x if exponent == 1 else _integer_pow(exponent)(x)
