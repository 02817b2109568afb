"""Convolution and correlation of arrays of one rank. Along each axis, a mode is a stretch of the full convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polyad.numpy as pnp
from polyad import lax
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import many_axes
from polyad.numpy.arguments import check_choice, dims, require_at_least
from polyad.numpy.convolution import Stretch, convolved_directly
from polyad.numpy.creation import common
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim

_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _operands(who: str, in1: Any, in2: Any) -> list[Array]:
    x, w = common(in1, in2, inexact=True)
    if x.ndim != w.ndim:
        raise ShapeError(f"{who} takes arrays with the same number of axes, but got shapes {dims(x)} and {dims(w)}")
    for size in (*dims(x), *dims(w)):
        require_at_least(size, 1, f"{who} takes no empty arrays, but got shapes {dims(x)} and {dims(w)}")
    return [x, w]


def _stretches(who: str, x: Array, w: Array, mode: str, axes: Sequence[int], late: bool = False) -> list[Stretch]:
    """A filter of even length has no middle. "same" takes the earlier of the two unless it is `late`."""
    check_choice(who, "mode", mode, ("full", "same", "valid"))
    sizes = [(dims(x)[axis], dims(w)[axis]) for axis in axes]
    if mode == "full":
        return [Stretch(0, m + n - 1) for m, n in sizes]
    if mode == "same":
        return [Stretch(floordiv(n if late else n - 1, 2), m) for m, n in sizes]
    if len(sizes) > 1 and not (all(at_least(m, n) for m, n in sizes) or all(at_least(n, m) for m, n in sizes)):
        raise ShapeError(f'{who}: in mode "valid" one array must fit inside the other, unlike {dims(x)} and {dims(w)}')
    return [Stretch(minimum(m, n) - 1, maximum(m, n) - minimum(m, n) + 1) for m, n in sizes]


def _quick_length(least: Dim) -> int:
    from scipy.fft import next_fast_len

    return int(next_fast_len(least, real=True)) if isinstance(least, int) else as_size(least)


@boundary
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Array:
    """`convolve` by Fourier transforms along `axes`, by default all. The other axes broadcast."""
    x, w = _operands("fftconvolve", in1, in2)
    chosen = many_axes(axes, x.ndim)
    stretches = _stretches("fftconvolve", x, w, mode, chosen)
    if not chosen:
        return x * w
    lengths = [_quick_length(dims(x)[axis] + dims(w)[axis] - 1) for axis in chosen]
    forward, back = (pnp.fft.fftn, pnp.fft.ifftn) if pnp.iscomplexobj(x) else (pnp.fft.rfftn, pnp.fft.irfftn)
    result = back(forward(x, lengths, chosen) * forward(w, lengths, chosen), lengths, chosen)
    for axis, (start, length) in zip(chosen, stretches, strict=True):
        result = lax.slice_in_dim(result, as_size(start), as_size(start + length), axis=axis)
    return pnp.astype(result, x.dtype)


def _by_method(who: str, x: Array, w: Array, mode: str, method: str) -> Array:
    check_choice(who, "method", method, ("auto", "direct", "fft"))
    return (
        fftconvolve(x, w, mode)
        if method == "fft"
        else convolved_directly(x, w, _stretches(who, x, w, mode, range(x.ndim)))
    )


@boundary
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto", precision: Any = None) -> Array:
    """The convolution wherever the arrays overlap ("full"), overlap wholly ("valid"), or in the shape of `in1`.

    The last is mode "same". The method "auto" is "direct", and the other is "fft". Precision is always full.
    """
    x, w = _operands("convolve", in1, in2)
    return _by_method("convolve", x, w, mode, method)


@boundary
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto", precision: Any = None) -> Array:
    """`convolve` with `in2` reversed and conjugated."""
    x, w = _operands("correlate", in1, in2)
    return _by_method("correlate", x, pnp.flip(pnp.conj(w)), mode, method)


def _planar(who: str, x: Array, w: Array, mode: str, boundary: str, fillvalue: Any, late: bool) -> Array:
    check_choice(who, "boundary", boundary, tuple(_BOUNDARIES))
    if x.ndim != 2:
        raise ShapeError(f"{who} takes matrices, but got shapes {dims(x)} and {dims(w)}")
    stretches = _stretches(who, x, w, mode, (0, 1), late)
    if mode == "valid" or (boundary == "fill" and isinstance(fillvalue, int | float) and fillvalue == 0):
        return convolved_directly(x, w, stretches)
    filling = {"constant_values": fillvalue} if boundary == "fill" else {}
    extended = pnp.pad(x, [(n - 1, n - 1) for n in w.shape], _BOUNDARIES[boundary], **filling)
    moved = [Stretch(start + n - 1, length) for n, (start, length) in zip(dims(w), stretches, strict=True)]
    return convolved_directly(extended, w, moved)


@boundary
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0, precision: Any = None
) -> Array:
    """`convolve` for matrices. Beyond its edges `in1` is `fillvalue`, repeats ("wrap") or is mirrored ("symm")."""
    x, w = _operands("convolve2d", in1, in2)
    return _planar("convolve2d", x, w, mode, boundary, fillvalue, late=False)


@boundary
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0, precision: Any = None
) -> Array:
    """`correlate` for matrices, with the boundaries of `convolve2d`."""
    x, w = _operands("correlate2d", in1, in2)
    return _planar("correlate2d", x, pnp.flip(pnp.conj(w)), mode, boundary, fillvalue, late=True)
