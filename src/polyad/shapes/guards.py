"""Deciding questions about sizes, for shape rules and users' code.

A question that cannot be proved either way is answered from the sizes of the call being traced, and the
answer is kept as a guard: a later call reuses the trace only if every guard still holds. A size that the
user declared is not looked at, since one trace was promised. It is taken to be large, which is a guard too.
A size that depends on data has no answer yet, so its questions are left for run time.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from polyad.shapes.atoms import maximum
from polyad.shapes.bounds import nonnegative
from polyad.shapes.errors import UndefinedPoly
from polyad.shapes.polynomial import Dim, Polynomial, Symbol, from_terms, substitute, symbols_of, terms_of

Relation = Literal[">=", "==", "!="]

LARGE = 1 << 40
# `larger` guards only what holds from this size on, as in a stencil. Beyond it, a guard would split real calls.
_SMALL = 4


class Guard(NamedTuple):
    """The claim `dim relation 0`."""

    dim: Dim
    relation: Relation

    def __str__(self) -> str:
        left = from_terms(term for term in terms_of(self.dim) if term[1] > 0)
        right = left - self.dim
        if isinstance(left, int):
            return f"{right} {self.relation.replace('>', '<')} {left}"
        return f"{left} {self.relation} {right}"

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


class Pin(NamedTuple):
    """Where Python took a symbol's value, and the guards that led there."""

    line: object
    after: tuple[Guard, ...]


class SizeScope:
    """The symbols of one trace, and what the trace has come to rely on, each with the user's line."""

    def __init__(self, locate: Callable[[], object]) -> None:
        self.locate = locate
        self.observed: dict[Symbol, Dim] = {}  # This call's sizes; empty if they were declared.
        self.large: dict[Symbol, Dim] = {}  # What the sizes are taken to be if they were declared.
        self.guards: dict[Guard, object] = {}
        self.pins: dict[Symbol, Pin] = {}
        self.open = True
        self.shown = False  # Whether Python has been handed a size.
        self.has_unscouted_rules = False  # If so, the trace can be compiled but not transformed.
        self.for_reading = False  # Whether the trace is only to be read, as a formula.

    def declare(self, name: str, observed: Dim | None = None) -> Symbol:
        symbol = ArgumentSize(name, self)
        self.large[symbol] = LARGE
        if observed is not None:
            self.observed[symbol] = observed
        return symbol

    def answer(self, question: Guard) -> bool:
        answer = question.at(self.observed or self.large).proved()
        if (guard := question if answer else question.negated()) not in self.guards:
            self.guards[guard] = self.locate()
        return answer

    def favour(self, claim: Guard) -> None:
        """Take one declared size to be far larger than the rest, if the claim needs that and the guards allow it."""
        for symbol in sorted(symbols_of(claim.dim), key=lambda symbol: symbol.key):
            larger = self.large | {symbol: self.large[symbol] * LARGE}
            if not claim.at(self.large).proved() and all(g.at(larger).proved() for g in (claim, *self.guards)):
                self.large = larger

    def pin(self, dim: Polynomial) -> int:
        for symbol in dim.symbols - self.pins.keys() if self.open else ():
            self.pins[symbol] = Pin(self.locate(), tuple(self.guards))
        value = substitute(dim, self.observed)
        assert isinstance(value, int)
        return value


class ArgumentSize(Symbol):
    """A symbol that is bound by the shape of an argument."""

    def __init__(self, name: str, scope: SizeScope) -> None:
        super().__init__(name)
        self.scope = scope


def scope_of(dim: Dim) -> SizeScope | None:
    """The scope of all the symbols. A size that depends on data has none."""
    symbols = dim.symbols if isinstance(dim, Polynomial) else ()
    scopes = {symbol.scope if isinstance(symbol, ArgumentSize) else None for symbol in symbols}
    return scopes.pop() if len(scopes) == 1 else None


def depends_on_data(dim: Dim) -> bool:
    return not all(isinstance(symbol, ArgumentSize) for symbol in symbols_of(dim))


def _open_scope(dim: Dim) -> SizeScope | None:
    scope = scope_of(dim)
    return scope if scope and scope.open else None


def _known(question: Guard) -> bool | None:
    scope = scope_of(question.dim)
    for answer, claim in ((True, question), (False, question.negated())):
        if claim.proved() or (scope and claim in scope.guards):
            return answer
    return None


def decide(question: Guard) -> bool:
    """The true answer."""
    if (answer := _known(question)) is not None:
        return answer
    if (scope := _open_scope(question.dim)) and scope.observed:
        return scope.answer(question)
    raise UndefinedPoly(f"cannot tell whether {question}. {_advice(question.dim)}")


def decide_for_large(question: Guard) -> bool | None:
    """The answer, taking declared sizes to be large; None if it can be had only at run time."""
    if (answer := _known(question)) is not None:
        return answer
    return scope.answer(question) if (scope := _open_scope(question.dim)) else None


def at_least(a: Dim, b: Dim) -> bool | None:
    if isinstance(a, int) and isinstance(b, int):
        return a >= b
    return decide_for_large(Guard(a - b, ">="))


def may_be_a_size(dim: Dim) -> bool:
    """Whether it is not negative. So `n - 2*k` takes a declared n to be large beside k."""
    if scope := _open_scope(dim):
        scope.favour(Guard(dim, ">="))
    return at_least(dim, 0) is not False


def larger(a: Dim, b: Dim) -> Dim:
    """The maximum, as simple an expression as guards can make it."""
    if nonnegative(a - b) or nonnegative(b - a):
        return maximum(a, b)
    difference = a - b
    assert isinstance(difference, Polynomial)
    scope = _open_scope(difference)
    if not nonnegative(substitute(difference, scope.large if scope else dict.fromkeys(difference.symbols, LARGE))):
        a, b, difference = b, a, -difference
    if scope and scope.observed:
        usual = [substitute(difference, s) for s in (scope.observed, dict.fromkeys(scope.observed, _SMALL))]
        scope = scope if all(map(nonnegative, usual)) else None
    # One form for both orders, so that x[k:] and x[:-k] have identical sizes.
    return a if scope and at_least(a, b) else b + maximum(difference, 0)


def smaller(a: Dim, b: Dim) -> Dim:
    return -larger(-a, -b)


def sizes_agree(a: Dim, b: Dim) -> bool | None:
    """The answer for a rule that fails unless they do; None if it can be had only at run time."""
    question = Guard(a - b, "==")
    answer, scope = _known(question), _open_scope(question.dim)
    if answer is None and scope is None:
        return None
    if answer is None and scope and scope.observed:
        answer = scope.answer(question)
    for size in (a, b) if not answer else ():
        # With plain ints one of them may be a 1 that broadcasts, and an error must show the numbers.
        if (own := _open_scope(size)) and own.observed:
            pin(size)
    return bool(answer)


def pin(dim: Dim) -> int:
    """The value of a size, for Python code that needs an int."""
    if not isinstance(dim, Polynomial):
        return dim
    if (scope := _open_scope(dim)) and scope.observed:
        return scope.pin(dim)
    raise UndefinedPoly(f"the size {dim} is symbolic, so it has no value as an int. {_advice(dim)}")


def _advice(dim: Dim) -> str:
    if (scope := scope_of(dim)) is None:
        return "It depends on data, so compute with it (x.shape[0], not len(x)) and branch with lax.cond."
    if scope.observed:
        return 'A custom rule is asking after jit has traced its function; pass shapes="static" to that jit.'
    return (
        "One trace serves every declared size. Compute with x.shape[0] rather than len(x), "
        "or write _ for this axis in shapes= to trace once per size."
    )
