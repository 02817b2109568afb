"""The interpreter that finds where NaNs come from.

It computes with NumPy as the root does, steps through what would run compiled, and marks what it computes.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyad import trees
from polyad.api.derivatives import LinearFunction
from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Primitive
from polyad.core.trace import ROOT, EvalTrace, Tracer, escaped, under
from polyad.core.values import Concrete, Literal, NDArray, Tangent, Value, owned
from polyad.diagnostics.lines import at_line, line_of
from polyad.diagnostics.source import Line
from polyad.dispatch.arguments import argument_name, positional_names
from polyad.nans.flow import inherited
from polyad.nans.marks import PLAIN, Event, Kind, Marked, Trip, has_nan, marks_for, marks_of
from polyad.nans.stepping import has_steps, step_through
from polyad.trees.outlines import CannotOpen


class UsersCall(NamedTuple):
    function: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]

    def leaves(self) -> Iterator[tuple[str, Any]]:
        names = positional_names(self.function)
        for name, argument in [*((argument_name(names, k), x) for k, x in enumerate(self.args)), *self.kwargs.items()]:
            yield from named_leaves(argument, name)


NO_CALL = UsersCall(None, (), {})


class Marking(EvalTrace):
    """It works inside these `trips` of loops, and this `call`."""

    def __init__(self, trips: tuple[Trip, ...] = (), call: UsersCall = NO_CALL) -> None:
        super().__init__()
        self.trips, self.call = trips, call

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        for x in operands:
            if isinstance(x, Tracer):
                raise escaped(x)
        if primitive.makes_tangents or Tangent in map(type, operands):
            return hooks.run_with_tangents(primitive, operands)
        return self.computed(primitive, operands, [x for x in map(owned, operands) if isinstance(x, Concrete)])

    def computed(self, primitive: Primitive, given: Sequence[Value], operands: list[Concrete]) -> list[Concrete]:
        if has_steps(primitive, operands):
            return self.stepped(primitive, operands, line_of(primitive, given))
        results = at_root(primitive, operands)
        return [self.marked(primitive, operands, x, line_of(primitive, given)) if has_nan(x) else x for x in results]

    def stepped(self, primitive: Primitive, operands: Sequence[Concrete], line: Line) -> list[Concrete]:
        types, outer = primitive.infer(*(x.type for x in operands)), self.trips

        def on_trip(number: int) -> None:
            self.trips = (*outer, Trip(line, number))

        try:
            with at_line(line):
                results = step_through(primitive, [self.seen(x, line) for x in operands], on_trip)
        finally:
            self.trips = outer
        seen = [self.seen(x, line) for x in results if isinstance(x, Concrete)]
        return [_retyped(x, type.weak) for x, type in zip(seen, types, strict=True)]

    def retraced(
        self, primitive: Primitive, operands: Sequence[Concrete], results: Sequence[Concrete], line: Line
    ) -> list[Concrete]:
        """The results that compiled code gave, with marks. NumPy rounds otherwise, and so may take another path."""
        try:
            found = self.stepped(primitive, operands, line)
        except (LookupError, ValueError):  # On that path a check failed, or the journal ran out.
            found = list(results)

        def explained(x: Concrete, again: Concrete) -> Concrete:
            event = Event(Kind.MADE, line, self.trips, x.data.shape, primitive, is_elusive=True)
            return _blaming(event, x, marks_of(again if again.data.shape == x.data.shape else x))

        return [explained(x, again) if has_nan(x) else x for x, again in zip(results, found, strict=True)]

    def marked(self, primitive: Primitive, operands: Sequence[Concrete], result: Concrete, line: Line) -> Concrete:
        """A result that has a NaN."""
        operands = [self.seen(x, line) for x in operands]
        event = Event(Kind.MADE, line, self.trips, result.data.shape, primitive, [x.data for x in operands])
        with np.errstate(all="ignore"):
            return _blaming(event, result, inherited(primitive, operands, result.data))

    def seen(self, value: Concrete, line: Line) -> Concrete:
        """The value, with marks on any NaNs that no operation here has made."""
        if isinstance(value, Marked) or not has_nan(value):
            return value
        argument = next((name for name, x in self.call.leaves() if _same(x, value.data)), None)
        kind = Kind.MADE if argument is None and type(value) is Literal else Kind.GIVEN
        return _blaming(Event(kind, line, self.trips, value.data.shape, argument=argument), value, marks_of(value))


def at_root(primitive: Primitive, operands: Sequence[Concrete]) -> list[Concrete]:
    with under(ROOT):
        return [x for x in ROOT.process(primitive, operands) if isinstance(x, Concrete)]


def _blaming(event: Event, value: Concrete, known: NDArray) -> Marked:
    """Each NaN keeps the mark that is `known` for it, or else is the event's."""
    marks = np.where(nan := np.isnan(value.data), known, PLAIN)
    if (made := nan & (marks == PLAIN)).any():
        marks = np.where(made, marks_for(event), marks)
    return Marked(value.data, value.weak, marks)


def _retyped(value: Concrete, weak: bool) -> Concrete:
    if not has_nan(value):
        return Concrete(value.data, weak)
    Concrete.__init__(other := copy.copy(value), value.data, weak)  # It keeps its marks, or its claim to them.
    return other


def named_leaves(tree: Any, root: str) -> Iterable[tuple[str, Any]]:
    leaves, structure = flattened(tree)
    return zip(trees.leaf_names(structure, root), leaves, strict=True)


def flattened(tree: Any) -> tuple[list[Any], trees.Structure]:
    """The residuals in a pullback are no results, and may well hold the slopes of a discarded branch."""
    try:
        return trees.flatten(tree, lambda x: isinstance(x, LinearFunction))
    except CannotOpen:
        return trees.containers(tree, lambda x: isinstance(x, LinearFunction))


def _same(leaf: Any, data: NDArray) -> bool:
    """Whether an argument is where `data` came from. It may have been copied and narrowed on the way."""
    if not isinstance(leaf, float | complex) and (isinstance(leaf, type) or not hasattr(leaf, "__array__")):
        return False
    given = np.asarray(leaf)
    alike = given.shape == data.shape and given.dtype.kind == data.dtype.kind and dtypes.is_inexact(given.dtype)
    return alike and np.array_equal(given.astype(data.dtype), data, equal_nan=True)
