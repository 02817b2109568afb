"""What `==` overlooks in a tree, and a function can see: the order of its dicts, and the types of its static values."""

from __future__ import annotations

import collections
import decimal
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import optree

from polyad.core.array import Array
from polyad.limits import MOST_NESTED_OBJECTS, too_deep
from polyad.settings import config
from polyad.trees.instances import PLAIN, Kind, fields_of, is_instance, kind_of

_LEAVES = frozenset([Array, np.ndarray, float, *PLAIN])
_SEQUENCES = tuple, list, collections.deque
_DICTS = dict, collections.defaultdict, collections.OrderedDict
_NAMES = frozenset([str, type(None)])  # For these `==` is exact.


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
            elif cls in _DICTS:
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


def _is_exacting() -> bool:
    """JAX compares static values, and what a registered class keeps, by `==`. Its libraries count on that."""
    return not config.follows_jax


def beyond_equality(static: Any) -> object:
    """What must be equal for two static arguments besides themselves."""
    return exactly(static) if _is_exacting() else type(static)


def arrangement(tree: Any, view: str) -> tuple[Any, ...]:
    """It is equal for two trees of equal structure if a function cannot tell them apart but by their leaves."""
    found = nodes(tree, view)
    return tuple([exactly(kept) for x, kept in found if kept is not None and (type(x) in _DICTS or _is_exacting())])


def orders(tree: Any, view: str) -> tuple[Any, ...]:
    """The keys of each dict, in order."""
    return tuple([kept for x, kept in nodes(tree, view) if type(x) in (dict, collections.defaultdict)])


def _opened(flatten: Callable[[Any], Any], node: Any) -> tuple[Any, ...]:
    """What a registered node keeps, as a tuple, and then its children."""
    children, kept, *_ = flatten(node)
    return kept if type(kept) is tuple else (kept,), *children


@dataclass
class _Place:
    """A node of a tree, which is at `key` in its parent once that is opened."""

    value: Any
    parent: _Place | None = None
    key: Any = None
    in_object: bool = False
    is_kept: bool = False
    open: Callable[[Any], Any] | None = None
    is_needed: bool = False
    position: int = 0


def _places(tree: Any, view: str) -> list[_Place]:
    """Level by level, so that the children of a node are side by side."""
    places, seen = [_Place(tree)], set[int]()
    for place in places:
        if place.is_kept:
            continue
        x, in_object = place.value, place.in_object
        entry = optree.register_pytree_node.get(type(x), namespace=view)
        if is_custom := entry is not None and entry.kind == optree.PyTreeKind.CUSTOM:
            place.open = functools.partial(_opened, entry.flatten_func)
        if in_object and isinstance(x, functools.partial):
            place.open, is_custom = operator.attrgetter("args", "keywords"), False
        elif entry is None:
            if not is_instance(x) or id(x) in seen:
                continue
            seen.add(id(x))
            place.open, in_object = fields_of, True
        parts = place.open(x) if place.open else x
        items = parts.items() if isinstance(parts, dict) else enumerate(parts)
        places += [_Place(y, place, k, in_object, is_custom and not k) for k, y in items if type(y) not in _LEAVES]
    return places


def _getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """It gives a tuple, for one key too, and so has a first item again at its end."""
    return operator.itemgetter(*keys, keys[0])


def arranged_like(tree: Any, view: str) -> Callable[[Any], bool] | None:
    """A test of trees that have this one's structure, if they need any.

    It runs in each warm call, where a walk would cost more than all the rest. So it fetches only the dicts and the
    static values that can differ, and compares those end to end.
    """
    places, checked = _places(tree, view), list[_Place]()
    for place in places:
        is_dict = type(place.value) in _DICTS
        is_checked = _is_exacting() if place.is_kept else is_dict
        if is_checked and ((is_dict and len(place.value) > 1) or not _are(_NAMES, place.value)):
            checked.append(place)
            up: _Place | None = place
            while up and not up.is_needed:
                up.is_needed, up = True, up.parent
    if not checked:
        return None
    steps, count = [], 1
    for _, group in itertools.groupby((x for x in places[1:] if x.is_needed), lambda x: id(x.parent)):
        children = list(group)
        for child in children:
            child.position, count = count, count + 1
        parent, count = cast(_Place, children[0].parent), count + 1
        steps.append((parent.position, parent.open, _getter([child.key for child in children])))
    plain = [x for x in checked if _are(PLAIN, x.value)]
    pick = operator.itemgetter(*(x.position for x in plain), -1, -1)
    expected = [item for x in plain for item in x.value]
    classes = None if _are(_NAMES, expected) else [*map(type, expected)]
    others = [(x.position, exactly([*x.value])) for x in checked if not _are(PLAIN, x.value)]

    def is_alike(other: Any) -> bool:
        found = [other]
        try:
            for position, open, get in steps:
                found += get(open(found[position]) if open else found[position])
            found.append(())  # For `pick` to end with.
            items: list[Any] = []
            for part in pick(found):
                items += part
        except (AttributeError, LookupError, TypeError):
            return False
        if items != expected or (classes and [*map(type, items)] != classes):
            return False
        return not others or all(exactly([*found[position]]) == then for position, then in others)

    return is_alike


def _are(classes: frozenset[Any], items: Iterable[Any]) -> bool:
    return classes.issuperset(map(type, items))
