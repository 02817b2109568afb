"""Tracing a function of some of its arguments, with the static ones passed through as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyad.core.staging import Closure, stage
from polyad.dispatch.arguments import positional_names, resolve_positions
from polyad.trees import FlatFunction, Structure, convert_leaves, flatten


def stage_call(
    who: str,
    fun: Callable[..., Any],
    static: Sequence[int | str],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    convert: Callable[[Any], Any],
) -> tuple[Closure, list[Any], Structure]:
    """Trace `fun(*args, **kwargs)`. Gives the program, the dynamic leaves, and the structure of the result.

    `static` holds positions and names. `convert` takes a leaf to a value or to its type.
    """
    names = positional_names(fun) if static else []
    numbers = [k for k in static if isinstance(k, int)]
    # An argument that has a static position may still come by keyword.
    numbers = [k for k in numbers if not (len(args) <= k < len(names))]
    fixed: set[int | str] = {*static, *resolve_positions("static_argnums", numbers, len(args))}
    for k, name in enumerate(names):
        if k in fixed or name in fixed:
            fixed |= {k, name}
    named = {name: x for name, x in kwargs.items() if name not in fixed}
    dynamic = tuple(None if k in fixed else x for k, x in enumerate(args))
    try:
        parts = {"args": dynamic, "kwargs": named}
        leaves = [x for root, part in parts.items() for x in convert_leaves(part, root, convert, tied=True)[0]]
    except TypeError as error:
        raise TypeError(f"{who}: {error}. If it is not data, make it static or close over it.") from None

    def whole(traced: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return fun(*(args[k] if k in fixed else x for k, x in enumerate(traced)), **kwargs | keywords)

    flat = FlatFunction(whole, flatten((dynamic, named), tied=True)[1])
    return stage(flat, [getattr(leaf, "type", leaf) for leaf in leaves], who), leaves, flat.result
