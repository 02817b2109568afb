"""Writing one expression of a formula, with as few brackets as it needs."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from polyad.ir.conditions import conjuncts
from polyad.ir.expressions import Apply, Constant, Expr, IndexValue, IndexVariable, Indirect, NonNegative, Read
from polyad.ir.layout import rejoined
from polyad.ir.operations import COMPARISONS
from polyad.shapes.atoms import Binary
from polyad.shapes.bounds import nonnegative
from polyad.shapes.polynomial import Atom, Dim, Symbol, from_terms, symbols_of, terms_of
from polyad.te.algebra import Term, stripped, terms_in, unsettled
from polyad.te.styles import Text

Given = tuple[Expr, ...]


class Binding(enum.IntEnum):
    """How tightly a phrase holds together."""

    CHOICE, OR, AND, RELATION, SUM, PRODUCT, POWER, ATOM = range(8)


class Phrase(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM


class Writer:
    """`read` writes an element. `given` are the conditions that hold where an expression stands."""

    def __init__(self, style: Text, read: Callable[[Read, Given], Phrase]) -> None:
        self.style, self.read = style, read

    def at_least(self, binding: Binding, phrase: Phrase) -> str:
        return phrase.text if phrase.binding >= binding else self.style.piece("group", phrase.text)

    def _signed(self, parts: Iterable[tuple[bool, Phrase]]) -> Phrase:
        """A sum of phrases, each negated or not. Positive ones come first."""
        ordered = sorted(parts, key=lambda part: part[0])
        if len(ordered) == 1 and not ordered[0][0]:
            return ordered[0][1]
        text = "".join((" - " if minus else " + ") + self.at_least(Binding.PRODUCT, x) for minus, x in ordered)
        return Phrase(text[3:] if text[1] == "+" else "-" + text[3:], Binding.SUM) if text else Phrase("0")

    def _product(self, factors: Sequence[Phrase]) -> Phrase:
        if len(factors) <= 1:
            return factors[0] if factors else Phrase("1")
        return Phrase(self.style.piece("times").join(self.at_least(Binding.POWER, x) for x in factors), Binding.PRODUCT)

    # Indices.

    def index(self, index: Dim, given: Given = ()) -> Phrase:
        terms = sorted(terms_of(rejoined(index)), key=lambda term: (not term[0], not _moves(*term[0])))
        parts = [
            (c < 0, self._product([Phrase(str(abs(c)))] * (abs(c) != 1) + [self._atom(a, given) for a in atoms]))
            for atoms, c in terms
        ]
        if len(terms) > 1 and not terms[-1][0] and any(c > 0 for _, c in terms[:-1]):  # The number goes last.
            sign = " - " if parts[-1][0] else " + "
            return Phrase(self._signed(parts[:-1]).text + sign + parts[-1][1].text, Binding.SUM)
        return self._signed(parts)

    def _atom(self, atom: Atom, given: Given) -> Phrase:
        if isinstance(atom, Symbol):
            return Phrase(self.style.name(atom.name))
        if isinstance(atom, Indirect):
            return self.expression(atom.value, given)
        assert isinstance(atom, Binary)
        left, right = self.index(atom.left, given), self.index(atom.right, given)
        if atom.name.isalpha():
            return Phrase(self.style.call(atom.name, [left.text, right.text]))
        sides = (self.at_least(Binding.ATOM, side) for side in (left, right))
        return Phrase(self.style.piece(atom.name, *sides), Binding.PRODUCT)

    def range(self, variable: IndexVariable) -> str:
        return f"{self.index(variable).text} < {self.index(variable.extent).text}"

    # Conditions.

    def _relation(self, given: Given, *sides: Dim | str) -> Phrase:
        words = [self.style.piece(x) if isinstance(x, str) else self.index(x, given).text for x in sides]
        return Phrase(" ".join(words), Binding.RELATION)

    def _bounds(self, indices: list[Dim], given: Given) -> list[Phrase]:
        """That each index is non-negative. Two bounds on one thing become a range, or an equality."""
        phrases = []
        while indices:
            index = indices.pop(0)
            other = next((other for other in indices if _moves(index) and not _moves(index + other)), None)
            if other is not None:
                indices.remove(other)
            if other is not None and index + other != 0:
                index, other = sorted((index, other), key=lambda side: len(terms_of(side)))
                phrases.append(self._relation(given, 0, "le", index, "lt", index + other + 1))
                continue
            equal = other is not None or nonnegative(-index)
            index = -index if other is None and equal else index
            strict = not equal and dict(terms_of(index)).get((), 0) < 0
            large = from_terms(term for term in terms_of(index + strict) if term[1] > 0)
            small = large - index - strict
            sides = (large, "eq", small) if equal else (small, "lt" if strict else "le", large)
            phrases.append(self._relation(given, *sides))
        return phrases

    def condition(self, condition: Expr, given: Given) -> Phrase | None:
        """What is left to say of a condition, if anything."""
        parts = unsettled(condition, given)
        given = (*given, *(part for part in parts if isinstance(part, NonNegative)))
        phrases = self._bounds([part.index for part in parts if isinstance(part, NonNegative)], given)
        phrases += [self._factor(part, given) for part in parts if not isinstance(part, NonNegative)]
        if len(phrases) <= 1:
            return phrases[0] if phrases else None
        return Phrase(f" {self.style.piece('and')} ".join(self.at_least(Binding.AND, x) for x in phrases), Binding.AND)

    # Values.

    def expression(self, node: Expr, given: Given = ()) -> Phrase:
        return self._signed((term.coefficient < 0, self._term(term, given)) for term in terms_in(node, given))

    def _number(self, value: float | complex) -> Phrase:
        if isinstance(value, complex):
            return Phrase(repr(value), Binding.SUM)
        if math.isinf(value):
            return Phrase(self.style.piece("inf"))
        return Phrase(str(value) if isinstance(value, int) else f"{value:.7g}")

    def _term(self, term: Term, given: Given) -> Phrase:
        def side(sign: int) -> list[Phrase]:
            return [self._power(self._factor(x, given), abs(p)) for x, p in term.powers.items() if p * sign > 0]

        above = self._product([self._number(abs(term.coefficient))] * (abs(term.coefficient) != 1) + side(1))
        if not (below := side(-1)):
            return above
        limits = (Binding.PRODUCT, Binding.POWER) if self.style.fraction_groups else (Binding.CHOICE,) * 2
        parts = map(self.at_least, limits, (above, self._product(below)))
        return Phrase(self.style.piece("fraction", *parts), Binding.PRODUCT)

    def _power(self, base: Phrase, exponent: object) -> Phrase:
        raised = self.style.piece("power", self.at_least(Binding.ATOM, base), exponent)
        return base if exponent == 1 else Phrase(raised, Binding.POWER)

    def _factor(self, node: Expr, given: Given) -> Phrase:
        node = stripped(node, given)
        match node:
            case Constant():
                return self._number(node.value)
            case IndexValue():
                return self.index(node.index, given)
            case Read():
                return self.read(node, given)
            case NonNegative() | Apply(name="and") if node.dtype.kind == "b":
                return self.condition(node, given) or Phrase("True")
        assert isinstance(node, Apply)
        is_whole = terms_in(node, given) == [Term(1, {node: 1})]
        return self._operation(node, given) if is_whole else self.expression(node, given)

    def _operation(self, node: Apply, given: Given) -> Phrase:
        style, name, first = self.style, node.name, node.operands[0]
        if_true = (*given, *conjuncts(first)) if name == "select" else given
        parts = [self.expression(x, if_true if k == 1 else given) for k, x in enumerate(node.operands)]
        if name == "select":
            choice = style.piece("select", *(self.at_least(Binding.OR, part) for part in parts))
            return Phrase(choice, Binding.CHOICE)
        if name in COMPARISONS or (name == "or" and first.dtype.kind == "b"):
            inner, outer = (Binding.OR, Binding.OR) if name == "or" else (Binding.SUM, Binding.RELATION)
            return Phrase(f" {style.piece(name)} ".join(self.at_least(inner, part) for part in parts), outer)
        if name == "not" and first.dtype.kind == "b":
            return Phrase(style.piece("not", self.at_least(Binding.ATOM, parts[0])), Binding.RELATION)
        if name == "convert" and first.dtype.kind == "b":
            return Phrase(style.piece("iverson", parts[0].text))
        if name == "pow":
            return self._power(parts[0], self.at_least(Binding.ATOM, parts[1]))
        return Phrase(style.call(node.dtype.name if name == "convert" else name, [part.text for part in parts]))


def _moves(*indices: Dim) -> bool:
    return any(isinstance(symbol, IndexVariable) for symbol in symbols_of(*indices))
