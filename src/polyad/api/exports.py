"""`lower(...).export`: from a trace to a C interface, and to what `polyad.load` needs to call that as Python did.

Under "python", a manifest has the `arguments`, each as its name and its number of leaves, and the `result`. That is
"leaf", or a kind of node, its labels and its children.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import optree

from polyad import trees
from polyad.api.ragged import Ragged
from polyad.backends.cpu.export.header import check_name
from polyad.backends.cpu.export.interface import Interface, Leaf
from polyad.backends.cpu.export.targets import target_for
from polyad.backends.cpu.export.writing import exported
from polyad.core.array import Array
from polyad.core.program import Program, symbols_in
from polyad.core.values import contents
from polyad.dispatch.signatures import Arguments
from polyad.dispatch.variants import Variant
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import symbols_of


def stem_of(path: str | os.PathLike[str]) -> Path:
    return stem.with_suffix("") if (stem := Path(path)).suffix in (".o", ".h") else stem


def _outline(node: trees.Structure) -> Any:
    if node.is_leaf():
        return "leaf"
    cls: Any = node.type
    kind, labels = "object", trees.leaf_names(node.one_level(), "")  # type: ignore[arg-type]
    if issubclass(cls, Array | Ragged):
        kind = "ragged" if cls is Ragged else "key"
    elif getattr(cls, "format", None) == "csr":
        kind = "sparse"
    elif node.kind == optree.PyTreeKind.NAMEDTUPLE:
        kind = "namedtuple"
    elif issubclass(cls, dict):
        kind, labels = "dict", list(map(repr, node.entries()))
    elif cls in (tuple, list, type(None)):
        kind = cls.__name__
    return [kind, labels, list(map(_outline, node.children()))]


def _check_results(program: Program, names: Sequence[str]) -> None:
    for term, name in zip(program.outputs, names, strict=True):
        for equation in (e for e in program.equations if e.primitive.binds in symbols_in([term])):
            raise ShapeError(
                f"export: {name} is {term.type}, whose size depends on data (see {equation.line}), so a caller could "
                "not make room for it. Give it a fixed size, as size= or padding does, and return the count too."
            )


def export(
    variant: Variant, arguments: Arguments, declared: Sequence[str], path: Any, name: Any, triple: Any, cpu: Any
) -> None:
    """`declared` has the names of the sizes, as they come in the specs."""
    stem, program = stem_of(path), variant.program
    check_name(name := stem.name if name is None else name)
    target, results = target_for(triple, cpu), trees.leaf_names(variant.result, "result")
    _check_results(program, results)
    dims = (symbols_of(size) for type in variant.types for size in type.shape)
    sizes = dict.fromkeys(s for group in dims for s in sorted(group, key=lambda s: declared.index(s.name)))
    inputs, outputs = (
        list(map(Leaf, arguments.leaf_names, variant.types)),
        list(map(Leaf, results, program.output_types)),
    )
    signature = Interface(name, list(sizes), list(variant.scope.guards) if variant.scope else [], inputs, outputs)
    parts = zip(arguments.dynamic, arguments.structure.children(), strict=True)
    python = {"arguments": [(arguments.signature.name(place), part.num_leaves) for place, part in parts]}
    constants = [contents(value).tobytes() for value in variant.captured]
    code, header = exported(program, signature, constants, target, python | {"result": _outline(variant.result)})
    stem.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=stem.parent) as folder:  # So that no reader finds half a file.
        for suffix, raw in (".o", code), (".h", header.encode()):
            (new := Path(folder, suffix)).write_bytes(raw)
            new.replace(f"{stem}{suffix}")
