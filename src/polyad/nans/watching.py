"""The trace behind `debug_nans`. It takes the place of the root, so nothing else need ask whether it is on.

It computes with NumPy as the root does, steps through what would run compiled, and marks what it computes. Everything
runs once. A mark is harmless until it reaches a result, and only there is it looked at.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from polyad import trees
from polyad.api.derivatives import LinearFunction
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.hooks import hooks
from polyad.core.primitive import Primitive
from polyad.core.trace import ROOT, EvalTrace, Trace, Tracer, context, escaped, under
from polyad.core.values import Concrete, Literal, NDArray, Tangent, Value, owned
from polyad.diagnostics.lines import at_line, current_line, line_of
from polyad.diagnostics.source import Line
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.dispatch.arguments import argument_name, positional_names, wraps
from polyad.nans.flow import inherited
from polyad.nans.marks import PLAIN, Event, Kind, Marked, Trip, marks_for
from polyad.nans.report import finding
from polyad.nans.stepping import has_steps, step_through
from polyad.trees.outlines import CannotOpen

T = TypeVar("T")


class NanTrace(EvalTrace):
    def __init__(self) -> None:
        super().__init__()
        self.nesting = 0  # Of calls and loops. At 0, the user's own eager code is running.
        self.trips: tuple[Trip, ...] = ()
        self.call: tuple[Any, Sequence[Any], dict[str, Any]] = None, (), {}
        # What eager code has made and not used yet, and what it made last.
        self.unused = weakref.WeakSet[Marked]()
        self.latest: Sequence[Value] = ()

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if leaked := [x for x in operands if isinstance(x, Tracer)]:
            raise escaped(leaked[0])
        if primitive.makes_tangents or Tangent in map(type, operands):
            return hooks.run_with_tangents(primitive, operands)
        line, known = line_of(primitive, operands), [x for x in map(owned, operands) if isinstance(x, Concrete)]
        if has_steps(primitive, known):
            results = self._stepped(primitive, known, line)
        else:
            with under(ROOT):
                computed = ROOT.process(primitive, known)
            with np.errstate(all="ignore"):
                results = [self._marked(primitive, known, x, line) for x in computed if isinstance(x, Concrete)]
        self.unused.difference_update(x for x in known if isinstance(x, Marked))
        if not self.nesting:
            self.unused.update(x for x in results if isinstance(x, Marked))
            self.latest = results
        return results

    def _stepped(self, primitive: Primitive, operands: Sequence[Concrete], line: Line) -> list[Concrete]:
        types, outer = primitive.infer(*(x.type for x in operands)), self.trips

        def on_trip(number: int) -> None:
            self.trips = (*outer, Trip(line, number))

        self.nesting += 1
        try:
            with at_line(line):
                results = step_through(primitive, [self._seen(x, line) for x in operands], on_trip)
        finally:
            self.nesting, self.trips = self.nesting - 1, outer
        seen = [self._seen(x, line) for x in results if isinstance(x, Concrete)]
        return [
            Marked(x.data, type.weak, x.marks) if isinstance(x, Marked) else Concrete(x.data, type.weak)
            for x, type in zip(seen, types, strict=True)
        ]

    def _marked(self, primitive: Primitive, operands: Sequence[Concrete], result: Concrete, line: Line) -> Concrete:
        if not dtypes.is_inexact(result.dtype):
            return result
        if not (nan := np.isnan(result.data)).any():
            return result
        operands = [self._seen(x, line) for x in operands]
        marks = np.where(nan, inherited(primitive, operands, result.data), PLAIN)
        if (made := nan & (marks == PLAIN)).any():
            event = Event(Kind.MADE, line, self.trips, nan.shape, primitive, [x.data for x in operands])
            marks = np.where(made, marks_for(event), marks)
        return Marked(result.data, result.weak, marks)

    def _seen(self, value: Concrete, line: Line) -> Concrete:
        """The value, with marks on any NaNs that no operation here has made."""
        if isinstance(value, Marked) or not dtypes.is_inexact(value.dtype) or not (nan := np.isnan(value.data)).any():
            return value
        argument = next((name for name, x in self._arguments() if _same(x, value.data)), None)
        kind = Kind.MADE if argument is None and type(value) is Literal else Kind.GIVEN
        event = Event(kind, line, self.trips, value.data.shape, argument=argument)
        return Marked(value.data, value.weak, np.where(nan, marks_for(event), PLAIN))

    def _arguments(self) -> Iterator[tuple[str, Any]]:
        function, args, kwargs = self.call
        names = positional_names(function)
        for name, argument in [*((argument_name(names, k), x) for k, x in enumerate(args)), *kwargs.items()]:
            yield from _leaves(argument, name)

    def checked_call(
        self, name: str, run: Callable[[], T], function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> T:
        if self.nesting:
            return run()
        self.nesting, self.call, self.latest = 1, (function, args, kwargs), ()
        try:
            result, line = run(), current_line()
            arrays = {name: x for name, x in _leaves(result, name) if type(x) is Array}
            known = {name: x._value for name, x in arrays.items() if isinstance(x._value, Concrete)}
            self._check((name, self._seen(value, line)) for name, value in known.items())
        finally:
            self.nesting, self.call = 0, (None, (), {})
        for name, value in known.items():
            if isinstance(value, Marked):  # Compiled code takes plain values faster.
                arrays[name]._value = Concrete(value.data, value.weak)
        return result

    def reading(self, value: Value) -> None:
        if not self.nesting:
            self._check([("an array that Python read", value)])

    def finish(self) -> None:
        results, self.latest = [*self.latest, *self.unused], ()
        self._check(("a result of the block", value) for value in results)

    def _check(self, results: Iterable[tuple[str, Value]]) -> None:
        if wrong := [(name, x) for name, x in results if isinstance(x, Marked) and x.events]:
            name, value = max(wrong, key=lambda found: found[1].marks.max())
            self.unused.discard(value)
            self.latest = ()
            raise finding(value, name)


def _leaves(tree: Any, root: str) -> Iterable[tuple[str, Any]]:
    """The residuals in a pullback are no results, and may well hold the slopes of a discarded branch."""
    try:
        leaves, structure = trees.flatten(tree, lambda x: isinstance(x, LinearFunction))
    except CannotOpen:
        leaves, structure = trees.containers(tree, lambda x: isinstance(x, LinearFunction))
    return zip(trees.leaf_names(structure, root), leaves, strict=True)


def _same(leaf: Any, data: NDArray) -> bool:
    """Whether an argument is where `data` came from. It may have been copied and narrowed on the way."""
    if not isinstance(leaf, float | complex) and (isinstance(leaf, type) or not hasattr(leaf, "__array__")):
        return False
    given = np.asarray(leaf)
    alike = given.shape == data.shape and given.dtype.kind == data.dtype.kind and dtypes.is_inexact(given.dtype)
    return alike and np.array_equal(given.astype(data.dtype), data, equal_nan=True)


def is_on() -> bool:
    trace = context.trace
    while trace.parent is not trace:
        trace = trace.parent
    return isinstance(trace, NanTrace)


def switch(enable: bool) -> None:
    """Turn it on or off in this thread. A transformation that has begun keeps the root that it began with."""
    if isinstance(context.trace, EvalTrace):
        if enable != is_on():
            context.trace = NanTrace() if enable else ROOT
    elif enable and not is_on():
        raise RuntimeError(f"debug_nans cannot begin inside {context.trace.name}. Put it around the outermost call.")


@with_boundaries
class debug_nans:
    """Inside, raise `FloatingPointError` when a NaN reaches a result or a gradient, and say where it was made.

    A NaN that is discarded on the way is let be. Nothing runs compiled meanwhile. It applies to the current
    thread, and can also decorate a function.
    """

    def __init__(self, enable: bool = True) -> None:
        self._enable, self._outer = bool(enable), list[Trace]()

    def __enter__(self) -> None:
        outer = context.trace
        switch(self._enable)
        self._outer.append(outer)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        trace, context.trace = context.trace, self._outer.pop()
        if kind is None and trace is not context.trace and isinstance(trace, NanTrace):
            trace.finish()

    def __call__(self, function: Callable[..., T]) -> Callable[..., T]:
        @wraps(function)
        def watched(*args: Any, **kwargs: Any) -> T:
            with debug_nans(self._enable):
                return context.trace.checked_call("result", lambda: function(*args, **kwargs), function, args, kwargs)

        return watched
