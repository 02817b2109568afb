"""Scalar expressions over indices. They are interned, and simplified as they are built.

Indices are polynomials, like sizes. An index variable carries its extent, so whether `i - 1 >= 0` can be
proved needs no context. An index that is read from memory is an atom of its own, `Indirect`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from polyad.ir.operations import COMPARISONS, INFIX
from polyad.shapes import polynomial
from polyad.shapes.atoms import Binary, floordiv, maximum, minimum, mod
from polyad.shapes.bounds import nonnegative
from polyad.shapes.interning import intern
from polyad.shapes.polynomial import Atom, Bound, Dim, Polynomial, Shape, Symbol, atoms_of, symbols_of, terms_of

DType: TypeAlias = "np.dtype[Any]"
ExprLike: TypeAlias = "Expr | int | float | complex"

BOOL, INT64 = np.dtype(bool), np.dtype(np.int64)

# Integer arithmetic becomes index arithmetic only while it plainly cannot wrap around.
_LARGEST_COEFFICIENT = 1 << 20


class IndexVariable(Symbol):
    """Ranges over `0 <= index < extent`. Made by `index_variable`."""

    def __init__(self, name: str, extent: Dim) -> None:
        Atom.__init__(self, f"@{name}", polynomial.rank_above(extent), frozenset([self]))
        self.name, self.extent = name, extent

    def upper_bounds(self) -> list[Bound]:
        return [(self.extent - 1, 1)]

    def estimate(self) -> float:
        return polynomial.estimate(self.extent) / 2


def index_variable(name: str, extent: Dim) -> IndexVariable:
    return intern(IndexVariable, name, extent)


@functools.lru_cache(1 << 10)
def index_variables(prefix: str, shape: Shape) -> Shape:
    """An index for each axis. Along an axis of size 1 it is just 0."""
    return tuple(0 if size == 1 else index_variable(f"{prefix}{k}", size) for k, size in enumerate(shape))


def variables_in(indices: Sequence[Dim]) -> tuple[IndexVariable, ...]:
    return tuple(index for index in indices if isinstance(index, IndexVariable))


def extents(variables: Iterable[IndexVariable]) -> Shape:
    return tuple([variable.extent for variable in variables])


class Indirect(Atom):
    """The value of an int64 expression, as an index."""

    _serial = itertools.count()

    def __init__(self, value: Expr) -> None:
        super().__init__(f"~~{next(Indirect._serial):012}", 0, value.symbols)
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


class Source:
    """Something with elements to read: a tensor, or later a buffer."""

    name = "?"

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype

    def __getitem__(self, indices: Sequence[Dim]) -> Expr:
        return read(self, indices)


def _binary(name: str) -> Callable[[Expr, ExprLike], Expr]:
    return lambda self, other: apply(name, self, self.like(other))


class Expr:
    """A node knows its free symbols, the reads below it and its depth, so that passes need not walk it."""

    is_checked = False
    cost: int | None = None  # Kept here once `compiler.costs` has worked it out.

    def __init__(self, dtype: DType, children: tuple[Expr, ...] = (), dims: Sequence[Dim] = ()) -> None:
        symbols, depth = symbols_of(*dims), 0
        for dim in dims:
            if isinstance(dim, Polynomial) and not isinstance(dim, Symbol):
                children += tuple(atom.value for atom in indirect_atoms(dim))
        below: tuple[Read, ...] = ()
        for child in children:
            symbols, depth = symbols | child.symbols, max(depth, child.depth)
            below = tuple(dict.fromkeys(below + child.reads)) if below else child.reads
        self.dtype, self.children, self._below = dtype, children, below
        self.symbols: frozenset[Symbol] = symbols
        self.depth: int = depth + 1

    @property
    def reads(self) -> tuple[Read, ...]:
        return self._below

    def like(self, other: ExprLike) -> Expr:
        return other if isinstance(other, Expr) else constant(other, self.dtype)

    __add__, __sub__, __mul__, __truediv__ = _binary("add"), _binary("sub"), _binary("mul"), _binary("div")
    __and__, __or__ = _binary("and"), _binary("or")

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def compare(self, relation: str, other: ExprLike) -> Expr:
        return apply(relation, self, self.like(other))


class Constant(Expr):
    """Held as its bytes, which tell -0.0 from 0.0 and let NaN equal itself."""

    def __init__(self, dtype: DType, raw: bytes) -> None:
        super().__init__(dtype)
        self.value: Any = np.frombuffer(raw, dtype)[0].item()

    def __repr__(self) -> str:
        return repr(self.value)


class IndexValue(Expr):
    """An index or a size as an int64."""

    def __init__(self, index: Polynomial) -> None:
        super().__init__(INT64, dims=[index])
        self.index = index

    def __repr__(self) -> str:
        return repr(self.index) if isinstance(self.index, Atom) else f"({self.index})"


class NonNegative(Expr):
    """The condition `index >= 0`."""

    def __init__(self, index: Polynomial) -> None:
        super().__init__(BOOL, dims=[index])
        self.index = index

    def __repr__(self) -> str:
        return f"({self.index} >= 0)"


class Read(Expr):
    """An element. Where `predicate` is false, memory is left alone and the value is unspecified."""

    def __init__(self, source: Source, indices: Shape, predicate: Expr) -> None:
        super().__init__(source.dtype, (predicate,), indices)
        self.source, self.indices, self.predicate = source, indices, predicate

    @property
    def reads(self) -> tuple[Read, ...]:
        return (*self._below, self)

    def __repr__(self) -> str:
        return self.source.name + (repr(list(self.indices)) if self.indices else "")


class Apply(Expr):
    """One of `operations.OPERATIONS`."""

    def __init__(self, name: str, dtype: DType, operands: tuple[Expr, ...]) -> None:
        super().__init__(dtype, operands)
        self.name, self.operands = name, operands

    def format(self, operands: Sequence[str]) -> str:
        if self.name in INFIX:
            return f"({operands[0]} {INFIX[self.name]} {operands[1]})"
        return f"{self.dtype if self.name == 'convert' else self.name}({', '.join(operands)})"

    def __repr__(self) -> str:
        return self.format(list(map(repr, self.operands)))


def indirect_atoms(dim: Dim) -> Iterator[Indirect]:
    for atom in sorted(atoms_of(dim), key=lambda atom: atom.key):
        if isinstance(atom, Indirect):
            yield atom
        elif isinstance(atom, Binary):
            yield from indirect_atoms(atom.left)
            yield from indirect_atoms(atom.right)


def constant(value: Any, dtype: DType) -> Constant:
    return _whole_number(value, dtype) if type(value) is int else _constant(value, dtype)


@np.errstate(all="ignore")
def _constant(value: Any, dtype: DType) -> Constant:
    return intern(Constant, dtype, np.asarray(value).astype(dtype).tobytes())


_whole_number = functools.lru_cache(1 << 10)(_constant)


TRUE: Expr = constant(True, BOOL)
FALSE: Expr = constant(False, BOOL)


def is_zero(value: Expr | None) -> bool:
    return isinstance(value, Constant) and value.value == 0


def index_value(index: Dim) -> Expr:
    if isinstance(index, Indirect):
        return index.value
    return intern(IndexValue, index) if isinstance(index, Polynomial) else constant(index, INT64)


def as_index(value: Expr) -> Dim:
    value = convert(value, INT64)
    index = _known_index(value)
    return intern(Indirect, value) if index is None else index


def _known_index(value: Expr) -> Dim | None:
    if isinstance(value, Constant) and value.dtype == INT64:
        return int(value.value)
    return value.index if isinstance(value, IndexValue) else None


def holds(index: Dim) -> Expr:
    """The condition `index >= 0`."""
    return TRUE if nonnegative(index) else FALSE if nonnegative(-1 - index) else intern(NonNegative, index)


def within(index: Dim, size: Dim) -> Expr:
    return holds(index) & holds(size - 1 - index)


def read(source: Source, indices: Sequence[Dim], predicate: Expr = TRUE) -> Expr:
    assert len(indices) == len(source.shape), (indices, source.shape)
    if predicate is FALSE or 0 in source.shape:
        return constant(0, source.dtype)
    if 1 in source.shape:
        indices = [0 if size == 1 else index for index, size in zip(indices, source.shape, strict=True)]
    return intern(Read, source, tuple(indices), predicate)


def convert(value: Expr, dtype: DType) -> Expr:
    return value if value.dtype == dtype else apply("convert", value, dtype=dtype)


def select(condition: Expr, if_true: Expr, if_false: ExprLike) -> Expr:
    return apply("select", condition, if_true, if_true.like(if_false), dtype=if_true.dtype)


def apply(name: str, *operands: Expr, dtype: DType | None = None) -> Expr:
    """An operation. Its type is that of its operands, unless it is a comparison or `dtype` is given."""
    if dtype is None:
        dtype = BOOL if name in COMPARISONS else operands[0].dtype
    return _on_indices(name, operands) or _folded(name, dtype, operands) or intern(Apply, name, dtype, operands)


_ON_INDICES: dict[str, Callable[[Dim, Dim], Dim | Expr | None]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: floordiv(a, b) if nonnegative(a) and nonnegative(b - 1) else None,
    "rem": lambda a, b: mod(a, b) if nonnegative(a) and nonnegative(b - 1) else None,
    "min": minimum,
    "max": maximum,
    "ge": lambda a, b: holds(a - b),
    "gt": lambda a, b: holds(a - b - 1),
    "le": lambda a, b: holds(b - a),
    "lt": lambda a, b: holds(b - a - 1),
}


def _on_indices(name: str, operands: Sequence[Expr]) -> Expr | None:
    """Keep arithmetic on indices in the algebra, where bounds checks can be proved and strides seen."""
    if name not in _ON_INDICES:
        return None
    a, b = map(_known_index, operands)
    if a is None or b is None:
        return None
    if any(len(m) > 1 or abs(c) > _LARGEST_COEFFICIENT for m, c in terms_of(a) + terms_of(b)):
        return None
    result = _ON_INDICES[name](a, b)
    if result is None or isinstance(result, Expr):
        return result
    return index_value(result) if all(len(m) < 2 or abs(c) == 1 for m, c in terms_of(result)) else None


_EXACTLY_ROUNDED: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", *COMPARISONS)},
    "div": operator.truediv,
    "neg": lambda x, _: -x,
}


def _folded(name: str, dtype: DType, operands: Sequence[Expr]) -> Expr | None:
    """Identities that hold bit for bit, so that no rounding of the user's changes."""
    first, last = operands[0], operands[-1]
    if name == "select":
        if isinstance(first, Constant) or operands[1] is last:
            return last if first is FALSE else operands[1]
        if operands[1] is TRUE and last is FALSE:
            return first
        inner = operands[1]
        again = isinstance(inner, Apply) and inner.name == "select" and inner.operands[0] is first
        return select(first, inner.children[1], last) if again else None
    if name == "convert" and isinstance(first, Apply) and first.name == "convert":
        there_and_back = first.operands[0].dtype == dtype and dtype.kind == first.dtype.kind == "f"
        return first.operands[0] if there_and_back and dtype.itemsize < first.dtype.itemsize else None
    for fixed, other in ((first, last), (last, first)):
        if not isinstance(fixed, Constant):
            continue
        if name in ("and", "or") and dtype == BOOL:
            return other if fixed.value == (name == "and") else fixed
        if name == "not" and dtype == BOOL:
            return FALSE if fixed.value else TRUE
        if name == "convert" and (fixed.dtype.kind in "biu" or dtype.kind == fixed.dtype.kind):
            return constant(np.asarray(fixed.value, fixed.dtype), dtype)
        if name == "mul" and fixed.value == 1 and dtype.kind != "c":
            return other
    if not isinstance(last, Constant) or last.dtype.char not in "fd":
        return None
    if name in _EXACTLY_ROUNDED and isinstance(first, Constant):
        with np.errstate(all="ignore"):
            return constant(_EXACTLY_ROUNDED[name](*[last.dtype.type(x.value) for x in (first, last)]), dtype)
    if name == "div" and abs(math.frexp(last.value)[0]) == 0.5 and 2**-100 < abs(last.value) < 2**100:
        return first * float(1 / last.value)
    return None


class Rewriter:
    """Replaces symbols, all at once, and reads, and the conditions that are `assumed`. It visits each node once.

    With `only`, it need not look at an expression that reads none of those.
    """

    def __init__(
        self,
        values: Mapping[Symbol, Dim],
        on_read: Callable[[Source, Shape, Expr], Expr] | None = None,
        *,
        only: Container[Source] | None = None,
        assumed: Collection[Expr] = (),
    ) -> None:
        self.values = {symbol: value for symbol, value in values.items() if symbol is not value}
        self.on_read, self.only = on_read, only
        self._done: dict[Expr, Expr] = dict.fromkeys(assumed, TRUE)
        self._wanted = set(self.values).union(*(node.symbols for node in assumed)) if assumed else self.values.keys()

    def index(self, dim: Dim) -> Dim:
        return polynomial.map_atoms(dim, self._atom) if isinstance(dim, Polynomial) else dim

    def _atom(self, atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            return self.values.get(atom, atom)
        return as_index(self(atom.value)) if isinstance(atom, Indirect) else atom.rebuild(self.index)

    def __call__(self, node: Expr) -> Expr:
        if (done := self._done.get(node)) is not None:
            return done
        if self._wanted.isdisjoint(node.symbols):
            if self.on_read is None or not node.reads:
                return node
            if self.only is not None and not any(found.source in self.only for found in node.reads):
                return node
        done = self._done[node] = self._rewrite(node)
        return done

    def _rewrite(self, node: Expr) -> Expr:
        if isinstance(node, Apply):
            operands = tuple(map(self, node.operands))
            return node if operands == node.operands else apply(node.name, *operands, dtype=node.dtype)
        if isinstance(node, Read):
            indices = tuple(map(self.index, node.indices))
            return (self.on_read or read)(node.source, indices, self(node.predicate))
        assert isinstance(node, IndexValue | NonNegative)
        return (index_value if isinstance(node, IndexValue) else holds)(self.index(node.index))


def _visit(node: Expr, seen: dict[Expr, None]) -> None:
    for child in node.children:
        if child not in seen:
            _visit(child, seen)
    seen[node] = None


def nodes_of(*roots: Expr) -> list[Expr]:
    """Every distinct node, each after its children."""
    seen: dict[Expr, None] = {}
    for root in roots:
        _visit(root, seen)
    return list(seen)
