"""Making your own classes nodes of trees, and `polyad.tree` under its longer names."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import optree

from polyad import tree as _tree
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.trees import ARRAYS, PARAMETERS, IsLeaf, Structure
from polyad.trees.paths import DictKey, FlattenedIndexKey, GetAttrKey, GivenEntry, Path, SequenceKey, keystr

__all__ = [
    "DictKey", "FlattenedIndexKey", "GetAttrKey", "KeyEntry", "KeyPath", "Partial", "PyTreeDef", "SequenceKey",
    "all_leaves", "flatten_one_level", "flatten_one_level_with_keys", "is_tree_node", "keystr",
    "register_dataclass", "register_pytree_node", "register_pytree_node_class", "register_pytree_with_keys",
    "register_pytree_with_keys_class", "register_static", "tree_all", "tree_broadcast", "tree_flatten",
    "tree_flatten_with_path", "tree_leaves", "tree_leaves_with_path", "tree_map", "tree_map_with_path",
    "tree_reduce", "tree_reduce_associative", "tree_structure", "tree_transpose", "tree_unflatten",
    "treedef_children", "treedef_is_leaf", "treedef_tuple",
]  # fmt: skip

KeyEntry: TypeAlias = Any
KeyPath: TypeAlias = Path
PyTreeDef: TypeAlias = Structure
Flatten: TypeAlias = Callable[[Any], tuple[Iterable[Any], Any]]
Unflatten: TypeAlias = Callable[[Any, Any], Any]
Class = TypeVar("Class", bound=type[Any])

tree_all, tree_broadcast, tree_structure, tree_transpose = _tree.all, _tree.broadcast, _tree.structure, _tree.transpose
tree_flatten, tree_flatten_with_path, tree_unflatten = _tree.flatten, _tree.flatten_with_path, _tree.unflatten
tree_leaves, tree_leaves_with_path = _tree.leaves, _tree.leaves_with_path
tree_map, tree_map_with_path = _tree.map, _tree.map_with_path
tree_reduce, tree_reduce_associative = _tree.reduce, _tree.reduce_associative


def _register(nodetype: Any, flatten: Callable[[Any], Any], unflatten: Unflatten, entry: type[Any]) -> None:
    with warnings.catch_warnings():  # A named tuple is a node already, and may be given another way to flatten.
        warnings.filterwarnings("ignore", "PyTree type .* is already registered in the global namespace")
        for view in ARRAYS, PARAMETERS:
            optree.register_pytree_node(nodetype, flatten, unflatten, path_entry_type=entry, namespace=view)


@boundary
def register_pytree_node(
    nodetype: type[Any], flatten_func: Flatten, unflatten_func: Unflatten, flatten_with_keys_func: Flatten | None = None
) -> None:
    """Make a class a node, given `flatten_func(x) -> (children, rest)` and `unflatten_func(rest, children) -> x`.

    `rest` becomes part of the structure, which `jit` compares by `==`.
    """
    if flatten_with_keys_func:
        register_pytree_with_keys(nodetype, flatten_with_keys_func, unflatten_func)
    else:
        _register(nodetype, flatten_func, unflatten_func, optree.FlattenedEntry)


@boundary
def register_pytree_with_keys(
    nodetype: type[Any], flatten_with_keys: Flatten, unflatten_func: Unflatten, flatten_func: Flatten | None = None
) -> None:
    """As `register_pytree_node`, with `(key, child)` pairs for children. The keys appear in paths.

    `flatten_func`, which must give the same children, is not needed here.
    """

    def flatten(node: Any) -> tuple[list[Any], Any, list[Any]]:
        given, rest = flatten_with_keys(node)
        pairs = list(given)
        return [child for _, child in pairs], rest, [key for key, _ in pairs]

    _register(nodetype, flatten, unflatten_func, GivenEntry)


@boundary
def register_pytree_node_class(cls: Class) -> Class:
    """Register a class by its method `tree_flatten` and its class method `tree_unflatten`."""
    register_pytree_node(cls, lambda node: node.tree_flatten(), cls.tree_unflatten)
    return cls


@boundary
def register_pytree_with_keys_class(cls: Class) -> Class:
    """Register a class by its method `tree_flatten_with_keys` and its class method `tree_unflatten`."""
    register_pytree_with_keys(cls, lambda node: node.tree_flatten_with_keys(), cls.tree_unflatten)
    return cls


@boundary
def register_static(cls: Class) -> Class:
    """Make each instance a node with no leaves, so that `jit` treats it as a static argument."""
    register_pytree_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


@boundary
def register_dataclass(
    nodetype: Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> Class:
    """Register a class that is rebuilt from keyword arguments. Its `meta_fields` are part of the structure.

    By default those are the fields of a dataclass that were declared with `tree.static`, and the rest are data.
    """
    fields = [f for f in dataclasses.fields(nodetype) if f.init] if dataclasses.is_dataclass(nodetype) else None
    if data_fields is None and meta_fields is None and fields is not None:
        meta_fields = [f.name for f in fields if f.metadata.get("static") and f.name not in drop_fields]
        data_fields = [f.name for f in fields if f.name not in (*meta_fields, *drop_fields)]
    if data_fields is None or meta_fields is None:
        raise TypeError("register_dataclass needs both data_fields and meta_fields, or a dataclass and neither")
    data, meta = tuple(data_fields), tuple(meta_fields)
    expected = sorted(f.name for f in fields or () if f.name not in drop_fields)
    if fields is not None and sorted(data + meta) != expected:
        raise ValueError(f"data_fields and meta_fields must name each of {expected} once, but are {data} and {meta}")

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...], tuple[str, ...]]:
        return [getattr(node, name) for name in data], tuple(getattr(node, name) for name in meta), data

    def unflatten(rest: tuple[Any, ...], children: Iterable[Any]) -> Any:
        return nodetype(**dict(zip(meta + data, (*rest, *children), strict=True)))

    _register(nodetype, flatten, unflatten, optree.GetAttrEntry)
    return nodetype


@with_boundaries
@register_pytree_node_class
class Partial(functools.partial[Any]):
    """A `functools.partial` that is a tree of its bound arguments, so that it can be passed to a jitted function."""

    def __new__(cls, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Partial:
        # `partial` would take the arguments of an inner `partial` for its own, and so make leaves of them.
        plain = isinstance(func, functools.partial) and not isinstance(func, Partial)
        return super().__new__(cls, _Closed(func) if plain else func, *args, **kwargs)

    def tree_flatten(self) -> tuple[tuple[Any, Any], Callable[..., Any]]:
        return (self.args, self.keywords), self.func

    @classmethod
    def tree_unflatten(cls, func: Callable[..., Any], children: tuple[Any, Any]) -> Partial:
        return cls(func, *children[0], **children[1])


@dataclasses.dataclass(frozen=True)
class _Closed:
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@boundary
def is_tree_node(typ: type[Any]) -> bool:
    """Whether instances of this type are nodes, and not leaves."""
    return optree.register_pytree_node.get(typ, namespace=PARAMETERS) is not None


@boundary
def all_leaves(iterable: Iterable[Any], is_leaf: IsLeaf = None) -> bool:
    """Whether every item is a leaf."""
    return optree.all_leaves(iterable, is_leaf, namespace=PARAMETERS)


@boundary
def flatten_one_level(tree: Any) -> tuple[list[Any], Any]:
    """The children of a node, and what else it takes to rebuild it."""
    children, rest, entries, _ = optree.tree_flatten_one_level(tree, namespace=PARAMETERS)
    return children, entries if type(tree) is dict else rest


@boundary
def flatten_one_level_with_keys(tree: Any) -> tuple[list[tuple[KeyEntry, Any]], Any]:
    """As `flatten_one_level`, with each child paired with its key."""
    rest, visits = flatten_one_level(tree)[1], itertools.count()
    return [(key, child) for (key,), child in tree_leaves_with_path(tree, lambda _: next(visits) > 0)], rest


@boundary
def treedef_children(treedef: Structure) -> list[Structure]:
    """The structures of the root's children."""
    return treedef.children()


@boundary
def treedef_is_leaf(treedef: Structure) -> bool:
    """Whether the structure is a single node: a leaf, or an empty container."""
    return treedef.num_nodes == 1


@boundary
def treedef_tuple(treedefs: Iterable[Structure]) -> Structure:
    """The structure of a tuple of trees with these structures."""
    return optree.treespec_tuple(treedefs, namespace=PARAMETERS)
