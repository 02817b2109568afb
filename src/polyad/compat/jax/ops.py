"""`jax.ops`: reductions over the rows that share a number. In polyad these are written `x.at[ids].add(rows)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.lax.data_sizes import size_to_hold

__all__ = ["segment_max", "segment_min", "segment_prod", "segment_sum"]


def _by_segment(update: str, empty: Callable[[Any], Any]) -> Callable[..., Array]:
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
        start = pnp.full((count, *data.shape[ids.ndim :]), empty(data.dtype), data.dtype)
        result: Array = getattr(start.at[ids], update)(data, mode=mode or "drop", wrap_negative_indices=False)
        return result

    return reduce


def _extreme(dtype: Any, sign: int) -> Any:
    if dtypes.kind(dtype) in "iu":
        return pnp.iinfo(dtype).max if sign > 0 else pnp.iinfo(dtype).min
    return sign > 0 if dtype == dtypes.BOOL else sign * pnp.inf


segment_sum, segment_prod = _by_segment("add", lambda _: 0), _by_segment("multiply", lambda _: 1)
segment_min = _by_segment("min", lambda dtype: _extreme(dtype, 1))
segment_max = _by_segment("max", lambda dtype: _extreme(dtype, -1))
