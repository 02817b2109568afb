"""Discrete cosine transforms of types 2 and 3, each of which inverts the other.

Type 2 is the Fourier transform of the signal followed by its mirror image, shifted by half a sample.
"""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.core.size import as_dim
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.elementwise import complex as complex_
from polyad.lax.operands import many_axes
from polyad.numpy.arguments import check_choice, is_several, require_at_least
from polyad.numpy.creation import common
from polyad.shapes.errors import ShapeError

__all__ = ["dct", "dctn", "idct", "idctn"]


def _along_last(x: Array, type: int, n: int, norm: str | None, inverse: bool) -> Array:
    if pnp.iscomplexobj(x):
        return complex_(*(_along_last(part, type, n, norm, inverse) for part in (pnp.real(x), pnp.imag(x))))
    k, period = pnp.arange(n, dtype=x.dtype), pnp.asarray(2 * n, x.dtype)
    x = pnp.pad(x[..., :n], {-1: (0, n - x[..., :n].shape[-1])})
    shift, is_second = pnp.exp(1j * (math.pi * k / period)), (type == 2) != inverse
    if norm == "ortho":
        shift = shift * pnp.where(k < 1, math.sqrt(0.5 if is_second else 2), pnp.ones_like(k)) / pnp.sqrt(period)
    elif (norm == "forward") != inverse:
        shift = shift / period
    if is_second:
        return 2 * pnp.real(pnp.fft.rfft(x, 2 * n)[..., :n] * pnp.conj(shift))
    return pnp.fft.irfft(x * shift, 2 * n, norm="forward")[..., :n]


def _transform(who: str, given: Any, type: int, s: Any, axes: Any, norm: str | None, inverse: bool) -> Array:
    check_choice(who, "type", type, (2, 3))
    check_choice(who, "norm", norm, (None, "backward", "ortho", "forward"))
    (x,) = common(given, inexact=True)
    x = pnp.astype(x, pnp.promote_types(x.dtype, pnp.float32))
    lengths = s if s is None or is_several(s) else [s]
    chosen = many_axes(range(-len(lengths), 0) if axes is None and lengths is not None else axes, x.ndim)
    if lengths is not None and len(lengths) != len(chosen):
        raise ShapeError(f"{who}: the lengths {tuple(lengths)} and the axes {chosen} differ in number")
    for axis, length in zip(chosen, [None] * len(chosen) if lengths is None else lengths, strict=True):
        n = x.shape[axis] if length is None else length
        require_at_least(as_dim(n), 1, f"{who} needs at least one point along each axis, but got {as_dim(n)}")
        x = pnp.moveaxis(_along_last(pnp.moveaxis(x, axis, -1), type, n, norm, inverse), -1, axis)
    return x


@boundary
def dct(x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The cosine transform along one axis, which is first cut or padded with zeros to `n` points."""
    return _transform("dct", x, type, [n], [axis], norm, inverse=False)


@boundary
def idct(x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `dct`."""
    return _transform("idct", x, type, [n], [axis], norm, inverse=True)


@boundary
def dctn(x: Any, type: int = 2, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
    """The cosine transform along several axes, with the lengths `s`. By default they are the last `len(s)`, or all."""
    return _transform("dctn", x, type, s, axes, norm, inverse=False)


@boundary
def idctn(x: Any, type: int = 2, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
    """The inverse of `dctn`."""
    return _transform("idctn", x, type, s, axes, norm, inverse=True)
