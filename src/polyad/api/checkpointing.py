"""`checkpoint`: trade time for memory in reverse mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from polyad.api.pickling import picklable
from polyad.api.static import stage_call
from polyad.control import call
from polyad.core.array import borrow
from polyad.core.trace import context
from polyad.core.values import owned
from polyad.dispatch.arguments import as_positions, check_callable, wraps
from polyad.trees import from_values


@picklable
def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool | Sequence[bool] = True,
    policy: Callable[..., bool] | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """`fun`, but a gradient saves only its arguments, and computes the rest again on the way back.

    `prevent_cse` and `policy` never change a result, and are not used: everything is computed again.
    """
    if fun is None:
        return functools.partial(checkpoint, static_argnums=static_argnums, static_argnames=static_argnames)
    check_callable("checkpoint", fun)
    names = [static_argnames] if isinstance(static_argnames, str) else list(static_argnames)
    static: list[int | str] = [*as_positions(static_argnums), *names]

    @wraps(fun)
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if context.interpreting:
            return fun(*args, **kwargs)
        (program, captured), values, result = stage_call(
            "checkpoint", fun, static, args, kwargs, lambda leaf: owned(borrow(leaf))
        )
        return from_values(result, call.checkpoint(program, [*captured, *values]))

    return checkpointed


remat = checkpoint
