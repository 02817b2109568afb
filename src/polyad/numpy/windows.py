"""The window functions of signal processing. Each is a curve over [-1, 1], sampled at `M` points."""

from __future__ import annotations

import math
from typing import Any

from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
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
def bartlett(M: Any) -> Array:
    """The triangular window."""
    return 1 - abs(_points(M))


@boundary
def hanning(M: Any) -> Array:
    """The raised cosine that falls to 0."""
    return 0.5 + 0.5 * cos(math.pi * _points(M))


@boundary
def hamming(M: Any) -> Array:
    """The raised cosine that falls to 0.08."""
    return 0.54 + 0.46 * cos(math.pi * _points(M))


@boundary
def blackman(M: Any) -> Array:
    """Blackman's sum of three cosines."""
    angle = math.pi * _points(M)
    return 0.42 + 0.5 * cos(angle) + 0.08 * cos(2 * angle)


@boundary
def kaiser(M: Any, beta: Any) -> Array:
    """Kaiser's window, which narrows as `beta` grows."""
    beta = asarray(beta, float)
    return i0(beta * sqrt(1 - _points(M) ** 2)) / i0(beta)
