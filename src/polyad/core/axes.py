"""The names of the mapped axes around the code that is being traced."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from polyad.core.trace import context
from polyad.core.values import Value
from polyad.shapes.polynomial import Dim


class Ranks(NamedTuple):
    """How an axis is spread over ranks. Unless the `counts` of their replicas are known, `ask` the ranks for them."""

    counts: tuple[int, ...]
    ask: Callable[[], tuple[int, ...]]


class NamedAxis(NamedTuple):
    """`number` counts this rank's `size` replicas from 0."""

    name: Hashable
    size: Dim
    number: Value
    ranks: Ranks | None

    @property
    def key(self) -> Hashable:
        """All that a trace can take from the axis without capturing `number`."""
        return self.name, self.size, self.ranks and self.ranks.counts


@contextmanager
def within_axes(axes: tuple[NamedAxis, ...]) -> Iterator[None]:
    outer, context.axes = context.axes, axes
    try:
        yield
    finally:
        context.axes = outer


def named(name: Hashable) -> NamedAxis:
    axes: tuple[NamedAxis, ...] = context.axes
    for axis in reversed(axes):
        if axis.name == name:
            return axis
    around = ", ".join(repr(axis.name) for axis in context.axes) or "none"
    raise NameError(f"no axis is named {name!r} here (there are: {around}). Name one with axis_name= of vmap or pmap.")
