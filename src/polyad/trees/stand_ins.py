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

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = __rdivmod__ = __pow__ = __rpow__ = _refuse
    __matmul__ = __rmatmul__ = __neg__ = __pos__ = __abs__ = __round__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __bool__ = __int__ = __float__ = __complex__ = __getitem__ = __getattr__ = __call__ = __iter__ = _refuse


class Detached(StandIn):
    """In compiled code, for a function that reads the original object's data. It works, but derivatives refuse it."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._original(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __repr__(self) -> str:
        return repr(self._original)
