"""`jax.interpreters.mlir`. Polyad compiles a lowering by `lower_fun`. For any other, it calls back to the `impl`."""

from __future__ import annotations

from typing import Any, NamedTuple

from polyad.compat.primitives import Primitive, Rule, lowerings

__all__ = ["lower_fun", "register_lowering"]


class _Function(NamedTuple):
    function: Rule


def lower_fun(fun: Rule, multiple_results: bool = True) -> _Function:
    return _Function(fun)


def register_lowering(prim: Primitive, rule: Any, platform: str | None = None, **_: Any) -> Any:
    if platform in (None, "cpu") and isinstance(rule, _Function):
        lowerings[prim] = rule.function
    return rule
