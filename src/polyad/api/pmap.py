"""`pmap`: a named `vmap` that is compiled, and whose axis spans the ranks of a job."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

from polyad import trees
from polyad.api.jit import jit
from polyad.api.pickling import picklable
from polyad.api.rows import is_ragged
from polyad.api.vmap import Batch
from polyad.control.scan import LoopPrimitive
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.axes import Ranks
from polyad.core.primitive import Batched
from polyad.core.ranks import Job, world
from polyad.core.staging import stage
from polyad.core.trace import context
from polyad.diagnostics.lines import current_line
from polyad.diagnostics.source import Line
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import as_positions, check_callable, resolve_positions, wraps
from polyad.primitives.messages import AsOwn
from polyad.shapes.guards import pin
from polyad.transforms.batch import example_type

_UNNAMED = object()


@functools.lru_cache(1 << 10)
def _counts_once(own: int, line: Line) -> tuple[int, ...]:
    """Under `jit`, a rank may trace again while the others do not, and then nobody would answer it."""
    return world().counts(own)


def _with_common_results(results: Any, out_axes: Any, as_common: AsOwn) -> Any:
    """A result with no mapped axis is one value, which a gradient must not count once for each rank."""
    leaves, structure = trees.flatten(results, is_ragged, tied=True)
    axes = trees.spread(out_axes, structure, "pmap: out_axes")
    return structure.unflatten(
        Array(as_common(x._value)) if a is None else x for x, a in zip(leaves, axes, strict=True)
    )


@picklable
def pmap(
    fun: Callable[..., Any],
    axis_name: Hashable | None = None,
    *,
    in_axes: Any = 0,
    out_axes: Any = 0,
    static_broadcasted_argnums: int | Iterable[int] = (),
    backend: str | None = None,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """`vmap`, compiled, with the replicas spread over threads. There may be any number of them.

    After `distributed.initialize`, each rank passes its own replicas, and collectives span those of all ranks.
    What is not mapped must then be the same on all ranks, and its cotangent is summed over them.
    """
    check_callable("pmap", fun)
    static = as_positions(static_broadcasted_argnums)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    def axes_for(count: int) -> Any:
        fixed = resolve_positions("static_broadcasted_argnums", static, count)
        each = in_axes if type(in_axes) is tuple else (in_axes,) * count
        return tuple(None if k in fixed else axis for k, axis in enumerate(each)) if fixed else in_axes

    def replicated(counts: tuple[int, ...] | None, /, *args: Any, **kwargs: Any) -> Any:
        batch, line = Batch(axes_for(len(args)), axis_size, args, kwargs), current_line()
        ranks = None if counts is None else Ranks(counts, lambda: _counts_once(pin(batch.size), line))
        example, sliced = batch.example(fun, _UNNAMED if axis_name is None else axis_name, ranks)
        program, shared = stage(example, map(example_type, sliced), "pmap")
        common = AsOwn(f"the cotangent of what the pmap on line {line.number} does not map")
        inputs = [Batched(common(x) if ranks and dtypes.is_inexact(x.dtype) else x, False) for x in shared] + sliced
        # Loops go to a thread each, unless they hold a collective, which takes the replica's number.
        is_apart = lambda equation: (
            isinstance(equation.primitive, LoopPrimitive) and program.inputs[-1] not in equation.operands
        )
        results = batch.results(program, inputs, out_axes, is_apart)
        return _with_common_results(results, out_axes, replace(common, back=True)) if ranks else results

    compiled = jit(replicated, static_argnums=(0, *(k + (k >= 0) for k in static)), backend=backend)

    @wraps(fun)
    def parallel(*args: Any, **kwargs: Any) -> Any:
        if Job.world is None or Job.world.size == 1 or any(axis.ranks for axis in context.axes):
            return compiled(None, *args, **kwargs)
        if not context.trace.concrete:
            return compiled((), *args, **kwargs)
        return compiled(world().counts(pin(Batch(axes_for(len(args)), axis_size, args, kwargs).size)), *args, **kwargs)

    return parallel


@boundary
def process_index() -> int:
    """This process's rank. It is 0 before `distributed.initialize`."""
    return Job.world.rank if Job.world else 0


@boundary
def process_count() -> int:
    """The number of ranks. It is 1 before `distributed.initialize`."""
    return Job.world.size if Job.world else 1
