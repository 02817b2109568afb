"""What an object file says of itself: a constant in it, which is a mark, a digest of the whole file, and JSON.

This is stored data. Version 1 has these fields, and the C interface that the header shows:

| Field | Holds |
| --- | --- |
| `version`, `name` | The format, and the C function's name |
| `triple`, `features` | The machine, as LLVM spells it |
| `routines` | The library, "blas" or "lapack", of each symbol that the object needs from those |
| `sizes` | The names of the sizes |
| `inputs`, `outputs` | For each leaf its `name`, `dtype`, `shape` and `weak`. See `_encoded` for a size. |
| `problems` | For each status, the name of an exception and a message |
| `python` | How the leaves make up the arguments and the result. See `api/exports.py`. |
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from polyad.backends.cpu.export.interface import Interface, Leaf, Problem
from polyad.compiler.target import Target
from polyad.core import dtypes
from polyad.core.types import ArrayType
from polyad.shapes.atoms import FUNCTIONS, Binary
from polyad.shapes.polynomial import Dim, Symbol, product, terms_of

VERSION = 1
_MARK, _BLANK = b"polyad export\0", b"0" * 64


class Manifest(NamedTuple):
    interface: Interface
    target: Target
    routines: Mapping[str, str]
    problems: Sequence[Problem]
    python: Any


def _encoded(size: Dim) -> Any:
    """An int, the name of a size, or an operation and its operands."""
    if isinstance(size, int | Symbol):
        return size if isinstance(size, int) else size.name
    if isinstance(size, Binary):
        return [size.name, _encoded(size.left), _encoded(size.right)]
    return ["+", *(["*", factor, *map(_encoded, atoms)] for atoms, factor in terms_of(size))]


def _decoded(form: Any, symbols: Mapping[str, Symbol]) -> Dim:
    if isinstance(form, int | str):
        return form if isinstance(form, int) else symbols[form]
    name, operands = form[0], [_decoded(part, symbols) for part in form[1:]]
    return sum(operands, 0) if name == "+" else product(operands) if name == "*" else FUNCTIONS[name](*operands)


def unsealed(manifest: Manifest) -> bytes:
    """The constant, with no digest yet."""

    def leaves(group: Sequence[Leaf]) -> list[dict[str, Any]]:
        return [
            {"name": n, "dtype": t.dtype.name, "shape": list(map(_encoded, t.shape)), "weak": t.weak} for n, t in group
        ]

    signature, target, routines, problems, python = manifest
    fields = {"version": VERSION, "name": signature.name, "triple": target.triple, "features": target.features}
    fields |= {"routines": routines, "sizes": [size.name for size in signature.sizes], "problems": problems}
    fields |= {"inputs": leaves(signature.inputs), "outputs": leaves(signature.outputs), "python": python}
    return _MARK + _BLANK + json.dumps(fields).encode() + b"\0"


def sealed(code: bytes, constant: bytes) -> bytes:
    start = code.index(constant) + len(_MARK)
    return code[:start] + hashlib.sha256(code).hexdigest().encode() + code[start + len(_BLANK) :]


def read(code: bytes) -> Manifest:
    """Raises `ValueError` with the reason if the bytes are not a whole export that this release can read."""
    for found in (marks := list(re.finditer(re.escape(_MARK) + rb"([0-9a-f]{64})(\{[^\0]*)", code))):
        if hashlib.sha256(code[: found.start(1)] + _BLANK + code[found.end(1) :]).hexdigest().encode() == found[1]:
            break
    else:
        raise ValueError("it is damaged" if marks else "it is not an object file that polyad exported, or is damaged")
    fields = json.loads(found[2])
    if fields["version"] > VERSION:
        raise ValueError(f"it has format {fields['version']}, and this polyad reads up to {VERSION}; upgrade polyad")
    symbols = {name: Symbol(name) for name in fields["sizes"]}

    def leaf(name: str, dtype: str, shape: list[Any], weak: bool) -> Leaf:
        return Leaf(name, ArrayType(tuple(_decoded(size, symbols) for size in shape), dtypes.parse(dtype), weak))

    inputs, outputs = ([leaf(**each) for each in fields[group]] for group in ("inputs", "outputs"))
    signature = Interface(fields["name"], list(symbols.values()), (), inputs, outputs)
    target, problems = Target(fields["triple"], "", fields["features"]), [Problem(*pair) for pair in fields["problems"]]
    return Manifest(signature, target, fields["routines"], problems, fields["python"])
