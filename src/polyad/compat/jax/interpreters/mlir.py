"""`jax.interpreters.mlir`. The only lowering that polyad can use is a function of arrays."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from polyad.compat.primitives import Primitive, Rule, lowerings

__all__ = ["lower_fun", "register_lowering"]


class _Function(NamedTuple):
    function: Rule


def lower_fun(fun: Rule, multiple_results: bool = True) -> _Function:
    return _Function(fun)


def register_lowering(prim: Primitive, rule: Any, platform: str | None = None, **_: Any) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"polyad cannot compile {prim.name}, whose lowering writes MLIR. Use mlir.lower_fun.")

    if platform in (None, "cpu"):
        lowerings[prim] = rule.function if isinstance(rule, _Function) else refuse
    return rule
