"""Shape specs such as "(m + 2*n, _, 3)": reading them, and solving their names from real shapes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias

from polyad.limits import MOST_SPEC_CHARACTERS, MOST_SPEC_PARENTHESES, MOST_SPEC_TERMS
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError, ShapeSyntaxError
from polyad.shapes.polynomial import Dim, Symbol, split_multiples, substitute, symbols_of

# None stands for `_`: whatever size arrives.
Spec: TypeAlias = "tuple[Dim | None, ...]"

_TOKEN = re.compile(r"[0-9]+|[^\W\d]\w*|\S")


def parse(text: str, symbol: Callable[[str], Symbol]) -> Spec:
    """Read a spec, asking `symbol` for each name in it."""
    if not isinstance(text, str):
        raise ShapeSyntaxError(f'a shape spec is a string such as "(n, 3)", not {text!r}')
    if len(text) > MOST_SPEC_CHARACTERS:
        raise ShapeSyntaxError(f"a shape spec has at most {MOST_SPEC_CHARACTERS} characters; this has {len(text)}")
    return _Parser(text, symbol).spec()


class _Parser:
    def __init__(self, text: str, symbol: Callable[[str], Symbol]) -> None:
        self.text, self.symbol = text, symbol
        self.tokens = [(match.group(), match.start()) for match in _TOKEN.finditer(text)] + [("", len(text))]
        self.position = 0

    def fail(self, expected: str) -> NoReturn:
        token, column = self.tokens[self.position]
        found = repr(token) if token else "the end"
        shown = re.sub(r"\s", " ", self.text)
        raise ShapeSyntaxError(f"expected {expected} but found {found} in this spec:\n  {shown}\n  {' ' * column}^")

    def take(self, *choices: str) -> bool:
        found = self.tokens[self.position][0] in choices
        self.position += found
        return found

    def enclosed(self) -> bool:
        """Whether an opening parenthesis belongs to the list, and not to a dimension as in "(m + 1)*n"."""
        depth = 0
        for position, (token, _) in enumerate(self.tokens[:-1]):
            depth += (token == "(") - (token == ")")
            if depth == 0:
                return position > 0 and self.tokens[position + 1][0] == ""
        return depth > 0

    def spec(self) -> Spec:
        closer = "]" if self.take("[") else ")" if self.enclosed() and self.take("(") else ""
        dims: list[Dim | None] = []
        while self.tokens[self.position][0] != closer:
            following = [token for token, _ in self.tokens[self.position : self.position + 3]]
            if following[0] == "-" and following[1].isdigit() and following[2] in (",", closer):
                self.fail("a size, or _ for any size,")  # As in `reshape`, the user may mean that by -1.
            dims.append(None if self.take("_") else self.sum(0))
            if not self.take(","):
                break
        if not self.take(closer):
            self.fail(f"',' or {closer!r}" if closer else "','")
        if closer and not self.take(""):
            self.fail("the end")
        return tuple(dims)

    def sum(self, depth: int) -> Dim:
        total = self.product(depth)
        while (sign := 1 if self.take("+") else -1 if self.take("-") else 0) != 0:
            total = total + sign * self.product(depth)
        return total

    def product(self, depth: int) -> Dim:
        total = self.signed(depth)
        while self.take("*"):
            total = total * self.signed(depth)
            if not isinstance(total, int) and len(total.terms) > MOST_SPEC_TERMS:
                self.fail(f"at most {MOST_SPEC_TERMS} terms")
        return total

    def signed(self, depth: int) -> Dim:
        sign = 1
        while self.take("-"):
            sign = -sign
        return sign * self.factor(depth)

    def factor(self, depth: int) -> Dim:
        token = self.tokens[self.position][0]
        if token == "(" and depth == MOST_SPEC_PARENTHESES:
            self.fail(f"at most {MOST_SPEC_PARENTHESES} levels of parentheses")
        if self.take("("):
            inner = self.sum(depth + 1)
            return inner if self.take(")") else self.fail("')'")
        if token.isascii() and token.isdigit():
            self.position += 1
            return int(token)
        if token.isidentifier() and token != "_":
            self.position += 1
            return self.symbol(token)
        self.fail("a name or an integer")


def solve(patterns: Sequence[Dim], sizes: Sequence[Dim]) -> dict[Symbol, Dim]:
    """Each symbol of `patterns` in terms of `sizes`, supposing that the two agree entry by entry.

    Symbols are taken one at a time, each from the simplest entry where it is the only unknown and appears
    linearly. The caller checks that every entry then agrees and that no symbol is negative.
    """
    solution: dict[Symbol, Dim] = {}
    unknown = set(symbols_of(*patterns))
    while unknown:
        choices = []
        for pattern, size in zip(patterns, sizes, strict=True):
            if len(free := symbols_of(pattern) & unknown) == 1:
                (symbol,) = free
                slope, rest = split_multiples(pattern, symbol)
                if symbol not in symbols_of(slope, rest):
                    choices.append((symbol, substitute(slope, solution), size - substitute(rest, solution)))
        if not choices:
            names = ", ".join(sorted(symbol.name for symbol in unknown))
            raise ShapeError(
                f"cannot work out {names} from the shapes. Each name needs a dimension in which it is the "
                "only unknown, and is not multiplied by itself."
            )
        symbol, slope, multiple = min(choices, key=lambda c: (c[1] != 1, c[1] == 0 or not isinstance(c[1], int)))
        solution[symbol] = floordiv(multiple, slope)
        unknown.remove(symbol)
    return solution
