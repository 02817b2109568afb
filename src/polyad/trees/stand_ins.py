"""What a copy of an object holds in place of a value that would mislead there."""

from __future__ import annotations

import operator
from typing import Any, NoReturn


class StandIn:
    __slots__ = ("_original", "_reason")

    def __init__(self, original: Any, reason: str) -> None:
        self._original, self._reason = original, reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._original, self._reason)


class _NoSlopeError(TypeError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` says no."""


class NoSlope(StandIn):
    """In a derivative, for a number that was not differentiated. An int still serves as a size or an index."""

    __slots__ = ()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _NoSlopeError(self._reason)

    def __index__(self) -> int:
        return operator.index(self._original) if hasattr(self._original, "__index__") else self._refuse()

    def __repr__(self) -> str:
        return "<no slope>"


_BINARY = "add sub mul truediv floordiv mod divmod pow matmul"
_OTHERS = "neg pos abs round bool int float complex lt le gt ge getitem getattr call iter"
for _name in *_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_OTHERS.split():
    setattr(NoSlope, f"__{_name}__", NoSlope._refuse)


class Detached(StandIn):
    """In compiled code, for a function that reads the original object's data. It works, but derivatives refuse it."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._original(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __repr__(self) -> str:
        return repr(self._original)
