"""Floor division, remainder, minimum and maximum of polynomials.

Each function simplifies as far as it can prove, and leaves an atom for the rest. Divisors are non-zero:
whoever divides by a size checks that first.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from polyad.shapes import polynomial
from polyad.shapes.bounds import in_range, nonnegative
from polyad.shapes.interning import intern
from polyad.shapes.polynomial import Atom, Bound, Dim, estimate, from_terms, key_of, split_multiples, terms_of


class Binary(Atom):
    name: str

    def __init__(self, left: Dim, right: Dim) -> None:
        key = f"~{self.name}({key_of(left)},{key_of(right)})"
        super().__init__(key, polynomial.rank_above(left, right), polynomial.symbols_of(left, right))
        self.left, self.right = left, right

    def rebuild(self, replace: Callable[[Dim], Dim]) -> Dim:
        return FUNCTIONS[self.name](replace(self.left), replace(self.right))

    def __repr__(self) -> str:
        if self.name.isalpha():
            return f"{self.name}({self.left}, {self.right})"
        left, right = (
            d.as_factor() if isinstance(d, Atom) else str(d) if isinstance(d, int) else f"({d})"
            for d in (self.left, self.right)
        )
        return f"{left}{self.name}{right}"

    def as_factor(self) -> str:
        return repr(self) if self.name.isalpha() else f"({self})"


class FloorDiv(Binary):
    name = "//"

    def lower_bounds(self) -> list[Bound]:
        bounds: list[Bound] = [(0, 1)] if nonnegative(self.left) and nonnegative(self.right) else []
        return bounds + ([(self.left - self.right + 1, self.right)] if isinstance(self.right, int) else [])

    def upper_bounds(self) -> list[Bound]:
        if isinstance(self.right, int):
            return [(self.left, self.right)]
        if not (nonnegative(self.left) and nonnegative(self.right)):
            return []
        limits = self.left.upper_bounds() if isinstance(self.left, Atom) else []
        # i // m < n when i < n*m.
        rows = [split_multiples(limit + 1, self.right) for limit, denominator in limits if denominator == 1]
        return [*((count - 1, 1) for count, rest in rows if rest == 0), (self.left, 1)]

    def estimate(self) -> float:
        return estimate(self.left) / estimate(self.right)


class Mod(Binary):
    name = "%"

    def lower_bounds(self) -> list[Bound]:
        return [(0, 1)] if nonnegative(self.right) else []

    def upper_bounds(self) -> list[Bound]:
        if not nonnegative(self.right):
            return []
        return [(self.right - 1, 1)] + ([(self.left, 1)] if nonnegative(self.left) else [])

    def estimate(self) -> float:
        return estimate(self.right) / 2


class Min(Binary):
    name = "min"

    def upper_bounds(self) -> list[Bound]:
        return [(self.left, 1), (self.right, 1)]

    def cases(self) -> list[Dim]:
        return [self.left, self.right]

    def estimate(self) -> float:
        return min(estimate(self.left), estimate(self.right))


class Max(Binary):
    name = "max"

    def lower_bounds(self) -> list[Bound]:
        return [(self.left, 1), (self.right, 1)]

    def cases(self) -> list[Dim]:
        return [self.left, self.right]

    def estimate(self) -> float:
        return max(estimate(self.left), estimate(self.right))


def _reduce(dim: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """Take whole multiples of the divisor out of `dim`, its constant included."""
    quotient, rest = split_multiples(dim, divisor)
    if isinstance(divisor, int):
        whole = dict(terms_of(rest)).get((), 0) // divisor
        if not in_range(rest, divisor):
            return quotient + whole, rest - whole * divisor
    elif quotient != 0 and in_range(rest + divisor, divisor):  # n is 1*(n + 1) - 1, which takes one too many.
        return quotient - 1, rest + divisor
    return quotient, rest


def floordiv(dim: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        return 0  # Reached only by the index into an empty array, which nothing evaluates.
    if isinstance(divisor, int) and divisor < 0:
        return floordiv(-dim, -divisor)
    quotient, rest = _reduce(dim, divisor)
    if rest == 0 or in_range(rest, divisor):  # (q*n + r) // n == q when 0 <= r < n: undoes a flatten.
        return quotient
    if isinstance(rest, FloorDiv) and nonnegative(rest.right) and nonnegative(divisor):
        return quotient + floordiv(rest.left, rest.right * divisor)  # (a // b) // c == a // (b*c)
    if isinstance(divisor, int):
        common = math.gcd(divisor, *(c for monomial, c in terms_of(rest) if monomial))
        if common > 1:  # (g*a + c) // (g*b) == (a + c // g) // b
            return quotient + floordiv(from_terms((m, c // common) for m, c in terms_of(rest)), divisor // common)
    return quotient + intern(FloorDiv, rest, divisor)


def mod(dim: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        return dim
    if isinstance(divisor, int) and divisor < 0:
        return -mod(-dim, -divisor)
    _, rest = _reduce(dim, divisor)
    return rest if rest == 0 or in_range(rest, divisor) else intern(Mod, rest, divisor)


def minimum(a: Dim, b: Dim) -> Dim:
    return a if nonnegative(b - a) else b if nonnegative(a - b) else intern(Min, *sorted((a, b), key=key_of))


def maximum(a: Dim, b: Dim) -> Dim:
    return a if nonnegative(a - b) else b if nonnegative(b - a) else intern(Max, *sorted((a, b), key=key_of))


FUNCTIONS = {"//": floordiv, "%": mod, "min": minimum, "max": maximum}
