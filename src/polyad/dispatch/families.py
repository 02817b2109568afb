"""Automatic sizes: the first call is traced with plain ints, and axes that later differ become symbols.

The answer must be that of plain ints whatever Python does with a size. So an axis whose value Python takes
(`len(x)`, `range(n)`) is *pinned*, and traced with its int from then on. And since `type(n) is int` gets past
any proxy, a function that is shown a size is also traced twice at this call's ints, once with them disguised as
proxies. If it can tell the difference, all its axes are pinned.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from polyad.core.fingerprint import fingerprint
from polyad.core.size import showing
from polyad.core.types import ArrayType
from polyad.core.values import Concrete
from polyad.diagnostics.source import user_line
from polyad.dispatch.variants import Variant
from polyad.shapes.guards import Guard, SizeScope
from polyad.shapes.polynomial import Dim, Symbol

Axis = tuple[int, int]  # A leaf of the arguments, and one of its axes.
Tracing = Callable[[Sequence[ArrayType], SizeScope | None], Variant]

_MOST_SYMBOLIC_VARIANTS = 64


class Pinned(NamedTuple):
    """An axis that must be an int whenever the guards hold. `symbols` are the axes of the guards' symbols."""

    axis: Axis
    reason: str
    guards: tuple[Guard, ...]
    symbols: Mapping[Symbol, Axis]


def _axes(types: Sequence[ArrayType]) -> dict[Axis, Dim]:
    return {(leaf, axis): size for leaf, type in enumerate(types) for axis, size in enumerate(type.shape)}


def _names() -> Iterator[str]:
    return itertools.chain("nmkpqrs", (f"n{k}" for k in itertools.count(1)))


class Family:
    """The variants for calls that differ only in their sizes."""

    def __init__(self, first: Sequence[ArrayType]) -> None:
        self._first = _axes(first)
        self._varying: set[Axis] = set()
        self._pinned: collections.deque[Pinned] = collections.deque(maxlen=_MOST_SYMBOLIC_VARIANTS)
        self.variants: collections.deque[Variant] = collections.deque(maxlen=_MOST_SYMBOLIC_VARIANTS)

    def find(
        self, types: Sequence[ArrayType], trace: Tracing, name: Callable[[int], str]
    ) -> tuple[Variant, dict[Symbol, Dim]]:
        given = _axes(types)
        for known in reversed(list(self.variants)):
            if (sizes := _match(known, given)) is not None:
                return known, sizes
        self._varying.update(axis for axis, size in given.items() if size != self._first[axis])
        while True:
            pinned = {pin.axis: pin.reason for pin in list(self._pinned) if _applies(pin, given)}
            # With plain ints, sizes 0 and 1 behave apart: they are empty, or they broadcast.
            free = [axis for axis in sorted(self._varying) if axis not in pinned and given[axis] not in (0, 1)]
            variant = self._symbolic(types, free, trace) if free else trace(types, None)
            if variant is not None:
                variant.notes = [f"axis {axis} of {name(leaf)} is pinned {why}" for (leaf, axis), why in pinned.items()]
                if free and variant.reusable:
                    self.variants.append(variant)
                return variant, dict(variant.scope.observed) if variant.scope else {}

    def _symbolic(self, types: Sequence[ArrayType], free: Sequence[Axis], trace: Tracing) -> Variant | None:
        """The trace with symbols on the `free` axes, or None after pinning some of those."""
        scope, given = SizeScope(user_line), _axes(types)
        symbols = {axis: scope.declare(name, given[axis]) for axis, name in zip(free, _names(), strict=False)}
        shapes = (tuple(symbols.get((k, a), n) for a, n in enumerate(t.shape)) for k, t in enumerate(types))
        general = list(map(ArrayType.with_shape, types, shapes))
        axes = {symbol: axis for axis, symbol in symbols.items()}
        try:
            variant = trace(general, scope)
            reason = "because the function can tell a symbolic size from an int"
            if not scope.pins and not (scope.shown and _tells_apart(types, trace)):
                return variant
        except Exception as error:
            trace(types, None)  # A mistake of the user's is raised here, in terms of real sizes, and pins nothing.
            reason = f"because with a symbolic size the function raised {type(error).__name__}: {error}"
        pins = [Pinned(axes[symbol], f"at {pin.line}", pin.after, axes) for symbol, pin in scope.pins.items()]
        self._pinned += pins or [Pinned(axis, reason, tuple(scope.guards), axes) for axis in free]
        return None


def _match(variant: Variant, given: Mapping[Axis, Dim]) -> dict[Symbol, Dim] | None:
    sizes: dict[Symbol, Dim] = {}
    for axis, size in _axes(variant.types).items():
        if isinstance(size, Symbol):
            sizes[size] = given[axis]
        elif size != given[axis]:
            return None
    return sizes if variant.accepts(sizes) else None


def _applies(pin: Pinned, given: Mapping[Axis, Dim]) -> bool:
    sizes = {symbol: given[axis] for symbol, axis in pin.symbols.items()}
    return all(guard.at(sizes).proved() for guard in pin.guards)


def _tells_apart(types: Sequence[ArrayType], trace: Tracing) -> bool:
    plain = trace(types, None)
    outer, showing.disguised = showing.disguised, True
    try:
        disguised = trace(types, None)
    finally:
        showing.disguised = outer

    def summary(variant: Variant) -> object:
        constants = [np.asarray(x.data).tobytes() if isinstance(x, Concrete) else x for x in variant.captured]
        weak = [type.weak for type in variant.program.output_types]
        return (fingerprint(variant.program, functions=False), weak, variant.result, constants)

    return summary(plain) != summary(disguised)
