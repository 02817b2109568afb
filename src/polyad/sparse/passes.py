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
from polyad.primitives.elementwise import convert, eq
from polyad.primitives.gather import Gather
from polyad.primitives.markers import Seed, Settle
from polyad.primitives.slicing import Embed, concatenate
from polyad.primitives.views import Iota, mapped, reshape, tangent_of
from polyad.shapes.polynomial import product
from polyad.sparse.colouring import Passes, count
from polyad.transforms.batch import replay_batched, stage_example
from polyad.transforms.jvp import jvp
from polyad.transforms.linearize import linearize
from polyad.transforms.transpose import pull_back

# Up to this many passes run side by side. More take turns, so that memory does not grow with them.
MOST_BATCHED = 32


def _images(apply: Callable[[Value], Value], colours: Value, total: int, dtype: np.dtype[np.generic]) -> Value:
    """A linear map applied to the indicator of each colour, as one vector."""
    seeded = lambda colour: [Settle()(apply(Seed()(convert(eq(colours, colour), dtype))))]
    program, inputs = stage_example(seeded, [Batched(Iota(total, colours.dtype)(), True)])
    if total <= MOST_BATCHED:
        images = mapped(total, replay_batched(program, total, inputs)[0])
    else:
        (images,) = loop_over_examples(program, total, inputs)
    return reshape(images, (product(images.shape),))


def _narrow(numbers: NDArray) -> NDArray:
    """In the smallest type that holds them, since they are read on every call."""
    return numbers.astype(np.min_scalar_type(-2 - int(numbers.max(initial=0))))


class Entries:
    """The entries of the Jacobian of a program's one output, a vector, with respect to its last input, another."""

    def __init__(self, program: Program, passes: Passes) -> None:
        self._tables = list(map(_narrow, passes))
        height, dtype = len(passes.reverse), dtypes.promote(program.inputs[-1].type[1:], program.output_types[0][1:])[0]

        def entries(forward: Value, reverse: Value, places: Value, *inputs: Value) -> list[Value]:
            *fixed, x = inputs

            def function(x: Value) -> list[Value]:
                (y,) = replay(program, [*fixed, x])  # Its size may be bound by an integer argument.
                return [y if y.shape == (height,) else Embed((0,), (height,), (1,))(y)]

            parts = []
            if total := count(passes.forward):
                push = lambda seed: tangent_of(jvp(function, [Dual(x, seed)])[0])
                parts.append(_images(push, forward, total, x.dtype))
            if total := count(passes.reverse):
                (y,), _, (linear, residuals) = linearize(function, [x])
                pull = lambda seed: pull_back(linear, residuals, [x.type], [seed])[0]
                parts.append(_images(pull, reverse, total, y.dtype))
            results = concatenate([convert(part, dtype) for part in parts], 0)
            return [reshape(Gather((0,), (1,))(results, convert(places, dtypes.INT64)), places.shape)]

        types = [*(ArrayType(table.shape, table.dtype) for table in self._tables), *program.input_types]
        self.dtype, self._program = dtype, stage_closed(entries, types) if len(passes.places) else None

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
