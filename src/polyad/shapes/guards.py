"""Deciding questions about sizes, for shape rules and users' code.

A question that cannot be proved either way is answered from the sizes of the call being traced, and the
answer is kept as a guard: a later call reuses the trace only if every guard still holds. A size that the
user declared is not looked at, since one trace was promised. It is taken to be large, which is a guard too.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from polyad.shapes.atoms import maximum
from polyad.shapes.bounds import nonnegative
from polyad.shapes.errors import UndefinedPoly
from polyad.shapes.polynomial import Dim, Polynomial, Shape, Symbol, substitute

Relation = Literal[">=", "==", "!="]

_LARGE = 1 << 40


class Guard(NamedTuple):
    """The claim `dim relation 0`."""

    dim: Dim
    relation: Relation

    def __str__(self) -> str:
        return f"{self.dim} {self.relation} 0"

    def negated(self) -> Guard:
        if self.relation == ">=":
            return Guard(-1 - self.dim, ">=")
        return Guard(self.dim, "!=" if self.relation == "==" else "==")

    def proved(self) -> bool:
        if self.relation == "!=":
            return nonnegative(self.dim - 1) or nonnegative(-1 - self.dim)
        return nonnegative(self.dim) and (self.relation == ">=" or nonnegative(-self.dim))

    def at(self, sizes: Mapping[Symbol, Dim]) -> Guard:
        return Guard(substitute(self.dim, sizes), self.relation)


class SizeScope:
    """The symbols of one trace, and what the trace has come to rely on."""

    def __init__(self) -> None:
        self.symbols: list[ArgumentSize] = []
        self.guards: dict[Guard, None] = {}

    def declare(self, name: str) -> ArgumentSize:
        self.symbols.append(ArgumentSize(name, self))
        return self.symbols[-1]


class ArgumentSize(Symbol):
    """A symbol that is bound by the shape of an argument."""

    def __init__(self, name: str, scope: SizeScope) -> None:
        super().__init__(name)
        self.scope = scope


def _scope_of(dim: Polynomial) -> SizeScope | None:
    """The scope of all the symbols. A size that depends on data has none, and so cannot be guarded."""
    scopes = {symbol.scope if isinstance(symbol, ArgumentSize) else None for symbol in dim.symbols}
    return scopes.pop() if len(scopes) == 1 else None


def _known(question: Guard) -> bool | None:
    return True if question.proved() else False if question.negated().proved() else None


def decide(question: Guard) -> bool:
    """The true answer."""
    if (answer := _known(question)) is None:
        raise UndefinedPoly(f"cannot tell whether {question}. {_advice(question.dim)}")
    return answer


def decide_for_large(question: Guard) -> bool | None:
    """The answer for large sizes, kept as a guard; None if the size depends on data."""
    if (answer := _known(question)) is not None:
        return answer
    assert isinstance(question.dim, Polynomial)
    if (scope := _scope_of(question.dim)) is None:
        return None
    answer = question.at(dict.fromkeys(question.dim.symbols, _LARGE)).proved()
    scope.guards[question if answer else question.negated()] = None
    return answer


def at_least(a: Dim, b: Dim) -> bool | None:
    if isinstance(a, int) and isinstance(b, int):
        return a >= b
    return decide_for_large(Guard(a - b, ">="))


def larger(a: Dim, b: Dim) -> Dim:
    """The maximum, as simple an expression as guards can make it."""
    answer = True if nonnegative(a - b) else False if nonnegative(b - a) else at_least(a, b)
    return maximum(a, b) if answer is None else a if answer else b


def smaller(a: Dim, b: Dim) -> Dim:
    return -larger(-a, -b)


def same_size(a: Dim, b: Dim) -> bool:
    return a == b or Guard(a - b, "==").proved()


def same_shape(a: Shape, b: Shape) -> bool:
    return a == b or (len(a) == len(b) and all(map(same_size, a, b)))


def pin(dim: Dim) -> int:
    """The value of a size, for Python code that needs an int."""
    if isinstance(dim, Polynomial):
        raise UndefinedPoly(f"the size {dim} is symbolic, so it has no value as an int. {_advice(dim)}")
    return dim


def _advice(dim: Dim) -> str:
    if isinstance(dim, Polynomial) and _scope_of(dim):
        return (
            "One trace serves every declared size. Compute with x.shape[0] rather than len(x), "
            "or write _ for this axis in shapes= to trace once per size."
        )
    return "It depends on data, so compute with it (x.shape[0], not len(x)) and branch with lax.cond."
