"""Complex numbers with their parts apart, as the butterflies want them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import Like, Operand, Type


def pair_of(real: Type) -> Type:
    """One complex number in memory, in the precision of a real type."""
    return Type("c", 2 * real.bits)


@dataclass(frozen=True)
class Complex:
    re: Operand
    im: Operand

    @staticmethod
    def load(real: Type, array: Operand, index: Like = 0) -> Complex:
        """Adjacent elements of a complex array, one for each lane."""
        pair = pair_of(real)
        return Complex(*function_of(array).load(pair.times(real.lanes), array.offset(index, pair)).parts())

    @staticmethod
    def broadcast(real: Type, array: Operand, index: Like) -> Complex:
        place, part = array.offset(index, pair_of(real)), real.times(1)
        return Complex(*(function_of(array).load(part, place.offset(k, part)).splat(real.lanes) for k in range(2)))

    @staticmethod
    def gather(real: Type, places: Sequence[Operand]) -> Complex:
        pieces = [function_of(place).load(real.times(2), place) for place in places]
        while len(pieces) > 1:
            pieces = [a.followed_by(b) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return Complex(*(pieces[0].shuffle(range(k, 2 * len(places), 2)) for k in range(2)))

    def store(self, array: Operand, index: Like = 0) -> None:
        function_of(array).store(array.offset(index, pair_of(self.re.type)), self.re.join(self.im))

    def scatter(self, places: Sequence[Operand]) -> None:
        for lane, place in enumerate(places):
            function_of(place).store(place, self.re.shuffle([lane, lane + len(places)], self.im))

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: Complex) -> Complex:
        re = self.re.intrinsic("fmuladd", other.re, -(self.im * other.im))
        return Complex(re, self.re.intrinsic("fmuladd", other.im, self.im * other.re))

    def scaled(self, re: Like, im: Like) -> Complex:
        return Complex(self.re * re, self.im * im)

    def plus(self, other: Complex, factor: Like) -> Complex:
        """`self + other * factor`, for a real factor."""
        return Complex(other.re.intrinsic("fmuladd", factor, self.re), other.im.intrinsic("fmuladd", factor, self.im))

    def turned(self) -> Complex:
        """Times -i."""
        return Complex(self.im, -self.re)

    def conjugate(self) -> Complex:
        return Complex(self.re, -self.im)

    def reversed(self) -> Complex:
        return Complex(*(part.shuffle(range(part.type.lanes)[::-1]) for part in (self.re, self.im)))
