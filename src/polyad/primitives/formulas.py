"""Scalar functions that are written in terms of others, yet differentiate by rules of their own.

A formula that is careful about its value (it rescales, or picks a series by range) seldom has a derivative
that is as good. So it becomes one primitive. The formula gives both the NumPy form and the compiled form,
which therefore agree, and no transformation ever sees inside it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.trace import ROOT, Trace, under
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value, contents, literal
from polyad.ir.expressions import DType, Expr, apply, constant
from polyad.primitives.elementwise import Elementwise, Rule, Scalar, convert, scalar

Formula: TypeAlias = Callable[..., Value]
Terms: TypeAlias = Callable[..., Iterator[Value]]


class _Element(Value):
    __slots__ = ("expression",)

    def __init__(self, expression: Expr) -> None:
        self.expression, self.type = expression, ArrayType((), expression.dtype)


def _expression(x: Value) -> Expr:
    return x.expression if isinstance(x, _Element) else constant(contents(x), x.dtype)


class _ElementTrace(Trace):
    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        assert isinstance(primitive, Elementwise)
        return [_Element(primitive.element(*map(_expression, operands)))]


def _on_arrays(formula: Formula, *operands: NDArray) -> NDArray:
    with under(ROOT):
        return contents(formula(*map(Concrete, operands)))


def _on_elements(formula: Formula, *operands: Expr) -> Expr:
    with under(_ElementTrace()):
        return _expression(formula(*map(_Element, operands)))


def in_precision(precision: DType, formula: Formula) -> Formula:
    """The formula, computed in `precision` if its operands have less, and rounded once."""

    def widened(*operands: Value) -> Value:
        dtype = operands[0].dtype
        if dtype.itemsize >= precision.itemsize:
            return formula(*operands)
        result = formula(*(convert(x, precision) for x in operands))
        return convert(result, dtype, all(x.type.weak for x in operands))

    return widened


def composite(
    name: str,
    kinds: str,
    formula: Formula,
    *rules: Rule | None,
    precision: DType | None = dtypes.FLOAT32,
    terms: Terms | None = None,
) -> Scalar:
    """Define a scalar function by a formula, to be computed in at least `precision`."""
    widened = formula if precision is None else in_precision(precision, formula)
    evaluate, element = functools.partial(_on_arrays, widened), functools.partial(_on_elements, widened)
    return scalar(name, kinds, evaluate, *rules, element=element, terms=terms)


def extended(
    name: str,
    kinds: str,
    numpy: Callable[..., Any],
    if_complex: Formula,
    *rules: Rule | None,
    terms: Terms | None = None,
) -> Scalar:
    """Define a scalar function that the back end has for real numbers only."""

    def evaluate(*operands: NDArray) -> Any:
        dtype = operands[0].dtype
        if dtype.kind == "c":
            return _on_arrays(if_complex, *operands)
        if dtype.itemsize == 2 and dtypes.is_inexact(dtype):
            return numpy(*(x.astype(dtypes.FLOAT32) for x in operands)).astype(dtype)
        return numpy(*operands)

    def element(*operands: Expr) -> Expr:
        return _on_elements(if_complex, *operands) if operands[0].dtype.kind == "c" else apply(name, *operands)

    return scalar(name, kinds, evaluate, *rules, element=element, terms=terms)


class Composite(Elementwise):
    """A function whose formula has parameters. Its operands and result have one dtype."""

    def formula(self, *operands: Any, **_: Any) -> Value:
        raise NotImplementedError

    def evaluate(self, x: NDArray, /, *others: Any, **_: Any) -> NDArray:
        return _on_arrays(self.formula, x, *others)

    def element(self, *operands: Expr) -> Expr:
        return _on_elements(self.formula, *operands)


def number(value: complex, like: Value) -> Value:
    return literal(value, like.dtype, weak=True)


def is_complex(x: Value) -> bool:
    return x.dtype.kind == "c"


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule. The lowest coefficient comes first."""
    total = number(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
