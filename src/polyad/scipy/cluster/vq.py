"""Vector quantisation: the nearest of a book of codes."""

from __future__ import annotations

from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.elementwise import stop_gradient
from polyad.numpy.arguments import dims, require_at_least
from polyad.numpy.creation import common
from polyad.shapes.errors import ShapeError

__all__ = ["vq"]


@boundary
def vq(obs: Any, code_book: Any, check_finite: bool = True) -> tuple[Array, Array]:
    """For each row of `obs`, the index of the nearest row of `code_book`, and the distance to it.

    In vectors, each element is a row. Nothing is checked for being finite: a NaN gives a distance of NaN.
    """
    x, codes = common(obs, code_book, inexact=True)
    if x.ndim != codes.ndim or x.ndim not in (1, 2) or x.shape[1:] != codes.shape[1:]:
        raise ShapeError(f"vq takes two vectors, or matrices of one width, but got {dims(x)} and {dims(codes)}")
    require_at_least(dims(codes)[0], 1, "vq needs at least one code")
    if x.ndim == 1:
        x, codes = x[:, None], codes[:, None]
    nearest = pnp.argmin(pnp.linalg.norm(stop_gradient(x)[:, None] - stop_gradient(codes), axis=-1), -1)
    return nearest, pnp.linalg.norm(x - codes[nearest], axis=-1)
