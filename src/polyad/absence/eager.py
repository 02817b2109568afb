"""Absence outside `jit`, where a tangent carries its mask with it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from polyad.absence.programs import through
from polyad.absence.rules import Flow
from polyad.control.higher_order import HigherOrder, all_equations
from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Program
from polyad.core.trace import ROOT, EvalTrace, context
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Resident, Tangent, Value, contents, owned
from polyad.custom.linear_map import LinearMap
from polyad.primitives.callbacks import Callback
from polyad.primitives.elementwise import Scalar, Weigh
from polyad.primitives.markers import Marker, Seed, Settle, marked
from polyad.transforms.tape import Recording
from polyad.transforms.transpose import pull_back

Linear = Callable[[Sequence[Value]], list[Value]]
Applying = Callable[[Linear, Sequence[Value]], list[Value]]


class _Running(threading.local):
    over: list[bool] | None = None  # Empty while the outermost derivative runs.


_running = _Running()


@contextlib.contextmanager
def differentiating() -> Iterator[None]:
    """A tangent that the user's rule has kept is plain numbers afterwards. An outer derivative may still need it."""
    if _running.over is not None or context.trace is not ROOT:
        yield
        return
    _running.over = over = []
    try:
        yield
    finally:
        _running.over = None
        over.append(True)


def _flow(x: Value) -> Flow:
    if type(x) is not Tangent:
        return Flow(x)
    return Flow(x.value) if x.over else Flow(x.value, x.depth, x.present)


def _value(flow: Flow) -> Value:
    value, depth, present = flow
    if not depth:
        return value
    is_whole = present is None or (not isinstance(present, Resident) and contents(present).all())
    return Tangent(owned(value), depth, None if is_whole else present, _running.over)


def _with_tangents(primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
    flows = list(map(_flow, operands))
    if type(primitive) in (Scalar, Weigh) and all(x.present is None for x in flows):
        # Most operations come here. With nothing absent so far, only a zero slope can make anything absent.
        (result,) = context.trace.process(primitive, [x.value for x in flows])
        if type(primitive) is Scalar or (not isinstance(result, Resident) and contents(flows[2].value).all()):
            depth = min((x.depth for x in flows if x.depth), default=0) * dtypes.is_inexact(result.dtype)
            return [Tangent(result, depth, None, _running.over) if depth else result]
    if isinstance(primitive, LinearMap):  # The user's rule runs on numbers, and need not exist for zeros.
        if any(contents(x).any() for x in operands[primitive.fixed :]) or not primitive.forward.function:
            return primitive.forward(*operands)
        return marked(Seed(), primitive.bind(*(x.value for x in flows)))
    if isinstance(primitive, HigherOrder):  # One piece of code serves, whichever operands have something absent.
        flows = [x._replace(present=x.mask) if x.depth else x for x in flows]
    return list(map(_value, through(primitive, flows)))


hooks.run_with_tangents = _with_tangents


def _is_repeatable(primitive: Primitive) -> bool:
    """Whether it can run unseeded, and then once more, without the user's code being any the wiser."""
    programs = primitive.programs if isinstance(primitive, HigherOrder) else ()
    inside = (equation.primitive for program in programs for equation in all_equations(program))
    is_observant = any(isinstance(x, LinearMap | Callback | Marker) for x in (primitive, *inside))
    return primitive.effect <= Effect.RAISES and not is_observant


def _has_nan(x: Value) -> bool:
    return dtypes.is_inexact(x.type.dtype) and bool(np.count_nonzero(np.isnan(contents(x))))


def gradient(recording: Recording, types: Sequence[ArrayType], seed: Concrete) -> list[Value]:
    """Of a recorded function whose inputs have these types. It first goes without masks."""
    results = recording.pull(seed, lambda primitive: _is_repeatable(primitive) and not primitive.symbols)
    if results is not None and not any(map(_has_nan, results)):
        return results
    program, residuals = recording.closure()
    return derivative(lambda seeds: pull_back(program, residuals, types, seeds[: len(program.outputs)]), [seed])


def derivative(apply: Linear, seeds: Sequence[Value]) -> list[Value]:
    """Apply a derivative to the tangents or cotangents that it starts from."""
    with differentiating():
        return marked(Settle(), apply(marked(Seed(), seeds)))


def plainly_first(run: Callable[[Applying], list[Value]], linear: Program, given: Sequence[Value]) -> list[Value]:
    """`run(derivative)`, for a linear program of the `given` values. Outside `jit`, it first goes without masks."""
    on_host = all(isinstance(x, Concrete) and not isinstance(x, Tangent | Resident) for x in given)
    if isinstance(context.trace, EvalTrace) and on_host and all(_is_repeatable(e.primitive) for e in linear.equations):
        results = run(lambda apply, seeds: apply(seeds))
        if not any(map(_has_nan, results)):
            return results
    return run(derivative)
