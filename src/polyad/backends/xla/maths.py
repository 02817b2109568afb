"""Functions that XLA lacks, or where its own lose digits or take the wrong side of a branch cut."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from polyad.backends.cpu.maths.coefficients import DIGAMMA, DIGAMMA_ZERO, LGAMMA
from polyad.backends.xla.builder import Builder, Op
from polyad.core import dtypes
from polyad.ir.expressions import DType
from polyad.primitives.bits import signed


@dataclass(frozen=True)
class Term:
    """An array with operators, so that formulas read as such. A number beside it takes its type."""

    b: Builder
    op: Op

    def _like(self, other: Term | complex) -> Op:
        return other.op if isinstance(other, Term) else self.b.like(self.op, other)

    def call(self, name: str, *others: Term | complex, dtype: DType | None = None) -> Term:
        """XLA's own operation."""
        return Term(self.b, self.b.op(name, self.op, *map(self._like, others), dtype=dtype))

    def to(self, dtype: DType) -> Term:
        return Term(self.b, self.b.convert(self.op, dtype))

    def compare(self, direction: str, other: Term | complex) -> Term:
        return Term(self.b, self.b.compare(direction, self.op, self._like(other)))

    def is_between(self, low: float, high: float) -> Term:
        return self.compare("GT", low).call("and", self.compare("LT", high))

    def has_minus_sign(self) -> Term:
        return self.call("bitcast_convert", dtype=signed(self.op.dtype)).compare("LT", 0)

    def select(self, first: Term | complex, second: Term) -> Term:
        return self.call("select", Term(self.b, second._like(first)), second)

    def part(self, name: str) -> Term:
        """A real function of a complex number: "real", "imag" or "abs"."""
        return self.call(name, dtype=dtypes.real_part(self.op.dtype))

    def join(self, imaginary: Term) -> Term:
        return self.call("complex", imaginary, dtype=np.promote_types(self.op.dtype, np.complex64))

    def __add__(self, other: Term | float) -> Term:
        return self.call("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.call("subtract", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.call("multiply", other)

    def __neg__(self) -> Term:
        return self.call("negate")


Formula = Callable[..., Term]


# Real numbers.


def _logistic_slope(x: Term) -> Term:
    return x.call("logistic") * (-x).call("logistic")


def _log1p(x: Term) -> Term:
    """XLA's own loses two digits near -0.4, and so do the functions that it builds on that."""
    return x.compare("LT", -0.25).select((x + 1).call("log"), x.call("log_plus_one"))


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    *lower, last, leading = coefficients
    return functools.reduce(lambda total, coefficient: total * x + coefficient, lower[::-1], x * leading + last)


def _mended(name: str, low: float, high: float, near: Formula, x: Term) -> Term:
    """XLA's own loses its digits near its zeros, and elsewhere too in a narrow type. `near` serves between bounds."""
    wide = x.to(dtypes.FLOAT64)
    return wide.is_between(low, high).select(near(wide), wide.call(name)).to(x.op.dtype)


def _lgamma_near_zeros(x: Term) -> Term:
    n = x.call("round_nearest_even")
    at_two = (x - n) * _polynomial(x - n, LGAMMA[64])
    above = n.compare("GT", 2).select(at_two + (x - 1).call("log"), at_two)
    return n.compare("LT", 2).select(at_two - x.call("log"), above)


def _digamma_near_zero(x: Term) -> Term:
    """The zero has two parts, which XLA would add up if they were subtracted in turn."""
    (high, low), slope = DIGAMMA_ZERO[64], _polynomial(x - 1.5, DIGAMMA[64])
    return (x - high) * slope - slope * low


OF_REALS: dict[str, Formula] = {
    "atanh": lambda x: (_log1p(x) - _log1p(-x)) * 0.5,
    "digamma": functools.partial(_mended, "chlo.digamma", 1, 2, _digamma_near_zero),
    "lgamma": functools.partial(_mended, "chlo.lgamma", 0.5, 3.5, _lgamma_near_zeros),
    "log1p": _log1p,
    "logistic_slope": _logistic_slope,
    "pow_less_one": lambda x, y, _: x.call("power", y - 1),
    "sech_squared": lambda x: _logistic_slope(x + x) * 4,
}


# Complex numbers.


def _logarithm(own: Term, z: Term) -> Term:
    """XLA's logarithm of z, but for the ring where that goes through its `log1p` near -0.4."""
    size = z.part("abs")
    return size.is_between(0.25, 0.875).select(size.call("log"), own.part("real")).join(own.part("imag"))


def _periodic(name: str, z: Term) -> Term:
    """XLA's own subtracts two exponentials, which leaves nothing of a small argument."""
    turning, growing = (z.part(part) for part in ("real", "imag")[:: -1 if name.endswith("h") else 1])
    sin, cos = turning.call("sine"), turning.call("cosine")
    sinh, cosh = growing.call("chlo.sinh"), growing.call("chlo.cosh")

    def times_sin(x: Term) -> Term:
        """On an axis it is zero, however large the other factor."""
        return sin * turning.compare("EQ", 0).select(x.call("sign"), x)

    match name:
        case "sin":
            return times_sin(cosh).join(sinh * cos)
        case "cos":
            return (cosh * cos).join(-times_sin(sinh))
        case "sinh":
            return (sinh * cos).join(times_sin(cosh))
    return (cosh * cos).join(times_sin(sinh))


def _reflected(name: str, part: str, mirror: str, z: Term) -> Term:
    """On a cut XLA takes -0.0 for 0.0. The function commutes with `mirror`, which changes the sign of that part."""
    is_beyond = z.part(part).has_minus_sign()
    result = is_beyond.select(z.call(mirror), z).call(name)
    return is_beyond.select(result.call(mirror), result)


def _power(z: Term, w: Term) -> Term:
    vanishes = z.compare("EQ", 0).call("and", w.part("real").compare("GT", 0))
    return w.compare("EQ", 0).select(1, vanishes.select(0, z.call("power", w)))


OF_COMPLEX_NUMBERS: dict[str, Formula] = {
    **{name: functools.partial(_periodic, name) for name in ("sin", "cos", "sinh", "cosh")},
    **{name: functools.partial(_reflected, f"chlo.{name}", "imag", "chlo.conj") for name in ("asin", "acos", "acosh")},
    "asinh": functools.partial(_reflected, "chlo.asinh", "real", "negate"),
    "sqrt": functools.partial(_reflected, "sqrt", "imag", "chlo.conj"),
    "log": lambda z: _logarithm(z.call("log"), z),
    "log1p": lambda z: _logarithm(z.call("log_plus_one"), z + 1),
    "pow": _power,
}
