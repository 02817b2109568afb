"""Running the coloured passes, and picking the entries out of their results, as one compiled program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace

import numpy as np

from polyad.control.scan import loop_over_examples
from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Batched, Dual
from polyad.core.program import Program
from polyad.core.staging import replay, stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value
from polyad.ir.expressions import DType
from polyad.primitives.elementwise import convert, eq
from polyad.primitives.gather import taken
from polyad.primitives.markers import Seed, Settle
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import Embed, concatenate
from polyad.primitives.views import Iota, flat, mapped, tangent_of, zeros
from polyad.shapes.polynomial import Dim
from polyad.sparse.colouring import Passes, count
from polyad.transforms.batch import replay_batched, stage_example
from polyad.transforms.jvp import jvp
from polyad.transforms.linearize import linearize
from polyad.transforms.transpose import pull_back

# Up to this many passes run side by side. More take turns, so that memory does not grow with them.
MOST_BATCHED = 32


def _images(apply: Callable[[Value], Value], colours: Value, total: Dim, dtype: np.dtype[np.generic]) -> Value:
    """A linear map applied to the indicator of each colour, as one vector."""
    seeded = lambda colour: [Settle()(apply(Seed()(convert(eq(colours, colour), dtype))))]
    program, inputs = stage_example(seeded, [Batched(Iota(total, colours.dtype)(), True)])
    if isinstance(total, int) and total <= MOST_BATCHED:
        images = mapped(total, replay_batched(program, total, inputs)[0])
    else:
        (images,) = loop_over_examples(program, total, inputs)
    return flat(images)


def narrow(numbers: NDArray) -> NDArray:
    """In the smallest type that holds them, since they are read on every call."""
    return numbers.astype(np.min_scalar_type(-2 - int(numbers.max(initial=0))))


def pulled_back(program: Program, inputs: Sequence[Value]) -> list[Value]:
    """Any one reverse pass."""
    *fixed, x = inputs
    (y,), _, (linear, residuals) = linearize(lambda x: [reduce_sum(replay(program, [*fixed, x])[0], [0])], [x])
    return pull_back(linear, residuals, [x.type], [y][: len(linear.outputs)])


def _dtype(program: Program) -> DType:
    return dtypes.promote(program.inputs[-1].type[1:], program.output_types[0][1:])[0]


def entries(program: Program, totals: tuple[Dim, Dim], *operands: Value) -> Value:
    """The entries of the Jacobian of a program's one output, a vector, with respect to its last input, another.

    The operands are the tables of `Passes`, which have so many colours, and then the inputs.
    """
    forward, reverse, places, *fixed, x = operands

    def function(x: Value) -> list[Value]:
        (y,) = replay(program, [*fixed, x])  # Its size may be bound by an integer argument.
        return [y if y.shape == reverse.shape else Embed((0,), reverse.shape, (1,))(y)]

    parts = []
    if totals[0] != 0:
        push = lambda seed: tangent_of(jvp(function, [Dual(x, seed)])[0])
        parts.append(_images(push, forward, totals[0], x.dtype))
    if totals[1] != 0:
        (y,), _, (linear, residuals) = linearize(function, [x])
        pull = lambda seed: pull_back(linear, residuals, [x.type], [seed][: len(linear.outputs)])[0]
        parts.append(_images(pull, reverse, totals[1], y.dtype))
    if not parts:
        return zeros(ArrayType(places.shape, _dtype(program)))
    return taken(concatenate([convert(part, _dtype(program)) for part in parts], 0), places)


class Entries:
    """`entries`, compiled for one colouring."""

    def __init__(self, program: Program, passes: Passes) -> None:
        self._tables, totals = list(map(narrow, passes)), (count(passes.forward), count(passes.reverse))
        types = [*(ArrayType(table.shape, table.dtype) for table in self._tables), *program.input_types]
        run = lambda *operands: [entries(program, totals, *operands)]
        self.dtype, self._program = _dtype(program), stage_closed(run, types) if len(passes.places) else None

    def replayed(self, arrays: Sequence[NDArray]) -> Value:
        """Step by step in the current trace, for `debug_nans`."""
        if self._program is None:
            return Concrete(self(arrays))
        given = zip([*self._tables, *arrays], self._program.input_types, strict=True)
        return replay(self._program, [Concrete(np.array(x), type.weak) for x, type in given])[0]

    def __call__(self, arrays: Sequence[NDArray]) -> NDArray:
        if self._program is None:
            return np.zeros(0, self.dtype)
        (result,) = hooks.run_program(self._program, [*self._tables, *arrays])
        # No `Array` will ever hold it, so its caller may write to it.
        writable = result.__array_interface__ | {"data": (result.ctypes.data, False)}
        return np.asarray(SimpleNamespace(__array_interface__=writable, owner=result))
