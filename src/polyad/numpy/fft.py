"""Discrete Fourier transforms. Each cuts or pads some axes, transforms them, and scales the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_size, size_value
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.lax import fourier
from polyad.lax.fourier import FftType
from polyad.lax.operands import many_axes, one_axis
from polyad.numpy.arguments import check_choice
from polyad.numpy.elementwise import conj
from polyad.numpy.logic import where
from polyad.numpy.padding import roll
from polyad.numpy.ranges import arange
from polyad.primitives.arithmetic import sqrt
from polyad.primitives.checks import require
from polyad.primitives.elementwise import convert
from polyad.primitives.fourier import half_spectrum
from polyad.primitives.slicing import pad_axis
from polyad.primitives.support import without
from polyad.primitives.views import inverse, transpose
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import product

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

# Each way to share the factor 1/n between a transform and its inverse, and the same way with their roles swapped.
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _transform(kind: FftType, a: Any, s: Any, axes: Any, norm: str | None) -> Array:
    x = as_value(a)
    check_choice("fft", "norm", norm, tuple(_OPPOSITE))
    chosen = many_axes(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim)
    if s is not None and len(s) != len(chosen):
        raise ShapeError(f"the lengths {tuple(s)} and the axes {chosen} of a Fourier transform differ in number")
    sizes = [x.shape[axis] for axis in chosen]
    if kind is FftType.IRFFT and sizes:
        sizes[-1] = 2 * sizes[-1] - 2
    given = [None] * len(sizes) if s is None else s
    lengths = tuple(own if n is None else as_dim(n) for own, n in zip(sizes, given, strict=True))
    for length in lengths:
        require((1, length), ValueError, "a Fourier transform needs at least one point along each axis")
    for axis, size in zip(chosen, half_spectrum(lengths) if kind is FftType.IRFFT and sizes else lengths, strict=True):
        x = x if size == x.shape[axis] else pad_axis(x, axis, 0, size - x.shape[axis])
    order = without(range(x.ndim), chosen) + chosen
    y = transpose(as_value(fourier.fft(Array(transpose(x, order)), kind, tuple(map(as_size, lengths)))), inverse(order))
    if norm in (None, "backward"):
        return Array(y)
    count = convert(size_value(product(lengths)), dtypes.real_part(y.dtype))
    factor = sqrt(count) if norm == "ortho" else count
    return Array(y * convert(factor if kind in (FftType.IFFT, FftType.IRFFT) else 1 / factor, y.dtype))


def _1d(name: str, kind: FftType, doc: str) -> Callable[..., Array]:
    def transform(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
        return _transform(kind, a, (n,), (one_axis(axis, as_value(a).ndim),), norm)

    return named_boundary(transform, name, doc)


def _nd(name: str, kind: FftType, doc: str) -> Callable[..., Array]:
    def transform(a: Any, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
        return _transform(kind, a, s, axes, norm)

    return named_boundary(transform, name, doc)


def _2d(name: str, kind: FftType, doc: str) -> Callable[..., Array]:
    def transform(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Array:
        if len(axes) != 2:
            raise ShapeError(f"{name} takes two axes, but got {axes}; use {kind.name.lower()}n")
        return _transform(kind, a, s, axes, norm)

    return named_boundary(transform, name, doc)


fft = _1d("fft", FftType.FFT, "The transform along one axis, which is first cut or padded with zeros to `n` points.")
ifft = _1d("ifft", FftType.IFFT, "The inverse of `fft`.")
rfft = _1d(
    "rfft", FftType.RFFT, "The transform of a real signal, at the `n // 2 + 1` frequencies that are not negative."
)
irfft = _1d("irfft", FftType.IRFFT, "The inverse of `rfft`. Without `n`, the signal's length is taken to be even.")

fftn = _nd("fftn", FftType.FFT, "The transform along several axes, by default all, with the lengths `s`.")
ifftn = _nd("ifftn", FftType.IFFT, "The inverse of `fftn`.")
rfftn = _nd("rfftn", FftType.RFFT, "As `fftn` for a real signal. The last of the axes is halved, as by `rfft`.")
irfftn = _nd("irfftn", FftType.IRFFT, "The inverse of `rfftn`.")

fft2 = _2d("fft2", FftType.FFT, "`fftn` along two axes.")
ifft2 = _2d("ifft2", FftType.IFFT, "`ifftn` along two axes.")
rfft2 = _2d("rfft2", FftType.RFFT, "`rfftn` along two axes.")
irfft2 = _2d("irfft2", FftType.IRFFT, "`irfftn` along two axes.")


@boundary
def hfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real transform of a Hermitian signal, from the first half of it."""
    return irfft(conj(a), n, axis, _OPPOSITE.get(norm, norm))


@boundary
def ihfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `hfft`."""
    return conj(rfft(a, n, axis, _OPPOSITE.get(norm, norm)))


def _frequencies(cycles: Array, n: Any, d: Any, dtype: Any) -> Array:
    if as_value(d).ndim:
        raise ShapeError(f"the spacing of the samples is a scalar, but got {as_value(d).type}")
    precision = dtypes.canonical(dtype)
    if not dtypes.is_inexact(precision):
        raise TypeError(f"frequencies are floats, so their dtype cannot be {precision}")
    result: Array = (cycles / (Array(size_value(as_dim(n))) * d)).astype(precision)
    return result


@boundary
def fftfreq(n: Any, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Array:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    k = arange(as_size(as_dim(n)), device=device)
    return _frequencies(where(2 * k < n, k, k - n), n, d, dtype)


@boundary
def rfftfreq(n: Any, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Array:
    """The frequency of each result of `rfft`."""
    return _frequencies(arange(as_size(*half_spectrum((as_dim(n),))), device=device), n, d, dtype)


def _shifting(name: str, sign: int, doc: str) -> Callable[..., Array]:
    def shift(x: Any, axes: Any = None) -> Array:
        result = Array(value := as_value(x))
        for axis in many_axes(axes, value.ndim):
            result = roll(result, as_size(sign * floordiv(value.shape[axis], 2)), axis)
        return result

    return named_boundary(shift, name, doc)


fftshift = _shifting("fftshift", 1, "Roll the zero frequency to the middle.")
ifftshift = _shifting("ifftshift", -1, "The inverse of `fftshift`.")
