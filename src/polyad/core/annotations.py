"""Which fields of a class are declared to hold floats. There an int stands for a float, as it does in typing."""

from __future__ import annotations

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


class _Names(dict[str, Any]):
    """A name that only a type checker knows, or only the function that made the class, says nothing of floats."""

    def __missing__(self, name: str) -> Any:
        return getattr(builtins, name, object)


def _named_types(hint: Any, module: str, depth: int = 0) -> list[Any]:
    """The types of what a field may be, or may hold in its containers."""
    if depth == _DEEPEST:
        return []
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, str | typing.ForwardRef):
        names = _Names(getattr(sys.modules.get(module), "__dict__", {}))
        try:
            inner = (eval(hint if isinstance(hint, str) else hint.__forward_arg__, {}, names),)
        except Exception:
            return []
    elif origin is None:
        if (meant := getattr(hint, "__supertype__", getattr(hint, "__value__", None))) is None:
            return [hint]
        inner = (meant,)
    elif origin is typing.Annotated:
        inner = inner[:1]
    elif isinstance(origin, type) and issubclass(origin, Collection):
        inner = inner[-1:] if issubclass(origin, Mapping) else inner
    elif origin not in (typing.Union, types.UnionType, typing.Final):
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
