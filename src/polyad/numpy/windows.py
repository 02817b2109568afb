"""The window functions of signal processing. Each is a curve over [-1, 1], sampled at `M` points."""

from __future__ import annotations

from collections.abc import Callable
from math import pi
from typing import Any

from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.numpy.creation import asarray
from polyad.numpy.elementwise import maximum
from polyad.numpy.floats import i0
from polyad.numpy.maths import cos, sqrt
from polyad.numpy.ranges import arange


def _points(count: Any) -> Array:
    """A single point lies in the middle."""
    steps = arange(count, dtype=float)
    gaps = asarray(steps.shape[0] - 1, float)
    return (2 * steps - gaps) / maximum(gaps, 1)


@boundary
def kaiser(M: Any, beta: Any) -> Array:
    """Kaiser's window, which narrows as `beta` grows."""
    beta = asarray(beta, float)
    return i0(beta * sqrt(1 - _points(M) ** 2)) / i0(beta)


def _window(name: str, curve: Callable[[Array], Array], doc: str) -> Callable[..., Array]:
    return named_boundary(lambda M: curve(_points(M)), name, doc)


bartlett = _window("bartlett", lambda x: 1 - abs(x), "The triangular window.")
hanning = _window("hanning", lambda x: 0.5 + 0.5 * cos(pi * x), "The raised cosine that falls to 0.")
hamming = _window("hamming", lambda x: 0.54 + 0.46 * cos(pi * x), "The raised cosine that falls to 0.08.")
blackman = _window("blackman", lambda x: 0.42 + 0.5 * cos(pi * x) + 0.08 * cos(2 * pi * x), "A sum of three cosines.")
