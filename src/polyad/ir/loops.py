"""Loop nests over buffers: the last form of a program before it becomes a target's code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from polyad.ir.expressions import TRUE, DType, Expr, IndexVariable, Read, Rewriter, Source, index_value, variables_in
from polyad.ir.layout import flatten
from polyad.ir.tensors import Origins, Step
from polyad.shapes.polynomial import Dim, Shape, Symbol, product, symbols_of

# A buffer of up to this many bytes is likely to end in registers, if all its indices are constants.
REGISTER_SIZED = 256


class Buffer(Source):
    """Row-major storage.

    A buffer that lives for one trip of a loop holds only that trip's part: the loop's axis is `dropped`.
    Inside a vectorised loop each element has a copy per lane, and the copies are adjacent.
    """

    def __init__(self, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, dtype)
        self.dropped: set[int] = set()
        self.lanes = 1

    def kept(self, items: Shape) -> Shape:
        return tuple(item for axis, item in enumerate(items) if axis not in self.dropped) if self.dropped else items

    def position(self, indices: Shape) -> Dim:
        return flatten(self.kept(indices), self.kept(self.shape))

    @property
    def size(self) -> Dim:
        return product(self.kept(self.shape))

    @property
    def bytes(self) -> Dim:
        return self.size * (self.lanes * self.dtype.itemsize)

    @property
    def fits_registers(self) -> bool:
        return isinstance(self.bytes, int) and self.bytes <= REGISTER_SIZED


def buffer_of(read: Read) -> Buffer:
    assert isinstance(read.source, Buffer)
    return read.source


@dataclass(eq=False)
class Store:
    """`buffer[indices] = combine(buffer[indices], value)` where `predicate` holds; None overwrites.

    If the value has more lanes than its place, they are combined with each other first.
    """

    buffer: Buffer
    indices: Shape
    value: Expr
    combine: str | None = None
    predicate: Expr = TRUE
    origins: Origins = frozenset()

    @property
    def expressions(self) -> list[Expr]:
        return [self.value, self.predicate, *(index_value(d) for d in self.indices if not isinstance(d, int))]

    @property
    def reads(self) -> tuple[Read, ...]:
        direct = all(isinstance(index, int | Symbol) for index in self.indices)
        if direct and self.predicate is TRUE:
            return self.value.reads
        return tuple({read: None for expression in self.expressions for read in expression.reads})

    def rewritten(self, rewrite: Rewriter) -> Store:
        indices = tuple(map(rewrite.index, self.indices))
        return Store(self.buffer, indices, rewrite(self.value), self.combine, rewrite(self.predicate), self.origins)


@dataclass(eq=False)
class Private:
    """A buffer that every chunk of a parallel loop adds to. A chunk has a `copy` of its own."""

    buffer: Buffer
    copy: Buffer
    clear: list[Statement]
    merge: list[Statement]


@dataclass(eq=False)
class Parallel:
    """How a loop is shared out. `chunks` depends on sizes alone, so results do not depend on the threads."""

    chunks: Dim
    privates: list[Private]


@dataclass(eq=False)
class For:
    """A loop of a nest, over the extent of `variable`.

    Its trips are independent, except that they all combine into the buffers in `accumulated`, unless it is
    `serial`. With `lanes`, that many trips run at once and all that depends on the variable is a vector, in
    inner loops too. `before` and `after` run once per chunk, and `partials` live as long.
    """

    variable: IndexVariable
    body: list[Statement]
    scratch: list[Buffer] = field(default_factory=list)
    accumulated: dict[Buffer, str] = field(default_factory=dict)
    serial: bool = False
    lanes: int = 1
    unrolled: bool = False
    parallel: Parallel | None = None
    partials: list[Buffer] = field(default_factory=list)
    before: list[Statement] = field(default_factory=list)
    after: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Repeat:
    """One of the user's loops. With a `flag`, it runs `test` before each trip and stops when the flag is false.

    Then the number of trips is not known in advance, and the `stacks` grow along their first axis.
    """

    variable: IndexVariable
    body: list[Statement]
    reverse: bool = False
    test: list[Statement] = field(default_factory=list)
    flag: Buffer | None = None
    stacks: list[Buffer] = field(default_factory=list)
    accumulated: dict[Buffer, str] | None = None  # As in `For`; None if the trips depend on each other.
    parallel: Parallel | None = None


@dataclass(eq=False)
class Switch:
    index: Buffer
    cases: list[list[Statement]]


@dataclass(eq=False)
class Perform:
    """A step with no block inside."""

    step: Step
    operands: list[Buffer]
    results: list[Buffer]


@dataclass(eq=False)
class Move:
    """Give `target` the contents of `source`, which gets the target's if `swap`, and is undefined if not."""

    target: Buffer
    source: Buffer
    swap: bool


@dataclass(eq=False)
class Allocate:
    buffer: Buffer
    growing: bool = False


@dataclass(eq=False)
class Free:
    buffer: Buffer


Statement: TypeAlias = Store | For | Repeat | Switch | Perform | Move | Allocate | Free


@dataclass(eq=False)
class Procedure:
    parameters: list[Buffer]
    body: list[Statement]
    results: list[Buffer]


def bodies_of(statement: Statement) -> list[list[Statement]]:
    match statement:
        case For():
            return [statement.before, statement.body, statement.after]
        case Repeat():
            return [statement.test, statement.body]
        case Switch():
            return statement.cases
    return []


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        for body in bodies_of(statement):
            yield from walk(body)


def stores_in(statements: Sequence[Statement]) -> list[Store]:
    return [statement for statement in walk(statements) if isinstance(statement, Store)]


def buffers_in(statements: Sequence[Statement]) -> list[Buffer]:
    """Every buffer that is read or written, in the order of first use."""
    found: list[Buffer] = []
    for statement in walk(statements):
        match statement:
            case Store():
                found += [*map(buffer_of, statement.reads), statement.buffer]
            case Repeat():
                found += statement.stacks + ([statement.flag] if statement.flag else [])
            case Switch():
                found.append(statement.index)
            case Perform():
                found += statement.operands + statement.results
            case Move():
                found += [statement.source, statement.target]
        if isinstance(statement, For | Repeat) and statement.parallel:  # A total is merged even if nothing adds to it.
            found += [private.buffer for private in statement.parallel.privates]
    return list(dict.fromkeys(found))


def symbols_used(statements: Sequence[Statement]) -> frozenset[Symbol]:
    """Every size and index that is mentioned, whether it is bound inside or outside."""
    dims = [size for buffer in buffers_in(statements) for size in buffer.shape]
    found: set[Symbol] = set()
    for statement in walk(statements):
        match statement:
            case Store():
                found.update(*(expression.symbols for expression in statement.expressions))
            case For() | Repeat():
                dims.append(statement.variable.extent)
            case Perform():
                dims += statement.step.sizes
    return symbols_of(*dims) | found


def scratch_in(loop: For) -> list[Buffer]:
    return [buffer for inner in walk([loop]) if isinstance(inner, For) for buffer in inner.scratch]


def nest(indices: Shape, store: Store) -> list[Statement]:
    """Plain loops around one store."""
    body: list[Statement] = [store]
    for variable in reversed(variables_in(indices)):
        body = [For(variable, body)]
    return body
