"""A hash of a block that covers all that the passes can see, and is the same in every process."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polyad.ir.tensors import Tensor
from polyad.shapes.polynomial import Symbol

_PLAIN = frozenset([int, bool, float, str, bytes, type(None), np.bool_, np.int32, np.int64])


class Digest(NamedTuple):
    """Compiled code only ever calls Python's `functions`, so just their places count, and they are listed in order."""

    text: str
    functions: list[Callable[..., Any]]


def digest(*parts: Any) -> Digest:
    """Of blocks, sizes and plain data. Objects are numbered as they are met, so no name of a symbol counts."""
    numbers: dict[int, str] = {}
    words: list[str] = []
    count = itertools.count()
    functions: list[Callable[..., Any]] = []

    def visit(x: Any) -> None:
        if (cls := type(x)) in _PLAIN:
            words.append(repr(x))
        elif known := numbers.get(id(x)):
            words.append(known)
        elif isinstance(x, tuple | list):
            words.append(f"({len(x)}")
            for part in x:
                visit(part)
        elif isinstance(x, np.dtype):
            words.append(numbers.setdefault(id(x), x.name))
        else:
            numbers[id(x)] = f"#{next(count)}"
            words.append(cls.__name__)
            for part in contents(x):
                visit(part)

    def contents(x: Any) -> Any:
        if interned := getattr(x, "_interned_as", None):
            return interned[1:]
        if isinstance(x, Tensor):
            return x.shape, x.dtype, x.body, x.updates, x.is_donated
        if isinstance(x, Symbol):
            return ()
        if callable(x):
            functions.append(x)
            return ()
        return [getattr(x, field.name) for field in dataclasses.fields(x) if field.name != "origins"]

    visit(parts)
    return Digest(hashlib.sha256(" ".join(words).encode()).hexdigest(), functions)
