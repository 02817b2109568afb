"""Sparse derivatives under a transformation, as a `csr_array`.

The passes are ordinary equations, so they are compiled, batched and differentiated with the code around them. They
need tables: the pattern, the colours and where each entry is. If the sizes and the integer arrays are known, those are
found while tracing. If not, the program asks Python for them as it runs, and their lengths become sizes. Either way
they are found again only when a size or an integer has changed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from polyad.control.higher_order import merge
from polyad.core import dtypes
from polyad.core.fingerprint import fingerprint
from polyad.core.program import Program, Term
from polyad.core.size import size_value
from polyad.core.trace import ROOT, under
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value
from polyad.dispatch.recent import Recent
from polyad.linalg.sparse_rows import INDEX, layout_types
from polyad.primitives.callbacks import Callback
from polyad.primitives.checks import bind_size
from polyad.primitives.elementwise import Elementwise
from polyad.shapes.polynomial import Dim, symbols_of
from polyad.sparse.colouring import count
from polyad.sparse.knowledge import Knowledge, Unknown
from polyad.sparse.layouts import Layout, check_size, early
from polyad.sparse.passes import entries, narrow
from polyad.sparse.structures import Structure, runs_forward, runs_in_reverse, with_tangent

# For each function, the structure that was last found. A loop in Python traces the same function again and again.
_latest = Recent[list[Structure]](4)

Tables = tuple[Layout, tuple[Dim, Dim], Sequence[Value]]


class _Tables(Callback):
    """Its function is ours, so its integers have 64 bits whatever the settings."""

    def _call(self, operands: Sequence[NDArray], shapes: Sequence[tuple[int, ...]]) -> list[NDArray]:
        with under(ROOT):
            results = self.function(*(x.copy() for x in operands))
        return [x.astype(type.dtype) for x, type in zip(results, self.types, strict=True)]


def _shaping(program: Program) -> set[Term]:
    """The integers that may become an index or a size. Others, such as the time of a step, only become floats."""
    found = set[Term]()
    for primitive, operands, results, _ in reversed(program.equations):
        on_floats = any(dtypes.is_inexact(var.type.dtype) for var in results) and not isinstance(primitive, Elementwise)
        if on_floats or primitive.binds or not found.isdisjoint(results):
            found.update(term for term in operands if not dtypes.is_inexact(term.type.dtype))
    return found


def _structure(program: Program, inputs: Sequence[Knowledge], symmetric: bool) -> Structure:
    # A fingerprint does not tell one backward rule from another.
    latest = _latest.get((fingerprint(with_tangent(program)), symmetric), list) if runs_forward(program) else []
    if not (found := [structure for structure in latest if structure.holds_for(inputs)]):
        latest[:] = found = [Structure(program, inputs, symmetric)]
    return found[0]


def _indices(structure: Structure) -> list[NDArray]:
    check_size(structure.pattern.nnz)
    return [structure.pattern.indices.astype(INDEX), structure.pattern.indptr.astype(INDEX)]


def _at_run_time(
    program: Program, known: Callable[..., list[Knowledge]], given: list[Value], symmetric: bool
) -> Tables:
    symbols, latest = sorted(program.symbols, key=lambda symbol: symbol.key), list[tuple[list[int], Structure]]()

    def find(arrays: Sequence[NDArray]) -> Structure:
        sizes, inputs = list(map(int, arrays[: len(symbols)])), known(*arrays[len(symbols) :])
        for earlier, structure in latest[:]:
            if earlier == sizes and structure.holds_for(inputs):
                return structure
        structure = _structure(program.with_sizes(dict(zip(symbols, sizes, strict=True))), inputs, symmetric)
        latest[:] = [(sizes, structure)]
        return structure

    def lengths(*arrays: NDArray) -> list[NDArray]:
        forward, reverse, places = find(arrays).passes
        return list(map(np.array, (count(forward), count(reverse), len(places), len(reverse))))

    def tables(*arrays: NDArray) -> list[NDArray]:
        return [*_indices(structure := find(arrays)), *structure.passes]

    (width,), (height,), is_forward = (
        program.input_types[-1].shape,
        program.output_types[0].shape,
        runs_forward(program),
    )
    with early(*symbols, *given):
        operands = [*map(size_value, symbols), *given]
        found = _Tables(lengths, (ArrayType((), dtypes.INT64),) * 4).bind(*operands)
        forward, reverse, stored = map(bind_size, found, ("passes", "passes", "entries"))
        if not program.bound_symbols.isdisjoint(symbols_of(height)):
            height = bind_size(found[3], "rows")
        types = [*layout_types(height, stored), *(ArrayType((size,), dtypes.INT64) for size in (width, height, stored))]
        indices, indptr, *passes = _Tables(tables, tuple(types)).bind(*operands)
    totals = forward if is_forward else 0, reverse if not is_forward or runs_in_reverse(program) else 0
    return Layout(indices, indptr, width, True), totals, passes


def derivative(
    program: Program, constants: Sequence[Value], arguments: Sequence[Value], symmetric: bool
) -> tuple[Layout, Callable[[], Value]]:
    """The layout of the Jacobian with respect to the last argument, and a function that gives its entries."""
    shaping = _shaping(program)
    # What is read in place could change under a pattern that was found from it, so these are copies.
    inputs = [Concrete(x.data.copy(), x.type.weak) if isinstance(x, Concrete) else x for x in (*constants, *arguments)]

    def matters(position: int, x: Value) -> bool:
        if dtypes.is_inexact(x.dtype):
            return isinstance(x, Concrete) and position < len(constants)
        return isinstance(x, Concrete) or bool(x.ndim) or program.inputs[position] in shaping

    knowledge: list[Knowledge] = [
        x.data if isinstance(x, Concrete) and matters(k, x) else Unknown.DATA for k, x in enumerate(inputs[:-1])
    ]
    late = [matters(k, x) and not isinstance(x, Concrete) for k, x in enumerate(inputs[:-1])]
    if any(late) or program.symbols:
        fixed = [x for x, is_late in zip(knowledge, late, strict=True) if not is_late]
        known = lambda *arrays: merge(late, fixed, arrays)
        layout, totals, tables = _at_run_time(program, known, list(compress(inputs, late)), symmetric)
        return layout, lambda: entries(program, totals, *tables, *inputs)
    structure = _structure(program, knowledge, symmetric)
    indices, indptr = map(Concrete, _indices(structure))

    def values() -> Value:
        passes = structure.passes
        totals = count(passes.forward), count(passes.reverse)
        return entries(program, totals, *(Concrete(narrow(table)) for table in passes), *inputs)

    return Layout(indices, indptr, structure.pattern.shape[1], True), values
