"""New primitives, written in NumPy, with rules that let every transformation through them.

Rules take one entry per operand, None for no dependence. They are written with `polyad.numpy` and primitives.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from polyad.api.extension import Definition, Rule
from polyad.api.rule_results import pair
from polyad.api.symbolic_zeros import SymbolicZero
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.dispatch.arguments import check_callable
from polyad.numpy import zeros_like

__all__ = [
    "Primitive", "SymbolicZero", "defbatch", "defbilinear", "definverse", "defjvp", "defjvp2", "defjvp_zero",
    "deflinear", "defvjp", "defvjp2", "defvjp_all",
]  # fmt: skip


@with_boundaries
class Primitive:
    """An operation with one result, which transformations treat as a whole."""

    def __init__(self, name: str) -> None:
        self._definition = Definition(name)

    @property
    def name(self) -> str:
        return self._definition.name

    def bind(self, /, *operands: Any, **params: Any) -> Array:
        """Apply this to arrays. `params` are hashable Python values, which every rule gets as keywords."""
        return self._definition.bind(*operands, **params)

    def def_impl(self, impl: Rule) -> Rule:
        """Set `impl(*operands, **params)`, which computes on NumPy arrays. Compiled code calls it back."""
        check_callable("def_impl", impl)
        self._definition.impl = impl
        return impl

    def def_abstract_eval(self, abstract_eval: Rule) -> Rule:
        """Set `abstract_eval(*operands, **params)`, from `ShapeDtypeStruct`s to that of the result."""
        check_callable("def_abstract_eval", abstract_eval)
        self._definition.abstract_eval = abstract_eval
        return abstract_eval

    def __repr__(self) -> str:
        return self.name


def _definition(who: str, primitive: Primitive, *rules: Rule | None) -> Definition:
    if not isinstance(primitive, Primitive):
        raise TypeError(f"{who} takes a polyad.extend.Primitive first, but got {primitive!r}")
    for rule in rules:
        if rule is not None:
            check_callable(who, rule)
    return primitive._definition


def _check_count(p: Primitive, rules: Sequence[Any], operands: Sequence[Any]) -> None:
    if len(rules) != len(operands):
        raise TypeError(f"{p} has {len(rules)} rules, but {len(operands)} operands. Write None for no dependence.")


def _without_result(rule: Rule | None) -> Rule | None:
    return rule and (lambda change, result, /, *operands, **params: rule(change, *operands, **params))


@boundary
def defjvp2(p: Primitive, *rules: Rule | None) -> None:
    """Each `rule(tangent, result, *operands, **params)` gives one operand's term of the result's tangent."""

    def jvp(operands: Sequence[Array], tangents: Sequence[Array | None], /, **params: Any) -> tuple[Any, Any]:
        _check_count(p, rules, operands)
        result = p.bind(*operands, **params)
        terms = [
            rule(tangent, result, *operands, **params)
            for rule, tangent in zip(rules, tangents, strict=True)
            if rule is not None and tangent is not None
        ]
        return result, functools.reduce(operator.add, terms) if terms else None

    _definition("defjvp2", p, *rules).jvp = jvp


@boundary
def defjvp(p: Primitive, *rules: Rule | None) -> None:
    """Each `rule(tangent, *operands, **params)` gives one operand's term of the result's tangent."""
    _definition("defjvp", p, *rules)
    defjvp2(p, *map(_without_result, rules))


@boundary
def defjvp_zero(p: Primitive) -> None:
    """The derivative is zero, as that of a step function is."""
    _definition("defjvp_zero", p).jvp = lambda operands, _, /, **params: (p.bind(*operands, **params), None)


@boundary
def defvjp_all(p: Primitive, maker: Rule) -> None:
    """`maker(*operands, **params)` gives the result, and a function from its cotangent to one per operand."""

    def vjp(operands: Sequence[Array], wanted: Sequence[bool], /, **params: Any) -> tuple[Any, Any]:
        return pair(maker(*operands, **params), f"the VJP rule of {p}", "result, pullback")

    _definition("defvjp_all", p, maker).vjp = vjp


@boundary
def defvjp2(p: Primitive, *rules: Rule | None) -> None:
    """Each `rule(cotangent, result, *operands, **params)` gives one operand's cotangent."""

    def vjp(operands: Sequence[Array], wanted: Sequence[bool], /, **params: Any) -> tuple[Any, Any]:
        _check_count(p, rules, operands)
        result = p.bind(*operands, **params)
        return result, lambda cotangent: [
            rule(cotangent, result, *operands, **params) if rule and needed else None
            for rule, needed in zip(rules, wanted, strict=True)
        ]

    _definition("defvjp2", p, *rules).vjp = vjp


@boundary
def defvjp(p: Primitive, *rules: Rule | None) -> None:
    """Each `rule(cotangent, *operands, **params)` gives one operand's cotangent."""
    _definition("defvjp", p, *rules)
    defvjp2(p, *map(_without_result, rules))


@boundary
def deflinear(p: Primitive, transpose: Rule) -> None:
    """`p` is linear in all its operands together. `transpose(cotangent, **params)` gives a cotangent for each."""

    def jvp(operands: Sequence[Array], tangents: Sequence[Array | None], /, **params: Any) -> tuple[Any, Any]:
        changes = [zeros_like(x) if t is None else t for x, t in zip(operands, tangents, strict=True)]
        return p.bind(*operands, **params), p.bind(*changes, **params)

    definition = _definition("deflinear", p, transpose)
    definition.jvp = jvp
    definition.transpose = lambda cotangent, _, /, **params: transpose(cotangent, **params)


@boundary
def defbilinear(p: Primitive, left: Rule, right: Rule) -> None:
    """`p(x, y)` is linear in each. `left(cotangent, y, **params)` gives x's cotangent, and `right` takes x to y's."""

    def transpose(cotangent: Array, operands: Sequence[Array | None], /, **params: Any) -> list[Any]:
        x, y = operands
        if y is not None:
            return [left(cotangent, y, **params), None]
        if x is not None:
            return [None, right(cotangent, x, **params)]
        raise TypeError(f"cannot transpose {p} in both operands at once: the function is not linear")

    _definition("defbilinear", p, left, right).transpose = transpose
    defjvp(p, lambda t, x, y, /, **params: p.bind(t, y, **params), lambda t, x, y, /, **params: p.bind(x, t, **params))


@boundary
def defbatch(p: Primitive, rule: Rule) -> None:
    """`rule(operands, axes, **params)` gives the result and its batch axis. An axis is None where there is none.

    Without this rule, `vmap` loops over the examples.
    """
    _definition("defbatch", p, rule).batch = rule


@boundary
def definverse(p: Primitive, rule: Rule) -> None:
    """Set `rule(result, *operands, **params)`, which gives the one operand for which it gets None."""
    _definition("definverse", p, rule).inverse = rule
