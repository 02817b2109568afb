"""Rough costs, in units of one simple instruction. They only ever choose between correct programs."""

from __future__ import annotations

from polyad.ir.expressions import COMPARISONS, Apply, Expr, Read, nodes_of
from polyad.shapes.atoms import FloorDiv, Mod
from polyad.shapes.polynomial import Dim, atoms_of

_SIMPLE = {"watch", "add", "sub", "mul", "neg", "abs", "and", "or", "xor", "not", "select", "convert", *COMPARISONS}
_COSTS = {**dict.fromkeys(_SIMPLE, 1), "max": 3, "min": 3, "div": 8, "sqrt": 12}
LIBRARY_CALL = 30
INDEX_DIVISION = 6


def divides(index: Dim) -> bool:
    return any(isinstance(atom, FloorDiv | Mod) for atom in atoms_of(index))


def arithmetic(*roots: Expr) -> int:
    """The cost of computing the expressions, given the elements that they read."""
    total = 0
    for node in nodes_of(*roots):
        if isinstance(node, Apply):
            total += _COSTS.get(node.name, LIBRARY_CALL)
        elif isinstance(node, Read):
            total += INDEX_DIVISION * any(map(divides, node.indices[:-1]))
    return total
