"""A program as one StableHLO function, for given capacities of its sizes.

The function takes the real sizes, as one vector, and then the padded arrays. If it calls Python, the ticket of its
run comes after the sizes. XLA code cannot stop early, so a *status* is threaded through it: the number of the first
thing that went wrong, and the details. One such thing is a size that is bound by data and outgrows its capacity, upon
which the caller compiles for a larger one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from polyad.backends.xla import convolutions, host, routines, updates
from polyad.backends.xla.builder import Builder, Op, Type
from polyad.backends.xla.fields import Fields
from polyad.backends.xla.windows import find_windows
from polyad.compiler.pipeline import Pass, lower, run
from polyad.compiler.tensor_passes.inline import inline_where, is_view
from polyad.compiler.tensor_passes.seeds import follow_seeds
from polyad.core.dtypes import INT32
from polyad.core.program import Program
from polyad.ir.expressions import INT64, Source
from polyad.ir.tensors import BindSize, Block, Branch, Fail, HostCall, Loop, Node, Routine, Step, Tensor, all_nodes
from polyad.shapes.polynomial import Symbol, symbols_of

_STATUS_WORDS = 6
# Integer arithmetic up to this depth is inlined, so that indices are seen and their checks proved.
_MOST_INDEX_DEPTH = 8
# A loop with up to this many trips runs them all, even after a failure.
_MOST_IDLE_TRIPS = 1 << 20

Failure = Symbol | host.Server | Callable[..., Exception]


class Module(NamedTuple):
    """If there are `failures` or `reported` sizes, a vector comes before the `results`, with the `status` and those."""

    text: str
    failures: list[Failure]
    reported: list[Symbol]
    status: Type | None
    results: list[Type]
    servers: list[host.Server]

    @property
    def types(self) -> list[Type]:
        return [self.status, *self.results] if self.status else self.results


def _is_index_arithmetic(_: Tensor, tensor: Tensor) -> bool:
    assert tensor.body is not None
    is_index = tensor.dtype.kind in "bi" and tensor.body.depth <= _MOST_INDEX_DEPTH
    return not tensor.body.reads and (is_index or is_view(tensor))


# XLA does its own fusing, and does it best on one operation at a time.
_inline = functools.partial(inline_where, wanted=_is_index_arithmetic)
PASSES = [Pass("inline", _inline), Pass("seeds", functools.partial(follow_seeds, simplify=_inline))]
PASSES += [Pass("convolutions", find_windows), Pass("dead_windows", _inline)]


def to_block(program: Program) -> Block:
    block: Block = run(PASSES, lower(program, routines.LOWERINGS))
    return block


class _Writer:
    def __init__(self, capacities: Mapping[Symbol, int], platform: str) -> None:
        self.b, self.capacities, self.limited = Builder(), dict(capacities), frozenset(capacities)
        self.scalars: dict[Symbol, Op] = {}
        self.arrays: dict[Source, Op] = {}
        self.failures: list[Failure] = []
        self.servers: list[host.Server] = []
        self.platform = platform
        self.status: Op
        self.ticket: Op

    def fields(self) -> Fields:
        return Fields(self.b, self.capacities, self.scalars, self.arrays)

    def type_of(self, tensor: Tensor) -> Type:
        return self.fields().type_of(tensor)

    def like(self, tensors: Sequence[Tensor], arrays: Sequence[Op]) -> list[Op]:
        """Sizes that are equal may have different capacities."""
        return [self.b.resized(x, self.type_of(tensor).shape) for tensor, x in zip(tensors, arrays, strict=True)]

    def define(self, tensors: Sequence[Tensor], arrays: Sequence[Op]) -> None:
        self.arrays.update(zip(tensors, self.like(tensors, arrays), strict=True))

    def number(self, value: int) -> Op:
        return self.b.constant(value, INT64)

    def word(self, vector: Op, position: int) -> Op:
        return self.b.reshape(self.b.window(vector, (position,), (1,)), ())

    def vector(self, words: Sequence[Op]) -> Op:
        return self.b.concatenate([self.b.reshape(word, (1,)) for word in words], 0)

    def is_well(self, status: Op) -> Op:
        return self.b.compare("EQ", self.word(status, 0), self.number(0))

    def report(self, failure: Failure, happened: Op, details: Sequence[Op]) -> None:
        self.failures.append(failure)
        words = self.b.resized(self.vector([self.number(len(self.failures)), *details]), self.status.shape)
        self.status = self.b.op("select", self.b.op("and", happened, self.is_well(self.status)), words, self.status)

    def bind(self, symbol: Symbol, size: Op) -> None:
        self.scalars[symbol] = size
        if symbol in self.limited:
            self.report(symbol, self.b.compare("GT", size, self.number(self.capacities[symbol])), [size])

    def block(self, block: Block, operands: Sequence[Op]) -> list[Op]:
        self.define(block.parameters, operands)
        for node in block.nodes:
            if isinstance(node, Tensor):
                self.arrays[node] = updates.compute(self.fields(), node)
                continue
            if node.binds:
                self.capacities.setdefault(node.binds, 0)
            self.define(node.results, self.step(node, [self.arrays[tensor] for tensor in node.operands]))
        return [self.arrays[tensor] for tensor in block.results]

    def step(self, step: Step, operands: list[Op]) -> list[Op]:
        match step:
            case Loop():
                return self.loop(step, self.like(step.results[: len(operands)], operands))
            case Branch():
                return self.branch(step, *operands)
            case HostCall():
                return self.call_host(step, operands)
            case Routine() if call := routines.on_host(step, self.platform):
                return self.call_host(call, operands)
            case Routine():
                results = routines.run(self.fields(), step, self.platform)
                if convolutions.may_spread_nans(step) and not self.capacities[convolutions.NANS]:
                    self.report(convolutions.NANS, convolutions.has_nan(self.b, results[0]), [self.number(1)])
                return results
            case BindSize():
                self.bind(step.symbol, operands[0])
            case Fail():
                self.report(step.error, operands[0], [operands[1], *(self.fields().index(d).op for d in step.details)])
        return []

    def call_host(self, call: HostCall, operands: Sequence[Op]) -> list[Op]:
        fields, types = self.fields(), list(map(self.type_of, call.results))
        words = [self.ticket, *(fields.index(size).op for x in (*call.operands, *call.results) for size in x.shape)]
        target = f"xla_ffi_python_{'cpu' if self.platform == 'cpu' else 'gpu'}_callback"
        options = {"index": f"{len(self.servers)} : ui64"}
        self.servers.append(server := host.Server(call, len(self.failures) + 1, types))
        self.failures.append(server)
        operands, types = [self.status, self.vector(words), *operands], [self.status.type, *types]
        self.status, *results = self.b.custom_call(target, operands, types, options, has_side_effect=True)
        return results

    def branch(self, step: Branch, index: Op, *operands: Op) -> list[Op]:
        b, before = self.b, self.status
        if len(step.branches) == 1:  # A checkpoint, which XLA must not merge with the forward pass.
            sealed = b.emit("optimization_barrier", operands, [x.type for x in operands]) if operands else []
            return self.block(step.branches[0], sealed)

        def case(block: Block) -> list[Op]:
            self.status = before
            results = self.like(step.results, self.block(block, operands))
            return [self.status, *results]

        regions = [b.region([], lambda block=block: case(block)) for block in step.branches]
        types = [before.type, *map(self.type_of, step.results)]
        self.status, *results = b.emit("case", [b.convert(index, INT32)], types, regions)
        return results

    def loop(self, loop: Loop, initial: list[Op]) -> list[Op]:
        """It carries its count of trips, whether to go on, the status, the user's values and the stacks.

        After a failure anywhere, even later in the body of a loop around it, its values could keep it going for ever.
        """
        b, count, known = self.b, len(initial), len(self.failures)
        length = None if loop.condition else self.fields().index(loop.counter.extent).op

        def state(trips: Op, values: Sequence[Op]) -> list[Op]:
            if loop.condition:
                self.define(loop.body.parameters, values[:count])
            going = self.block(loop.condition, [])[0] if loop.condition else b.compare("LT", trips, length)  # type: ignore[arg-type]
            return [trips, b.op("and", going, self.is_well(self.status)), self.status, *values]

        def trip(trips: Op, _: Op, status: Op, *values: Op) -> list[Op]:
            following, self.status = b.op("add", trips, self.number(1)), status
            counter = b.op("subtract", length, following) if length and loop.reverse else trips
            self.scalars[loop.counter] = counter
            results, stacks = self.block(loop.body, values[:count]), []
            for stack, piece in zip(values[count:], results[count:], strict=True):
                row = b.reshape(b.resized(piece, stack.shape[1:]), (1, *stack.shape[1:]))
                starts = [counter, *[self.number(0)] * len(piece.shape)]
                if 0 not in stack.shape:
                    stack = b.emit("dynamic_update_slice", [stack, row, *starts], [stack.type])[0]
                stacks.append(stack)
            return state(following, [*self.like(loop.results[:count], results[:count]), *stacks])

        empty = [b.constant(0, tensor.dtype, self.type_of(tensor).shape) for tensor in loop.results[count:]]
        first = state(self.number(0), [*initial, *empty])
        types = [x.type for x in first]
        body, extent = b.region(types, trip), loop.counter.extent
        stops = any(isinstance(failure, host.Server) for failure in self.failures[known:])
        if not (loop.condition or stops) and isinstance(extent, int) and extent <= _MOST_IDLE_TRIPS:
            # XLA sees the number of trips in this, and need not ask the device after each whether to go on.
            test = b.region(types, lambda trips, *_: [b.compare("LT", trips, self.number(extent))])
        else:
            test = b.region(types, lambda _, going, *__: [going])
        trips, _, self.status, *results = b.emit("while", first, types, [test, body])
        del self.scalars[loop.counter]
        if loop.binds:
            self.bind(loop.binds, trips)
        return results


def _calls_host(node: Node, platform: str) -> bool:
    return isinstance(node, HostCall) or (isinstance(node, Routine) and bool(routines.on_host(node, platform)))


def generate(block: Block, given: Sequence[Symbol], capacities: Mapping[Symbol, int], platform: str) -> Module:
    """`given` are the sizes that come from the arguments. `capacities` has theirs, and those that `room` finds."""
    writer = _Writer(capacities, platform)
    count = len(given) + any(_calls_host(node, platform) for _, node in all_nodes(block))
    reported = sorted(symbols_of(*(size for x in block.results for size in x.shape)) - set(given), key=lambda s: s.key)

    def main(*operands: Op) -> list[Op]:
        writer.scalars.update((symbol, writer.word(operands[0], k)) for k, symbol in enumerate(given))
        if count > len(given):
            writer.ticket = writer.word(operands[0], len(given))
        writer.status = writer.b.constant(0, INT64, (_STATUS_WORDS,))
        results = writer.block(block, operands[bool(count) :])
        words = [writer.word(writer.status, k) for k in range(_STATUS_WORDS)] + [writer.scalars[s] for s in reported]
        return [writer.vector(words), *results] if writer.failures or reported else results

    types = [Type((count,), INT64)] * bool(count) + list(map(writer.type_of, block.parameters))
    text = writer.b.module(types, main)
    status = Type((_STATUS_WORDS + len(reported),), INT64) if writer.failures or reported else None
    return Module(text, writer.failures, reported, status, list(map(writer.type_of, block.results)), writer.servers)
