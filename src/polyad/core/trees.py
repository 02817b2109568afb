"""Trees of arrays: the nested containers that transformations take and give."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import optree

from polyad.core.array import Array, borrow
from polyad.core.values import Value, owned

# Two views of a tree. Compiled code takes all of its `ARRAYS`. Derivatives and `polyad.tree` see its
# `PARAMETERS`, and keep arrays that only describe a layout, such as a `Ragged`'s lengths, in the structure.
ARRAYS, PARAMETERS = "polyad.arrays", "polyad"
Structure: TypeAlias = optree.PyTreeSpec
T = TypeVar("T")
IsLeaf: TypeAlias = Callable[[Any], bool] | None


def flatten(tree: Any, is_leaf: IsLeaf = None, view: str = ARRAYS) -> tuple[list[Any], Structure]:
    return optree.tree_flatten(tree, is_leaf, namespace=view)


def register(cls: Any, view: str, fields: Sequence[str], kept: Callable[[Any], Any], make: Callable[..., Any]) -> None:
    """Let one view open a class. `make` rebuilds an instance from what was `kept` of it and from its `fields`."""
    optree.register_pytree_node(
        cls,
        lambda instance: ([getattr(instance, name) for name in fields], kept(instance), fields),
        lambda rest, children: make(rest, *children),
        path_entry_type=optree.GetAttrEntry,
        namespace=view,
    )


def view_of(structure: Structure) -> str:
    return structure.namespace or ARRAYS


def leaf_names(structure: Structure, root: str) -> list[str]:
    """How the user would write each leaf, such as `params['bias']`."""
    return [accessor.codify(root) for accessor in structure.accessors()]


def converted(leaf: Any, convert: Callable[[Any], T], name: Callable[[], str]) -> T:
    try:
        return convert(leaf)
    except TypeError as error:
        raise TypeError(f"{name()}: {error}") from None


def convert_leaves(
    tree: Any, root: str, convert: Callable[[Any], Any], view: str = ARRAYS, is_leaf: IsLeaf = None
) -> tuple[list[Any], Structure]:
    """Flatten and convert. If a leaf is no array, the error says which."""
    leaves, structure = flatten(tree, is_leaf, view)
    name = lambda: leaf_names(structure, root)[len(found)]
    found: list[Any] = []
    for leaf in leaves:
        found.append(converted(leaf, convert, name))
    return found, structure


def to_values(tree: Any, root: str, view: str = ARRAYS) -> tuple[list[Value], Structure]:
    return convert_leaves(tree, root, lambda leaf: owned(borrow(leaf)), view)


def from_values(structure: Structure, values: Iterable[Value]) -> Any:
    return structure.unflatten(map(Array, values))


def spread(prefix: Any, structure: Structure, what: str) -> list[Any]:
    """One entry of `prefix` for each leaf of `structure`. An entry stands for its whole subtree."""
    entries, outline = optree.tree_flatten(prefix, none_is_leaf=True, namespace=view_of(structure))
    if outline.is_leaf():
        return entries * structure.num_leaves
    try:
        subtrees = outline.flatten_up_to(structure.unflatten(range(structure.num_leaves)))
    except ValueError:
        raise ValueError(f"{what} is {prefix!r}, which does not fit the structure {structure}") from None
    return [
        entry
        for entry, subtree in zip(entries, subtrees, strict=True)
        for _ in flatten(subtree, view=view_of(structure))[0]
    ]


class FlatFunction:
    """A function of trees as a function of values. Once called, it knows the structure of its result."""

    result: Structure

    def __init__(self, function: Callable[..., Any], arguments: Structure) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, *values: Value) -> list[Value]:
        results, self.result = to_values(self.function(*from_values(self.arguments, values)), "result")
        return results


def chop(items: Sequence[Any], *counts: int) -> list[list[Any]]:
    """Consecutive pieces of the given lengths, and then the rest."""
    pieces, start = [], 0
    for count in counts:
        pieces.append(list(items[start : start + count]))
        start += count
    return [*pieces, list(items[start:])]
