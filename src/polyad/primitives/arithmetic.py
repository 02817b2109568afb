"""Powers, roots, rounding and the functions with a kink."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value, literal
from polyad.primitives.elementwise import (
    FLOAT,
    INEXACT,
    NUMBER,
    ORDERED,
    REAL,
    Elementwise,
    Rule,
    boolean,
    eq,
    scalar,
    scale,
    select,
    unscale,
)
from polyad.primitives.support import check_kind
from polyad.tensor.expressions import DType, Expr


def _share(tangent: Value, result: Value, x: Value, other: Value) -> Value:
    """All of the slope to the operand that was chosen, and half to each at a tie."""
    half = literal(0.5, x.dtype, weak=True)
    return scale(tangent, select(eq(x, result), select(eq(other, result), half, 1), 0))


def _numpy_rem(x: NDArray, y: NDArray) -> Any:
    return np.fmod(x, y) if dtypes.is_inexact(x.dtype) else np.where(y == 0, x, np.fmod(x, y))


def _numpy_sign(x: NDArray) -> Any:
    return np.where(x == 0, x, np.sign(x))


maximum = scalar("max", ORDERED, np.maximum, _share, lambda t, r, x, y: _share(t, r, y, x))
minimum = scalar("min", ORDERED, np.minimum, _share, lambda t, r, x, y: _share(t, r, y, x))
absolute = scalar("abs", REAL, np.abs, lambda t, r, x: select(x >= 0, t, -t))
sign = scalar("sign", REAL, _numpy_sign)
floor = scalar("floor", FLOAT, np.floor)
ceil = scalar("ceil", FLOAT, np.ceil)
round_to_even = scalar("roundeven", FLOAT, np.rint)
rem = scalar(
    "rem", REAL, _numpy_rem, lambda t, r, x, y: t, lambda t, r, x, y: scale(t, round_to_even((r - x) / y))
)
is_finite = scalar("is_finite", FLOAT, np.isfinite, result=boolean)
sqrt = scalar("sqrt", INEXACT, np.sqrt, lambda t, r, x: unscale(t, 2 * r))


@dataclass(frozen=True)
class StopGradient(Elementwise):
    def element_type(self, x: ArrayType) -> tuple[DType, bool]:
        return x.dtype, x.weak

    def evaluate(self, x: NDArray) -> NDArray:
        return x

    def jvp(self, *operands: Dual) -> Dual:
        return Dual(self(operands[0].primal), None)

    def element(self, x: Expr) -> Expr:
        return x


@dataclass(frozen=True)
class IntegerPow(Elementwise):
    """A constant power, by repeated squaring."""

    exponent: int

    def element_type(self, x: ArrayType) -> tuple[DType, bool]:
        check_kind("integer_pow", x, NUMBER)
        if self.exponent < 0 and x.kind in "iu":
            raise TypeError(
                f"cannot raise {x} to the negative power {self.exponent}; convert it to a float first"
            )
        return x.dtype, x.weak

    def _power(self, x: Any, one: Any) -> Any:
        # Inverting first keeps a subnormal result from overflowing on the way.
        result, square = None, one / x if self.exponent < 0 else x
        for bit in reversed(f"{abs(self.exponent):b}"):
            if bit == "1":
                result = square if result is None else result * square
            square = square * square
        return one if result is None else result

    def evaluate(self, x: NDArray) -> Any:
        return x * x if self.exponent == 2 else self._power(x, np.ones_like(x))

    def rules(self) -> Sequence[Rule | None]:
        n = self.exponent
        return [(lambda t, r, x: scale(t, n * integer_pow(x, n - 1))) if n else None]

    def element(self, x: Expr) -> Expr:
        return self._power(x, x.like(1))  # type: ignore[no-any-return]


def integer_pow(x: Value, exponent: int) -> Value:
    return x if exponent == 1 else IntegerPow(exponent)(x)
