"""Giving matrix products a prologue and an epilogue, by running them and their neighbours on a strip of rows at a time.

    for i: a[i] = f(x[i])                    for each strip:
    c = a @ w                    becomes         for i in the strip: a[i] = f(x[strip + i])
    for i: y[i] = g(c[i])                        c = a @ w
                                                 for i in the strip: y[strip + i] = g(c[i])

What only passes between them then holds one strip and stays in the cache: the windows of a convolution, or the hidden
layers of a network. Any number of kernels and products can join, and the strips are shared among the threads.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from polyad.compiler.loop_passes.lifetimes import allocated_late
from polyad.compiler.target import Target
from polyad.compiler.tensor_passes.products import MatrixProduct
from polyad.ir.dependence import accesses
from polyad.ir.expressions import Rewriter, Source, index_variable, read
from polyad.ir.loops import (
    Allocate,
    Body,
    Buffer,
    For,
    Kernel,
    Perform,
    Procedure,
    Repeat,
    Statement,
    Store,
    inside,
    rewritten,
)
from polyad.ir.tensors import Routine
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, Shape, estimate, product, split_multiples

# Each strip packs the right factor again, which costs as much as some four rows of the product.
LEAST_ROWS = 128
# With fewer strips the threads would get unequal shares, so each product runs whole and shares itself out.
LEAST_STRIPS = 8
# What passes between the statements must be this many times as large as the second cache.
LEAST_CACHES = 4
# Products join only if the heights that they want are within this factor.
_MOST_RATIO = 4
# A group looks this many statements ahead, which keeps compile time linear.
_REACH = 40

# How a statement uses a buffer: only the strip's own rows, all of it, or only by adding to it.
_ROWS, _WHOLE, _TOTAL = "rows", "whole", "total"


@dataclass
class _Member:
    """A statement that can run on some of `extent` rows. A product wants a strip of some `height`."""

    statement: Statement
    extent: Dim
    uses: dict[Buffer, str]
    height: int | None = None


def _member(statement: Statement) -> _Member | None:
    match statement:
        case Kernel(body=[For(variable) as loop]):
            sums = Counter(store.buffer for store in loop.stores if store.combine == "add")

            def use(buffer: Buffer, places: list[Shape]) -> str:
                if buffer.shape[:1] == (variable.extent,) and all(place[0] is variable for place in places):
                    return _ROWS
                return _TOTAL if sums[buffer] == len(places) else _WHOLE

            uses = {buffer: use(buffer, places) for buffer, places in accesses(loop.stores).items()}
            return None if _WHOLE in map(uses.get, statement.written) else _Member(statement, variable.extent, uses)
        case Perform(Routine(options=MatrixProduct(leading=(_, *by_rows)) as options), (left, right), (result,)):
            uses = {left: _ROWS if by_rows[0] else _WHOLE, right: _ROWS if by_rows[1] else _WHOLE, result: _ROWS}
            rows = estimate(*options.sizes[:3])
            if rows >= LEAST_ROWS * LEAST_STRIPS and (left is not right or by_rows[0] == by_rows[1]):
                return _Member(
                    statement, result.shape[0], uses, math.ceil(LEAST_ROWS * estimate(result.shape[0]) / rows)
                )
    return None


class _Group:
    """Statements that run strip by strip, in order."""

    def __init__(self, first: _Member) -> None:
        self.members, self.extent = [first], first.extent
        self.uses, self.written = dict(first.uses), first.statement.written
        self.passed: set[Buffer] = set()  # What one member writes and another reads.

    @property
    def heights(self) -> list[int]:
        return [member.height for member in self.members if member.height]

    def take(self, new: _Member) -> bool:
        written = self.written | new.statement.written
        common = {buffer for buffer in new.uses if buffer in self.uses and buffer in written}
        passed = {buffer for buffer in common if new.uses[buffer] == _ROWS}
        if new.extent != self.extent or not passed or any(new.uses[b] != self.uses[b] for b in common):
            return False
        if any(use == _WHOLE and buffer in written for buffer, use in new.uses.items()):
            return False
        if new.height and any(max(h, new.height) > _MOST_RATIO * min(h, new.height) for h in self.heights):
            return False
        self.members.append(new)
        self.uses = new.uses | {b: use if new.uses.get(b, use) == use else _WHOLE for b, use in self.uses.items()}
        self.written, self.passed = written, self.passed | passed
        return True

    def pays(self, target: Target) -> bool:
        if not self.heights or estimate(self.extent) < LEAST_STRIPS * max(self.heights):
            return False
        return sum(estimate(buffer.bytes) for buffer in self.passed) >= LEAST_CACHES * target.second_cache_bytes

    def height(self) -> Dim:
        least, extent = max(self.heights), self.extent
        if isinstance(extent, int):
            return next((h for h in range(least, 2 * least) if extent % h == 0), least)
        if least == 1:
            return 1
        strips = floordiv(extent, least)
        strips = maximum(strips * minimum(floordiv(strips, LEAST_STRIPS), 1), 1)
        return maximum(floordiv(extent + strips - 1, strips), 1)

    def loop(self, local: Collection[Buffer]) -> Repeat:
        """The `local` buffers hold one strip."""
        height = self.height()
        strip = index_variable("strip", floordiv(self.extent + height - 1, height))
        is_even = split_multiples(self.extent, height)[1] == 0
        part = _Strip(
            height * strip, height if is_even else minimum(height, self.extent - height * strip), height, local
        )
        body = [*map(Allocate, part.homes.values()), *(s for m in self.members for s in part.of(m))]
        return Repeat(strip, tuple(body), totals=tuple(b for b, use in self.uses.items() if use == _TOTAL))


class _Strip:
    """So many `rows`, from the `first` on."""

    def __init__(self, first: Dim, rows: Dim, height: Dim, local: Collection[Buffer]) -> None:
        self.first, self.rows = first, rows
        self.homes: dict[Source, Buffer] = {b: Buffer((height, *b.shape[1:]), b.dtype) for b in local}

    def of(self, member: _Member) -> Sequence[Statement]:
        statement = member.statement
        return [self._product(statement, member)] if isinstance(statement, Perform) else self._kernel(statement)

    def _place(self, buffer: Source, indices: Shape) -> tuple[Source, Shape]:
        return (
            (self.homes[buffer], (indices[0] - self.first, *indices[1:])) if buffer in self.homes else (buffer, indices)
        )

    def _kernel(self, kernel: Statement) -> Sequence[Statement]:
        ((loop,),) = kernel.bodies
        assert isinstance(loop, For)
        row = index_variable(loop.variable.name, self.rows)
        shifted = Rewriter({loop.variable: self.first + (0 if self.rows == 1 else row)})
        moved = Rewriter({}, lambda source, indices, where: read(*self._place(source, indices), where), only=self.homes)

        def change(store: Statement) -> list[Statement] | None:
            if not isinstance(store, Store):
                return None
            store = store.rewritten(shifted).rewritten(moved)
            buffer, indices = self._place(store.buffer, store.indices)
            assert isinstance(buffer, Buffer)
            return [replace(store, buffer=buffer, indices=indices)]

        body = rewritten(loop.body, change)
        return [Kernel((s,)) if isinstance(s, For) else s for s in (body if self.rows == 1 else [For(row, body)])]

    def _product(self, call: Perform, member: _Member) -> Perform:
        assert isinstance(call.step, Routine) and isinstance(call.step.options, MatrixProduct)
        buffers, options = (*call.operands, *call.results), call.step.options
        assert options.leading
        sizes, group = list(options.sizes), options.leading[0]
        sizes[group] = split_multiples(sizes[group], member.extent)[0] * self.rows
        layouts = [
            layout._replace(start=layout.start + self.first * product(buffer.shape[1:]))
            if member.uses[buffer] == _ROWS and buffer not in self.homes
            else layout
            for buffer, layout in zip(buffers, options[:3], strict=True)
        ]
        left, right, result = (self.homes.get(buffer, buffer) for buffer in buffers)
        step = replace(call.step, options=MatrixProduct(layouts[0], layouts[1], layouts[2], tuple(sizes), None))
        return Perform(step, (left, right), (result,))


def run_in_strips(procedure: Procedure, target: Target) -> Procedure:
    def changed(body: Body, results: Collection[Buffer] = ()) -> Body:
        body = tuple(s if isinstance(s, Kernel) else inside(s, changed) for s in body)
        return _grouped(body, results, target) if any(isinstance(s, Perform) and _member(s) for s in body) else body

    return replace(procedure, body=changed(procedure.body, procedure.results))


def _grouped(body: Body, results: Collection[Buffer], target: Target) -> Body:
    waiting = [statement for statement in body if not isinstance(statement, Allocate)]
    members = {statement: _member(statement) for statement in waiting}
    made = {statement.buffer for statement in body if isinstance(statement, Allocate)}
    users = Counter(buffer for statement in waiting for buffer in statement.buffers)
    done: list[Statement] = []
    while waiting:
        if first := members[statement := waiting.pop(0)]:
            before, group, after = _gather(first, waiting[:_REACH], members)
            if group.pays(target):
                own = Counter(buffer for member in group.members for buffer in member.statement.buffers)
                alone = [b for b in own if own[b] == users[b] and b in made and b not in results]
                done += [*before, group.loop([buffer for buffer in alone if group.uses[buffer] == _ROWS])]
                waiting[:_REACH] = after
                continue
        done.append(statement)
    return body if done == list(members) else allocated_late(done, body, results)


def _gather(
    first: _Member, later: Sequence[Statement], members: Mapping[Statement, _Member | None]
) -> tuple[list[Statement], _Group, list[Statement]]:
    """The group that starts here. Of the statements that do not join, those that it needs go before it."""
    group, passed_over = _Group(first), list[Statement]()
    before: list[Statement] = []
    for position, statement in enumerate(later):
        if not (isinstance(statement, Kernel | Store) or _is_product(statement)):
            return before, group, [*passed_over, *later[position:]]
        needed: list[Statement] = []
        for other in reversed(passed_over) if (member := members[statement]) else ():
            needed += [other] * any(_conflict(other, s) for s in (statement, *needed))
        if member and not any(_conflict(s, m.statement) for s in needed for m in group.members) and group.take(member):
            before += reversed(needed)
            passed_over = [other for other in passed_over if other not in needed]
        else:
            passed_over.append(statement)
    return before, group, passed_over


def _is_product(statement: Statement) -> bool:
    return isinstance(statement, Perform) and isinstance(statement.step, Routine) and statement.step.name == "matmul"


def _conflict(a: Statement, b: Statement) -> bool:
    return not (a.written.isdisjoint(b.buffers) and b.written.isdisjoint(a.buffers))
