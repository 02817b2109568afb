"""Programs that are traced only when a transformation asks for them.

A derivative rule usually calls the function that it belongs to, so tracing rules as they are met would never
end. But by the time a rule is needed, the traces of the values that it closes over may be finished, and `jit`
can no longer add a guard on a size. So the rule is first *scouted*: run just to see what it uses and asks. The
values become operands, and the real trace, later, finds them among its inputs.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import cast

from polyad.core.axes import within_axes
from polyad.core.program import Program
from polyad.core.size import showing
from polyad.core.staging import RULE, StagingTrace, replay, stage, stage_closed
from polyad.core.trace import ROOT, context, under
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value, contents
from polyad.shapes.guards import SizeScope, pin, scope_of
from polyad.shapes.polynomial import Dim, Symbol, symbols_of

Function = Callable[..., Sequence[Value]]

# Rules inside rules are scouted this deep. A rule can make a new function each time, so there has to be an end.
_DEEPEST_SCOUTING = 3


class _State(threading.local):
    scouting: tuple[object, ...] = ()  # The owners of the rules being scouted.


_state = _State()


class Deferred:
    """A program for each case, given as keywords. If there is a `function`, calls run that and trace nothing."""

    def __init__(
        self, build: Callable[..., Program], symbols: frozenset[Symbol], function: Function | None = None
    ) -> None:
        self.program, self.symbols, self.function = functools.cache(build), symbols, function

    def __call__(self, *operands: Value) -> list[Value]:
        return list(self.function(*operands)) if self.function else replay(self.program(), operands)

    def map(self, change: Callable[[Program], Program], *sizes: Dim) -> Deferred:
        return Deferred(lambda **case: change(self.program(**case)), self.symbols | symbols_of(*sizes))

    def with_sizes(self, sizes: Mapping[Symbol, Dim]) -> Deferred:
        sizes = {symbol: sizes[symbol] for symbol in self.symbols & sizes.keys()}
        kept = self.symbols.difference(sizes) | symbols_of(*sizes.values())
        return Deferred(lambda **case: self.program(**case).with_sizes(sizes), kept)


def _symbols(types: Sequence[ArrayType]) -> frozenset[Symbol]:
    return symbols_of(*(dim for type in types for dim in type.shape))


def open_symbols(types: Sequence[ArrayType]) -> list[Symbol]:
    """The sizes that `jit` made symbolic by itself, and can still guard or pin."""
    return [s for s in _symbols(types) if (scope := scope_of(s)) and scope.open and scope.observed]


def skip_scouting(types: Sequence[ArrayType]) -> tuple[list[Value], frozenset[Symbol]]:
    """For rules that must run only when needed. They may then ask anything of sizes, so derivatives get plain ints."""
    for symbol in open_symbols(types):
        cast(SizeScope, scope_of(symbol)).has_unscouted_rules = True
    return [], frozenset()


def scout(
    function: Function, types: Sequence[ArrayType], owner: object = None
) -> tuple[list[Value], frozenset[Symbol]]:
    """The arrays and the sizes that a function uses. An `owner` is not scouted again inside its own rule."""
    outer = _state.scouting
    if owner is not None:
        if len(outer) >= _DEEPEST_SCOUTING or any(owner is other for other in outer):
            return [], frozenset()
        _state.scouting = (*outer, owner)
    trace, outputs = StagingTrace(RULE), list[Value]()
    try:
        with under(trace):
            outputs += function(*map(trace.new_input, types))
    except Exception:
        # The rule may never be needed. If it is, it gets plain ints, and succeeds or fails as it does with those.
        for symbol in open_symbols(types):
            pin(symbol)
    finally:
        _state.scouting = outer
    program, captured = trace.finish(outputs)
    return captured, program.symbols


def defer(
    function: Function, captured: Sequence[Value], types: Sequence[ArrayType], symbols: frozenset[Symbol]
) -> Deferred:
    """`function` as a program from `captured` and then arguments of `types`."""
    inputs, axes = [*(value.type for value in captured), *types], context.axes

    def build(**case: Hashable) -> Program:
        outer, showing.late = showing.late, True
        try:
            with within_axes(axes):
                program, found = stage(functools.partial(function, **case), types, RULE)
        finally:
            showing.late = outer

        def run(*values: Value) -> list[Value]:
            given = dict(zip(captured, values, strict=False))
            operands = [given.get(value, value) for value in found]
            return replay(program, [*operands, *values[len(captured) :]])

        return stage_closed(run, inputs)

    return Deferred(build, symbols | _symbols(inputs))


def run_rule(function: Function, *operands: Value) -> list[Value]:
    """Call the user's code from a transformation, whose program can take no further inputs."""
    if context.trace.concrete:
        return list(function(*operands))
    return defer(function, [], [operand.type for operand in operands], frozenset())(*operands)


def evaluate(function: Function, operands: Sequence[NDArray]) -> list[NDArray]:
    with under(ROOT):
        return list(map(contents, function(*map(Concrete, operands))))
