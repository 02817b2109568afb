"""`jax.extend.core.primitives`, for libraries that look inside calls. Polyad records a call as its own equations."""

from __future__ import annotations

from typing import Any

from polyad.compat.primitives import Primitive
from polyad.compat.wrapped import WrappedFun

__all__ = ["call_p", "closed_call_p", "jit_p"]


class _Call(Primitive):
    multiple_results = call_primitive = True

    def bind(self, *args: Any, **params: Any) -> Any:
        function: WrappedFun = params["subfuns"][0]
        return function.call_wrapped(*args)


call_p, closed_call_p, jit_p = _Call("call"), _Call("closed_call"), Primitive("jit")
