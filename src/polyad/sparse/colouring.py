"""Colouring a pattern, so that a few passes give every entry.

Columns that share no row can take one colour, and then one forward pass gives them all. A long row would force
its columns apart. So the longest rows are left to reverse passes, which colour rows in the same way. In a
Hessian such a row is also a column, so a forward pass gives it, and its mirror image comes free.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polyad.core.values import NDArray
from polyad.sparse.knowledge import Pattern

# A reverse pass is taken to cost this many forward ones.
_REVERSE_COST = 1.5
# Regular colourings are tried on this many rows first, and no more than so many of them are tried.
_SAMPLED_ROWS, _MOST_LATTICES = 64, 500


class Passes(NamedTuple):
    """A colour for each input and each output, or -1 for none, and where each entry is among the passes' results.

    Those are the forward passes' results, one after another, and then the reverse passes'.
    """

    forward: NDArray
    reverse: NDArray
    places: NDArray


def count(colours: NDArray) -> int:
    return int(colours.max(initial=-1)) + 1


def _lengths(pattern: Pattern) -> NDArray:
    return np.asarray(np.diff(pattern.indptr))


def _rows(pattern: Pattern) -> NDArray:
    """The row of each entry."""
    return np.repeat(np.arange(pattern.shape[0]), _lengths(pattern))


def _greedy(pattern: Pattern) -> NDArray:
    """Give each column, fullest first, the lowest colour that none of its rows has. A set of colours is an int."""
    columns = pattern.tocsc()
    rows, starts, lengths = columns.indices.tolist(), columns.indptr.tolist(), _lengths(columns)
    taken, colours = [0] * pattern.shape[0], [0] * pattern.shape[1]
    # Columns of about one length keep their order, which suits bands.
    for column in np.argsort(-np.frexp(lengths)[1], kind="stable").tolist():
        own, forbidden = rows[starts[column] : starts[column + 1]], 0
        for row in own:
            forbidden |= taken[row]
        free = ~forbidden & (forbidden + 1)
        colours[column] = free.bit_length() - 1
        for row in own:
            taken[row] |= free
    return np.array(colours, np.int64)


def _lattices(row: NDArray) -> Iterator[list[tuple[int, int]]]:
    """The widths that a flattened grid with this stencil may have, each with a step in colour per line."""
    widths = [int(width) for width in np.unique(row[len(row) // 2 :] - row[len(row) // 2]) if width > 1]
    nested = [pair for pair in itertools.combinations(widths, 2) if pair[1] % pair[0] == 0]
    for chosen in [(), *zip(widths), *nested]:
        for steps in itertools.product(range(1, len(row)), repeat=len(chosen)):
            yield list(zip(chosen, steps, strict=True))


def _on_lattice(columns: NDArray, lattice: list[tuple[int, int]]) -> NDArray:
    return sum((columns // width * step for width, step in lattice), columns)


def _regular(pattern: Pattern) -> NDArray | None:
    """A colouring that is linear in the coordinates of a grid, with as few colours as the longest row has entries.

    Stencils have one, such as `(i + 2*j) % 5` for five points, where the greedy method takes seven colours.
    """
    longest = np.flatnonzero(_lengths(pattern) == (needed := _lengths(pattern).max()))
    chosen = longest[np.linspace(0, len(longest) - 1, _SAMPLED_ROWS, dtype=int)]
    sample = pattern.indices[pattern.indptr[chosen, None] + np.arange(needed)].astype(np.int64)
    for lattice in itertools.islice(_lattices(sample[_SAMPLED_ROWS // 2]), _MOST_LATTICES):
        if (np.sort(_on_lattice(sample, lattice) % needed) == np.arange(needed)).all():
            colours: NDArray = _on_lattice(np.arange(pattern.shape[1]), lattice) % needed
            if np.bincount(_rows(pattern) * needed + colours[pattern.indices]).max() == 1:
                return colours
    return None


def colour_columns(pattern: Pattern) -> NDArray:
    """Colours from 0 up that differ within each row. An empty column has -1."""
    if not pattern.nnz:
        return np.full(pattern.shape[1], -1)
    colours = _regular(pattern)
    used = np.bincount(pattern.indices, minlength=pattern.shape[1]) > 0
    return np.where(used, _greedy(pattern) if colours is None else colours, -1)


def _only(pattern: Pattern, kept: NDArray) -> Pattern:
    part = Pattern((kept, pattern.indices, pattern.indptr), pattern.shape, copy=True)
    part.eliminate_zeros()
    return part


def passes_for(pattern: Pattern, symmetric: bool, forward: bool = True, reverse: bool = True) -> Passes:
    """The passes for a pattern with sorted indices, using only the modes that are allowed."""
    rows, columns, lengths = _rows(pattern), pattern.indices, _lengths(pattern)

    def split(limit: float) -> tuple[NDArray, NDArray]:
        """The entries in rows longer than the limit, and those that are left to colour by columns."""
        long = lengths > limit
        return long[rows], ~long[rows] & ~long[columns] if symmetric else ~long[rows]

    def least_passes(limit: float) -> float:
        heavy, light = split(limit)
        most = (np.bincount(indices).max(initial=0) for indices in (rows[light], columns[heavy]))
        return float(next(most) + next(most) * (1 if symmetric else _REVERSE_COST))

    limits = [np.inf, *np.unique(2 ** np.frexp(lengths)[1] // 2)[::-1] - 1]
    heavy, light = split(min(limits, key=least_passes) if forward and reverse else np.inf if forward else -1)
    by_column, by_row = colour_columns(_only(pattern, light)), colour_columns(_only(pattern, heavy).T.tocsr())
    (height, width), first = pattern.shape, count(by_column)
    if symmetric:
        colours = np.where(by_row < 0, by_column, first + by_row)
        places = np.where(heavy, colours[rows] * height + columns, colours[columns] * height + rows)
        return Passes(colours, np.full(height, -1), places)
    places = np.where(heavy, first * height + by_row[rows] * width + columns, by_column[columns] * height + rows)
    return Passes(by_column, by_row, places)
