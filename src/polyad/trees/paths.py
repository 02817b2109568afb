"""The steps that lead from the root of a tree to a leaf."""

from __future__ import annotations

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


def step_of(entry: optree.PyTreeEntry) -> Any:
    if isinstance(entry, GivenEntry):
        return entry.entry
    if isinstance(entry, optree.NamedTupleEntry | optree.StructSequenceEntry):
        return GetAttrKey(entry.field)
    if isinstance(entry, optree.GetAttrEntry):
        return GetAttrKey(entry.name)
    if isinstance(entry, optree.FlattenedEntry):
        return FlattenedIndexKey(entry.entry)
    return DictKey(entry.entry) if isinstance(entry, optree.MappingEntry) else SequenceKey(entry.entry)


@boundary
def keystr(keys: Path, *, simple: bool = False, separator: str = "") -> str:
    """A path as it is written in Python, or with `simple` its bare names and numbers."""

    def bare(step: Any) -> Any:
        match step:
            case SequenceKey(inner) | DictKey(inner) | GetAttrKey(inner) | FlattenedIndexKey(inner):
                return inner
        return step

    return separator.join(str(bare(step) if simple else step) for step in keys)
