"""Convolution and correlation of vectors. Each mode is a stretch of the full convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from polyad import lax
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy.arguments import check_choice, dims, require_at_least, require_vector
from polyad.numpy.creation import common
from polyad.numpy.elementwise import conjugate
from polyad.numpy.products import factors
from polyad.numpy.shapes import atleast_1d, flip
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.polynomial import Dim, estimate, product


class Stretch(NamedTuple):
    start: Dim
    length: Dim


def convolved_directly(x: Array, w: Array, stretches: Sequence[Stretch]) -> Array:
    if not x.ndim:
        return x * w
    if estimate(product(dims(w))) > estimate(product(dims(x))):  # The work is the result's size times the filter's.
        x, w = w, x
    padding = [
        (as_size(n - 1 - start), as_size(start + length - m))
        for m, n, (start, length) in zip(dims(x), dims(w), stretches, strict=True)
    ]
    return lax.squeeze(lax.conv_general_dilated(x[None, None], flip(w)[None, None], [1] * x.ndim, padding), (0, 1))


def _convolved(function: str, a: Any, v: Any, mode: str, preferred_element_type: Any) -> Array:
    check_choice(function, "mode", mode, ("full", "same", "valid"))
    values = factors(*common(a, v, inexact=True), preferred_element_type=preferred_element_type)
    x, w = (atleast_1d(Array(value)) for value in values)
    m, n = require_vector(function, x), require_vector(function, w)
    for length in (m, n):
        require_at_least(length, 1, f"{function} takes no empty vectors, but got lengths {m} and {n}")
    shorter = minimum(m, n)
    before = after = 0 if mode == "full" else shorter - 1  # What the mode leaves out at each end.
    if mode == "same":
        # An even overlap has no middle. NumPy's correlation leans the other way if `v` is the longer.
        before = floordiv(shorter - 1 + (minimum(maximum(n - m, 0), 1) if function == "correlate" else 0), 2)
        after = shorter - 1 - before
    if function == "correlate":
        w = flip(conjugate(w))
    return convolved_directly(x, w, [Stretch(before, m + n - 1 - before - after)])


@boundary
def convolve(a: Any, v: Any, mode: str = "full", *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """`sum(a[j] * v[k - j])` for each k: wherever they overlap ("full"), overlap wholly ("valid"), or "same"."""
    return _convolved("convolve", a, v, mode, preferred_element_type)


@boundary
def correlate(
    a: Any, v: Any, mode: str = "valid", *, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """`sum(a[j + k] * conj(v[j]))` for each k, with the modes of `convolve`. Precision is always full."""
    return _convolved("correlate", a, v, mode, preferred_element_type)
