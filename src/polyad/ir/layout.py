"""Row-major layout: from indices to a flat position and back."""

from __future__ import annotations

import functools

from polyad.shapes.atoms import Mod, floordiv, mod
from polyad.shapes.polynomial import Dim, Shape, atoms_of, map_atoms, product


@functools.lru_cache(1 << 12)
def flatten(indices: Shape, shape: Shape) -> Dim:
    position: Dim = 0
    for index, size in zip(indices, shape, strict=True):
        position = position * size + index
    return rejoined(position)


def rejoined(position: Dim) -> Dim:
    """(p // n)*n + p % n == p. Write each remainder by its quotient, and keep that if they cancel."""
    if any(isinstance(atom, Mod) for atom in atoms_of(position)):
        by_quotient = lambda a: a.left - a.right * floordiv(a.left, a.right) if isinstance(a, Mod) else a
        joined = map_atoms(position, by_quotient)
        if sum(atom.rank for atom in atoms_of(joined)) < sum(atom.rank for atom in atoms_of(position)):
            return joined
    return position


def unflatten(position: Dim, shape: Shape) -> Shape:
    quotients = [floordiv(position, product(shape[axis + 1 :])) for axis in range(len(shape))]
    return (*quotients[:1], *map(mod, quotients[1:], shape[1:]))


def reshaped(indices: Shape, shape: Shape, other: Shape) -> Shape:
    """The indices of the same element under another shape. Axes that the two shapes share keep theirs."""
    for cut in range(1, len(shape)):
        for other_cut in range(1, len(other)):
            if product(shape[:cut]) == product(other[:other_cut]):
                head = reshaped(indices[:cut], shape[:cut], other[:other_cut])
                return head + reshaped(indices[cut:], shape[cut:], other[other_cut:])
    remaining = iter(unflatten(flatten(indices, shape), tuple(size for size in other if size != 1)))
    return tuple(0 if size == 1 else next(remaining) for size in other)
