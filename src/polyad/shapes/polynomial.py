"""Integer polynomials: the one algebra of sizes and of indices.

A `Dim` is an int or an interned `Polynomial` in normal form, so `==` asks whether two are *identical*.
`bounds` asks what is *provable* of them, and `guards` *decides* by looking at a call's real sizes.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

from polyad.shapes.interning import intern

Dim: TypeAlias = "int | Polynomial"
Shape: TypeAlias = "tuple[Dim, ...]"
Monomial: TypeAlias = "tuple[Atom, ...]"
Terms: TypeAlias = "tuple[tuple[Monomial, int], ...]"
Bound: TypeAlias = "tuple[Dim, int]"  # A numerator and a positive denominator.

# What heuristics take an unknown size to be. It is fixed, so that code never depends on the first call.
TYPICAL_SIZE = 4096


class Polynomial:
    """A sum of integer multiples of products of atoms."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.atoms: frozenset[Atom] = frozenset(atom for monomial, _ in terms for atom in monomial)
        self.symbols: frozenset[Symbol] = frozenset().union(*(atom.symbols for atom in self.atoms))

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other) if other != 0 else self

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other) if other != 1 else self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __repr__(self) -> str:
        text = ""
        for monomial, coefficient in sorted(self.terms, key=lambda term: (term[1] < 0, not term[0])):
            factors = [atom.as_factor() if (len(monomial), coefficient) != (1, 1) else repr(atom) for atom in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, str(abs(coefficient)))
            text += (" - " if coefficient < 0 else " + ") + "*".join(factors)
        return text[3:] if text[1] == "+" else "-" + text[3:]


class Atom(Polynomial):
    """A factor that the algebra does not look into. It is also the polynomial that consists of it alone.

    `key` orders atoms alike in every process. An atom's bounds mention only atoms of a lower `rank`.
    """

    def __init__(self, key: str, rank: int, symbols: frozenset[Symbol]) -> None:
        self.terms = (((self,), 1),)
        self.atoms = frozenset([self])
        self.key, self.rank, self.symbols = key, rank, symbols

    def rebuild(self, replace: Callable[[Dim], Dim]) -> Dim:
        """The same function of replaced operands."""
        return self

    def lower_bounds(self) -> list[Bound]:
        return []

    def upper_bounds(self) -> list[Bound]:
        return []

    def cases(self) -> list[Dim]:
        """Expressions of which this atom always equals one, if there are such."""
        return []

    def estimate(self) -> float:
        return TYPICAL_SIZE

    def as_factor(self) -> str:
        return repr(self)


class Symbol(Atom):
    """An unknown non-negative integer. Every symbol is new, whatever its name."""

    _serial = itertools.count()

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}#{next(Symbol._serial):012}", 0, frozenset([self]))
        self.name = name

    def lower_bounds(self) -> list[Bound]:
        return [(0, 1)]

    def __repr__(self) -> str:
        return self.name


def terms_of(dim: Dim) -> Terms:
    if isinstance(dim, Polynomial):
        return dim.terms
    return (((), dim),) if dim else ()


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    """The normal form of a sum whose monomials are each in order."""
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    kept = sorted((term for term in total.items() if term[1]), key=lambda term: [a.key for a in term[0]])
    if not kept or not kept[-1][0]:
        return total.get((), 0)
    if len(kept) == 1 and len(kept[0][0]) == 1 and kept[0][1] == 1:
        return kept[0][0][0]
    return intern(Polynomial, tuple(kept))


@functools.lru_cache(1 << 13)
def _add(a: Dim, b: Dim) -> Dim:
    return from_terms(terms_of(a) + terms_of(b))


@functools.lru_cache(1 << 13)
def _multiply(a: Dim, b: Dim) -> Dim:
    pairs = itertools.product(terms_of(a), terms_of(b))
    return from_terms((tuple(sorted(m + n, key=lambda atom: atom.key)), c * d) for (m, c), (n, d) in pairs)


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def symbols_of(*dims: Dim) -> frozenset[Symbol]:
    found: frozenset[Symbol] = frozenset()
    for dim in dims:
        if isinstance(dim, Polynomial):
            found = found | dim.symbols if found else dim.symbols
    return found


def atoms_of(dim: Dim) -> frozenset[Atom]:
    return dim.atoms if isinstance(dim, Polynomial) else frozenset()


def key_of(dim: Dim) -> str:
    return "+".join(f"{c}*" + "*".join(atom.key for atom in monomial) for monomial, c in terms_of(dim))


def rank_above(*dims: Dim) -> int:
    return 1 + max((atom.rank for dim in dims for atom in atoms_of(dim)), default=0)


def map_atoms(dim: Dim, replace: Callable[[Atom], Dim]) -> Dim:
    if isinstance(dim, Atom):
        return replace(dim)
    parts = [product(map(replace, monomial)) * coefficient for monomial, coefficient in terms_of(dim)]
    return from_terms(term for part in parts for term in terms_of(part))


def substitute(dim: Dim, values: Mapping[Symbol, Dim]) -> Dim:
    """Replace symbols, all at once. With an int for each, this evaluates."""
    if not isinstance(dim, Polynomial) or values.keys().isdisjoint(dim.symbols):
        return dim
    if isinstance(dim, Symbol):
        return values[dim]
    if isinstance(dim, Atom):
        return dim.rebuild(lambda operand: substitute(operand, values))
    return map_atoms(dim, lambda atom: substitute(atom, values))


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


@functools.lru_cache(1 << 13)
def split_multiples(dim: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """A quotient and a rest with `dim == quotient*divisor + rest`, by long division."""

    def order(term: tuple[Monomial, int]) -> tuple[int, list[str]]:
        return len(term[0]), sorted((atom.key for atom in term[0]), reverse=True)

    def multiples(rest: Dim) -> Iterator[tuple[Monomial, int]]:
        for monomial, coefficient in terms_of(rest):
            if coefficient % scale == 0 and (left := _without(monomial, leading)) is not None:
                yield left, coefficient // scale

    leading, scale = max(terms_of(divisor), key=order)
    quotient: Dim = 0
    while (part := from_terms(multiples(dim))) != 0:
        quotient, dim = quotient + part, dim - part * divisor
    return quotient, dim


def estimate(*dims: Dim) -> float:
    """A guess at the product of these sizes, for heuristics."""
    total = 1.0
    for dim in dims:
        if isinstance(dim, Polynomial):
            total *= max(1.0, sum(c * math.prod(atom.estimate() for atom in m) for m, c in dim.terms))
        else:
            total *= dim
    return total
