"""The checker of loops. It fails an assertion if a procedure breaks a rule that passes and back ends rely on.

A buffer is used only while it is allocated, and read only after something has written to it. Each size and index is
bound where it is used. Ranks and dtypes agree. Trips that run at once, in chunks or across lanes, do not race.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from polyad.ir import loops
from polyad.ir.check_expressions import check_alike, check_bound, check_types, check_write
from polyad.ir.dependence import shared_writes
from polyad.ir.loops import Body, Buffer, Procedure, Statement, walk
from polyad.ir.tensors import Routine
from polyad.shapes.bounds import nonnegative
from polyad.shapes.polynomial import Symbol, symbols_of

Sizes = frozenset[Symbol]


def check_procedure(procedure: Procedure) -> None:
    checker = _Checker(procedure.parameters, procedure.donated)
    checker.in_order(procedure.body, symbols_of(*(size for x in procedure.parameters for size in x.shape)))
    checker.read(procedure.results)
    assert len({*procedure.results} - checker.given) == len(procedure.results), "a result is not its own"


class _Checker:
    def __init__(self, parameters: Collection[Buffer], donated: Iterable[Buffer]) -> None:
        self.given = frozenset(parameters).difference(donated)
        self.live, self.written = set(parameters), set(parameters)
        self.own: set[Buffer] = set()  # Those that the present body has allocated.
        self.in_kernel = False

    def alive(self, buffer: Buffer) -> None:
        assert buffer in self.live, "a buffer is used before it is allocated or after it is freed"

    def read(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            self.alive(buffer)
            assert buffer in self.written or 0 in buffer.shape, "a buffer is read before it is written"

    def write(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            self.alive(buffer)
            assert buffer not in self.given, "an argument is written to"
            self.written.add(buffer)

    def body(self, body: Body, sizes: Sizes) -> None:
        outer, self.own = self.own, set()
        self.in_order(body, sizes)
        self.live -= self.own
        self.own = outer

    def in_order(self, body: Body, sizes: Sizes) -> None:
        for statement in body:
            anywhere = isinstance(statement, loops.Store | loops.Allocate)
            allowed = anywhere or isinstance(statement, loops.For | loops.Vector | loops.If) == self.in_kernel
            assert allowed, f"a {type(statement).__name__} is {'inside' if self.in_kernel else 'outside'} a kernel"
            self.statement(statement, sizes)
            assert sizes.isdisjoint(statement.binds), f"{statement.binds} is bound twice"
            sizes = sizes.union(statement.binds) if statement.binds else sizes

    def statement(self, statement: Statement, sizes: Sizes) -> None:
        check_bound(statement.sizes, sizes.union(statement.binds) if statement.binds else sizes)
        match statement:
            case loops.Store():
                self.store(statement)
            case loops.Allocate(buffer, growing):
                assert buffer not in self.live, "a buffer is allocated twice"
                check_bound(symbols_of(*buffer.shape[growing:]), sizes)
                self.live.add(buffer)
                self.own.add(buffer)
                self.written.discard(buffer)
            case loops.Free(buffer):
                assert buffer in self.own and buffer in self.live, "a buffer is freed twice, or by another body"
                self.live.remove(buffer)
            case loops.Sweep(variables, store, initial):
                self.write([store.buffer] if initial else [])
                self.statement(store, sizes.union(variables))
            case loops.Kernel(body):
                self.in_kernel = True
                self.body(body, sizes)
                self.in_kernel = False
            case loops.For(variable, body) | loops.Vector(variable, body):
                assert variable not in sizes, f"{variable} is bound twice"
                self.body(body, sizes | {variable})
                if (lanes := statement.lanes) > 1 or isinstance(statement, loops.Vector):
                    assert all(shared_writes(statement, variable).values()), "lanes race for a buffer"
                    assert all(buffer.lanes >= lanes for buffer in statement.allocated), "lanes race for scratch"
            case loops.If(_, body):
                self.body(body, sizes)
            case loops.Subroutine(body):
                self.in_order(body, sizes)
            case loops.Repeat():
                self.write(statement.stacks)  # With no trips, they are empty.
                self.body(statement.test, sizes | {statement.variable})
                self.read([statement.flag] if statement.flag else [])
                self.body(statement.body, sizes | {statement.variable})
            case loops.Switch(index, cases):
                self.read([index])
                self.branches(cases, sizes)
            case loops.Parallel():
                self.parallel(statement, sizes)
            case loops.Perform(_, operands):
                self.read(operands)
                self.write(statement.outputs)
            case loops.Move(target, source, swap):
                check_alike([source], [target], "the buffers of a move")
                self.read([source, target] if swap else [source])
                self.write([source, target])
                self.written.difference_update([] if swap else [source])

    def store(self, store: loops.Store) -> None:
        check_write(store.buffer, store.indices, store.value, store.combine, store.predicate)
        for expression in store.expressions:
            check_types(expression)
        # A recurrence reads what its earlier trips wrote.
        self.read(buffer for buffer in store.inputs if buffer is not store.buffer)
        self.read([store.buffer] if store.combine else [])
        self.write(store.outputs)

    def branches(self, cases: Iterable[Body], sizes: Sizes) -> None:
        before, afterwards = self.written, []
        for case in cases:
            self.written = before & self.live
            self.body(case, sizes)
            afterwards.append(self.written)
        self.written = set.intersection(*afterwards)

    def parallel(self, loop: loops.Parallel, sizes: Sizes) -> None:
        self.body(loop.body, sizes | {loop.first, loop.stop})
        for total, copy, clear, merge in loop.privates:
            self.live.add(copy)
            self.written.add(copy)
            self.read([total])
            self.body(clear + merge, sizes)
            self.live.remove(copy)
        chunk, totals = loops.Kernel(loop.body), {private.buffer for private in loop.privates}
        inner = list(walk(loop.body))
        in_full = (s for s in inner if isinstance(s, loops.Perform | loops.Move | loops.Repeat | loops.Parallel))
        stacks = (b for s in inner if isinstance(s, loops.Repeat) and s.variable is loop.variable for b in s.stacks)
        in_full = (s for s in in_full if not _is_strip(s, loop.variable))
        whole = {buffer for statement in in_full for buffer in statement.outputs}.difference(stacks, chunk.allocated)
        assert whole.union(shared_writes(chunk, loop.variable)) <= totals, "chunks race for a buffer"
        counted = [statement for statement in inner if isinstance(statement, loops.Counted)]
        starts = [loop.step * loop.first, *(loop.step * s.variable for s in counted if s.span[0] is loop.first)]
        for start, stop in (statement.span for statement in counted if statement.variable is loop.variable):
            is_tile = start in starts[1:] and nonnegative(start + loop.step - stop)
            assert is_tile or (start, stop) == (starts[0], loop.stop), "chunks race for the same trips"


def _is_strip(statement: Statement, variable: Symbol) -> bool:
    """Whether it is a routine that is told where in its buffers this trip's rows are."""
    return isinstance(statement, loops.Perform) and isinstance(statement.step, Routine) and variable in statement.sizes
