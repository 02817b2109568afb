"""A primitive on stacks of matrices that calls LAPACK, and what the modules here share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from polyad.control.cond import Cond
from polyad.control.derived import Derived, types_of
from polyad.core import dtypes
from polyad.core.staging import stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value
from polyad.ir.expressions import DType
from polyad.ir.tensors import Routine, Tensor, perform
from polyad.primitives.elementwise import convert
from polyad.primitives.views import ints
from polyad.shapes.polynomial import Dim, Shape

# Outside `jit`, a formula takes a NumPy call per operation, and LAPACK a Python call per matrix.
_LEAST_UNROLLED_BATCH = 64


class Lapack(Derived):
    """A routine of the back end, named as the primitive is. Small matrices of constant size may have a formula.

    Where the routine fails, floats are NaN. If an operand is empty, matrices are the identity. In both cases,
    pivots and permutations count from 0.
    """

    # The longest side for which `formula` is used.
    unrolled: ClassVar[int] = 0
    # Whether a matrix with an infinity or a NaN fails at once. An iteration may never end on one.
    finite_only: ClassVar[bool] = False

    def reference(self, *matrices: Any, **_: Any) -> Sequence[Any] | None:
        """The results for one example, by SciPy, or None if that fails."""
        raise NotImplementedError

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        batch = operands[0].shape[:-2]
        if is_small(operands[0].shape, self.unrolled) and math.prod(batch) >= _LEAST_UNROLLED_BATCH:
            return super().evaluate(*operands)
        results = [np.empty(ints(type.shape), type.dtype) for type in self.infer(*types_of(operands))]
        for index in np.ndindex(batch):
            matrices = [x[index] for x in operands]
            empty = not all(x.size for x in matrices)
            found = None if empty else self._attempt(matrices)
            for position, result in enumerate(results):
                result[index] = _stand_in(result[index], empty) if found is None else found[position]
        return results

    def _attempt(self, matrices: Sequence[NDArray]) -> Sequence[Any] | None:
        if self.finite_only and not np.isfinite(abs(matrices[0].real) + abs(matrices[0].imag)).all():
            return None
        try:
            return self.reference(*matrices)
        except np.linalg.LinAlgError:
            return None

    def lower(self, *operands: Tensor) -> list[Tensor]:
        if is_small(operands[0].shape, self.unrolled):
            return super().lower(*operands)
        results = [Tensor(type.shape, type.dtype) for type in self.infer(*types_of(operands))]
        return perform(Routine(list(operands), results, self.name, tuple(self.parameters.values())))


class LikeOperand:
    """For a primitive whose one result has the shape and dtype of its first operand."""

    def infer(self, *operands: ArrayType) -> list[ArrayType]:
        return [operands[0]._replace(weak=False)]


def _stand_in(like: NDArray, empty: bool) -> Any:
    if like.dtype.kind == "i":
        return np.arange(len(like))
    if empty:
        return np.eye(*like.shape) if like.ndim == 2 else 0
    return complex(math.nan, math.nan) if like.dtype.kind == "c" else math.nan


def is_small(shape: Shape, most: int) -> bool:
    return all(isinstance(side, int) and 0 < side <= most for side in shape[-2:])


def stacked(like: ArrayType, *shape: Dim, dtype: DType | None = None) -> ArrayType:
    """The type that has an array of this shape for each matrix of `like`."""
    return ArrayType((*like.shape[:-2], *shape), like.dtype if dtype is None else dtype)


def scipy_linalg() -> Any:
    import scipy.linalg  # Slow to import, and small matrices do without it.

    return scipy.linalg


def lapack(name: str, *arrays: NDArray, **options: Any) -> Any:
    """Call SciPy's wrapper of a routine, given its name without the letter for the dtype."""
    return scipy_linalg().get_lapack_funcs(name, dtype=arrays[0].dtype)(*arrays, **options)


def unless(condition: Value, usual: Value, rare: Callable[..., Value], *operands: Value) -> Value:
    """`usual`, or if the scalar `condition` holds, `rare(usual, *operands)`. It is for use in formulas."""
    if isinstance(condition, Concrete):
        return rare(usual, *operands) if condition.data else usual
    types = [x.type for x in (usual, *operands)]
    branches = stage_closed(lambda *values: values[:1], types), stage_closed(lambda *values: [rare(*values)], types)
    return Cond(branches).bind(convert(condition, dtypes.INT64), usual, *operands)[0]
