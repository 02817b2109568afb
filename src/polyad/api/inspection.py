"""Looking at what a function does without running it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from polyad.api.static import stage_call
from polyad.core.array import ShapeDtypeStruct, describe, type_of
from polyad.core.early import EarlyTrace
from polyad.core.program import Program
from polyad.core.trace import ROOT, context, under
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.dispatch.arguments import as_positions, check_callable, wraps


@with_boundaries
class TracedProgram:
    """What a function recorded. `str` prints it; its first inputs are the arrays that it closed over.

    `in_avals` and `out_avals` list the shapes and dtypes of the leaves of its arguments and result.
    """

    def __init__(self, program: Program, closed: int) -> None:
        self._text = str(program)
        self.in_avals: list[ShapeDtypeStruct] = list(map(describe, program.input_types[closed:]))
        self.out_avals: list[ShapeDtypeStruct] = list(map(describe, program.output_types))

    def __repr__(self) -> str:
        return self._text


@boundary
def eval_shape(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The result of `fun` with a `ShapeDtypeStruct` for each array. Arguments may be such structs too."""
    check_callable("eval_shape", fun)
    (program, _), _, result = stage_call("eval_shape", fun, (), args, kwargs, type_of)
    return result.unflatten(map(describe, program.output_types))


@boundary
def make_program(
    fun: Callable[..., Any], static_argnums: int | Iterable[int] = (), return_shape: bool = False
) -> Callable[..., Any]:
    """A function that traces `fun` and gives the program to print, paired with its `eval_shape` if asked."""
    check_callable("make_program", fun)
    static = as_positions(static_argnums)

    @wraps(fun)
    def traced(*args: Any, **kwargs: Any) -> Any:
        (program, captured), _, result = stage_call("make_program", fun, static, args, kwargs, type_of)
        shown = TracedProgram(program, len(captured))
        return (shown, result.unflatten(shown.out_avals)) if return_shape else shown

    return traced


@contextlib.contextmanager
def ensure_compile_time_eval() -> Iterator[None]:
    """Inside, an operation whose operands are all known runs at once, even while a function is being traced."""
    with contextlib.nullcontext() if context.trace is ROOT else under(EarlyTrace()):
        yield
