"""Looking at values while transformed or compiled code runs.

Each call happens once per execution and in program order, so `ordered` and `partitioned` change nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from string import Formatter
from typing import Any

from polyad.api.callbacks import call_python
from polyad.core.primitive import Effect
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable

__all__ = ["callback", "print"]


@boundary
def callback(
    callback: Callable[..., Any], *args: Any, ordered: bool = False, partitioned: bool = False, **kwargs: Any
) -> None:
    """Call `callback(*args, **kwargs)` at run time, with NumPy arrays that it may keep."""
    check_callable("debug.callback", callback)
    call_python(callback, args, kwargs, effect=Effect.WRITES)


class _FieldChecker(Formatter):
    """Finds the mistakes in a format string that show without the values."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        name = field_name.split(".")[0].split("[")[0]
        return super().get_field(name, args, kwargs)

    def format_field(self, value: Any, format_spec: str) -> str:
        return ""

    def check_unused_args(self, used_args: Any, args: Any, kwargs: Any) -> None:
        if unused := [key for key in (*range(len(args)), *kwargs) if key not in used_args]:
            raise ValueError(f"debug.print: the format has no field for the arguments {unused}. Is it an f-string?")


def _write(fmt: str, /, *args: Any, **kwargs: Any) -> None:
    sys.stdout.write(fmt.format(*args, **kwargs) + "\n")


@boundary
def print(fmt: str, *args: Any, ordered: bool = False, partitioned: bool = False, **kwargs: Any) -> None:
    """Print `fmt.format(*args, **kwargs)` at run time. An f-string would be filled in too soon, while tracing."""
    if not isinstance(fmt, str):
        raise TypeError(f'debug.print takes a format such as "x = {{}}" first, but got {fmt!r}')
    try:
        _FieldChecker().vformat(fmt, [None] * len(args), dict.fromkeys(kwargs))
    except LookupError as error:
        raise ValueError(
            f"debug.print: {fmt!r} has a field that none of {len(args)} arguments and {list(kwargs)} fills"
        ) from error
    call_python(_write, (fmt, *args), kwargs, effect=Effect.WRITES)
