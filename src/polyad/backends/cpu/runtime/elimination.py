"""Elimination on real matrices that are not large, in place and by rows: LU, Cholesky's factor and substitution.

At these sizes LAPACK spends more time on copies, calls, locks and starting threads than on arithmetic. The method for
LU is the same: factor a panel of a few columns, and subtract from each row below the multiples of the panel's rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.backends.cpu.llvm.operands import I32, I64, PTR, Like, Operand, Type

# Beyond this, the matrix leaves the cache and LAPACK's threads pay.
LONGEST_SIDE = 256
# The other two have no panels, and so win only up to this side.
LONGEST_PLAIN = 24
_PANEL = 8


def _sweep(
    function: Function, vector: Type, start: Operand, stop: Operand, body: Callable[[Operand, Type], None]
) -> None:
    """Emit `body(index, type)` for whole vectors, and then for the elements that are left."""
    whole = stop - (stop - start & vector.lanes - 1)
    for first, last, type in (start, whole, vector), (whole, stop, vector.times(1)):
        with function.loop(first, last, type.lanes) as index:
            body(index, type)


class _Lines:
    """Writes operations on stretches of adjacent numbers."""

    def __init__(self, function: Function, vector: Type) -> None:
        self.function, self.vector, self.element = function, vector, vector.times(1)

    def get(self, line: Operand, index: Like, type: Type | None = None) -> Operand:
        return self.function.load(type or self.element, line.offset(index, self.element))

    def put(self, line: Operand, index: Like, value: Operand) -> None:
        self.function.store(line.offset(index, self.element), value)

    def subtract(self, line: Operand, terms: list[tuple[Operand, Operand]], start: Operand, stop: Operand) -> None:
        """Take from a line some multiples of others."""

        def body(index: Operand, type: Type) -> None:
            rest = self.get(line, index, type)
            for factor, other in terms:
                rest = (-factor).intrinsic("fmuladd", self.get(other, index, type), rest)
            self.put(line, index, rest)

        _sweep(self.function, self.vector, start, stop, body)

    def divide(self, line: Operand, divisor: Operand, start: Operand, stop: Operand) -> None:
        _sweep(self.function, self.vector, start, stop, lambda i, t: self.put(line, i, self.get(line, i, t) / divisor))


class _Lu(_Lines):
    """lu(matrix, rows, columns, pivots). The pivots count from 1, as LAPACK's do."""

    def __init__(self, module: Module, vector: Type) -> None:
        super().__init__(module.function("lu", None, [PTR, I64, I64, PTR]), vector)
        self.matrix, self.rows, self.columns, self.pivots = self.function.parameters
        self.panel = self.function.stack(self.element, _PANEL * (LONGEST_SIDE + _PANEL), 64)

    def row(self, i: Operand) -> Operand:
        return self.matrix.offset(i * self.columns, self.element)

    def column(self, j: Operand) -> Operand:
        """Of the panel, which is a copy by columns."""
        return self.panel.offset(j * (LONGEST_SIDE + _PANEL), self.element)

    def pivot(self, column: Operand, first: Operand) -> Operand:
        """The first row from this one on whose entry is largest."""
        function = self.function
        largest, found = function.variable(self.element, abs(self.get(column, first))), function.variable(I64, first)
        with (
            function.loop(first + 1, self.rows) as i,
            function.when((size := abs(self.get(column, i))) > largest.get()),
        ):
            largest.set(size)
            found.set(i)
        return found.get()

    def eliminate(self, first: Operand, width: Operand, j: Operand) -> None:
        """With column j of the panel."""
        function, column, k = self.function, self.column(j), first + j
        function.store(self.pivots.offset(k, I32), ((other := self.pivot(column, k)) + 1).to(I32))

        def swap(a: Operand, b: Operand, index: Like, type: Type) -> None:
            x, y = self.get(a, index, type), self.get(b, index, type)
            self.put(a, index, y)
            self.put(b, index, x)

        with function.when(other.ne(k)):
            _sweep(function, self.vector, k - k, self.columns, lambda *at: swap(self.row(k), self.row(other), *at))
            with function.loop(0, width) as c:
                swap(
                    self.column(c).offset(k, self.element), self.column(c).offset(other, self.element), 0, self.element
                )
        with function.when((divisor := self.get(column, k)).ne(0)):
            self.divide(column, divisor, k + 1, self.rows)
        with function.loop(j + 1, width) as c:
            self.subtract(self.column(c), [(self.get(self.column(c), k), column)], k + 1, self.rows)

    def write(self) -> None:
        function, steps = self.function, self.rows.min(self.columns)
        with function.loop(0, steps, _PANEL) as first:
            end = first + (width := (steps - first).min(_PANEL))
            with function.loop(first, self.rows) as i, function.loop(0, width) as j:
                self.put(self.column(j), i, self.get(self.row(i), first + j))
            with function.loop(0, width) as j:
                self.eliminate(first, width, j)
            with function.loop(first, self.rows) as i, function.loop(0, width) as j:
                self.put(self.row(i), first + j, self.get(self.column(j), i))
            with function.loop(first + 1, end) as i, function.loop(first, i) as k:
                self.subtract(self.row(i), [(self.get(self.row(i), k), self.row(k))], end, self.columns)
            # After a narrow panel no row is left, or no column.
            with function.when(end < self.columns), function.loop(end, self.rows) as i:
                terms = [(self.get(self.row(i), first + c), self.row(first + c)) for c in range(_PANEL)]
                self.subtract(self.row(i), terms, end, self.columns)


def _define_cholesky(module: Module, vector: Type) -> None:
    """cholesky(matrix, side), on the lower triangle. Unless it is positive definite, the last entry ends as NaN."""
    lines = _Lines(function := module.function("cholesky", None, [PTR, I64]), vector)
    (matrix, side), rest = function.parameters, function.variable(lines.element)
    with function.loop(0, side) as j, function.loop(j, side) as i:
        row, above = (matrix.offset(k * side, lines.element) for k in (i, j))
        rest.set(lines.get(row, j))
        with function.loop(0, j) as k:
            rest.set((-lines.get(row, k)).intrinsic("fmuladd", lines.get(above, k), rest.get()))
        with function.when(i.eq(j)):
            lines.put(row, j, (rest.get() > 0).select(rest.get().intrinsic("sqrt"), math.nan))
        with function.when(i.ne(j)):
            lines.put(row, j, rest.get() / lines.get(above, j))


def _define_substitute(module: Module, vector: Type) -> None:
    """substitute(triangle, its strides, side, right-hand sides, their columns, whether lower, whether unit)"""
    lines = _Lines(function := module.function("substitute", None, [PTR, I64, I64, I64, PTR, I64, I64, I64]), vector)
    triangle, down, across, side, x, columns, is_lower, is_unit = function.parameters
    zero = function.operand(0, I64)

    def in_turn(step: Operand) -> Operand:
        return is_lower.ne(0).select(step, side - 1 - step)

    for width, is_it in (zero + 1, columns.eq(1)), (columns, columns.ne(1)):  # One column needs no loops of its own.
        with function.when(is_it), function.loop(0, side) as step:
            solved = x.offset((j := in_turn(step)) * width, lines.element)
            with function.when(is_unit.eq(0)):
                lines.divide(solved, lines.get(triangle, j * (down + across)), zero, width)
            with function.loop(step + 1, side) as later:
                factor = lines.get(triangle, (i := in_turn(later)) * down + j * across)
                lines.subtract(x.offset(i * width, lines.element), [(factor, solved)], zero, width)


def definition(element: Type, register_bytes: int) -> Module:
    module, vector = Module(), element.times(8 * register_bytes // element.bits)
    _Lu(module, vector).write()
    _define_cholesky(module, vector)
    _define_substitute(module, vector)
    return module
