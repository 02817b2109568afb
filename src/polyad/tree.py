"""Functions over trees: nested lists, tuples, dicts and registered classes. None is empty, and all else is a leaf."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import optree

from polyad import trees
from polyad.diagnostics.tracebacks import boundary
from polyad.trees import PARAMETERS, Structure
from polyad.trees.paths import Path, paths_of

__all__ = [
    *("all", "broadcast", "flatten", "flatten_with_path", "leaves", "leaves_with_path", "map"),
    *("map_with_path", "reduce", "reduce_associative", "static", "structure", "transpose", "unflatten"),
]

IsLeaf: TypeAlias = Callable[[Any], bool] | None

_NO_INITIALIZER = object()


@boundary
def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves, with a dict's in the order of its sorted keys, and the structure that holds them."""
    return trees.containers(tree, is_leaf, PARAMETERS)


@boundary
def unflatten(treedef: Structure, leaves: Iterable[Any]) -> Any:
    """The tree with this structure and these leaves."""
    return treedef.unflatten(leaves)


@boundary
def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, as `flatten` gives them."""
    return flatten(tree, is_leaf)[0]


@boundary
def structure(tree: Any, is_leaf: IsLeaf = None) -> Structure:
    """The tree without its leaves."""
    return flatten(tree, is_leaf)[1]


@boundary
def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Apply `f` to each leaf of `tree`, and to whatever is at the same place in each of `rest`."""
    found, outline = flatten(tree, is_leaf)
    return outline.unflatten(builtins.map(f, found, *builtins.map(outline.flatten_up_to, rest)))


@boundary
def reduce(
    function: Callable[[Any, Any], Any], tree: Any, initializer: Any = _NO_INITIALIZER, is_leaf: IsLeaf = None
) -> Any:
    """Fold `function` over the leaves, from the left."""
    start = () if initializer is _NO_INITIALIZER else (initializer,)
    return functools.reduce(function, leaves(tree, is_leaf), *start)


@boundary
def reduce_associative(
    operation: Callable[[Any, Any], Any], tree: Any, *, identity: Any = _NO_INITIALIZER, is_leaf: IsLeaf = None
) -> Any:
    """Combine the leaves by halves, so that the depth is logarithmic. `identity` is the result if there are none."""

    def combined(items: list[Any]) -> Any:
        middle = len(items) // 2
        return operation(combined(items[:middle]), combined(items[middle:])) if middle else items[0]

    if found := leaves(tree, is_leaf):
        return combined(found)
    if identity is _NO_INITIALIZER:
        raise TypeError("reduce_associative needs an identity for a tree with no leaves")
    return identity


@boundary
def all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


@boundary
def transpose(outer_treedef: Structure, inner_treedef: Structure | None, pytree_to_transpose: Any) -> Any:
    """Turn an outer tree of inner trees inside out. The first inner tree can stand for `inner_treedef`."""
    inner_trees = outer_treedef.flatten_up_to(pytree_to_transpose)
    if inner_treedef is None:
        if not inner_trees:
            raise ValueError("the outer tree has no leaves to take the inner structure from; give inner_treedef")
        inner_treedef = structure(inner_trees[0])
    rows = [inner_treedef.flatten_up_to(inner) for inner in inner_trees]
    return inner_treedef.unflatten(
        outer_treedef.unflatten(row[k] for row in rows) for k in range(inner_treedef.num_leaves)
    )


@boundary
def broadcast(prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree like `full_tree`, with each leaf of `prefix_tree` repeated over the subtree at its place."""
    return map(lambda leaf, subtree: map(lambda _: leaf, subtree), prefix_tree, full_tree, is_leaf=is_leaf)


def _structure_by_path(node: Any, path: Path, is_leaf: Callable[..., bool]) -> Structure:
    if is_leaf(path, node):
        return optree.treespec_leaf()
    visits = itertools.count()
    children, level = flatten_with_path(node, lambda _: next(visits) > 0)
    if level.is_leaf():
        return level
    below = iter([_structure_by_path(child, path + step, is_leaf) for step, child in children])
    return level.transform(None, lambda _: next(below))


@boundary
def flatten_with_path(
    tree: Any, is_leaf: Callable[..., bool] | None = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[Path, Any]], Structure]:
    """As `flatten`, with each leaf paired with the keys that lead to it. `is_leaf` may take `(path, node)`."""
    if is_leaf and is_leaf_takes_path:
        treedef = _structure_by_path(tree, (), is_leaf)
        found = treedef.flatten_up_to(tree)
    else:
        found, treedef = flatten(tree, is_leaf)
    return list(zip(paths_of(treedef), found, strict=True)), treedef


@boundary
def leaves_with_path(
    tree: Any, is_leaf: Callable[..., bool] | None = None, is_leaf_takes_path: bool = False
) -> list[tuple[Path, Any]]:
    """Each leaf, paired with the keys that lead to it."""
    return flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


@boundary
def map_with_path(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: Callable[..., bool] | None = None,
    is_leaf_takes_path: bool = False,
) -> Any:
    """As `map`, with the keys that lead to each leaf as the first argument of `f`."""
    pairs, treedef = flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    others = [treedef.flatten_up_to(other) for other in rest]
    return treedef.unflatten(f(*pair, *more) for pair, *more in zip(pairs, *others, strict=True))


@boundary
def static(**kwargs: Any) -> Any:
    """A `dataclasses.field` that `tree_util.register_dataclass` keeps in the structure, and not among the leaves."""
    metadata = {**(kwargs.pop("metadata", None) or {}), "static": True}
    return dataclasses.field(metadata=metadata, **kwargs)
