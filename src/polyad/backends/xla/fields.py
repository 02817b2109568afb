"""Expressions in index notation as operations on whole arrays.

The value of an expression is a *field*: an array with an axis for each index variable that it depends on. A read
becomes the cheapest operation that its indices allow, which is a broadcast, a slice or a reshape, or else a gather.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from polyad.backends.xla.builder import Builder, Op, Sizes, Type, integers
from polyad.backends.xla.padding import capacity
from polyad.backends.xla.scalars import operate
from polyad.ir import expressions
from polyad.ir.expressions import BOOL, INT64, DType, Expr, IndexVariable, Source
from polyad.ir.layout import flatten
from polyad.shapes.atoms import Binary
from polyad.shapes.capacity import check_possible
from polyad.shapes.polynomial import Atom, Dim, Shape, Symbol, split_multiples, symbols_of, terms_of

Axes = tuple[IndexVariable, ...]

# A box that fits this many times into its array counts as small.
_LEAST_ROOM = 4


class Field(NamedTuple):
    op: Op
    axes: Axes = ()


class Line(NamedTuple):
    """The index `start + step*variable`, or just `start`, which depends on no variable."""

    variable: IndexVariable | None
    step: int
    start: Dim

    @property
    def extent(self) -> Dim:
        return self.variable.extent if self.variable else 1


class Fields:
    """`scalars` has the real sizes and the loops' counters, and `arrays` the storage of each tensor."""

    def __init__(
        self, builder: Builder, capacities: dict[Symbol, int], scalars: dict[Symbol, Op], arrays: dict[Source, Op]
    ) -> None:
        self.b, self.capacities, self.scalars, self.arrays = builder, capacities, scalars, arrays
        self._done: dict[Expr | Dim, Field] = {}

    def padded(self, shape: Sequence[Dim]) -> Sizes:
        sizes = tuple(capacity(size, self.capacities) for size in shape)
        check_possible(sizes)  # On such a shape, XLA would end the process.
        return sizes

    def type_of(self, tensor: Source) -> Type:
        return Type(self.padded(tensor.shape), tensor.dtype)

    def inside(self, stored: Sizes, shape: Shape) -> Op:
        """Where an array has real elements. It computes the sizes afresh, so it may be used in a branch."""
        b, sizes = self.b, Fields(self.b, self.capacities, self.scalars, self.arrays)
        ends = [(axis, sizes.index(size).op) for axis, size in enumerate(shape) if size != stored[axis]]
        tests = (b.compare("LT", b.iota(stored, axis), b.broadcast(end, stored, ())) for axis, end in ends)
        return functools.reduce(functools.partial(b.op, "and"), tests, b.constant(True, BOOL, stored))

    def cleared(self, x: Op, shape: Shape) -> Op:
        """With zeros for padding."""
        return x if x.shape == shape else self.b.select(self.inside(x.shape, shape), x, 0)

    def extents(self, axes: Sequence[IndexVariable]) -> Sizes:
        return self.padded([axis.extent for axis in axes])

    def variables(self, *indices: Dim) -> list[IndexVariable]:
        found = (s for s in symbols_of(*indices) if isinstance(s, IndexVariable) and s not in self.scalars)
        return sorted(found, key=lambda variable: variable.name)

    def over(self, field: Field, axes: Sequence[IndexVariable]) -> Op:
        return self.b.broadcast(field.op, self.extents(axes), list(map(axes.index, field.axes)))

    def apply(self, name: str, *operands: Field, dtype: DType | None = None) -> Field:
        axes = tuple(sorted({axis for x in operands for axis in x.axes}, key=lambda axis: axis.name))
        arrays = [self.over(x, axes) for x in operands]
        return Field(operate(self.b, name, arrays[-1].dtype if dtype is None else dtype, *arrays), axes)

    def folded(self, name: str, operands: Iterable[Field]) -> Field:
        return functools.reduce(functools.partial(self.apply, name), operands)

    def number(self, value: object, dtype: DType = INT64) -> Field:
        return Field(self.b.constant(value, dtype))

    def real(self, axes: Sequence[IndexVariable]) -> list[Field]:
        """For each axis that has padding, where it has not."""
        padded = [axis for axis in axes if not isinstance(axis.extent, int)]
        return [self.apply("lt", self.index(axis), self.index(axis.extent)) for axis in padded]

    def masked(self, conditions: Sequence[Field], field: Field, otherwise: Field) -> Field:
        return self.apply("select", self.folded("and", conditions), field, otherwise) if conditions else field

    # Indices.

    def index(self, index: Dim) -> Field:
        if isinstance(index, int):
            return self.number(index)
        if index not in self._done:
            self._done[index] = self._atom(index) if isinstance(index, Atom) else self._sum(index)
        return self._done[index]

    def _sum(self, index: Dim) -> Field:
        factors = ([*map(self.index, atoms), *[self.number(c)] * (c != 1 or not atoms)] for atoms, c in terms_of(index))
        return self.folded("add", (self.folded("mul", term) for term in factors))

    def _atom(self, atom: Atom) -> Field:
        if isinstance(atom, Symbol) and atom in self.scalars:
            return Field(self.scalars[atom])
        if isinstance(atom, IndexVariable):
            return Field(self.b.iota(self.extents([atom]), 0), (atom,))
        if isinstance(atom, expressions.Indirect):
            return self.value(atom.value)
        assert isinstance(atom, Binary), f"{atom} is not bound"
        left, right = self.index(atom.left), self.index(atom.right)
        if atom.name.isalpha():
            return self.apply(atom.name, left, right)
        # The remainder takes the divisor's sign, and then the division is exact.
        rest = self.apply("rem", self.apply("add", self.apply("rem", left, right), right), right)
        return rest if atom.name == "%" else self.apply("div", self.apply("sub", left, rest), right)

    def line(self, index: Dim) -> Line | None:
        variables = self.variables(index)
        if len(variables) != 1:
            return None if variables else Line(None, 1, index)
        step, start = split_multiples(index, variables[0])
        return Line(variables[0], step, start) if isinstance(step, int) and not self.variables(start) else None

    def lines(self, indices: Shape) -> list[Line] | None:
        """The indices as a box with evenly spaced points, if they are one."""
        found = [line for line in map(self.line, indices) if line]
        moving = [line.variable for line in found if line.variable]
        return found if len(found) == len(indices) and len(set(moving)) == len(moving) else None

    def counts(self, lines: Sequence[Line]) -> Sizes:
        return self.padded([line.extent for line in lines])

    def is_roaming(self, lines: Sequence[Line], shape: Sizes) -> bool:
        """Whether this is a small box at a place that varies. Margins for it would copy the whole array."""
        counts = self.counts(lines)
        moves = any(count > 1 and not isinstance(line.start, int) for line, count in zip(lines, counts, strict=True))
        return moves and _LEAST_ROOM * math.prod(counts) <= math.prod(shape)

    def whole_axes(self, indices: Shape, shape: Sizes) -> list[int]:
        """The axes that a variable of their own runs along from end to end."""
        uses = [variable for index in indices for variable in self.variables(index)]
        return [
            k
            for k, index in enumerate(indices)
            if isinstance(index, IndexVariable) and uses.count(index) == 1 and self.extents([index])[0] == shape[k]
        ]

    def coordinates(self, indices: Sequence[Field], axes: Axes) -> Op:
        """The indices side by side along a last axis."""
        shape = self.extents(axes)
        columns = [self.b.reshape(self.over(index, axes), (*shape, 1)) for index in indices]
        return self.b.concatenate(columns, len(shape))

    # Values.

    def value(self, node: Expr) -> Field:
        if node not in self._done:
            self._done[node] = self._value(node)
        return self._done[node]

    def _value(self, node: Expr) -> Field:
        match node:
            case expressions.Constant():
                return self.number(node.value, node.dtype)
            case expressions.IndexValue():
                return self.index(node.index)
            case expressions.NonNegative():
                return self.apply("ge", self.index(node.index), self.number(0), dtype=BOOL)
            case expressions.Read():  # Every read is safe, so its predicate is not needed.
                return self.read(self.arrays[node.source], node.indices)
        assert isinstance(node, expressions.Apply)
        return self.apply(node.name, *map(self.value, node.operands), dtype=node.dtype)

    def read(self, x: Op, indices: Shape) -> Field:
        axes = tuple(self.variables(*indices))
        if 0 in x.shape or 0 in self.extents(axes):
            return self.number(0, x.dtype)
        if (lines := self.lines(indices)) is not None and not self.is_roaming(lines, x.shape):
            return self._box(x, lines)
        if flatten(indices, x.shape) == flatten(axes, shape := self.extents(axes)):
            flat = self.b.resized(self.b.reshape(x, (math.prod(x.shape),)), (math.prod(shape),))
            return Field(self.b.reshape(flat, shape), axes)
        return self._gather(x, indices)

    def _box(self, x: Op, lines: Sequence[Line]) -> Field:
        b, counts = self.b, self.counts(lines)
        spans = tuple(abs(line.step) * (count - 1) + 1 for line, count in zip(lines, counts, strict=True))
        firsts = [line.start - (span - 1) * (line.step < 0) for line, span in zip(lines, spans, strict=True)]
        fixed = tuple(first if isinstance(first, int) else 0 for first in firsts)
        if moving := [k for k, first in enumerate(firsts) if not isinstance(first, int)]:
            # Make room for windows that stick out, since XLA would shift them inside.
            margins = tuple(span - 1 if k in moving else 0 for k, span in enumerate(spans))
            x = b.with_margins(x, margins)
            starts = [self.index(first + margins[k] if k in moving else 0).op for k, first in enumerate(firsts)]
            sizes = tuple(spans[k] if k in moving else size for k, size in enumerate(x.shape))
            x = b.op("dynamic_slice", x, *starts, shape=sizes, dtype=x.dtype, slice_sizes=integers(sizes))
        x = b.window(x, fixed, counts, tuple(abs(line.step) for line in lines))
        if backwards := [k for k, line in enumerate(lines) if line.step < 0]:
            x = b.op("reverse", x, dimensions=integers(backwards))
        axes = tuple(line.variable for line in lines if line.variable)
        return Field(b.reshape(x, self.extents(axes)), axes)

    def _gather(self, x: Op, indices: Shape) -> Field:
        whole = self.whole_axes(indices, x.shape)
        chosen = [k for k in range(len(indices)) if k not in whole]
        points = tuple(self.variables(*(indices[k] for k in chosen)))
        axes = points + tuple(self.variables(indices[k])[0] for k in whole)
        numbers = f"offset_dims = {list(range(len(points), len(axes)))}, collapsed_slice_dims = {chosen}, "
        numbers += f"start_index_map = {chosen}, index_vector_dim = {len(points)}"
        starts = self.coordinates([self.index(indices[k]) for k in chosen], points)
        sizes = integers(size if k in whole else 1 for k, size in enumerate(x.shape))
        attributes = {"dimension_numbers": f"#stablehlo.gather<{numbers}>", "slice_sizes": sizes}
        return Field(self.b.emit("gather", [x, starts], [Type(self.extents(axes), x.dtype)], (), **attributes)[0], axes)
