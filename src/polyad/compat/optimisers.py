"""Plain objects as the parameters of optax's optimisers.

To `jax.tree` an object of a class that is not registered is a leaf, and most libraries rely on that. Optax can do
nothing with such a leaf. So when it is optax that calls, each object that has parameters is first put in a node whose
children those are. The node is rebuilt as an object whenever its children are arrays again. With anything else for
children, such as a mask, it stays a node.
"""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from polyad import tree, trees
from polyad.tree_util import register_pytree_with_keys
from polyad.trees import PARAMETERS, Structure
from polyad.trees.instances import Kind, Slot, is_instance, kind_of
from polyad.trees.paths import GetAttrKey
from polyad.trees.slopes import with_numbers_back

_NAMES = "flatten", "leaves", "map", "reduce", "reduce_associative", "structure", "transpose"
TREE_FUNCTIONS = {
    f"jax.{module}{name}"
    for module in ("tree.", "tree_util.tree_")
    for name in (*_NAMES, "flatten_with_path", "leaves_with_path", "map_with_path")
}


@dataclass(frozen=True)
class _Layout:
    """Objects are alike if their parameters are in the same places, whatever else they hold."""

    cls: type
    names: tuple[str, ...]
    structure: Structure = field(compare=False, repr=False)


@dataclass
class Parameters:
    layout: _Layout
    children: Sequence[Any]


def _rebuilt(layout: _Layout, children: Iterable[Any]) -> Any:
    children = list(children)
    if not all(kind_of(type(x)) in (Kind.ARRAY, Kind.NUMBER) and type(x) is not Slot for x in children):
        return Parameters(layout, children)
    is_shared = len(set(map(id, children))) < len(children)  # One array in two fields would tie them.
    return layout.structure.unflatten(map(copy.copy, children) if is_shared else children)


register_pytree_with_keys(
    Parameters, lambda x: (zip(map(GetAttrKey, x.layout.names), x.children, strict=True), x.layout), _rebuilt
)


def _is_optax(module: str) -> bool:
    return module.startswith("optax.")


def _may_open(x: Any) -> bool:
    """Optax has classes of its own that it means to be leaves."""
    return is_instance(x) and not _is_optax(type(x).__module__) and not hasattr(x, "__jax_array__")


def _as_node(x: Any) -> Any:
    if not _may_open(x):
        return x
    # A state must stay alike from step to step, so it has the model's ints where a gradient has no slopes.
    leaves, structure = trees.flatten(with_numbers_back(x), view=PARAMETERS, tied=True, root="params")
    names = tuple(name.removeprefix(".") for name in trees.leaf_names(structure, ""))
    return Parameters(_Layout(type(x), names, structure), leaves) if leaves else x


def _side_by_side(entries: Sequence[Any]) -> list[Any]:
    """What several trees have in one place. An object of flags or labels is read where the others have parameters."""
    nodes = list(map(_as_node, entries))
    if (layout := next((node.layout for node in nodes if type(node) is Parameters), None)) is None:
        return nodes

    def alike(x: Any, node: Any) -> Any:
        if type(x) is not layout.cls or getattr(node, "layout", None) == layout:
            return node
        return Parameters(layout, trees.leaves_like(layout.structure, x, "an object", "the parameters"))

    return list(map(alike, entries, nodes))


def _opened(given: Sequence[Any], is_leaf: trees.IsLeaf) -> Sequence[Any]:
    """Trees of which the first is a prefix of the rest, with nodes for their objects."""
    is_whole = lambda x: type(x) is Parameters or bool(is_leaf and is_leaf(x))
    if not any(_may_open(x) for one in given for x in tree.leaves(one, is_whole)):
        return given
    leaves, structure = tree.flatten(given[0], is_whole)
    rows = zip(leaves, *map(structure.flatten_up_to, given[1:]), strict=True)
    places = [row if is_leaf and is_leaf(row[0]) else _side_by_side(row) for row in rows]
    return [structure.unflatten(place[k] for place in places) for k in range(len(given))]


def opening_objects(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `polyad.tree`, which opens objects if optax calls it."""
    names = list(inspect.signature(function).parameters)
    first = names.index("tree" if "tree" in names else "pytree_to_transpose")

    @functools.wraps(function)
    def opening(*args: Any, **kwargs: Any) -> Any:
        if len(args) > first and _is_optax(sys._getframe(1).f_globals.get("__name__", "")):
            stop = len(args) if "rest" in names else first + 1
            is_leaf = None if kwargs.get("is_leaf_takes_path") else kwargs.get("is_leaf")
            args = (*args[:first], *_opened(args[first:stop], is_leaf), *args[stop:])
        return function(*args, **kwargs)

    opening.__module__ = "jax.tree"
    return opening
