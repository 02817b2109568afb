"""Checking what a user's derivative rule returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import optree

from polyad.api.derivatives import tangents_for
from polyad.api.symbolic_zeros import SymbolicZero, Unknown
from polyad.core.array import Array
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.markers import absent
from polyad.primitives.views import zeros
from polyad.settings import config
from polyad.trees import PARAMETERS, Structure, flatten, template_of


@contextmanager
def blaming(who: str) -> Iterator[None]:
    """Say whose result it was in any error about types or shapes."""
    try:
        yield
    except TypeError as error:
        raise type(error)(f"{who}: {error}") from None


def pair(result: Any, who: str, parts: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{who} must return a pair ({parts}), but returned {result!r}")
    return result[0], result[1]


def derivatives(
    tree: Any, structure: Structure, types: Sequence[ArrayType], who: str, name: str, other: str
) -> list[Value]:
    """Tangents or cotangents for a tree of these types. None stands for zeros, in place of any subtree."""
    make = absent if name == "cotangents" else zeros
    found = sparse_derivatives(tree, structure, types, who, name, other)
    return [make(type) if value is None else value for value, type in zip(found, types, strict=True)]


def sparse_derivatives(
    tree: Any, structure: Structure, types: Sequence[ArrayType], who: str, name: str, other: str
) -> list[Value | None]:
    """The same with None for those zeros, and for each `SymbolicZero`."""
    entries, outline = optree.tree_flatten(tree, none_is_leaf=True, namespace=PARAMETERS)
    is_zero, missing = [entry is None or isinstance(entry, SymbolicZero) for entry in entries], set[int]()

    def zeros_like(slots: Any) -> Any:
        leaves, part = flatten(slots)
        missing.update(slot.position for slot in leaves)
        return part.unflatten(Array(Unknown(types[slot.position])) for slot in leaves)

    def spread(entry: Any, slots: Any) -> Any:
        """For JAX an array too stands for a whole subtree, which nnx uses for its variables."""
        if not may_spread or slots is None or not isinstance(entry, Array):
            return entry
        part = flatten(slots)[1]
        return part.unflatten([entry] * part.num_leaves)

    may_spread = config.follows_jax and name == "cotangents" and outline.num_nodes != structure.num_nodes
    with blaming(who):
        if any(is_zero) or may_spread:
            rows = zip(entries, is_zero, _subtrees(outline, structure), strict=True)
            tree = outline.unflatten(zeros_like(slots) if zero else spread(x, slots) for x, zero, slots in rows)
        return [None if k in missing else x for k, x in enumerate(tangents_for(tree, structure, types, name, other))]


def _subtrees(outline: Structure, structure: Structure) -> list[Any]:
    """The slots of the leaves below each entry. If the two do not fit, the entries stay None."""
    try:
        return outline.flatten_up_to(template_of(structure))
    except ValueError:
        return [None] * outline.num_leaves
