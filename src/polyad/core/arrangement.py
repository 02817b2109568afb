"""What `==` overlooks in a tree, and a function can see: the order of its dicts, and the types of its static values."""

from __future__ import annotations

import collections
import decimal
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import optree

from polyad.core.array import Array
from polyad.core.instances import PLAIN, Kind, fields_of, is_instance, kind_of
from polyad.limits import MOST_NESTED_OBJECTS, too_deep

_LEAVES = frozenset([Array, np.ndarray, float, *PLAIN])
_SEQUENCES = tuple, list, collections.deque


def exactly(value: Any) -> tuple[Any, ...]:
    """What the value is now. It tells apart 1, 1.0 and True, or 0.0 and -0.0, at any depth. Arrays go by identity."""
    if type(value) in PLAIN:
        return type(value), value
    found, remaining, seen = list[Any](), [(value, 0)], dict[int, int]()
    for x, depth in remaining:
        cls, parts = type(x), None
        if cls in PLAIN:
            own: Hashable = x
        elif kind_of(cls) is Kind.NUMBER or cls is decimal.Decimal:
            own = repr(x)
        elif issubclass(cls, set | frozenset):
            own = frozenset(map(exactly, x))
        elif id(x) in seen:
            own = seen[id(x)]
        elif issubclass(cls, _SEQUENCES):
            parts = x
        elif isinstance(x, Mapping):
            parts = [*x, *x.values()]
        elif is_instance(x):
            parts = [*(fields := fields_of(x)), *fields.values()]
        else:
            own = x if _is_hashable(x) else id(getattr(x, "_value", x))
        if parts is not None:
            if cls is tuple and depth == MOST_NESTED_OBJECTS:
                raise too_deep("the tuples of a static argument", MOST_NESTED_OBJECTS, "Close over it instead.")
            if not issubclass(cls, tuple):  # Only what can be changed can hold itself.
                seen[id(x)] = -len(found) - 1
            own = len(parts)
            remaining += [(part, (depth + 1) * (cls is tuple)) for part in parts]
        found += cls, own
    return tuple(found)


def _is_hashable(x: Any) -> bool:
    try:
        hash(x)
    except TypeError:
        return False
    return True


def nodes(tree: Any, view: str) -> Iterator[tuple[Any, Any]]:
    """Each node that is no leaf or bare sequence, with what it keeps apart from its children."""
    objects, seen = list[Any](), set[int]()
    for remaining in [tree], objects:
        for x in remaining:
            if (cls := type(x)) in _LEAVES:
                continue
            if cls is tuple or cls is list:
                remaining += x
            elif cls is dict or cls is collections.defaultdict:
                remaining += x.values()
                yield x, tuple(x)
            elif issubclass(cls, functools.partial) and remaining is objects:  # In an object, its function is opened.
                remaining += x.args, x.keywords
            elif (entry := optree.register_pytree_node.get(cls, namespace=view)) is not None:
                children, kept, *_ = entry.flatten_func(x)
                remaining += children
                yield x, None if issubclass(cls, tuple) and kept is cls else kept
            elif is_instance(x) and id(x) not in seen:
                seen.add(id(x))
                objects += fields_of(x).values()
                yield x, None


def arrangement(tree: Any, view: str) -> tuple[Any, ...]:
    """It is equal for two trees of equal structure if a function cannot tell them apart but by their leaves."""
    return tuple([exactly(kept) for _, kept in nodes(tree, view) if kept is not None])


def orders(tree: Any, view: str) -> tuple[Any, ...]:
    """The keys of each dict, in order."""
    return tuple([kept for x, kept in nodes(tree, view) if type(x) in (dict, collections.defaultdict)])


def arranged_like(tree: Any, view: str) -> Callable[[Any], bool] | None:
    """A test of trees that have this one's structure, if they need any. For plain dicts of names it is quick."""
    if not (expected := arrangement(tree, view)):
        return None
    steps, remaining = list[tuple[int, Any, list[Any] | None]](), [tree]
    for parent, x in enumerate(remaining):
        for key, part in x.items() if type(x) is dict else enumerate(x):
            if (type(part) is dict or isinstance(part, tuple | list)) and orders(part, view):
                steps.append((parent, key, list(part) if type(part) is dict else None))
                remaining.append(part)
    names = [keys for _, _, keys in steps if keys is not None and {str}.issuperset(map(type, keys))]
    if len(names) < len(expected):
        return lambda other: arrangement(other, view) == expected

    def is_in_order(other: Any) -> bool:
        found = [other]
        for parent, key, keys in steps:
            found.append(part := found[parent][key])
            if keys and [*part] != keys:
                return False
        return True

    return is_in_order
