"""Convolution in any number of dimensions, trends, and spectra from overlapping segments."""

from polyad.scipy.signal.convolution import convolve, convolve2d, correlate, correlate2d, fftconvolve
from polyad.scipy.signal.spectra import csd, istft, stft, welch
from polyad.scipy.signal.trends import detrend

__all__ = [
    "convolve", "convolve2d", "correlate", "correlate2d", "csd", "detrend", "fftconvolve", "istft", "stft", "welch",
]  # fmt: skip
