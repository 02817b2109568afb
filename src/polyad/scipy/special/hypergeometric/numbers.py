"""Numbers of about 32 digits that know how wrong they are, and that carry their derivatives.

A `Wide` number is the sum of two floats. Beside it runs the same computation in plain float64, whose error is some
2**50 times its own, and can be seen. Differentiating those steps would give slopes of only 16 digits, with no such
check, so a `Jet` carries its derivatives as wide numbers.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from polyad.core import dtypes
from polyad.core.values import Value, literal
from polyad.primitives.arithmetic import absolute, maximum
from polyad.tree_util import register_dataclass

ZERO: Value = literal(0, dtypes.FLOAT64)
ONE: Value = literal(1, dtypes.FLOAT64)


def _halves(x: Value) -> tuple[Value, Value]:
    """Two numbers of 26 bits, whose products are exact (Veltkamp)."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _normal(high: Value, low: Value, rough: Value) -> Wide:
    total = high + low
    return Wide(total, low - (total - high), rough)


@register_dataclass
@dataclass(frozen=True)
class Wide:
    high: Value
    low: Value
    rough: Value

    @staticmethod
    def of(x: Value) -> Wide:
        return Wide(x, ZERO, x)

    def __neg__(self) -> Wide:
        return Wide(-self.high, -self.low, -self.rough)

    def __add__(self, other: Wide) -> Wide:
        total = self.high + other.high
        share = total - self.high
        error = (self.high - (total - share)) + (other.high - share)
        return _normal(total, error + (self.low + other.low), self.rough + other.rough)

    def __mul__(self, other: Wide) -> Wide:
        (a, b), (c, d), product = _halves(self.high), _halves(other.high), self.high * other.high
        error = a * c - product + a * d + b * c + b * d
        return _normal(product, error + (self.high * other.low + self.low * other.high), self.rough * other.rough)

    def reciprocal(self) -> Wide:
        first = 1 / self.high
        near_one = self * Wide.of(first)
        return _normal(first, (1 - near_one.high - near_one.low) * first, 1 / self.rough)

    def scaled(self, power_of_two: Value) -> Wide:
        return Wide(self.high * power_of_two, self.low * power_of_two, self.rough * power_of_two)

    @property
    def size(self) -> Value:
        return maximum(absolute(self.high), absolute(self.rough))

    @property
    def error(self) -> Value:
        return absolute(self.rough - self.high) * 2.0**-50


def splits(whole: int) -> Iterator[tuple[int, int]]:
    """The ways to share a set of bits between two factors."""
    return ((part, whole ^ part) for part in range(whole + 1) if part & whole == part)


@register_dataclass
@dataclass(frozen=True)
class Jet:
    """A value and its derivatives in some directions, by the set of those as bits. One that is absent is zero."""

    parts: dict[int, Wide]

    @staticmethod
    def of(x: Value) -> Jet:
        return Jet({0: Wide.of(x)})

    @property
    def value(self) -> Value:
        return self.parts[0].high

    def map(self, function: Callable[[Wide], Wide]) -> Jet:
        return Jet({bits: function(part) for bits, part in self.parts.items()})

    def full(self, count: int) -> Jet:
        """With all of its parts, as the state of a loop needs."""
        return Jet({bits: self.parts.get(bits, Wide.of(ZERO)) for bits in range(count)})

    def __neg__(self) -> Jet:
        return self.map(operator.neg)

    def __add__(self, other: Jet) -> Jet:
        shared = {bits: part + other.parts[bits] for bits, part in self.parts.items() if bits in other.parts}
        return Jet(self.parts | other.parts | shared)

    def __sub__(self, other: Jet) -> Jet:
        return self + -other

    def __mul__(self, other: Jet) -> Jet:
        terms = (Jet({i | j: a * b}) for i, a in self.parts.items() for j, b in other.parts.items() if not i & j)
        return functools.reduce(operator.add, terms)

    def reciprocal(self) -> Jet:
        """A geometric series in the derivatives, which ends since no direction is taken twice."""
        total = term = Jet({0: self.parts[0].reciprocal()})
        slopes = {bits: -(part * term.parts[0]) for bits, part in self.parts.items() if bits}
        for _ in range(functools.reduce(operator.or_, self.parts).bit_count()):
            term = term * Jet(slopes)
            total = total + term
        return total
