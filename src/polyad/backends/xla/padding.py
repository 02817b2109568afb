"""Sizes on a back end whose shapes are fixed.

Each symbol has a *capacity*, and an array's storage is as large as its shape can be within those. What lies beyond
the real size is unspecified. Indices are computed from the real sizes, so a slice, a reshape or a join never takes
an element from there, and whatever combines elements leaves it out with `select`.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from polyad.core.values import NDArray
from polyad.shapes.atoms import Binary
from polyad.shapes.polynomial import Atom, Dim, Symbol, terms_of

# Capacities are powers of two from the first of these, and from the second go by quarters, to waste less.
_LEAST, _LARGE = 8, 1 << 13


def padded(data: NDArray, shape: Sequence[int]) -> NDArray:
    storage = np.zeros(shape, data.dtype)
    unpadded(storage, data.shape)[...] = data
    return storage


def unpadded(storage: NDArray, shape: Sequence[int]) -> NDArray:
    real: Any = (*map(slice, shape), ...)
    return np.asarray(storage[real])


def bucket(size: int) -> int:
    step = 1 << max(size - 1, 1).bit_length() - 3 * (size > _LARGE)
    return max(_LEAST, -(-size // step) * step)


def capacity(size: Dim, capacities: Mapping[Symbol, int]) -> int:
    return max(_interval(size, capacities)[1], 0)


def _interval(size: Dim, capacities: Mapping[Symbol, int]) -> tuple[int, int]:
    low = high = 0
    for atoms, coefficient in terms_of(size):
        ends = [coefficient]
        for atom in atoms:
            ends = [end * own for end in (min(ends), max(ends)) for own in _atom_interval(atom, capacities)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _atom_interval(atom: Atom, capacities: Mapping[Symbol, int]) -> tuple[int, int]:
    if isinstance(atom, Symbol):
        return 0, capacities[atom]
    assert isinstance(atom, Binary)
    left, right = _interval(atom.left, capacities), _interval(atom.right, capacities)
    if atom.name == "%":
        return min(right[0] + 1, 0), max(right[1] - 1, 0)
    if atom.name == "//":  # A divisor is never zero.
        right = tuple(d for d in (*right, -1, 1) if d and right[0] <= d <= right[1]) or (1,)  # type: ignore[assignment]
    function = {"//": operator.floordiv, "min": min, "max": max}[atom.name]
    ends = [function(a, b) for a in left for b in right]  # type: ignore[operator]
    return min(ends), max(ends)
