"""Arrays that a function takes apart, as a coupling layer does, and putting them back together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program, Term
from polyad.core.size import SizeValue
from polyad.core.staging import Environment, restaged
from polyad.core.types import ArrayType
from polyad.core.values import Literal, Value
from polyad.primitives.checks import check
from polyad.primitives.elementwise import Scalar, ne
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.slicing import Slice, concatenate, slice_axis
from polyad.primitives.support import replaced
from polyad.primitives.views import full, zeros
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, estimate, product
from polyad.transforms.transpose import Sum, total_of

# A selection, with its result and then its indices.
Piece = tuple[Primitive, Sequence[Value]]


def _apart(a: Primitive, b: Primitive) -> bool:
    """Whether these are slices with no element in common."""
    if not (isinstance(a, Slice) and isinstance(b, Slice)):
        return False
    for axis in range(len(a.shape)):
        gap, stride = b.starts[axis] - a.starts[axis], a.strides[axis]
        if isinstance(gap, int) and stride == b.strides[axis] and gap % stride:
            return True
        if at_least(gap, stride * (a.shape[axis] - 1) + 1) or at_least(-gap, b.strides[axis] * (b.shape[axis] - 1) + 1):
            return True
    return False


def part_of(wanted: Slice, pieces: Sequence[Piece]) -> Value | None:
    """A slice, from a larger one that holds it."""
    for larger, (piece, *_) in pieces:
        if isinstance(larger, Slice) and set(larger.strides) == {1}:
            starts = tuple(a - b for a, b in zip(wanted.starts, larger.starts, strict=True))
            axes = zip(starts, wanted.shape, wanted.strides, larger.shape, strict=True)
            if all(at_least(a, 0) and at_least(room, a + step * (n - 1) + 1) for a, n, step, room in axes):
                return Slice(starts, wanted.shape, wanted.strides)(piece)
    return None


def with_updates_as_joins(program: Program) -> Program:
    """Write `x.at[a:b].add(w)` as the join of `x[:a]`, `x[a:b] + w` and `x[b:]`, which shows what it leaves alone."""
    fixed: dict[Term, Dim] = {made[0]: p.size for p, _, made, _ in program.equations if isinstance(p, SizeValue)}

    def joined(scatter: Scatter, start: Term, x: Value, window: Value, *_: Value) -> Value | None:
        first, (axis,) = int(start.data) if isinstance(start, Literal) else fixed.get(start), scatter.axes
        if first is None or replaced(x.shape, axis, window.shape[axis]) != window.shape:
            return None
        last = first + window.shape[axis]
        if not (at_least(first, 0) and at_least(x.shape[axis], last)):
            return None
        if scatter.combine:
            window = Scalar(scatter.combine)(slice_axis(x, axis, first, last - first), window)
        parts = slice_axis(x, axis, 0, first), window, slice_axis(x, axis, last, x.shape[axis] - last)
        return concatenate([part for part in parts if part.shape[axis] != 0], axis)

    def as_join(environment: Environment, equation: Equation) -> list[Value] | None:
        primitive, operands, _, _ = equation
        if not isinstance(primitive, Scatter) or len(operands) != 3 or operands[2].type.shape:
            return None
        whole = joined(primitive, operands[2], *environment.operands(equation))
        return None if whole is None else [whole]

    has_updates = any(isinstance(equation.primitive, Scatter) for equation in program.equations)
    return restaged(program, as_join) if has_updates and not program.bound_symbols else program


def _placed(type: ArrayType, pieces: Sequence[Piece], ones: bool = False) -> Value:
    total = Sum(type)
    for primitive, (piece, *indices) in pieces:
        primitive.transpose(full(type.with_shape(piece.shape), 1) if ones else piece, total, *indices)
    return total_of(total)


def _tiling(type: ArrayType, pieces: Sequence[Piece]) -> list[Piece] | None:
    """The pieces without any slice that overlaps an earlier one, if they then have as many elements as the array."""
    chosen: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: not isinstance(piece[0], Slice)):
        if not isinstance(piece[0], Slice) or all(_apart(piece[0], other) for other, _ in chosen):
            chosen.append(piece)
    spare = sum(product(piece.shape) for _, (piece, *_) in chosen) - product(type.shape)
    return chosen if chosen and at_least(spare, 0) and at_least(0, spare) else None


def assembled(type: ArrayType, pieces: Sequence[Piece], error: type[Exception]) -> Value | None:
    """The array, if the pieces have as many elements. Unless they plainly tile it, that is checked when it runs."""
    largest_first = sorted(pieces, key=lambda piece: -estimate(*piece[1][0].shape))
    if not (chosen := _tiling(type, pieces) or _tiling(type, largest_first)):
        return None
    if not all(isinstance(primitive, Slice) for primitive, _ in chosen):
        counts = _placed(ArrayType(type.shape, dtypes.INT64), chosen, ones=True)
        message = "cannot invert indexing that is no permutation: it takes an element {0} times"
        check(ne(counts, 1), counts, error, message)
    return _placed(type, chosen)


def written(scatter: Scatter, windows: ArrayType, y: Value, starts: Sequence[Value], error: type[Exception]) -> Value:
    """The windows that a scatter wrote into `y`. It is checked when it runs that none was dropped or overwritten."""
    gather, add = Gather(scatter.axes, windows.shape[starts[0].ndim :]), replace(scatter, combine="add", distinct=False)
    writes = add(zeros(ArrayType(y.shape, dtypes.INT64)), full(ArrayType(windows.shape, dtypes.INT64), 1), *starts)
    counts = gather(writes, *starts)
    check(ne(counts, 1), counts, error, "cannot invert an update that is no permutation: a place gets {0} values")
    return gather(y, *starts)
