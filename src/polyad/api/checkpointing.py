"""`checkpoint`: trade time for memory in reverse mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from polyad.api.pickling import picklable
from polyad.api.static import stage_call
from polyad.control import call
from polyad.control.cond import Cond
from polyad.control.scan import Scan
from polyad.core.array import borrow
from polyad.core.program import Equation, Program
from polyad.core.staging import stage_closed
from polyad.core.trace import context
from polyad.core.values import Value, owned
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import as_positions, check_callable, wraps
from polyad.primitives.markers import Named
from polyad.trees import from_values, to_values


def _checkpoint(program: Program, policy: call.Policy | None, *operands: Value) -> list[Value]:
    """A scan or branch that holds something to save is not run again, so its body needs a checkpoint of its own."""

    def inside(body: Program) -> Program:
        return stage_closed(functools.partial(_checkpoint, body, policy), body.input_types)

    def reaching(equation: Equation) -> Equation:
        if isinstance(equation.primitive, Scan | Cond) and call.saves(policy, equation):
            return equation._replace(primitive=equation.primitive.map_programs(inside))
        return equation

    reached = Program(program.inputs, tuple(map(reaching, program.equations)), program.outputs)
    return call.checkpoint(reached, operands, policy)


@picklable
def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool | Sequence[bool] = True,
    policy: call.Policy | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """`fun`, but a gradient saves only its arguments, and computes the rest again on the way back.

    A `policy` from `checkpoint_policies` chooses more to save. `prevent_cse` is not used: the work is always repeated.
    """
    if fun is None:
        options = {"policy": policy, "static_argnums": static_argnums, "static_argnames": static_argnames}
        return functools.partial(checkpoint, **options)  # type: ignore[arg-type]
    check_callable("checkpoint", fun)
    if policy is not None and not callable(policy):
        raise TypeError(f"checkpoint: policy must be a function, such as those of checkpoint_policies, not {policy!r}")
    names = [static_argnames] if isinstance(static_argnames, str) else list(static_argnames)
    static: list[int | str] = [*as_positions(static_argnums), *names]

    @wraps(fun)
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if context.interpreting:
            return fun(*args, **kwargs)
        (program, captured), values, result = stage_call(
            "checkpoint", fun, static, args, kwargs, lambda leaf: owned(borrow(leaf))
        )
        return from_values(result, _checkpoint(program, policy, *captured, *values))

    return checkpointed


remat = checkpoint


@boundary
def checkpoint_name(x: Any, name: str) -> Any:
    """The tree of arrays `x`, under a name by which the policy of a `checkpoint` can save it."""
    if not isinstance(name, str):
        raise TypeError(f"checkpoint_name: the name must be a str, not {name!r}")
    values, structure = to_values(x, "x", tied=True)
    return from_values(structure, map(Named(name), values))
