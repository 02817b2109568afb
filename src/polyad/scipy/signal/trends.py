"""Removing the mean, or the straight line of least squares, from a signal."""

from __future__ import annotations

from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy.arguments import check_choice, dims, refuse, require_at_least
from polyad.numpy.creation import common


def _without_line(x: Array) -> Array:
    """Along the last axis. Times that are centred are orthogonal to a constant, so the two fits are separate."""
    times = pnp.arange(x.shape[-1], dtype=pnp.finfo(x.dtype).dtype)
    times, centred = times - pnp.mean(times), x - pnp.mean(x, -1, keepdims=True)
    spread = pnp.sum(times * times)
    return centred - pnp.sum(centred * times, -1, keepdims=True) / pnp.where(spread > 0, spread, 1) * times


@boundary
def detrend(data: Any, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: Any = None) -> Array:
    """The data less their mean ("constant"), or less a line for each piece between the indices `bp` ("linear")."""
    check_choice("detrend", "type", type, ("linear", "constant"))
    refuse("detrend", overwrite_data=overwrite_data or None)
    (x,) = common(data, inexact=True)
    if type == "constant":
        return x - pnp.mean(x, axis, keepdims=True)
    moved = pnp.moveaxis(pnp.astype(x, pnp.promote_types(x.dtype, pnp.float32)), axis, -1)
    starts = sorted({0, *np.ravel(bp).tolist()})
    message = f"detrend: the breakpoints {bp} must lie between 0 and the length of the data, {dims(moved)[-1]}"
    require_at_least(starts[0], 0, message)
    require_at_least(dims(moved)[-1], starts[-1], message)
    pieces = [_without_line(moved[..., start:stop]) for start, stop in zip(starts, [*starts[1:], None], strict=True)]
    return pnp.astype(pnp.moveaxis(pnp.concatenate(pieces, -1), -1, axis), x.dtype)
