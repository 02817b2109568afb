"""Marks on values, all of them the identity. `polyad.absence` reads those where a derivative begins and ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from polyad.core import dtypes
from polyad.core.primitive import Accumulator, Dual
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.elementwise import Unchanged
from polyad.primitives.views import zeros


class MetNan(Exception):
    """Plain code has found a NaN in a derivative, and its careful form must run instead."""


class Marker(Unchanged):
    """The same numbers as another value."""

    def jvp(self, *operands: Dual) -> Dual:
        """The new tangent belongs to an outer derivative, which neither begins nor ends here."""
        return Dual(self(operands[0].primal), operands[0].tangent)


@dataclass(frozen=True)
class Named(Marker):
    """A value that the policy of a checkpoint can ask for."""

    label: str

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(cotangent)


class Seed(Marker):
    """The tangent or cotangent that a derivative starts from. Its zeros are absent."""

    makes_tangents = True

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(Settle()(cotangent))


class Watched(Marker):
    """Here a back end looks for a NaN, and raises `MetNan`."""


class Settle(Watched):
    """The result of a derivative. From here on its zeros are plain numbers."""

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(Seed()(cotangent))


class Relay(Watched):
    """A tangent or cotangent that goes to or comes from the user's code, which may hide a NaN or make a new array."""

    makes_tangents = True

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(self(cotangent))


def marked(marker: Marker, values: Sequence[Value]) -> list[Value]:
    return [marker(x) if dtypes.is_inexact(x.dtype) else x for x in values]


def absent(type: ArrayType) -> Value:
    """Zeros that stay zero, whatever a rule multiplies them by."""
    return marked(Seed(), [zeros(type)])[0]
