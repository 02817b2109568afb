"""Matrices made of diagonals, or of other matrices."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.types import same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.data_sizes import true_positions
from polyad.lax.operands import promoted
from polyad.linalg.sparse_rows import INDEX
from polyad.numpy.arguments import check_choice, require_at_least, several, strong
from polyad.primitives.elementwise import convert
from polyad.primitives.gather import taken
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.slicing import concatenate, slice_axis, stack
from polyad.primitives.views import Iota, broadcast_to, flat, reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger, smaller
from polyad.shapes.polynomial import Dim
from polyad.sparse import layouts, stored
from polyad.sparse.layouts import Layout, counted, early
from polyad.sparse.matrices import as_matrix, csr_array, wrapped
from polyad.sparse.parts import matrix_shape, numbers
from polyad.sparse.stored import Stored


def _check_format(who: str, format: Any) -> None:
    """SciPy's formats all mean the same matrix, which is stored by rows here."""
    check_choice(who, "format", format, (None, "csr", "csc", "coo", "dia", "bsr", "lil", "dok"))


def _banded(diagonals: dict[int, Value], shape: tuple[Dim, Dim]) -> csr_array:
    """Each diagonal has one value for all its elements, or one for each."""
    (height, width), offsets = shape, sorted(diagonals)
    lengths = [larger(smaller(height - max(-k, 0), width - max(k, 0)), 0) for k in offsets]
    pieces = []
    for k, length in zip(offsets, lengths, strict=True):
        if (diagonal := diagonals[k]).shape == (1,):
            pieces.append(broadcast_to(diagonal, (length,)))
            continue
        require_at_least(diagonal.shape[0], length, f"diags_array: diagonal {k} is too short for the shape {shape}")
        pieces.append(slice_axis(diagonal, 0, 0, length))
    with early(*shape):
        for size in shape:
            layouts.check_size(size)
        rows, starts = Iota(height, dtypes.INT64)(), itertools.accumulate(lengths, initial=0)
        columns = stack([rows + k for k in offsets], 1)
        sources = stack([rows + size_value(start - max(-k, 0)) for k, start in zip(offsets, starts, strict=False)], 1)
        is_inside = (columns >= 0) & (columns < size_value(width))
        indptr, count = counted(reduce_sum(convert(is_inside, dtypes.INT64), [1]), sum(lengths))
        indices, sources = (taken(flat(x), true_positions(is_inside, count)) for x in (columns, sources))
        layout = Layout(convert(indices, INDEX), indptr, width, True)
    return wrapped(Stored(layout, taken(concatenate(pieces, 0), sources)))


@boundary
def eye_array(m: Any, n: Any = None, *, k: int = 0, dtype: Any = float, format: str | None = None) -> csr_array:
    """Ones on diagonal `k`."""
    _check_format("eye_array", format)
    return _banded({operator.index(k): as_value(pnp.ones(1, dtype))}, matrix_shape((m, m if n is None else n)))


@boundary
def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = None
) -> csr_array:
    """The matrix with `diagonals[j]` at `[i, i + offsets[j]]`. Given a shape, a scalar fills its diagonal."""
    _check_format("diags_array", format)
    is_one = not np.ndim(offsets)
    if is_one and (given := numbers(diagonals)).ndim > 1:
        raise ShapeError(f"diags_array: there is one offset, but the diagonals are {given.type}")
    places = list(map(operator.index, [offsets] if is_one else offsets))
    rows = several("diags_array", [diagonals] if is_one else diagonals)
    if len(rows) != len(places) or len(set(places)) != len(places):
        raise ValueError(f"diags_array: {len(rows)} diagonals need as many offsets that differ, but got {places}")
    values = promoted(*(x if isinstance(x, int | float) and dtype is None else Array(numbers(x, dtype)) for x in rows))
    if any(x.ndim > 1 for x in values):
        raise ShapeError(f"diags_array: each diagonal is a vector or a scalar, but got {[x.type for x in values]}")
    values = [strong(x if x.ndim else reshape(x, (1,))) for x in values]
    sizes = matrix_shape(shape) if shape is not None else (values[0].shape[0] + abs(places[0]),) * 2
    return _banded(dict(zip(places, values, strict=True)), (sizes[0], sizes[1]))


def _common(matrices: Sequence[Any], dtype: Any = None) -> list[Stored]:
    given = [as_matrix(x)._stored() for x in matrices]
    values = promoted(*(Array(numbers(Array(x.data), dtype)) for x in given))
    return [Stored(x.layout, data) for x, data in zip(given, values, strict=True)]


def _outer(x: Value, y: Value, function: Callable[[Array, Array], Array]) -> Value:
    return flat(as_value(function(Array(x)[:, None], Array(y))))


@boundary
def kron(A: Any, B: Any, format: str | None = None) -> csr_array:
    """The Kronecker product."""
    _check_format("kron", format)
    (a, x), (b, y) = _common([A, B])
    shape = a.height * b.height, a.width * b.width
    with early(*a.key, *b.key):
        for size in *shape, a.entries * b.entries:
            layouts.check_size(size)
        rows = _outer(a.rows() * size_value(b.height, INDEX), b.rows(), operator.add)
        columns = _outer(a.indices * size_value(b.width, INDEX), b.indices, operator.add)
    layout, sources = layouts.arranged(rows, columns, shape, a.is_canonical and b.is_canonical)
    return wrapped(Stored(layout, taken(_outer(x, y, operator.mul), sources)))


@boundary
def block_array(blocks: Any, *, format: str | None = None, dtype: Any = None) -> csr_array:
    """The matrix made of a list of rows of matrices, where None stands for zeros."""
    _check_format("block_array", format)
    grid = [list(row) for row in blocks]
    if len(set(map(len, grid))) != 1:
        raise ValueError("block_array takes a list of rows of blocks, all of one length")
    given = {(i, j): x for i, row in enumerate(grid) for j, x in enumerate(row) if x is not None}
    matrices = _common(several("block_array", given.values()), dtype)
    sizes: tuple[dict[int, Dim], ...] = {}, {}
    for place, matrix in zip(given, matrices, strict=True):
        for known, k, size in zip(sizes, place, matrix.layout.shape, strict=True):
            if not same_size(known.setdefault(k, size), size):
                raise ShapeError(f"block_array: block {place} has shape {matrix.layout.shape}, but needs a {known[k]}")
    counts = len(grid), len(grid[0])
    tops, lefts = (
        [0, *itertools.accumulate(s.get(k, 0) for k in range(n))] for s, n in zip(sizes, counts, strict=True)
    )
    return wrapped(stored.joined(matrices, [(tops[i], lefts[j]) for i, j in given], (tops[-1], lefts[-1])))


@boundary
def hstack(blocks: Any, format: str | None = None, dtype: Any = None) -> csr_array:
    """Matrices side by side."""
    return block_array([blocks], format=format, dtype=dtype)


@boundary
def vstack(blocks: Any, format: str | None = None, dtype: Any = None) -> csr_array:
    """Matrices one above another."""
    return block_array([[block] for block in blocks], format=format, dtype=dtype)


@boundary
def block_diag(mats: Any, format: str | None = None, dtype: Any = None) -> csr_array:
    """Matrices along a diagonal."""
    _check_format("block_diag", format)
    matrices = _common(several("block_diag", mats), dtype)
    step = lambda corner, x: (corner[0] + x.layout.height, corner[1] + x.layout.width)
    origin: tuple[Dim, Dim] = 0, 0
    *corners, shape = itertools.accumulate(matrices, step, initial=origin)
    return wrapped(stored.joined(matrices, corners, shape))


def _triangle(a: Any, k: Any, keeps: Any) -> csr_array:
    matrix = as_matrix(a)._stored()
    with early(*matrix.layout.key):
        mask = keeps(convert(matrix.layout.indices - matrix.layout.rows(), dtypes.INT64), operator.index(k))
    return wrapped(matrix.filtered(mask))


@boundary
def tril(A: Any, k: int = 0, format: str | None = None) -> csr_array:
    """The entries on and below diagonal `k`."""
    _check_format("tril", format)
    return _triangle(A, k, operator.le)


@boundary
def triu(A: Any, k: int = 0, format: str | None = None) -> csr_array:
    """The entries on and above diagonal `k`."""
    _check_format("triu", format)
    return _triangle(A, k, operator.ge)
