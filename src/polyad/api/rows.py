"""Going through the rows of `Ragged` arrays, and gathering results of different lengths into one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

from polyad.api.ragged import Ragged, assembled, checked, starts_of
from polyad.control.higher_order import merge
from polyad.control.scan import Map
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.dead_code import prune
from polyad.core.lists import chop, opposite
from polyad.core.primitive import Batched, Effect
from polyad.core.program import Program
from polyad.core.size import size_value
from polyad.core.staging import replay, stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.arithmetic import maximum
from polyad.primitives.checks import bind_size
from polyad.primitives.elementwise import convert
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.views import full, mapped
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, symbols_of
from polyad.transforms.batch import replay_batched
from polyad.transforms.partial_eval import silenced_program
from polyad.trees import Structure


def is_ragged(x: Any) -> bool:
    return isinstance(x, Ragged)


def holds_ragged(structure: Structure) -> bool:
    return any(entry.type is Ragged for path in structure.accessors() for entry in path)


class Rows:
    """The `Ragged` operands of one loop. The loop runs along `arrays`: a start and a length for each row."""

    def __init__(self, operands: Sequence[Ragged]) -> None:
        self._parts = [checked(rows.values, rows.lengths) for rows in operands]
        # Operands with the very same lengths get rows of the very same size.
        self._totals = {lengths: values.shape[0] for values, lengths in self._parts}
        self.arrays = [x for lengths in self._totals for x in (starts_of(lengths), lengths)]
        self.layouts: dict[Dim, tuple[Value, Dim]] = {}  # For each row's size, all the lengths and their sum.

    def current(self, slices: Sequence[Value]) -> list[Value]:
        """The row of each operand, given this trip's slices of `arrays`."""
        windows = {}
        for (lengths, total), start, length in zip(self._totals.items(), slices[::2], slices[1::2], strict=True):
            size = bind_size(maximum(length, 0), "length")
            windows[lengths], self.layouts[size] = (start, size), (lengths, total)
        return [
            Gather((0,), (windows[lengths][1], *values.shape[1:]))(values, windows[lengths][0])
            for values, lengths in self._parts
        ]


def ragged_outputs(program: Program) -> list[bool]:
    """Which outputs of one example's program have a leading size of that example's own."""
    own = program.bound_symbols
    for type in program.output_types:
        if not own.isdisjoint(symbols_of(*type.shape[1:])):
            raise ShapeError(
                f"vmap: a result has type {type}, whose size differs between examples on an axis that is not the "
                "first. Only the leading axis can be ragged: transpose the result, or reduce or pad it."
            )
    return [not own.isdisjoint(symbols_of(*type.shape)) for type in program.output_types]


def _lengths(program: Program, sizes: Sequence[Dim], count: Dim, inputs: Sequence[Batched]) -> list[Value]:
    """Each of the sizes for every example, by running only as much of the program as they need."""
    if program.effect is Effect.READS:
        raise TypeError("vmap: a function that reads input cannot give results of different lengths")
    positions = [[type.shape[:1] for type in program.output_types].index((size,)) for size in sizes]
    quiet = silenced_program(program)

    def measure(*values: Value) -> list[Value]:
        outputs = replay(quiet, values)
        return [size_value(outputs[position].shape[0]) for position in positions]

    measured = replay_batched(prune(stage_closed(measure, program.input_types)), count, inputs)
    return [convert(mapped(count, lengths), dtypes.INT64) for lengths in measured]


def map_to_ragged(
    program: Program, count: Dim, inputs: Sequence[Batched], known: dict[Dim, tuple[Value, Dim]]
) -> list[Batched | Ragged]:
    """Run the program for each example. The shared inputs come first, and `known` is as `Rows.layouts`.

    Once the lengths are known, each trip adds its row into one array that starts as -0.0, which changes no bit.
    """
    ragged = ragged_outputs(program)
    types = list(compress(program.output_types, ragged))
    layouts = dict(known)
    if unknown := list(dict.fromkeys(type.shape[0] for type in types if type.shape[0] not in known)):
        for size, lengths in zip(unknown, _lengths(program, unknown, count, inputs), strict=True):
            layouts[size] = lengths, bind_size(reduce_sum(lengths, [0]), "total")
    every = [layouts[type.shape[0]] for type in types]
    addable = [dtypes.INT32 if type.dtype == dtypes.BOOL else type.dtype for type in types]
    initial = [
        full(ArrayType((total, *type.shape[1:]), dtype, type.weak), -0j if dtype.kind == "c" else -0.0)
        for type, dtype, (_, total) in zip(types, addable, every, strict=True)
    ]
    shared, sliced = ([x.value for x in inputs if x.mapped == flag] for flag in (False, True))

    def trip(*values: Value) -> list[Value]:
        constants, sums, starts, slices = chop(values, len(shared), len(types), len(types))
        outputs = replay(program, constants + slices)
        return [
            Scatter("add", (0,))(total, convert(row, total.dtype, total.type.weak), start)
            for total, row, start in zip(sums, compress(outputs, ragged), starts, strict=True)
        ] + list(compress(outputs, opposite(ragged)))

    constants, slices = chop(program.input_types, len(shared))
    index = ArrayType((), dtypes.INT64)
    body = stage_closed(trip, [*constants, *(x.type for x in initial), *[index] * len(types), *slices])
    starts = [starts_of(lengths) for lengths, _ in every]
    joined, stacked = chop(
        Map(body, len(shared), len(types), count).run(*shared, *initial, *starts, *sliced), len(types)
    )
    rows: list[Batched | Ragged] = [
        assembled(Array(convert(values, type.dtype, type.weak)), Array(lengths))
        for values, type, (lengths, _) in zip(joined, types, every, strict=True)
    ]
    return merge(ragged, [Batched(x, True) for x in stacked], rows)
