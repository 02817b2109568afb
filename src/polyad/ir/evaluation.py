"""Indices as NumPy arrays, for many values of their variables at once."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.shapes.atoms import Binary
from polyad.shapes.polynomial import Atom, Dim, terms_of

_BINARY = {"//": np.floor_divide, "%": np.remainder, "min": np.minimum, "max": np.maximum}


def evaluate_index(index: Dim, value_of: Callable[[Atom], Any]) -> Any:
    """`value_of` gives the symbols and the indices that are read from memory, as arrays that broadcast."""

    def atom_value(atom: Atom) -> Any:
        if isinstance(atom, Binary):
            return _BINARY[atom.name](evaluate_index(atom.left, value_of), evaluate_index(atom.right, value_of))
        return value_of(atom)

    terms = (functools.reduce(operator.mul, map(atom_value, atoms), np.int64(c)) for atoms, c in terms_of(index))
    return sum(terms, np.int64(0))
