"""Branches whose results have sizes that depend on data.

No size can leave a `Cond`. So such a branch is cut wherever it binds one that must, and each piece is a `Cond` of its
own. A piece ends by giving the count, which is 0 if the branch is not taken, and the size is bound outside. The last
pieces of all branches make one `Cond`, whose results have the sizes of the branch that is taken.

    cond(p, lambda: x[x > 0], lambda: x)

    mask, count = cond(p, lambda: (m := x > 0, sum(m)), lambda: (zeros, 0))
    k, size = bind(count), bind(count if p else n)
    cond(p, lambda: x[mask] as [size], lambda: x as [size])

Every equation still runs once and in order, and the transformations see only ordinary branches.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from polyad.control.cond import Cond
from polyad.control.higher_order import sharing_constants
from polyad.core import dtypes
from polyad.core.program import Equation, Program, Term, free_variables, symbols_in
from polyad.core.size import size_value
from polyad.core.staging import Closure, Environment, replay, stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.checks import BindSize, bind_size
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.slicing import Embed
from polyad.primitives.views import zeros
from polyad.shapes.atoms import maximum
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Shape


def _resized(values: Sequence[Value], shapes: Sequence[Shape]) -> list[Value]:
    """The values under other names for their sizes, which are equal whenever this runs."""
    pairs = zip(values, shapes, strict=True)
    return [x if x.shape == shape else Embed((0,) * x.ndim, shape, (1,) * x.ndim)(x) for x, shape in pairs]


def _cuts(branch: Program) -> list[int]:
    """The equations that bind a size of a result, or one that is still in use after such an equation."""
    leaving, cuts = set(symbols_in(branch.outputs)), []
    used_later = set(leaving)
    for position, equation in reversed(list(enumerate(branch.equations))):
        if equation.primitive.binds in leaving:
            if not isinstance(equation.primitive, BindSize):
                raise ShapeError(
                    f"a branch cannot find the size of its result between the forward and the backward pass of the "
                    f"loop at {equation.line}. Take that derivative outside the branch."
                )
            cuts.append(position)
            leaving |= used_later
        used_later |= equation.symbols | symbols_in(equation.operands)
    return cuts[::-1]


class _Pieces(Environment):
    """A branch that has run up to its last cut, if it is `taken`."""

    def __init__(self, branch: Program, operands: Sequence[Value], taken: Value) -> None:
        super().__init__()
        self.values.update(zip(branch.inputs, operands, strict=True))
        self.outputs, start = branch.outputs, 0
        for cut in _cuts(branch):
            handed = [var for var in free_variables(branch.equations[cut:], branch.outputs) if var not in self.values]
            # A size such as k - 1 may be negative if the branch is not taken.
            shapes = [tuple(maximum(size, 0) for size in self.shape(var)) for var in handed]
            piece, given = self.piece(branch.equations[start:cut], handed, shapes)
            self.values.update(zip(handed, _if_taken(taken, piece, given), strict=True))
            self.run(branch.equations[cut])
            start = cut + 1
        self.rest = branch.equations[start:]

    def shape(self, term: Term) -> Shape:
        return term.type.with_sizes(self.sizes).shape

    def piece(self, equations: Sequence[Equation], outputs: Sequence[Term], shapes: Sequence[Shape]) -> Closure:
        inputs = free_variables(equations, outputs)
        program, given = Program(inputs, tuple(equations), tuple(outputs)), [self[var] for var in inputs]

        def run(*values: Value) -> list[Value]:
            return _resized(replay(program, _resized(values, list(map(self.shape, inputs))), self.sizes), shapes)

        # One value may stand for several variables, and is handed over once.
        distinct = list(dict.fromkeys(given))
        places = list(map(distinct.index, given))
        return Closure(stage_closed(lambda *xs: run(*(xs[k] for k in places)), [x.type for x in distinct]), distinct)


def _if_taken(taken: Value, piece: Program, operands: Sequence[Value]) -> list[Value]:
    def nothing(*_: Value) -> list[Value]:
        return list(map(zeros, piece.output_types))

    return Cond((stage_closed(nothing, piece.input_types), piece)).bind(taken, *operands)


def last_pieces(
    branches: Sequence[Program], index: Value, operands: Sequence[Value], open_axes: Sequence[Sequence[bool]]
) -> tuple[list[Program], list[Value]]:
    """Run the branch that is taken until its sizes are bound. Gives what is left of each, and the operands of those.

    `open_axes` says, for each result, on which axes the branches may differ.
    """
    taken = [eq(index, k) for k in range(len(branches))]
    started = [_Pieces(b, operands, convert(flag, dtypes.INT64)) for b, flag in zip(branches, taken, strict=True)]

    @functools.cache
    def size_of(is_open: bool, *sizes: Dim) -> Dim:
        if not is_open:
            return sizes[0]
        count = zeros(ArrayType((), dtypes.INT64))
        for flag, size in zip(taken, sizes, strict=True):
            count = select(flag, size_value(size), count)
        return bind_size(count, "size")

    rows = (map(branch.shape, branch.outputs) for branch in started)
    shapes = [tuple(map(size_of, *column)) for column in zip(open_axes, *rows, strict=True)]
    return sharing_constants([branch.piece(branch.rest, branch.outputs, shapes) for branch in started])
