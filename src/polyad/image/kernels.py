"""The methods of resampling, each as the weight that a pixel has at a distance from the point that is sampled."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.numpy.arguments import check_choice


@with_boundaries
class ResizeMethod(enum.Enum):
    """How to sample between pixels. `CUBIC` is Keys's kernel, and `AREA` the mean over what a new pixel covers.

    `CUBIC_PYTORCH` differs from `CUBIC` only without antialiasing, where it is sharper and repeats the edges.
    """

    NEAREST = 0
    LINEAR = 1
    LANCZOS3 = 2
    LANCZOS5 = 3
    CUBIC = 4
    CUBIC_PYTORCH = 5
    AREA = 6

    @staticmethod
    def from_string(s: str) -> ResizeMethod:
        """The method of a name such as "bilinear"."""
        check_choice("image", "method", s, tuple(_NAMES))
        return _NAMES[s]


_NAMES = {
    **{method.name.lower().replace("_", "-"): method for method in ResizeMethod},
    **dict.fromkeys(["bilinear", "trilinear", "triangle"], ResizeMethod.LINEAR),
    **dict.fromkeys(["bicubic", "tricubic"], ResizeMethod.CUBIC),
    "bicubic-pytorch": ResizeMethod.CUBIC_PYTORCH,
}


class Kernel(NamedTuple):
    """`weight` takes a distance and the width of a new pixel, both in old pixels.

    It is zero beyond `radius`, which is counted in new pixels if the kernel `widens` and those are the wider.
    """

    weight: Callable[[Array, Array], Array]
    radius: int
    widens: bool
    repeats_edges: bool = False


def _triangle(x: Array) -> Array:
    return 1 - x


def _cubic(slope: float, x: Array) -> Array:
    """The cubic spline that is 1 at 0, is 0 at 1 and 2, and has this slope at 1."""
    return pnp.where(x < 1, (x - 1) * ((slope + 2) * x * x - x - 1), slope * (x - 1) * (x - 2) ** 2)


def _lanczos(radius: int, x: Array) -> Array:
    return pnp.sinc(x) * pnp.sinc(x / radius)


def _overlap(distance: Array, width: Array) -> Array:
    low, high = distance - abs(width) / 2, distance + abs(width) / 2
    return pnp.where(
        (high >= -0.5) & (low < 0.5), pnp.where(high < 0.5, high, 0.5) - pnp.where(low < -0.5, -0.5, low), 0
    )


_PROFILES: dict[ResizeMethod, tuple[Callable[[Array], Array], int]] = {
    ResizeMethod.LINEAR: (_triangle, 1),
    ResizeMethod.CUBIC: (functools.partial(_cubic, -0.5), 2),
    ResizeMethod.CUBIC_PYTORCH: (functools.partial(_cubic, -0.5), 2),
    ResizeMethod.LANCZOS3: (functools.partial(_lanczos, 3), 3),
    ResizeMethod.LANCZOS5: (functools.partial(_lanczos, 5), 5),
}


def kernel_of(method: ResizeMethod, antialias: bool) -> Kernel:
    """At a kink, every weight has its slope from the right, so that their sum has a true one-sided slope."""
    if method is ResizeMethod.AREA:
        return Kernel(_overlap, 1, widens=True)
    is_sharp = method is ResizeMethod.CUBIC_PYTORCH and not antialias
    profile, radius = (functools.partial(_cubic, -0.75), 2) if is_sharp else _PROFILES[method]

    def weight(distance: Array, width: Array) -> Array:
        x = distance / pnp.where(width > 1, width, 1) if antialias else distance
        return pnp.where((x >= -radius) & (x < radius), profile(pnp.where(x < 0, -x, x)), 0)

    return Kernel(weight, radius, antialias, is_sharp)
