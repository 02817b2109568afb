"""Choosing the capacities of a program's sizes.

One that the arguments give has its bucket. One that depends on data is not known until the code runs, and each
wrong guess costs a compile. So it starts as large as it can without making any array larger than the program has
anyway, which is all that a filter needs. It grows when the code reports that it must, for those buckets alone.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from polyad.backends.xla.convolutions import NANS, may_spread_nans
from polyad.backends.xla.padding import bucket, capacity
from polyad.ir.expressions import extents
from polyad.ir.tensors import Block, HostCall, Step, Tensor, all_nodes, produced_by
from polyad.primitives.views import ints
from polyad.shapes.polynomial import Dim, Shape, Symbol, symbols_of

# An array of this many elements costs next to nothing.
_FREE_ELEMENTS = 256

Capacities = dict[Symbol, int]


def _buckets(sizes: Mapping[Symbol, Dim]) -> Capacities:
    return dict(zip(sizes, map(bucket, ints(tuple(sizes.values()))), strict=True))


class Room:
    def __init__(self, block: Block) -> None:
        nodes = [node for _, node in all_nodes(block)]
        tensors = [*block.parameters, *(tensor for node in nodes for tensor in produced_by(node))]
        self._arrays = {tensor.shape for tensor in tensors if 0 not in tensor.shape}
        self._ranges = {extents(u.variables) for node in nodes if isinstance(node, Tensor) for u in node.updates}
        stored = symbols_of(*(size for shape in self._arrays | self._ranges for size in shape))
        self._from_data = [n.binds for n in nodes if isinstance(n, Step) and n.binds and n.binds in stored]
        self._least = dict.fromkeys(self._from_data, bucket(0))
        if any(map(may_spread_nans, nodes)):
            # With effects it has that room from the start, or they would have to be recorded for a second run.
            self._least[NANS] = int(any(isinstance(node, HostCall) and node.ordered for node in nodes))
        self._chosen: dict[tuple[int, ...], Capacities] = {}

    @property
    def may_grow(self) -> bool:
        return bool(self._from_data) or self._least.get(NANS) == 0

    def capacities(self, sizes: Mapping[Symbol, Dim]) -> Capacities:
        """For a call that has these sizes in its arguments."""
        key = tuple((given := _buckets(sizes)).values())
        return self._chosen.get(key) or self._chosen.setdefault(key, self._first(given))

    def grow(self, sizes: Mapping[Symbol, Dim], symbol: Symbol, needed: int) -> None:
        room = self.capacities(sizes)
        self._chosen[tuple(_buckets(sizes).values())] = room | {symbol: max(bucket(needed), room[symbol])}

    def _first(self, given: Capacities) -> Capacities:
        room, growing = given | self._least, self._from_data
        if not growing:
            return room

        def elements(shape: Shape, room: Capacities) -> int:
            known = dict.fromkeys(symbols_of(*shape), 0) | room
            return math.prod(capacity(size, known) for size in shape)

        limit = max([_FREE_ELEMENTS, *(elements(shape, room) for shape in self._arrays)])
        shapes = {s: [shape for shape in self._arrays | self._ranges if s in symbols_of(*shape)] for s in growing}
        while growing:  # In turns, since some may share an array.
            turn, growing = growing, []
            for symbol in turn:
                larger = room | {symbol: bucket(room[symbol] + 1)}
                if larger[symbol] <= limit and all(elements(shape, larger) <= limit for shape in shapes[symbol]):
                    room, growing = larger, [*growing, symbol]
        return room
