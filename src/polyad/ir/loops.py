"""Loop nests over buffers: the last form of a program before it becomes a target's code.

Statements never change. A pass makes new ones, and shares those that it leaves alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple, Self, TypeAlias

from polyad.ir import expressions
from polyad.ir.expressions import TRUE, DType, Expr, IndexVariable, Read, Rewriter, Source, index_value, read
from polyad.ir.layout import flatten
from polyad.ir.tensors import Block, Invoke, Origins, Step
from polyad.shapes.polynomial import Dim, Shape, Symbol, product, symbols_of
from polyad.threads import cached_property

# A buffer of up to this many bytes is likely to end in registers, if all its indices are constants.
REGISTER_SIZED = 256

Body: TypeAlias = "tuple[Statement, ...]"


class Buffer(Source):
    """Row-major storage. With `lanes`, each element has that many copies, which are adjacent."""

    def __init__(self, shape: Shape, dtype: DType, lanes: int = 1) -> None:
        super().__init__(shape, dtype)
        self.lanes, self.size = lanes, product(shape)
        self.bytes = self.size * (lanes * dtype.itemsize)
        self.fits_registers = isinstance(self.bytes, int) and self.bytes <= REGISTER_SIZED

    def position(self, indices: Shape) -> Dim:
        return flatten(indices, self.shape)


def buffer_of(read: Read) -> Buffer:
    assert isinstance(read.source, Buffer)
    return read.source


class Statement:
    """Each kind says what it does itself, apart from its `bodies`. The cached properties take those in too."""

    @property
    def bodies(self) -> Sequence[Body]:
        return ()

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        return self

    @property
    def inputs(self) -> Sequence[Buffer]:
        return ()

    @property
    def outputs(self) -> Sequence[Buffer]:
        return ()

    @property
    def sizes(self) -> Iterable[Symbol]:
        """The sizes and indices that it uses, beyond the shapes of its buffers."""
        return ()

    @property
    def binds(self) -> Sequence[Symbol]:
        """The sizes that it defines for the statements after it."""
        return ()

    @cached_property
    def buffers(self) -> tuple[Buffer, ...]:
        """Every buffer that is read or written, in the order of first use."""
        inside = (buffer for body in self.bodies for statement in body for buffer in statement.buffers)
        return tuple(dict.fromkeys((*self.inputs, *self.outputs, *inside)))

    @cached_property
    def written(self) -> frozenset[Buffer]:
        return frozenset(buffer for statement in walk([self]) for buffer in statement.outputs)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """Every size and index that is mentioned, whether it is bound inside or outside."""
        shapes = symbols_of(*(size for buffer in self.buffers for size in buffer.shape))
        return shapes.union(*(statement.sizes for statement in walk([self])))

    @cached_property
    def stores(self) -> list[Store]:
        return [statement for statement in walk([self]) if isinstance(statement, Store)]

    @cached_property
    def allocated(self) -> tuple[Buffer, ...]:
        return tuple({statement.buffer: None for statement in walk([self]) if isinstance(statement, Allocate)})


@dataclass(frozen=True, eq=False)
class Store(Statement):
    """`buffer[indices] = combine(buffer[indices], value)` where `predicate` holds; None overwrites.

    If the value has more lanes than its place, they are combined with each other first.
    """

    buffer: Buffer
    indices: Shape
    value: Expr
    combine: str | None = None
    predicate: Expr = TRUE
    origins: Origins = frozenset()

    @cached_property
    def expressions(self) -> list[Expr]:
        return [self.value, self.predicate, *(index_value(d) for d in self.indices if not isinstance(d, int))]

    @cached_property
    def reads(self) -> tuple[Read, ...]:
        if self.predicate is TRUE and all(isinstance(index, int | Symbol) for index in self.indices):
            return self.value.reads
        return tuple({read: None for expression in self.expressions for read in expression.reads})

    @property
    def inputs(self) -> Sequence[Buffer]:
        return list(map(buffer_of, self.reads))

    @property
    def outputs(self) -> Sequence[Buffer]:
        return (self.buffer,)

    @property
    def sizes(self) -> Iterable[Symbol]:
        return self.value.symbols | self.predicate.symbols | symbols_of(*self.indices)

    def rewritten(self, rewrite: Rewriter) -> Store:
        indices = tuple(map(rewrite.index, self.indices))
        return Store(self.buffer, indices, rewrite(self.value), self.combine, rewrite(self.predicate), self.origins)


@dataclass(frozen=True, eq=False)
class Sweep(Statement):
    """A store for every value of `variables`, with no loops chosen yet. Any `initial` value fills the buffer first."""

    variables: tuple[IndexVariable, ...]
    store: Store
    initial: Expr | None = None

    @property
    def bodies(self) -> Sequence[Body]:
        return ((self.store,),)

    @property
    def sizes(self) -> Iterable[Symbol]:
        return symbols_of(*expressions.extents(self.variables))


class Compound(Statement):
    """A statement with one body."""

    body: Body

    @property
    def bodies(self) -> Sequence[Body]:
        return (self.body,)

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        return replace(self, body=bodies[0])  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Kernel(Compound):
    """One fused nest. It holds only `For`, `Vector`, `If`, `Store` and the `Allocate` of its scratch."""

    body: Body


@dataclass(frozen=True, eq=False)
class Counted(Compound):
    """A loop over the extent of `variable`, or over the part that `bounds` gives.

    `fuel` is the work of a trip if the loop may run long enough to need interrupting, and 0 if not.
    """

    variable: IndexVariable
    body: Body
    _: KW_ONLY
    bounds: tuple[Dim, Dim] | None = None
    fuel: Dim = 0

    @property
    def span(self) -> tuple[Dim, Dim]:
        return self.bounds or (0, self.variable.extent)

    @property
    def sizes(self) -> Iterable[Symbol]:
        return symbols_of(*self.span, self.fuel)


@dataclass(frozen=True, eq=False)
class For(Counted):
    """A loop of a kernel. With `lanes`, that many trips may run at once. A `cold` one is worth no more code."""

    lanes: int = 1
    cold: bool = False

    @property
    def runs_once(self) -> bool:
        return self.bounds is not None and self.bounds[1] - self.bounds[0] == 1


@dataclass(frozen=True, eq=False)
class Vector(Compound):
    """The body for `lanes` values of `variable` at once, from `first` on. Those from any `stop` on are masked.

    All that depends on the variable is a vector, in inner loops too, and so is all that is allocated inside.
    """

    variable: IndexVariable
    body: Body
    first: Dim
    lanes: int
    stop: Dim | None = None

    @property
    def sizes(self) -> Iterable[Symbol]:
        return symbols_of(self.first, self.stop or 0)


@dataclass(frozen=True, eq=False)
class If(Compound):
    """The body, if a condition on indices holds."""

    condition: Expr
    body: Body

    @property
    def sizes(self) -> Iterable[Symbol]:
        return self.condition.symbols


class Private(NamedTuple):
    """A total that every chunk adds to. A chunk `clear`s one of its own, which `merge` then reads as `copy`."""

    buffer: Buffer
    copy: Buffer
    clear: Body
    merge: Body


@dataclass(frozen=True, eq=False)
class Parallel(Statement):
    """Cuts the extent of `variable` into at most `chunks` ranges, and runs the body for each on any thread.

    A range is from `step * first` up to `stop`. The cuts depend on sizes alone, so no result depends on the threads.
    """

    variable: IndexVariable
    body: Body
    chunks: Dim
    step: int
    first: Symbol
    stop: Symbol
    privates: tuple[Private, ...] = ()

    @property
    def bodies(self) -> Sequence[Body]:
        return [self.body, *(body for private in self.privates for body in (private.clear, private.merge))]

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        rows = zip(self.privates, bodies[1::2], bodies[2::2], strict=True)
        return replace(self, body=bodies[0], privates=tuple(Private(p.buffer, p.copy, *parts) for p, *parts in rows))

    @property
    def outputs(self) -> Sequence[Buffer]:
        return [private.buffer for private in self.privates]

    @property
    def sizes(self) -> Iterable[Symbol]:
        return symbols_of(self.variable.extent, self.chunks)


@dataclass(frozen=True, eq=False)
class Repeat(Counted):
    """One of the user's loops. With a `flag`, it runs `test` before each trip and stops when the flag is false.

    Then it binds the number of trips, and the `stacks` grow along their first axis.
    If it has `totals`, its trips are independent, except that they all add to those.
    """

    reverse: bool = False
    stacks: tuple[Buffer, ...] = ()
    test: Body = ()
    flag: Buffer | None = None
    totals: tuple[Buffer, ...] | None = None

    @property
    def bodies(self) -> Sequence[Body]:
        return self.test, self.body

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        return replace(self, test=bodies[0], body=bodies[1])

    @property
    def outputs(self) -> Sequence[Buffer]:
        return (*self.stacks, self.flag) if self.flag else self.stacks

    @property
    def binds(self) -> Sequence[Symbol]:
        return list(symbols_of(self.variable.extent)) if self.flag else ()


@dataclass(frozen=True, eq=False)
class Switch(Statement):
    index: Buffer
    cases: tuple[Body, ...]

    @property
    def bodies(self) -> Sequence[Body]:
        return self.cases

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        return replace(self, cases=tuple(bodies))

    @property
    def inputs(self) -> Sequence[Buffer]:
        return (self.index,)


@dataclass(frozen=True, eq=False)
class Subroutine(Compound):
    """Its body, as a function of its own. It is no scope. For `is_glue`, see `Procedure`."""

    body: Body
    is_glue: bool = False

    @property
    def binds(self) -> Sequence[Symbol]:
        return [symbol for statement in self.body for symbol in statement.binds]


@dataclass(frozen=True, eq=False)
class Perform(Statement):
    """A step with no block inside."""

    step: Step
    operands: tuple[Buffer, ...]
    results: tuple[Buffer, ...]

    @property
    def inputs(self) -> Sequence[Buffer]:
        return self.operands

    @property
    def outputs(self) -> Sequence[Buffer]:
        if isinstance(self.step, Invoke):
            return (*self.results, *compress(self.operands, self.step.donations))
        return self.results

    @property
    def sizes(self) -> Iterable[Symbol]:
        return symbols_of(*self.step.sizes)

    @property
    def binds(self) -> Sequence[Symbol]:
        return [self.step.binds] if self.step.binds else ()


@dataclass(frozen=True, eq=False)
class Move(Statement):
    """Give `target` the contents of `source`, which gets the target's if `swap`, and is undefined if not."""

    target: Buffer
    source: Buffer
    swap: bool

    @property
    def outputs(self) -> Sequence[Buffer]:
        return self.source, self.target


@dataclass(frozen=True, eq=False)
class Allocate(Statement):
    """The buffer lives until its `Free`, or to the end of the body. One that is `growing` starts with no rows.

    If it is `for_result` of a function, that may be left to find the memory.
    """

    buffer: Buffer
    growing: bool = False
    for_result: bool = False


@dataclass(frozen=True, eq=False)
class Free(Statement):
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Procedure:
    """It `is_glue` if nearly all its work is in parallel loops, or calls, so that its own code need not be good.

    It may write to the parameters that are `donated`. A whole program has the procedures for all its `functions`.
    """

    parameters: tuple[Buffer, ...]
    body: Body
    results: tuple[Buffer, ...]
    is_glue: bool = False
    donated: tuple[Buffer, ...] = ()
    functions: Mapping[Block, Procedure] = field(default_factory=dict)

    def rewritten(self, change: Change) -> Procedure:
        body = rewritten(self.body, change)
        return self if body is self.body else replace(self, body=body)


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    waiting = list(statements)[::-1]
    while waiting:
        yield (statement := waiting.pop())
        for body in statement.bodies[::-1]:
            waiting += body[::-1]


def nest(indices: Shape, store: Store, cold: bool = False) -> Statement:
    """Plain loops around one store."""
    statement: Statement = store
    for variable in reversed(expressions.variables_in(indices)):
        statement = For(variable, (statement,), cold=cold)
    return statement


# Rewriting.

# Gives the statements that take one's place, or None to have those inside it asked.
Change: TypeAlias = Callable[[Statement], Sequence[Statement] | None]


def inside(statement: Statement, change: Callable[[Body], Body]) -> Statement:
    """The statement with each of its bodies changed."""
    bodies = list(map(change, old := statement.bodies))
    return statement if bodies == list(old) else statement.with_bodies(bodies)


def rewritten(body: Body, change: Change) -> Body:
    found: list[Statement] = []
    for statement in body:
        if (new := change(statement)) is not None:
            found += new
        else:
            found.append(inside(statement, lambda inner: rewritten(inner, change)) if statement.bodies else statement)
    return body if tuple(found) == body else tuple(found)


def relocated(body: Body, homes: Mapping[Any, tuple[Buffer, Sequence[int]]]) -> Body:
    """Part of a kernel, with other buffers in place of some. Each is given with the old axes that it keeps."""

    def place(buffer: Source, indices: Shape) -> tuple[Source, Shape]:
        home, axes = homes.get(buffer, (buffer, None))
        return home, indices if axes is None else tuple(indices[axis] for axis in axes)

    reads = Rewriter({}, lambda source, indices, where: read(*place(source, indices), where), only=homes)

    def change(statement: Statement) -> list[Statement] | None:
        if isinstance(statement, Allocate) and statement.buffer in homes:
            return [Allocate(homes[statement.buffer][0])]
        if not isinstance(statement, Store) or homes.keys().isdisjoint(statement.buffers):
            return None
        buffer, indices = place(statement.buffer, tuple(map(reads.index, statement.indices)))
        assert isinstance(buffer, Buffer)
        value, predicate = reads(statement.value), reads(statement.predicate)
        return [Store(buffer, indices, value, statement.combine, predicate, statement.origins)]

    return rewritten(body, change) if homes else body
