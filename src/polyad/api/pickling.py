"""Transformed functions pickle as plain ones do, so they can be sent to other processes.

One that a module holds under its own name, as after a decorator, is pickled by that name. Any other is pickled as
the call that made it, and traces afresh where it arrives.
"""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, Self, TypeVar

from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.settings import config

F = TypeVar("F", bound=Callable[..., Any])


def importable_name(function: Any) -> str | None:
    name = getattr(function, "__qualname__", "")
    found: Any = sys.modules.get(function.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is function else None


class FunctionLike:
    """A callable object that binds, copies and pickles like a function."""

    _again: Callable[[], Any]

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._again = functools.partial(cls, *args, **kwargs)
        return self

    def __get__(self: Any, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return importable_name(self) or (self._again, ())

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


@with_boundaries
class _Transformed(FunctionLike):
    def __init__(self, closure: Callable[..., Any]) -> None:
        functools.update_wrapper(self, closure, updated=())
        self._closure = closure

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._closure(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """JAX's transformations copy the attributes of a callable object."""
        inner = getattr(self.__dict__.get("_closure"), "__wrapped__", None)
        while isinstance(inner, types.FunctionType) and hasattr(inner, "__wrapped__"):
            inner = inner.__wrapped__
        if config.follows_jax and (isinstance(inner, _Transformed) or name in getattr(inner, "__dict__", ())):
            return getattr(inner, name)
        raise AttributeError(f"a transformed function has no attribute {name!r}")

    def __repr__(self) -> str:
        return repr(self._closure)


def picklable(transformation: F) -> F:
    """For a transformation that returns a closure, which `pickle` would refuse."""

    @boundary
    @functools.wraps(transformation)
    def transform(*args: Any, **kwargs: Any) -> _Transformed:
        transformed = _Transformed(transformation(*args, **kwargs))
        transformed._again = functools.partial(transform, *args, **kwargs)
        return transformed

    return transform  # type: ignore[return-value]
