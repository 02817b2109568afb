"""The discrete Fourier transform, with the signature of `jax.lax.fft`."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_shape
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.primitives.checks import require
from polyad.primitives.elementwise import convert
from polyad.primitives.fourier import Fft, half_spectrum
from polyad.shapes.errors import ShapeError


class FftType(enum.IntEnum):
    """The transform of a complex or of a real signal, and their inverses."""

    FFT = 0
    IFFT = 1
    RFFT = 2
    IRFFT = 3


@boundary
def fft(x: Any, fft_type: FftType | str, fft_lengths: Any) -> Array:
    """Transform the last axes, along which the signal has `fft_lengths`. An inverse divides by their product."""
    if isinstance(fft_type, str) and fft_type.upper() not in FftType.__members__:
        raise ValueError(f'fft_type is "fft", "ifft", "rfft" or "irfft", not {fft_type!r}')
    kind = FftType[fft_type.upper()] if isinstance(fft_type, str) else FftType(fft_type)
    value, lengths = as_value(x), as_shape(fft_lengths)
    if kind is FftType.RFFT and value.type.kind == "c":
        raise ValueError(f"rfft takes a real signal, but got {value.type}; use fft")
    if not lengths and kind >= FftType.RFFT:
        raise ShapeError("the transform of a real signal needs at least one axis")
    least = np.float32 if kind is FftType.RFFT else np.complex64
    precision = dtypes.inexact(value.dtype)
    value = convert(value, np.promote_types(precision if precision.itemsize > 2 else least, least))
    if not lengths:
        return Array(value)
    for length in lengths:
        require((1, length), ValueError, "a Fourier transform needs at least one point along each axis")
    expected = half_spectrum(lengths) if kind is FftType.IRFFT else lengths
    if not same_shape(value.shape[-len(lengths) :], expected):
        raise ShapeError(f"{kind.name} of lengths {lengths} takes a shape ending in {expected}, not {value.type}")
    return Array(Fft(lengths, kind in (FftType.IFFT, FftType.IRFFT), kind >= FftType.RFFT)(value))
