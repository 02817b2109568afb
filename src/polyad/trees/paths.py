"""The steps that lead from the root of a tree to a leaf."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import optree

from polyad.diagnostics.tracebacks import boundary

Path: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class SequenceKey:
    """A position in a list or a tuple."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclass(frozen=True)
class DictKey:
    """A key of a dict."""

    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclass(frozen=True)
class GetAttrKey:
    """A field of a named tuple or a dataclass."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True)
class FlattenedIndexKey:
    """A position among the children of a class that was registered without keys."""

    key: int

    def __str__(self) -> str:
        return f"[<flat index {self.key}>]"


class GivenEntry(optree.PyTreeEntry):
    """How optree holds a step that the user's own flattening function gave."""

    __slots__ = ()

    def codify(self, node: str = "") -> str:
        return f"{node}{self.entry}"


_STEPS = {GivenEntry: None, optree.GetAttrEntry: GetAttrKey, optree.FlattenedEntry: FlattenedIndexKey}
_NAMED_TUPLES = {
    optree.PyTreeKind.NAMEDTUPLE: optree.namedtuple_fields,
    optree.PyTreeKind.STRUCTSEQUENCE: optree.structseq_fields,
}


def _steps(node: optree.PyTreeSpec) -> Iterable[Any]:
    """From the root to each of its children."""
    cls: Any = node.type
    kind = node.kind
    if kind in _NAMED_TUPLES:
        return map(GetAttrKey, _NAMED_TUPLES[kind](cls))
    if kind != optree.PyTreeKind.CUSTOM:
        return map(DictKey if issubclass(cls, dict) else SequenceKey, node.entries())
    registered: Any = optree.register_pytree_node.get(cls, namespace=node.namespace)
    step = _STEPS.get(registered.path_entry_type, SequenceKey)
    return map(step, node.entries()) if step else node.entries()


def paths_of(structure: optree.PyTreeSpec) -> list[Path]:
    """The path to each leaf. Going by optree's accessors takes three times as long."""
    found, remaining = list[Path](), list[tuple[Path, optree.PyTreeSpec]]([((), structure)])
    while remaining:
        path, node = remaining.pop()
        if node.is_leaf():
            found.append(path)
        elif node.num_leaves:
            remaining += zip([(*path, step) for step in _steps(node)], node.children(), strict=True)
    return found[::-1]


def leaf_names(structure: optree.PyTreeSpec, root: str) -> list[str]:
    """How the user would write each leaf, such as `params['bias']`."""
    return [accessor.codify(root) for accessor in structure.accessors()]


@boundary
def keystr(keys: Path, *, simple: bool = False, separator: str = "") -> str:
    """A path as it is written in Python, or with `simple` its bare names and numbers."""

    def bare(step: Any) -> Any:
        match step:
            case SequenceKey(inner) | DictKey(inner) | GetAttrKey(inner) | FlattenedIndexKey(inner):
                return inner
        return step

    return separator.join(str(bare(step) if simple else step) for step in keys)
