"""`load`: an exported function, called from Python without its source."""

from __future__ import annotations

import ast
import contextlib
import functools
import operator
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from polyad import trees
from polyad.api.ragged import Ragged
from polyad.core import dtypes
from polyad.core.array import Array, borrow
from polyad.core.values import Concrete, NDArray, contents
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.shapes.errors import ShapeError

if TYPE_CHECKING:
    from polyad.backends.cpu.export.interface import Leaf
    from polyad.backends.cpu.export.loading import Loaded


def _key(label: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(label)
    return label


@functools.cache
def _named_tuple(fields: tuple[str, ...]) -> type:
    """The standard library would evaluate source text with these names in it, and they come from a file."""
    members: dict[str, Any] = {name: property(operator.itemgetter(k)) for k, name in enumerate(fields)}
    members |= {"_fields": fields, "__new__": lambda cls, *items: tuple.__new__(cls, items), "__slots__": ()}
    members |= {"_make": classmethod(tuple.__new__), "_asdict": lambda self: dict(zip(fields, self, strict=True))}
    return type("Result", (tuple,), members)


def _built(outline: Any, leaves: Iterator[Array]) -> Any:
    """The classes of the result may not be at hand, so an object comes back as a namespace of its arrays."""
    if outline == "leaf":
        return next(leaves)
    kind, labels, parts = outline
    children, fields = [_built(part, leaves) for part in parts], [label.removeprefix(".") for label in labels]
    match kind:
        case "tuple" | "list" | "NoneType":
            return {"tuple": tuple(children), "list": children}.get(kind)
        case "dict":
            return dict(zip(map(_key, labels), children, strict=True))
        case "namedtuple":
            return _named_tuple(tuple(fields))(*children)
        case "ragged":
            return Ragged(*children)
        case "key":
            from polyad.random.keys import Key  # Not every program needs random numbers.

            return Key(*children)
        case "sparse":
            from polyad.sparse.matrices import csr_array

            *arrays, width = children
            return csr_array(tuple(arrays), shape=(len(arrays[2]) - 1, len(width)))
    named = dict(zip(fields, children, strict=True))
    return SimpleNamespace(**named) if all(map(str.isidentifier, fields)) else named


def _in_order(argument: Any, name: str, wanted: Sequence[Leaf]) -> list[Any]:
    """The argument's leaves. They go by their paths, so a dict can stand for an object whose class is not at hand."""
    leaves, structure = trees.flatten(argument, tied=True, root=name)
    theirs, ours = trees.leaf_names(structure, name), [leaf.name for leaf in wanted]
    for spelling in str, lambda path: tuple(re.findall(r"\w+", path)):
        found = dict(zip(map(spelling, theirs), leaves, strict=True))
        if len(found) == len(theirs) == len(ours) and found.keys() == set(map(spelling, ours)):
            return [found[spelling(path)] for path in ours]
    raise TypeError(f"the function was exported for the arrays {ours}, but got {theirs}")


def _as_exported(x: Any, leaf: Leaf) -> NDArray:
    dtype = leaf.type.dtype
    if type(x) in (bool, int, float, complex) and np.result_type(x, dtype) == dtype:
        data = np.array(x, dtype)
    elif type(x) is np.ndarray and x.dtype.newbyteorder("=") == dtype:  # Even if 64-bit types are off.
        data = x
    elif isinstance(value := trees.converted(x, borrow, lambda: leaf.name), Concrete):
        data = contents(value)
        data = data.astype(dtype) if value.type.weak and value.type.kind == dtypes.kind(dtype) else data
    else:
        raise TypeError("a loaded function cannot be transformed; export the transformed function")
    if data.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"{leaf.name} is {data.dtype}, but was exported as {leaf.type}")
    if data.ndim != leaf.type.ndim:
        raise ShapeError(f"{leaf.name} has shape {data.shape}, but was exported as {leaf.type}")
    return np.require(data, dtype, ["C", "A"])


@with_boundaries
class Exported:
    """It takes the arguments that were not static, by position or by name, at any size that the export serves."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded

    def __repr__(self) -> str:
        name, _, _, inputs, _ = self._loaded.signature
        return f"<exported {name}({', '.join(f'{leaf.name}: {leaf.type}' for leaf in inputs)})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        signature, python = self._loaded.signature, self._loaded.python
        counts = dict(python["arguments"])
        given = dict(zip(counts, args, strict=False)) | kwargs
        if given.keys() != counts.keys() or len(args) + len(kwargs) != len(counts):
            raise TypeError(
                f"{self!r} takes {list(counts)}, but got {len(args)} by position and {list(kwargs)} by name"
            )
        arrays: list[NDArray] = []
        for name, count in counts.items():
            wanted = signature.inputs[len(arrays) : len(arrays) + count]
            arrays += map(_as_exported, _in_order(given[name], name, wanted), wanted)
        pairs = zip(self._loaded(arrays), signature.outputs, strict=True)
        return _built(python["result"], (Array(Concrete(data, leaf.type.weak)) for data, leaf in pairs))


@boundary
def load(path: str | os.PathLike[str]) -> Exported:
    """The function that `lower(...).export(path)` wrote. Nothing is traced or compiled.

    An export is machine code, so load only one that you would run.
    """
    from polyad.api.exports import stem_of  # Few programs need these.
    from polyad.backends.cpu.export.loading import Loaded

    file = Path(f"{stem_of(path)}.o")
    try:
        return Exported(Loaded(file.read_bytes()))
    except ValueError as error:
        raise ValueError(f"cannot load {file}: {error}") from None
