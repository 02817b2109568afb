"""Spectra of overlapping, windowed segments of a signal: each by itself, averaged, or put back together.

Inside, time is the last axis, and a signal in segments has the shape (..., segments, points).
"""

from __future__ import annotations

import operator
import warnings
from typing import Any, NamedTuple

import numpy as np

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.core.size import as_dim, as_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import one_axis
from polyad.numpy.arguments import check_choice, dims, forbid, require_at_least
from polyad.numpy.creation import common
from polyad.scipy.signal import trends
from polyad.shapes.atoms import maximum
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least

_USUAL_LENGTH = 256
# The arguments of `pad` for each way to continue a signal.
_BOUNDARIES: dict[str | None, dict[str, Any]] = {
    "zeros": {"mode": "constant"},
    "constant": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}


class _Segments(NamedTuple):
    window: Array
    length: int
    step: int
    nfft: int

    def positions(self, count: int) -> Array:
        return pnp.arange(count)[:, None] * self.step + pnp.arange(self.length)

    def spectra(self, x: Array, detrend: Any, onesided: bool) -> Array:
        pieces = pnp.take(x, self.positions((x.shape[-1] - self.length) // self.step + 1), -1, mode="clip")
        if detrend:
            pieces = detrend(pieces) if callable(detrend) else trends.detrend(pieces, type=detrend)
        return (pnp.fft.rfft if onesided else pnp.fft.fft)(pieces * self.window, self.nfft)

    def frequencies(self, fs: Any, onesided: bool) -> Array:
        return (pnp.fft.rfftfreq if onesided else pnp.fft.fftfreq)(self.nfft, 1 / fs, dtype=self.window.dtype)


def _is_named(window: Any) -> bool:
    return isinstance(window, str | float) or (isinstance(window, tuple) and isinstance(window[0], str))


def _segments(who: str, like: Array, window: Any, nperseg: Any, noverlap: Any, nfft: Any) -> _Segments:
    length = operator.index(nperseg)
    overlap = length // 2 if noverlap is None else operator.index(noverlap)
    points = length if nfft is None else operator.index(nfft)
    if length < 1 or not overlap < length <= points:
        raise ValueError(f"{who} needs noverlap < nperseg <= nfft and 0 < nperseg, but got {overlap, length, points}")
    if _is_named(window):
        from scipy.signal import get_window

        window = get_window(window, length)
    (weights,) = common(window, inexact=True)
    if weights.shape != (length,) or pnp.iscomplexobj(weights):
        raise ShapeError(f"{who}: the window must be {length} real numbers, but is {weights.dtype}{dims(weights)}")
    return _Segments(pnp.astype(weights, pnp.finfo(like.dtype).dtype), length, length - overlap, points)


def _segment_length(who: str, x: Array, window: Any, nperseg: Any) -> Any:
    """A named window shrinks to fit a short signal."""
    available = dims(x)[-1]
    require_at_least(available, 1, f"{who} takes no empty signal")
    if not _is_named(window):
        length = pnp.size(pnp.asarray(window))
        require_at_least(available, int(length), f"{who}: a window of {length} is longer than the signal, {available}")
        return length if nperseg is None else nperseg
    length = _USUAL_LENGTH if nperseg is None else nperseg
    if at_least(available, as_dim(length)) is False:
        warnings.warn(f"{who}: nperseg is {length}, so it is cut to the signal's length, {x.shape[-1]}", stacklevel=2)
        return x.shape[-1]
    require_at_least(available, as_dim(length), f"{who}: a segment of {length} is longer than the signal")
    return length


def _signals(axis: int, *given: Any) -> list[Array]:
    signals = common(*given, inexact=True)
    return [pnp.moveaxis(pnp.astype(x, pnp.promote_types(x.dtype, pnp.float32)), axis, -1) for x in signals]


@boundary
def stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = _USUAL_LENGTH,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
) -> tuple[Array, Array, Array]:
    """The frequencies, the times, and the spectrum of each segment. Frequency takes `axis`, and time comes last.

    `window` is an array, or what `scipy.signal.get_window` takes. `boundary` continues the signal by half a segment
    at each end, with "zeros", "constant", "even" or "odd". If `padded`, zeros complete the last segment.
    """
    check_choice("stft", "boundary", boundary, (None, *_BOUNDARIES))
    (signal,) = _signals(axis, x)
    segments = _segments("stft", signal, window, _segment_length("stft", signal, window, nperseg), noverlap, nfft)
    if boundary is not None:
        signal = pnp.pad(signal, {-1: segments.length // 2}, **_BOUNDARIES[boundary])
    if padded:
        signal = pnp.pad(signal, {-1: (0, (segments.length - signal.shape[-1]) % segments.step)})
    onesided = return_onesided and not pnp.iscomplexobj(signal)
    spectra = segments.spectra(signal, detrend, onesided) / abs(pnp.sum(segments.window))
    starts = pnp.arange(spectra.shape[-2], dtype=segments.window.dtype) * segments.step
    times = (starts if boundary else starts + segments.length / 2) / fs
    return segments.frequencies(fs, onesided), times, pnp.moveaxis(spectra, -1, one_axis(axis, signal.ndim))


@boundary
def istft(
    Zxx: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
) -> tuple[Array, Array]:
    """The times, and the signal whose `stft` is nearest to `Zxx`. Windows that leave gaps between them raise."""
    (given,) = common(Zxx, inexact=True)
    if given.ndim < 2 or one_axis(time_axis, given.ndim) == one_axis(freq_axis, given.ndim):
        raise ShapeError(f"istft needs two different axes, but got {time_axis} and {freq_axis} of shape {dims(given)}")
    time_axis, freq_axis = one_axis(time_axis, given.ndim), one_axis(freq_axis, given.ndim)
    spectra = pnp.moveaxis(given, (time_axis, freq_axis), (-2, -1))
    count, bins = spectra.shape[-2:]
    points = 2 * (bins - 1) if input_onesided else bins
    if nfft is None:
        nfft = nperseg if input_onesided and nperseg == points + 1 else points
    segments = _segments("istft", spectra, window, points if nperseg is None else nperseg, noverlap, nfft)
    pieces = (pnp.fft.irfft if input_onesided else pnp.fft.ifft)(spectra, nfft)[..., : segments.length]

    squares = segments.window**2
    cover = pnp.sum(pnp.pad(squares, (0, -segments.length % segments.step)).reshape(-1, segments.step), 0)
    gaps = "istft: the windows leave gaps, so the signal cannot be recovered. Overlap them more."
    forbid(pnp.min(cover) <= 1e-10, ValueError, gaps)

    def overlapped(parts: Array) -> Array:
        total = pnp.zeros((*parts.shape[:-2], segments.length + (count - 1) * segments.step), parts.dtype)
        total = total.at[..., segments.positions(count)].add(parts, mode="drop")
        margin = segments.length // 2 if boundary else 0
        return pnp.asarray(total[..., margin : total.shape[-1] - margin])

    weight = overlapped(pnp.broadcast_to(squares, (count, segments.length)))
    signal = overlapped(pieces * (segments.window * pnp.sum(segments.window))) / pnp.where(weight > 1e-10, weight, 1)
    times = pnp.arange(signal.shape[-1], dtype=weight.dtype) / fs
    return times, pnp.moveaxis(signal, -1, time_axis - (freq_axis < time_axis))


def _unbiased_median(powers: Array) -> Array:
    """Over the segments. It is divided by the expected median of so many exponential variables of mean 1."""
    if pnp.iscomplexobj(powers):
        return _unbiased_median(pnp.real(powers)) + 1j * _unbiased_median(pnp.imag(powers))
    even = 2 * pnp.arange((powers.shape[-2] - 1) // 2, dtype=powers.dtype) + 2
    return pnp.median(powers, -2) / (1 - pnp.sum(1 / (even * (even + 1))))


@boundary
def csd(
    x: Any,
    y: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """The frequencies, and the cross spectrum of two signals averaged over segments. A `y` of None stands for `x`.

    The shorter signal is padded with zeros. `scaling` is "density" or "spectrum", and `average` "mean" or "median".
    """
    check_choice("csd", "scaling", scaling, ("density", "spectrum"))
    check_choice("csd", "average", average, ("mean", "median"))
    signals = _signals(axis, x) if y is None else _signals(axis, x, y)
    longest = as_size(maximum(dims(signals[0])[-1], dims(signals[-1])[-1]))
    signals = [pnp.pad(signal, {-1: (0, longest - signal.shape[-1])}) for signal in signals]
    segments = _segments("csd", signals[0], window, _segment_length("csd", signals[0], window, nperseg), noverlap, nfft)
    onesided = return_onesided and not pnp.iscomplexobj(signals[0])
    spectra = [segments.spectra(signal, detrend, onesided) for signal in signals]
    powers = pnp.conj(spectra[0]) * spectra[-1]
    powers = pnp.real(powers) if y is None else powers
    power = pnp.mean(powers, -2) if average == "mean" else _unbiased_median(powers)
    power = power / (fs * pnp.sum(segments.window**2) if scaling == "density" else pnp.sum(segments.window) ** 2)
    if onesided:  # A frequency also stands for its negative, unless that is itself.
        power = pnp.where(2 * np.arange(segments.nfft // 2 + 1) % segments.nfft == 0, power, 2 * power)
    return segments.frequencies(fs, onesided), pnp.moveaxis(power, -1, axis)


@boundary
def welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """The frequencies and the power spectrum, which is the `csd` of a signal with itself."""
    return csd(x, None, fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis, average)
