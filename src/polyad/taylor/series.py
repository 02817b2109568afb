"""Power series whose coefficients are computed on demand, and the arithmetic on them.

Coefficient k of a result needs only coefficients up to k of its operands. So a series may be defined by its own
earlier coefficients, as a quotient is, or as `exp(x)` is by its derivative `exp(x) * x'`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from polyad.core.primitive import Dual, Primitive
from polyad.core.values import Value
from polyad.primitives.elementwise import add, mul
from polyad.primitives.views import broadcast_to

Coefficient: TypeAlias = Value | None  # None is a symbolic zero.
Further: TypeAlias = Callable[[int], Coefficient]


class Series:
    """`further` gives each coefficient that is not `known`, once and in order. By default those are zero."""

    def __init__(self, known: Iterable[Coefficient], further: Further | None = None) -> None:
        self._known, self._further = list(known), further
        assert self._known[0] is not None
        self.primal: Value = self._known[0]

    def __getitem__(self, k: int) -> Coefficient:
        while len(self._known) <= k:
            if self._further is None:
                return None
            found = self._further(len(self._known))
            self._known.append(found and broadcast_to(found, self.primal.shape))
        return self._known[k]

    def terms(self, order: int) -> list[Coefficient]:
        """The coefficients after the primal, up to this order."""
        return [self[k] for k in range(1, order + 1)]


def scaled(x: Coefficient, factor: float) -> Coefficient:
    return x if x is None or factor == 1 else x * factor


def _total(terms: Iterable[Coefficient]) -> Coefficient:
    present = [term for term in terms if term is not None]
    return functools.reduce(add, present) if present else None


def product(multiply: Callable[[Value, Value], Value], x: Series, y: Series) -> Further:
    """For any product that is linear in each of its factors."""
    return lambda k: _total((a := x[j]) and (b := y[k - j]) and multiply(a, b) for j in range(k + 1))


def quotient(primal: Value, x: Series, y: Series) -> Series:
    """From x = result * y."""

    def further(k: int) -> Coefficient:
        taken = _total((b := y[k - j]) and (a := result[j]) and mul(a, b) for j in range(k))
        rest = _total([x[k], taken and -taken])
        return rest and rest / y.primal

    result = Series([primal], further)
    return result


def through_slope(primitive: Primitive, operands: Sequence[Series]) -> Further:
    """For a primitive that is linear near the primal, every coefficient changes as a tangent does."""

    def further(k: int) -> Coefficient:
        duals = [Dual(x.primal, x[k]) for x in operands]
        return primitive.jvp(*duals).tangent if any(dual.tangent for dual in duals) else None

    return further
