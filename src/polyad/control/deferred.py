"""Programs that are traced only when a transformation asks for them.

A derivative rule usually calls the function that it belongs to, so tracing rules as they are met would never
end. But a rule may close over traced values, whose trace is over by the time the rule is needed. So the rule is
first run just to see which values it uses, with the rules inside it left out. Those values become operands,
and the real trace, later, finds them among its inputs.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Mapping, Sequence

from polyad.core.program import Program
from polyad.core.staging import replay, stage, stage_closed
from polyad.core.trace import escaped
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Tracer, Value
from polyad.primitives.constants import embed
from polyad.shapes.polynomial import Dim, Symbol, symbols_of

Function = Callable[..., Sequence[Value]]


class _State(threading.local):
    scouting = False


state = _State()


class Deferred:
    """`function` is the Python function itself, for as long as the program is just its trace."""

    def __init__(
        self, build: Callable[[], Program], symbols: frozenset[Symbol], function: Function | None = None
    ) -> None:
        self._build, self.symbols, self.function = build, symbols, function

    @functools.cached_property
    def program(self) -> Program:
        return self._build()

    def __call__(self, *operands: Value) -> list[Value]:
        return list(self.function(*operands)) if self.function else replay(self.program, operands)

    def map(self, change: Callable[[Program], Program], *sizes: Dim) -> Deferred:
        return Deferred(lambda: change(self.program), self.symbols | symbols_of(*sizes))

    def with_sizes(self, sizes: Mapping[Symbol, Dim]) -> Deferred:
        sizes = {symbol: sizes[symbol] for symbol in self.symbols & sizes.keys()}
        kept = self.symbols.difference(sizes) | symbols_of(*sizes.values())
        return Deferred(lambda: self.program.with_sizes(sizes), kept)


def scout(function: Function, types: Sequence[ArrayType]) -> tuple[list[Value], frozenset[Symbol]]:
    """The traced values and the sizes that a function uses. If it fails, it will again when it is needed."""
    outer, state.scouting = state.scouting, True
    try:
        with contextlib.suppress(Exception):
            program, captured = stage(function, types, "a custom rule")
            return [value for value in captured if isinstance(value, Tracer)], program.symbols
        return [], frozenset()
    finally:
        state.scouting = outer


def defer(
    function: Function, captured: Sequence[Value], types: Sequence[ArrayType], symbols: frozenset[Symbol]
) -> Deferred:
    """`function` as a program from `captured` and then arguments of `types`."""
    inputs = [*(value.type for value in captured), *types]

    def build() -> Program:
        program, found = stage(function, types, "a custom rule")

        def run(*values: Value) -> list[Value]:
            given = dict(zip(captured, values, strict=False))
            for value in found:
                if value not in given:
                    if not isinstance(value, Concrete):
                        raise escaped(value)  # type: ignore[arg-type]
                    given[value] = embed(value)
            return replay(program, [*map(given.__getitem__, found), *values[len(captured) :]])

        return stage_closed(run, inputs)

    return Deferred(build, symbols | symbols_of(*(dim for type in inputs for dim in type.shape)))
