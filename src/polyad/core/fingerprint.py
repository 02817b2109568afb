"""A key that is equal for programs that compute alike, whatever their variables and symbols are called."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

from polyad.core.primitive import Primitive
from polyad.core.program import Program, Term, Var
from polyad.core.values import Literal
from polyad.shapes.polynomial import Polynomial, Symbol, substitute

_NUMBERED: list[Symbol] = []


def fingerprint(program: Any, functions: bool = True) -> Hashable:
    """Of a program, or a tuple with one in it. Without `functions`, any two callbacks count as the same."""
    variables: dict[Term, int] = {}
    symbols: dict[Symbol, Symbol] = {}

    def key(part: Any) -> Hashable:
        match part:
            case Var() if part in variables:
                return variables[part]
            case Var():
                variables[part] = len(variables)
                return key(part.type.shape), part.type.dtype
            case Literal():
                return part.data.dtype, part.data.tobytes()
            case Polynomial():
                for symbol in sorted(part.symbols - symbols.keys(), key=lambda symbol: symbol.key):
                    if len(symbols) == len(_NUMBERED):
                        _NUMBERED.append(Symbol("size"))
                    symbols[symbol] = _NUMBERED[len(symbols)]
                return substitute(part, symbols)
            case tuple():
                return tuple(map(key, part))
            case Program():
                return key((part.inputs, tuple(equation[:3] for equation in part.equations), part.outputs))
            case Primitive():
                return type(part), *(key(getattr(part, f.name)) for f in dataclasses.fields(part) if f.compare)
        return None if callable(part) and not functions else part

    return key(program)
