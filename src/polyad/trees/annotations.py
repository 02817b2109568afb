"""Which fields of a class are declared to hold floats. There an int stands for a float, as it does in typing."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import sys
import types
import typing
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

# Aliases can be recursive.
_DEEPEST = 8


def _meaning(node: ast.expr, module: str) -> Any:
    """An annotation that was left as text, which is read and never run. A name that is not found says nothing."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return getattr(sys.modules.get(module), name, getattr(builtins, name, None))
        case ast.Attribute(owner, name):
            return getattr(_meaning(owner, module), name, None)
        case ast.BinOp(left, ast.BitOr(), right):
            return types.GenericAlias(types.UnionType, (_meaning(left, module), _meaning(right, module)))
        case ast.Subscript(generic, index):
            origin, parts = _meaning(generic, module), index.elts if isinstance(index, ast.Tuple) else [index]
            return types.GenericAlias(typing.get_origin(origin) or origin, tuple(_meaning(x, module) for x in parts))
    return None


def _named_types(hint: Any, module: str, depth: int = 0) -> list[Any]:
    """The types of what a field may be, or may hold in its containers."""
    if depth == _DEEPEST:
        return []
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, str | typing.ForwardRef):
        text = hint if isinstance(hint, str) else hint.__forward_arg__
        try:
            inner = (_meaning(ast.parse(text, mode="eval").body, module),)
        except (SyntaxError, ValueError):
            return []
    elif origin is None:
        if (meant := getattr(hint, "__supertype__", getattr(hint, "__value__", None))) is None:
            return [hint]
        inner = (meant,)
    elif origin is typing.Annotated:
        inner = inner[:1]
    elif isinstance(origin, type) and issubclass(origin, Collection):
        inner = inner[-1:] if issubclass(origin, Mapping) else inner
    elif origin not in (typing.Union, typing.Optional, types.UnionType, typing.Final):
        return []
    return [found for part in inner for found in _named_types(part, module, depth + 1)]


def _means_float(hint: Any, module: str) -> bool:
    """`int | float` does not, since the two may be meant to differ."""
    classes = [found for found in _named_types(hint, module) if isinstance(found, type)]
    inexact = any(issubclass(cls, float | complex | np.inexact) for cls in classes)
    return inexact and not any(issubclass(cls, int | np.integer) for cls in classes)


@functools.lru_cache(1 << 10)
def float_fields(cls: Any) -> frozenset[str]:
    declared = {a.name: _means_float(a.type, cls.__module__) for a in getattr(cls, "__attrs_attrs__", ())}
    for base in reversed(cls.__mro__):
        try:
            hints = inspect.get_annotations(base)
        except NameError:  # From Python 3.14, they are evaluated only now.
            continue
        declared |= {name: _means_float(hint, base.__module__) for name, hint in hints.items()}
    return frozenset(name for name, is_float in declared.items() if is_float)
