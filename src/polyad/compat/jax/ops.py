"""`jax.ops`: reductions over the rows that share a number. In polyad these are written `x.at[ids].add(rows)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array, as_value
from polyad.lax.data_sizes import size_to_hold
from polyad.primitives.combiners import numpy_identity

__all__ = ["segment_max", "segment_min", "segment_prod", "segment_sum"]


def _by_segment(update: str, combine: str) -> Callable[..., Array]:
    def reduce(
        data: Any,
        segment_ids: Any,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: Any = None,
    ) -> Array:
        """Row k combines the rows of `data` whose id is k. By default, ids out of range are dropped."""
        data, ids = pnp.asarray(data), pnp.asarray(segment_ids)
        count = size_to_hold(as_value(ids)) if num_segments is None else num_segments
        start = pnp.full((count, *data.shape[ids.ndim :]), numpy_identity(combine, data.dtype), data.dtype)
        result: Array = getattr(start.at[ids], update)(data, mode=mode or "drop", wrap_negative_indices=False)
        return result

    return reduce


segment_sum, segment_prod = _by_segment("add", "add"), _by_segment("multiply", "mul")
segment_min, segment_max = _by_segment("min", "min"), _by_segment("max", "max")
