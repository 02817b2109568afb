"""What `==` overlooks in a tree, and a function can see: the order of its dicts, and the types of its static values."""

from __future__ import annotations

import collections
import decimal
import functools
import operator
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import optree

from polyad.core.array import Array
from polyad.core.instances import PLAIN, Kind, fields_of, is_instance, kind_of
from polyad.limits import MOST_NESTED_OBJECTS, too_deep

_LEAVES = frozenset([Array, np.ndarray, float, *PLAIN])
_SEQUENCES = tuple, list, collections.deque
_DICTS = dict, collections.defaultdict, collections.OrderedDict
_NAMES = frozenset([str, type(None)])  # For these `==` is exact.
_CALL = "{1}({0})"
_arguments = operator.attrgetter("args", "keywords")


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


def arrangement(tree: Any, view: str) -> tuple[Any, ...]:
    """It is equal for two trees of equal structure if a function cannot tell them apart but by their leaves."""
    return tuple([exactly(kept) for _, kept in nodes(tree, view) if kept is not None])


def orders(tree: Any, view: str) -> tuple[Any, ...]:
    """The keys of each dict, in order."""
    return tuple([kept for x, kept in nodes(tree, view) if type(x) in (dict, collections.defaultdict)])


def _opened(flatten: Callable[[Any], Any], node: Any) -> tuple[Any, ...]:
    """What a registered node keeps, and then its children."""
    flat = flatten(node)
    return flat[1], *flat[0]


class _Paths:
    """Lines of Python that go straight to parts of a tree, which is the variable `p0`."""

    def __init__(self) -> None:
        self.constants: dict[str, Any] = {"exactly": exactly}
        self.lines: dict[str, str] = {}
        self._steps: dict[str, tuple[str, str, Any]] = {}

    def constant(self, value: Any) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def step(self, parent: str, key: Any, form: str = "{0}[{1}]") -> str:
        """The name of a part of `parent`."""
        self._steps[name := f"p{len(self._steps) + 1}"] = parent, form, key
        return name

    def reach(self, name: str) -> str:
        """Write the lines that define this name."""
        missing, part = [], name
        while part in self._steps and part not in self.lines:
            missing.append(part)
            part = self._steps[part][0]
        for part in reversed(missing):
            parent, form, key = self._steps[part]
            self.lines[part] = f"{part} = {form.format(parent, self.constant(key))}"
        return name

    def exact(self, items: str, expected: Sequence[Any]) -> list[str]:
        """The condition, if it takes one, for items that equal the expected ones to be exactly those."""
        if _NAMES.issuperset(classes := [*map(type, expected)]):
            return []
        if PLAIN.issuperset(classes):
            return [f"[*map(type, {items})] == {self.constant(classes)}"]
        return [f"exactly([*{items}]) == {self.constant(exactly([*expected]))}"]


def _keys(dicts: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """The keys of these dicts end to end, as an expression in their names and as they are now."""
    return f"[{', '.join(f'*{name}' for name in dicts)}]", [key for x in dicts.values() for key in x]


@functools.lru_cache(1 << 7)
def _compiled(body: str) -> types.CodeType:
    source = f"def test(p0):\n try: {body}\n except (LookupError, TypeError, AttributeError): return False"
    return compile(source, "<arrangement>", "exec")


def arranged_like(tree: Any, view: str) -> Callable[[Any], bool] | None:
    """A test of trees that have this one's structure, if they need any.

    It runs in each warm call, where a walk would cost more than all the rest, so it is written out for this tree.
    """
    paths, conditions, dicts = _Paths(), list[str](), dict[str, Any]()
    remaining, seen = [(tree, "p0", False)], set[int]()
    for x, name, in_object in remaining:
        items: Iterable[tuple[Any, Any]] = ()
        if (cls := type(x)) in _DICTS:
            items = x.items()
            if len(x) > 1 or not _NAMES.issuperset(map(type, x)):
                dicts[paths.reach(name)] = x
        elif issubclass(cls, functools.partial) and in_object:
            name, items = paths.step(name, _arguments, _CALL), enumerate(_arguments(x))
        elif (entry := optree.register_pytree_node.get(cls, namespace=view)) is None:
            if is_instance(x) and id(x) not in seen:
                seen.add(id(x))
                name, items, in_object = paths.step(name, fields_of, _CALL), fields_of(x).items(), True
        elif entry.kind == optree.PyTreeKind.CUSTOM:
            children, kept, *_ = entry.flatten_func(x)
            flat = paths.step(name, entry.flatten_func, _CALL)
            for condition in paths.exact(*((f"{flat}[1]", kept) if type(kept) is tuple else (f"{flat}[1:2]", [kept]))):
                paths.reach(flat)
                conditions.append(condition)
            name, items = paths.step(flat, None, "[*{0}[0]]"), enumerate(children)
        else:
            items = enumerate(x)
        remaining += [(part, paths.step(name, key), in_object) for key, part in items if type(part) not in _LEAVES]
    if dicts:
        written, keys = _keys(dicts)
        conditions.append(f"{written} == {paths.constant(keys)}")
        conditions += paths.exact(*_keys({n: x for n, x in dicts.items() if not _NAMES.issuperset(map(type, x))}))
    if not conditions:
        return None
    exec(_compiled("; ".join([*paths.lines.values(), f"return {' and '.join(conditions)}"])), paths.constants)
    return paths.constants.pop("test")  # type: ignore[no-any-return]
