"""Expressions as a reader would write them: sums of products, with like terms collected.

This is the algebra of real numbers. It ignores rounding, precision and infinities.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from polyad.ir.conditions import conjuncts, implies
from polyad.ir.expressions import Apply, Constant, Expr, apply

# Functions that exist only so that derivatives stay accurate, in terms of familiar ones.
_FAMILIAR: dict[str, Callable[..., Expr]] = {
    "sech_squared": lambda x: x.like(1) / (apply("cosh", x) * apply("cosh", x)),
    "pow_slope": lambda x, y, _: y * apply("pow", x, y - 1),
    "pow_less_one": lambda x, y, _: apply("pow", x, y - 1),
    "pow_times_log": lambda x, _, power: power * apply("log", x),
    "logistic_slope": lambda x: apply("logistic", x) * apply("logistic", -x),
    "asin_slope": lambda x: x.like(1) / apply("sqrt", x.like(1) - x * x),
    "asinh_slope": lambda x: x.like(1) / apply("sqrt", x * x + 1),
    "acosh_slope": lambda x: x.like(1) / apply("sqrt", x * x - 1),
    "atan_slope": lambda x: x.like(1) / (x * x + 1),
    "atanh_slope": lambda x: x.like(1) / (x.like(1) - x * x),
    "erf_slope": lambda x: apply("exp", -(x * x)) * (2 / math.sqrt(math.pi)),
    "share": lambda _, term, total: term / total,
    "square": lambda x: x * x,
    "cbrt_slope": lambda x, root: root / (x * 3),
    "over_squares": lambda x, y: x / (x * x + y * y),
    "rsqrt": lambda x: x.like(1) / apply("sqrt", x),
}


class Term(NamedTuple):
    """A number times some factors, each to a whole power."""

    coefficient: float
    powers: dict[Expr, int]

    def times(self, other: Term) -> Term:
        powers = Counter(self.powers)
        powers.update(other.powers)
        return Term(self.coefficient * other.coefficient, {x: power for x, power in powers.items() if power})


def stripped(node: Expr, given: Collection[Expr]) -> Expr:
    """The node without changes of precision, and without a choice that the `given` conditions settle."""
    if not isinstance(node, Apply):
        return node
    first = node.operands[0]
    if node.name in _FAMILIAR:
        return _FAMILIAR[node.name](*node.operands)
    if node.name == "convert" and first.dtype.kind == "c" and node.dtype.kind == "f":
        return apply("real", first, dtype=node.dtype)
    keeps_value = first.dtype.kind != "b" and (node.dtype.kind not in "biu" or first.dtype.kind in "iu")
    if node.name == "convert" and keeps_value:
        return stripped(first, given)
    if node.name == "select" and not unsettled(first, given):
        return stripped(node.operands[1], given)
    return node


def unsettled(condition: Expr, given: Collection[Expr]) -> list[Expr]:
    return [part for part in dict.fromkeys(conjuncts(condition)) if not any(implies(known, part) for known in given)]


def terms_in(node: Expr, given: Collection[Expr]) -> list[Term]:
    """The node as a sum. Products are not multiplied out."""
    node = stripped(node, given)
    if isinstance(node, Constant) and node.dtype.kind not in "bc":
        return [Term(node.value, {})] if node.value else []
    if not isinstance(node, Apply) or node.dtype.kind == "b":
        return [Term(1, {node: 1})]
    first, last = node.operands[0], node.operands[-1]
    if node.name in ("add", "sub", "neg"):
        sign = Term(1 if node.name == "add" else -1, {})
        collected: dict[frozenset[tuple[Expr, int]], Term] = {}
        for term in [*(terms_in(first, given) if node.name != "neg" else ()), *map(sign.times, terms_in(last, given))]:
            like = collected.get(key := frozenset(term.powers.items()), term._replace(coefficient=0))
            collected[key] = like._replace(coefficient=like.coefficient + term.coefficient)
        return [term for term in collected.values() if term.coefficient]
    if node.name == "mul":
        product = _factor(first, given).times(_factor(last, given))
    elif node.name == "div" and node.dtype.kind not in "iu":
        product = _factor(first, given).times(_raised(last, -1, given))
    elif node.name == "integer_pow" and isinstance(last, Constant):
        product = _raised(first, int(last.value), given)
    else:
        return [Term(1, {node: 1})]
    return [product] if product.coefficient else []


def _factor(node: Expr, given: Collection[Expr]) -> Term:
    terms = terms_in(node, given) or [Term(0, {})]
    return terms[0] if len(terms) == 1 else Term(1, {stripped(node, given): 1})


def _raised(node: Expr, exponent: int, given: Collection[Expr]) -> Term:
    coefficient, powers = _factor(node, given)
    if abs(coefficient) != 1:  # Keep a divisor of 3 as it is, and not as 0.333.
        powers, coefficient = {node.like(abs(coefficient)): 1, **powers}, -1 if coefficient < 0 else 1
    return Term(coefficient ** abs(exponent), {x: power * exponent for x, power in powers.items()})
