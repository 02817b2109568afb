"""`Poly`: symbolic sizes for users to reason with, apart from any trace."""

from __future__ import annotations

import bisect
import numbers
import operator
import re
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.shapes.atoms import Binary, floordiv, mod
from polyad.shapes.bounds import nonnegative
from polyad.shapes.errors import ShapeSyntaxError, UndefinedPoly
from polyad.shapes.guards import Guard, Relation
from polyad.shapes.polynomial import Atom, Dim, Polynomial, Symbol, map_atoms, substitute, symbols_of
from polyad.shapes.spec import parse
from polyad.threads import process_lock

_symbols: weakref.WeakValueDictionary[str, Symbol] = weakref.WeakValueDictionary()
_lock = process_lock()
# `bounds` looks this far from a value that the polynomial takes.
_REACH = 1 << 61


def _named(name: str) -> Symbol:
    with _lock:  # A weak dictionary's `setdefault` is not one step.
        return _symbols.setdefault(name, Symbol(name))


def _dim(value: Any) -> Dim | None:
    return value._dim if isinstance(value, Poly) else int(value) if isinstance(value, numbers.Integral) else None


def _divisor(dim: Dim) -> Dim:
    if dim == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    return dim


def _arithmetic(function: Callable[[Dim, Dim], Dim]) -> tuple[Any, Any]:
    def combine(a: Any, b: Any) -> Any:
        left, right = _dim(a), _dim(b)
        return NotImplemented if left is None or right is None else Poly(function(left, right))

    return combine, lambda a, b: combine(b, a)


def _comparison(sign: str, relation: Relation, scale: int = 1, offset: int = 0) -> Any:
    def compare(poly: Poly, other: Any) -> Any:
        if (right := _dim(other)) is None:
            return NotImplemented
        question = Guard((poly._dim - right) * scale - offset, relation)
        if question.proved() or question.negated().proved():
            return question.proved()
        raise UndefinedPoly(f"cannot tell whether {poly} {sign} {other} for every value of the symbols")

    return compare


@with_boundaries
class Poly:
    """An integer polynomial in symbols that range over the non-negative integers. Make one with `dims`.

    Symbols with the same name are the same. A comparison that cannot be proved either way raises `UndefinedPoly`.
    """

    __slots__ = ("_dim",)

    def __init__(self, dim: Dim) -> None:
        self._dim = dim

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(lambda a, b: floordiv(a, _divisor(b)))
    __mod__, __rmod__ = _arithmetic(lambda a, b: mod(a, _divisor(b)))
    __eq__, __ne__ = _comparison("==", "=="), _comparison("!=", "!=")
    __ge__, __gt__ = _comparison(">=", ">="), _comparison(">", ">=", offset=1)
    __le__, __lt__ = _comparison("<=", ">=", -1), _comparison("<", ">=", -1, offset=1)

    def __divmod__(self, other: Any) -> tuple[Poly, Poly]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Poly, Poly]:
        return other // self, other % self

    def __neg__(self) -> Poly:
        return Poly(-self._dim)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self._dim)

    def __repr__(self) -> str:
        return repr(self._dim)

    def bounds(self) -> tuple[int | None, int | None]:
        """A lower and an upper bound, each the tightest that can be proved, or None."""
        taken = substitute(self._dim, dict.fromkeys(symbols_of(self._dim), 1))
        assert isinstance(taken, int)

        def bound(sign: int) -> int | None:
            slack = bisect.bisect(range(_REACH), False, key=lambda gap: nonnegative((taken - self._dim) * sign + gap))
            return None if slack == _REACH else taken + sign * slack

        return bound(-1), bound(1)

    def evaluate(self, values: Mapping[str, int]) -> int:
        """The value for the given value of each name."""

        def value_of(atom: Atom) -> Dim:
            if isinstance(atom, Binary):
                _divisor(map_atoms(atom.right, value_of))
                return atom.rebuild(lambda operand: map_atoms(operand, value_of))
            assert isinstance(atom, Symbol)
            if atom.name not in values:
                raise UndefinedPoly(f"cannot evaluate {self}: no value is given for {atom.name}")
            if (value := operator.index(values[atom.name])) < 0:
                raise ValueError(f"a size cannot be negative, but {atom.name} is {value}")
            return value

        result = map_atoms(self._dim, value_of)
        assert isinstance(result, int)
        return result


@boundary
def dims(names: str) -> tuple[Poly, ...]:
    """A symbol for each of the names, which are separated by spaces or commas."""
    found = names.replace(",", " ").split()
    for name in found:
        if not name.isidentifier() or name == "_":
            raise ShapeSyntaxError(f"{name!r} is not a name for a dimension")
    return tuple(Poly(_named(name)) for name in found)


class ShapeSpec(tuple["Poly | int | None", ...]):
    """A spec that has been read: a `Poly` or an int for each dimension, and None for `_`."""

    def __repr__(self) -> str:
        # The grammar has no unary minus.
        dims = ("_" if dim is None else re.sub("^-", "0 - ", str(dim)) for dim in self)
        return f"({', '.join(dims)}{',' * (len(self) == 1)})"


@boundary
def parse_spec(spec: str) -> ShapeSpec:
    """Read a spec such as "(m + 2*n, _, 3)". The result can be used wherever the text can."""
    return ShapeSpec(Poly(dim) if isinstance(dim, Polynomial) else dim for dim in parse(spec_text(spec), _named))


def spec_text(spec: Any) -> Any:
    return repr(spec) if isinstance(spec, ShapeSpec) else spec


@with_boundaries
class _Specs:
    """`s_["m", "n + 1", 3]` is the spec with those dimensions."""

    def __getitem__(self, dims: Any) -> ShapeSpec:
        return parse_spec(f"[{', '.join(map(str, dims if isinstance(dims, tuple) else (dims,)))}]")


s_ = _Specs()
