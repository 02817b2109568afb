"""Sorting the entries of a sparse matrix by row or by column, by counting. That takes linear time."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Batched, Primitive
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType, witness_type
from polyad.core.values import NDArray, Value
from polyad.custom.rules import WithRules
from polyad.ir.expressions import apply, as_index, constant, convert, holds, index_value
from polyad.ir.tensors import Branch, Tensor, building, perform
from polyad.linalg.sparse_rows import INDEX, filled, for_every_size, loop, scalar, updated
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.sorting import Argsort
from polyad.primitives.views import witness
from polyad.shapes.polynomial import Dim, Symbol

# With more counters than this for each key, as for hashed features, a comparison sort takes less time and memory.
_COUNTERS_PER_KEY = 8
# Outside `jit`, fewer keys than this are left to NumPy, so that nothing is compiled for them.
LEAST_COMPILED = 20_000


@dataclass(frozen=True)
class CountingOrder(WithRules):
    """The stable order of keys from 0 up to the size of a witness. With others it is some permutation."""

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        if operands[0].size < LEAST_COMPILED:
            return [np.argsort(operands[0], kind="stable")]
        return hooks.run_program(for_every_size(_in_general), [*operands, operands[1]])

    def batch(self, size: Dim, keys: Batched, _: Batched) -> list[Batched]:
        return [Batched(Argsort(keys.value.shape[-1])(keys.value), keys.mapped)]

    def lower(self, *operands: Tensor) -> list[Tensor]:
        keys, (count,), size = operands[-2], operands[-2].shape, operands[-1].shape[0]
        with building([]) as comparing:
            comparing.results = [Argsort(count).lower(keys)]
        with building([]) as counting:
            counting.results = [_by_counting(keys, size)]
        choice = scalar(convert(holds(_COUNTERS_PER_KEY * count - size), dtypes.INT64))
        return perform(Branch([choice], [Tensor((count,), dtypes.INT64)], [comparing, counting]))


def _by_counting(keys: Tensor, size: Dim) -> Tensor:
    def counter(k: Dim) -> tuple[Dim]:
        """All that are out of range share the last."""
        return (
            as_index(apply("min", convert(convert(keys[k,], np.dtype(np.uint32)), dtypes.INT64), index_value(size))),
        )

    def place(k: Dim, free: Tensor, order: Tensor) -> list[Tensor]:
        at = scalar(free[counter(k)])[()]
        return [
            updated(free, (), lambda: (counter(k), at + 1), None),
            updated(order, (), lambda: ((as_index(at),), index_value(k)), None),
        ]

    counts = updated(filled((size + 1,), INDEX), keys.shape, lambda k: (counter(k), constant(1, INDEX)), "add")
    starts = Cumulative("add", 0, exclusive=True).lower(counts)
    return loop(keys.shape[0], [starts, filled(keys.shape, dtypes.INT64)], place)[1]


@functools.lru_cache(1 << 6)
def _for_sizes(count: Dim, size: Dim) -> CountingOrder:
    types = ArrayType((count,), INDEX), witness_type(size)
    return CountingOrder(stage_closed(lambda keys, _: [Argsort(count)(keys)], types))


def _in_general() -> tuple[Primitive, list[ArrayType], Dim]:
    primitive = _for_sizes(Symbol("keys"), size := Symbol("size"))
    return primitive, primitive.program.input_types, size


def counting_order(keys: Value, size: Dim) -> Value:
    return _for_sizes(keys.shape[0], size)(keys, witness(size))
